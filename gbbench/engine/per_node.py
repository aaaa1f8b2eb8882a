"""A split finder in plain NumPy. The same grower runs it uncompiled: slow, but open to any idea."""

from collections.abc import Callable
from typing import Self, cast

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.best_split import offer
from gbbench.engine.growing.split_finder import SplitFinder, Task, TrainingTable
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT, GrowerState
from gbbench.jit import kernel, resolved
from gbbench.jit.references import pinned
from gbbench.trees.blocks import Columns, by_column
from gbbench.trees.routing import goes_right

Thresholds = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


@kernel
def _best_cut(state: GrowerState, index: int, f: int, m: int) -> None:
    offer(state, f, best_cut(state, state.tree.nodes[index], f, m, 0))


class PlainTable(TrainingTable):
    compiled = False

    def __init__(self, X: Matrix, thresholds: Thresholds) -> None:
        self.routing, self.thresholds, self.most_groups = by_column(X), thresholds, X.shape[0] + 1
        self._sparse = None if isinstance(X, np.ndarray | Stream) else X.tocsc()

    def column(self, f: int) -> np.ndarray:
        if self._sparse is None:
            return cast(Columns, self.routing).array[f]
        return self._sparse[:, [f]].toarray()[:, 0]

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        return PlainFinder(self, state)


class PlainFinder:
    n_slots = 4  # it keeps no histograms, and the grower needs no more

    def __init__(self, table: PlainTable, state: GrowerState) -> None:
        self._table, self._best_cut = table, resolved(_best_cut, pinned(state), 0, 0, 0)
        self._cuts: dict[int, np.ndarray] = {}

    def start_tree(self, state: GrowerState) -> None:
        pass

    def sum_node(self, state: GrowerState, index: int) -> None:
        pass

    def find_cuts(self, state: GrowerState, index: int) -> None:
        tree, node, scratch = state.tree, state.tree.nodes[index], state.scratch
        rows = np.asarray(tree.rows[node.start : node.stop])
        gradient, weight = np.asarray(tree.statistics)[rows].T
        outputs = np.asarray(tree.outputs)[rows] if len(tree.outputs) else 0
        counts = np.asarray(state.rules.copies)[rows] if len(state.rules.copies) else 1.0
        rng, cursors = np.random.default_rng(node.seed), scratch.cursors[0]
        fixed = pinned(state)
        for f in map(int, scratch.chosen[cursors.first_chosen : cursors.last_chosen]):
            x = self._table.column(f)[rows].astype(np.float64)
            known, keys = ~np.isnan(x), np.zeros(len(x), np.int64)
            if state.rules.features[f].n_levels:
                keys[known] = x[known] + 1
            elif known.any():
                cuts = self._table.thresholds(x[known], gradient[known], weight[known], rng)
                keys[known], self._cuts[f] = np.searchsorted(cuts, x[known]) + 1, cuts
            present, groups = np.unique(np.append(keys, 0), return_inverse=True)
            sums = np.zeros((GRADIENT + state.rules.n_outputs, m := len(present)))
            for row, values in (WEIGHT, weight), (COUNT, counts), (GRADIENT + outputs, gradient):
                np.add.at(sums.ravel(), row * m + groups[:-1], values)
            for plane in range(1, state.rules.n_planes):
                values = np.asarray(tree.statistics)[plane * len(tree.rows) + rows, 0]
                np.add.at(sums[GRADIENT + plane], groups[:-1], values)
            np.asarray(scratch.sums)[0, :, :m] = sums.cumsum(axis=1)
            np.asarray(scratch.keys)[0, :m] = present
            self._best_cut(fixed, int(index), f, m)

    def set_threshold(self, state: GrowerState, index: int) -> None:
        node = state.tree.nodes[index]
        middle = (node.cut + node.next_key - 1) // 2
        node.threshold = self._cuts[node.feature][middle - 1] if node.next_key else np.inf

    def partition(self, state: GrowerState, index: int) -> int:
        node = state.tree.nodes[index]
        rows = np.asarray(state.tree.rows[node.start : node.stop])
        values, places = np.unique(self._table.column(node.feature)[rows], return_inverse=True)
        right = np.array([goes_right(node, state.tree.sets, np.float64(x)) for x in values])
        rows[:] = rows[np.argsort(right[places], kind="stable")]
        return node.start + int(np.count_nonzero(~right[places]))

    def assign_leaves(self, state: GrowerState) -> bool:
        return False

    def perform(self, state: GrowerState, task: Task) -> None:
        raise NotImplementedError  # it runs on one thread, and posts no job

    def for_worker(self, worker: int) -> Self:
        return self
