"""Split finding on a dense table of bins.

Most nodes use the fixed-point histograms. What they cannot hold is summed directly, in float64 and
one feature at a time: features with more than 255 bins, several outputs, other criteria, and
gradients that 31 bits cannot tell apart.
"""

from typing import Any, NamedTuple

import numpy as np

from gbbench.jit import inlined, routine
from gbbench.splitters.histogram import (
    BLOCK,
    HEADER,
    LOW,
    MAGNITUDE,
    PANEL,
    TOTAL,
    accumulate,
    scale_for,
    scan,
)
from gbbench.trees.cuts import best_cut
from gbbench.trees.lanes import WIDTH
from gbbench.trees.machine import flat, trailing_zeros, wide
from gbbench.trees.partition import count_left, key_goes_left, put_back, sort_out
from gbbench.trees.team import RESULTS, part_of, parts_for, share
from gbbench.trees.work import COUNT, GRADIENT, WEIGHT

BY_PANEL, BY_ROWS, SUBTRACT, SCAN, SEARCH, SORT_OUT, PUT_BACK = range(7)
# Places in Binned.lanes, and in Binned.counts.
FEATURE, PLACE, BINS = range(3)
N_LANES, N_NUMERIC, HELPED = range(3)
_FEWEST_UNITS_A_ROW = 8


class Binned(NamedTuple):
    by_column: np.ndarray  # features x rows
    by_row: np.ndarray  # rows x the features that fit a byte, numbers first
    row_features: np.ndarray  # the feature in each column of by_row
    n_bins: np.ndarray
    cuts: np.ndarray
    cut_starts: np.ndarray
    # Scratch.
    lanes: np.ndarray  # this tree's (feature, place in by_row) by lane, and bins by block
    lane_of: np.ndarray  # by feature, or -1
    directions: np.ndarray  # by lane
    counts: np.ndarray  # of lanes; then whether each helper's histogram is in use
    histograms: np.ndarray  # one for each helper, from the end, and one a slot
    tables: np.ndarray  # workers x bins x sums, zero between uses
    touched: np.ndarray  # workers x a bit a bin
    goes_left: np.ndarray  # by bin

    def begin(self, work: Any) -> None:
        rules, root, lanes, n_lanes = work.rules[0], work.branches[0], self.lanes, 0
        root.gradient_scale = scale_for(rules.gradient_sum)
        root.weight_scale = scale_for(rules.weight_sum)
        for f in range(len(self.lane_of)):
            self.lane_of[f] = -1
        for k in range(rules.n_features):
            self.lane_of[work.in_tree[k]] = -2
        self.counts[N_NUMERIC] = 0
        for place in range(len(self.row_features)):
            f, block = self.row_features[place], n_lanes // WIDTH
            if self.lane_of[f] == -2:
                self.lane_of[f], self.directions[n_lanes] = n_lanes, work.features[f].direction
                lanes[FEATURE, n_lanes], lanes[PLACE, n_lanes] = f, place
                lanes[BINS, block] = max(lanes[BINS, block] * (n_lanes % WIDTH > 0), self.n_bins[f])
                self.counts[N_NUMERIC] += work.features[f].n_levels == 0
                n_lanes += 1
        self.counts[N_LANES] = n_lanes

    def search(self, work: Any, index: int) -> None:
        rules, branch = work.rules[0], work.branches[index]
        n_numeric, n_rows = self.counts[N_NUMERIC], branch.stop - branch.start
        branch.direct |= self.counts[N_LANES] == 0
        if not branch.direct:
            _build_finely(self, work, index)
            blocks = (n_numeric + WIDTH - 1) // WIDTH
            share(self, work, SCAN, index, parts_for(rules, blocks * BLOCK, blocks), 0)
            branch.direct = _lost_in_the_mean(self, work, branch)
        n_chosen = rules.last_chosen - rules.first_chosen
        if branch.direct or n_numeric < rules.n_features:
            n_direct = n_chosen if branch.direct else rules.n_features - self.counts[N_LANES]
            steps = 4 * n_rows * n_direct + 1000 * n_chosen
            share(self, work, SEARCH, index, parts_for(rules, steps, n_chosen), 0)

    def settle(self, work: Any, index: int) -> None:
        """Cut in the middle of the empty bins between the two sides."""
        branch = work.branches[index]
        at, n_bins = self.lane_of[branch.feature], self.n_bins[branch.feature]
        if at >= 0 and not branch.direct:
            cells, beyond = _lane_cells(self.histograms, branch, at), wide(branch.cut) + 1
            while beyond <= n_bins and cells[beyond * WIDTH] == 0:
                beyond += 1
            branch.beyond = beyond if beyond <= n_bins else 0
        branch.cut = (branch.cut + branch.beyond - 1) // 2 if branch.beyond else n_bins
        branch.threshold = self.cuts[self.cut_starts[branch.feature] + branch.cut - 1]

    def divide(self, work: Any, index: int) -> int:
        branch, goes_left = work.branches[index], flat(self.goes_left, 0)
        n_keys, cut = self.n_bins[branch.feature] + 1, branch.cut
        for key in range(n_keys):
            goes_left[key] = key <= cut
        for key in range(n_keys if branch.set_size else 1):
            goes_left[key] = key_goes_left(branch, flat(work.categories, 0), key)
        n_rows = branch.stop - branch.start
        parts = parts_for(work.rules[0], 3 * n_rows, n_rows)
        share(self, work, SORT_OUT, index, parts, 0)
        share(self, work, PUT_BACK, index, parts, 0)
        return branch.start + count_left(flat(work.board, 0), parts)

    def perform(self, work: Any, job: int, index: int, part: int, parts: int, worker: int) -> None:
        rules, branch = work.rules[0], work.branches[index]
        rows, spare = flat(work.rows, 0), flat(work.spare_rows, 0)
        start, stop = part_of(branch.start, branch.stop, part, parts)
        if job == SORT_OUT:
            keys = flat(self.by_column, branch.feature * self.by_column.shape[1])
            n_left = sort_out(rows, spare, start, stop, keys, flat(self.goes_left, 0))
            work.board[RESULTS + part] = n_left
        elif job == PUT_BACK:
            put_back(rows, spare, branch.start, branch.stop, flat(work.board, 0), part, parts)
        elif job == SCAN:
            _scan_part(self, rules, branch, work.features, part, parts)
        elif job == SEARCH:
            first, last = part_of(rules.first_chosen, rules.last_chosen, part, parts)
            for k in range(first, last):
                _search_feature(self, work, branch, work.chosen[k], worker)
        elif job == SUBTRACT:
            sibling = self.histograms[work.branches[branch.sibling].slot]
            first, last = part_of(0, _n_blocks(self), part, parts)
            _merge(self, rules, self.histograms[branch.slot], sibling, -1, first, last)
        elif job == BY_ROWS:
            histogram = self.histograms[-worker if worker else branch.slot]
            clear, self.counts[HELPED + worker] = self.counts[HELPED + worker] == 0, 1
            _fill(self, work, branch, histogram, start, stop, clear, 0, 1)
        else:
            histogram = self.histograms[branch.slot]
            _fill(self, work, branch, histogram, branch.start, branch.stop, True, part, parts)


@inlined
def _n_blocks(table: Any) -> Any:
    return (table.counts[N_LANES] + WIDTH - 1) // WIDTH


@inlined
def _count_plane(histograms: Any, rules: Any) -> Any:
    """How far beyond a cell its row count is. Without a rule on rows there are no counts."""
    return (histograms.shape[1] - HEADER) // 2 if rules.min_rows > 1 else 0


@inlined
def _lane_cells(histograms: Any, branch: Any, lane: Any) -> Any:
    start = branch.slot * histograms.shape[1] + HEADER
    return flat(histograms, start + lane // WIDTH * BLOCK + lane % WIDTH)


@inlined
def _fill(
    table: Any,
    work: Any,
    branch: Any,
    histogram: Any,
    start: Any,
    stop: Any,
    clear: Any,
    part: Any,
    parts: Any,
) -> None:
    """Add a range of rows to one part of a histogram's panels."""
    n_lanes, plane = table.counts[N_LANES], _count_plane(table.histograms, work.rules[0])
    first, last = part_of(0, (n_lanes + PANEL - 1) // PANEL, part, parts)
    rows, statistics = work.rows[start:stop], flat(work.statistics, 0)
    for lane in range(first * PANEL, last * PANEL, PANEL):
        width = min(PANEL, n_lanes - lane)
        places = flat(table.lanes, PLACE * table.lanes.shape[1] + lane)
        for counting in range(2 if plane else 1):
            cells = flat(histogram, HEADER + lane * 256 + counting * plane)
            for block in range((width + WIDTH - 1) // WIDTH if clear else 0):
                for at in range((table.lanes[BINS, lane // WIDTH + block] + 1) * WIDTH):
                    cells[block * BLOCK + at] = 0
            scales = (0.0, 0.0) if counting else (branch.gradient_scale, branch.weight_scale)
            sums = accumulate(cells, table.by_row, places, width, rows, statistics, scales)
            if lane == 0 and not counting:
                histogram[TOTAL] = sums[0] + (0 if clear else histogram[TOTAL])
                histogram[MAGNITUDE] = sums[1] + (0 if clear else histogram[MAGNITUDE])


@inlined
def _merge(table: Any, rules: Any, into: Any, other: Any, sign: Any, first: Any, last: Any) -> None:
    plane = _count_plane(table.histograms, rules)
    if first == 0:
        into[TOTAL] += sign * other[TOTAL]
        into[MAGNITUDE] += sign * other[MAGNITUDE]
    for block in range(first, last):
        for counting in range(2 if plane else 1):
            start = HEADER + block * BLOCK + counting * plane
            target, source = flat(into, start), flat(other, start)
            for at in range((table.lanes[BINS, block] + 1) * WIDTH):
                target[at] += sign * source[at]


@routine
def _build(table: Any, work: Any, index: Any) -> None:
    """Threads share a wide table by panel, and a long one by rows."""
    rules, branch, n_lanes = work.rules[0], work.branches[index], table.counts[N_LANES]
    n_rows, panels = branch.stop - branch.start, (n_lanes + PANEL - 1) // PANEL
    branch.built = True
    by_rows = panels < 2 * rules.threads and n_rows >= 1024
    parts = parts_for(rules, (n_rows + 64) * n_lanes, n_rows if by_rows else panels)
    if not by_rows or parts == 1:
        share(table, work, BY_PANEL, index, parts, 0)
        return
    histogram = table.histograms[branch.slot]
    for worker in range(rules.threads):
        table.counts[HELPED + worker] = 0
    share(table, work, BY_ROWS, index, parts, 0)
    if not table.counts[HELPED]:  # the helpers took every part
        for at in range(len(histogram)):
            histogram[at] = 0
    for worker in range(1, rules.threads):
        if table.counts[HELPED + worker]:
            _merge(table, rules, histogram, table.histograms[-worker], 1, 0, _n_blocks(table))


@inlined
def _build_finely(table: Any, work: Any, index: Any) -> None:
    """A node's histogram, in finer units if its rows nearly vanish in its parent's."""
    branch, blocks = work.branches[index], _n_blocks(table)
    if not branch.built:
        _build(table, work, wide(branch.sibling) if branch.sibling >= 0 else index)
    if not branch.built:
        share(table, work, SUBTRACT, index, parts_for(work.rules[0], blocks * 2048, blocks), 0)
        branch.built = True
    histogram = table.histograms[branch.slot]
    units = min(histogram[MAGNITUDE], histogram[TOTAL] & LOW)
    if units < min(_FEWEST_UNITS_A_ROW * (branch.stop - branch.start), 1 << 26):
        gradient_sum = weight_sum = 0.0
        for k in range(branch.start, branch.stop):
            gradient_sum += abs(work.statistics[work.rows[k], 0])
            weight_sum += work.statistics[work.rows[k], 1]
        branch.gradient_scale, branch.weight_scale = scale_for(gradient_sum), scale_for(weight_sum)
        _build(table, work, index)


@inlined
def _lost_in_the_mean(table: Any, work: Any, branch: Any) -> Any:
    """Whether the best gain is mere rounding, as it is when the node's mean dwarfs its spread.

    With λ > 0 no split of such a node could pay its penalty.
    """
    if work.rules[0].reg_lambda > 0 or table.counts[N_NUMERIC] == 0:
        return False
    total, top = table.histograms[branch.slot, TOTAL], 0.0
    for lane in range(table.counts[N_NUMERIC]):
        top = max(top, work.features[table.lanes[FEATURE, lane]].gain)
    g, h = (total >> 32) / branch.gradient_scale, (total & LOW) / branch.weight_scale
    rounding = 2 * (branch.stop - branch.start) / branch.gradient_scale  # two units a row
    return top * h < max(1e-8 * g * g, 0.5 * rounding * rounding)


@inlined
def _scan_part(table: Any, rules: Any, branch: Any, features: Any, part: Any, parts: Any) -> None:
    n_numeric, total = table.counts[N_NUMERIC], table.histograms[branch.slot, TOTAL]
    first, last = part_of(0, (n_numeric + WIDTH - 1) // WIDTH, part, parts)
    for lane in range(first * WIDTH, last * WIDTH, WIDTH):
        cells = _lane_cells(table.histograms, branch, lane)
        counts = flat(cells, _count_plane(table.histograms, rules))
        owners, directions = table.lanes[FEATURE][lane:n_numeric], flat(table.directions, lane)
        n_bins = table.n_bins[owners[0]]  # numbers come in order of falling bin count
        scan(rules, branch, features, cells, counts, total, n_bins, owners, directions)


@inlined
def _search_feature(table: Any, work: Any, branch: Any, f: Any, worker: Any) -> None:
    rules, feature, n_bins = work.rules[0], work.features[f], table.n_bins[f]
    sums, keys = work.sums[worker], work.keys[worker]
    if branch.direct or table.lane_of[f] < 0:
        column = flat(table.by_column, f * table.by_column.shape[1])
        rows = work.rows[branch.start : branch.stop]
        scratch = flat(table.tables[worker], 0), flat(table.touched[worker], 0)
        data = flat(work.statistics, 0), flat(work.outputs, 0)
        m = _sum_directly(column, n_bins, rows, data, scratch, sums, flat(keys, 0))
    elif feature.n_levels:
        cells = _lane_cells(table.histograms, branch, table.lane_of[f])
        total = table.histograms[branch.slot, TOTAL]
        m = _unpack(cells, _count_plane(table.histograms, rules), total, n_bins, branch, sums, keys)
    else:
        return
    best_cut(rules, branch, feature, sums, keys, m, flat(work.levels, 0), worker)


@inlined
def _unpack(
    cells: Any, plane: Any, total: Any, n_bins: Any, branch: Any, sums: Any, keys: Any
) -> Any:
    """Running totals of one lane. Without counts, rows are estimated from the weights."""
    m = running = count = 0
    rows_a_unit = (branch.stop - branch.start) / (total & LOW)
    gradient_unit, weight_unit = 1 / branch.gradient_scale, 1 / branch.weight_scale
    for key in range(n_bins + 1):
        running += cells[key * WIDTH]
        count += cells[key * WIDTH + plane] & LOW
        sums[GRADIENT, m], sums[WEIGHT, m] = (
            (running >> 32) * gradient_unit,
            (running & LOW) * weight_unit,
        )
        sums[COUNT, m], keys[m] = count * (1.0 if plane else rows_a_unit), key
        m += (cells[key * WIDTH] != 0) | (key == 0)
    return m


@routine
def _sum_directly(
    column: Any, n_bins: Any, rows: Any, data: Any, scratch: Any, sums: Any, keys: Any
) -> Any:
    """Running totals of one feature, at a cost that follows the rows when they are few."""
    statistics, outputs = data
    cells, touched = scratch
    n_sums, stride, running = sums.shape[0] - 1, sums.shape[1], flat(sums, 0)
    several, few = n_sums > GRADIENT + 1, len(rows) < 2 * n_bins
    for k in range(len(rows)):
        row = wide(rows[k])
        key = wide(column[row])
        cell = flat(cells, key * n_sums)
        cell[WEIGHT] += statistics[2 * row + 1]
        cell[COUNT] += 1
        cell[GRADIENT + (wide(outputs[row]) if several else 0)] += statistics[2 * row]
        if few:
            touched[key >> 5] |= 1 << (key & 31)
    for key in range(0 if few else n_bins + 1):
        touched[key >> 5] |= (cells[key * n_sums + COUNT] > 0) << (key & 31)
    touched[0] |= 1
    m = 0
    for word in range((n_bins >> 5) + 1):
        while touched[word]:
            keys[m] = (word << 5) + trailing_zeros(touched[word])
            touched[word] &= touched[word] - 1
            m += 1
    for row in range(n_sums):
        total = 0.0
        for i in range(m):
            total += cells[keys[i] * n_sums + row]
            running[row * stride + i], cells[keys[i] * n_sums + row] = total, 0.0
    return m
