"""A blend that needs no tuning. Its numbers were chosen on 34 real tables: see docs/auto.md."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gbbench.boosters.recipe import Member, Recipe, Trial, Trials
from gbbench.data.dataset import CLASSIFICATION
from gbbench.model.ensemble import Model
from gbbench.registry import register

_EXACT = "target_statistics", "crosses"
_ALL = *_EXACT, "projections"
_GREEDY = {"max_depth": 6, "colsample_bynode": 0.4}
_RANDOM = {"max_depth": 8, "colsample_bynode": 0.6, "splitter": "random"}
_SYMMETRIC = {
    "max_depth": 6,
    "colsample_bylevel": 0.5,
    "grow_policy": "symmetric",
    "leaf_model": "linear",
}
# Unlike in their trees, leaves and columns, so that they err on different rows.
PLAIN = Member("plain", _GREEDY)
GREEDY = Member("greedy", _GREEDY, _ALL)
RANDOM = Member("random", _RANDOM, _ALL)
SYMMETRIC = Member("symmetric", _SYMMETRIC, _EXACT)
PROJECTED = Member("projected", _SYMMETRIC, _ALL)
SMOOTH = Member("smooth", _RANDOM | {"leaf_model": "linear"}, _ALL)


class Plan(NamedTuple):
    members: list[Member]
    trial_rate: float
    rate: float
    more_rounds: float = 1.2  # for the rows that trials held out, and as a blend overfits later
    subsample: float = 0.8


# By effort, then by task. Ranking goes as two classes do.
PLANS = {
    1: {
        "regression": Plan([SYMMETRIC, GREEDY], 0.3, 0.12, more_rounds=1.6, subsample=1),
        "binary": Plan([SYMMETRIC, GREEDY], 0.35, 0.17, subsample=1),
        "multiclass": Plan([PLAIN, GREEDY], 0.4, 0.15),
    },
    2: {
        "regression": Plan([SYMMETRIC, GREEDY, SMOOTH], 0.2, 0.08, more_rounds=1.6, subsample=1),
        "binary": Plan([SYMMETRIC, PLAIN, PROJECTED], 0.2, 0.08),
        "multiclass": Plan([PLAIN, GREEDY, RANDOM], 0.2, 0.08),
    },
    3: {
        "regression": Plan([SYMMETRIC, PROJECTED, PLAIN, GREEDY, SMOOTH], 0.2, 0.05),
        "binary": Plan([SYMMETRIC, PROJECTED, PLAIN, GREEDY, SMOOTH], 0.2, 0.05),
        "multiclass": Plan([PROJECTED, PLAIN, GREEDY, RANDOM], 0.2, 0.06),
    },
}
_HELD_ROWS = {1: 0, 2: 500, 3: 2000}  # further folds are tried until so many have been held out
_FOLDS, _PATIENCE = 5, 2.5  # patience is in rounds x rate
_MOST_CELLS_TO_PROJECT = 20_000_000
_TOLERANCE, _LEAST_WEIGHT = 0.04, 0.2
_ROWS_TO_CALIBRATE = 1000  # with so many held out, half of the best change of scale is made


@register("booster", "auto")
class Auto(Recipe):
    """Tries unlike kinds of tree, leaf and encoder, and blends the best. It needs no tuning."""

    effort: Literal[1, 2, 3] = 1

    def encoders(self, model: Model, n_rows: int) -> list[Any]:
        return list(_ALL if n_rows * model.schema.n_features <= _MOST_CELLS_TO_PROJECT else _EXACT)

    def folds(self, n_rows: int) -> tuple[int, int]:
        count = max(_FOLDS, min(20, n_rows // 20_000))
        return count, min(count, 1 + _HELD_ROWS[self.effort] * count // n_rows)

    def blend(self, model: Model, n_rows: int, trials: Trials) -> list[Member]:
        plan = PLANS[self.effort]["binary" if model.task == "ranking" else model.task]
        shared = {"subsample": plan.subsample, "max_bin": 128 if n_rows < 5000 else 255}
        members = [_with(each, **shared) for each in plan.members]

        # Long steps find the number of rounds quickly, and it carries over to short ones.
        patience = round(_PATIENCE / plan.trial_rate)
        quick = {"learning_rate": plan.trial_rate, "early_stopping_rounds": patience}
        tried = trials.run([_with(each, **quick, n_estimators=_most(plan)) for each in members])
        stretch = plan.more_rounds * plan.trial_rate / plan.rate

        weights = _weights(tried, 2 if model.task == "regression" else 1)
        if model.task in CLASSIFICATION:
            moves = np.tensordot(weights, [trial.moves for trial in tried], 1)
            weights *= _calibration(moves, trials)
        return [
            replace(
                _with(member, learning_rate=plan.rate, n_estimators=round(trial.rounds * stretch)),
                weight=weight,
            )
            for member, trial, weight in zip(members, tried, weights, strict=True)
            if weight
        ]


def _most(plan: Plan) -> int:
    """Rounds of a trial. Lower rates are for those who will wait longer."""
    return round(7 / (plan.trial_rate * plan.rate))


def _with(member: Member, **parameters: Any) -> Member:
    return replace(member, parameters={**member.parameters, **parameters})


def _weights(tried: list[Trial], power: int) -> np.ndarray:
    """They fall with a member's excess error, and more slowly where few rows have measured it.

    Weights that were fitted to so few rows would follow their noise.
    """
    errors = np.nan_to_num([trial.error for trial in tried], nan=np.inf, posinf=np.inf)
    best, tolerance = errors.min(), _TOLERANCE * (1 + 30 / np.sqrt(tried[0].moves.shape[1]))
    with np.errstate(all="ignore"):
        excess = np.where(errors == best, 0, power * (errors - best) / abs(best))
    weights = np.exp(-excess / tolerance)
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()


def _calibration(moves: np.ndarray, trials: Trials) -> float:
    """The factor on the scores that suits held-out rows, drawn towards 1."""
    factors, n_held = [1, 0.95, 1.05, 0.9, 1.1, 0.8, 1.2], moves.shape[1]
    best = min(factors, key=lambda factor: trials.error(factor * moves))
    return 1 + (best - 1) * n_held / (n_held + _ROWS_TO_CALIBRATE)
