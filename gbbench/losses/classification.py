"""Losses for classes. With two, the margin m is raw for class 1 and -raw for class 0."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Lt

from gbbench.links import sigmoid, softmax
from gbbench.losses.base import Array, Loss
from gbbench.registry import register


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))  # np.logaddexp is far slower


@register("loss", "logistic")
class Logistic(Loss):
    """log(1 + exp(-m)), the log loss of two classes."""

    task = "binary"
    default_metric = "log_loss"
    curvature_growth = 1.0

    def value(self, y: Array, raw: Array) -> Array:
        return _softplus((1 - 2 * y) * raw)

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        p = sigmoid(raw)
        hessian = 1.0 - p
        hessian *= p
        p -= y
        return p, hessian


@register("loss", "exponential")
class Exponential(Loss):
    """exp(-m), AdaBoost's loss. The raw score is half the log odds."""

    task = "binary"
    link_name = "half_logit"
    default_metric = "log_loss"
    curvature_growth = 1.0

    def value(self, y: Array, raw: Array) -> Array:
        return np.exp((1 - 2 * y) * raw)

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        sign = 1 - 2 * y
        value = np.exp(sign * raw)
        return sign * value, value


@register("loss", "focal")
class Focal(Loss):
    """-(1 - p)^γ log p of the true class's p. If given, α weighs class 1 and 1 - α class 0."""

    task = "binary"
    gamma: Annotated[float, Ge(0)] = 2.0
    alpha: Annotated[float, Gt(0), Lt(1)] | None = None

    def value(self, y: Array, raw: Array) -> Array:
        margin = (2 * y - 1) * raw
        return self._balance(y) * np.exp(-self.gamma * _softplus(margin)) * _softplus(-margin)

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        sign, gamma = 2 * y - 1, self.gamma
        surprise = _softplus(-sign * raw)
        right, wrong = np.exp(-surprise), -np.expm1(-surprise)
        focus = self._balance(y) * wrong**gamma
        pull = gamma * right * surprise + wrong
        bend = gamma * pull + wrong * (1 + gamma - gamma * surprise)
        return -sign * focus * pull, focus * right * bend

    def _balance(self, y: Array) -> Array | float:
        return 1.0 if self.alpha is None else (1 - self.alpha) + (2 * self.alpha - 1) * y


@register("loss", "softmax")
class Softmax(Loss):
    """log Σ exp(raw) - raw[y], the log loss of any number of classes."""

    task = "multiclass"
    default_metric = "log_loss"
    curvature_growth = 2.0

    def value(self, y: Array, raw: Array) -> Array:
        shifted = raw - raw.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y.astype(np.intp)]

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        p = softmax(raw)
        hessian = 1.0 - p
        hessian *= p
        p -= (np.arange(raw.shape[1])[:, None] == y).T
        return p, hessian
