"""Sorting a training table once, for the finder in finder.py."""

from typing import TYPE_CHECKING

import numpy as np

from gbbench.engine.binning.sparse import SparseKeys
from gbbench.engine.growing.split_finder import SplitFinder, TrainingTable
from gbbench.engine.growing.state import GRADIENT, GrowerState
from gbbench.engine.presorted.finder import PresortedFinder
from gbbench.errors import InputError
from gbbench.threads import thread_map
from gbbench.trees.bins import Ragged
from gbbench.trees.blocks import Columns, Routable

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ENTRIES = 2**31 - 2**26


def check_size(X: "np.ndarray | csr_array") -> None:
    if X.size > MAX_ENTRIES:
        raise InputError(f"The limit for exact or sparse training is {MAX_ENTRIES:,} values.")


class SortedTable(TrainingTable):
    """`tables` holds each feature's distinct values or, if `binned`, its cuts."""

    def __init__(
        self, X: Routable, source: np.ndarray, tables: Ragged, zero_keys: np.ndarray, binned: bool
    ) -> None:
        self._source, self._zero_keys, self._binned = source, zero_keys, binned
        self._key_starts = _key_starts(tables)
        self._source_starts = np.searchsorted(source, self._key_starts << 32)
        self._values = np.full(self._key_starts[-1], np.inf)
        gaps = np.repeat(2 * np.arange(len(tables.sizes)) + 1, tables.sizes)
        self._values[gaps + np.arange(len(gaps))] = tables.values
        self.routing, self.cost = X, 8 * len(source)
        self.scratch_bytes = X.shape[0]
        self.most_groups = int(np.diff(self._key_starts).max())

    @classmethod
    def of_dense(cls, X: np.ndarray, n_levels: np.ndarray, threads: int) -> "SortedTable":
        columns, source = Columns.of(X), np.empty(X.shape[::-1], np.int64)

        def sort(f: int) -> np.ndarray:
            x, entries = columns.array[f], source[f]
            if n_levels[f]:
                order, values = np.arange(len(x)), np.zeros(n_levels[f])
                entries[:] = np.nan_to_num(x + 1)
            else:
                order = np.argsort(x)
                starts = _runs(ordered := x[order])
                values, entries[:] = ordered[starts[:-1]], 0
                entries[starts[:-1]] = 1
                np.cumsum(entries[: starts[-1]], out=entries[: starts[-1]])
            entries <<= 32
            entries |= order
            if len(values) < len(x) or n_levels[f]:  # rows in order within a key; missing first
                entries.sort()
            return values

        tables = Ragged.of(thread_map(sort, range(len(source)), threads if len(X) > 10_000 else 1))
        source += _key_starts(tables)[:-1, None] << 32
        return cls(columns, source.ravel(), tables, np.zeros(0, np.int64), False)

    @classmethod
    def of_sparse(cls, X: "csr_array", keys: SparseKeys, binned: bool) -> "SortedTable":
        rows = np.repeat(np.arange(X.shape[0]), np.diff(keys.row_starts))
        source = np.sort((_key_starts(keys.tables)[keys.features] + keys.keys) << 32 | rows)
        return cls(X, source, keys.tables, keys.zero_keys, binned)

    def finder(self, state: GrowerState, most_slots: int) -> SplitFinder:
        return PresortedFinder(
            source=self._source,
            source_starts=self._source_starts,
            key_starts=self._key_starts,
            values=self._values,
            zero_keys=self._zero_keys,
            binned=self._binned,
            sparse=len(self._zero_keys) > 0,
            identity=np.arange(2, dtype=np.uint8),
            sampled=np.empty(self.routing.shape[0], np.uint8),
            entries=np.empty_like(self._source),
            spare=np.empty_like(self._source),
            goes_left=np.empty(self.routing.shape[0], np.uint8),
            totals=np.zeros(GRADIENT + state.rules.n_outputs),
        )


def _runs(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last ends. NaNs sort after it."""
    n = int(ordered.searchsorted(ordered.dtype.type(np.inf), "right"))
    changes = np.ones(n + 1, bool)
    np.not_equal(ordered[1:n], ordered[: max(n - 1, 0)], out=changes[1:n])
    return changes.nonzero()[0]


def _key_starts(tables: Ragged) -> np.ndarray:
    """A feature has a key for missing values, one a table entry, and one for beyond the last."""
    return np.append(0, np.cumsum(tables.sizes + 2))
