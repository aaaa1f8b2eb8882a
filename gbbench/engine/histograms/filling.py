"""Filling a node's histogram: from its rows, or from its parent's and its sibling's."""

from gbbench.engine.growing.parallel import WHOLE, part_of, parts_for, run_job
from gbbench.engine.growing.partition import JOIN
from gbbench.engine.growing.split_finder import SplitFinder, Task
from gbbench.engine.growing.state import ROOT, GrowerState, GrowingNode
from gbbench.engine.histograms.layout import (
    LEVELS,
    LOW,
    MAGNITUDE,
    SUBSETS,
    TOTAL,
    FeatureCells,
    Histograms,
    end_of,
    plane_of,
    quantise,
    set_scales,
)
from gbbench.engine.histograms.storage import Bins
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH, lane, load, repeat, running_sum, store

QUANTISE, BY_COLUMNS, BY_ROWS, MERGE, CUMULATE, NEXT_JOB = range(JOIN + 1, JOIN + 7)
_FEWEST_UNITS_A_ROW = 8
_STEPS_TO_MERGE = 4  # a cell: with fewer, a buffer for each thread costs more than it saves
_FEW_ROWS = 512
_FEW_BINS = 6  # are summed sooner one by one than as a vector


@inlined
def fill(
    finder: SplitFinder, bins: Bins, histograms: Histograms, state: GrowerState, index: int
) -> None:
    """A node's histogram, in finer units if its rows nearly vanish in its parent's."""
    tree, node = state.tree, state.tree.nodes[index]
    if index == ROOT:
        n_all = len(tree.statistics)
        run_job(finder, state, QUANTISE, index, parts_for(state, 2 * n_all, n_all))
    if not node.filled:
        _fill_from_rows(finder, bins, histograms, state, index)
    rows = tree.rows[node.start : node.stop]
    if min(node.magnitude, node.total & LOW) < min(_FEWEST_UNITS_A_ROW * len(rows), 1 << 26):
        statistics, gradient_sum, weight_sum = flat(tree.statistics, 0), 0.0, 0.0
        for first in range(0, len(tree.statistics), len(tree.rows)):
            plane_sum = weight_sum = 0.0
            for row in rows:
                plane_sum += abs(statistics[2 * (first + int64(row))])
                weight_sum += statistics[2 * int64(row) + 1]
            gradient_sum = max(gradient_sum, plane_sum)
        set_scales(node, gradient_sum, weight_sum)
        for first in range(0, len(tree.statistics), len(tree.rows)):
            for row in rows:
                at = first + int64(row)
                histograms.quantised[at] = quantise(
                    statistics, at, node.gradient_scale, node.weight_scale
                )
        node.sibling = -1
        _fill_from_rows(finder, bins, histograms, state, index)
    if state.rules.min_rows > 1:
        _bound_weights(histograms, state, index)


@inlined
def _bound_weights(histograms: Histograms, state: GrowerState, index: int) -> None:
    """A parent's bounds hold too. Closer ones repay a pass over the rows only in a small node."""
    node, parent = state.tree.nodes[index], state.tree.nodes[max(state.tree.nodes[index].parent, 0)]
    is_close_enough = parent.lightest == parent.heaviest or node.stop - node.start > _FEW_ROWS
    if index != ROOT and parent.weight_scale == node.weight_scale and is_close_enough:
        node.lightest, node.heaviest = parent.lightest, parent.heaviest
        return
    rows, quantised = flat(state.tree.rows, 0), flat(histograms.quantised, 0)
    lightest, heaviest = LOW, 0
    for k in range(node.start, node.stop):
        weight = quantised[int64(rows[k])] & LOW
        lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    node.lightest, node.heaviest = lightest, heaviest


@inlined
def _summed(state: GrowerState, index: int) -> GrowingNode:
    """The node whose rows are added up: a node that holds its parent's histogram takes its
    sibling's away."""
    sibling = state.tree.nodes[index].sibling
    return state.tree.nodes[index if sibling < 0 else int64(sibling)]


@routine
def _fill_from_rows(
    finder: SplitFinder, bins: Bins, histograms: Histograms, state: GrowerState, index: int
) -> None:
    """Threads share a wide table by columns, and a long one by rows."""
    node, summed, extent = state.tree.nodes[index], _summed(state, index), histograms.extent[0]
    n_rows, threads, buffer = (
        summed.stop - summed.start,
        state.scratch.threads,
        histograms.buffers[0],
    )
    n_columns, steps = bins.n_used[0], (n_rows + 64) * bins.steps_a_row()
    by_rows = n_columns < 128 * threads and steps >= _STEPS_TO_MERGE * len(buffer)
    parts = parts_for(state, steps, n_rows if by_rows else (n_columns + 3) // 4)
    summed.magnitude = 0
    for plane in range(state.rules.n_planes):
        state.scratch.cursors[0].plane = plane
        if by_rows and parts > 1:
            for worker in range(threads):
                histograms.took_rows[worker] = 0
            run_job(finder, state, BY_ROWS, index, parts)
            run_job(finder, state, MERGE, index, parts_for(state, threads * len(buffer), threads))
        else:
            run_job(finder, state, BY_COLUMNS, index, parts)
        bins.unbundle(flat(buffer, 0))
        plane_of(histograms, state, summed, plane)[TOTAL] = buffer[TOTAL]
        if node.sibling >= 0:
            plane_of(histograms, state, node, plane)[TOTAL] -= buffer[TOTAL]
        summed.magnitude += buffer[MAGNITUDE]
        run_job(
            finder, state, CUMULATE, index, parts_for(state, 2 * extent.n_cells, extent.n_groups)
        )
    node.filled = summed.filled = True
    summed.total = plane_of(histograms, state, summed, 0)[TOTAL]
    if node.sibling >= 0:
        parent = state.tree.nodes[node.parent]
        node.total, node.magnitude = (
            parent.total - summed.total,
            parent.magnitude - summed.magnitude,
        )


@inlined
def fill_part(bins: Bins, histograms: Histograms, state: GrowerState, task: Task) -> None:
    tree, node, job = state.tree, _summed(state, task.node), task.job
    if job == QUANTISE:
        start, stop = part_of(0, len(tree.statistics), task)
        cells, statistics = flat(histograms.quantised, start), flat(tree.statistics, 2 * start)
        gradient_scale, weight_scale = node.gradient_scale, node.weight_scale
        for row in range(stop - start):
            cells[row] = quantise(statistics, row, gradient_scale, weight_scale)
    elif job == MERGE:
        _merge_buffers(histograms, state.scratch.threads, task)
    elif job == CUMULATE:
        _write_histogram(histograms, state, node, tree.nodes[task.node], task)
    else:
        start, stop, columns, worker, is_first = node.start, node.stop, task, 0, True
        if job == BY_ROWS:
            (start, stop), columns, worker = part_of(start, stop, task), WHOLE, task.worker
            is_first, histograms.took_rows[worker] = histograms.took_rows[worker] == 0, 1
        buffer, (first, last) = histograms.buffers[worker], part_of(0, bins.n_used[0], columns)
        quantised = flat(histograms.quantised, state.scratch.cursors[0].plane * len(tree.rows))
        rows = tree.rows[start:stop]
        total, magnitude = bins.add_rows(flat(buffer, 0), first, last, rows, quantised, is_first)
        if columns.part == 0:
            buffer[TOTAL] = total + (0 if is_first else buffer[TOTAL])
            buffer[MAGNITUDE] = magnitude + (0 if is_first else buffer[MAGNITUDE])


@inlined
def _merge_buffers(histograms: Histograms, threads: int, task: Task) -> None:
    first, last = part_of(0, histograms.buffers.shape[1], task)
    target, kept = flat(histograms.buffers[0], first), histograms.took_rows[0]
    for worker in range(1, threads):
        source = flat(histograms.buffers[worker], first)
        for at in range(last - first if histograms.took_rows[worker] else 0):
            target[at] = (target[at] & -kept) + source[at]
        kept |= histograms.took_rows[worker]


@inlined
def _write_histogram(
    histograms: Histograms, state: GrowerState, summed: GrowingNode, node: GrowingNode, task: Task
) -> None:
    """Some groups of the summed node's histogram, from the buffer, and of its sibling's."""
    placed, group_starts, buffer = histograms.placed, histograms.group_starts, histograms.buffers[0]
    plane, total = state.scratch.cursors[0].plane, buffer[TOTAL]
    cells, parents = (
        plane_of(histograms, state, summed, plane),
        plane_of(histograms, state, node, plane),
    )
    first, last = part_of(0, histograms.extent[0].n_groups, task)
    for group in range(first, last):
        for k in range(group_starts[group], group_starts[group + 1]):
            feature = placed[k]
            _cumulate(feature, flat(buffer, feature.source), flat(cells, feature.start), total)
        if node.sibling >= 0:
            start, stop = (
                placed[group_starts[group]].start,
                end_of(placed[group_starts[group + 1] - 1]),
            )
            for at in range(start, stop, WIDTH):
                store(parents, at, load(parents, at) - load(cells, at))


@inlined
def _cumulate(feature: FeatureCells, bins: Pointer[int], cells: Pointer[int], total: int) -> None:
    n_bins, running = int64(feature.n_bins), 0
    if feature.zero_bin == 0 and feature.n_cells == 1 and n_bins == 2:  # as most sparse ones are
        cells[0] = total - bins[1]
        return
    if feature.zero_bin >= 0:  # it holds what the others do not
        rest = total
        for b in range(n_bins + feature.has_missing):
            rest -= bins[b]
        bins[feature.zero_bin] += rest
    if feature.kind == SUBSETS:  # subset s, a bit for each level, is at s - 1
        for b in range(n_bins + feature.has_missing - 1):
            level, alone = bins[b], (1 << b) - 1
            cells[alone] = level
            for subset in range(alone):
                cells[alone + 1 + subset] = cells[subset] + level
        return
    if feature.kind == LEVELS:
        for b in range(0, n_bins, WIDTH):
            store(cells, b, load(bins, b))
        return
    if n_bins <= _FEW_BINS:
        for b in range(n_bins):
            cells[b] = running = running + bins[b]
    else:
        sums = repeat(0)
        for b in range(0, n_bins, WIDTH):
            sums = running_sum(load(bins, b)) + repeat(lane(sums, WIDTH - 1))
            store(cells, b, sums)
    if feature.has_missing:
        missing = total - cells[n_bins - 1]
        for b in range(0, n_bins - 1, WIDTH):
            store(cells, n_bins + b, load(cells, b) + missing)
