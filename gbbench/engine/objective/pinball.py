"""Losses that are two straight lines meeting at y: absolute, quantile, percentage error.

They are recognised from their values, whoever wrote them. Their best leaf is a weighted quantile
of the residuals, which selection finds exactly and in linear time.
"""

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.base import Leaves
from gbbench.engine.objective.curvature import Curvature
from gbbench.engine.objective.evaluation import LossOnRows
from gbbench.engine.objective.rowwise import RowwiseObjective
from gbbench.jit import kernel, routine
from gbbench.jit.intrinsics import add_unordered
from gbbench.losses.base import Array

# Choosing a split spends about this many degrees of freedom, and fewer as later trees go over the
# same ground. Both were measured on held-out coverage, in generated and real tables.
_FREEDOM_A_SPLIT, _SATURATION = 2.4, 5.0


def is_pinball(target: LossOnRows) -> bool:
    """Whether, on both sides of each y, the loss rises at one slope from very near to very far.

    Several outputs must each add such a term. A loss whose author gave it another gradient, as a
    smooth stand-in, is trained on that.
    """
    y = _targets(target)
    spread, at_y = _spread(y), target.values(y)
    # Outputs move unevenly, so that any term that ties them together shows.
    uneven = np.ones(y.shape) if len(y) == 1 else np.random.default_rng(0).uniform(-1, 1, y.shape)
    with np.errstate(all="ignore"):
        below, above = _slopes(target, y, -spread), _slopes(target, y, spread)
        if not ((below < 0) & (above > 0)).all():
            return False
        for side in (-spread * uneven, spread * uneven):
            slope = np.where(side > 0, above, below)
            for multiple in (2.0**-3, 2.0**-10, 2.0**-20, 2.0**-40, 2.0**4, 2.0**30):
                raw = y + side * multiple
                line = (slope * (raw - y)).sum(axis=0)
                gap = np.abs(target.values(raw) - at_y - line)
                if not (gap <= 1e-9 * line + 1e-14 * np.abs(at_y)).all():
                    return False
            if target.loss.defines("gradient_hessian"):
                near = y + side * 2.0**-10
                given = target.derivatives(near)[0]
                if not (np.isclose(given, slope, rtol=1e-6, atol=0) | (near == y)).all():
                    return False
    return True


def _targets(target: LossOnRows) -> Array:
    return np.array([target.y_of(k) for k in range(target.n_outputs)])


def _spread(y: Array) -> Array:
    return np.array([[typical_size(each - each[0])] for each in y])


def _slopes(target: LossOnRows, y: Array, offset: Array) -> Array:
    """Of each output on one side of its y, while the others stay at theirs."""
    slopes, raw, at_y = np.empty_like(y), y.copy(), target.values(y)
    for k in range(len(y)):
        raw[k] += np.copysign(abs(offset[k]) + np.abs(y[k]), offset[k])
        slopes[k] = (target.values(raw) - at_y) / (raw[k] - y[k])
        raw[k] = y[k]
    return slopes


class PinballObjective(RowwiseObjective):
    exact_minimisers = all_predict_y = True

    def __init__(self, target: LossOnRows, order: int) -> None:
        n = target.n_outputs
        super().__init__(
            target, Curvature(np.zeros(n, bool), np.zeros(n), np.full(n, np.inf)), order
        )
        y, self._y = _targets(target), [target.y_of(k) for k in range(n)]
        spread, weight = _spread(y), self.rows.weight_or_ones
        self._below, self._above = _slopes(target, y, -spread), _slopes(target, y, spread)
        self._residuals, self._jumps = np.empty((2, y.shape[1]))
        self.widens, self._widening = n > 1 and order == 2, [0.0] * n
        # How far each level is from the median. It may go three quarters of the way to 0 or 1.
        off_centre = np.abs(((self._above + self._below) * weight).sum(axis=1)) / (
            2 * ((self._above - self._below) * weight).sum(axis=1)
        )
        self._most_widening = 0.75 * (0.5 - off_centre) / np.maximum(off_centre, 1e-9)

    def widen(self, splits: Array) -> None:
        """On new rows, a quantile fitted with d degrees of freedom on n rows has a level that is
        nearer the median by a share d / n. So it is fitted at a level that much further out."""
        share = _FREEDOM_A_SPLIT * splits / (1 + _SATURATION * splits)
        self._widening = np.minimum(share, self._most_widening).tolist()

    def derivatives(self, raw: Array, chunk: slice) -> tuple[Array, Array]:
        """The slope at each row, and 0 on the kink, however its author would break the tie."""
        raw, below, above = raw[:, chunk], self._below[:, chunk], self._above[:, chunk]
        gradient = np.empty(raw.shape)
        for k, y in enumerate(self._y):
            _choose_slopes(y[chunk], raw[k], below[k], above[k], self._widening[k], gradient[k])
        return gradient, gradient  # the second is replaced by the weight

    def best_start(self) -> Array:
        raw, root = (
            self.target.constant(np.zeros(self.n_outputs)),
            np.zeros(len(self.rows.y), np.uint16),
        )
        trees = [Leaves(k, root, 1) for k in range(self.n_outputs)]
        return np.concatenate([self.minimisers(raw, tree, None, 0.0, None) for tree in trees])

    def minimisers(
        self,
        raw: Array,
        tree: Leaves,
        sampled: Array | None,
        reg_alpha: float,
        wanted: Array | None,
    ) -> Array:
        ends, steps = np.zeros(tree.n_nodes + 1, np.uint64), np.zeros(tree.n_nodes)
        k = tree.output
        arrays = (
            self._y[k],
            raw[k],
            self._below[k],
            self._above[k],
            self.rows.weight,
            tree.leaf_of_row,
            sampled,
        )
        _sort_by_leaf(*arrays, self._widening[k], ends, steps, self._residuals, self._jumps)
        _quantiles(self._residuals, self._jumps, ends, reg_alpha, steps)
        return steps


@kernel
def _choose_slopes(
    y: Array, raw: Array, below: Array, above: Array, widening: float, out: Array
) -> None:
    for row in range(len(y)):
        shift = widening * (below[row] + above[row]) / 2
        under, over = below[row] + shift, above[row] + shift
        out[row] = under * (raw[row] < y[row]) + over * (raw[row] > y[row])


@kernel
def _sort_by_leaf(
    y: Array,
    raw: Array,
    below: Array,
    above: Array,
    weight: Array | None,
    leaf_of_row: Array,
    sampled: Array | None,
    widening: float,
    ends: Array,
    pulls: Array,
    residuals: Array,
    jumps: Array,
) -> None:
    """A counting sort. Afterwards a leaf's rows stop at `ends[leaf]`.

    Passing a row's y raises a leaf's slope by its jump, from minus the sum of the pulls.
    """
    one = np.uint64(1)
    for row in range(len(y)):
        if sampled is None or sampled[row]:
            ends[leaf_of_row[row] + one] += one
    for leaf in range(len(pulls)):
        ends[leaf + 1] += ends[leaf]
    for row in range(len(y)):
        if sampled is None or sampled[row]:
            leaf = leaf_of_row[row]
            at = ends[leaf]
            share = 1.0 if weight is None else weight[row]
            share = share if sampled is None else share * sampled[row]
            jump, pull = share * (above[row] - below[row]), share * -below[row]
            residuals[at], jumps[at], ends[leaf] = y[row] - raw[row], jump, at + one
            pulls[leaf] += pull + widening * (pull - jump / 2)


@kernel
def _quantiles(residuals: Array, jumps: Array, ends: Array, reg_alpha: float, pulls: Array) -> None:
    """Replace each leaf's total pull by its step."""
    start = np.uint64(0)
    for leaf in range(len(pulls)):
        mine, their_jumps = residuals[start : ends[leaf]], jumps[start : ends[leaf]]
        start, target = ends[leaf], pulls[leaf]
        if reg_alpha > 0:
            under, upto = _mass(mine, their_jumps, 0.0)
            if under - reg_alpha <= target <= upto + reg_alpha:
                pulls[leaf] = 0.0
                continue
            target += reg_alpha if target < under else -reg_alpha
        pulls[leaf] = _select(mine, their_jumps, target) if len(mine) else 0.0


@routine
def _mass(residuals: Array, jumps: Array, pivot: float) -> tuple[float, float]:
    under = upto = 0.0
    for row in range(len(residuals)):
        under = add_unordered(under, jumps[row] * (residuals[row] < pivot))
        upto = add_unordered(upto, jumps[row] * (residuals[row] <= pivot))
    return under, upto


@routine
def _select(residuals: Array, jumps: Array, target: float) -> float:
    """Where the jumps' running sum passes `target`; halfway to the next if it only meets it."""
    rounding, count, draw = 1e-11 * target, len(residuals), 0.5
    low, high = -np.inf, np.inf
    while count:
        draw = (draw + 0.6180339887498949) % 1.0
        a, b = residuals[int(draw * count)], residuals[int((1 - draw) * (count - 1))]
        pivot = max(min(a, b), min(max(a, b), residuals[count // 2]))
        under, upto = _mass(residuals[:count], jumps[:count], pivot)
        if under + rounding < target < upto - rounding:
            return pivot
        if target < upto - rounding:
            high, side = pivot, -1.0
            if target >= under - rounding:  # met just before the pivot
                return (pivot + _nearest(residuals[:count], pivot, side, low)) / 2
        else:
            low, side = pivot, 1.0
            if target <= upto + rounding:
                return (pivot + _nearest(residuals[:count], pivot, side, high)) / 2
            target -= upto
        kept = np.uint64(0)
        for row in range(count):
            residual = residuals[row]
            residuals[kept], jumps[kept] = residual, jumps[row]
            kept += np.uint64(side * residual > side * pivot)
        count = int(np.int64(kept))
    return pivot


@routine
def _nearest(residuals: Array, pivot: float, side: float, bound: float) -> float:
    """The pivot's neighbour on one side, or the pivot if it has none."""
    for residual in residuals:
        if side * pivot < side * residual < side * bound:
            bound = residual
    return bound if abs(bound) < np.inf else pivot
