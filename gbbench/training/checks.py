"""Refusing what a faulty booster makes, before a kernel indexes with it or a file stores it."""

from typing import Any, get_args

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.data.rows import take_rows
from gbbench.engine.fit import Fit
from gbbench.errors import InputError, unknown
from gbbench.model.ensemble import Combine, Model, Round, Scores
from gbbench.model.linear import owners
from gbbench.trees.blocks import by_column, in_memory_parts


def _require(booster: Booster, sound: Any, what: str) -> None:
    if not sound:
        raise InputError(f"The booster {booster.label} must {what}.")


def check_start(booster: Booster, model: Model) -> None:
    n = model.n_outputs
    sound = model.start.shape == (n,) and np.isfinite(model.start).all()
    _require(booster, sound, f"start from {n} finite number(s)")
    if model.combine not in get_args(Combine):
        raise unknown(f"combine of the booster {booster.label}:", model.combine, get_args(Combine))
    _require(booster, model.combine != "median" or n == 1, "have one output to take a median")


def check_resumed(booster: Booster, fit: Fit) -> None:
    """All of a model's trees are equally wide."""
    widths = {tree.values.shape[1] for old in fit.model.rounds[:1] for tree in old.trees}
    wanted = fit.model.n_outputs if fit.shares_trees else 1
    if widths - {wanted} and "multi_strategy" in booster.defaults and fit.model.combine == "sum":
        raise InputError("warm_start cannot change multi_strategy.")


def check_round(booster: Booster, model: Model, new: Any) -> None:
    """Only shapes and single numbers, since this runs every round of a user's booster."""
    sound = isinstance(new, Round) and isinstance(new.trees, (list, tuple))
    _require(booster, sound, "return a Round with a list of trees, or None")
    _require(booster, new.trees or new.coefficients is not None, "put trees in each Round")
    factor = np.asarray(new.factor)
    sound = factor.shape in ((), new.dropped.shape)
    _require(booster, sound, "give each Round one factor, or one for each round in `dropped`")
    sound = 0 <= new.weight < np.inf and bool(((factor >= 0) & (factor < np.inf)).all())
    _require(booster, sound, "give each Round a finite weight and factor, 0 or more")
    if len(new.dropped):
        sound = min(new.dropped) >= 0 and max(new.dropped) < len(model.rounds)
        _require(booster, sound, "drop only earlier rounds")
    n_outputs, first = len(model.start), (model.rounds and model.rounds[0].trees) or new.trees
    for tree in new.trees:
        width = first[0].values.shape[-1]
        sound = tree.values.shape == (len(tree.nodes), width)
        _require(booster, sound, "give every tree values of nodes x outputs, all equally wide")
        sound = tree.terms is None or tree.terms.shape[:-1] == tree.values.shape
        _require(booster, sound, "keep the terms of linear leaves in the shape of their values")
        sound = 0 <= tree.output <= n_outputs - width
        _require(booster, sound, "keep its trees' values within the model's outputs")
    if new.coefficients is not None:
        shape = n_outputs, len(owners(model.schema.n_levels)) + 1
        _require(booster, new.coefficients.shape == shape, f"give coefficients of shape {shape}")


def check_finished(booster: Booster, model: Model) -> None:
    _require(booster, model.rounds, "make at least one round")
    numbers = [tree.values for round_ in model.rounds for tree in round_.trees]
    numbers += [round_.coefficients for round_ in model.rounds if round_.coefficients is not None]
    if not np.isfinite(np.concatenate(numbers, axis=None)).all():
        raise InputError(f"The booster {booster.label} or its criterion made NaN or infinity.")


class Witness:
    """Follows a few rows round by round, to tell whether a booster edits what it made earlier.

    Evaluation sets, stages and the model file all go by the rounds as they were returned.
    """

    def __init__(self, booster: Booster, fit: Fit) -> None:
        rows = np.arange(0, fit.n_rows, fit.n_rows // 32 + 1)
        self._booster, self._model = booster, fit.model
        self._X = next(in_memory_parts(take_rows(fit.rows.X, rows)))[1]
        shape = len(fit.model.start), self._X.shape[0]
        self._margin = np.zeros(shape) if fit.model.needs_margin else None
        self.scores = Scores(fit.model, by_column(self._X), self._margin, 1)
        self.scores.raw()

    def check(self) -> None:
        followed, model = self.scores.raw(), self._model
        replayed = model.first(len(model.rounds))
        raw, rounding = replayed.raw(self._X, self._margin), 1e-9 * np.abs(followed).max()
        _require(
            self._booster,
            replayed.weights == model.weights and np.allclose(raw, followed, 1e-6, rounding),
            "leave fit.model as it is. To reweight earlier rounds, return a Round with `dropped` "
            "and `factor`",
        )
