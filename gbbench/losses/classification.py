"""Losses for classes. With two, the margin m is raw for class 1 and -raw for class 0."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Lt

from gbbench.derivatives.compiled import Numbers, evaluate, row_by_row, same_as
from gbbench.jit import addressable
from gbbench.jit.functions import exp
from gbbench.jit.intrinsics import flat
from gbbench.losses.base import Array, Loss
from gbbench.registry import register


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))  # np.logaddexp is far slower


@row_by_row
def _logistic(y: float, raw: float) -> tuple[float, float]:
    odds = exp(raw)
    against = 1.0 / (1.0 + odds)
    return odds * against - y, odds * against * against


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

    @same_as(_logistic)
    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        return evaluate(_logistic, y, raw)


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


@addressable
def _softmax(
    y: Numbers,
    raw: Numbers,
    raw_stride: int,
    n_classes: int,
    n: int,
    gradient: Numbers,
    hessian: Numbers,
    stride: int,
) -> None:
    """Class by class. The first's Hessians hold each row's top score, and then its scale."""
    for k in range(n_classes):
        scores = flat(raw, k * raw_stride)
        for row in range(n):
            hessian[row] = scores[row] if k == 0 or scores[row] > hessian[row] else hessian[row]
    for k in range(n_classes):
        scores, shares = flat(raw, k * raw_stride), flat(gradient, k * stride)
        for row in range(n):
            shares[row] = exp(scores[row] - hessian[row])
    for k in range(n_classes):
        shares = flat(gradient, k * stride)
        for row in range(n):
            hessian[row] = shares[row] + (hessian[row] if k else 0.0)
    for row in range(n):
        hessian[row] = 1.0 / hessian[row]
    for k in range(n_classes - 1, -1, -1):
        slopes, bends = flat(gradient, k * stride), flat(hessian, k * stride)
        for row in range(n):
            slopes[row] *= hessian[row]
        for row in range(n):
            p = slopes[row]
            slopes[row], bends[row] = p - (y[row] == k), p * (1.0 - p)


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

    @same_as(_softmax)
    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        if np.ndim(y) == 1:
            return evaluate(_softmax, y, raw)
        probabilities, hessian = evaluate(_softmax, np.full(len(raw), -1.0), raw)
        return probabilities - y / y.sum(axis=1, keepdims=True), hessian
