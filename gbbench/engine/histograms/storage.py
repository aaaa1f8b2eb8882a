"""The two ways in which a table's bins are kept, and how each adds rows to a buffer."""

from typing import NamedTuple, Self

import numpy as np

from gbbench.engine.growing.partition import seek
from gbbench.engine.histograms.bundles import STRIDE, Bundle, Member, unbundle
from gbbench.engine.histograms.layout import HEADER
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Array, Array2D, Pointer, int64
from gbbench.jit.intrinsics import flat, prefetch
from gbbench.jit.simd import WIDTH, repeat, store

_AHEAD = 64  # rows: enough to hide a read from main memory
_PANEL = 64  # bundles filled in one pass over the rows: a cache line of codes
_UNROLLED = 16  # bundles, whose cells together fit the first cache
_TILE_ROWS = 4096
_CACHED_BYTES = 1 << 19


class DenseBins(NamedTuple):
    """Stored twice: by row for histograms, and by column for partitions and routing."""

    by_column: Array2D[int]  # each feature's keys
    by_row: Array2D[int]  # a byte for each of the first bundles; the others are read by column
    bundles: Array[Bundle]
    members: Array[Member]
    used: Array[int]  # the bundles with a feature of this tree
    n_used: Array[int]  # one

    def use(self, place_of: Array[int]) -> None:
        """Get ready for a tree on the features that have a place."""
        n = 0
        for b in range(len(self.bundles)):
            self.used[n], bundle, is_used = b, self.bundles[b], False
            for k in range(bundle.first_member, bundle.last_member):
                is_used |= place_of[self.members[k].feature] >= 0
            n += is_used
        self.n_used[0] = n

    def steps_a_row(self) -> int:
        return self.n_used[0]

    def add_rows(
        self,
        buffer: Pointer[int],
        first: int,
        last: int,
        rows: Array[int],
        quantised: Pointer[int],
        afresh: bool,
    ) -> tuple[int, int]:
        """Add rows to the cells of `used[first:last]`, emptied if `afresh`. Returns the totals."""
        used, n_narrow, sums = flat(self.used, 0), self.by_row.shape[1], (0, 0)
        while last > first and used[last - 1] >= n_narrow:
            is_pair = last - 1 > first and used[last - 2] >= n_narrow
            one, other = self.bundles[used[last - 1]], self.bundles[used[last - 1 - is_pair]]
            if afresh:
                _clear(self, buffer, self.used[last - 1 - is_pair : last])
            sums, last = _add_wide(self, buffer, one, other, rows, quantised), last - 1 - is_pair
        for at in range(first, last, _PANEL):
            panel = self.used[at : min(at + _PANEL, last)]
            if afresh:  # only now, so that the cells are still in the cache
                _clear(self, buffer, panel)
            sums = _add_panel(flat(buffer, HEADER), self.by_row, panel, rows, quantised)
        return sums

    def unbundle(self, buffer: Pointer[int]) -> None:
        for k in range(self.n_used[0]):
            unbundle(self.bundles[self.used[k]], self.members, buffer)

    def load_column(self, f: int, rows: Array[int]) -> None:
        """Make `column(f)` right for these rows, which are in order and not none."""

    def column(self, f: int) -> Pointer[int]:
        """One feature's keys, by row."""
        return flat(self.by_column, f * self.by_column.shape[1])

    def with_own_scratch(self) -> Self:
        return self


@routine
def _clear(bins: DenseBins, buffer: Pointer[int], bundles: Array[int]) -> None:
    for b in bundles:
        start = bins.bundles[b].start
        for at in range(start, start + bins.bundles[b].n_codes, WIDTH):
            store(buffer, at, repeat(0))


@inlined
def _add_wide(
    bins: DenseBins,
    buffer: Pointer[int],
    one: Bundle,
    other: Bundle,
    rows: Array[int],
    quantised: Pointer[int],
) -> tuple[int, int]:
    """Two columns in one pass over the rows, or one if they are the same."""
    cells, other_cells = flat(buffer, one.start), flat(buffer, other.start)
    keys = bins.column(int64(bins.members[one.first_member].feature))
    other_keys = bins.column(int64(bins.members[other.first_member].feature))
    total, magnitude, is_pair = 0, 0, one.start != other.start
    for k in range(len(rows)):
        row = int64(rows[k])
        cell = quantised[row]
        cells[int64(keys[row])] += cell
        if is_pair:
            other_cells[int64(other_keys[row])] += cell
        total, magnitude = total + cell, magnitude + abs(cell >> 32)
    return total, magnitude


@routine
def _add_panel(
    cells: Pointer[int],
    by_row: Array2D[int],
    panel: Array[int],
    rows: Array[int],
    quantised: Pointer[int],
) -> tuple[int, int]:
    """The usual cases have a loop each: a test in it would cost a narrow table a third more.

    A wide table takes one pass: in short ones, a column that is mostly one bin waits on itself.
    """
    # The processor looks ahead by itself where rows are close together, or all in its cache.
    span, width = int64(rows[-1]) - rows[0] if len(rows) > _AHEAD else 0, by_row.shape[1]
    scattered = span * (width + 8) > _CACHED_BYTES and (span > 3 * len(rows) // 2 or width > _PANEL)
    if panel[-1] - panel[0] >= len(panel):
        return _add_rows(cells, by_row, panel, rows, quantised, False, scattered, True)
    if scattered or len(panel) > 2 * _UNROLLED:
        return _add_rows(cells, by_row, panel, rows, quantised, True, scattered, True)
    n, passes, total, magnitude = len(panel), (len(panel) - 1) // _UNROLLED + 1, 0, 0
    for first in range(0, len(rows), _TILE_ROWS):
        tile, sums = rows[first : first + _TILE_ROWS], (0, 0)
        for k in range(passes):
            some = panel[k * n // passes : (k + 1) * n // passes]
            sums = _add_rows(cells, by_row, some, tile, quantised, True, False, False)
        total, magnitude = total + sums[0], magnitude + sums[1]
    return total, magnitude


@inlined
def _add_rows(
    cells: Pointer[int],
    by_row: Array2D[int],
    panel: Array[int],
    rows: Array[int],
    quantised: Pointer[int],
    all_: bool,
    scattered: bool,
    is_wide: bool,
) -> tuple[int, int]:
    width, n, total, magnitude = by_row.shape[1], len(rows), 0, 0
    row_at, bundle_at, first, span = (
        flat(rows, 0),
        flat(panel, 0),
        flat(by_row, panel[0]),
        panel[-1] - panel[0],
    )
    origin, cells = flat(by_row, panel[0] * all_), flat(cells, panel[0] * all_ * STRIDE)
    for k in range(n):
        if scattered:
            ahead = int64(row_at[min(k + _AHEAD, n - 1)])
            prefetch(first, ahead * width)
            prefetch(first, ahead * width + span)
            prefetch(quantised, ahead)
        row = int64(row_at[k])
        cell = quantised[row]
        total, magnitude = total + cell, magnitude + abs(cell >> 32)
        _add_row(cells, flat(origin, row * width), bundle_at, len(panel), cell, all_, is_wide)
    return total, magnitude


@inlined
def _add_row(
    cells: Pointer[int],
    codes: Pointer[int],
    bundle_at: Pointer[int],
    n: int,
    cell: int,
    all_: bool,
    is_wide: bool,
) -> None:
    """With `all_`, the bundles follow each other from `codes` and `cells` on."""
    step = _UNROLLED // 2
    while is_wide and n > step:
        for j in range(step):
            b = j if all_ else bundle_at[j]
            flat(cells, b * STRIDE)[int64(codes[b])] += cell
        cells, codes = flat(cells, all_ * step * STRIDE), flat(codes, all_ * step)
        bundle_at, n = flat(bundle_at, step), n - step
    for j in range(step if is_wide else _UNROLLED):
        b = j if all_ else bundle_at[j]
        flat(cells, b * STRIDE)[int64(codes[b])] += cell
        if j + 1 >= n:
            break


class SparseBins(NamedTuple):
    """Only the entries outside their feature's zero bin. All features are filled as one."""

    row_starts: Array[int]
    row_cells: Array[int]  # each entry's place in a buffer
    column_starts: Array[int]
    column_rows: Array[int]
    column_keys: Array[int]
    zero_keys: Array[int]  # by feature
    loaded: Array[int]  # scratch: one column, by row
    n_cells: int  # in a buffer
    n_used: Array[int]  # 1

    def use(self, place_of: Array[int]) -> None:
        pass

    def steps_a_row(self) -> int:
        return 1 + 2 * len(self.row_cells) // len(self.loaded)

    def add_rows(
        self,
        buffer: Pointer[int],
        first: int,
        last: int,
        rows: Array[int],
        quantised: Pointer[int],
        afresh: bool,
    ) -> tuple[int, int]:
        starts, entries, total, magnitude = flat(self.row_starts, 0), flat(self.row_cells, 0), 0, 0
        for at in range(self.n_cells if afresh else 0):
            buffer[HEADER + at] = 0
        for k in range(len(rows)):
            prefetch(entries, starts[int64(rows[min(k + 8, len(rows) - 1)])])
            row = int64(rows[k])
            cell = quantised[row]
            total, magnitude = total + cell, magnitude + abs(cell >> 32)
            for at in range(starts[row], starts[row + 1]):
                buffer[int64(entries[at])] += cell
        return total, magnitude

    def unbundle(self, buffer: Pointer[int]) -> None:
        pass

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


Bins = DenseBins | SparseBins
