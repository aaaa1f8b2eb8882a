"""Split finding on a table of bins.

Most nodes use the fixed-point histograms. What they cannot hold is summed in float64, one feature
at a time: features with too many bins, several outputs, other criteria, and gradients that 31 bits
cannot tell apart.
"""

from typing import NamedTuple, Self

import numpy as np

from gbbench.engine.growing import partition
from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.parallel import part_of, parts_for, run_job
from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import N_FINISHED, ROOT, GrowerState, GrowingNode
from gbbench.engine.histograms import layout, totals
from gbbench.engine.histograms.filling import NEXT_JOB, fill, fill_part
from gbbench.engine.histograms.layout import LOW, TOTAL, Histograms
from gbbench.engine.histograms.leaf_of_row import assign_part, partition_all_rows
from gbbench.engine.histograms.scanning import scan
from gbbench.engine.histograms.storage import Bins
from gbbench.jit import inlined
from gbbench.jit.arrays import Array, Array2D, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH
from gbbench.threads import CHUNK_ROWS
from gbbench.trees.routing import can_sweep

SCAN, BY_FEATURE, ASSIGN_LEAVES = range(NEXT_JOB, NEXT_JOB + 3)


class HistogramFinder(NamedTuple):
    bins: Bins
    histograms: Histograms
    n_slots: int
    thresholds: Array[float]  # above each bin, feature after feature
    threshold_starts: Array[int]
    # Scratch.
    bin_sums: Array2D[float]  # by worker: bins x sums in float64, zero between uses
    touched: Array2D[int]  # by worker: a bit for each of those bins
    goes_left: Array[int]  # by bin

    def start_tree(self, state: GrowerState) -> None:
        parameters = state.parameters[0]
        layout.set_scales(state.tree.nodes[ROOT], parameters.gradient_sum, parameters.weight_sum)
        layout.assign_lanes(self.histograms, state)

    def sum_node(self, state: GrowerState, index: int) -> None:
        node, histograms = state.tree.nodes[index], self.histograms
        # Under a large max_bin, clearing a small node's histogram costs more than summing its rows.
        node.float_sums |= histograms.extent[0].n_lanes == 0 or (
            not histograms.fixed_lanes
            and histograms.block_starts[1] // WIDTH > max(256, 64 * (node.stop - node.start))
        )
        if not node.float_sums:
            fill(self, histograms, state, index)

    def find_cuts(self, state: GrowerState, index: int) -> None:
        node, extent = state.tree.nodes[index], self.histograms.extent[0]
        cursors = state.scratch.cursors[0]
        if not node.float_sums:
            blocks = layout.blocks_for(extent.n_numeric)
            steps = self.histograms.block_starts[blocks] + 32 * extent.n_numeric
            run_job(self, state, SCAN, index, parts_for(state, steps, blocks))
            node.float_sums = _lost_in_the_mean(self.histograms, state, node)
        n_chosen = cursors.last_chosen - cursors.first_chosen
        n_features = state.parameters[0].n_features
        if node.float_sums or extent.n_numeric < n_features:
            from_rows = n_chosen if node.float_sums else n_features - extent.n_lanes
            steps = 4 * (node.stop - node.start) * from_rows + 1000 * n_chosen
            run_job(self, state, BY_FEATURE, index, parts_for(state, steps, n_chosen))

    def set_threshold(self, state: GrowerState, index: int) -> None:
        """Cut in the middle of the empty bins between the two sides."""
        node = state.tree.nodes[index]
        lane, n_bins = self.histograms.lane_of[node.feature], self.histograms.n_bins[node.feature]
        if lane >= 0 and not node.float_sums:
            cells, key = layout.lane_cells(self.histograms, node, lane), int64(node.cut) + 1
            while key <= n_bins and cells[key * WIDTH] == 0:
                key += 1
            node.next_key = key if key <= n_bins else 0
        node.cut = (node.cut + node.next_key - 1) // 2 if node.next_key else n_bins
        node.threshold = self.thresholds[self.threshold_starts[node.feature] + node.cut - 1]

    def partition(self, state: GrowerState, index: int) -> int:
        node, goes_left = state.tree.nodes[index], flat(self.goes_left, 0)
        n_keys, cut = self.histograms.n_bins[node.feature] + 1, node.cut
        for key in range(n_keys):
            goes_left[key] = key <= cut
        for key in range(n_keys if node.set_size else 1):
            goes_left[key] = partition.key_goes_left(node, flat(state.tree.sets, 0), key)
        rows = state.tree.rows[node.start : node.stop]
        self.bins.load_column(node.feature, rows)
        return node.start + partition.run_jobs(self, state, index, len(rows))

    def assign_leaves(self, state: GrowerState) -> bool:
        n, n_nodes = len(state.finished.leaf_of_row), state.tree.counts[N_FINISHED]
        # Some rows were left out or, in a pruned node, are no longer in order.
        if state.tree.nodes[ROOT].stop < n or state.rules.post_prune:
            if not self.histograms.fixed_lanes and can_sweep(state.finished.nodes[:n_nodes]):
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
            partition.separate(state, rows, spare, keys, flat(self.goes_left, 0), task)
        elif task.job == partition.JOIN:
            partition.join(state, rows, spare, task)
        elif task.job == ASSIGN_LEAVES:
            assign_part(self.bins, state, task)
        elif task.job == SCAN:
            scan(self.histograms, state, task)
        elif task.job == BY_FEATURE:
            cursors = scratch.cursors[0]
            first, last = part_of(cursors.first_chosen, cursors.last_chosen, task)
            for k in range(first, last):
                _cut_feature(self, state, node, int64(scratch.chosen[k]), task.worker)
        else:
            fill_part(self.bins, self.histograms, state, task)

    def for_worker(self, worker: int) -> Self:
        return self._replace(
            bins=self.bins.with_own_scratch(),
            bin_sums=np.asarray(self.bin_sums)[worker:],
            touched=np.asarray(self.touched)[worker:],
            goes_left=np.empty_like(self.goes_left),
        )


@inlined
def _cut_feature(
    finder: HistogramFinder, state: GrowerState, node: GrowingNode, f: int, worker: int
) -> None:
    """Find the best cut of a feature that the scan leaves out."""
    histograms = finder.histograms
    if node.float_sums or histograms.lane_of[f] < 0:
        column, n_bins = finder.bins.column(f), histograms.n_bins[f]
        bin_sums, touched = flat(finder.bin_sums[worker], 0), flat(finder.touched[worker], 0)
        m = totals.from_rows(state, node, column, n_bins, bin_sums, touched, worker)
    elif state.rules.features[f].n_levels:
        m = totals.from_histogram(histograms, state, node, f, worker)
    else:
        return
    state.scratch.net_gains[f] = best_cut(state, node, f, m, worker)


@inlined
def _lost_in_the_mean(histograms: Histograms, state: GrowerState, node: GrowingNode) -> bool:
    """Whether the best gain is mere rounding, as it is when the node's mean dwarfs its spread.

    With λ > 0 no split of such a node could pay its penalty.
    """
    if state.parameters[0].reg_lambda > 0 or histograms.extent[0].n_numeric == 0:
        return False
    total, top = histograms.cells[node.slot, TOTAL], 0.0
    for lane in range(histograms.extent[0].n_numeric):
        top = max(top, state.scratch.net_gains[histograms.lane_features[lane]])
    g, h = (total >> 32) / node.gradient_scale, (total & LOW) / node.weight_scale
    rounding = 2 * (node.stop - node.start) / node.gradient_scale  # two units a row
    return top * h < max(1e-8 * g * g, 0.5 * rounding * rounding)
