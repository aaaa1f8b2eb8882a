"""The best cuts of numbers and small categories in a filled histogram."""

from gbbench.engine.growing.best_split import gains_enough, least_gain, offer
from gbbench.engine.growing.categories import net_gain
from gbbench.engine.growing.sampling import mix
from gbbench.engine.growing.state import Candidate, GrowerState, GrowingNode
from gbbench.engine.histograms.fixed_point import (
    TIE,
    UNCOUNTED,
    FixedPointNode,
    first_reaching,
    largest_of,
    note_cut,
    score_cuts,
)
from gbbench.engine.histograms.layout import CUTS, LOW, FeatureCells, Histograms, end_of, plane_of
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, float32, int64
from gbbench.jit.intrinsics import flat

_NEAR = float32(1 - 1e-4)  # features that score so nearly the best have their gains compared


@inlined
def cut_group(
    histograms: Histograms,
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    first: int,
    last: int,
) -> None:
    """Offer some neighbouring features' best cuts, from the top down, until one can surely win."""
    placed, scores = histograms.placed, flat(histograms.scores[fixed.worker], 0)
    origin, direction = placed[first].start, state.rules.features[placed[first].feature].direction
    cells, n = flat(plane_of(histograms, state, node, 0), origin), end_of(placed[last - 1]) - origin
    top = score_cuts(state, node, fixed, cells, fixed.total_stride, n, direction, scores)
    all_light, sure, is_settled = fixed.parent.h < 2 * state.parameters[0].light_weight, 0.0, False
    while top > 0:
        floor, place = _NEAR * top, first
        at = first_reaching(scores, 0, n, floor)
        while at < n:
            while end_of(placed[place]) - origin <= at:
                place += 1
            feature, best = placed[place], at
            start, stop = feature.start - origin, end_of(feature) - origin
            while at < stop:
                best = at if scores[at] * TIE > scores[best] else best
                at = first_reaching(scores, at + 1, n, floor)
            candidate = _offer_cut(state, node, fixed, feature, flat(cells, start), best - start)
            if not gains_enough(state, candidate):
                is_hopeless = all_light and candidate.gain <= state.parameters[0].light_gain
                is_settled |= is_hopeless or candidate.gain <= least_gain(state.rules)
            elif not may_lack_rows(state, node, candidate):
                sure = max(sure, candidate.net_gain)
            is_settled |= candidate.gain <= sure  # none that scores less can gain more
            for cut in range(start, start if is_settled else stop):
                scores[cut] = 0
        top = float32(0) if is_settled else largest_of(scores, n, float32(1))


@inlined
def cut_at_random(
    histograms: Histograms,
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    feature: FeatureCells,
) -> None:
    """Offer one of the cuts that leave both sides heavy enough. Missing values take either side."""
    cells, n_bins = flat(plane_of(histograms, state, node, 0), feature.start), int64(feature.n_bins)
    position = state.rules.features[feature.feature].position
    draw, start, stop = mix(node.seed, 2 + position), 0, min(n_bins, feature.n_cells)
    if feature.has_missing and n_bins > 1 and draw & 1:
        start, stop = n_bins, int64(feature.n_cells)
    start = _first_as_heavy(cells, start, stop, int64(fixed.min_h))
    stop = _first_as_heavy(cells, start, stop, int64(fixed.h) - fixed.min_h + 1)
    if start < stop:
        _offer_cut(state, node, fixed, feature, cells, start + ((stop - start) * draw >> 31))


@inlined
def _first_as_heavy(cells: Pointer[int], first: int, last: int, weight: int) -> int:
    size = last - first
    while size > 1:  # with no branch to guess wrong
        first += (size >> 1) * (cells[first + (size >> 1) - 1] & LOW < weight)
        size -= size >> 1
    return first + (size > 0 and cells[first] & LOW < weight)


@inlined
def may_lack_rows(state: GrowerState, node: GrowingNode, candidate: Candidate) -> bool:
    """Whether a side of a cut is so light that only counting its rows can tell."""
    lighter = min(candidate.left_weight, candidate.right_weight) * node.weight_scale
    return candidate.next_key == UNCOUNTED and lighter <= (state.rules.min_rows - 1) * node.heaviest


@routine
def _offer_cut(
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    feature: FeatureCells,
    cells: Pointer[int],
    at: int,
) -> Candidate:
    f, n_bins = int64(feature.feature), int64(feature.n_bins)
    candidate = note_cut(state, node, fixed, f, flat(cells, at), fixed.total_stride)
    if feature.kind == CUTS:
        if feature.has_missing and cells[n_bins - 1] != node.total:
            candidate.missing_left = at >= n_bins
        candidate.cut = 1 + (at - n_bins if at >= n_bins else at)
        offer(state, f, candidate.gain)
        return candidate
    last = node.total - cells[feature.n_cells - 1]  # the missing values, if there can be any
    candidate.missing_left &= not (feature.has_missing and last != 0)
    levels, n, n_present = flat(state.scratch.levels, state.rules.features[f].first_level), 0, 0
    for level in range(n_bins):  # one that the node lacks goes with the missing values
        is_present = (cells[(1 << level) - 1] if 1 << level <= feature.n_cells else last) != 0
        levels[n], n_present = level, n_present + is_present
        n += is_present & (((at + 1) >> level & 1) != candidate.missing_left)
    candidate.set_length = n
    offer(state, f, net_gain(state, node, candidate.gain, n_present, 0))
    return candidate


@inlined
def next_key(histograms: Histograms, state: GrowerState, node: GrowingNode) -> int:
    """The first key right of a node's cut that it has rows in, or 0 if there is none."""
    feature = histograms.placed[histograms.place_of[node.feature]]
    cells, at = flat(plane_of(histograms, state, node, 0), feature.start), int64(node.cut)
    n_known = min(feature.n_bins, feature.n_cells)  # with no missing values, the last is the total
    while at < n_known and cells[at] == cells[node.cut - 1]:
        at += 1
    return at + 1 if at < feature.n_bins else 0
