"""Losses for times that may be censored. The column `event` is 1 where y was observed, and 0
where it is only known to be later."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Gt
from scipy.special import erfcx, log_ndtr

from gbbench.data.weights import RowUnit
from gbbench.errors import InputError
from gbbench.jit import kernel
from gbbench.jit.arrays import int64
from gbbench.jit.intrinsics import flat
from gbbench.losses.base import Array, Loss, frozen
from gbbench.registry import register


class SurvivalLoss(Loss):
    link_name = "log"

    def check_target(self, y: Array, event: Array) -> None:
        if event.dtype.kind not in "biuf" or event.ndim != 1:
            raise InputError(f"The loss {self.label} needs one number a row in the column event.")
        self.require(event, (event == 0) | (event == 1), "an event of 0 or 1", "the column event")

    def tuning_metric(self) -> str:
        return "concordance"


class _RiskSets(NamedTuple):
    given: list[Array]  # times, events and weights
    rank: Array  # how many times of an event are no later than each row's
    events: Array  # the weight of the events of each rank
    is_event: Array
    weight: Array | None  # None if all are 1
    own: Array | None  # the weight that moves with a row's score: repeats each have their own

    @classmethod
    def of(cls, given: list[Array], n_rows: int) -> "_RiskSets":
        y, event, weight = (np.array(each, float).reshape(n_rows) for each in given)
        times, codes = np.unique(y, return_inverse=True)
        rank = (np.bincount(codes, event, len(times)) > 0).cumsum()[codes].astype(np.uint32)
        unit = RowUnit.of(weight, n_rows)
        own = np.full(n_rows, unit.weight) if len(unit.copies) else weight
        weights = (None, None) if (weight == 1).all() else (weight, own)
        events = np.bincount(rank, weight * event)
        return cls(list(map(frozen, given)), rank, events, event != 0, *weights)

    def are_of(self, given: list[Array], n_rows: int) -> bool:
        pairs = zip(self.given, given, strict=True)
        return len(self.rank) == n_rows and all(a is b or np.array_equal(a, b) for a, b in pairs)


@register("loss", "cox")
class Cox(SurvivalLoss):
    """Cox's partial likelihood, with Breslow's rule for ties. It predicts the relative hazard."""

    rowwise = False
    _sets: _RiskSets | None = None  # of the last rows, so that a fit sorts its times once

    def value(self, y: Array, raw: Array, event: Array, weight: Array | None = None) -> Array:
        weight = np.ones(len(y)) if weight is None else weight
        rank = np.unique(-y, return_inverse=True)[1]
        at_risk = np.bincount(rank, weight * _hazards(raw)).cumsum()
        return event * (np.log(at_risk)[rank] + raw.max() - raw)

    def gradient_hessian(
        self, y: Array, raw: Array, event: Array, weight: Array | None = None
    ) -> tuple[Array, Array]:
        given = [y, event, np.ones(len(y)) if weight is None else weight]
        if (sets := self._sets) is None or not sets.are_of(given, len(raw)):
            sets = self._sets = _RiskSets.of(given, len(raw))
        gradient, hessian = _hazards(raw), np.empty(len(raw))
        _cox_derivatives(*sets[1:], np.empty((len(sets.events), 2)), gradient, hessian)
        return gradient, hessian

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_sets"}

    def check_target(self, y: Array, event: Array) -> None:
        super().check_target(y, event)
        self.require(y, y >= 0, "times y ≥ 0")


def _hazards(raw: Array) -> Array:
    shifted = np.subtract(raw, raw.max(), dtype=float)
    return np.exp(shifted.clip(-300, 0, out=shifted), out=shifted)


@kernel
def _cox_derivatives(
    rank: Array,
    events: Array,
    is_event: Array,
    weight: Array | None,
    own: Array | None,
    by_time: Array,
    hazard: Array,
    hessian: Array,
) -> None:
    """For a unit of each row's weight. The hazards become the gradient."""
    sums, at_risk, first, second = flat(by_time, 0), 0.0, 0.0, 0.0
    for time in range(len(events)):
        sums[2 * time] = 0.0
    for row in range(len(rank)):
        sums[2 * int64(rank[row])] += hazard[row] * (1.0 if weight is None else weight[row])
    for time in range(len(events) - 1, -1, -1):
        at_risk += sums[2 * time]
        sums[2 * time] = 1 / at_risk
    # Σ events / at_risk and Σ events / at_risk², over the times that a row has lived through.
    for time in range(len(events)):
        jump = events[time] * sums[2 * time]
        first, second = first + jump, second + jump * sums[2 * time]
        sums[2 * time], sums[2 * time + 1] = first, second
    for row in range(len(rank)):
        at, mine = 2 * int64(rank[row]), hazard[row]
        expected = mine * sums[at]
        hazard[row] = expected - is_event[row]
        hessian[row] = expected - (1.0 if own is None else own[row]) * mine * mine * sums[at + 1]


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
