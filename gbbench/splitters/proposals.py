"""Asking a splitter for each feature's cuts, given a dense, streamed or sparse table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbbench.data.rows import take_matrix
from gbbench.threads import thread_map
from gbbench.trees.bins import midpoints
from gbbench.trees.blocks import in_memory_parts

SAMPLE_ROWS = 32_768  # a dense table's cuts are proposed from at most this many rows
NO_CUTS = np.zeros(0)


@dataclass(frozen=True)
class Proposer:
    cuts: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from distinct values and their weights
    max_bin: int
    keeps_few_values: bool  # up to max_bin values get a bin each, so `cuts` need not be asked


def dense_cuts(
    X: Any, n_levels: np.ndarray, weight: Any, proposer: Proposer, threads: int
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
            return NO_CUTS
        values, weights = _distinct(sample[:, f], weight)
        if len(sample) < n_rows and len(values) <= proposer.max_bin:
            few_valued[f] = values, weights
        return proposer.cuts(values, weights)

    cuts = thread_map(cuts_of, range(len(n_levels)), threads if len(sample) > 8192 else 1)
    for f, (values, weights) in _with_unsampled_values(X, few_valued, threads).items():
        cuts[f] = proposer.cuts(values, weights)
    return cuts


def runs(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last ends. NaNs sort after it."""
    n = int(ordered.searchsorted(ordered.dtype.type(np.inf), "right"))
    changes = np.ones(n + 1, bool)
    np.not_equal(ordered[1:n], ordered[: max(n - 1, 0)], out=changes[1:n])
    return changes.nonzero()[0]


def _distinct(column: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct values, and the total weight of each."""
    order = None if weight is None else np.argsort(column)
    ordered = np.sort(column) if order is None else column[order]
    starts = runs(ordered)
    if order is None or len(starts) == 1:
        return ordered[starts[:-1]], (starts[1:] - starts[:-1]).astype(np.float64)
    return ordered[starts[:-1]], np.add.reduceat(weight[order[: starts[-1]]], starts[:-1])


def _with_unsampled_values(X: Any, columns: dict[int, Any], threads: int) -> dict[int, Any]:
    """Few-valued columns get all their values, so that a rare flag is never lost to sampling."""
    found = {f: values for f, (values, _) in columns.items()}
    for _, part in in_memory_parts(X) if columns else ():
        seen = thread_map(lambda f, rows=part: _distinct(rows[:, f], None)[0], [*found], threads)  # type: ignore[misc]
        found = {f: np.union1d(found[f], values) for f, values in zip(found, seen, strict=True)}
    completed = {}
    for f, (values, weights) in columns.items():
        if len(found[f]) > len(values):
            completed[f] = found[f], np.full(len(found[f]), weights.min(initial=1.0))
            completed[f][1][np.searchsorted(found[f], values)] = weights
    return completed


class SparseKeys:
    """A CSR matrix's entries as bins or, with no proposer, as ranks. Key 0 is for missing values.

    Entries whose key is that of their feature's zeros are left out. All columns are sorted at
    once, since there may be far too many for a loop.
    """

    def __init__(self, X: Any, weight: np.ndarray | None, proposer: Proposer | None) -> None:
        n_rows, n_features = self.shape = X.shape
        rows = np.repeat(np.arange(n_rows, dtype=np.int32), np.diff(X.indptr))
        # One more entry stands for all the zeros of each column that has any.
        with_zeros = np.flatnonzero(np.bincount(X.indices, minlength=n_features) < n_rows)
        values = np.concatenate([X.data, np.zeros(len(with_zeros))])
        features = np.concatenate([X.indices, with_zeros])
        weights = np.ones(len(rows)) if weight is None else weight[rows]
        total = n_rows if weight is None else weight.sum()
        rest = total - np.bincount(X.indices, weights, n_features)[with_zeros]
        weights = np.concatenate([weights, np.maximum(rest, 0)])

        order = np.argsort(values)[: np.count_nonzero(values == values)]
        order = order[np.sort(features[order] << 32 | np.arange(len(order))) & 0xFFFFFFFF]
        values, owners, is_new = values[order], features[order], np.ones(len(order), bool)
        is_new[1:] = (values[1:] != values[:-1]) | (owners[1:] != owners[:-1])
        run_of = np.cumsum(is_new) - 1
        values, owners, weights = (
            values[is_new],
            owners[is_new],
            np.bincount(run_of, weights[order]),
        )
        starts = np.searchsorted(owners, np.arange(n_features + 1))
        run_keys = np.arange(1, len(values) + 1) - starts[owners]

        spans = list(zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True))
        if proposer is None:
            self.tables = [values[first:last] for first, last in spans]
        else:
            between = midpoints(values[:-1], values[1:])
            self.tables = [between[first : max(first, last - 1)] for first, last in spans]
            most = proposer.max_bin if proposer.keeps_few_values else 1
            for f in np.flatnonzero(np.diff(starts) > most).tolist():
                own = slice(*spans[f])
                self.tables[f] = proposer.cuts(values[own], weights[own])
                run_keys[own] = np.searchsorted(self.tables[f], values[own]) + 1

        keys = np.zeros(len(features), np.int32)
        keys[order] = run_keys[run_of]
        self.zero_keys = np.ones(n_features, np.int64)  # with no zeros, any key can be left out
        self.zero_keys[with_zeros] = keys[len(rows) :]
        kept = keys[: len(rows)] != self.zero_keys[X.indices]
        self.rows, self.features, self.keys = rows[kept], X.indices[kept], keys[: len(rows)][kept]
