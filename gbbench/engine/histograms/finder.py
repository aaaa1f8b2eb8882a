"""Split finding on a table of bins.

Most nodes use the fixed-point histograms. What they cannot hold is summed in float64, one feature
at a time: far more bins than rows, a forest's classes, gradients that 31 bits cannot
tell apart, and counts of rows, where a cut's weights leave them in doubt.
"""

from typing import NamedTuple, Self

import numpy as np

from gbbench.engine.growing import partition
from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.best_split import best_feature, offer, weigh_node
from gbbench.engine.growing.categories import order_levels
from gbbench.engine.growing.parallel import part_of, parts_for, run_job
from gbbench.engine.growing.rules import Rules
from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import N_FINISHED, ROOT, GrowerState, GrowingNode
from gbbench.engine.histograms import layout, totals
from gbbench.engine.histograms.filling import NEXT_JOB, fill, fill_part
from gbbench.engine.histograms.fixed_point import UNCOUNTED, in_fixed_point
from gbbench.engine.histograms.layer_search import apply_to_layer, best_for_layer, order_of
from gbbench.engine.histograms.layout import CUTS, LEVELS, LOW, Histograms
from gbbench.engine.histograms.leaf_of_row import assign_part, partition_all_rows
from gbbench.engine.histograms.level_scan import cut_levels, weigh_levels
from gbbench.engine.histograms.scanning import cut_at_random, cut_group, may_lack_rows, next_key
from gbbench.engine.histograms.storage import Bins
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Array, Array2D, int64
from gbbench.jit.intrinsics import flat, trailing_zeros
from gbbench.jit.references import by_reference
from gbbench.threads import CHUNK_ROWS
from gbbench.trees.routing import can_sweep

SCAN, BY_FEATURE, ASSIGN_LEAVES = range(NEXT_JOB, NEXT_JOB + 3)


class HistogramFinder(NamedTuple):
    bins: Bins
    histograms: Histograms
    n_slots: int
    is_dense: bool
    fewest_rows: int  # a smaller node is summed sooner than its histogram is cleared
    thresholds: Array[float]  # above each bin, feature after feature
    threshold_starts: Array[int]
    # Scratch.
    bin_sums: Array2D[float]  # by worker: bins x sums in float64, zero between uses
    touched: Array2D[int]  # by worker: a bit for each of those bins
    goes_left: Array[int]  # by bin

    def start_tree(self, state: GrowerState) -> None:
        parameters = state.parameters[0]
        layout.set_scales(state.tree.nodes[ROOT], parameters.gradient_sum, parameters.weight_sum)
        layout.place_features(self.histograms, state)
        self.bins.use(self.histograms.place_of)

    def sum_node(self, state: GrowerState, index: int) -> None:
        node = state.tree.nodes[index]
        node.float_sums |= node.stop - node.start < self.fewest_rows
        if not node.float_sums:
            fill(self, self.bins, self.histograms, state, index)
            if index == ROOT and len(state.scratch.levels):
                weigh_levels(self.bins, self.histograms, state)

    def find_cuts(self, state: GrowerState, index: int) -> None:
        node, extent = state.tree.nodes[index], self.histograms.extent[0]
        n_chosen = state.scratch.cursors[0].last_chosen - state.scratch.cursors[0].first_chosen
        if not node.float_sums:
            steps = 2 * extent.n_cells + 200 * len(state.scratch.levels)
            most = n_chosen if _by_feature(state.rules) else extent.n_groups
            run_job(self, state, SCAN, index, parts_for(state, steps, most))
            node.float_sums = _lost_in_the_mean(state, node)
        if node.float_sums:
            state.scratch.n_offered[0], steps = 0, (4 * (node.stop - node.start) + 1000) * n_chosen
            run_job(self, state, BY_FEATURE, index, parts_for(state, steps, n_chosen))
        while node.lightest < node.heaviest and not node.float_sums:
            f = best_feature(state, node)
            if f < 0 or not may_lack_rows(state, node, state.scratch.candidates[f]):
                break
            net_gain = _cut_feature(self, state, node, f, 0)
            state.scratch.candidates[f].net_gain = net_gain

    def split_layer(self, state: GrowerState, first: int, last: int) -> bool:
        if first == ROOT:
            _order_at_the_root(self, state)
        f = best_for_layer(self.histograms, state, first, last)
        if f < 0 or not apply_to_layer(self.histograms, state, f, first, last):
            return False
        for index in range(first, first if state.rules.features[f].n_levels else last):
            self.set_threshold(state, index)
        return True

    def set_threshold(self, state: GrowerState, index: int) -> None:
        """Cut in the middle of the empty bins between the two sides."""
        node = state.tree.nodes[index]
        if node.next_key == UNCOUNTED:
            node.next_key = next_key(self.histograms, state, node)
        n_bins = _n_bins(self, int64(node.feature))
        node.cut = (node.cut + node.next_key - 1) // 2 if node.next_key else n_bins
        node.threshold = self.thresholds[self.threshold_starts[node.feature] + node.cut - 1]

    def partition(self, state: GrowerState, index: int) -> int:
        node, goes_left = state.tree.nodes[index], flat(self.goes_left, 0)
        n_keys, cut = _n_bins(self, int64(node.feature)) + 1, node.cut
        sets, missing_left = flat(state.tree.sets, node.set_start), node.missing_left
        for key in range(n_keys):
            goes_left[key] = missing_left if node.set_size else key <= cut
        goes_left[0] = missing_left
        for k in range(-node.set_size):
            goes_left[1 + int64(sets[k])] = not missing_left
        for word in range(node.set_size):
            members = int64(sets[word])
            while members:
                goes_left[1 + 32 * word + trailing_zeros(members)] = not missing_left
                members &= members - 1
        rows = state.tree.rows[node.start : node.stop]
        if len(rows):  # a node of a symmetric tree may have none
            self.bins.load_column(node.feature, rows)
        return node.start + partition.run_jobs(self, state, index, len(rows))

    def assign_leaves(self, state: GrowerState) -> bool:
        n, n_nodes = len(state.finished.leaf_of_row), state.tree.counts[N_FINISHED]
        # Some rows were left out or, in a pruned node, are no longer in order.
        if state.tree.nodes[ROOT].stop < n or state.rules.post_prune:
            if self.is_dense and can_sweep(state.finished.nodes[:n_nodes]):
                return False
            partition_all_rows(self, state)
        # Runs of rows that stay in the cache, unless finding them in each node would cost more.
        parts = max(parts_for(state, 2 * n, 4), min(n // CHUNK_ROWS, n // (64 * n_nodes)))
        run_job(self, state, ASSIGN_LEAVES, ROOT, parts)
        return True

    def perform(self, state: GrowerState, task: Task) -> None:
        node, scratch = state.tree.nodes[task.node], state.scratch
        rows, spare = state.tree.rows[node.start : node.stop], flat(scratch.spare_rows, node.start)
        if task.job == partition.SEPARATE:
            keys = self.bins.column(node.feature)
            run = partition.NOT_A_RUN if node.set_size else (1 - node.missing_left, int64(node.cut))
            partition.separate(state, rows, spare, keys, flat(self.goes_left, 0), run, task)
        elif task.job == partition.JOIN:
            partition.join(state, rows, spare, task)
        elif task.job == ASSIGN_LEAVES:
            assign_part(self.bins, state, task)
        elif task.job == SCAN:
            _scan(self.histograms, state, node, task)
        elif task.job == BY_FEATURE:
            cursors = scratch.cursors[0]
            first, last = part_of(cursors.first_chosen, cursors.last_chosen, task)
            for k in range(first, last):
                f = int64(scratch.chosen[k])
                offer(state, f, _cut_feature(self, state, node, f, task.worker))
        else:
            fill_part(self.bins, self.histograms, state, task)

    def for_worker(self, worker: int) -> Self:
        return self._replace(
            bins=self.bins.with_own_scratch(),
            histograms=self.histograms.for_worker(worker),
            bin_sums=np.asarray(self.bin_sums)[worker:],
            touched=np.asarray(self.touched)[worker:],
            goes_left=np.empty_like(self.goes_left),
        )


@inlined
def _n_bins(finder: HistogramFinder, f: int) -> int:
    return int64(finder.histograms.placed[finder.histograms.place_of[f]].n_bins)


@inlined
def _by_feature(rules: Rules) -> bool:
    """Whether features must be searched one by one, since the best score of a group may not win."""
    return rules.features_by_node or rules.at_random or not rules.features_alike


@routine
def _scan(histograms: Histograms, state: GrowerState, node: GrowingNode, task: Task) -> None:
    on_the_stack = in_fixed_point(histograms, state, node, task.worker)
    fixed, cursors = by_reference(on_the_stack), state.scratch.cursors[0]
    by_feature, placed = _by_feature(state.rules), histograms.placed
    if by_feature:
        start, stop = part_of(cursors.first_chosen, cursors.last_chosen, task)
    else:
        start, stop = part_of(0, histograms.extent[0].n_groups, task)
    for k in range(start, stop):
        first = (
            histograms.place_of[state.scratch.chosen[k]]
            if by_feature
            else histograms.group_starts[k]
        )
        last = first + 1 if by_feature else histograms.group_starts[k + 1]
        if placed[first].kind == LEVELS:
            for place in range(first, last):
                cut_levels(histograms, state, node, fixed, placed[place])
        elif state.rules.at_random and placed[first].kind == CUTS:
            cut_at_random(histograms, state, node, fixed, placed[first])
        else:
            cut_group(histograms, state, node, fixed, first, last)


@routine
def _cut_feature(
    finder: HistogramFinder, state: GrowerState, node: GrowingNode, f: int, worker: int
) -> float:
    """Note a feature's best cut from the node's rows, in float64. Returns its net gain."""
    return best_cut(state, node, f, _sum_feature(finder, state, node, f, worker), worker)


@inlined
def _order_at_the_root(finder: HistogramFinder, state: GrowerState) -> None:
    histograms, root = finder.histograms, state.tree.nodes[ROOT]
    weigh_node(state, ROOT)
    for feature in histograms.placed[: histograms.group_starts[histograms.extent[0].n_groups]]:
        if feature.kind == LEVELS:
            f, order = int64(feature.feature), order_of(histograms, state, feature.feature)
            order[0] = order_levels(state, root, f, _sum_feature(finder, state, root, f, 0), 0) - 1
            for k in range(1, order[0] + 1):
                order[k] = state.scratch.keys[0, k] - 1


@inlined
def _sum_feature(
    finder: HistogramFinder, state: GrowerState, node: GrowingNode, f: int, worker: int
) -> int:
    finder.bins.load_column(f, state.tree.rows[node.start : node.stop])
    column, n_bins = finder.bins.column(f), _n_bins(finder, f)
    bin_sums, touched = flat(finder.bin_sums[worker], 0), flat(finder.touched[worker], 0)
    return totals.from_rows(state, node, column, n_bins, bin_sums, touched, worker)


@inlined
def _lost_in_the_mean(state: GrowerState, node: GrowingNode) -> bool:
    """Whether the best gain is mere rounding, as it is when the node's mean dwarfs its spread.

    With λ > 0 no split of such a node could pay its penalty.
    """
    if state.parameters[0].reg_lambda > 0:
        return False
    scratch, top = state.scratch, 0.0
    for k in range(scratch.n_offered[0]):
        top = max(top, scratch.candidates[scratch.offered[k]].gain)
    g, h = (node.total >> 32) / node.gradient_scale, (node.total & LOW) / node.weight_scale
    rounding = 2 * (node.stop - node.start) / node.gradient_scale  # two units a row
    return top * h < max(1e-8 * g * g, 0.5 * rounding * rounding)
