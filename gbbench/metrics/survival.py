"""Scores of censored times."""

import copy
from typing import Any

import numpy as np

from gbbench.errors import InputError
from gbbench.jit import kernel
from gbbench.metrics.base import Array, Metric, for_targets
from gbbench.metrics.regression import median_of_quantiles
from gbbench.registry import register


@register("metric", "concordance")
class Concordance(Metric):
    """Harrell's C: the share of comparable pairs that are in order. It needs the column `event`."""

    greater_is_better = True
    tasks = ("regression",)
    # Whether a larger prediction means an earlier event. By default the model's loss tells.
    hazard: bool | None = None
    _judged: tuple[Any, bool] = (None, False)  # the last loss, and whether it predicts a hazard

    def reading(self, prediction: Array, loss: Any) -> Array:
        prediction = median_of_quantiles(prediction, loss)
        if self.hazard is not None:
            return prediction
        if (judged := self._judged)[0] is not loss:
            judged = self._judged = loss, _predicts_hazard(copy.copy(loss))
        return -prediction if judged[1] else prediction

    def __call__(  # type: ignore[override]
        self,
        y: Array,
        prediction: Array,
        weight: Array | None = None,
        groups: Array | None = None,
        *,
        event: Array,
    ) -> float:
        """A pair is comparable if the earlier row's event was seen, and weighs w₁w₂.

        A row censored at the time of an event outlived it. Equal predictions count a half.
        """
        event, times = np.asarray(event), for_targets(y, prediction)
        if y.ndim > 1 or not ((event == 0) | (event == 1)).all():
            raise InputError("The metric concordance needs one time a row, and an event of 0 or 1.")
        if np.isnan(times).any():
            return np.nan
        distinct, rank = np.unique(-times if self.hazard else times, return_inverse=True)
        moment = 2 * np.unique(y, return_inverse=True)[1] + (event == 0)
        order = np.argsort(moment)
        weight = np.ones(len(y)) if weight is None else np.asarray(weight, float)
        sums = np.zeros((2, len(distinct) + 1))
        in_order, pairs = _count_pairs(moment[order], rank[order] + 1, weight[order], sums)
        if not pairs:
            raise InputError("The metric concordance needs an event that another row outlives.")
        return in_order / pairs


@np.errstate(all="ignore")
def _predicts_hazard(loss: Any) -> bool:
    """Whether the loss asks for a smaller prediction where an event comes later."""
    times, ones = np.arange(1.0, 9.0), np.ones(8)
    raw = np.zeros((8, loss.n_outputs) if loss.n_outputs > 1 else 8)
    columns = dict.fromkeys([*loss.column_names, "weight"], ones)
    try:
        gradient = np.asarray(loss.call("gradient_hessian", times, raw, columns=columns)[0])
        step = 1e-3 * gradient / np.abs(gradient).max()
        change = for_targets(times, loss.inverse_link(raw - step))
    except Exception:  # a user's loss, on rows that it was not written for
        change = ones * np.nan
    if not np.isfinite(change).all():
        raise InputError(
            f"The metric concordance cannot tell whether the loss {loss.label} predicts hazards or "
            "times. Say which, as in {'name': 'concordance', 'hazard': True}."
        )
    return bool(change[-1] < change[0])


@kernel
def _count_pairs(moment: Array, rank: Array, weight: Array, sums: Array) -> tuple[float, float]:
    """Goes back in time, with the later rows' weight by rank: as it is, and in a Fenwick tree.

    Events have even moments, and rows censored at the same time the next odd one.
    """
    in_order, pairs, later, waiting = 0.0, 0.0, 0.0, len(moment)
    for row in range(len(moment) - 1, -1, -1):
        if moment[row] % 2:
            continue
        while moment[waiting - 1] > moment[row]:
            waiting -= 1
            at = rank[waiting]
            later += weight[waiting]
            sums[0, at] += weight[waiting]
            while at < sums.shape[1]:
                sums[1, at] += weight[waiting]
                at += at & -at
        at, not_above = rank[row], 0.0
        while at:
            not_above += sums[1, at]
            at &= at - 1
        in_order += weight[row] * (later - not_above + 0.5 * sums[0, rank[row]])
        pairs += weight[row] * later
    return in_order, pairs
