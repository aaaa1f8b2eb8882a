"""How a loss bends around its start value, which decides how each output steps.

No test here has units.
"""

import math
from typing import NamedTuple

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.evaluation import ALL, LossOnRows, not_finite
from gbbench.losses.base import Array
from gbbench.metrics.base import weighted_mean


class Curvature(NamedTuple):
    """The arrays have an entry for each output."""

    describes: Array  # Newton steps suit it
    typical: Array  # its mean Hessian
    # About how far it can move before its Hessian means little: 1 for a logarithm or log odds.
    # An output in the target's units has none, and has a reach instead.
    length: Array
    reach: float = math.inf  # its typical Newton step, unless the loss is quadratic
    noise: float = 0.0  # a classifier's gradient² / Hessian at even odds, if it takes Newton steps
    has_scale: bool = False  # a regression's other outputs answer to the errors of one
    location: int = 0  # that one
    convex: bool = True  # no Hessian was negative
    # If the location's Hessian turns negative far out, as Student's does, it steps by Fisher
    # scoring: on this share of its Hessian at y, which is about the expected one.
    scoring: float = 0.0


@np.errstate(all="ignore")
def judge_curvature(target: LossOnRows, start: Array) -> Curvature:
    loss, y, weight, raw = target.loss, target.y_of(0), target.rows.weight, target.constant(start)
    gradient, hessian = target.derivatives(raw)
    if np.isnan(gradient + hessian).any():
        raise not_finite(loss, 0, y, raw, gradient=gradient, Hessian=hessian)
    describes, (typical, steps) = np.zeros(len(raw), bool), np.full((2, len(raw)), np.inf)
    at_start = target.total_at(start)
    for k in range(len(raw)):
        size, bend = np.abs(gradient[k]), hessian[k]
        pull, typical[k] = weighted_mean(size, weight), weighted_mean(bend, weight)
        is_even = bend.min() == bend.max()
        if spread := abs(bend[0]) if is_even else weighted_mean(np.abs(bend), weight):
            steps[k] = pull / spread
        if not 1e-300 < typical[k] < np.inf:
            continue
        if is_even and loss.curvature_growth == 0:  # a parabola
            describes[k] = True
            continue
        vanishing = weighted_mean(size * (bend <= 1e-9 * typical[k]), weight)
        weak = weighted_mean(size * (bend <= 0.1 * typical[k]), weight)
        moved = raw.copy()
        moved[k] -= np.sign(gradient[k]) * (pull / typical[k])  # a typical Newton step for each row
        after, after_size = target.total(moved)
        falls = after <= at_start + 1e-12 * after_size
        describes[k] = falls and vanishing <= 1e-3 * pull and weak <= 0.51 * pull
    length, reach, noise = np.fmax(1.0, steps / 2), math.inf, 0.0
    has_scale = loss.task == "regression" and len(raw) > 1
    is_one_each = target.rows.y.shape[1:] == (len(raw),)
    means = (
        list(range(len(raw))) if is_one_each else _pulled_by_y(y, gradient) if has_scale else [0]
    )
    in_units = [k for k in means if _predicts_y(target, k, raw, at_start)]
    at = (in_units or means)[0]
    if in_units:
        length[in_units if is_one_each else at] = np.inf
        if np.ptp(hessian[at]) > 1e-3 * abs(typical[at]):
            reach = float(steps[at])
    if loss.task != "regression" and describes.all():
        slopes, bends = target.derivatives(np.zeros_like(raw))
        noise = float(np.square(slopes).sum() / np.abs(bends).sum()) if bends.any() else 0.0
    if has_scale:
        raw[at] += steps[at] if 0 < steps[at] < np.inf else typical_size(y - raw[at])
        change = np.abs(target.derivatives(raw)[0] - gradient).sum(axis=1)
        has_scale = not np.delete(change <= 1e-4 * np.abs(gradient).sum(axis=1), at).all()
    scoring = _scoring(target, start, at, typical[at]) if has_scale and in_units else 0.0
    if scoring:
        describes[:], reach = True, math.inf
        for k in np.delete(range(len(raw)), at):  # the expected Hessian is the gradient's variance
            typical[k], length[k] = (
                max(typical[k], weighted_mean(gradient[k] ** 2, weight), 1e-300),
                1,
            )
    convex = not scoring and bool((hessian >= -1e-6 * typical_size(hessian.ravel())).all())
    return Curvature(describes, typical, length, reach, noise, has_scale, at, convex, scoring)


def _scoring(target: LossOnRows, start: Array, at: int, typical: float) -> float:
    """See `Curvature.scoring`."""
    raw = target.constant(start)
    central = weighted_mean(central_hessian(target, raw, at), target.rows.weight)
    if not 0 < typical < central < 20 * typical:
        return 0.0
    raw[at] = target.y_of(at) + 100 / math.sqrt(central)
    return typical / central if (target.derivatives(raw)[1][at] < 0).all() else 0.0


def central_hessian(target: LossOnRows, raw: Array, output: int, chunk: slice = ALL) -> Array:
    """An output's Hessian on a run of rows, were it exactly at their y."""
    at_y = raw.copy()
    at_y[output] = target.y_of(output)[chunk]
    return target.derivatives(at_y, chunk)[1][output]


def _pulled_by_y(y: Array, gradient: Array) -> list[int]:
    """The outputs that small targets pull down and large ones up, as a mean; or else the first."""
    signs = np.sign(gradient[:, y.argsort()])
    follows_y = (np.diff(signs) <= 0).all(axis=1) & (signs[:, 0] > signs[:, -1])
    return np.flatnonzero(follows_y).tolist() or [0]


def _predicts_y(target: LossOnRows, output: int, raw: Array, at_start: float) -> bool:
    """A loss with a link that its author did not declare is not at its least where raw = y."""
    if output == 0 and not target.loss.in_target_units():
        return False
    at_y = raw.copy()
    at_y[output] = target.y_of(output)
    total, size = target.total(at_y)
    return bool(total <= at_start + 1e-12 * size < np.inf)
