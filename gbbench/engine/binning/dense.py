"""Asking a splitter for each feature's cuts, given a dense or streamed table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gbbench.data.encoding.matrix import Matrix
from gbbench.data.rows import take_rows
from gbbench.jit import kernel
from gbbench.jit.arrays import Array, Array2D
from gbbench.jit.intrinsics import bits, flat
from gbbench.threads import thread_map
from gbbench.trees.bins import Cuts, Ragged
from gbbench.trees.blocks import for_each_block, in_memory_parts

SAMPLE_ROWS = 32_768  # a dense table's cuts are proposed from at most this many rows
NO_CUTS = _NO_WEIGHTS = np.zeros(0)
_HEAD, _MOST_TO_TALLY = 128, 4096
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
    """Sorting is slow on repeats, so a column of few values is tallied first."""
    repeats = len(column) <= _HEAD or _tallied(column[:_HEAD], None, 2 * _HEAD) is not None
    room = 1 << min(len(column) // 2, _MOST_TO_TALLY).bit_length()
    if repeats and (tally := _tallied(column, weight, room)) is not None:
        column, weight = tally[tally[:, 1] > 0].T
    if weight is None:
        values, weights = np.sort(column), np.ones(len(column))
    else:
        order = np.argsort(column)
        values, weights = column[order], weight[order]
    values = values.astype(np.float64, copy=False)
    n = _merge_runs(values, weights)
    return values[:n], weights[:n]


def _tallied(column: np.ndarray, weight: np.ndarray | None, room: int) -> np.ndarray | None:
    tally, masses = np.zeros((room, 2)), _NO_WEIGHTS if weight is None else np.array(weight, float)
    return tally if _tally(np.array(column, float), masses, tally) else None


@kernel
def _tally(column: Array[float], masses: Array[float], tally: Array2D[float]) -> bool:
    """Total each value's weight in a hash table, unless that gets half full."""
    cells, mask, n = flat(tally, 0), len(tally) - 1, 0
    for k in range(len(column)):
        value = column[k]
        word = bits(value)
        word = (word ^ (word >> 31) ^ (word >> 47)) & 0x7FFFFFFF
        at = (word * 0x9E3779B1 >> 18) & mask
        while cells[2 * at + 1] != 0 and bits(cells[2 * at]) != bits(value):
            at = (at + 1) & mask
        n += cells[2 * at + 1] == 0
        if 2 * n > mask:
            return False
        cells[2 * at], cells[2 * at + 1] = (
            value,
            cells[2 * at + 1] + (masses[k] if len(masses) else 1.0),
        )
    return True


@kernel
def _merge_runs(ordered: Array[float], masses: Array[float]) -> int:
    """Leave one of each value at the front, with the weight of its run. NaNs, last, are dropped."""
    values, weights = flat(ordered, 0), flat(masses, 0)
    n, previous, total = 0, np.nan, 0.0
    for k in range(len(ordered)):
        value = values[k]
        if value != value:
            break
        total = weights[k] + total * (value == previous)
        n, previous = n + (value != previous), value
        values[n - 1], weights[n - 1] = value, total
    return n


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
