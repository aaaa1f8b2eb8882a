"""A loss bound to its training rows: its start value and its weighted derivatives."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gbbench.errors import InputError, unknown
from gbbench.losses import survey
from gbbench.losses.base import Array, Loss, RankingLoss
from gbbench.losses.kernels import store
from gbbench.losses.pinball import Pinball, is_pinball
from gbbench.losses.queries import Queries
from gbbench.losses.rows import chunks, derivatives, not_finite, part
from gbbench.threads import ROWS_TO_SHARE, thread_map

TASKS = ("regression", "binary", "multiclass", "ranking")


class Statistics(NamedTuple):
    """What a round's trees grow on."""

    values: Array  # outputs x rows x weighted (gradient, curvature); always `grown_on`
    scale: list[list[float]]  # by output: the sum of |gradient| and the sum of curvature
    unit_curvature: bool  # every curvature is exactly 1


class Objective:
    """Raw scores are outputs x rows throughout. `weight` is None or positive."""

    def __init__(
        self,
        loss: Loss,
        y: Array,
        weight: Array | None,
        groups: Array | None,
        *,
        n_classes: int | None,
        order: int = 2,
        threads: int = 1,
    ) -> None:
        check_declarations(loss)
        if loss.task == "ranking" and groups is None:
            raise InputError(f"The loss {loss.label} needs query ids (qid).")
        self.loss = loss
        self.y = loss.typed_target(y).view()
        self.y.setflags(write=False)
        loss.check_target(self.y)
        self.weight = None if weight is None else np.ascontiguousarray(weight, dtype=float)
        self.n_outputs = int(n_classes or 2) if loss.task == "multiclass" else loss.n_outputs
        self.threads = threads if len(y) * self.n_outputs > ROWS_TO_SHARE else 1
        self.round = 0  # for messages; a resumed fit sets it

        self._whole = survey.Target(loss, self.y, self.weight, self.n_outputs)
        self._queries = self._pinball = None
        # Outputs that take Newton steps. The others grow on unit curvature and search each leaf.
        self.newton, self._factor = np.ones(self.n_outputs, bool), np.ones(self.n_outputs)
        self._convex = True
        if groups is not None and loss.task == "ranking":
            self._queries = Queries(loss, self.y, np.asarray(groups), threads)
        elif self.n_outputs == 1 and loss.in_target_units() and is_pinball(loss, self._sample.y):
            self._pinball = Pinball(loss, self.y, self.weight)
            self.newton[0] = False
        else:
            curvature = survey.judge_curvature(self._sample, self._sample_start)
            self.newton, self._factor, self._convex = curvature

        # A scale's Hessian shrinks with the residuals, so Newton steps would chase them to 0.
        # Later outputs of a regression therefore keep at least their mean Hessian at the start.
        later = (np.arange(self.n_outputs) > 0) & (loss.task == "regression")
        self._floor = (later & self.newton) / self._factor
        self._chunks = [slice(0, None)] if self._queries else chunks(len(y), self.n_outputs)
        self._totals = np.zeros((len(self._chunks), self.n_outputs, 3))
        self._unit, self._none = ~self.newton | (order == 1), np.zeros(self.n_outputs, bool)
        self.grown_on = self._true = np.empty((self.n_outputs, len(y), 2))
        if self._unit.any() and not self._pinball:
            self._true = np.empty_like(self.grown_on)
        self._evaluated_at: Array | None = None

    @cached_property
    def _sample(self) -> survey.Target:
        return self._whole.condensed()

    @cached_property
    def _sample_start(self) -> Array:
        guess = survey.best_guess(self._sample)
        if self.loss.defines("gradient_hessian"):
            survey.refuse_uphill_gradient(self._sample, guess)
        return survey.best_constant(self._sample, guess)

    def start(self, margin: Array | None = None) -> Array:
        """The constant raw scores with the least weighted loss, or zeros on top of a margin."""
        if margin is None and self.loss.defines("start_value"):
            return self._authors_start()
        if margin is not None or self._queries:
            return np.zeros(self.n_outputs)
        if self._pinball:
            n = len(self.y)
            return self._pinball.leaf_values(np.zeros((1, n)), np.zeros(n, np.uint16), 1, None, 0.0)
        if self.loss.task != "regression" or len(self._sample.y) == len(self.y):
            return self._sample_start.copy()
        return survey.best_constant(self._whole, survey.best_guess(self._whole))

    def _authors_start(self) -> Array:
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        start = np.ravel(self.loss.start_value(self.y, weight)).astype(float)
        if len(start) != self.n_outputs or not np.isfinite(start).all():
            raise InputError(
                f"The loss {self.loss.label} must start from {self.n_outputs} finite "
                f"number(s), but start_value gave {start}."
            )
        return start

    def statistics(self, raw: Array) -> Statistics:
        """The weighted derivatives at `raw`, in buffers that the next call or step overwrites."""
        if self._evaluated_at is None or not np.array_equal(raw, self._evaluated_at):
            self._evaluate(raw)
        self._evaluated_at = None
        totals = self._totals[0] if len(self._totals) == 1 else self._totals.sum(axis=0)
        scale = totals.tolist()
        if not math.isfinite(sum(map(sum, scale))):
            gradient, hessian = self._derivatives(raw, slice(None))
            raise not_finite(self.loss, self.round, self.y, raw, gradient=gradient, Hessian=hessian)
        self.round += 1
        off_unit = [sums.pop() for sums in scale]
        return Statistics(self.grown_on, scale, not any(off_unit))

    def _derivatives(self, raw: Array, rows: slice) -> tuple[Array, Array]:
        if self._queries:
            return self._queries.derivatives(raw)
        if self._pinball:
            gradient = self._pinball.gradient(raw, rows)
            return gradient, gradient  # the second is replaced by the weight
        return derivatives(self.loss, self.y[rows], raw[:, rows])

    def _evaluate(self, raw: Array) -> None:
        thread_map(partial(self._fill, raw), range(len(self._chunks)), self.threads)

    def _fill(self, raw: Array, chunk: int) -> None:
        rows, totals = self._chunks[chunk], self._totals[chunk]
        terms = *self._derivatives(raw, rows), part(self.weight, rows), self._factor, self._floor
        if self._true is not self.grown_on:
            store(*terms, self._none, rows.start, self._true, totals)
            if np.isnan(totals).any():
                return
        store(*terms, self._unit, rows.start, self.grown_on, totals)


def check_declarations(loss: Loss) -> None:
    if loss.task not in TASKS:
        raise unknown(f"task of the loss {loss.label}:", loss.task, TASKS)
    if (loss.task == "ranking") != isinstance(loss, RankingLoss):
        raise InputError(
            f"The loss {loss.label} must subclass RankingLoss if, and only if, it ranks."
        )
    if loss.n_outputs < 1 or (loss.n_outputs > 1 and loss.task in ("binary", "ranking")):
        raise InputError(f"The {loss.task} loss {loss.label} cannot have {loss.n_outputs} outputs.")
