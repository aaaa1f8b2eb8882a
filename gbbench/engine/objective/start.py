"""The start value: the constant raw scores with the least loss.

It depends on the loss and the rows alone, so a resumed fit decides as the first did.
"""

from collections.abc import Iterator

import numpy as np

from gbbench.derivatives.differences import typical_size
from gbbench.engine.objective.evaluation import (
    LeafLosses,
    LossOnRows,
    not_finite,
)
from gbbench.engine.objective.line_search import minimise_leaves
from gbbench.errors import InputError
from gbbench.losses.base import Array
from gbbench.metrics.base import weighted_mean

_FAR = 5.0  # on the scale of a logarithm or of log odds


def best_start(target: LossOnRows, check_sign: bool = False) -> Array:
    guesses = _guesses(target)
    first = next(guesses)
    # A Hessian that changes by bounded factors never changes sign, so this minimum is the only one.
    if target.loss.curvature_growth < np.inf and not check_sign and _is_least(target, first):
        return first
    guess = _best_of(target, [first, *guesses])
    if check_sign:
        refuse_uphill_gradient(target, guess)
    point = best_constant(target, guess)
    return _apart_from_ties(target, point) if target.n_outputs > 1 else point


def _apart_from_ties(target: LossOnRows, point: Array) -> Array:
    """Where most of y is one value, a robust likelihood has its least at a scale of 0, and would
    never reach the other rows from there. So the scale starts from those rows alone."""
    rows = target.rows
    if not target.loss.in_target_units() or rows.y.ndim == 2:
        return point
    misses = np.abs(rows.y - target.constant(point)[0])
    others = misses > 1e-9 * misses.mean()
    if 0 < others.mean() < 0.5:
        rest, root = target._replace(rows=rows.take(others)), np.zeros(others.sum(), np.uint16)
        for k in range(1, target.n_outputs):
            leaf = LeafLosses(rest, rest.constant(point), k, root)
            point[k] += minimise_leaves(leaf, leaf.slopes(np.zeros(1)))[0]
    return point


def _guesses(target: LossOnRows) -> Iterator[Array]:
    """The start values that common losses have."""
    rows, zeros = target.rows, np.zeros(target.n_outputs)
    shift = zeros if rows.margin is None else rows.margin.mean(axis=1)
    if rows.margin is not None:
        yield zeros
    if target.loss.task == "regression":
        if rows.y.shape[1:] == zeros.shape:
            yield np.average(rows.y, 0, rows.weight) - shift
        y = target.y_of(0)
        mean, first = weighted_mean(y, rows.weight), np.eye(1, target.n_outputs)[0]
        yield first * mean - shift
        some = np.sort(y[:: len(y) // 1024 + 1])
        for score in [some[len(some) // 2], 0.0, *([np.log(mean)] if mean > 0 else [])]:
            yield first * score - shift
    else:
        logs = np.log(target.class_weights())
        odds = logs[1:] - logs[0] if target.n_outputs == 1 else logs - logs.mean()
        yield from (odds - shift, odds / 2 - shift, zeros - shift)


def _best_of(target: LossOnRows, guesses: list[Array]) -> Array:
    totals = np.array([target.total_at(guess) for guess in guesses])
    if not np.isfinite(totals).any():
        raw = target.constant(guesses[0])
        raise not_finite(target.loss, 0, target.rows.y, raw, value=target.values(raw))
    return guesses[int(np.argmin(np.where(np.isfinite(totals), totals, np.inf)))]


def _is_least(target: LossOnRows, point: Array) -> bool:
    slope, bend, size = _sums(target, point)
    return bool(((np.abs(slope) <= 1e-12 * size) & (bend > 0) & (size < np.inf)).all())


@np.errstate(all="ignore")
def best_constant(target: LossOnRows, guess: Array) -> Array:
    """The raw scores with the least weighted loss, found one output at a time."""
    point = guess.copy()
    for _ in range(3 if target.n_outputs == 1 else 100):
        slope, bend, size = _sums(target, point)
        if not np.isfinite(slope).all():
            raw = target.constant(point)
            gradient = target.derivatives(raw)[0]
            raise not_finite(target.loss, 0, target.rows.y, raw, gradient=gradient)
        if ((np.abs(slope) <= 1e-12 * size) & (bend > 0)).all():
            break
        before, one_leaf = point.copy(), np.zeros(len(target.rows.y), np.uint16)
        if target.loss.task == "multiclass" and target.rows.margin is not None and (bend > 0).all():
            # Searching class by class would pass over the whole table far too often.
            point -= (1 - 1 / target.n_outputs) * np.clip(slope / bend, -1, 1)
            if (np.abs(slope) <= 1e-6 * size).all():
                break
            continue
        for k in range(target.n_outputs):
            rows = LeafLosses(target, target.constant(point), k, one_leaf)
            point[k] += minimise_leaves(rows, rows.slopes(np.zeros(1)))[0]
            has_no_units = k > 0 or not target.loss.in_target_units()
            has_others = target.loss.task == "regression" and target.n_outputs > 1
            if has_no_units and has_others and target.loss.rowwise and target.rows.y.ndim == 1:
                _leave_the_plateau(target, point, k, guess[k])
        if (np.abs(point - before) <= 1e-10 * np.abs(point)).all():
            break
    if target.loss.task != "regression" and np.abs(point - guess).max() > 10:
        # A bounded loss can favour the larger class for ever, leaving no slope to learn by.
        return np.zeros(target.n_outputs)
    return point


def negligible(target: LossOnRows, point: Array) -> float:
    """A change in the total loss that is as nothing beside the differences between rows."""
    losses = target.values(target.constant(point))
    spread = np.abs(losses - weighted_mean(losses, target.rows.weight))
    return 1e-3 * float(spread.sum() if target.rows.weight is None else spread @ target.rows.weight)


def _leave_the_plateau(target: LossOnRows, point: Array, k: int, guess: float) -> None:
    """Bring an output whose best value is infinite back to where it still has a slope to learn by.

    The share of extra zeros in counts that have none is such an output.
    """
    if abs(point[k] - guess) > _FAR:
        allowed, nearer = (
            target.total_at(point) + (negligible(target, point) or 1e-7 * len(target.rows.y)),
            point.copy(),
        )
        for distance in _FAR * 1.25 ** np.arange(8):
            nearer[k] = guess + np.copysign(distance, point[k] - guess)
            if distance < abs(point[k] - guess) and not target.total_at(nearer) > allowed:
                point[k] = nearer[k]
                return


@np.errstate(all="ignore")
def _sums(target: LossOnRows, point: Array) -> tuple[Array, Array, Array]:
    """Each output's weighted sums of the gradient, the Hessian and the gradient's size."""
    slope, bend, size = np.zeros((3, target.n_outputs))
    for rows in target.chunks():
        raw = target.constant(point, rows)
        gradient, hessian = target.derivatives(raw, rows)
        if target.rows.weight is not None:
            gradient, hessian = (
                gradient * target.rows.weight[rows],
                hessian * target.rows.weight[rows],
            )
        slope += gradient.sum(axis=1)
        bend += hessian.sum(axis=1)
        size += np.abs(gradient).sum(axis=1)
    return slope, bend, size


@np.errstate(all="ignore")
def refuse_uphill_gradient(target: LossOnRows, point: Array) -> None:
    """A gradient with the wrong sign would train quietly to nonsense."""
    loss, y, raw = target.loss, target.y_of(0), target.constant(point)
    length = typical_size(y - point[0]) if loss.in_target_units() else 1.0
    nudge = 1e-4 * np.sign(target.derivatives(raw)[0])
    nudge[0] *= length
    ahead, behind = target.values(raw + nudge), target.values(raw - nudge)
    rise, rounding = ahead - behind, 1e-9 * np.abs(ahead)
    if np.count_nonzero(rise < -rounding) > 9 * np.count_nonzero(rise > rounding):
        raise InputError(
            f"The loss {loss.label} gave a gradient with the wrong sign in round 0: its value "
            "falls where the gradient says that it rises."
        )
