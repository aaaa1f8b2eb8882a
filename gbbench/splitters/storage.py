"""The two ways in which a table's bins are kept, and how each fills a histogram."""

from typing import Any, NamedTuple

import numpy as np

from gbbench.jit import inlined, method
from gbbench.splitters.histogram import BLOCK, quantise
from gbbench.trees.lanes import WIDTH
from gbbench.trees.machine import flat, prefetch, wide

_AHEAD = 24


@method
def add_rows(bins: Any, cells: Any, lanes: Any, rows: Any, statistics: Any, scales: Any) -> Any:
    """Add rows to one panel of a histogram. Returns the sums for its header.

    `lanes` is (each lane's place in a row, their number). With both scales 0, it counts the rows.
    """
    return bins.add_rows(cells, lanes, rows, statistics, scales)


@method
def load_column(bins: Any, f: Any, rows: Any) -> None:
    """Make `column(bins, f)` right for these rows."""
    bins.load_column(f, rows)


@method
def column(bins: Any, f: Any) -> Any:
    """One feature's bins, by row."""
    return bins.column(f)


class DenseBins(NamedTuple):
    """Stored twice: by row for histograms, and by column for partitions and routing."""

    by_column: np.ndarray
    by_row: np.ndarray  # only the features that fit a byte

    def add_rows(self, cells: Any, lanes: Any, rows: Any, statistics: Any, scales: Any) -> Any:
        places, n_lanes = lanes
        width, n, total, magnitude = self.by_row.shape[1], len(rows), 0, 0
        origin, row_at, span = flat(self.by_row, 0), flat(rows, 0), places[n_lanes - 1] - places[0]
        first = flat(origin, places[0])
        # The processor looks ahead by itself where rows are close together.
        scattered = n > _AHEAD and row_at[n - 1] - row_at[0] > 3 * n // 2
        for k in range(n):
            if scattered:
                ahead = wide(row_at[min(k + _AHEAD, n - 1)])
                prefetch(first, ahead * width)
                prefetch(first, ahead * width + span)
                prefetch(statistics, 2 * ahead)
            row = wide(row_at[k])
            cell = quantise(statistics, 2 * row, scales[0], scales[1])
            total, magnitude = total + cell, magnitude + abs(cell >> 32)
            if span == n_lanes - 1:
                _add_row(cells, flat(first, row * width), places, n_lanes, cell, True)
            else:
                _add_row(cells, flat(origin, row * width), places, n_lanes, cell, False)
        return total, magnitude

    def load_column(self, f: int, rows: Any) -> None:
        pass

    def column(self, f: int) -> Any:
        return flat(self.by_column, f * self.by_column.shape[1])


@inlined
def _add_row(cells: Any, bins: Any, places: Any, n_lanes: Any, cell: Any, in_order: Any) -> None:
    first = 0
    while first + WIDTH <= n_lanes:
        block = flat(cells, first * (BLOCK // WIDTH))
        for j in range(WIDTH):
            place = first + j if in_order else places[first + j]
            block[wide(bins[place]) * WIDTH + j] += cell
        first += WIDTH
    block = flat(cells, first * (BLOCK // WIDTH))
    for j in range(WIDTH - 1):
        if first + j >= n_lanes:
            break
        place = first + j if in_order else places[first + j]
        block[wide(bins[place]) * WIDTH + j] += cell


class SparseBins(NamedTuple):
    """Only the entries outside their feature's zero bin. Every feature is in the one panel."""

    row_starts: np.ndarray
    row_cells: np.ndarray  # each entry's place in a histogram
    column_starts: np.ndarray
    column_rows: np.ndarray
    column_keys: np.ndarray
    zero_keys: np.ndarray  # by feature
    zero_cells: np.ndarray  # by lane
    block_starts: np.ndarray
    loaded: np.ndarray  # scratch, by row

    def add_rows(self, cells: Any, lanes: Any, rows: Any, statistics: Any, scales: Any) -> Any:
        starts, places, total, magnitude = flat(self.row_starts, 0), flat(self.row_cells, 0), 0, 0
        earlier = _lane_sum(self, cells, 0)
        for k in range(len(rows)):
            prefetch(places, starts[wide(rows[min(k + _AHEAD // 3, len(rows) - 1)])])
            row = wide(rows[k])
            cell = quantise(statistics, 2 * row, scales[0], scales[1])
            total, magnitude = total + cell, magnitude + abs(cell >> 32)
            for at in range(starts[row], starts[row + 1]):
                cells[wide(places[at])] += cell
        for lane in range(len(self.zero_cells)):  # a zero bin holds whatever the others do not
            cells[self.zero_cells[lane]] += earlier + total - _lane_sum(self, cells, lane)
        return total, magnitude

    def load_column(self, f: int, rows: Any) -> None:
        loaded, zero_key = flat(self.loaded, 0), self.zero_keys[f]
        for row in rows:
            loaded[wide(row)] = zero_key
        for at in range(self.column_starts[f], self.column_starts[f + 1]):
            loaded[self.column_rows[at]] = self.column_keys[at]

    def column(self, f: int) -> Any:
        return flat(self.loaded, 0)


@inlined
def _lane_sum(bins: Any, cells: Any, lane: Any) -> Any:
    starts, total = flat(bins.block_starts, lane // WIDTH), 0
    at = starts[0] + lane % WIDTH
    while at < starts[1]:
        total, at = total + cells[at], at + WIDTH
    return total
