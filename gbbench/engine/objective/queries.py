"""A loss that needs whole queries, whatever the order of the rows. It has no value to check by."""

from itertools import pairwise

import numpy as np

from gbbench.engine.objective.base import Leaves, Objective
from gbbench.engine.objective.curvature import Curvature
from gbbench.engine.objective.evaluation import LossOnRows, derivatives
from gbbench.losses.base import Array
from gbbench.threads import thread_map

BATCH_ROWS = 4096


class QueryObjective(Objective):
    def __init__(self, target: LossOnRows, groups: Array, order: int, threads: int) -> None:
        super().__init__(target, Curvature(np.ones(1, bool), np.ones(1), np.ones(1)), order)
        self._chunks, self._totals = [slice(0, None)], self._totals[:1]
        self._query_threads = threads
        rows, y = np.argsort(groups, kind="stable"), self.rows.y
        _, starts, codes = np.unique(groups[rows], return_index=True, return_inverse=True)
        cuts = [*np.unique(starts[codes[::BATCH_ROWS]]), len(y)]
        self._batches = [
            (rows[a:b], y[rows[a:b]], codes[a:b] - codes[a]) for a, b in pairwise(cuts)
        ]

    def derivatives(self, raw: Array, chunk: slice) -> tuple[Array, Array]:
        gradient, hessian = np.empty_like(raw), np.empty_like(raw)

        def fill(batch: tuple[Array, Array, Array]) -> None:
            rows, y, groups = batch
            slopes, bends = derivatives(self.loss, y, raw.take(rows, axis=1), groups)
            gradient[0][rows], hessian[0][rows] = slopes[0], bends[0]

        thread_map(fill, self._batches, self._query_threads)
        # Pairwise hinge losses have no curvature, and no value to search on: take gradient steps.
        return gradient, hessian if hessian.any() else np.ones_like(raw)

    def best_start(self) -> Array:
        return np.zeros(1)

    def minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None,
    ) -> Array:
        return np.zeros(tree.n_nodes)
