"""Derivatives of any function of a row, by central differences with a step chosen for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray
FIRST_STEP = 2.0**-8  # of the distance over which the loss is expected to change
SHRINK = 4
MOST_STEPS = 24


def typical_size(values: Array) -> float:
    """The median size of some of the non-zero values, or 1."""
    sizes = np.abs(values[:: len(values) // 256 + 1])
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[len(sizes) // 2]) if len(sizes) else 1.0


def by_differences(
    value: Callable[[Array, Array], Any], y: Array, raw: Array, in_target_units: bool
) -> tuple[Array, Array]:
    """The gradient and diagonal Hessian of `value`."""
    gradient, hessian = np.empty_like(raw, dtype=float), np.empty_like(raw, dtype=float)
    for output in np.ndindex(raw.shape[1:]):
        column = (slice(None), *output)

        def moved(rows: Any, scores: Array, column: Any = column) -> Array:
            if raw.ndim == 1:
                return value(y[rows], scores)
            point = np.array(raw[rows], dtype=float, order="F")
            point[column] = scores
            return value(y[rows], point)

        x = raw[column]
        length = np.ones(len(y))
        if in_target_units and not any(output):
            length = np.abs(y - x) + typical_size(y - y[0])
        with np.errstate(all="ignore"):
            gradient[column], hessian[column] = _differentiate(moved, x, length * FIRST_STEP)
    return gradient, hessian


def _differentiate(moved: Callable[[Any, Array], Array], x: Array, step: Array) -> Array:
    """Shrink each row's step until two estimates agree, or until rounding takes over."""
    rows: Any = slice(None)
    centre = moved(rows, x)
    step = np.maximum(step, np.abs(x) * 2.0**-44)
    coarse = _central(moved, rows, x, centre, step)
    best = np.empty((2, len(x)))
    last_error: Any = np.inf
    for _ in range(MOST_STEPS):
        step = step / SHRINK
        fine = _central(moved, rows, x, centre, step)
        change = fine - coarse
        # Sizes and errors are in the loss's own units, whatever the target's are.
        error = (np.abs(change[0]) + np.abs(change[1]) * step) * step
        size = (np.abs(fine[0]) + np.abs(fine[1]) * (step / FIRST_STEP)) * step
        estimate = fine + change / (SHRINK**2 - 1)  # Richardson: cancels the leading error
        rounding = (error * 1.5 > last_error) | (step < np.abs(x) * 2.0**-50)
        best[:, rows] = np.where(rounding, best[:, rows], estimate) if rounding.any() else estimate
        settled = rounding | (error <= 1e-5 * size + 1e-14 * np.abs(centre))
        again = np.flatnonzero(~settled | (np.isinf(error) & ~rounding))
        if not len(again):
            break
        rows = again if isinstance(rows, slice) else rows[again]
        x, centre, step, last_error = x[again], centre[again], step[again], error[again]
        coarse = fine[:, again]
    return best


def _central(
    moved: Callable[[Any, Array], Array], rows: Any, x: Array, centre: Array, step: Array
) -> Array:
    above = x + step
    step = above - x  # the step that floating point really took
    rise, fall = moved(rows, above) - centre, centre - moved(rows, x - step)
    return np.array([(rise + fall) / (2 * step), (rise - fall) / step / step])
