"""Scoring cuts from the fixed-point sums that they send left.

Single precision picks a cut, sixteen at a time; its gain is then worked out in double precision.
Other criteria, and several outputs, get all their gains in double precision, from `write_gains`.
"""

import math
from typing import NamedTuple

from gbbench.criteria.base import SQUARES
from gbbench.engine.growing.best_cut import note_sums, weight_floor, write_gains
from gbbench.engine.growing.gain import (
    Limits,
    Parent,
    as_parent,
    bounded_score,
    separation,
    split_gain,
)
from gbbench.engine.growing.state import GRADIENT, WEIGHT, Candidate, GrowerState, GrowingNode
from gbbench.engine.histograms.layout import LOW, TOTAL, Histograms, plane_of
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, float32, int32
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


class FixedPointNode(NamedTuple):
    """A node and its rules in the histogram's units, as int32 and float32, for one worker."""

    parent: Parent  # in the gradients' own units
    g_unit: float
    h_unit: float
    value_unit: float
    g: int
    h: int
    min_h: int
    reg_lambda: float
    limits: Limits
    is_general: bool  # it has another criterion, or several planes
    totals: Pointer[int]  # of each plane
    total_stride: int
    worker: int


@inlined
def in_fixed_point(
    histograms: Histograms, state: GrowerState, node: GrowingNode, worker: int
) -> FixedPointNode:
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
        value_unit=value_unit,
        g=int32(g),
        h=int32(h),
        min_h=int32(min(max(1.0, min_h, rules.min_rows * node.lightest), 2.0**31 - 1)),
        reg_lambda=float32(reg_lambda),
        limits=Limits(
            float32(rules.reg_alpha * node.gradient_scale),
            float32(node.lower * value_unit),
            float32(node.upper * value_unit),
        ),
        is_general=rules.criterion != SQUARES or rules.n_planes > 1,
        totals=flat(plane_of(histograms, state, node, 0), TOTAL),
        total_stride=histograms.cells.shape[1],
        worker=worker,
    )


@inlined
def gain_of_score(state: GrowerState, fixed: FixedPointNode) -> tuple[float, float]:
    """The factor and the offset that turn a score into a gain."""
    if fixed.is_general:
        return fixed.g_unit / fixed.value_unit, 0.0
    factor = 1 / fixed.value_unit if state.rules.bounded else fixed.parent.factor * fixed.g_unit
    return factor * fixed.g_unit, fixed.parent.offset


@routine
def score_cuts(
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    lefts: Pointer[int],
    stride: int,
    n: int,
    direction: float,
    scores: Pointer[float],
) -> float:
    """Score `n` cuts, 0 for a forbidden one, and return the best. Planes are `stride` apart."""
    top, zero, sign = repeat(float32(0)), float32(0), repeat(float32(direction))
    g, h, reg_lambda, min_h = fixed.g, fixed.h, fixed.reg_lambda, fixed.min_h
    bounded, is_general, room = (
        state.rules.bounded,
        fixed.is_general,
        state.scratch.gains.shape[1] - 1,
    )
    for first in range(0, n if is_general else 0, room):
        m, unit = min(room, n - first), 1 / gain_of_score(state, fixed)[0]
        gains = _general_gains(state, node, fixed, flat(lefts, first), stride, m, direction)
        for at in range(m):
            scores[first + at] = gains[at] * unit
    for at in range(0, n, WIDTH):
        left_g, left_h = load_halves(lefts, at)
        right_h = h - left_h
        left = to_float(left_g), to_float(left_h) + reg_lambda
        right = to_float(g - left_g), to_float(right_h) + reg_lambda
        if is_general:
            score = load(scores, at)
        elif bounded:
            score = bounded_score(*left, *right, fixed.limits, sign)
        else:
            score = separation(*left, *right)
        allowed = (left_h >= min_h) & (right_h >= min_h) & (score > zero)
        score = where(allowed & first_lanes(n - at), score, zero)
        store(scores, at, score)
        top = where(score > top, score, top)
    return largest(top)


@routine
def _general_gains(
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    lefts: Pointer[int],
    stride: int,
    m: int,
    direction: float,
) -> Pointer[float]:
    sums, g_unit, h_unit = state.scratch.sums[fixed.worker], fixed.g_unit, fixed.h_unit
    weights = flat(sums, WEIGHT * sums.shape[1])
    for plane in range(state.rules.n_planes):
        cells, gradients = (
            flat(lefts, plane * stride),
            flat(sums, (GRADIENT + plane) * sums.shape[1]),
        )
        for at in range(m):
            gradients[at], weights[at] = (
                int32(cells[at] >> 32) * g_unit,
                int32(cells[at] & LOW) * h_unit,
            )
        gradients[m], weights[m] = (
            (fixed.totals[plane * fixed.total_stride] >> 32) * g_unit,
            fixed.parent.h,
        )
    write_gains(state, node, direction, m + 1, 1, fixed.worker)
    return flat(state.scratch.gains[fixed.worker], 0)


@routine
def note_cut(
    state: GrowerState,
    node: GrowingNode,
    fixed: FixedPointNode,
    f: int,
    left: Pointer[int],
    stride: int,
) -> Candidate:
    """Make a cut its feature's candidate, with missing values on its heavier side."""
    candidate, direction = state.scratch.candidates[f], state.rules.features[f].direction
    left_g, left_h = (left[0] >> 32) * fixed.g_unit, (left[0] & LOW) * fixed.h_unit
    note_sums(candidate, left_g, left_h, fixed.parent.g, fixed.parent.h)
    if fixed.is_general:
        candidate.gain = _general_gains(state, node, fixed, left, stride, 1, direction)[0]
    else:
        candidate.gain = split_gain(fixed.parent, left_g, left_h, state.rules.bounded, direction)
    candidate.missing_left, candidate.next_key = 2 * left_h >= fixed.parent.h, UNCOUNTED
    return candidate


@routine
def first_reaching(scores: Pointer[float], at: int, stop: int, floor: float) -> int:
    """The first place from `at` on with at least this score; `stop` or more if there is none."""
    while at + 4 * WIDTH <= stop:  # most have none, so four vectors are passed over at once
        top = load(scores, at)
        for k in range(1, 4):
            top = where(load(scores, at + k * WIDTH) > top, load(scores, at + k * WIDTH), top)
        if as_bits(top >= floor):
            break
        at += 4 * WIDTH
    for first in range(at, stop, WIDTH):
        reached = as_bits(load(scores, first) >= floor)
        if reached:
            return first + trailing_zeros(reached)
    return stop


@routine
def largest_of(numbers: Pointer[float], n: int, sign: float) -> float:
    """The largest of `n` numbers, each times `sign`."""
    top = repeat(numbers[0] * sign)
    for at in range(0, n, WIDTH):
        some = load(numbers, at) * sign
        top = where((some > top) & first_lanes(n - at), some, top)
    return largest(top)
