"""Negative log-likelihoods for counts and amounts. Each predicts the mean μ = exp(raw)."""

from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, Lt

from gbbench.losses.base import Array, Loss
from gbbench.registry import register


class LogLinkLoss(Loss):
    link_name = "log"

    def check_target(self, y: Array) -> None:
        self.require(y, y >= 0, "y ≥ 0")


@register("loss", "poisson")
class Poisson(LogLinkLoss):
    """μ - y log μ, for counts: y ≥ 0."""

    curvature_growth = 1.0

    def value(self, y: Array, raw: Array) -> Array:
        return np.exp(raw) - y * raw

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        mean = np.exp(raw)
        return mean - y, mean

    def distribution(self, prediction: Array) -> Any:
        from scipy import stats

        return stats.poisson(prediction)


@register("loss", "gamma")
class Gamma(LogLinkLoss):
    """y / μ + log μ, for amounts: y > 0."""

    curvature_growth = 1.0

    def value(self, y: Array, raw: Array) -> Array:
        return y * np.exp(-raw) + raw

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        ratio = y * np.exp(-raw)
        return 1 - ratio, ratio

    def check_target(self, y: Array) -> None:
        self.require(y, y > 0, "y > 0")


@register("loss", "tweedie")
class Tweedie(LogLinkLoss):
    """μ^(2-p) / (2-p) - y μ^(1-p) / (1-p) with power p, for amounts that may be zero: y ≥ 0."""

    curvature_growth = 1.0
    power: Annotated[float, Gt(1), Lt(2)] = 1.5

    def value(self, y: Array, raw: Array) -> Array:
        a, b = 2 - self.power, 1 - self.power
        return np.exp(a * raw) / a - y * np.exp(b * raw) / b

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        a, b = 2 - self.power, 1 - self.power
        expected, observed = np.exp(a * raw), y * np.exp(b * raw)
        return expected - observed, a * expected - b * observed
