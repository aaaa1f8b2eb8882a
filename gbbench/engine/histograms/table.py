"""Binning a training table, for the finder in finder.py."""

from functools import cached_property, reduce
from typing import TYPE_CHECKING

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.data.rows import on_disk
from gbbench.engine.binning.dense import NO_CUTS, Proposer, dense_cuts
from gbbench.engine.binning.sparse import SparseKeys
from gbbench.engine.growing.split_finder import SplitFinder, TrainingTable
from gbbench.engine.growing.state import BY_LAYER, GRADIENT, LARGEST_FIRST, GrowerState
from gbbench.engine.histograms.bundles import bundle_features, code_tile, write_codes
from gbbench.engine.histograms.finder import HistogramFinder
from gbbench.engine.histograms.layout import (
    GROUP_CELLS,
    HEADER,
    Extent,
    Histograms,
    feature_cells,
    histogram_size,
)
from gbbench.engine.histograms.level_scan import SPARE_CELLS
from gbbench.engine.histograms.storage import Bins, DenseBins, SparseBins
from gbbench.engine.presorted.table import SortedTable, check_size
from gbbench.errors import InputError
from gbbench.jit.simd import WIDTH
from gbbench.threads import row_chunks, thread_map
from gbbench.trees.bins import Cuts, Ragged
from gbbench.trees.blocks import Columns, aligned, for_each_block

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_HISTOGRAM_BYTES = 256 << 20  # past this, waiting nodes give up their histograms
_LAYER_BYTES = 4 << 30  # for a symmetric tree, whose nodes cannot
_FEWEST_SLOTS = 4
_BYTES_A_BIN = 8 * _FEWEST_SLOTS
# A sparse entry takes about 12 bytes and a dense bin 2, so a table this full is smaller as bins.
_CELLS_AN_ENTRY = 6
_MOST_WIDE_CELLS = 1 << 21  # past this, a table of over 512 bins a feature has no histograms


def binned_table(
    X: Matrix, n_levels: np.ndarray, weight: np.ndarray | None, proposer: Proposer, threads: int
) -> TrainingTable:
    if isinstance(X, np.ndarray | Stream):
        cuts = Cuts(Ragged.of(dense_cuts(X, n_levels, weight, proposer, threads)), n_levels)
        return DenseTable(X, cuts, threads)
    check_size(X)
    keys = SparseKeys(X, weight, proposer)
    cuts = Cuts(keys.tables, n_levels)
    if X.nnz * _CELLS_AN_ENTRY < X.shape[0] * X.shape[1]:
        return SparseTable(X, cuts, keys)
    return DenseTable(X, cuts, threads)


class _BinnedTable(TrainingTable):
    has_histograms = True
    _buffer_size: int

    def __init__(self, cuts: Cuts, has_missing: np.ndarray, padded: bool) -> None:
        self._cuts, self.most_groups = cuts, int(cuts.n_bins.max()) + 1
        self._features = feature_cells(cuts.n_bins, cuts.n_levels, has_missing, padded)
        self._size, self._fewest_rows = histogram_size(self._features), 0

    def _finder(self, state: GrowerState, most_slots: int, bins: Bins) -> HistogramFinder:
        threads, cuts, n_features = state.scratch.threads, self._cuts, len(self._features)
        n_rows, n_levels = self.routing.shape[0], int(cuts.n_levels.max()) + SPARE_CELLS
        by_layer, n_planes = state.scratch.order == BY_LAYER, state.rules.n_planes
        fewest_rows, n_all_levels = 0 if by_layer else self._fewest_rows, len(state.scratch.levels)
        unused = state.rules.float_sums or fewest_rows > n_rows
        size, buffer_size = (WIDTH, WIDTH) if unused else (self._size, self._buffer_size)
        n_scratches = threads + 1 if state.scratch.order == LARGEST_FIRST else 1
        room = _LAYER_BYTES if by_layer else _HISTOGRAM_BYTES
        slots = max(_FEWEST_SLOTS, min(most_slots, room // (8 * size * n_scratches * n_planes)))
        if by_layer and slots < most_slots:
            raise InputError(
                f"A symmetric tree keeps a histogram of {size:,} cells for each node of a depth, "
                f"which would take over {_LAYER_BYTES >> 30} GiB. Lower max_depth or max_bin."
            )
        histograms = Histograms(
            features=self._features,
            extent=np.zeros(1, Extent.dtype),
            placed=np.empty_like(self._features),
            place_of=np.empty(n_features, np.int64),
            group_starts=np.empty(n_features + 1, np.int64),
            quantised=np.empty(0 if unused else n_rows * n_planes, np.int64),
            cells=aligned((n_scratches * slots * n_planes, size), np.int64),
            layer_gains=np.empty(size * by_layer),
            level_orders=np.empty((n_all_levels + n_features) * by_layer, np.int64),
            level_rows=np.zeros(n_all_levels + 1, np.float32),
            row_weights=np.zeros(n_all_levels + WIDTH, np.float32),
            buffers=aligned((threads, buffer_size), np.int64),
            took_rows=np.zeros(threads, np.int64),
            scores=aligned(
                (threads, GROUP_CELLS + (self.most_groups // 8 + 4) * WIDTH), np.float32
            ),
            level_cells=np.zeros((threads * n_planes, n_levels), np.int64),
            level_means=np.zeros((threads, n_levels), np.float32),
        )
        n_sums = GRADIENT + state.rules.n_outputs
        return HistogramFinder(
            bins=bins,
            histograms=histograms,
            n_slots=slots,
            is_dense=isinstance(bins, DenseBins),
            fewest_rows=fewest_rows,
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
        allocate = on_disk if isinstance(X, Stream) else np.empty
        by_column, chunks = allocate((n_features, n_rows), cuts.dtype), row_chunks(n_rows)
        for_each_block(
            X, np.arange(n_features), threads, lambda x, at, n: cuts.assign(x, n, by_column, at)
        )
        lowest = thread_map(lambda rows: by_column[:, rows].min(axis=1), chunks, threads)
        super().__init__(cuts, reduce(np.minimum, lowest) == 0, padded=True)
        bundles, members, n_narrow, self._buffer_size = bundle_features(self._features, n_rows)
        by_row = allocate((n_rows, n_narrow), np.uint8)

        def bundle(rows: slice) -> None:
            write_codes(by_column, bundles, members, rows.start, rows.stop, by_row, code_tile())

        thread_map(bundle, chunks, threads)
        self._arrays, self.routing = (by_column, by_row, bundles, members), Columns(by_column)
        if (bins_a_feature := int(cuts.n_bins.mean())) > 512:
            too_many = self._size > _MOST_WIDE_CELLS
            self._fewest_rows = n_rows + 1 if too_many else bins_a_feature // 64
        self.cost = n_rows * len(bundles) + self._size
        self.scratch_bytes = _BYTES_A_BIN * self._size

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        used = np.empty(len(self._features), np.int64), np.zeros(1, np.int64)
        return self._finder(state, most_slots, DenseBins(*self._arrays, *used))


class SparseTable(_BinnedTable):
    def __init__(self, X: "csr_array", cuts: Cuts, keys: SparseKeys) -> None:
        has_missing = np.zeros(X.shape[1], bool)
        has_missing[keys.features[keys.keys == 0]] = True
        super().__init__(cuts, has_missing, padded=False)
        features = self._features
        ends = HEADER + np.cumsum(n_cells := features["n_bins"] + features["has_missing"])
        features["source"] = ends - n_cells
        features["zero_bin"] = keys.zero_keys[features["feature"]] - 1
        self._buffer_size = (int(ends[-1]) // WIDTH + 2) * WIDTH
        self._keys, self.routing, self.cost = keys, X, 2 * X.nnz
        self.scratch_bytes = _BYTES_A_BIN * self._size + X.shape[0]

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        # Summing one feature at a time in float64 would visit the zeros. Sorted entries never do.
        may_need_floats = state.parameters[0].reg_lambda == 0 and state.scratch.order != BY_LAYER
        if state.rules.float_sums or may_need_floats:
            return self._sorted.finder(state, most_slots)
        return self._finder(state, most_slots, self._bins.with_own_scratch())

    @cached_property
    def _sorted(self) -> SortedTable:
        return SortedTable.of_sparse(self.routing, self._keys, binned=True)

    @cached_property
    def _bins(self) -> SparseBins:
        from scipy.sparse import csr_array

        keys, dtype, sources = (
            self._keys,
            self._cuts.dtype,
            np.empty(len(self._features), np.uint32),
        )
        sources[self._features["feature"]] = self._features["source"] - 1
        row_cells = sources.take(keys.features) + keys.keys.view(np.uint32)
        missing = np.flatnonzero(keys.keys == 0)
        row_cells[missing] += self._cuts.n_bins[keys.features[missing]].astype(np.uint32) + 1
        entries = keys.keys.astype(dtype), keys.features, keys.row_starts.astype(np.int32)
        columns = csr_array(entries, keys.shape).tocsc()
        return SparseBins(
            row_starts=keys.row_starts,
            row_cells=row_cells,
            column_starts=columns.indptr.astype(np.int64),
            column_rows=columns.indices.astype(np.uint32),
            column_keys=columns.data,
            zero_keys=keys.zero_keys,
            loaded=np.empty(keys.shape[0], dtype),
            n_cells=self._buffer_size - HEADER,
            n_used=np.ones(1, np.int64),
        )


def _ranked(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, ranks = np.unique(column, return_inverse=True)
    return values.astype(np.float64), ranks


class ProposedEachTree(TrainingTable):
    """A table whose cuts are proposed again for every tree. Dense columns are ranked only once."""

    has_histograms, is_fixed = True, False

    def __init__(
        self, X: "np.ndarray | csr_array", n_levels: np.ndarray, proposer: Proposer, threads: int
    ) -> None:
        self._n_levels, self._proposer, self._threads = n_levels, proposer, threads
        self._ranked = [_ranked(x) for x in X.T] if isinstance(X, np.ndarray) else None
        self.routing = self._X = X
        self.cost = X.size
        self.scratch_bytes = _BYTES_A_BIN * proposer.max_bin * X.shape[1]

    def for_tree(self, statistics: np.ndarray) -> TrainingTable:
        X, weights = self._X, statistics[: self._X.shape[0], 1].copy()
        if self._ranked is None:
            return binned_table(X, self._n_levels, weights, self._proposer, self._threads)
        cuts = []
        for (values, ranks), n_levels in zip(self._ranked, self._n_levels, strict=True):
            n = len(values) - int(np.isnan(values[-1]))
            mass = np.bincount(ranks, weights)[:n]
            cuts.append(NO_CUTS if n_levels else self._proposer.cuts(values[:n], mass))
        return DenseTable(X, Cuts(Ragged.of(cuts), self._n_levels), self._threads)
