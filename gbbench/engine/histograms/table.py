"""Binning a training table, for the splitter in binned.py."""

from functools import cached_property
from typing import Any

import numpy as np

from gbbench.data.encoding.matrix import Stream, is_sparse
from gbbench.data.rows import on_disk
from gbbench.engine.binning.dense import NO_CUTS, Proposer, dense_cuts
from gbbench.engine.binning.sparse import SparseKeys
from gbbench.engine.growing.state import GRADIENT, LARGEST_FIRST
from gbbench.engine.growing.table import Table
from gbbench.engine.histograms.filling import HELPED
from gbbench.engine.histograms.finder import Binned
from gbbench.engine.histograms.scanning import HEADER, PANEL
from gbbench.engine.histograms.storage import DenseBins, SparseBins
from gbbench.engine.presorted.table import SortedTable, check_size
from gbbench.jit.simd import WIDTH
from gbbench.trees.bins import Cuts
from gbbench.trees.blocks import Columns, aligned, for_each_block, transpose

_HISTOGRAM_BYTES = 256 << 20  # past this, waiting nodes give up their histograms
_FEWEST_SLOTS = 4
_BYTES_A_BIN = 8 * _FEWEST_SLOTS
# A sparse entry takes about 12 bytes and a dense bin 2, so a table this full is smaller as bins.
_CELLS_AN_ENTRY = 6
# Past these, features of more than 255 bins are summed one at a time.
_MOST_KEYS_A_LANE, _MOST_WIDE_CELLS = 4097, 1 << 21


def binned_table(
    X: Any, n_levels: np.ndarray, weight: Any, proposer: Proposer, threads: int
) -> Table:
    if not is_sparse(X):
        return DenseTable(
            X, Cuts(dense_cuts(X, n_levels, weight, proposer, threads), n_levels), threads
        )
    check_size(X)
    keys = SparseKeys(X, weight, proposer)
    cuts = Cuts(keys.tables, n_levels)
    if X.nnz * _CELLS_AN_ENTRY < X.shape[0] * X.shape[1]:
        return SparseTable(X, cuts, keys)
    return DenseTable(X, cuts, threads)


class _BinnedTable(Table):
    def __init__(self, cuts: Cuts, features: np.ndarray) -> None:
        """`features` are those that go in histograms."""
        self._cuts, self.most_groups = cuts, int(cuts.n_bins.max()) + 1
        self._lanes = features[np.lexsort((-cuts.n_bins[features], cuts.n_levels[features] > 0))]

    def _binned(
        self, rules: Any, slots: int, bins: Any, block_starts: np.ndarray, panel: int, steps: int
    ) -> tuple[Binned, int]:
        n_lanes, threads = (len(block_starts) - 1) * WIDTH, int(rules.threads)
        size = HEADER + int(block_starts[-1]) * (2 if rules.min_rows > 1 else 1)
        shares = threads + 1 if rules.order == LARGEST_FIRST else 1
        slots = max(_FEWEST_SLOTS, min(slots, _HISTOGRAM_BYTES // (8 * size * shares)))
        return Binned(
            bins=bins,
            lane_order=self._lanes,
            block_starts=block_starts,
            panel=panel,
            steps_a_row=steps,
            fixed_lanes=isinstance(bins, SparseBins),
            n_bins=self._cuts.n_bins,
            cuts=self._cuts.values,
            cut_starts=self._cuts.starts,
            lanes=np.zeros((3, n_lanes), np.int32),
            lane_of=np.empty(len(self._cuts.n_bins), np.int32),
            directions=np.zeros(n_lanes, np.float32),
            counts=np.zeros(HELPED + threads, np.int64),
            quantised=np.empty(self.routing.shape[0], np.int64),
            histograms=aligned((shares * slots + threads - 1, size), np.int64),
            tables=np.zeros((threads, (self.most_groups + 8) * (GRADIENT + rules.n_outputs))),
            touched=np.zeros((threads, self.most_groups // 32 + 16), np.int64),
            goes_left=np.empty(self.most_groups, np.uint8),
        ), slots


class DenseTable(_BinnedTable):
    """A stream's bins go to a temporary file, which the system pages in and out."""

    def __init__(self, X: Any, cuts: Cuts, threads: int) -> None:
        n_rows, n_features = X.shape
        # A large max_bin widens every lane. One category of many levels is not worth that.
        keys_a_lane = max(256, int(cuts.n_bins[cuts.n_levels == 0].max(initial=0)) + 1)
        if keys_a_lane > _MOST_KEYS_A_LANE or keys_a_lane * n_features > _MOST_WIDE_CELLS:
            keys_a_lane = 256
        super().__init__(cuts, np.flatnonzero(cuts.n_bins < keys_a_lane))
        allocate: Any = on_disk if isinstance(X, Stream) else np.empty
        by_column = allocate((n_features, n_rows), cuts.dtype)
        by_row = allocate((n_rows, len(self._lanes)), np.min_scalar_type(keys_a_lane - 1))

        def bin_block(columns: np.ndarray, start: int, n: int) -> None:
            cuts.assign(columns, n, by_column, start)
            block = np.ascontiguousarray(by_column[self._lanes, start : start + n])
            transpose(block, np.arange(n), by_row[start : start + n])

        for_each_block(X, np.arange(n_features), threads, bin_block)
        self._bins, self.routing = DenseBins(by_column, by_row, keys_a_lane), Columns(by_column)
        self.cost = (n_rows + 256) * n_features
        self.scratch_bytes = _BYTES_A_BIN * keys_a_lane * len(self._lanes)

    def state(self, rules: Any, slots: int) -> tuple[Binned, int]:
        n_blocks = -(-len(self._lanes) // WIDTH)
        block_starts = self._bins.keys_a_lane * WIDTH * np.arange(n_blocks + 1)
        return self._binned(rules, slots, self._bins, block_starts, PANEL, len(self._lanes))


class SparseTable(_BinnedTable):
    def __init__(self, X: Any, cuts: Cuts, keys: SparseKeys) -> None:
        super().__init__(cuts, np.arange(X.shape[1]))
        self._keys, self.routing, self.cost = keys, X, 2 * X.nnz
        self.scratch_bytes = _BYTES_A_BIN * int((cuts.n_bins + 1).sum()) + X.shape[0]

    def state(self, rules: Any, slots: int) -> tuple[Any, int]:
        # Summing one feature at a time in float64 would visit the zeros. Sorted entries never do.
        if rules.direct or rules.reg_lambda == 0:
            return self._sorted.state(rules, slots)
        n_rows, n_features = self.routing.shape
        bins = self._bins.with_own_scratch()
        steps = 1 + self.cost // n_rows
        return self._binned(rules, slots, bins, bins.block_starts, n_features, steps)

    @cached_property
    def _sorted(self) -> SortedTable:
        return SortedTable.of_sparse(self.routing, self._keys, binned=True)

    @cached_property
    def _bins(self) -> SparseBins:
        from scipy.sparse import csr_array

        keys, n_bins, dtype = self._keys, self._cuts.n_bins[self._lanes], self._cuts.dtype
        block_starts = np.cumsum([0, *(n_bins[::WIDTH] + 1) * WIDTH])
        lane_of = np.argsort(self._lanes)
        first_cells = (block_starts[lane_of // WIDTH] + lane_of % WIDTH).astype(np.uint32)
        entries = keys.keys.astype(dtype), keys.features, keys.row_starts.astype(np.int32)
        columns = csr_array(entries, keys.shape).tocsc()
        return SparseBins(
            row_starts=keys.row_starts,
            row_cells=first_cells.take(keys.features) + WIDTH * keys.keys.view(np.uint32),
            column_starts=columns.indptr.astype(np.int64),
            column_rows=columns.indices.astype(np.uint32),
            column_keys=columns.data,
            zero_keys=keys.zero_keys,
            zero_cells=(first_cells + WIDTH * keys.zero_keys)[self._lanes],
            block_starts=block_starts,
            loaded=np.empty(keys.shape[0], dtype),
        )


def _ranked(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, ranks = np.unique(column, return_inverse=True)
    return values.astype(np.float64), ranks


class ProposedEachTree(Table):
    """A table whose cuts are proposed again for every tree. Dense columns are ranked only once."""

    def __init__(self, X: Any, n_levels: np.ndarray, proposer: Proposer, threads: int) -> None:
        self._n_levels, self._proposer, self._threads = n_levels, proposer, threads
        dense = isinstance(X, np.ndarray)
        self._ranked = [_ranked(x) for x in X.T] if dense else None
        self.routing, self.cost = X, X.size
        self.scratch_bytes = _BYTES_A_BIN * proposer.max_bin * X.shape[1]

    def for_tree(self, statistics: np.ndarray) -> Table:
        X, weights = self.routing, statistics[:, 1].copy()
        if self._ranked is None:
            return binned_table(X, self._n_levels, weights, self._proposer, self._threads)
        cuts = []
        for (values, ranks), n_levels in zip(self._ranked, self._n_levels, strict=True):
            n = len(values) - int(np.isnan(values[-1]))
            mass = np.bincount(ranks, weights)[:n]
            cuts.append(NO_CUTS if n_levels else self._proposer.cuts(values[:n], mass))
        return DenseTable(X, Cuts(cuts, self._n_levels), self._threads)
