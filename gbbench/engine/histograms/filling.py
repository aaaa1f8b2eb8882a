"""Filling a node's histogram: from its rows, or from its parent's and its sibling's."""

from gbbench.engine.growing.parallel import WHOLE, part_of, parts_for, run_job
from gbbench.engine.growing.partition import JOIN
from gbbench.engine.growing.split_finder import SplitFinder, Task
from gbbench.engine.growing.state import ROOT, GrowerState
from gbbench.engine.histograms.layout import (
    HEADER,
    LOW,
    MAGNITUDE,
    TOTAL,
    Histograms,
    blocks_for,
    quantise,
    set_scales,
)
from gbbench.engine.histograms.storage import Bins
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Array, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH

QUANTISE, BY_PANEL, BY_ROWS, SUBTRACT, TAKE_ROWS_AWAY, NEXT_JOB = range(JOIN + 1, JOIN + 7)
_FEWEST_UNITS_A_ROW = 8
_CELLS_A_STEP = 5  # whole histograms are subtracted so much faster than single cells


@inlined
def fill(finder: SplitFinder, histograms: Histograms, state: GrowerState, index: int) -> None:
    """A node's histogram, in finer units if its rows nearly vanish in its parent's."""
    tree, node, extent = state.tree, state.tree.nodes[index], histograms.extent[0]
    if index == ROOT:
        n_all = len(tree.statistics)
        run_job(finder, state, QUANTISE, index, parts_for(state, 2 * n_all, n_all))
    if not node.filled and node.sibling >= 0:
        sibling = tree.nodes[node.sibling]
        steps = (sibling.stop - sibling.start) * extent.n_lanes
        if steps * _CELLS_A_STEP < extent.n_cells and not histograms.fixed_lanes:
            run_job(finder, state, TAKE_ROWS_AWAY, index, 1)
        else:
            _fill_from_rows(finder, histograms, state, int64(node.sibling))
            parts = parts_for(state, extent.n_cells // 2, blocks_for(extent.n_lanes))
            run_job(finder, state, SUBTRACT, index, parts)
        node.filled = True
    if not node.filled:
        _fill_from_rows(finder, histograms, state, index)
    histogram, rows = histograms.cells[node.slot], tree.rows[node.start : node.stop]
    units = min(histogram[MAGNITUDE], histogram[TOTAL] & LOW)
    if units < min(_FEWEST_UNITS_A_ROW * len(rows), 1 << 26):
        statistics, gradient_sum, weight_sum = flat(tree.statistics, 0), 0.0, 0.0
        for row in rows:
            gradient_sum += abs(statistics[2 * int64(row)])
            weight_sum += statistics[2 * int64(row) + 1]
        set_scales(node, gradient_sum, weight_sum)
        for row in rows:
            cell = quantise(statistics, int64(row), node.gradient_scale, node.weight_scale)
            histograms.quantised[row] = cell
        _fill_from_rows(finder, histograms, state, index)


@routine
def _fill_from_rows(
    finder: SplitFinder, histograms: Histograms, state: GrowerState, index: int
) -> None:
    """Threads share a wide table by panel, and a long one by rows."""
    node, n_lanes = state.tree.nodes[index], histograms.extent[0].n_lanes
    n_rows, panels = node.stop - node.start, (n_lanes + histograms.panel - 1) // histograms.panel
    node.filled, threads, took_rows = True, state.scratch.threads, histograms.took_rows
    steps = (n_rows + 64) * min(n_lanes, histograms.steps_a_row)
    by_rows = panels < 2 * threads and steps >= 4 * histograms.extent[0].n_cells
    parts = parts_for(state, steps, n_rows if by_rows else panels)
    if not by_rows or parts == 1:
        run_job(finder, state, BY_PANEL, index, parts)
        return
    histogram = histograms.cells[node.slot]
    for worker in range(threads):
        took_rows[worker] = 0
    run_job(finder, state, BY_ROWS, index, parts)
    if not took_rows[0]:  # the helpers took every part
        for at in range(len(histogram)):
            histogram[at] = 0
    for worker in range(1, threads):
        if took_rows[worker]:
            _merge(histograms, histogram, histograms.cells[-worker], 1, WHOLE)


@inlined
def fill_part(bins: Bins, histograms: Histograms, state: GrowerState, task: Task) -> None:
    tree, node, job, worker = state.tree, state.tree.nodes[task.node], task.job, task.worker
    if job == QUANTISE:
        start, stop = part_of(0, len(tree.statistics), task)
        cells, statistics = flat(histograms.quantised, start), flat(tree.statistics, 2 * start)
        gradient_scale, weight_scale = node.gradient_scale, node.weight_scale
        for row in range(stop - start):
            cells[row] = quantise(statistics, row, gradient_scale, weight_scale)
        return
    histogram = histograms.cells[-worker if worker and job == BY_ROWS else node.slot]
    source = tree.nodes[node.sibling] if job in (SUBTRACT, TAKE_ROWS_AWAY) else node
    if job == SUBTRACT:
        _merge(histograms, histogram, histograms.cells[source.slot], -1, task)
        return
    start, stop, panels = source.start, source.stop, task
    sign, clear = (-1, False) if job == TAKE_ROWS_AWAY else (1, True)
    if job == BY_ROWS:
        (start, stop), panels = part_of(start, stop, task), WHOLE
        clear, histograms.took_rows[worker] = histograms.took_rows[worker] == 0, 1
    rows, n_lanes, panel = tree.rows[start:stop], histograms.extent[0].n_lanes, histograms.panel
    first, last = part_of(0, (n_lanes + panel - 1) // panel, panels)
    for lane in range(first * panel, last * panel, panel):
        end = min(lane + panel, n_lanes)
        for counting in range(2 if histograms.count_offset else 1):
            blocks = flat(histogram, HEADER + counting * histograms.count_offset)
            for block in range(lane // WIDTH, blocks_for(end) if clear else 0):
                cells = flat(blocks, histograms.block_starts[block])
                for at in range((histograms.block_bins[block] + 1) * WIDTH):
                    cells[at] = 0
            cells = flat(blocks, histograms.block_starts[lane // WIDTH])
            places, quantised = histograms.lane_places[lane:end], flat(histograms.quantised, 0)
            terms = (0, sign) if counting else (sign, 0)
            total, magnitude = bins.add_rows(cells, places, rows, quantised, terms)
            if lane == 0 and not counting:
                histogram[TOTAL] = total + (0 if clear else histogram[TOTAL])
                histogram[MAGNITUDE] = sign * magnitude + (0 if clear else histogram[MAGNITUDE])


@inlined
def _merge(
    histograms: Histograms, into: Array[int], other: Array[int], sign: int, task: Task
) -> None:
    """Add one part of another histogram's blocks, or subtract it."""
    first, last = part_of(0, blocks_for(histograms.extent[0].n_lanes), task)
    if first == 0:
        into[TOTAL] += sign * other[TOTAL]
        into[MAGNITUDE] += sign * other[MAGNITUDE]
    for block in range(first, last):
        for counting in range(2 if histograms.count_offset else 1):
            start = HEADER + histograms.block_starts[block] + counting * histograms.count_offset
            target, source = flat(into, start), flat(other, start)
            for at in range((histograms.block_bins[block] + 1) * WIDTH):
                target[at] += sign * source[at]
