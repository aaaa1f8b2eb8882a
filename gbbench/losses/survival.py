"""Losses for times that may be censored. The column `event` is 1 where y was observed, and 0
where it is only known to be later."""

import math
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt
from scipy.special import erfcx, log_ndtr

from gbbench.errors import InputError
from gbbench.losses.base import Array, Loss
from gbbench.registry import register


class SurvivalLoss(Loss):
    link_name = "log"

    def check_target(self, y: Array, event: Array) -> None:
        if event.dtype.kind not in "biuf" or event.ndim != 1:
            raise InputError(f"The loss {self.label} needs one number a row in the column event.")
        self.require(event, (event == 0) | (event == 1), "an event of 0 or 1", "the column event")

    def tuning_metric(self) -> str:
        return "concordance"


@register("loss", "cox")
class Cox(SurvivalLoss):
    """Cox's partial likelihood, with Breslow's rule for ties. It predicts the relative hazard."""

    rowwise = False
    _ranked: tuple[Array, Array] | None = None  # the last times that were sorted, and their ranks

    def value(self, y: Array, raw: Array, event: Array, weight: Array | None = None) -> Array:
        weight = np.ones(len(y)) if weight is None else weight
        rank = np.unique(-y, return_inverse=True)[1]
        at_risk = _risk_sets(rank, raw, weight)[1]
        return event * (np.log(at_risk)[rank] + raw.max() - raw)

    def gradient_hessian(
        self, y: Array, raw: Array, event: Array, weight: Array | None = None
    ) -> tuple[Array, Array]:
        if (ranked := self._ranked) is None or not np.array_equal(ranked[0], y):
            ranked = self._ranked = y.copy(), np.unique(-y, return_inverse=True)[1]
        weight = np.ones(len(y)) if weight is None else weight
        rank = ranked[1]
        hazard, at_risk = _risk_sets(rank, raw, weight)
        jumps = np.bincount(rank, weight * event) / at_risk
        expected = hazard * jumps[::-1].cumsum()[::-1][rank]
        own = hazard * hazard * (jumps / at_risk)[::-1].cumsum()[::-1][rank]
        are_repeats = (weight == np.rint(weight)).all()  # each of which has its own score
        return expected - event, expected - (own if are_repeats else weight * own)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_ranked"}

    def check_target(self, y: Array, event: Array) -> None:
        super().check_target(y, event)
        self.require(y, y >= 0, "times y ≥ 0")


def _risk_sets(rank: Array, raw: Array, weight: Array) -> tuple[Array, Array]:
    """Each row's hazard, and their total at each distinct time, from the latest."""
    hazard = np.exp(np.maximum(raw - raw.max(), -300.0))
    return hazard, np.bincount(rank, weight * hazard).cumsum()


@register("loss", "aft")
class AcceleratedFailureTime(SurvivalLoss):
    """log y is normal around raw, with deviation `scale`. It predicts the median time."""

    scale: Annotated[float, Gt(0)] = 1.0

    def value(self, y: Array, raw: Array, event: Array) -> Array:
        log_time = np.log(y)
        z = (log_time - raw) / self.scale
        observed = z**2 / 2 + (log_time + math.log(self.scale * math.sqrt(2 * math.pi)))
        return np.where(event, observed, -log_ndtr(-z))

    def gradient_hessian(self, y: Array, raw: Array, event: Array) -> tuple[Array, Array]:
        pull, bend = (np.log(y) - raw) / self.scale, np.ones(len(y))
        censored = np.flatnonzero(event == 0)
        z = pull[censored]
        hazard = math.sqrt(2 / math.pi) / erfcx(math.sqrt(0.5) * z)
        pull[censored], bend[censored] = hazard, (hazard * (hazard - z)).clip(0, 1)
        return pull / -self.scale, bend / self.scale**2

    def check_target(self, y: Array, event: Array) -> None:
        super().check_target(y, event)
        self.require(y, y > 0, "times y > 0")

    def distribution(self, prediction: Array) -> Any:
        from scipy import stats

        return stats.lognorm(self.scale, scale=prediction)
