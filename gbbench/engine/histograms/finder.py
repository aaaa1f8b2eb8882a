"""Split finding on a table of bins.

Most nodes use the fixed-point histograms. What they cannot hold is summed directly, in float64 and
one feature at a time: features with too many bins, several outputs, other criteria, and
gradients that 31 bits cannot tell apart.
"""

from typing import Any, NamedTuple

import numpy as np

from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.parallel import RESULTS, part_of, parts_for, share
from gbbench.engine.growing.partition import count_left, key_goes_left, put_back, sort_out
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT
from gbbench.engine.histograms.filling import (
    BINS,
    FEATURE,
    N_BUILDING_JOBS,
    N_CELLS,
    N_LANES,
    N_NUMERIC,
    PLACE,
    build_finely,
    build_part,
    count_plane,
    lane_cells,
)
from gbbench.engine.histograms.leaf_of_row import divide_all_rows, label_part
from gbbench.engine.histograms.scanning import LOW, TOTAL, node_terms, scale_for, scan
from gbbench.engine.histograms.storage import column, load_column
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import flat, trailing_zeros, wide
from gbbench.jit.simd import WIDTH
from gbbench.threads import CHUNK_ROWS
from gbbench.trees.routing import can_sweep

SCAN, SEARCH, SORT_OUT, PUT_BACK, LABEL = range(N_BUILDING_JOBS, N_BUILDING_JOBS + 5)


class Binned(NamedTuple):
    bins: Any  # see storage.py
    lane_order: np.ndarray  # the features that go in histograms: numbers first, most bins first
    block_starts: np.ndarray  # in a histogram
    panel: int  # lanes filled in one pass over the rows
    steps_a_row: int
    fixed_lanes: bool  # features keep their lanes even in trees that do not use them
    n_bins: np.ndarray
    cuts: np.ndarray
    cut_starts: np.ndarray
    # Scratch.
    lanes: np.ndarray  # this tree's (feature, place in lane_order) by lane, and bins by block
    lane_of: np.ndarray  # by feature, or -1
    directions: np.ndarray  # by lane
    counts: np.ndarray  # of lanes and cells; then whether each helper's histogram is in use
    quantised: np.ndarray  # each row's cell, in the units of the node that holds it
    histograms: np.ndarray  # one a slot, and from the end one for each helper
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
        for place in range(len(self.lane_order)):
            f, block = self.lane_order[place], n_lanes // WIDTH
            if self.lane_of[f] == -2 or self.fixed_lanes:
                self.lane_of[f], self.directions[n_lanes] = n_lanes, work.features[f].direction
                lanes[FEATURE, n_lanes], lanes[PLACE, n_lanes] = f, place
                lanes[BINS, block] = max(lanes[BINS, block] * (n_lanes % WIDTH > 0), self.n_bins[f])
                self.counts[N_NUMERIC] += work.features[f].n_levels == 0
                n_lanes += 1
        self.counts[N_LANES], self.counts[N_CELLS] = n_lanes, 0
        for block in range((n_lanes + WIDTH - 1) // WIDTH):
            self.counts[N_CELLS] += (lanes[BINS, block] + 1) * WIDTH

    def search(self, work: Any, index: int) -> None:
        rules, branch = work.rules[0], work.branches[index]
        n_numeric, n_rows = self.counts[N_NUMERIC], branch.stop - branch.start
        branch.direct |= self.counts[N_LANES] == 0 or _dwarfed_by_bins(self, n_rows)
        if not branch.direct:
            build_finely(self, work, index)
            blocks = (n_numeric + WIDTH - 1) // WIDTH
            steps = self.block_starts[blocks] + 32 * n_numeric
            share(self, work, SCAN, index, parts_for(rules, steps, blocks), 0)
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
            cells, beyond = lane_cells(self, branch, at), wide(branch.cut) + 1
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
            goes_left[key] = key_goes_left(branch, flat(work.sets, 0), key)
        n_rows = branch.stop - branch.start
        load_column(self.bins, branch.feature, work.rows[branch.start : branch.stop])
        parts = parts_for(work.rules[0], 3 * n_rows, n_rows)
        share(self, work, SORT_OUT, index, parts, 0)
        share(self, work, PUT_BACK, index, parts, 0)
        return branch.start + count_left(flat(work.board, 0), parts)

    def label(self, work: Any) -> bool:
        rules, n = work.rules[0], len(work.leaves)
        # Some rows were left out or, in a pruned node, are no longer in order.
        if rules.n_rows < n or rules.post_prune:
            if not self.fixed_lanes and can_sweep(work.nodes, rules.n_nodes):
                return False
            divide_all_rows(self, work)
        # Runs of rows that stay in the cache, unless finding them in each node would cost more.
        parts = max(parts_for(rules, 2 * n, 4), min(n // CHUNK_ROWS, n // (64 * rules.n_nodes)))
        share(self, work, LABEL, 0, parts, 0)
        return True

    def for_worker(self, worker: int) -> "Binned":
        return self._replace(
            bins=self.bins.with_own_scratch(),
            tables=self.tables[worker:],
            touched=self.touched[worker:],
            goes_left=np.empty_like(self.goes_left),
        )

    def perform(self, work: Any, job: int, index: int, part: int, parts: int, worker: int) -> None:
        rules, branch = work.rules[0], work.branches[index]
        rows, spare = flat(work.rows, 0), flat(work.spare_rows, 0)
        start, stop = part_of(branch.start, branch.stop, part, parts)
        if job == SORT_OUT:
            keys = column(self.bins, branch.feature)
            n_left = sort_out(rows, spare, start, stop, keys, flat(self.goes_left, 0))
            work.board[RESULTS + part] = n_left
        elif job == PUT_BACK:
            put_back(rows, spare, branch.start, branch.stop, flat(work.board, 0), part, parts)
        elif job == LABEL:
            label_part(self, work, part, parts)
        elif job == SCAN:
            _scan_part(self, work, branch, part, parts, worker)
        elif job == SEARCH:
            first, last = part_of(rules.first_chosen, rules.last_chosen, part, parts)
            for k in range(first, last):
                _search_feature(self, work, branch, work.chosen[k], worker)
        else:
            build_part(self, work, job, branch, part, parts, worker)


@inlined
def _dwarfed_by_bins(table: Any, n_rows: Any) -> Any:
    """Under a large max_bin, clearing a small node's histogram costs more than summing its rows."""
    keys_a_lane = table.block_starts[1] // WIDTH
    return not table.fixed_lanes and keys_a_lane > max(256, 64 * n_rows)


@inlined
def _lost_in_the_mean(table: Any, work: Any, branch: Any) -> Any:
    """Whether the best gain is mere rounding, as it is when the node's mean dwarfs its spread.

    With λ > 0 no split of such a node could pay its penalty.
    """
    if work.rules[0].reg_lambda > 0 or table.counts[N_NUMERIC] == 0:
        return False
    total, top = table.histograms[branch.slot, TOTAL], 0.0
    for lane in range(table.counts[N_NUMERIC]):
        top = max(top, work.merits[table.lanes[FEATURE, lane]])
    g, h = (total >> 32) / branch.gradient_scale, (total & LOW) / branch.weight_scale
    rounding = 2 * (branch.stop - branch.start) / branch.gradient_scale  # two units a row
    return top * h < max(1e-8 * g * g, 0.5 * rounding * rounding)


@routine
def _scan_part(table: Any, work: Any, branch: Any, part: Any, parts: Any, worker: Any) -> None:
    rules, n_numeric = work.rules[0], table.counts[N_NUMERIC]
    terms = node_terms(rules, branch, table.histograms[branch.slot, TOTAL])
    plane, scratch = count_plane(table.histograms, rules), flat(work.keys[worker], 0)
    first, last = part_of(0, (n_numeric + WIDTH - 1) // WIDTH, part, parts)
    for lane in range(first * WIDTH, last * WIDTH, WIDTH):
        owners, directions = table.lanes[FEATURE][lane:n_numeric], flat(table.directions, lane)
        n_bins = table.n_bins[owners[0]]  # numbers come in order of falling bin count
        block = lane_cells(table, branch, lane), plane, n_bins, owners, directions
        scan(work, branch, terms, block, scratch)


@inlined
def _search_feature(table: Any, work: Any, branch: Any, f: Any, worker: Any) -> None:
    rules, feature, n_bins = work.rules[0], work.features[f], table.n_bins[f]
    sums, keys = work.sums[worker], work.keys[worker]
    if branch.direct or table.lane_of[f] < 0:
        rows = work.rows[branch.start : branch.stop]
        scratch = flat(table.tables[worker], 0), flat(table.touched[worker], 0)
        data = flat(work.statistics, 0), flat(work.outputs, 0)
        m = _sum_directly(column(table.bins, f), n_bins, rows, data, scratch, sums, flat(keys, 0))
    elif feature.n_levels:
        cells = lane_cells(table, branch, table.lane_of[f])
        m = _unpack(cells, count_plane(table.histograms, rules), n_bins, branch, sums, keys)
    else:
        return
    work.merits[f] = best_cut(rules, branch, feature, sums, keys, m, flat(work.levels, 0), worker)


@inlined
def _unpack(cells: Any, plane: Any, n_bins: Any, branch: Any, sums: Any, keys: Any) -> Any:
    """Running totals of one lane. Without counts, the weights' units stand in for them."""
    m = running = count = 0
    gradient_unit, weight_unit = 1 / branch.gradient_scale, 1 / branch.weight_scale
    for key in range(n_bins + 1):
        running += cells[key * WIDTH]
        count += cells[key * WIDTH + plane] & LOW
        sums[GRADIENT, m], sums[WEIGHT, m] = (
            (running >> 32) * gradient_unit,
            (running & LOW) * weight_unit,
        )
        sums[COUNT, m], keys[m] = count, key
        m += (cells[key * WIDTH] != 0) | (key == 0)
    return m


@routine
def _sum_directly(
    bins: Any, n_bins: Any, rows: Any, data: Any, scratch: Any, sums: Any, keys: Any
) -> Any:
    """Running totals of one feature, at a cost that follows the rows when they are few."""
    statistics, outputs = data
    cells, touched = scratch
    n_sums, stride, running = sums.shape[0] - 1, sums.shape[1], flat(sums, 0)
    several, few = n_sums > GRADIENT + 1, len(rows) < 2 * n_bins
    for k in range(len(rows)):
        row = wide(rows[k])
        key = wide(bins[row])
        cell = flat(cells, key * n_sums)
        cell[WEIGHT] += statistics[2 * row + 1]
        cell[COUNT] += 1
        cell[GRADIENT + (wide(outputs[row]) if several else 0)] += statistics[2 * row]
        if few:
            touched[key >> 5] |= 1 << (key & 31)
    keys[0], m = 0, 1
    if few:
        touched[0] &= ~1
        for word in range((n_bins >> 5) + 1):
            present, touched[word] = touched[word], 0
            while present:
                keys[m] = (word << 5) + trailing_zeros(present)
                present, m = present & (present - 1), m + 1
    else:
        for key in range(1, n_bins + 1):
            keys[m] = key
            m += cells[key * n_sums + COUNT] > 0
    for row in range(n_sums):
        total = 0.0
        for i in range(m):
            total += cells[keys[i] * n_sums + row]
            running[row * stride + i], cells[keys[i] * n_sums + row] = total, 0.0
    return m
