"""The cut that gains most over all the nodes of a symmetric tree's layer.

The nodes must agree on an order of a category's levels, so the root's serves the whole tree.
"""

import numpy as np

from gbbench.engine.growing.best_split import adopt, allowed_features, best_feature, offer
from gbbench.engine.growing.categories import net_gain
from gbbench.engine.growing.sampling import draw, mix, sample_size
from gbbench.engine.growing.state import ROOT, GrowerState, GrowingNode
from gbbench.engine.histograms.fixed_point import (
    gain_of_score,
    in_fixed_point,
    note_cut,
    score_cuts,
)
from gbbench.engine.histograms.layout import (
    CUTS,
    LEVELS,
    LOW,
    SUBSETS,
    FeatureCells,
    Histograms,
    end_of,
    plane_of,
)
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.references import by_reference

_TIE = 1 - 1e-6


@inlined
def best_for_layer(histograms: Histograms, state: GrowerState, first: int, last: int) -> int:
    """The winning feature, with the place of its cut among its cells as `cut`; or -1."""
    rules, scratch, nodes, gains = (
        state.rules,
        state.scratch,
        state.tree.nodes,
        histograms.layer_gains,
    )
    for at in range(histograms.extent[0].n_cells):
        gains[at] = 0.0
    for index in range(first, last):
        if nodes[index].slot >= 0:
            _add_gains(histograms, state, nodes[index])
    n, scratch.n_offered[0] = allowed_features(state, first), 0
    size = sample_size(rules.colsample_bynode, n)
    draw(rules.features, rules.weighted_features, scratch.chosen[:n], 0, size, nodes[first].seed)
    for f in scratch.chosen[:size]:
        feature, candidate = histograms.placed[histograms.place_of[f]], scratch.candidates[f]
        own, best, least = flat(gains, feature.start), 0, 1 << 31
        seed = mix(nodes[first].seed, 2 + rules.features[f].position)
        for at in range(feature.n_cells):
            if not (rules.at_random and feature.kind == CUTS):
                best = at if own[at] * _TIE > own[best] else best
            elif own[at] > 0 and mix(seed, at) < least:  # each useful cut has the same chance
                best, least = at, mix(seed, at)
        gain = candidate.gain = own[best] if feature.n_cells else 0.0
        candidate.cut, candidate.left_weight, candidate.right_weight = best, np.inf, np.inf
        if feature.kind != CUTS:
            gain = net_gain(state, nodes[ROOT], gain, _n_levels(histograms, state, feature), 0)
        if candidate.gain > rules.gamma * (last - first):
            offer(state, int64(f), gain)
    return best_feature(state, nodes[first])


@inlined
def order_of(histograms: Histograms, state: GrowerState, f: int) -> Pointer[int]:
    """How many of a category's levels are not rare, and then those, in the tree's order."""
    return flat(histograms.level_orders, state.rules.features[f].first_level + f)


@inlined
def _n_levels(histograms: Histograms, state: GrowerState, feature: FeatureCells) -> int:
    is_ordered = feature.kind == LEVELS
    return int64(order_of(histograms, state, feature.feature)[0] if is_ordered else feature.n_bins)


@routine
def _lefts(
    histograms: Histograms, state: GrowerState, node: GrowingNode, feature: FeatureCells
) -> tuple[Pointer[int], int]:
    """The sums that a feature's cuts send left, and the distance from one plane's to the next."""
    if feature.kind != LEVELS:
        return flat(plane_of(histograms, state, node, 0), feature.start), histograms.cells.shape[1]
    order, stride = order_of(histograms, state, feature.feature), histograms.level_cells.shape[1]
    for plane in range(state.rules.n_planes):
        cells, running = flat(plane_of(histograms, state, node, plane), feature.start), 0
        for k in range(order[0]):
            histograms.level_cells[plane, k] = running = running + cells[order[k + 1]]
    return flat(histograms.level_cells, 0), stride


@routine
def _add_gains(histograms: Histograms, state: GrowerState, node: GrowingNode) -> None:
    on_the_stack, placed = in_fixed_point(histograms, state, node, 0), histograms.placed
    fixed, scores, first = by_reference(on_the_stack), flat(histograms.scores, 0), 0
    factor, offset = gain_of_score(state, fixed)
    for group in range(histograms.extent[0].n_groups):
        while first < histograms.group_starts[group + 1]:
            feature, last = placed[first], first + 1
            if feature.kind != LEVELS and state.rules.features_alike:
                last = histograms.group_starts[group + 1]
            n = end_of(placed[last - 1]) - feature.start
            n = _n_levels(histograms, state, feature) if feature.kind == LEVELS else n
            lefts, stride = _lefts(histograms, state, node, feature)
            direction = state.rules.features[feature.feature].direction
            score_cuts(state, node, fixed, lefts, stride, n, direction, scores)
            gains, first = flat(histograms.layer_gains, feature.start), last
            for at in range(n):
                gains[at] += (factor * scores[at] + offset) * (scores[at] > 0)


@inlined
def apply_to_layer(
    histograms: Histograms, state: GrowerState, f: int, first: int, last: int
) -> bool:
    """Give each node of the layer the feature's cut, with its own sums and gain."""
    feature, candidate = histograms.placed[histograms.place_of[f]], state.scratch.candidates[f]
    nodes, at, n_bins, lean = state.tree.nodes, candidate.cut, int64(feature.n_bins), 0.0
    for node in nodes[first:last]:
        if node.slot >= 0:
            left = _lefts(histograms, state, node, feature)[0][at] & LOW
            lean += (2 * left - (node.total & LOW)) / node.weight_scale
    missing_left = at >= n_bins and feature.kind == CUTS if feature.has_missing else lean >= 0
    missing_left &= feature.kind != LEVELS  # its rare levels are on the right
    levels, n = flat(state.scratch.levels, state.rules.features[f].first_level), 0
    for k in range(at + 1 if feature.kind == LEVELS else n_bins * (feature.kind == SUBSETS)):
        levels[n] = order_of(histograms, state, f)[k + 1] if feature.kind == LEVELS else k
        n += feature.kind == LEVELS or ((at + 1) >> k & 1) != missing_left
    fits = True
    for node in nodes[first:last]:
        candidate.left_gradient = candidate.right_gradient = candidate.gain = 0.0
        candidate.left_weight = candidate.right_weight = 0.0
        if node.slot >= 0:
            on_the_stack = in_fixed_point(histograms, state, node, 0)
            lefts, stride = _lefts(histograms, state, node, feature)
            note_cut(state, node, by_reference(on_the_stack), f, flat(lefts, at), stride)
        is_split = candidate.gain > 0 and min(candidate.left_weight, candidate.right_weight) > 0
        candidate.gain, candidate.set_length = candidate.gain if is_split else 0.0, n
        candidate.missing_left, candidate.cut = missing_left, 1 + at % n_bins
        candidate.next_key = candidate.cut + 1 if candidate.cut < n_bins else 0
        fits &= adopt(state, node, f)
    return fits
