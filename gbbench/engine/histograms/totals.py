"""One binned feature's running totals, for `best_cut`. Each function returns how many groups."""

from gbbench.engine.growing.rules import count_of
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT, GrowerState, GrowingNode
from gbbench.engine.histograms.layout import LOW, Histograms, lane_cells
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, int64
from gbbench.jit.intrinsics import flat, trailing_zeros
from gbbench.jit.simd import WIDTH


@inlined
def from_histogram(
    histograms: Histograms, state: GrowerState, node: GrowingNode, f: int, worker: int
) -> int:
    """Without counts of rows, the weights' units stand in for them."""
    cells, sums = lane_cells(histograms, node, histograms.lane_of[f]), state.scratch.sums[worker]
    counts, keys = flat(cells, histograms.count_offset), state.scratch.keys[worker]
    g_unit, h_unit = 1 / node.gradient_scale, 1 / node.weight_scale
    m = running = count = 0
    for key in range(histograms.n_bins[f] + 1):
        running += cells[key * WIDTH]
        count += counts[key * WIDTH] & LOW
        sums[GRADIENT, m], sums[WEIGHT, m] = (running >> 32) * g_unit, (running & LOW) * h_unit
        sums[COUNT, m], keys[m] = count, key
        m += (cells[key * WIDTH] != 0) | (key == 0)
    return m


@routine
def from_rows(
    state: GrowerState,
    node: GrowingNode,
    column: Pointer[int],
    n_bins: int,
    bin_sums: Pointer[float],
    touched: Pointer[int],
    worker: int,
) -> int:
    """In float64, at a cost that follows the rows when they are few."""
    rows, sums = state.tree.rows[node.start : node.stop], state.scratch.sums[worker]
    statistics, outputs = flat(state.tree.statistics, 0), flat(state.tree.outputs, 0)
    (n_sums, stride), running, keys = sums.shape, flat(sums, 0), flat(state.scratch.keys[worker], 0)
    several, few, copies = n_sums > GRADIENT + 1, len(rows) < 2 * n_bins, state.rules.copies
    for k in range(len(rows)):
        row = int64(rows[k])
        key = int64(column[row])
        cell = flat(bin_sums, key * n_sums)
        cell[WEIGHT] += statistics[2 * row + 1]
        cell[COUNT] += count_of(copies, row)
        cell[GRADIENT + (int64(outputs[row]) if several else 0)] += statistics[2 * row]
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
            m += bin_sums[key * n_sums + COUNT] > 0
    for row in range(n_sums):
        total = 0.0
        for i in range(m):
            total += bin_sums[keys[i] * n_sums + row]
            running[row * stride + i], bin_sums[keys[i] * n_sums + row] = total, 0.0
    return m
