"""One binned feature's running totals, for `best_cut`."""

from gbbench.engine.growing.rules import count_of
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT, GrowerState, GrowingNode
from gbbench.jit import routine
from gbbench.jit.arrays import Pointer, int64
from gbbench.jit.intrinsics import flat, trailing_zeros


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
    """In float64, at a cost that follows the rows when they are few. Returns how many groups."""
    rows, sums = state.tree.rows[node.start : node.stop], state.scratch.sums[worker]
    statistics, outputs = flat(state.tree.statistics, 0), flat(state.tree.outputs, 0)
    (n_sums, stride), running, keys = sums.shape, flat(sums, 0), flat(state.scratch.keys[worker], 0)
    several, few, copies = len(state.tree.outputs) > 0, len(rows) < 2 * n_bins, state.rules.copies
    for k in range(len(rows)):
        row = int64(rows[k])
        key = int64(column[row])
        cell = flat(bin_sums, key * n_sums)
        cell[WEIGHT] += statistics[2 * row + 1]
        cell[COUNT] += count_of(copies, row)
        cell[GRADIENT + (int64(outputs[row]) if several else 0)] += statistics[2 * row]
        if few:
            touched[key >> 5] |= 1 << (key & 31)
    for plane in range(1, state.rules.n_planes):
        gradients = flat(statistics, 2 * plane * len(state.tree.rows))
        for row in rows:
            bin_sums[int64(column[row]) * n_sums + GRADIENT + plane] += gradients[2 * int64(row)]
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
