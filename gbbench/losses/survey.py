"""What is worked out once about a loss on a target: where to start, and how to step.

It depends on the loss, the target and the weights alone, so a resumed fit decides as the first did.
"""

from typing import NamedTuple

import numpy as np

from gbbench.errors import InputError
from gbbench.losses.base import Array, Loss
from gbbench.losses.differences import typical_size
from gbbench.losses.rows import LeafRows, chunks, derivatives, not_finite, part, total_loss, values
from gbbench.losses.search import minimise_leaves
from gbbench.metrics import weighted_mean

SAMPLE_ROWS = 16_384


class Target(NamedTuple):
    """Targets and weights under one loss, for questions about constant raw scores."""

    loss: Loss
    y: Array
    weight: Array | None
    n_outputs: int

    def condensed(self) -> "Target":
        """One row for each class, which loses nothing, or an even sample of a regression's rows."""
        if self.loss.task == "regression":
            rows = slice(None, None, (len(self.y) - 1) // SAMPLE_ROWS + 1)
            weight = None if self.weight is None else self.weight[rows].copy()
            return self._replace(y=self.y[rows].copy(), weight=weight)
        n_classes = max(self.n_outputs, 2)
        weight = np.zeros(n_classes)
        for rows in chunks(len(self.y)):
            weight += np.bincount(self.y[rows].astype(np.intp), part(self.weight, rows), n_classes)
        # An absent class is taken as very rare, so that the start value stays finite.
        weight[weight == 0] = 1e-15 * weight.sum()
        return self._replace(y=self.loss.typed_target(np.arange(n_classes)), weight=weight)

    def constant(self, point: Array, rows: slice = slice(None)) -> Array:
        return np.repeat(point[:, None], len(self.y[rows]), axis=1)

    def total(self, point: Array) -> float:
        raw = np.broadcast_to(point[:, None], (self.n_outputs, len(self.y)))
        return float(total_loss(self.loss, self.y, self.weight, raw)[0])


def best_guess(target: Target) -> Array:
    """The best of the start values that common losses have."""
    if target.loss.task == "regression":
        mean = weighted_mean(target.y, target.weight)
        some = np.sort(target.y[:: len(target.y) // 1024 + 1])
        scores = [mean, some[len(some) // 2], 0.0, *([np.log(mean)] if mean > 0 else [])]
        guesses = [np.eye(1, target.n_outputs)[0] * score for score in scores]
    else:
        assert target.weight is not None
        logs = np.log(target.weight)
        odds = np.diff(logs) if target.n_outputs == 1 else logs - logs.mean()
        guesses = [odds, odds / 2, np.zeros(target.n_outputs)]
    totals = np.array([target.total(guess) for guess in guesses])
    if not np.isfinite(totals).any():
        raw = target.constant(guesses[0])
        raise not_finite(target.loss, 0, target.y, raw, value=values(target.loss, target.y, raw))
    return guesses[int(np.argmin(np.where(np.isfinite(totals), totals, np.inf)))]


@np.errstate(all="ignore")
def best_constant(target: Target, guess: Array) -> Array:
    """The raw scores with the least weighted loss, found one output at a time."""
    point = guess.copy()
    for _ in range(3 if target.n_outputs == 1 else 100):
        if _is_minimum(target, point):
            break
        before = point.copy()
        one_leaf = np.zeros(len(target.y), np.uint16)
        for k in range(target.n_outputs):
            rows = LeafRows(*target[:3], target.constant(point), k, one_leaf)
            point[k] += minimise_leaves(rows, rows.slopes(np.zeros(1)))[0]
        if (np.abs(point - before) <= 1e-10 * np.abs(point)).all():
            break
    if target.loss.task != "regression" and np.abs(point - guess).max() > 10:
        # A bounded loss can favour the larger class for ever, leaving no slope to learn by.
        return np.zeros(target.n_outputs)
    return point


def _is_minimum(target: Target, point: Array) -> bool:
    slope, bend, size = np.zeros((3, target.n_outputs))
    for rows in chunks(len(target.y), target.n_outputs):
        raw = target.constant(point, rows)
        gradient, hessian = derivatives(target.loss, target.y[rows], raw)
        if not np.isfinite(gradient).all():
            raise not_finite(target.loss, 0, target.y[rows], raw, gradient=gradient)
        if target.weight is not None:
            gradient, hessian = gradient * target.weight[rows], hessian * target.weight[rows]
        slope += gradient.sum(axis=1)
        bend += hessian.sum(axis=1)
        size += np.abs(gradient).sum(axis=1)
    return bool(((np.abs(slope) <= 1e-12 * size) & (bend > 0)).all())


@np.errstate(all="ignore")
def refuse_uphill_gradient(target: Target, point: Array) -> None:
    """A gradient with the wrong sign would train quietly to nonsense."""
    loss, y, raw = target.loss, target.y, target.constant(point)
    length = typical_size(y - point[0]) if loss.in_target_units() else 1.0
    nudge = 1e-4 * np.sign(derivatives(loss, y, raw)[0])
    nudge[0] *= length
    ahead, behind = values(loss, y, raw + nudge), values(loss, y, raw - nudge)
    rise, rounding = ahead - behind, 1e-9 * np.abs(ahead)
    if np.count_nonzero(rise < -rounding) > 9 * np.count_nonzero(rise > rounding):
        raise InputError(
            f"The loss {loss.label} gave a gradient with the wrong sign in round 0: its value "
            "falls where the gradient says that it rises."
        )


class Curvature(NamedTuple):
    describes: Array  # for each output: Newton steps suit it
    factor: Array  # for each output: what to multiply its derivatives by
    convex: bool  # no Hessian was negative


@np.errstate(all="ignore")
def judge_curvature(target: Target, start: Array) -> Curvature:
    """Does the Hessian describe the loss around the start value? No test here has units."""
    loss, y, raw = target.loss, target.y, target.constant(start)
    gradient, hessian = derivatives(loss, y, raw)
    if np.isnan(gradient + hessian).any():
        raise not_finite(loss, 0, y, raw, gradient=gradient, Hessian=hessian)
    describes, factor = np.zeros(len(raw), bool), np.ones(len(raw))
    at_start = target.total(start)
    for k in range(len(raw)):
        size, bend = np.abs(gradient[k]), hessian[k]
        pull, typical = weighted_mean(size, target.weight), weighted_mean(bend, target.weight)
        if not 0 < typical < np.inf:
            continue
        vanishing = weighted_mean(size * (bend <= 1e-9 * typical), target.weight)
        weak = weighted_mean(size * (bend <= 0.1 * typical), target.weight)
        moved = raw.copy()
        moved[k] -= np.sign(gradient[k]) * (pull / typical)  # each row takes a typical Newton step
        after, after_size = total_loss(loss, y, target.weight, moved)
        falls = after <= at_start + 1e-12 * after_size
        describes[k] = falls and vanishing <= 1e-3 * pull and weak <= 0.51 * pull
        if describes[k] and _needs_rescaling(loss, typical):
            factor[k] = 1 / typical
    return Curvature(
        describes, factor, bool((hessian >= -1e-6 * typical_size(hessian.ravel())).all())
    )


def _needs_rescaling(loss: Loss, typical: float) -> bool:
    """λ and min_child_weight count in Hessians, and would stifle one that units make tiny.

    A Gaussian's is 1/σ². Behind a link a small Hessian usually means rare events, which deserve it.
    """
    if loss.task != "regression":
        return False
    return loss.n_outputs > 1 or typical < (0.1 if loss.in_target_units() else 1e-6)
