"""The two ways in which a table's bins are kept, and how each fills a histogram."""

from typing import Any, NamedTuple

import numpy as np

from gbbench.engine.growing.partition import seek
from gbbench.jit import inlined
from gbbench.jit.intrinsics import flat, prefetch, wide
from gbbench.jit.simd import WIDTH, lane, load

_AHEAD = 64  # rows: enough to hide a read from main memory


@inlined
def add_rows(bins: Any, cells: Any, lanes: Any, rows: Any, quantised: Any, terms: Any) -> Any:
    """Add rows to one panel of a histogram. Returns the sums for its header.

    `lanes` is (each lane's place in a row, their number). A row adds `a * cell + b`, where `terms`
    is (a, b); so rows can also be counted, and taken away.
    """
    return bins.add_rows(cells, lanes, rows, quantised, terms)


@inlined
def load_column(bins: Any, f: Any, rows: Any) -> None:
    """Make `column(bins, f)` right for these rows, which are in order and not none."""
    bins.load_column(f, rows)


@inlined
def column(bins: Any, f: Any) -> Any:
    """One feature's bins, by row."""
    return bins.column(f)


class DenseBins(NamedTuple):
    """Stored twice: by row for histograms, and by column for partitions and routing."""

    by_column: np.ndarray
    by_row: np.ndarray  # only the features that go in histograms
    keys_a_lane: int  # the room that each has there

    def add_rows(self, cells: Any, lanes: Any, rows: Any, quantised: Any, terms: Any) -> Any:
        (places, n_lanes), keys_a_lane = lanes, self.keys_a_lane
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
                prefetch(quantised, ahead)
            row = wide(row_at[k])
            cell = terms[0] * quantised[row] + terms[1]
            total, magnitude = total + cell, magnitude + abs(quantised[row] >> 32)
            if span == n_lanes - 1:
                _add_row(cells, keys_a_lane, flat(first, row * width), lanes, cell, True)
            else:
                _add_row(cells, keys_a_lane, flat(origin, row * width), lanes, cell, False)
        return total, magnitude

    def load_column(self, f: int, rows: Any) -> None:
        pass

    def column(self, f: int) -> Any:
        return flat(self.by_column, f * self.by_column.shape[1])

    def with_own_scratch(self) -> "DenseBins":
        return self


@inlined
def _add_row(cells: Any, keys_a_lane: Any, bins: Any, lanes: Any, cell: Any, in_order: Any) -> None:
    (places, n_lanes), first = lanes, 0
    while first + WIDTH <= n_lanes:
        block = flat(cells, first * keys_a_lane)
        for j in range(WIDTH):
            place = first + j if in_order else places[first + j]
            block[wide(bins[place]) * WIDTH + j] += cell
        first += WIDTH
    block = flat(cells, first * keys_a_lane)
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

    def add_rows(self, cells: Any, lanes: Any, rows: Any, quantised: Any, terms: Any) -> Any:
        starts, places, total, magnitude = flat(self.row_starts, 0), flat(self.row_cells, 0), 0, 0
        earlier = lane(_lane_sums(self, cells, 0), 0)
        for k in range(len(rows)):
            prefetch(places, starts[wide(rows[min(k + 8, len(rows) - 1)])])
            row = wide(rows[k])
            cell = terms[0] * quantised[row] + terms[1]
            total, magnitude = total + cell, magnitude + abs(quantised[row] >> 32)
            for at in range(starts[row], starts[row + 1]):
                cells[wide(places[at])] += cell
        for block in range(len(self.block_starts) - 1):  # a zero bin holds what the others do not
            zeros = flat(self.zero_cells, block * WIDTH)
            rest = earlier + total - _lane_sums(self, cells, block)
            for j in range(min(WIDTH, len(self.zero_cells) - block * WIDTH)):
                cells[zeros[j]] += lane(rest, j)
        return total, magnitude

    def load_column(self, f: int, rows: Any) -> None:
        loaded, zero_key = flat(self.loaded, 0), self.zero_keys[f]
        for row in rows:
            loaded[wide(row)] = zero_key
        # Other threads may be loading other runs of rows.
        listed, stop = flat(self.column_rows, 0), self.column_starts[f + 1]
        start = seek(listed, self.column_starts[f], stop, wide(rows[0]))
        for at in range(start, seek(listed, start, stop, wide(rows[-1]) + 1)):
            loaded[listed[at]] = self.column_keys[at]

    def column(self, f: int) -> Any:
        return flat(self.loaded, 0)

    def with_own_scratch(self) -> "SparseBins":
        return self._replace(loaded=np.empty_like(self.loaded))


@inlined
def _lane_sums(bins: Any, cells: Any, block: Any) -> Any:
    starts = flat(bins.block_starts, block)
    sums = load(cells, starts[0])
    for at in range(starts[0] + WIDTH, starts[1], WIDTH):
        sums = sums + load(cells, at)
    return sums
