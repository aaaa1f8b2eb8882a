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
_LIGHT = {"max_depth": 6, "colsample_bytree": 0.4, "min_child_weight": 0}  # parts a few rows too
_SYMMETRIC = {"grow_policy": "symmetric", "max_depth": 6, "colsample_bytree": 0.5}
_LINEAR = _SYMMETRIC | {"leaf_model": "linear", "colsample_bytree": 1, "colsample_bylevel": 0.5}
_SHARED = _SYMMETRIC | {"multi_strategy": "multi_output_tree"}
_RANDOM = {"splitter": "random", "max_bin": 64}

# Unlike in their trees, leaves and columns, so that they err on different rows.
PLAIN = Member("plain", _GREEDY)
SMALL = Member("small", {"max_depth": 3, "subsample": 0.8})
GREEDY = Member("greedy", _GREEDY, _ALL)
LIGHT = Member("light", _LIGHT, _ALL)
RANDOM = Member("random", _LIGHT | _RANDOM | {"max_depth": 4, "max_bin": 32}, _ALL)
SHALLOW = Member("shallow", _LINEAR | {"max_depth": 4}, _EXACT)
SYMMETRIC = Member("symmetric", _LINEAR, _EXACT)
DEEP = Member("deep", _SYMMETRIC | {"leaf_model": "linear", "max_depth": 8}, _EXACT)
PROJECTED = Member("projected", _SYMMETRIC | {"leaf_model": "linear"}, _ALL)
SMOOTH = Member("smooth", _SYMMETRIC | _RANDOM | {"leaf_model": "linear"}, _ALL)
# One tree for all classes, so that a class of few rows learns from the splits of the others.
SHARED = Member("shared", _SHARED | {"max_bin": 32})
SHARED_RANDOM = Member("shared_random", _SHARED | _RANDOM, _ALL)
SHARED_SHALLOW = Member("shared_shallow", _SHARED | {"max_depth": 4, "max_bin": 32}, _ALL)


class Plan(NamedTuple):
    members: list[Member]
    trial_rate: float
    rate: float
    more_rounds: float = 1.3  # for the rows that trials held out, and as a blend overfits later


# By effort, then by task. Ranking goes as two classes do.
PLANS = {
    1: {
        "regression": Plan([SYMMETRIC, GREEDY], 0.3, 0.12, more_rounds=1.6),
        "binary": Plan([PROJECTED, LIGHT], 0.35, 0.18),
        "multiclass": Plan([SHARED, RANDOM], 0.4, 0.2),
        "many classes": Plan([SHARED, SHARED_SHALLOW], 0.3, 0.15),
    },
    2: {
        "regression": Plan([SHALLOW, DEEP, GREEDY], 0.25, 0.1, more_rounds=1.6),
        "binary": Plan([SYMMETRIC, SMOOTH, PLAIN], 0.25, 0.1),
        "multiclass": Plan([SHARED, SHARED_RANDOM, RANDOM], 0.3, 0.12),
        "many classes": Plan([SHARED, SHARED_SHALLOW, SHARED_RANDOM], 0.3, 0.12),
    },
    3: {
        "regression": Plan([SHALLOW, SYMMETRIC, DEEP, GREEDY], 0.2, 0.08, more_rounds=1.8),
        "binary": Plan([SYMMETRIC, SMOOTH, PLAIN, LIGHT, RANDOM], 0.25, 0.07),
        "multiclass": Plan([SHARED, SHARED_RANDOM, PLAIN, GREEDY, RANDOM], 0.25, 0.09),
        "many classes": Plan([SHARED, SHARED_SHALLOW, SHARED_RANDOM], 0.2, 0.08),
    },
}
# Trials on so few rows cannot tell bold members from lucky ones.
FOR_FEW_ROWS = Plan([SMALL, SHALLOW], 0.2, 0.1, more_rounds=1)
_MANY_CLASSES = 13  # from here on, a tree for each is too slow and too large
_HELD_ROWS = {1: 90, 2: 500, 3: 2000}  # further folds are tried until so many have been held out
_TRIAL_ROWS = {1: 100_000, 2: 200_000, 3: 400_000}
_LARGE_TABLE_ROUNDS = {1: 200, 2: 600, 3: 1500}  # at a million rows or more
_FEW, _SMALL, _MEDIUM, _LARGE, _LARGE_CELLS = 200, 2000, 30_000, 200_000, 20_000_000
_FOLDS, _MOST_FOLDS, _PATIENCE = 5, 4, 2.5  # patience is in rounds x rate
_TOLERANCE, _LEAST_WEIGHT = 0.04, 0.2
_ROWS_TO_CALIBRATE = 1000  # with so many held out, half of the best change of scale is made


@register("booster", "auto")
class Auto(Recipe):
    """Tries unlike kinds of tree, leaf and encoder, and blends the best. It needs no tuning."""

    effort: Literal[1, 2, 3] = 1

    def encoders(self, model: Model, n_rows: int) -> list[Any]:
        if self.effort == 1 and n_rows < _SMALL and model.task in CLASSIFICATION:
            return ["target_statistics", "projections"]  # so few labels choose crosses by chance
        if not _is_large(model, n_rows):
            return list(_ALL)
        few = min(20, max(2, self.effort * model.schema.n_features // 5))  # for memory's sake
        pairs = {"name": "target_statistics", "max_pairs": few // 2}
        return [pairs, {"name": "crosses", "max_crosses": few}]

    def trial_rows(self, n_rows: int) -> int:
        return n_rows if n_rows < 1.5 * _TRIAL_ROWS[self.effort] else _TRIAL_ROWS[self.effort]

    def folds(self, n_rows: int) -> tuple[int, int]:
        count = max(_FOLDS, min(20, n_rows // 20_000))
        return count, min(_MOST_FOLDS, 1 + _HELD_ROWS[self.effort] * count // n_rows)

    def blend(self, model: Model, n_rows: int, trials: Trials) -> list[Member]:
        is_tiny = n_rows < _FEW and model.task != "multiclass"
        plan = FOR_FEW_ROWS if is_tiny else PLANS[self.effort][_kind(model)]
        members = [self._sized(each, model, n_rows) for each in plan.members]

        # Long steps find the number of rounds quickly, and it carries over to short ones.
        quick = {
            "learning_rate": plan.trial_rate,
            "early_stopping_rounds": round(_PATIENCE / plan.trial_rate),
            "n_estimators": round(7 / (plan.trial_rate * plan.rate)),
        }
        if is_tiny and model.task == "binary":  # its classes may part by chance
            quick["n_estimators"] = 1 + n_rows // 2
        tried = trials.run([_with(each, **quick) for each in members])

        weights = _weights(tried, 2 if model.task == "regression" else 1)
        if model.task in CLASSIFICATION:
            moves = np.tensordot(weights, [trial.moves for trial in tried], 1)
            weights *= _calibration(moves, trials)
        stretch = plan.more_rounds * (n_rows / trials.n_rows) ** 0.3
        return [
            replace(self._paced(member, plan, stretch * trial.rounds, n_rows), weight=weight)
            for member, trial, weight in zip(members, tried, weights, strict=True)
            if weight
        ]

    def _sized(self, member: Member, model: Model, n_rows: int) -> Member:
        if _is_large(model, n_rows):  # each set of columns would be a copy
            member = replace(member, encoders=_EXACT)
        bins = member.parameters.get(
            "max_bin", 64 if n_rows < _SMALL else 128 if n_rows < 5000 else 255
        )
        return _with(member, max_bin=bins if n_rows < _MEDIUM else 255)

    def _paced(self, member: Member, plan: Plan, trial_rounds: float, n_rows: int) -> Member:
        """It goes as far as so many rounds of a trial would: on a large table, in longer steps."""
        length = trial_rounds * plan.trial_rate
        most = _LARGE_TABLE_ROUNDS[self.effort] * max(1, 1e6 / n_rows) ** 0.5
        rounds = max(1, round(min(length / plan.rate, most)))
        rate = plan.rate if length / plan.rate <= most else min(length / rounds, plan.trial_rate)
        return _with(member, learning_rate=rate, n_estimators=rounds)


def _kind(model: Model) -> str:
    if model.task == "multiclass" and model.n_outputs >= _MANY_CLASSES:
        return "many classes"
    return "binary" if model.task == "ranking" else model.task


def _is_large(model: Model, n_rows: int) -> bool:
    return n_rows > _LARGE or n_rows * model.schema.n_features > _LARGE_CELLS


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
    factors, (n_outputs, n_held) = [1, 0.95, 1.05, 0.9, 1.1, 0.8, 1.2], moves.shape
    if n_outputs >= _MANY_CLASSES:  # a row says more, and shared trees are slow to grow sure
        factors, n_held = [*factors, 1.3, 1.45], n_held * n_outputs
    best = min(factors, key=lambda factor: trials.error(factor * moves))
    return 1 + (best - 1) * n_held / (n_held + _ROWS_TO_CALIBRATE)
