"""Scoring the cuts in a filled histogram, sixteen at a time, and the best of a group.

Single precision picks the cut; its gain is then worked out in double precision.
"""

import math
from typing import NamedTuple

from gbbench.engine.growing.best_cut import note_sums, weight_floor
from gbbench.engine.growing.best_split import gains_enough, least_gain, offer
from gbbench.engine.growing.categories import net_gain
from gbbench.engine.growing.gain import (
    Limits,
    Parent,
    as_parent,
    bounded_score,
    separation,
    split_gain,
)
from gbbench.engine.growing.state import Candidate, GrowerState, GrowingNode
from gbbench.engine.histograms.layout import CUTS, LOW, FeatureCells, Histograms, end_of
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, float32, int32, int64
from gbbench.jit.intrinsics import flat, trailing_zeros
from gbbench.jit.simd import (
    WIDTH,
    as_bits,
    first_lanes,
    largest,
    load,
    load_halves,
    repeat,
    store,
    to_float,
    where,
)

UNCOUNTED = -1  # the `next_key` of a candidate from a histogram, which holds no counts of rows
TIE = float32(1 - 1e-6)
_NEAR = float32(1 - 1e-4)  # features that score so nearly the best have their gains compared


class FixedPointNode(NamedTuple):
    """A node and its rules in the histogram's units, as int32 and float32."""

    parent: Parent  # in the gradients' own units
    g_unit: float
    h_unit: float
    g: int
    h: int
    min_h: int
    reg_lambda: float
    bounded: bool
    limits: Limits


@inlined
def in_fixed_point(state: GrowerState, node: GrowingNode) -> FixedPointNode:
    rules, g, h = state.rules, node.total >> 32, node.total & LOW
    g_unit, h_unit = 1 / node.gradient_scale, 1 / node.weight_scale
    parent = as_parent(state, node, g * g_unit, h * h_unit)
    # A larger λ would hide the weights anyway.
    reg_lambda = min(parent.reg_lambda * node.weight_scale, 2.0**60)
    value_unit = node.gradient_scale * (parent.h + parent.reg_lambda) / (h + reg_lambda)
    min_h = math.ceil(weight_floor(state, parent.h) * node.weight_scale)
    return FixedPointNode(
        parent=parent,
        g_unit=g_unit,
        h_unit=h_unit,
        g=int32(g),
        h=int32(h),
        min_h=int32(min(max(1.0, min_h, rules.min_rows * node.lightest), 2.0**31 - 1)),
        reg_lambda=float32(reg_lambda),
        bounded=rules.bounded,
        limits=Limits(
            float32(rules.reg_alpha * node.gradient_scale),
            float32(node.lower * value_unit),
            float32(node.upper * value_unit),
        ),
    )


@routine
def score_cuts(
    node: FixedPointNode, lefts: Pointer[int], n: int, direction: float, scores: Pointer[float]
) -> float:
    """Score the cuts that send these sums left, with 0 for a forbidden one. Returns the best."""
    top, zero, sign = repeat(float32(0)), float32(0), repeat(float32(direction))
    g, h, reg_lambda, min_h, bounded = node.g, node.h, node.reg_lambda, node.min_h, node.bounded
    for at in range(0, n, WIDTH):
        left_g, left_h = load_halves(lefts, at)
        right_h = h - left_h
        left = to_float(left_g), to_float(left_h) + reg_lambda
        right = to_float(g - left_g), to_float(right_h) + reg_lambda
        score = (
            bounded_score(*left, *right, node.limits, sign)
            if bounded
            else separation(*left, *right)
        )
        allowed = (left_h >= min_h) & (right_h >= min_h) & (score > zero)
        score = where(allowed & first_lanes(n - at), score, zero)
        store(scores, at, score)
        top = where(score > top, score, top)
    return largest(top)


@inlined
def first_reaching(scores: Pointer[float], at: int, stop: int, floor: float) -> int:
    """The first place from `at` on with at least this score; `stop` or more if there is none."""
    for first in range(at, stop, WIDTH):
        reached = as_bits(load(scores, first) >= floor)
        if reached:
            return first + trailing_zeros(reached)
    return stop


@inlined
def cut_numbers(
    histograms: Histograms,
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    first: int,
    last: int,
    worker: int,
) -> None:
    """Offer some neighbouring features' best cuts, from the top down, until one can surely win."""
    placed, scores = histograms.placed, flat(histograms.scores[worker], 0)
    origin, direction = placed[first].start, state.rules.features[placed[first].feature].direction
    cells, n = flat(histograms.cells[node.slot], origin), end_of(placed[last - 1]) - origin
    top, sure, is_settled = score_cuts(fixed, cells, n, direction, scores), 0.0, False
    all_light = fixed.parent.h < 2 * state.parameters[0].light_weight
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


@routine
def largest_of(numbers: Pointer[float], n: int, sign: float) -> float:
    """The largest of `n` numbers, each times `sign`."""
    top = repeat(numbers[0] * sign)
    for at in range(0, n, WIDTH):
        some = load(numbers, at) * sign
        top = where((some > top) & first_lanes(n - at), some, top)
    return largest(top)


@inlined
def may_lack_rows(state: GrowerState, node: GrowingNode, candidate: Candidate) -> bool:
    """Whether a side of a cut is so light that only counting its rows can tell."""
    lighter = min(candidate.left_weight, candidate.right_weight) * node.weight_scale
    return candidate.next_key == UNCOUNTED and lighter <= (state.rules.min_rows - 1) * node.heaviest


@inlined
def _offer_cut(
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    feature: FeatureCells,
    cells: Pointer[int],
    at: int,
) -> Candidate:
    f, n_bins = int64(feature.feature), int64(feature.n_bins)
    rules, candidate = state.rules.features[f], state.scratch.candidates[f]
    if feature.kind == CUTS:
        has_missing = feature.has_missing and cells[n_bins - 1] != node.total
        note_cut(candidate, fixed, cells[at], has_missing, at >= n_bins, rules.direction)
        candidate.cut = 1 + (at - n_bins if at >= n_bins else at)
        offer(state, f, candidate.gain)
        return candidate
    last = node.total - cells[feature.n_cells - 1]  # the missing values, if there can be any
    note_cut(candidate, fixed, cells[at], feature.has_missing and last != 0, False, 0.0)
    levels, n, n_present = flat(state.scratch.levels, rules.first_level), 0, 0
    for level in range(n_bins):  # one that the node lacks goes with the missing values
        is_present = (cells[(1 << level) - 1] if 1 << level <= feature.n_cells else last) != 0
        levels[n], n_present = level, n_present + is_present
        n += is_present & (((at + 1) >> level & 1) != candidate.missing_left)
    candidate.set_length = n
    offer(state, f, net_gain(node, candidate.gain, n_present, 0))
    return candidate


@inlined
def note_cut(
    candidate: Candidate,
    fixed: FixedPointNode,
    left: int,
    has_missing: bool,
    missing_left: bool,
    direction: float,
) -> None:
    parent, left_g, left_h = fixed.parent, (left >> 32) * fixed.g_unit, (left & LOW) * fixed.h_unit
    note_sums(candidate, left_g, left_h, parent.g, parent.h)
    candidate.gain = split_gain(parent, left_g, left_h, fixed.bounded, direction)
    candidate.missing_left = missing_left if has_missing else 2 * left_h >= parent.h
    candidate.next_key = UNCOUNTED


@inlined
def next_key(histograms: Histograms, node: GrowingNode) -> int:
    """The first key right of a node's cut that it has rows in, or 0 if there is none."""
    feature = histograms.placed[histograms.place_of[node.feature]]
    cells, at = flat(histograms.cells[node.slot], feature.start), int64(node.cut)
    n_known = min(feature.n_bins, feature.n_cells)  # with no missing values, the last is the total
    while at < n_known and cells[at] == cells[node.cut - 1]:
        at += 1
    return at + 1 if at < feature.n_bins else 0
