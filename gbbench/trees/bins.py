"""Turning numbers into bins. Bin 0 is for missing values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbbench.jit import inlined, kernel
from gbbench.trees.machine import flat


def midpoints(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Thresholds between neighbouring values: the middle, or else the lower one."""
    lower, upper = lower.astype(np.float64, copy=False), upper.astype(np.float64, copy=False)
    with np.errstate(invalid="ignore"):
        middle = 0.5 * lower + 0.5 * upper
    return np.where((middle >= lower) & (middle < upper), middle, lower)


class Cuts:
    """Every feature's thresholds. Bin b + 1 holds the values above b of them."""

    def __init__(self, thresholds: Sequence[np.ndarray], n_levels: np.ndarray) -> None:
        counts = np.array([len(cuts) for cuts in thresholds], np.int64)
        self.n_levels = n_levels.astype(np.int64)
        self.n_bins = np.where(n_levels > 0, n_levels, counts + 1).astype(np.int64)
        # Padded with infinity to a power of two, for a binary search with no bounds test.
        self.starts = np.concatenate([[0], np.cumsum(1 << np.frexp(counts)[1].astype(np.int64))])
        self.values = np.full(self.starts[-1], np.inf)
        for start, cuts in zip(self.starts, thresholds, strict=False):
            self.values[start : start + len(cuts)] = cuts
        self.dtype = np.uint8 if self.n_bins.max(initial=0) < 256 else np.uint16

    def assign(self, columns: np.ndarray, n: int, bins: np.ndarray, at: int) -> None:
        """`bins[:, at:at + n]` from `columns[:, :n]`."""
        _assign(
            columns, n, self.values, self.starts, self.n_levels, bins, at, np.empty(n, np.int64)
        )


@inlined
def _search(column: Any, n: Any, cuts: Any, size: Any, below: Any) -> None:
    """All rows take each step together, so that no step waits for the one before."""
    for i in range(n):
        below[i] = 0
    step = size >> 1
    while step:
        for i in range(n):
            below[i] += step * (cuts[below[i] + step - 1] < column[i])
        step >>= 1


@kernel
def _assign(
    columns: Any, n: int, cuts: Any, starts: Any, n_levels: Any, bins: Any, at: int, scratch: Any
) -> None:
    below = flat(scratch, 0)
    for f in range(len(n_levels)):
        column, target = flat(columns, f * columns.shape[1]), flat(bins, f * bins.shape[1] + at)
        if n_levels[f]:
            for i in range(n):
                target[i] = np.int64(column[i]) + 1 if column[i] < n_levels[f] else 0
        else:
            _search(column, n, flat(cuts, starts[f]), starts[f + 1] - starts[f], below)
            for i in range(n):
                target[i] = below[i] + 1 if column[i] == column[i] else 0
