"""Building a node's histogram: from its rows, or from its parent's and its sibling's."""

from typing import Any

from gbbench.engine.growing.parallel import part_of, parts_for, share
from gbbench.engine.histograms.scanning import HEADER, LOW, MAGNITUDE, TOTAL, quantise, scale_for
from gbbench.engine.histograms.storage import add_rows
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import flat, wide
from gbbench.jit.simd import WIDTH

QUANTISE, BY_PANEL, BY_ROWS, SUBTRACT, TAKE_AWAY, N_BUILDING_JOBS = range(6)
# Places in Binned.lanes, and in Binned.counts.
FEATURE, PLACE, BINS = range(3)
N_LANES, N_NUMERIC, N_CELLS, HELPED = range(4)
_FEWEST_UNITS_A_ROW = 8
_CELLS_A_STEP = 5  # whole histograms are subtracted so much faster than single cells


@inlined
def _n_blocks(table: Any) -> Any:
    return (table.counts[N_LANES] + WIDTH - 1) // WIDTH


@inlined
def count_plane(histograms: Any, rules: Any) -> Any:
    """How far beyond a cell its row count is. Without a rule on rows there are no counts."""
    return (histograms.shape[1] - HEADER) // 2 if rules.min_rows > 1 else 0


@inlined
def lane_cells(table: Any, branch: Any, lane: Any) -> Any:
    start = branch.slot * table.histograms.shape[1] + HEADER
    return flat(table.histograms, start + table.block_starts[lane // WIDTH] + lane % WIDTH)


@inlined
def _fill(
    table: Any, rules: Any, histogram: Any, rows: Any, sign: Any, clear: Any, part: Any, parts: Any
) -> None:
    """Add rows to one part of a histogram's panels, or take them away."""
    n_lanes, plane = table.counts[N_LANES], count_plane(table.histograms, rules)
    first, last = part_of(0, (n_lanes + table.panel - 1) // table.panel, part, parts)
    for lane in range(first * table.panel, last * table.panel, table.panel):
        width = min(table.panel, n_lanes - lane)
        lanes = flat(table.lanes, PLACE * table.lanes.shape[1] + lane), width
        for counting in range(2 if plane else 1):
            start = HEADER + counting * plane
            for block in range(lane // WIDTH, (lane + width + WIDTH - 1) // WIDTH if clear else 0):
                cells = flat(histogram, start + table.block_starts[block])
                for at in range((table.lanes[BINS, block] + 1) * WIDTH):
                    cells[at] = 0
            cells = flat(histogram, start + table.block_starts[lane // WIDTH])
            terms = (0, sign) if counting else (sign, 0)
            sums = add_rows(table.bins, cells, lanes, rows, flat(table.quantised, 0), terms)
            if lane == 0 and not counting:
                histogram[TOTAL] = sums[0] + (0 if clear else histogram[TOTAL])
                histogram[MAGNITUDE] = sign * sums[1] + (0 if clear else histogram[MAGNITUDE])


@inlined
def _merge(table: Any, rules: Any, into: Any, other: Any, sign: Any, first: Any, last: Any) -> None:
    plane = count_plane(table.histograms, rules)
    if first == 0:
        into[TOTAL] += sign * other[TOTAL]
        into[MAGNITUDE] += sign * other[MAGNITUDE]
    for block in range(first, last):
        for counting in range(2 if plane else 1):
            start = HEADER + table.block_starts[block] + counting * plane
            target, source = flat(into, start), flat(other, start)
            for at in range((table.lanes[BINS, block] + 1) * WIDTH):
                target[at] += sign * source[at]


@routine
def _build(table: Any, work: Any, index: Any) -> None:
    """Threads share a wide table by panel, and a long one by rows."""
    rules, branch, n_lanes = work.rules[0], work.branches[index], table.counts[N_LANES]
    n_rows, panels = branch.stop - branch.start, (n_lanes + table.panel - 1) // table.panel
    branch.built = True
    steps = (n_rows + 64) * min(n_lanes, table.steps_a_row)
    by_rows = panels < 2 * rules.threads and steps >= 4 * table.counts[N_CELLS]
    parts = parts_for(rules, steps, n_rows if by_rows else panels)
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
def build_finely(table: Any, work: Any, index: Any) -> None:
    """A node's histogram, in finer units if its rows nearly vanish in its parent's."""
    rules, branch, n_cells = work.rules[0], work.branches[index], table.counts[N_CELLS]
    if index == 0 and not branch.built:
        n_all = len(work.statistics)
        share(table, work, QUANTISE, 0, parts_for(rules, 2 * n_all, n_all), 0)
    if not branch.built and branch.sibling >= 0:
        sibling = work.branches[branch.sibling]
        steps = (sibling.stop - sibling.start) * table.counts[N_LANES]
        if steps * _CELLS_A_STEP < n_cells and not table.fixed_lanes:
            share(table, work, TAKE_AWAY, index, 1, 0)
        else:
            _build(table, work, wide(branch.sibling))
            share(table, work, SUBTRACT, index, parts_for(rules, n_cells // 2, _n_blocks(table)), 0)
        branch.built = True
    if not branch.built:
        _build(table, work, index)
    histogram = table.histograms[branch.slot]
    units = min(histogram[MAGNITUDE], histogram[TOTAL] & LOW)
    if units < min(_FEWEST_UNITS_A_ROW * (branch.stop - branch.start), 1 << 26):
        gradient_sum = weight_sum = 0.0
        for k in range(branch.start, branch.stop):
            gradient_sum += abs(work.statistics[work.rows[k], 0])
            weight_sum += work.statistics[work.rows[k], 1]
        scales = scale_for(gradient_sum), scale_for(weight_sum)
        branch.gradient_scale, branch.weight_scale = scales
        for k in range(branch.start, branch.stop):
            row = wide(work.rows[k])
            table.quantised[row] = quantise(flat(work.statistics, 0), row, *scales)
        _build(table, work, index)


@inlined
def build_part(
    table: Any, work: Any, job: Any, branch: Any, part: Any, parts: Any, worker: Any
) -> None:
    histogram = table.histograms[-worker if worker and job == BY_ROWS else branch.slot]
    if job == QUANTISE:
        start, stop = part_of(0, len(work.statistics), part, parts)
        cells, statistics = flat(table.quantised, start), flat(work.statistics, 2 * start)
        scales = branch.gradient_scale, branch.weight_scale
        for row in range(stop - start):
            cells[row] = quantise(statistics, row, *scales)
        return
    source = work.branches[branch.sibling] if job in (SUBTRACT, TAKE_AWAY) else branch
    if job == SUBTRACT:
        first, last = part_of(0, _n_blocks(table), part, parts)
        _merge(table, work.rules[0], histogram, table.histograms[source.slot], -1, first, last)
        return
    start, stop = source.start, source.stop
    sign, clear = (-1, False) if job == TAKE_AWAY else (1, True)
    if job == BY_ROWS:
        start, stop = part_of(start, stop, part, parts)
        clear, table.counts[HELPED + worker] = table.counts[HELPED + worker] == 0, 1
        part, parts = 0, 1
    _fill(table, work.rules[0], histogram, work.rows[start:stop], sign, clear, part, parts)
