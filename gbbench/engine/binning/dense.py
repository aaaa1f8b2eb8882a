"""Asking a splitter for each feature's cuts, given a dense or streamed table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gbbench.data.encoding.matrix import Matrix
from gbbench.data.rows import take_rows
from gbbench.jit import kernel
from gbbench.jit.arrays import Array
from gbbench.jit.intrinsics import bits, flat
from gbbench.jit.simd import where
from gbbench.threads import thread_map
from gbbench.trees.bins import Cuts, Ragged
from gbbench.trees.blocks import for_each_block, in_memory_parts
from gbbench.trees.sorting import PLACE, SPARE_WORDS, sort, sortable

SAMPLE_ROWS = 32_768  # a dense table's cuts are proposed from at most this many rows
NO_CUTS = np.zeros(0)
Distinct = tuple[np.ndarray, np.ndarray]  # a column's values, and the total weight of each


@dataclass(frozen=True)
class Proposer:
    cuts: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from distinct values and their weights
    max_bin: int
    keeps_few_values: bool  # up to max_bin values get a bin each, so `cuts` need not be asked


def dense_cuts(
    X: Matrix, n_levels: np.ndarray, weight: np.ndarray | None, proposer: Proposer, threads: int
) -> list[np.ndarray]:
    n_rows = X.shape[0]
    if isinstance(X, np.ndarray) and n_rows <= SAMPLE_ROWS:
        sample = X
    else:
        rng = np.random.default_rng(0)
        rows = np.sort(rng.choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False, shuffle=False))
        sample = np.concatenate([part for _, part in in_memory_parts(take_rows(X, rows))])
        weight = None if weight is None else weight[rows]
    few_valued: dict[int, Distinct] = {}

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


def _distinct(column: np.ndarray, weight: np.ndarray | None) -> Distinct:
    """NumPy's sort takes five times as long on some processors, and its argsort on most."""
    column, (words, order) = np.array(column, float), np.empty((2, len(column) + SPARE_WORDS), int)
    order = order[: _order_roughly(column, words, order)]
    values = column.take(order)
    weights = np.ones(len(order)) if weight is None else weight.take(order).astype(float)
    if (n := _merge_runs(values, weights)) < 0:
        order = values.argsort(kind="stable")
        n = _merge_runs(values := values[order], weights := weights[order])
    return values[:n], weights[:n]


@kernel
def _order_roughly(column: Array[float], words: Array[int], order: Array[int]) -> int:
    """List the places of the known values, by their first eight digits, and count them."""
    listed, ordered, n = flat(words, 0), flat(order, 0), 0
    for k in range(len(column)):
        listed[n] = sortable(bits(column[k]), k, PLACE)
        n += column[k] == column[k]
    sort(listed, n, ordered)
    for k in range(n):
        ordered[k] &= PLACE
    return n


@kernel
def _merge_runs(ordered: Array[float], masses: Array[float]) -> int:
    """Leave one of each value at the front, with the weight of its run. -1 if not in order."""
    values, weights, is_ordered = flat(ordered, 0), flat(masses, 0), True
    for k in range(1, len(ordered)):
        is_ordered &= values[k - 1] <= values[k]
    n, previous, total = 0, np.nan, 0.0
    for k in range(len(ordered) if is_ordered else 0):
        value = values[k]
        total = weights[k] + where(value == previous, total, 0.0)
        n, previous = n + (value != previous), value
        values[n - 1], weights[n - 1] = value, total
    return n if is_ordered else -1


def _with_unsampled_values(
    X: Matrix, columns: dict[int, Distinct], threads: int
) -> dict[int, Distinct]:
    """Few-valued columns get all their values, so that a rare flag is never lost to sampling."""
    found = {f: values for f, (values, _) in columns.items()}
    features = np.array(list(found), np.intp)

    def note(block: np.ndarray, start: int, n: int) -> None:
        for j in np.flatnonzero(known.lacks(block, n)):
            unsampled[j].append(_distinct(block[j, :n], None)[0])

    if columns:
        known = Cuts(Ragged.of(list(found.values())), np.zeros(len(found), np.int64))
        unsampled: list[list[np.ndarray]] = [[values] for values in found.values()]
        for_each_block(X, features, threads, note)
        found = {
            f: np.unique(np.concatenate(each)) for f, each in zip(found, unsampled, strict=True)
        }
    completed = {}
    for f, (values, weights) in columns.items():
        if len(found[f]) > len(values):
            completed[f] = found[f], np.full(len(found[f]), weights.min(initial=1.0))
            completed[f][1][np.searchsorted(found[f], values)] = weights
    return completed
