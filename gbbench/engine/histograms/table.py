"""Binning a training table, for the finder in finder.py."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.data.rows import on_disk
from gbbench.engine.binning.dense import NO_CUTS, Proposer, dense_cuts
from gbbench.engine.binning.sparse import SparseKeys
from gbbench.engine.growing.split_finder import SplitFinder, TrainingTable
from gbbench.engine.growing.state import GRADIENT, LARGEST_FIRST, GrowerState
from gbbench.engine.histograms.finder import HistogramFinder
from gbbench.engine.histograms.layout import HEADER, Extent, Histograms, blocks_for
from gbbench.engine.histograms.storage import Bins, DenseBins, SparseBins
from gbbench.engine.presorted.table import SortedTable, check_size
from gbbench.jit.simd import WIDTH
from gbbench.trees.bins import Cuts
from gbbench.trees.blocks import Columns, aligned, for_each_block, transpose

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PANEL = 64  # dense lanes filled in one pass over the rows: a cache line of bins
_HISTOGRAM_BYTES = 256 << 20  # past this, waiting nodes give up their histograms
_FEWEST_SLOTS = 4
_BYTES_A_BIN = 8 * _FEWEST_SLOTS
# A sparse entry takes about 12 bytes and a dense bin 2, so a table this full is smaller as bins.
_CELLS_AN_ENTRY = 6
# Past these, features of more than 255 bins are summed one at a time.
_MOST_KEYS_A_LANE, _MOST_WIDE_CELLS = 4097, 1 << 21


def binned_table(
    X: Matrix, n_levels: np.ndarray, weight: np.ndarray | None, proposer: Proposer, threads: int
) -> TrainingTable:
    if isinstance(X, np.ndarray | Stream):
        cuts = Cuts(dense_cuts(X, n_levels, weight, proposer, threads), n_levels)
        return DenseTable(X, cuts, threads)
    check_size(X)
    keys = SparseKeys(X, weight, proposer)
    cuts = Cuts(keys.tables, n_levels)
    if X.nnz * _CELLS_AN_ENTRY < X.shape[0] * X.shape[1]:
        return SparseTable(X, cuts, keys)
    return DenseTable(X, cuts, threads)


class _BinnedTable(TrainingTable):
    def __init__(self, cuts: Cuts, features: np.ndarray) -> None:
        """`features` are those that can have a lane in a histogram."""
        self._cuts, self.most_groups = cuts, int(cuts.n_bins.max()) + 1
        self._features = features[np.lexsort((-cuts.n_bins[features], cuts.n_levels[features] > 0))]

    def _finder(
        self, state: GrowerState, most_slots: int, bins: Bins, block_starts: np.ndarray, steps: int
    ) -> HistogramFinder:
        n_blocks, threads, cuts = len(block_starts) - 1, state.scratch.threads, self._cuts
        count_offset = int(block_starts[-1]) if state.rules.min_rows > 1 else 0
        size, sparse = HEADER + int(block_starts[-1]) + count_offset, isinstance(bins, SparseBins)
        n_scratches = threads + 1 if state.scratch.order == LARGEST_FIRST else 1
        slots = max(_FEWEST_SLOTS, min(most_slots, _HISTOGRAM_BYTES // (8 * size * n_scratches)))
        histograms = Histograms(
            features=self._features,
            n_bins=cuts.n_bins,
            block_starts=block_starts,
            count_offset=count_offset,
            panel=len(self._features) if sparse else _PANEL,
            steps_a_row=steps,
            fixed_lanes=sparse,
            extent=np.zeros(1, Extent.dtype),
            lane_of=np.empty(len(cuts.n_bins), np.int32),
            lane_features=np.zeros(n_blocks * WIDTH, np.int32),
            lane_places=np.zeros(n_blocks * WIDTH, np.int32),
            directions=np.zeros(n_blocks * WIDTH, np.float32),
            block_bins=np.zeros(n_blocks, np.int32),
            quantised=np.empty(self.routing.shape[0], np.int64),
            cells=aligned((n_scratches * slots + threads - 1, size), np.int64),
            took_rows=np.zeros(threads, np.int64),
        )
        n_sums = GRADIENT + state.rules.n_outputs
        return HistogramFinder(
            bins=bins,
            histograms=histograms,
            n_slots=slots,
            thresholds=cuts.values,
            threshold_starts=cuts.starts,
            bin_sums=np.zeros((threads, (self.most_groups + 8) * n_sums)),
            touched=np.zeros((threads, self.most_groups // 32 + 16), np.int64),
            goes_left=np.empty(self.most_groups, np.uint8),
        )


class DenseTable(_BinnedTable):
    """A stream's bins go to a temporary file, which the system pages in and out."""

    def __init__(self, X: Matrix, cuts: Cuts, threads: int) -> None:
        n_rows, n_features = X.shape
        # A large max_bin widens every lane. One category of many levels is not worth that.
        keys_a_lane = max(256, int(cuts.n_bins[cuts.n_levels == 0].max(initial=0)) + 1)
        if keys_a_lane > _MOST_KEYS_A_LANE or keys_a_lane * n_features > _MOST_WIDE_CELLS:
            keys_a_lane = 256
        super().__init__(cuts, np.flatnonzero(cuts.n_bins < keys_a_lane))
        allocate = on_disk if isinstance(X, Stream) else np.empty
        by_column = allocate((n_features, n_rows), cuts.dtype)
        by_row = allocate((n_rows, len(self._features)), np.min_scalar_type(keys_a_lane - 1))

        def bin_block(columns: np.ndarray, start: int, n: int) -> None:
            cuts.assign(columns, n, by_column, start)
            block = np.ascontiguousarray(by_column[self._features, start : start + n])
            transpose(block, np.arange(n), by_row[start : start + n])

        for_each_block(X, np.arange(n_features), threads, bin_block)
        self._bins, self.routing = DenseBins(by_column, by_row, keys_a_lane), Columns(by_column)
        self.cost = (n_rows + 256) * n_features
        self.scratch_bytes = _BYTES_A_BIN * keys_a_lane * len(self._features)

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        n_lanes = len(self._features)
        block_starts = self._bins.keys_a_lane * WIDTH * np.arange(blocks_for(n_lanes) + 1)
        return self._finder(state, most_slots, self._bins, block_starts, n_lanes)


class SparseTable(_BinnedTable):
    def __init__(self, X: "csr_array", cuts: Cuts, keys: SparseKeys) -> None:
        super().__init__(cuts, np.arange(X.shape[1]))
        self._keys, self.routing, self.cost = keys, X, 2 * X.nnz
        self.scratch_bytes = _BYTES_A_BIN * int((cuts.n_bins + 1).sum()) + X.shape[0]

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        # Summing one feature at a time in float64 would visit the zeros. Sorted entries never do.
        if state.rules.float_sums or state.parameters[0].reg_lambda == 0:
            return self._sorted.finder(state, most_slots)
        bins, steps_a_row = self._bins.with_own_scratch(), 1 + self.cost // self.routing.shape[0]
        return self._finder(state, most_slots, bins, np.asarray(bins.block_starts), steps_a_row)

    @cached_property
    def _sorted(self) -> SortedTable:
        return SortedTable.of_sparse(self.routing, self._keys, binned=True)

    @cached_property
    def _bins(self) -> SparseBins:
        from scipy.sparse import csr_array

        keys, n_bins, dtype = self._keys, self._cuts.n_bins[self._features], self._cuts.dtype
        block_starts = np.cumsum([0, *(n_bins[::WIDTH] + 1) * WIDTH])
        lane_of = np.argsort(self._features)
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
            zero_cells=(first_cells + WIDTH * keys.zero_keys)[self._features],
            block_starts=block_starts,
            loaded=np.empty(keys.shape[0], dtype),
        )


def _ranked(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, ranks = np.unique(column, return_inverse=True)
    return values.astype(np.float64), ranks


class ProposedEachTree(TrainingTable):
    """A table whose cuts are proposed again for every tree. Dense columns are ranked only once."""

    def __init__(
        self, X: "np.ndarray | csr_array", n_levels: np.ndarray, proposer: Proposer, threads: int
    ) -> None:
        self._n_levels, self._proposer, self._threads = n_levels, proposer, threads
        self._ranked = [_ranked(x) for x in X.T] if isinstance(X, np.ndarray) else None
        self.routing = self._X = X
        self.cost = X.size
        self.scratch_bytes = _BYTES_A_BIN * proposer.max_bin * X.shape[1]

    def for_tree(self, statistics: np.ndarray) -> TrainingTable:
        X, weights = self._X, statistics[:, 1].copy()
        if self._ranked is None:
            return binned_table(X, self._n_levels, weights, self._proposer, self._threads)
        cuts = []
        for (values, ranks), n_levels in zip(self._ranked, self._n_levels, strict=True):
            n = len(values) - int(np.isnan(values[-1]))
            mass = np.bincount(ranks, weights)[:n]
            cuts.append(NO_CUTS if n_levels else self._proposer.cuts(values[:n], mass))
        return DenseTable(X, Cuts(cuts, self._n_levels), self._threads)
