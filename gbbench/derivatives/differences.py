"""Derivatives of any function of a row, by central differences with a step chosen for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbbench.jit import kernel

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
    value: Callable[..., Any], y: Array, raw: Array, in_target_units: bool, /, **columns: Array
) -> tuple[Array, Array]:
    """The gradient and diagonal Hessian of `value`."""
    gradient, hessian = np.empty_like(raw, dtype=float), np.empty_like(raw, dtype=float)
    for output in np.ndindex(raw.shape[1:]):
        column = (slice(None), *output)

        def moved(rows: Any, scores: Array, column: Any = column) -> Array:
            point = scores
            if raw.ndim == 2:
                point = np.array(raw[rows], dtype=float, order="F")
                point[column] = scores
            return value(y[rows], point, **{name: c[rows] for name, c in columns.items()})

        x = raw[column]
        length = np.ones(len(y))
        # Each of several targets has its own output. Otherwise the first predicts the (first) one.
        if in_target_units and (y.shape == raw.shape or not any(output)):
            target = y[column] if y.shape == raw.shape else y.reshape(len(y), -1)[:, 0]
            length = np.abs(target - x) + _felt_length(moved, x, typical_size(target - target[0]))
        with np.errstate(all="ignore"):
            gradient[column], hessian[column] = _differentiate(moved, x, length * FIRST_STEP)
    return gradient, hessian


@np.errstate(all="ignore")
def _felt_length(moved: Callable[[Any, Array], Array], x: Array, length: float) -> float:
    """`length`, or more if the loss would barely notice it, as log cosh does not notice 1e-9."""
    some = slice(None, None, len(x) // 32 + 1)
    centre = moved(some, x[some])
    for longer in length * 16.0 ** np.arange(16):
        change = np.abs(moved(some, x[some] + longer) - centre)
        if not (change <= 1e-2 * np.abs(centre)).all():
            return float(longer)
    return length


def _differentiate(moved: Callable[[Any, Array], Array], x: Array, step: Array) -> Array:
    """Shrink each row's step until two estimates agree, or until rounding takes over."""
    x, rows, count = np.array(x, dtype=float), np.arange(len(x)), len(x)
    centre = np.array(moved(slice(None), x.copy()), dtype=float)
    step = np.maximum(step, np.abs(x) * 2.0**-44)
    last, best = np.full((3, count), np.nan), np.empty((2, count))
    for _ in range(MOST_STEPS):
        chosen, here = slice(None) if count == len(x) else rows[:count], x[:count]
        above = here + step[:count]
        taken = above - here  # the step that floating point really takes
        up, down = (np.asarray(moved(chosen, at), dtype=float) for at in (above, here - taken))
        if not (count := _refine(up, down, taken, rows, x, centre, step, last, best)):
            break
    return best


@kernel
def _refine(
    up: Array,
    down: Array,
    taken: Array,
    rows: Array,
    x: Array,
    centre: Array,
    step: Array,
    last: Array,
    best: Array,
) -> int:
    """Update `best`, and move the rows that need a smaller step to the front. Returns how many.

    `last` holds each row's previous slope, bend and error.
    """
    kept = 0
    for i in range(len(up)):
        row, h, per_h = rows[i], taken[i], 1 / taken[i]
        rise, fall = up[i] - centre[i], centre[i] - down[i]
        slope, bend = 0.5 * (rise + fall) * per_h, (rise - fall) * per_h * per_h
        slope_change, bend_change = slope - last[0, i], bend - last[1, i]
        # Sizes and errors are in the loss's own units, whatever the target's are.
        error = (abs(slope_change) + abs(bend_change) * h) * h
        size = (abs(slope) + abs(bend) * h / FIRST_STEP) * h
        if error * 1.5 > last[2, i] or h <= abs(x[i]) * 2.0**-50:
            continue  # rounding has taken over
        # Richardson's extrapolation cancels the leading error.
        best[0, row] = slope + slope_change * (1 / (SHRINK**2 - 1))
        best[1, row] = bend + bend_change * (1 / (SHRINK**2 - 1))
        if not error <= 1e-5 * size + 1e-14 * abs(centre[i]) < np.inf:
            rows[kept], x[kept], centre[kept], step[kept] = row, x[i], centre[i], h / SHRINK
            last[0, kept], last[1, kept], last[2, kept] = slope, bend, error
            kept += 1
    return kept
