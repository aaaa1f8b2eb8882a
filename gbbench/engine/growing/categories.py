"""What keeps rare levels from overfitting, and the order of a category's levels.

docs/algorithms.md gives the reasons. `n_present` is how many levels a node has rows of.
"""

from gbbench.engine.growing.gain import Real
from gbbench.engine.growing.state import COUNT, GRADIENT, ROOT, WEIGHT, GrowerState, GrowingNode
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import bits, flat
from gbbench.trees.sorting import PLACE, SPARE_WORDS, sort, sortable

FEW_LEVELS = 8
RARE_ROWS = 5.0
SMOOTHING_ROWS = 10.0
_HALF = 0.500001  # of a row, and a little more, so that rounding never decides
SMALL_ROWS = RARE_ROWS - _HALF
_LAPLACE, _MOST_LUMPY = 2.0, 4.0  # the lumpiness of that distribution, and the most times it counts


@inlined
def rare_rows(state: GrowerState, f: int, n_present: int) -> float:
    """A level with fewer rows goes with the missing values."""
    if n_present <= FEW_LEVELS:
        return 0.0
    # Where the typical level is small, only the smallest are rare.
    root = state.tree.nodes[ROOT]
    rows = min(RARE_ROWS, max(2.0, 0.5 * root.copies / state.rules.features[f].n_levels))
    # Where a few rows hold most of the gradient, as of a rare class, a mean needs more of them.
    return rows * min(_MOST_LUMPY, max(1.0, root.lumpiness / _LAPLACE)) - _HALF


@inlined
def smoothing_rows(n_present: int) -> float:
    return SMOOTHING_ROWS if n_present > FEW_LEVELS else 1e-9


@inlined
def smoothed_mean(g: Real, h: Real, mean: float, smoothing: float) -> Real:
    """How far a level's mean gradient is from its node's, shrunk as if by more weight there."""
    return (g - mean * h) / (h + smoothing)


@inlined
def net_gain(
    state: GrowerState, node: GrowingNode, gain: float, n_levels: int, n_small: int
) -> float:
    """The gain less what chance explains. Among many levels, a small one counts twice."""
    charged = n_levels - 2 + n_small * (n_levels > FEW_LEVELS)
    # Boosting on would learn many levels by heart. Their means are best shrunk about this far.
    if n_levels > FEW_LEVELS and not state.rules.cart and 2 * gain < node.chance_gain * n_levels:
        return 0.0
    # Otherwise some gain remains, so that the split is still made where no other is on offer.
    return max(gain - node.chance_gain * charged, 1e-9 * gain)


@routine
def order_levels(state: GrowerState, node: GrowingNode, f: int, m: int, worker: int) -> int:
    """Rewrite a category's groups in order of smoothed mean gradient. Returns how many remain."""
    scratch = state.scratch
    (n_sums, stride), keys = scratch.sums[worker].shape, flat(scratch.keys[worker], 0)
    running, own = flat(scratch.sums[worker], 0), flat(scratch.level_sums[worker], 0)
    words = flat(scratch.level_order[worker], 0)
    lead, order = GRADIENT, flat(words, m + SPARE_WORDS)
    # Of several classes, the commonest sets the order, and of several planes the first.
    for row in range(GRADIENT + 1, n_sums if len(state.tree.outputs) else 0):
        if abs(running[row * stride + m - 1]) > abs(running[lead * stride + m - 1]):
            lead = row
    mean, n = running[lead * stride + m - 1] / running[m - 1], 0
    rare, smoothing = (
        rare_rows(state, f, m - 1),
        smoothing_rows(m - 1) * running[m - 1] / node.copies,
    )
    for row in range(n_sums):
        for i in range(1, m):
            own[row * m + i] = running[row * stride + i] - running[row * stride + i - 1]
    for i in range(1, m):
        if own[COUNT * m + i] < rare:
            for row in range(n_sums):
                running[row * stride] += own[row * m + i]
            continue
        level_mean = smoothed_mean(own[lead * m + i], own[WEIGHT * m + i], mean, smoothing)
        words[n] = sortable(bits(level_mean), i, PLACE)
        n += 1
    sort(words, n, order)
    for row in range(n_sums):
        at = row * stride
        for k in range(n):
            running[at + k + 1] = running[at + k] + own[row * m + (order[k] & PLACE)]
    for k in range(n):
        words[k] = keys[order[k] & PLACE]
    for k in range(n):
        keys[k + 1] = words[k]
    return n + 1
