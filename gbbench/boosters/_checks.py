"""Refusing what a faulty booster makes, before a kernel indexes with it or a file stores it."""

from typing import Any, get_args

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.errors import InputError, unknown
from gbbench.model.ensemble import Combine, Model, Round
from gbbench.model.linear import owners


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


def check_round(booster: Booster, model: Model, new: Any) -> None:
    """Only shapes and single numbers, since this runs every round."""
    sound = isinstance(new, Round) and isinstance(new.trees, (list, tuple))
    _require(booster, sound, "return a Round with a list of trees, or None")
    _require(booster, new.trees or new.coefficients is not None, "put trees in each Round")
    sound = 0 <= new.weight < np.inf and 0 <= new.factor < np.inf
    _require(booster, sound, "give each Round a finite weight and factor, 0 or more")
    if len(new.dropped):
        sound = min(new.dropped) >= 0 and max(new.dropped) < len(model.rounds)
        _require(booster, sound, "drop only earlier rounds")
    n_outputs, first = len(model.start), (model.rounds and model.rounds[0].trees) or new.trees
    for tree in new.trees:
        width = first[0].values.shape[-1]
        sound = tree.values.shape == (len(tree.nodes), width)
        _require(booster, sound, "give every tree values of nodes x outputs, all equally wide")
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
