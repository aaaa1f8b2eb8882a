"""Losses on the residual r = raw - y."""

from typing import Annotated

import numpy as np
from annotated_types import Gt, Lt

from gbbench.losses.base import Array, Loss
from gbbench.registry import register


@register("loss", "squared")
class Squared(Loss):
    """r² / 2, which fits the mean."""

    default_metric = "rmse"
    curvature_growth = 0.0

    def value(self, y: Array, raw: Array) -> Array:
        return 0.5 * (raw - y) ** 2

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        return raw - y, np.ones(len(y))


@register("loss", "absolute")
class Absolute(Loss):
    """|r|, which fits the median."""

    default_metric = "mae"

    def value(self, y: Array, raw: Array) -> Array:
        return np.abs(raw - y)


@register("loss", "quantile")
class Quantile(Loss):
    """α|r| below y and (1 - α)|r| above, which fits the α quantile."""

    alpha: Annotated[float, Gt(0), Lt(1)] = 0.5

    def value(self, y: Array, raw: Array) -> Array:
        return np.maximum(self.alpha * (y - raw), (1 - self.alpha) * (raw - y))

    def tuning_metric(self) -> dict[str, object]:
        return {"name": "quantile_loss", "alpha": self.alpha}


@register("loss", "huber")
class Huber(Loss):
    """r² / 2 within δ of y, and δ(|r| - δ / 2) beyond."""

    delta: Annotated[float, Gt(0)] = 1.0

    def value(self, y: Array, raw: Array) -> Array:
        clipped = np.clip(raw - y, -self.delta, self.delta)
        return clipped * (raw - y - clipped / 2)

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        residual = raw - y
        clipped = residual.clip(-self.delta, self.delta)
        return clipped, (clipped == residual).astype(float)


@register("loss", "pseudo_huber")
class PseudoHuber(Loss):
    """δ²(√(1 + (r/δ)²) - 1), a smooth Huber loss."""

    delta: Annotated[float, Gt(0)] = 1.0

    def value(self, y: Array, raw: Array) -> Array:
        squared = (raw - y) ** 2
        return squared / (np.sqrt(1 + squared / self.delta**2) + 1)  # no cancellation at small r

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        residual = raw - y
        shrink = 1 / (1 + (residual * (1 / self.delta)) ** 2)
        root = np.sqrt(shrink)
        return residual * root, shrink * root


def _blurred_square(residual: Array, y: Array) -> Array:
    """y is known only to its rounding. Without that, an exact fit would send σ to zero."""
    return residual**2 + ((1e-15 * y) ** 2 + 1e-60)


@register("loss", "gaussian")
class Gaussian(Loss):
    """log σ + (r/σ)² / 2, with raw = (mean, log σ). It predicts (mean, σ)."""

    n_outputs = 2

    def value(self, y: Array, raw: Array) -> Array:
        return raw[:, 1] + 0.5 * _blurred_square(raw[:, 0] - y, y) * np.exp(-2 * raw[:, 1])

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        residual, precision = raw[:, 0] - y, np.exp(-2 * raw[:, 1])
        pull = residual * precision
        z_squared = _blurred_square(residual, y) * precision
        return np.array([pull, 1 - z_squared]).T, np.array([precision, 2 * z_squared]).T

    def inverse_link(self, raw: Array) -> Array:
        return np.column_stack([raw[:, 0], np.exp(raw[:, 1])])
