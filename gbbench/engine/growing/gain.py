"""What a split is worth. The formulae take single numbers or lanes."""

import math
from typing import Any

from gbbench.jit import inlined
from gbbench.jit.simd import where


@inlined
def separation(left_g: Any, left_h: Any, right_g: Any, right_h: Any) -> Any:
    """(a + b)(G_L²/a + G_R²/b) - (G_L + G_R)², in a form where nothing large cancels."""
    contrast = left_g * right_h - right_g * left_h
    return contrast / (left_h * right_h) * contrast


@inlined
def leaf_value(g: Any, h: Any, alpha: Any, lower: Any, upper: Any) -> Any:
    """-T(G)/(H+λ), within bounds. `h` includes λ."""
    value = where(g > alpha, alpha - g, where(0.0 - g > alpha, 0.0 - g - alpha, 0.0)) / h
    return where(value > upper, upper, where(lower > value, lower, value))


@inlined
def reduction(g: Any, h: Any, alpha: Any, value: Any) -> Any:
    """How far a leaf of this value lowers the penalised second-order loss."""
    return 0.0 - value * (g + 0.5 * h * value) - alpha * where(value > 0.0, value, 0.0 - value)


@inlined
def bounded_reduction(
    left_g: Any, left_h: Any, right_g: Any, right_h: Any, limits: Any, direction: Any
) -> Any:
    """Both children's reductions, or 0 if their values are out of monotone order."""
    alpha, lower, upper = limits
    left = leaf_value(left_g, left_h, alpha, lower, upper)
    right = leaf_value(right_g, right_h, alpha, lower, upper)
    both = reduction(left_g, left_h, alpha, left) + reduction(right_g, right_h, alpha, right)
    return where(direction * (right - left) >= 0.0, both, 0.0)


@inlined
def plain_terms(g: Any, h: Any, reg_lambda: Any) -> Any:
    """(factor, offset) such that the gain is factor * separation + offset."""
    factor = 0.5 / (h + 2 * reg_lambda)
    return factor, -factor * g * g * reg_lambda / (h + reg_lambda)


@inlined
def parent_reduction(g: Any, h: Any, limits: Any) -> Any:
    alpha, lower, upper = limits
    # A hair more than the truth, so that rounding never passes for gain.
    value = reduction(g, h, alpha, leaf_value(g, h, alpha, lower, upper))
    return value + 1e-13 * abs(value)


@inlined
def information(part: Any, whole: Any) -> Any:
    """One class's share of a node's weighted entropy."""
    return -part * math.log(part / whole) if part > 0 and whole > 0 else 0.0
