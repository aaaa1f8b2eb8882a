"""No step may raise the loss."""

import math
from collections.abc import Callable

import numpy as np

from gbbench.engine.objective.evaluation import LeafLosses
from gbbench.jit import inlined
from gbbench.losses.base import Array

# Halving, and then ever faster, since a Newton step can be too long by any factor.
FRACTIONS = (*(0.5**i for i in range(12)), *(0.5 ** (12 + i * (i + 1) // 2) for i in range(44)))


@inlined
def proven_safe(curvature_growth: float, rate: float, largest: float) -> bool:
    """Whether `curvature_growth` proves that Newton steps, times `rate` and so small, descend.

    A step s changes the loss by at most Hs² ((eˣ - x - 1) / x² - 1 / rate), with x = growth |s|.
    """
    x = curvature_growth * largest
    if not x < 50:
        return False
    return rate * ((math.expm1(x) - x) / x**2 if x > 1e-3 else 0.501) < 1


def rises(before: Array, after: Array) -> Array:
    """Compare sums of (loss, |loss|), allowing for rounding. NaN counts as a rise."""
    with np.errstate(invalid="ignore"):
        return ~(after[..., 0] <= before[..., 0] + 1e-13 * before[..., 1])


def shorten_leaves(rows: LeafLosses, steps: Array, suspect: Array) -> Array:
    """`steps`, with the suspect ones halved until they do not raise their leaf's loss."""
    if np.count_nonzero(suspect) < np.count_nonzero(steps) / 2:
        rows = rows.only(suspect)
    before, full, steps = rows.losses(np.zeros(len(steps))), steps, steps.copy()
    for fraction in FRACTIONS:
        steps[suspect] = fraction * full[suspect]
        suspect = suspect & rises(before, rows.losses(steps))
        if not suspect.any():
            break
    steps[suspect] = 0.0
    return steps


def safe_fraction(total_after: Callable[[float], Array]) -> float:
    """The longest of 1, 1/2, 1/4... of a step that does not raise the total loss."""
    before = total_after(0.0)
    return next((part for part in FRACTIONS if not rises(before, total_after(part))), 0.0)


def best_multiple(total_after: Callable[[float], Array], guess: float) -> float:
    """The multiple of a step with the least total loss, to within a factor of two."""
    multiple = guess * safe_fraction(lambda fraction: total_after(guess * fraction))
    least = total_after(multiple)[0]
    for ratio in (2.0, 0.5):
        for _ in range(60):
            if not (total := total_after(multiple * ratio)[0]) < least:
                break
            multiple, least = multiple * ratio, total
    return multiple
