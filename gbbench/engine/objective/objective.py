"""A loss bound to its training rows: its start value and its weighted derivatives."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective import start as survey
from gbbench.engine.objective.curvature import OF_PINBALL, OF_RANKING, judge_curvature
from gbbench.engine.objective.evaluation import chunks, derivatives, not_finite, part, values
from gbbench.engine.objective.independence import refuse_coupled_rows
from gbbench.engine.objective.passes import store, tilt
from gbbench.engine.objective.pinball import Pinball, is_pinball
from gbbench.engine.objective.queries import Queries
from gbbench.errors import InputError, unknown
from gbbench.losses.base import Array, Loss, RankingLoss
from gbbench.registry import is_built_in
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
        margin: Array | None = None,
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
        if not is_built_in(type(loss)):
            queries = np.asarray(groups) if loss.task == "ranking" else None
            refuse_coupled_rows(loss, self.y, self.n_outputs, queries)
        self.round = 0  # for messages; a resumed fit sets it

        self._whole = survey.Target(loss, self.y, self.weight, self.n_outputs, margin)
        self._queries = self._pinball = None
        if groups is not None and loss.task == "ranking":
            self._queries = Queries(loss, self.y, np.asarray(groups), threads)
            self.curvature = OF_RANKING
        elif self.n_outputs == 1 and loss.in_target_units() and is_pinball(loss, self._sample.y):
            self._pinball, self.curvature = Pinball(loss, self.y, self.weight), OF_PINBALL
        else:
            self.curvature = judge_curvature(self._sample, self._sample_start)
        # Outputs that take Newton steps. The others grow on unit curvature and search each leaf.
        self.newton, self._factor = self.curvature.describes, np.ones(self.n_outputs)
        if loss.task == "regression" and self.n_outputs > 1:
            # One λ must serve outputs of different units, such as a mean and a log scale.
            self._factor[self.newton] = 1 / self.curvature.typical[self.newton]

        # A scale's Hessian shrinks with the residuals, so Newton steps would chase them to 0.
        # Later outputs of a regression therefore keep at least their mean Hessian at the start.
        later = (np.arange(self.n_outputs) > 0) & (loss.task == "regression")
        self._floor = (later & self.newton) / self._factor
        self._chunks = [slice(0, None)] if self._queries else chunks(len(y), self.n_outputs)
        self._totals = np.zeros((len(self._chunks), self.n_outputs, 5))
        # By output: this round's weighted sums of curvature, |Hessian| and gradient².
        self.sums: list[tuple[float, float, float]] = []
        self._unit, self._none = ~self.newton | (order == 1), np.zeros(self.n_outputs, bool)
        self.grown_on = self._true = np.empty((self.n_outputs, len(y), 2))
        if self._unit.any() and not self._pinball:
            self._true = np.empty_like(self.grown_on)
        self._evaluated_at: Array | None = None
        blind = ~self.newton & np.isinf(self.curvature.length) & (loss.task == "regression")
        self._tilted = np.flatnonzero(blind & (order == 2)).tolist()

    @cached_property
    def _sample(self) -> survey.Target:
        return self._whole.condensed()

    @cached_property
    def _sample_start(self) -> Array:
        guess = survey.best_guess(self._sample)
        if self.loss.defines("gradient_hessian"):
            survey.refuse_uphill_gradient(self._sample, guess)
        return survey.best_constant(self._sample, guess)

    def start(self) -> Array:
        """The constant raw scores that, on top of any margin, have the least weighted loss."""
        plain, n = self._whole.margin is None, len(self.y)
        if plain and self.loss.defines("start_value"):
            return self._authors_start()
        if self._queries:
            return np.zeros(self.n_outputs)
        if self._pinball:
            raw = self._whole.constant(np.zeros(1))
            return self._pinball.leaf_values(raw, np.zeros(n, np.uint16), 1, None, 0.0)
        if len(self._sample.y) == n if self.loss.task == "regression" else plain:
            return self._sample_start.copy()
        return survey.best_constant(self._whole, survey.best_guess(self._whole))

    def formula(self) -> tuple[str, bytes]:
        """Something that changes when the loss does."""
        y, raw = self._probe
        return repr(self.loss), b"" if self._queries else values(self.loss, y, raw).tobytes()

    @cached_property
    def _probe(self) -> tuple[Array, Array]:
        y = self.y[:: len(self.y) // 4 + 1].repeat(2)
        raw = np.tile([-1.0, 1.0], (self.n_outputs, len(y) // 2))
        if self.loss.in_target_units():
            raw[0] = y + raw[0] * typical_size(y - y[0])
        return y, raw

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
        self.sums = [(sums[1], sums[4], sums[3]) for sums in scale]
        off_unit = any(sums[2] for sums in scale)
        return Statistics(self.grown_on, [sums[:2] for sums in scale], not off_unit)

    def tilt(self, raw: Array, statistics: Statistics) -> None:
        """Let the gradients of searched outputs in the target's units say how far off a row is.

        A slope that is the same at any distance gives no split among rows that all lie on one
        side, as nearly all do at the start of a fit to a high quantile.
        """
        for k in self._tilted:
            statistics.scale[k][0] = tilt(self.y, raw[k], statistics.values[k])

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
