"""The two ways in which a table's bins are kept, and how each adds rows to a histogram."""

from typing import NamedTuple, Self

import numpy as np

from gbbench.engine.growing.partition import seek
from gbbench.jit import inlined
from gbbench.jit.arrays import Array, Array2D, Pointer, int64
from gbbench.jit.intrinsics import flat, prefetch
from gbbench.jit.simd import WIDTH, Vector, lane, load

_AHEAD = 64  # rows: enough to hide a read from main memory


class DenseBins(NamedTuple):
    """Stored twice: by row for histograms, and by column for partitions and routing."""

    by_column: Array2D[int]
    by_row: Array2D[int]  # only the features that can have a lane
    keys_a_lane: int  # the room that each has in a histogram

    def add_rows(
        self,
        cells: Pointer[int],
        places: Array[int],
        rows: Array[int],
        quantised: Pointer[int],
        terms: tuple[int, int],
    ) -> tuple[int, int]:
        """Add rows to the lanes with these places in a row. Returns the sums for the header.

        A row adds `a * cell + b`, where `terms` is (a, b); so rows can be counted, and taken away.
        """
        width, n, total, magnitude = self.by_row.shape[1], len(rows), 0, 0
        origin, row_at, span = flat(self.by_row, 0), flat(rows, 0), places[-1] - places[0]
        first, keys_a_lane = flat(origin, places[0]), self.keys_a_lane
        # The processor looks ahead by itself where rows are close together.
        scattered = n > _AHEAD and row_at[n - 1] - row_at[0] > 3 * n // 2
        for k in range(n):
            if scattered:
                ahead = int64(row_at[min(k + _AHEAD, n - 1)])
                prefetch(first, ahead * width)
                prefetch(first, ahead * width + span)
                prefetch(quantised, ahead)
            row = int64(row_at[k])
            cell = terms[0] * quantised[row] + terms[1]
            total, magnitude = total + cell, magnitude + abs(quantised[row] >> 32)
            if span == len(places) - 1:
                _add_row(cells, keys_a_lane, flat(first, row * width), places, cell, True)
            else:
                _add_row(cells, keys_a_lane, flat(origin, row * width), places, cell, False)
        return total, magnitude

    def load_column(self, f: int, rows: Array[int]) -> None:
        """Make `column(f)` right for these rows, which are in order and not none."""

    def column(self, f: int) -> Pointer[int]:
        """One feature's bins, by row."""
        return flat(self.by_column, f * self.by_column.shape[1])

    def with_own_scratch(self) -> Self:
        return self


@inlined
def _add_row(
    cells: Pointer[int], n_keys: int, bins: Pointer[int], places: Array[int], cell: int, dense: bool
) -> None:
    """`dense` says that the places follow each other from `bins` on."""
    place_of, n_lanes, first = flat(places, 0), len(places), 0
    while first + WIDTH <= n_lanes:
        block = flat(cells, first * n_keys)
        for j in range(WIDTH):
            place = first + j if dense else place_of[first + j]
            block[int64(bins[place]) * WIDTH + j] += cell
        first += WIDTH
    block = flat(cells, first * n_keys)
    for j in range(WIDTH - 1):
        if first + j >= n_lanes:
            break
        place = first + j if dense else place_of[first + j]
        block[int64(bins[place]) * WIDTH + j] += cell


class SparseBins(NamedTuple):
    """Only the entries outside their feature's zero bin. One pass fills every lane."""

    row_starts: Array[int]
    row_cells: Array[int]  # each entry's place in a histogram
    column_starts: Array[int]
    column_rows: Array[int]
    column_keys: Array[int]
    zero_keys: Array[int]  # by feature
    zero_cells: Array[int]  # by lane
    block_starts: Array[int]
    loaded: Array[int]  # scratch: one column, by row

    def add_rows(
        self,
        cells: Pointer[int],
        places: Array[int],
        rows: Array[int],
        quantised: Pointer[int],
        terms: tuple[int, int],
    ) -> tuple[int, int]:
        starts, entries, total, magnitude = flat(self.row_starts, 0), flat(self.row_cells, 0), 0, 0
        block_starts, zero_cells = self.block_starts, self.zero_cells
        earlier = lane(_lane_sums(cells, flat(block_starts, 0)), 0)
        for k in range(len(rows)):
            prefetch(entries, starts[int64(rows[min(k + 8, len(rows) - 1)])])
            row = int64(rows[k])
            cell = terms[0] * quantised[row] + terms[1]
            total, magnitude = total + cell, magnitude + abs(quantised[row] >> 32)
            for at in range(starts[row], starts[row + 1]):
                cells[int64(entries[at])] += cell
        for block in range(len(block_starts) - 1):  # a zero bin holds what the others do not
            zeros = flat(zero_cells, block * WIDTH)
            rest = earlier + total - _lane_sums(cells, flat(block_starts, block))
            for j in range(min(WIDTH, len(zero_cells) - block * WIDTH)):
                cells[zeros[j]] += lane(rest, j)
        return total, magnitude

    def load_column(self, f: int, rows: Array[int]) -> None:
        loaded, zero_key, keys = flat(self.loaded, 0), self.zero_keys[f], flat(self.column_keys, 0)
        for row in rows:
            loaded[int64(row)] = zero_key
        # Other threads may be loading other runs of rows.
        listed, stop = flat(self.column_rows, 0), self.column_starts[f + 1]
        start = seek(listed, self.column_starts[f], stop, int64(rows[0]))
        for at in range(start, seek(listed, start, stop, int64(rows[-1]) + 1)):
            loaded[listed[at]] = keys[at]

    def column(self, f: int) -> Pointer[int]:
        return flat(self.loaded, 0)

    def with_own_scratch(self) -> Self:
        return self._replace(loaded=np.empty_like(self.loaded))


@inlined
def _lane_sums(cells: Pointer[int], bounds: Pointer[int]) -> Vector[int]:
    """The totals of the block from `bounds[0]` to `bounds[1]`."""
    sums = load(cells, bounds[0])
    for at in range(bounds[0] + WIDTH, bounds[1], WIDTH):
        sums = sums + load(cells, at)
    return sums


Bins = DenseBins | SparseBins
