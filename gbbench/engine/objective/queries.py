"""A ranking loss evaluated on whole queries, whatever the order of the rows."""

from itertools import pairwise

import numpy as np

from gbbench.engine.objective.evaluation import derivatives
from gbbench.losses.base import Array, Loss
from gbbench.threads import thread_map

BATCH_ROWS = 4096


class Queries:
    def __init__(self, loss: Loss, y: Array, groups: Array, threads: int) -> None:
        self.loss, self.threads = loss, threads
        order = np.argsort(groups, kind="stable")
        _, starts, codes = np.unique(groups[order], return_index=True, return_inverse=True)
        cuts = [*np.unique(starts[codes[::BATCH_ROWS]]), len(y)]
        self.batches = [
            (order[a:b], y[order[a:b]], codes[a:b] - codes[a]) for a, b in pairwise(cuts)
        ]

    def derivatives(self, raw: Array) -> tuple[Array, Array]:
        gradient, hessian = np.empty_like(raw), np.empty_like(raw)

        def fill(batch: tuple[Array, Array, Array]) -> None:
            rows, y, groups = batch
            slopes, bends = derivatives(self.loss, y, raw.take(rows, axis=1), groups)
            gradient[0][rows], hessian[0][rows] = slopes[0], bends[0]

        thread_map(fill, self.batches, self.threads)
        # Pairwise hinge losses have no curvature, and no value to search on: take gradient steps.
        return gradient, hessian if hessian.any() else np.ones_like(raw)
