"""What a split is worth. `g` and `h` are sums of gradients and of Hessians."""

import math
from typing import NamedTuple, TypeVar

from gbbench.engine.growing.state import GrowerState, GrowingNode
from gbbench.jit import inlined
from gbbench.jit.simd import Vector, where

Real = TypeVar("Real", float, Vector[float])  # the histogram scan scores sixteen cuts at once


class Limits(NamedTuple):
    """What holds a leaf's value back, besides λ."""

    alpha: float
    lower: float
    upper: float


class Parent(NamedTuple):
    """What the gains of all of a node's cuts have in common."""

    g: float
    h: float
    reg_lambda: float
    limits: Limits
    factor: float  # of the separation
    offset: float


@inlined
def split_gain(parent: Parent, left_g: float, left_h: float, bounded: bool, sign: float) -> float:
    """½[G_L²/(H_L+λ) + G_R²/(H_R+λ) - G²/(H+λ)], or its like where leaves are `bounded`.

    `sign` is the direction of the feature's monotone constraint.
    """
    right_g, right_h = parent.g - left_g, parent.h - left_h + parent.reg_lambda
    left_h += parent.reg_lambda
    if bounded:
        return bounded_score(left_g, left_h, right_g, right_h, parent.limits, sign) + parent.offset
    return parent.factor * separation(left_g, left_h, right_g, right_h) + parent.offset


@inlined
def as_parent(state: GrowerState, node: GrowingNode, g: float, h: float) -> Parent:
    reg_lambda = state.parameters[0].reg_lambda
    limits = Limits(state.rules.reg_alpha, node.lower, node.upper)
    factor = 0.5 / (h + 2 * reg_lambda)
    offset = -factor * g * g * reg_lambda / (h + reg_lambda)
    if state.rules.bounded:
        own = _reduction(g, h + reg_lambda, limits.alpha, leaf_value(g, h + reg_lambda, limits))
        offset = -(own + 1e-13 * abs(own))  # a hair more, so that rounding never passes for gain
    return Parent(g, h, reg_lambda, limits, factor, offset)


@inlined
def separation(left_g: Real, left_h: Real, right_g: Real, right_h: Real) -> Real:
    """(H_L + H_R)(G_L²/H_L + G_R²/H_R) - G², in a form where nothing large cancels."""
    contrast = left_g * right_h - right_g * left_h
    return contrast / (left_h * right_h) * contrast


@inlined
def bounded_score(
    left_g: Real, left_h: Real, right_g: Real, right_h: Real, limits: Limits, sign: Real
) -> Real:
    """Both children's reductions, or 0 if their values are out of monotone order."""
    left, right = leaf_value(left_g, left_h, limits), leaf_value(right_g, right_h, limits)
    alpha = limits.alpha
    both = _reduction(left_g, left_h, alpha, left) + _reduction(right_g, right_h, alpha, right)
    return where(sign * (right - left) >= 0.0, both, 0.0)


@inlined
def leaf_value(g: Real, h: Real, limits: Limits) -> Real:
    """-T(G)/(H+λ), within bounds. `h` includes λ."""
    alpha, lower, upper = limits.alpha, limits.lower, limits.upper
    value = where(g > alpha, alpha - g, where(0.0 - g > alpha, 0.0 - g - alpha, 0.0)) / h
    return where(value > upper, upper, where(lower > value, lower, value))


@inlined
def _reduction(g: Real, h: Real, alpha: float, value: Real) -> Real:
    """How far a leaf of this value lowers the penalised second-order loss."""
    return 0.0 - value * (g + 0.5 * h * value) - alpha * where(value > 0.0, value, 0.0 - value)


@inlined
def information(part: float, whole: float) -> float:
    """One class's share of a node's weighted entropy."""
    return -part * math.log(part / whole) if part > 0 and whole > 0 else 0.0
