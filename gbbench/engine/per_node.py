"""A splitter in plain NumPy. The same grower runs it, uncompiled: slow, but open to any idea."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT
from gbbench.engine.growing.table import Table
from gbbench.jit import kernel
from gbbench.jit.intrinsics import flat
from gbbench.trees.blocks import by_column
from gbbench.trees.routing import goes_right

Thresholds = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


@kernel
def _best_cut(work: Any, index: int, f: int, m: int) -> None:
    about = work.rules[0], work.branches[index], work.features[f]
    work.merits[f] = best_cut(*about, work.sums[0], work.keys[0], m, flat(work.levels, 0), 0)


class PlainTable(Table):
    compiled = False

    def __init__(self, X: Any, n_levels: np.ndarray, thresholds: Thresholds) -> None:
        self.routing, self.thresholds = by_column(X), thresholds
        self._sparse = None if isinstance(X, np.ndarray) else X.tocsc()
        self.most_groups = X.shape[0] + 1

    def column(self, f: int) -> np.ndarray:
        if self._sparse is None:
            return self.routing.array[f]
        return self._sparse[:, [f]].toarray()[:, 0]

    def state(self, rules: Any, slots: int) -> tuple["PlainSplitter", int]:
        return PlainSplitter(self), 4


class PlainSplitter:
    def __init__(self, table: PlainTable) -> None:
        self._table = table
        self._cuts: dict[int, np.ndarray] = {}

    def begin(self, work: Any) -> None:
        pass

    def search(self, work: Any, index: int) -> None:
        rules, branch = work.rules[0], work.branches[index]
        rows = work.rows[branch.start : branch.stop]
        gradient, weight = work.statistics[rows].T
        outputs = work.outputs[rows] if len(work.outputs) else 0
        rng = np.random.default_rng(branch.path)
        for f in work.chosen[rules.first_chosen : rules.last_chosen].tolist():
            x = self._table.column(f)[rows].astype(np.float64)
            known, keys = ~np.isnan(x), np.zeros(len(x), np.int64)
            if work.features[f].n_levels:
                keys[known] = x[known] + 1
            elif known.any():
                cuts = self._table.thresholds(x[known], gradient[known], weight[known], rng)
                keys[known], self._cuts[f] = np.searchsorted(cuts, x[known]) + 1, cuts
            present, groups = np.unique(np.append(keys, 0), return_inverse=True)
            sums = np.zeros((GRADIENT + rules.n_outputs, len(present)))
            for row, values in (WEIGHT, weight), (COUNT, 1.0), (GRADIENT + outputs, gradient):
                np.add.at(sums.ravel(), row * len(present) + groups[:-1], values)
            work.sums[0, :-1, : len(present)] = sums.cumsum(axis=1)
            work.keys[0, : len(present)] = present
            _best_cut(work, int(index), f, len(present))

    def settle(self, work: Any, index: int) -> None:
        branch = work.branches[index]
        middle = (branch.cut + branch.beyond - 1) // 2
        branch.threshold = self._cuts[branch.feature][middle - 1] if branch.beyond else np.inf

    def label(self, work: Any) -> bool:
        return False

    def divide(self, work: Any, index: int) -> int:
        branch = work.branches[index]
        rows = work.rows[branch.start : branch.stop]
        values, places = np.unique(self._table.column(branch.feature)[rows], return_inverse=True)
        right = np.array([goes_right(branch, work.sets, np.float64(x)) for x in values])
        rows[:] = rows[np.argsort(right[places], kind="stable")]
        return branch.start + np.count_nonzero(~right[places])
