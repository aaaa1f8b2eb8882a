"""How a loss bends around its start value, which decides how each output steps.

No test here has units.
"""

import math
from typing import NamedTuple

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.evaluation import LossOnRows, derivatives, not_finite
from gbbench.losses.base import Array
from gbbench.metrics.base import weighted_mean


class Curvature(NamedTuple):
    """The arrays have an entry for each output."""

    describes: Array  # Newton steps suit it
    typical: Array  # its mean Hessian
    # About how far it can move before its Hessian means little: 1 for a logarithm or log odds.
    # A first output in the target's units has none, and has a reach instead.
    length: Array
    reach: float = math.inf  # its typical Newton step, unless the loss is quadratic
    noise: float = 0.0  # a classifier's gradient² / Hessian at even odds, if it takes Newton steps
    has_scale: bool = False  # a regression's later outputs answer to the errors of its first
    convex: bool = True  # no Hessian was negative


@np.errstate(all="ignore")
def judge_curvature(target: LossOnRows, start: Array) -> Curvature:
    loss, y, weight, raw = target.loss, target.rows.y, target.rows.weight, target.constant(start)
    gradient, hessian = derivatives(loss, y, raw)
    if np.isnan(gradient + hessian).any():
        raise not_finite(loss, 0, y, raw, gradient=gradient, Hessian=hessian)
    describes, (typical, steps) = np.zeros(len(raw), bool), np.full((2, len(raw)), np.inf)
    at_start = target.total_at(start)
    for k in range(len(raw)):
        size, bend = np.abs(gradient[k]), hessian[k]
        pull, typical[k] = weighted_mean(size, weight), weighted_mean(bend, weight)
        if bend.any():
            steps[k] = pull / weighted_mean(np.abs(bend), weight)
        if not 1e-300 < typical[k] < np.inf:
            continue
        vanishing = weighted_mean(size * (bend <= 1e-9 * typical[k]), weight)
        weak = weighted_mean(size * (bend <= 0.1 * typical[k]), weight)
        moved = raw.copy()
        moved[k] -= np.sign(gradient[k]) * (pull / typical[k])  # a typical Newton step for each row
        after, after_size = target.total(moved)
        falls = after <= at_start + 1e-12 * after_size
        describes[k] = falls and vanishing <= 1e-3 * pull and weak <= 0.51 * pull
    length, reach, noise = np.fmax(1.0, steps / 2), math.inf, 0.0
    if _first_output_is_y(target, raw, at_start):
        length[0] = np.inf
        if np.ptp(hessian[0]) > 1e-3 * abs(typical[0]):
            reach = float(steps[0])
    if loss.task != "regression" and describes.all():
        slopes, bends = derivatives(loss, y, np.zeros_like(raw))
        noise = float(np.square(slopes).sum() / np.abs(bends).sum()) if bends.any() else 0.0
    has_scale = loss.task == "regression" and len(raw) > 1
    if has_scale:
        raw[0] += steps[0] if 0 < steps[0] < np.inf else typical_size(y - raw[0])
        change = np.abs(derivatives(loss, y, raw)[0] - gradient)[1:].sum(axis=1)
        has_scale = not (change <= 1e-4 * np.abs(gradient[1:]).sum(axis=1)).all()
    convex = bool((hessian >= -1e-6 * typical_size(hessian.ravel())).all())
    return Curvature(describes, typical, length, reach, noise, has_scale, convex)


def _first_output_is_y(target: LossOnRows, raw: Array, at_start: float) -> bool:
    """A loss with a link that its author did not declare is not at its least where raw = y."""
    if not target.loss.in_target_units():
        return False
    total, size = target.total(np.vstack([target.rows.y, raw[1:]]))
    return bool(total <= at_start + 1e-12 * size < np.inf)
