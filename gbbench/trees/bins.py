"""Turning numbers into bins. Bin 0 is for missing values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbbench.jit import inlined, kernel
from gbbench.jit.arrays import Array, Array2D, Pointer, float64, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH, count_leading, load

_PADDING = np.full(WIDTH, np.inf)


@inlined
def midpoint(lower: float, upper: float) -> float:
    """The threshold between two neighbouring values: the middle, or else the lower one."""
    middle = 0.5 * lower + 0.5 * upper
    return middle if lower <= middle < upper else lower


@kernel
def _write_midpoints(values: Array[float], cuts: Array[float]) -> None:
    for k in range(len(cuts)):
        cuts[k] = midpoint(values[k], values[k + 1])


def midpoints(values: np.ndarray) -> np.ndarray:
    """The threshold between each value and the next."""
    cuts = np.empty(max(len(values) - 1, 0))
    _write_midpoints(np.array(values, np.float64), cuts)
    return cuts


class Ragged(NamedTuple):
    """Some numbers for each feature, in one array, since features can be millions."""

    values: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> "Ragged":
        return cls(np.concatenate(arrays), np.fromiter(map(len, arrays), np.int64, len(arrays)))


class Cuts:
    """Every feature's thresholds. Bin b + 1 holds the values above b of them."""

    def __init__(self, thresholds: Ragged, n_levels: np.ndarray) -> None:
        values, counts = thresholds
        self.n_levels = n_levels.astype(np.int64)
        self.n_bins = np.where(n_levels > 0, n_levels, counts + 1).astype(np.int64)
        # Infinity follows each feature's thresholds, and a vector can be read from any of them.
        self.starts = np.concatenate([[0], np.cumsum(counts + 1)])
        self.values = np.insert(np.concatenate([values, _PADDING]), np.cumsum(counts), np.inf)
        self.dtype = np.uint8 if self.n_bins.max(initial=0) < 256 else np.uint16

    def assign(self, columns: np.ndarray, n: int, bins: np.ndarray, at: int) -> None:
        """`bins[:, at:at + n]` from `columns[:, :n]`."""
        _assign(columns, n, self.values, self.starts, self.n_levels, bins, at, np.empty(WIDTH))

    def lacks(self, columns: np.ndarray, n: int) -> np.ndarray:
        """By feature: whether `columns[:, :n]` has a value that is none of its thresholds."""
        bins, lacking = np.empty((len(self.n_bins), n), np.uint16), np.zeros(len(self.n_bins), bool)
        self.assign(columns, n, bins, 0)
        _compare(columns, self.values, self.starts, bins, lacking)
        return lacking


@kernel
def _compare(
    columns: Array2D[float],
    cuts: Array[float],
    starts: Array[int],
    bins: Array2D[int],
    lacking: Array[bool],
) -> None:
    for f in range(len(lacking)):
        column, own, keys = flat(columns[f], 0), flat(cuts, starts[f]), flat(bins[f], 0)
        last, lacks = starts[f + 1] - starts[f], False
        for i in range(bins.shape[1]):
            key = int64(keys[i])
            lacks |= (key == last) | (column[i] < own[max(key - 1, 0)])
        lacking[f] = lacks


@inlined
def _search(
    column: Pointer[float],
    n: int,
    cuts: Pointer[float],
    last: int,
    bins: Pointer[int],
    scratch: Array[float],
) -> None:
    """One vector compare finds a value's sixteenth of the cuts, and another its place there."""
    step = last // WIDTH + 1
    for j in range(WIDTH):
        scratch[j] = cuts[min((j + 1) * step - 1, last)]
    signposts = load(scratch, 0)
    for i in range(n):
        value = float64(column[i])
        below, width = step * count_leading(value > signposts), step
        while width > WIDTH:
            half = width >> 1
            below, width = below + half * (cuts[min(below + half - 1, last)] < value), width - half
        if step > 1:
            below += count_leading(value > load(cuts, below))
        bins[i] = below + (value == value)


@kernel
def _assign(
    columns: Array2D[float],
    n: int,
    cuts: Array[float],
    starts: Array[int],
    n_levels: Array[int],
    bins: Array2D[int],
    at: int,
    scratch: Array[float],
) -> None:
    for f in range(len(n_levels)):
        column, target = flat(columns, f * columns.shape[1]), flat(bins, f * bins.shape[1] + at)
        if n_levels[f]:
            for i in range(n):
                target[i] = int64(column[i]) + 1 if column[i] < n_levels[f] else 0
        elif starts[f + 1] - starts[f] <= 3:  # as for a flag: this loop is vectorised
            low, high = cuts[starts[f]], cuts[min(starts[f] + 1, starts[f + 1] - 1)]
            for i in range(n):
                target[i] = int64(column[i] == column[i]) + (column[i] > low) + (column[i] > high)
        else:
            last = starts[f + 1] - starts[f] - 1
            _search(column, n, flat(cuts, starts[f]), last, target, scratch)
