"""Preparing a training table for the two compiled splitters: binning it, or sorting it."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from gbbench.data.rows import take_matrix
from gbbench.errors import InputError
from gbbench.splitters.binned import HELPED, Binned
from gbbench.splitters.histogram import BLOCK, HEADER
from gbbench.splitters.presorted import Presorted
from gbbench.threads import thread_map
from gbbench.trees.bins import Cuts
from gbbench.trees.lanes import WIDTH
from gbbench.trees.predict import Columns, by_column, for_each_block, in_memory_parts, transpose
from gbbench.trees.work import GRADIENT
from gbbench.trees.workshop import Table

Propose = Callable[[np.ndarray, np.ndarray], np.ndarray]

SAMPLE_ROWS = 32_768  # cuts are proposed from at most this many rows
MAX_ENTRIES = 2**31 - 2**26
_HISTOGRAM_BYTES = 256 << 20  # past this, waiting nodes give up their histograms
# A sorted entry takes 24 bytes and a bin 2, so a sparse table this full is smaller as bins.
_CELLS_AN_ENTRY = 12
_NO_CUTS = np.zeros(0)


def binned_table(
    X: Any, n_levels: np.ndarray, weight: Any, propose: Propose, max_bin: int, threads: int
) -> Table:
    if hasattr(X, "tocsc"):
        if X.nnz * _CELLS_AN_ENTRY < X.shape[0] * X.shape[1]:
            return PresortedTable(X, n_levels, threads, propose, weight)
        columns = _SparseColumns(X, weight)
        cuts = [propose(*columns.distinct(f)) for f in range(len(n_levels))]
        return BinnedTable(X, Cuts(cuts, n_levels), threads)
    return BinnedTable(
        X, Cuts(_dense_cuts(X, n_levels, weight, propose, max_bin, threads), n_levels), threads
    )


def _dense_cuts(
    X: Any, n_levels: np.ndarray, weight: Any, propose: Propose, max_bin: int, threads: int
) -> list[np.ndarray]:
    n_rows, sample = X.shape[0], X
    if n_rows > SAMPLE_ROWS or not isinstance(X, np.ndarray):
        rng = np.random.default_rng(0)
        rows = np.sort(rng.choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False, shuffle=False))
        sample = np.concatenate([part for _, part in in_memory_parts(take_matrix(X, rows))])
        weight = None if weight is None else weight[rows]
    few_valued: dict[int, Any] = {}

    def cuts_of(f: int) -> np.ndarray:
        if n_levels[f]:
            return _NO_CUTS
        values, weights = _distinct(sample[:, f], weight)
        if len(sample) < n_rows and len(values) <= max_bin:
            few_valued[f] = values, weights
        return propose(values, weights)

    cuts = thread_map(cuts_of, range(len(n_levels)), threads if len(sample) > 8192 else 1)
    for f, (values, weights) in _with_unsampled_values(X, few_valued).items():
        cuts[f] = propose(values, weights)
    return cuts


def _runs(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last ends. NaNs sort after it."""
    n = int(np.searchsorted(ordered, ordered.dtype.type(np.inf), "right"))
    changes = np.ones(n + 1, bool)
    np.not_equal(ordered[1:n], ordered[: max(n - 1, 0)], out=changes[1:n])
    return np.flatnonzero(changes)


def _distinct(column: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct values, and the total weight of each."""
    order = None if weight is None else np.argsort(column)
    ordered = np.sort(column) if order is None else column[order]
    runs = _runs(ordered)
    if order is None or len(runs) == 1:
        return ordered[runs[:-1]], (runs[1:] - runs[:-1]).astype(np.float64)
    return ordered[runs[:-1]], np.add.reduceat(weight[order[: runs[-1]]], runs[:-1])


class _SparseColumns:
    def __init__(self, X: Any, weight: np.ndarray | None) -> None:
        self._matrix, self._weight = X.tocsc(), weight
        self._total = X.shape[0] if weight is None else weight.sum()

    def stored(self, f: int) -> tuple[np.ndarray, np.ndarray]:
        """A column's rows and their values."""
        start, stop = self._matrix.indptr[f : f + 2].tolist()
        return self._matrix.indices[start:stop], self._matrix.data[start:stop]

    def distinct(self, f: int) -> tuple[np.ndarray, np.ndarray]:
        """As `_distinct`, with the zeros that are not stored."""
        rows, column = self.stored(f)
        mass = np.ones(len(rows)) if self._weight is None else self._weight[rows]
        if len(rows) < self._matrix.shape[0]:
            rest = max(self._total - mass.sum(), 0.0)
            column, mass = np.concatenate([column, [0.0]]), np.concatenate([mass, [rest]])
        return _distinct(column, mass)


def _with_unsampled_values(X: Any, columns: dict[int, Any]) -> dict[int, Any]:
    """Few-valued columns get all their values, so that a rare flag is never lost to sampling."""
    found = {f: values for f, (values, _) in columns.items()}
    for _, part in in_memory_parts(X) if columns else ():
        for f in columns:
            found[f] = np.union1d(found[f], _distinct(part[:, f], None)[0])
    completed = {}
    for f, (values, weights) in columns.items():
        if len(found[f]) > len(values):
            completed[f] = found[f], np.full(len(found[f]), weights.min(initial=1.0))
            completed[f][1][np.searchsorted(found[f], values)] = weights
    return completed


def _aligned(shape: tuple[int, int]) -> np.ndarray:
    """Uninitialised int64s that start on a cache line."""
    cells = np.empty(shape[0] * shape[1] + 8, np.int64)
    return cells[-cells.ctypes.data // 8 % 8 :][: shape[0] * shape[1]].reshape(shape)


def _on_disk(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    if 0 in shape:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(prefix="gbbench-bins-") as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


class BinnedTable(Table):
    """Bins stored twice: by row for histograms, and by column for partitions and routing."""

    def __init__(self, X: Any, cuts: Cuts, threads: int) -> None:
        (n_rows, n_features), self._cuts = X.shape, cuts
        narrow = np.flatnonzero(cuts.n_bins < 256)
        self._row_features = narrow[np.lexsort((-cuts.n_bins[narrow], cuts.n_levels[narrow] > 0))]
        allocate: Any = _on_disk if hasattr(X, "blocks") else np.empty
        self._by_column = allocate((n_features, n_rows), cuts.dtype)
        self._by_row = allocate((n_rows, len(narrow)), np.uint8)

        def bin_block(columns: np.ndarray, start: int, n: int) -> None:
            cuts.assign(columns, n, self._by_column, start)
            block = self._by_column[self._row_features, start : start + n]
            transpose(np.ascontiguousarray(block), np.arange(n), self._by_row[start : start + n])

        for_each_block(X, np.arange(n_features), threads, bin_block)
        self.routing = Columns(self._by_column)
        self.most_groups = int(cuts.n_bins.max()) + 1
        self.cost = (n_rows + 256) * n_features

    def state(self, rules: Any, slots: int) -> tuple[Binned, int]:
        blocks, threads = -(-len(self._row_features) // WIDTH), int(rules.threads)
        size = HEADER + blocks * BLOCK * (2 if rules.min_rows > 1 else 1)
        slots = max(4, min(slots, _HISTOGRAM_BYTES // (8 * size)))
        return Binned(
            by_column=self._by_column,
            by_row=self._by_row,
            row_features=self._row_features,
            n_bins=self._cuts.n_bins,
            cuts=self._cuts.values,
            cut_starts=self._cuts.starts,
            lanes=np.zeros((3, blocks * WIDTH), np.int32),
            lane_of=np.empty(len(self._by_column), np.int32),
            directions=np.zeros(blocks * WIDTH, np.float32),
            counts=np.zeros(HELPED + threads, np.int64),
            histograms=_aligned((slots + threads - 1, size)),
            tables=np.zeros((threads, (self.most_groups + 8) * (GRADIENT + rules.n_outputs))),
            touched=np.zeros((threads, self.most_groups // 32 + 16), np.int64),
            goes_left=np.empty(self.most_groups, np.uint8),
        ), slots


class PresortedTable(Table):
    """Sorted entries, keyed by rank or, given `propose`, by bin. Sparse zeros have no entries."""

    def __init__(
        self,
        X: Any,
        n_levels: np.ndarray,
        threads: int,
        propose: Propose | None = None,
        weight: np.ndarray | None = None,
    ) -> None:
        (self._n_rows, n_features), self._binned = X.shape, propose is not None
        self._sparse = not isinstance(X, np.ndarray)
        self.cost = 8 * (X.nnz if self._sparse else X.size)
        if self.cost > 8 * MAX_ENTRIES:
            raise InputError(f"The limit for exact or sparse training is {MAX_ENTRIES:,} values.")
        self.routing = by_column(X)
        columns: Any = _SparseColumns(X, weight) if self._sparse else self.routing.array

        def sort_dense(f: int) -> tuple[np.ndarray, np.ndarray, int]:
            if n_levels[f]:
                keys = np.nan_to_num(columns[f] + 1).astype(np.int64)
                return np.sort(keys << 32 | np.arange(len(keys))), np.zeros(n_levels[f]), 0
            order = np.argsort(columns[f])
            runs = _runs(columns[f][order])
            keys = _keys_of_runs(np.arange(1, len(runs)), runs, len(order))
            return np.sort(keys << 32 | order), columns[f][order[runs[:-1]]], 0

        def sort_sparse(f: int) -> tuple[np.ndarray, np.ndarray, int]:
            rows, column = columns.stored(f)
            if not len(rows):
                return rows.astype(np.int64), np.zeros(1), 1
            values, mass = columns.distinct(f)
            table = values if propose is None else np.append(propose(values, mass), np.inf)
            keys = np.where(np.isnan(column), 0, np.searchsorted(table, column) + 1)
            zero_key = int(np.searchsorted(table, 0.0)) + 1 if len(rows) < self._n_rows else -1
            return np.sort((keys << 32 | rows)[keys != zero_key]), table, zero_key

        sort = sort_sparse if self._sparse else sort_dense
        entries, tables, zero_keys = zip(
            *thread_map(sort, range(n_features), threads if self.cost > 1e5 * n_features else 1),
            strict=True,
        )
        n_keys = [len(table) + 1 for table in tables]
        self._key_starts = np.cumsum([0, *n_keys], dtype=np.int64)
        self._source_starts = np.cumsum([0, *map(len, entries)], dtype=np.int64)
        for start, run in zip(self._key_starts, entries, strict=False):
            run += start << 32
        self._source = np.concatenate(entries)
        # A feature's first place stands for its missing values, and holds nothing.
        self._values = np.concatenate([part for table in tables for part in ([0.0], table)])
        self._zero_keys = np.array(zero_keys, np.int64)
        self.most_groups = max(n_keys)

    def state(self, rules: Any, slots: int) -> tuple[Presorted, int]:
        goes_left = np.zeros(self._n_rows + 2, np.uint8)
        goes_left[-1] = 1
        return Presorted(
            source=self._source,
            source_starts=self._source_starts,
            key_starts=self._key_starts,
            values=self._values,
            zero_keys=self._zero_keys,
            binned=self._binned,
            sparse=self._sparse,
            entries=np.empty_like(self._source),
            spare=np.empty_like(self._source),
            goes_left=goes_left,
            totals=np.zeros(GRADIENT + rules.n_outputs),
        ), 4


def _keys_of_runs(keys: np.ndarray, runs: np.ndarray, n: int) -> np.ndarray:
    """Each sorted value's key, and 0 for the NaNs after the last run."""
    return np.repeat(np.append(keys, 0), np.diff(runs, append=n))


class ProposedEachTree(Table):
    """A table whose cuts are proposed again for every tree. Columns are ranked only once."""

    def __init__(self, X: Any, n_levels: np.ndarray, propose: Propose, threads: int) -> None:
        self._X, self._n_levels, self._propose, self._threads = X, n_levels, propose, threads
        dense = isinstance(X, np.ndarray)
        self._ranked = [np.unique(x, return_inverse=True) for x in X.T] if dense else None
        self.routing, self.cost = X, X.size

    def for_tree(self, weights: np.ndarray) -> Table:
        weights = np.ascontiguousarray(weights)
        if self._ranked is None:
            return binned_table(self._X, self._n_levels, weights, self._propose, 0, self._threads)
        cuts = []
        for (values, ranks), n_levels in zip(self._ranked, self._n_levels, strict=True):
            n = len(values) - int(np.isnan(values[-1]))
            mass = np.bincount(ranks, weights)[:n]
            cuts.append(_NO_CUTS if n_levels else self._propose(values[:n], mass))
        return BinnedTable(self._X, Cuts(cuts, self._n_levels), self._threads)
