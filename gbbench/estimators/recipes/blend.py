"""From a recipe to one model, whose every round holds that round of each member."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.boosters.recipe import Member, Recipe
from gbbench.data.encoding.matrix import Stream
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.estimators.prepared import Prepared
from gbbench.estimators.recipes.members import MemberFitter
from gbbench.estimators.recipes.trials import FoldTrials
from gbbench.model.ensemble import Model, Round
from gbbench.settings import Settings
from gbbench.training.loop import TrainingRecord, train
from gbbench.trees.tree import Tree

_TOO_HEAVY = 2.0  # as two members at the default weight; calibration stays below it


def fit_recipe(
    recipe: Recipe, model: Model, data: Prepared, settings: Settings, every: int
) -> tuple[Model, TrainingRecord]:
    model = replace(model, loss=model.loss.without_update())
    _refuse_what_cannot_blend(recipe, model, data, settings)
    n_rows, fitter = len(data.train.y), MemberFitter(recipe, model, data, settings)
    trials = FoldTrials(fitter, data.train, recipe)
    members = recipe.blend(model, n_rows, trials)
    if not members or not all(0 < each.weight < np.inf for each in members):
        raise InputError(f"The booster {recipe.label} must blend some members, of weights above 0.")
    if (total := sum(each.weight for each in members)) >= _TOO_HEAVY:
        raise InputError(
            f"The weights of the booster {recipe.label}'s members sum to {total:.3g}, which would "
            "multiply the fit. They should sum to about 1."
        )
    tried = [
        {"name": each.member.name, "rounds": each.rounds, "error": each.error}
        for each in trials.done
    ]
    everything, lengths = replace(fitter.data, evaluations={}), trials.lengths
    asking = Fit(fitter.blank(everything), everything.train, settings, everything, False, 2)
    extras = {"trials": tried, "held_out": trials.summary(members, asking)}
    del trials  # and its copies of the rows

    fits = fitter.fit([(member, everything) for member in members], "Fitting")
    models = [fit.model for fit in fits]
    encoding, columns = fitter.reads({name for each in members for name in each.encoders})
    rounds = [Round() for _ in range(max(len(each.rounds) for each in models))]
    chosen = []
    for member, own in zip(members, models, strict=True):
        its_encoding, its_columns = fitter.reads(member.encoders)
        places = columns.searchsorted(its_columns)
        ends = len(own.rounds) * lengths.get(member.name, np.ones(len(own.start)))
        for index, (blended, round_) in enumerate(zip(rounds, own.rounds, strict=False)):
            kept = [tree for tree in round_.trees if index < ends[tree.output]]
            blended.trees += [_moved(tree, places, member.weight) for tree in kept]
        read = [each.encoder.label for each in its_encoding.encoders] if its_encoding else []
        chosen.append(_described(member, len(own.rounds), read))
    if len({tree.values.shape[1] for tree in rounds[0].trees}) > 1:
        for round_ in rounds:  # a model's trees all have the same number of outputs
            round_.trees = [part for tree in round_.trees for part in _by_output(tree)]

    # The usual loop scores evaluation sets and calls callbacks. It must not split the targets.
    final = fitter.narrowed(fitter.data, columns)
    settings = replace(settings, n_estimators=len(rounds), multi_strategy="multi_output_tree")
    fit = Fit(fitter.blank(final), final.train, settings, final, False, 2)
    record = train(
        _Replay(models[0].start, rounds), fit, final.evaluations, TrainingRecord(), every
    )
    fit.model.schema, fit.model.encoding = data.schema, encoding
    return fit.model, replace(record, extras={"blend": chosen, **extras})


class _Replay(Booster):
    defaults = Recipe.defaults

    def __init__(self, start: np.ndarray, rounds: list[Round]) -> None:
        self._start, self._rounds = start, rounds

    def start(self, fit: Fit) -> np.ndarray:
        return self._start

    def round(self, fit: Fit, index: int) -> Round:
        return self._rounds[index]


def _refuse_what_cannot_blend(
    recipe: Recipe, model: Model, data: Prepared, settings: Settings
) -> None:
    reasons = {
        "chooses all its rounds at once, so it has no warm_start": settings.warm_start,
        "needs all rows in memory for its trials": isinstance(data.train.X, Stream),
        f"cannot blend models of the loss {model.loss.label}, which changes as it trains": (
            model.loss.defines("update")
        ),
    }
    for reason, applies in reasons.items():
        if applies:
            raise InputError(f"The booster {recipe.label} {reason}. Use gbtree.")


def _moved(tree: Tree, places: np.ndarray, weight: float) -> Tree:
    """The tree, changed to read the blend's columns and to add its member's share."""
    is_inner = tree.nodes["left"] > 0
    tree.nodes["feature"][is_inner] = places[tree.nodes["feature"][is_inner]]
    tree.nodes["gain"] *= weight
    tree.values *= weight
    if tree.terms is not None:
        tree.terms["feature"] = places[tree.terms["feature"]]
        tree.terms["slope"] *= weight
    return tree


def _by_output(tree: Tree) -> list[Tree]:
    """A tree for each of its outputs. They share its nodes, and divide its gains."""
    tree.nodes["gain"] /= (width := tree.values.shape[1])
    return [
        replace(
            tree,
            values=tree.values[:, k : k + 1].copy(),
            terms=None if tree.terms is None else tree.terms[:, k : k + 1].copy(),
            output=tree.output + k,
        )
        for k in range(width)
    ]


def _described(member: Member, rounds: int, encoders: list[str]) -> dict[str, Any]:
    parameters = {**member.parameters, "n_estimators": rounds, "encoders": encoders}
    return {"name": member.name, "weight": float(member.weight), "parameters": parameters}
