"""A category's best cut in a filled histogram, found without sorting its levels.

Each lane of a vector holds one bound on the levels' means, and adds up the levels within it.
A histogram holds no counts, so a level's rows are told from its weight, and what one of its rows
weighed on average at the root.
"""

from gbbench.engine.growing.best_split import offer
from gbbench.engine.growing.categories import (
    FEW_LEVELS,
    SMALL_ROWS,
    net_gain,
    rare_rows,
    smoothed_mean,
    smoothing_rows,
)
from gbbench.engine.growing.rules import count_of
from gbbench.engine.growing.state import N_FEATURES, ROOT, GrowerState, GrowingNode
from gbbench.engine.histograms.fixed_point import (
    TIE,
    FixedPointNode,
    first_reaching,
    largest_of,
    note_cut,
    score_cuts,
)
from gbbench.engine.histograms.layout import LEVELS, LOW, FeatureCells, Histograms, plane_of
from gbbench.engine.histograms.storage import Bins
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, float32, int32, int64
from gbbench.jit.intrinsics import count_ones, flat, trailing_zeros
from gbbench.jit.simd import (
    WIDTH,
    as_bits,
    first_lanes,
    load,
    load_halves,
    repeat,
    store,
    to_float,
    where,
)

# Up to so many levels, each one's mean is a bound. For more, an even grid is tried and refined.
EVERY_BOUND = 64
SPARE_CELLS = 2 * EVERY_BOUND + 3 * WIDTH  # that the scratch arrays need beyond the levels
_REST = SPARE_CELLS - WIDTH - 1  # in those: the cuts' cells, then this one, then the kept levels'


@routine
def weigh_levels(bins: Bins, histograms: Histograms, state: GrowerState) -> None:
    """Note what a row of each level weighs at the root, in categories that can have rare ones."""
    tree, root, counts = state.tree, state.tree.nodes[ROOT], flat(histograms.level_rows, 1)
    is_whole = root.stop == len(tree.rows) and state.tree.counts[N_FEATURES] == len(
        histograms.features
    )
    for k in range(histograms.group_starts[histograms.extent[0].n_groups]):
        feature = histograms.placed[k]
        f, n_levels = int64(feature.feature), int64(feature.n_bins)
        if feature.kind != LEVELS or n_levels <= FEW_LEVELS:
            continue
        first = state.rules.features[f].first_level
        if not (is_whole and histograms.extent[0].counted):
            keys, before = bins.column(f), counts[first - 1]
            for level in range(n_levels):
                counts[first + level] = 0.0
            for row in tree.rows[: root.stop]:
                counts[first + int64(keys[row]) - 1] += count_of(state.rules.copies, row)
            counts[first - 1] = before  # the missing values fell there
        cells, weights = (
            flat(plane_of(histograms, state, root, 0), feature.start),
            flat(histograms.row_weights, first),
        )
        for level in range(n_levels):
            weights[level] = float32(int32(cells[level])) / max(float32(1), counts[first + level])
    histograms.extent[0].counted = is_whole


@routine
def cut_levels(
    histograms: Histograms,
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    feature: FeatureCells,
) -> None:
    worker, n_planes, stride = fixed.worker, state.rules.n_planes, histograms.level_cells.shape[1]
    f, n_levels, a_row = int64(feature.feature), int64(feature.n_bins), fixed.h / node.copies
    cells, keys = (
        flat(plane_of(histograms, state, node, 0), feature.start),
        flat(state.scratch.keys[worker], 0),
    )
    lefts, scores = (
        flat(histograms.level_cells[worker * n_planes], 0),
        flat(histograms.scores[worker], 0),
    )
    grid, kept = flat(histograms.level_means[worker], 0), flat(lefts, _REST + 1)
    n_present, means = 0, flat(grid, WIDTH)
    for at in range(0, n_levels if n_levels > FEW_LEVELS else 0, WIDTH):
        n_present += count_ones(
            as_bits((load_halves(cells, at)[1] > 0) & first_lanes(n_levels - at))
        )
        if n_present > FEW_LEVELS:
            break
    row_weights = flat(histograms.row_weights, state.rules.features[f].first_level)
    node_unit = node.weight_scale / state.tree.nodes[ROOT].weight_scale
    rare = float32(rare_rows(state, f, n_present) * node_unit)
    m, rest = 0, node.total  # the rest are missing or rare
    for at in range(0, n_levels, WIDTH):
        weights = to_float(load_halves(cells, at)[1])
        heavy = as_bits((weights > load(row_weights, at) * rare) & first_lanes(n_levels - at))
        while heavy:
            level, heavy = at + trailing_zeros(heavy), heavy & (heavy - 1)
            keys[m], kept[m], rest, m = level, cells[level], rest - cells[level], m + 1
    if m + (rest != 0) < 2:
        return

    lefts[_REST] = rest
    for plane in range(1, n_planes):
        own, source = flat(kept, plane * stride), flat(cells, plane * fixed.total_stride)
        others = fixed.totals[plane * fixed.total_stride]
        for k in range(m):
            own[k], others = source[keys[k]], others - source[keys[k]]
        lefts[plane * stride + _REST] = others

    mean, smoothing = (
        float32(fixed.g / fixed.h),
        float32(smoothing_rows(n_present) * a_row),
    )
    for at in range(0, m, WIDTH):
        g, h = load_halves(kept, at)
        store(means, at, smoothed_mean(to_float(g), to_float(h), mean, smoothing))
    n_bounds, bounds, bound, step, best = m, means, float32(0), float32(0), 0
    if m > EVERY_BOUND:
        n_bounds, bounds, bound = WIDTH, grid, largest_of(means, m, float32(1))
        step = (bound + largest_of(means, m, float32(-1))) / float32(WIDTH)
    for refined in range(1 + (m > EVERY_BOUND)):
        for j in range(WIDTH if m > EVERY_BOUND else 0):
            grid[j] = bound + step * ((j - 7) / 8 if refined else j + 1.0 - WIDTH)
        for plane in range(n_planes):
            _sum_within(bounds, n_bounds, means, m, flat(lefts, plane * stride))
        n_cuts = 2 * n_bounds if rest else n_bounds
        top = score_cuts(state, node, fixed, lefts, stride, n_cuts, 0.0, scores)
        if top == 0:
            return
        best = first_reaching(scores, 0, n_cuts, top * TIE)
        bound = bounds[best - n_bounds if best >= n_bounds else best]

    candidate = note_cut(state, node, fixed, f, flat(lefts, best), stride)
    if rest:
        candidate.missing_left = best >= n_bounds
    levels, n, n_small = flat(state.scratch.levels, state.rules.features[f].first_level), 0, 0
    for k in range(m):
        levels[n] = keys[k]
        n += (means[k] > bound) == candidate.missing_left
        n_small += (kept[k] & LOW) < SMALL_ROWS * node_unit * row_weights[keys[k]]
    candidate.set_length = n
    offer(state, f, net_gain(state, node, candidate.gain, m, n_small))


@inlined
def _sum_within(
    bounds: Pointer[float], n_bounds: int, means: Pointer[float], m: int, lefts: Pointer[int]
) -> None:
    """The levels within each bound, and then the same with the rest."""
    rest, kept = lefts[_REST], flat(lefts, _REST + 1)
    for at in range(0, n_bounds, WIDTH):
        ours, left = load(bounds, at), repeat(0)
        for k in range(m):
            left = where(ours >= means[k], left + kept[k], left)
        store(lefts, at, left)
    for at in range(n_bounds if rest else 0):
        lefts[n_bounds + at] = lefts[at] + rest
