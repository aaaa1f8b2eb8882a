"""Losses that tie rows together: those of the whole table, and those of whole queries.

They have no value for a leaf alone to check a step by, so they always take Newton steps.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from gbbench.data.rows import Rows
from gbbench.engine.objective.base import Leaves, Objective
from gbbench.engine.objective.curvature import Curvature
from gbbench.engine.objective.evaluation import LossOnRows, derivatives
from gbbench.engine.objective.start import best_constant
from gbbench.losses.base import Array, Columns, frozen
from gbbench.metrics.base import weighted_mean
from gbbench.threads import thread_map

BATCH_ROWS = 4096


class WholeTableObjective(Objective):
    def __init__(self, target: LossOnRows, order: int) -> None:
        (typical, length), noise = np.ones((2, target.n_outputs)), 0.0
        if target.loss.in_target_units():
            length[: len(length) if target.rows.y.ndim == 2 else 1] = np.inf
        if target.loss.task in ("binary", "multiclass"):
            noise = 1.0  # a log loss's
            shares = target.class_weights() / target.class_weights().sum()
            typical = (shares * (1 - shares))[-target.n_outputs :]
        super().__init__(target, Curvature(length > 0, typical, length, noise=noise), order)

    def derivatives(self, raw: Array, chunk: slice) -> tuple[Array, Array]:
        gradient, hessian = self._derivatives(raw)
        # A hinge has no curvature, and here no value to search on: take gradient steps.
        return gradient, hessian if hessian.any() else np.ones_like(raw)

    def _derivatives(self, raw: Array) -> tuple[Array, Array]:
        y, columns = self._given
        return derivatives(self.loss, y, raw, columns=columns)

    @cached_property
    def _given(self) -> tuple[Array, Columns]:
        """The same arrays in every round, so that a loss can tell at once that it has met them."""
        return frozen(self.rows.y), {name: frozen(c) for name, c in self.rows.columns.items()}

    def best_start(self) -> Array:
        """Where the gradients sum to 0."""
        guess = np.zeros(self.n_outputs)
        if self._has_no_level():
            return guess
        for k in np.flatnonzero(np.isinf(self.curvature.length) & (self.rows.margin is None)):
            guess[k] = weighted_mean(self.target.y_of(int(k)), self.rows.weight)
        return best_constant(self.target, guess)

    @np.errstate(all="ignore")
    def _has_no_level(self) -> bool:
        """Whether only differences between rows count, as in Cox's likelihood."""
        at_0, at_1 = (
            self._derivatives(self.target.constant(np.full(self.n_outputs, level)))[0]
            for level in (0.0, 1.0)
        )
        rounding = 1e-9 * np.abs(at_0).sum(axis=1)
        sums = np.minimum(np.abs(at_0.sum(axis=1)), np.abs(at_0 @ self.rows.weight_or_ones))
        return bool(((sums < rounding) & (np.abs(at_1 - at_0).sum(axis=1) < rounding)).all())

    def minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None,
    ) -> Array:
        return np.zeros(tree.n_nodes)


class QueryObjective(WholeTableObjective):
    """Hands its loss batches of whole queries, whatever the order of the rows."""

    def __init__(self, target: LossOnRows, groups: Array, order: int, threads: int) -> None:
        super().__init__(target, order)
        self._chunks, self._totals = [slice(0, None)], self._totals[:1]
        self._query_threads = threads
        rows = np.argsort(groups, kind="stable")
        _, starts, codes = np.unique(groups[rows], return_index=True, return_inverse=True)
        cuts = [
            *np.unique(starts[codes[:: BATCH_ROWS if self.loss.rowwise else len(rows)]]),
            len(rows),
        ]
        self._batches = [
            (rows[a:b], self.rows.take(rows[a:b]), codes[a:b] - codes[a]) for a, b in pairwise(cuts)
        ]

    def _derivatives(self, raw: Array) -> tuple[Array, Array]:
        gradient, hessian = np.empty_like(raw), np.empty_like(raw)

        def fill(batch: tuple[Array, Rows, Array]) -> None:
            at, rows, groups = batch
            scores = raw.take(at, axis=1)
            slopes, bends = derivatives(self.loss, rows.y, scores, groups, columns=rows.columns)
            gradient[0][at], hessian[0][at] = slopes[0], bends[0]

        thread_map(fill, self._batches, self._query_threads)
        return gradient, hessian

    def best_start(self) -> Array:
        return np.zeros(1)
