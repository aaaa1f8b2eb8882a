"""Losses on the residual r = raw - y."""

from typing import Annotated

import numpy as np
from annotated_types import Gt, Len, Lt

from gbbench.derivatives.compiled import evaluate, row_by_row, same_as
from gbbench.losses.base import Array, Loss
from gbbench.registry import register

Level = Annotated[float, Gt(0), Lt(1)]


@row_by_row
def _squared(y: float, raw: float) -> tuple[float, float]:
    return raw - y, 1.0


@register("loss", "squared")
class Squared(Loss):
    """r² / 2, which fits the mean."""

    default_metric = "rmse"
    curvature_growth = 0.0

    def value(self, y: Array, raw: Array) -> Array:
        return 0.5 * (raw - y) ** 2

    @same_as(_squared)
    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        return evaluate(_squared, y, raw)


@register("loss", "absolute")
class Absolute(Loss):
    """|r|, which fits the median."""

    default_metric = "mae"

    def value(self, y: Array, raw: Array) -> Array:
        return np.abs(raw - y)


@register("loss", "quantile")
class Quantile(Loss):
    """α|r| below y and (1 - α)|r| above, which fits the α quantile. A list fits one for each."""

    alpha: Level | Annotated[list[Level], Len(1, 1000)] = 0.5

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        return tuple(self.alpha) if isinstance(self.alpha, list | tuple) else (self.alpha,)

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return len(self.quantile_levels)

    def value(self, y: Array, raw: Array) -> Array:
        alpha, miss = np.array(self.quantile_levels), (y if raw.ndim == 1 else y[:, None]) - raw
        losses = np.maximum(alpha * miss, (alpha - 1) * miss)
        return losses if raw.ndim == 1 else losses.sum(axis=1)

    def inverse_link(self, raw: Array) -> Array:
        """Sorted, so that they never cross. That can only lower the loss."""
        if raw.ndim == 1:
            return raw[:, None] if isinstance(self.alpha, list | tuple) else raw
        return np.sort(raw, axis=1)[:, np.argsort(np.argsort(self.quantile_levels))]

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
