"""Losses for classes. With two, the margin m is raw for class 1 and -raw for class 0."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Lt

from gbbench.jit import kernel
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
    soft_labels = True

    def value(self, y: Array, raw: Array) -> Array:
        return (np.maximum(raw, 0.0) - y * raw) + np.log1p(np.exp(-np.abs(raw)))

    def check_target(self, y: Array) -> None:
        self.require(y, (y >= 0) & (y <= 1), "0 ≤ y ≤ 1")

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        gradient, hessian = np.exp(raw), np.empty(len(raw))
        _from_odds(np.asarray(y, float).reshape(len(raw)), gradient, hessian)
        return gradient, hessian


@kernel
def _from_odds(y: Array, odds: Array, hessian: Array) -> None:
    """The odds become the gradient. This is one pass, where NumPy would make five."""
    for row in range(len(y)):
        bounded = 1e300 if odds[row] > 1e300 else odds[row]
        against = 1.0 / (1.0 + bounded)
        odds[row], hessian[row] = bounded * against - y[row], bounded * against * against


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
    soft_labels = True

    def value(self, y: Array, raw: Array) -> Array:
        shifted = raw - raw.max(axis=1, keepdims=True)
        true = (
            (y * shifted).sum(axis=1)
            if y.ndim == 2
            else shifted[np.arange(len(y)), y.astype(np.intp)]
        )
        return np.log(np.exp(shifted).sum(axis=1)) - true

    def check_target(self, y: Array) -> None:
        if y.ndim == 2:
            self.require(y, y >= 0, "y ≥ 0")
            totals = y.sum(axis=1)
            self.require(totals, np.abs(totals - 1) <= 1e-3, "rows of y that sum to 1", "one's sum")

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        gradient, hessian = np.empty((2, *raw.T.shape))
        np.subtract(raw.T, raw.T.max(axis=0), out=gradient)
        np.exp(gradient, out=gradient)
        is_soft = np.ndim(y) == 2
        codes = np.full(len(raw), -1) if is_soft else np.asarray(y, np.intp).reshape(len(raw))
        _from_shares(codes, gradient, 1.0 / gradient.sum(axis=0), hessian)
        if is_soft:
            gradient -= y.T / y.sum(axis=1)
        return gradient.T, hessian.T


@kernel
def _from_shares(y: Array, shares: Array, scale: Array, hessian: Array) -> None:
    """Classes x rows of shares, which `scale` makes probabilities, become the gradient."""
    for k in range(len(shares)):
        slopes, bends = shares[k], hessian[k]
        for row in range(len(y)):
            p = slopes[row] * scale[row]
            slopes[row], bends[row] = p - (y[row] == k), p * (1.0 - p)
