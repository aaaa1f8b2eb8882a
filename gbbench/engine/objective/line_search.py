"""Minimise any loss in every leaf at once: Newton's method, kept inside a bracket."""

import math

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.evaluation import LeafLosses
from gbbench.jit import kernel
from gbbench.losses.base import Array

MOST_ITERATIONS = 200
# The rows of a search's state, which has a column for each node.
POINT, LOW, HIGH, LAST_STEP, OPEN, FLAT = range(6)


def minimise_leaves(
    rows: LeafLosses, at_zero: Array, reg_lambda: float = 0.0, reg_alpha: float = 0.0
) -> Array:
    """Each leaf's step to its least loss + λs²/2 + α|s|; the middle, if the minimum is flat.

    `at_zero` is `rows.slopes` of no step.
    """
    reach = 1.0
    if rows.output == 0 and rows.target.loss.in_target_units():
        every = len(rows.leaf_of_row) // 256 + 1
        reach = typical_size(rows.target.y_of(0)[::every] - rows.raw[0, ::every])
    wanted = np.abs(at_zero[:, 0]) > reg_alpha if reg_alpha else at_zero[:, 2] > 0

    def edge(side: int, wanted: Array) -> Array:
        state = np.zeros((6, len(wanted)))
        state[LOW], state[HIGH], state[LAST_STEP], state[OPEN] = -np.inf, np.inf, np.inf, wanted
        sums, remaining, held = at_zero, rows, int(np.count_nonzero(at_zero[:, 2]))
        for _ in range(MOST_ITERATIONS):
            n_open = _advance(state, sums, at_zero, reg_lambda, reg_alpha, side, reach)
            if not n_open:
                break
            if n_open < held / 2 and len(remaining.leaf_of_row) > 2000:
                remaining, held = remaining.only(state[OPEN] > 0), n_open
            sums = remaining.slopes(state[POINT])
        return state

    state = edge(-1, wanted)
    steps, flat = state[POINT], state[FLAT] > 0
    if flat.any():
        left, right = steps[flat], edge(1, flat)[POINT, flat]
        bounded = np.isfinite(left) & np.isfinite(right)
        with np.errstate(invalid="ignore"):
            steps[flat] = np.where(bounded, (left + right) / 2, np.clip(0.0, left, right))
    # A loss that falls for ever has no best step, so take an ordinary one.
    return np.where(np.isinf(steps), np.sign(steps) * reach, steps)


@kernel
def _advance(
    state: Array,
    sums: Array,
    at_zero: Array,
    reg_lambda: float,
    reg_alpha: float,
    side: int,
    reach: float,
) -> int:
    """Move each open leaf's point towards the minimum's left (-1) or right (1) `side`."""
    n_open = 0
    for leaf in range(len(sums)):
        if not state[OPEN, leaf]:
            continue
        x, last = state[POINT, leaf], state[LAST_STEP, leaf]
        slope = sums[leaf, 0] + reg_lambda * x - math.copysign(reg_alpha, at_zero[leaf, 0])
        bend = sums[leaf, 1] + reg_lambda
        rounding = 1e-13 * at_zero[leaf, 2]
        level = abs(slope) <= rounding
        flat = level and abs(bend) * reach <= 1e3 * rounding
        if flat:
            state[FLAT, leaf] = 1.0
        # A slope that is not finite means that the point has left the loss's domain.
        rightwards = side > 0 if flat else slope < 0 if math.isfinite(slope) else x < 0
        state[LOW if rightwards else HIGH, leaf] = x
        low, high = state[LOW, leaf], state[HIGH, leaf]

        step = -slope / bend if 0 < bend < math.inf and not flat else math.nan
        size, resolution = abs(step), 1e-13 * (abs(x) + reach)
        converging = abs(slope) <= 1e-3 * abs(at_zero[leaf, 0]) and size <= 1e-4 * abs(x)
        done = converging or size <= resolution or (level and size < math.inf)
        if not done:  # a hair too far, or Huber's leaves would stop just at a flat minimum's edge
            step, size = step * (1 + 1e-7), size * (1 + 1e-7)
        if not done and high - low < math.inf:
            done = high - low <= resolution
            if not (low < x + step < high and size <= last / 2):
                step = (low + high) / 2 - x
        elif not done:
            stride = max(abs(x), reach)
            if size < stride:
                stride = size if size <= last / 2 else min(stride, 2 * max(size, last))
            if abs(x) > reach * (1e3 if flat else 1e30):
                stride, done = math.inf, True
            step = stride if rightwards else -stride
        state[POINT, leaf], state[LAST_STEP, leaf], state[OPEN, leaf] = (
            x + step,
            abs(step),
            not done,
        )
        n_open += not done
    return n_open
