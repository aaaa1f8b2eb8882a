"""Several targets or labels. Each is boosted as it would be alone, on bins that all share."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from gbbench.boosters.base import Booster
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.model.ensemble import Model, Round


class EachTarget(Booster):
    """A round holds one round of the given booster for each target."""

    def __init__(self, booster: Booster, fit: Fit) -> None:
        self._booster = booster
        if fit.model.combine == "median":
            raise self._refusal()
        self._parts = [
            (copy.copy(booster), fit.for_target(k, _model_of(fit.model, k)))
            for k in range(fit.model.n_targets)
        ]

    @property
    def label(self) -> str:
        return self._booster.label

    def start(self, fit: Fit) -> np.ndarray:
        for booster, part in self._parts:
            part.model.start = np.atleast_1d(np.asarray(booster.start(part), float))
        return np.concatenate([part.model.start for _, part in self._parts])

    def begin(self, fit: Fit) -> None:
        for booster, part in self._parts:
            booster.begin(part)
            fit.model.means = part.model.means

    def round(self, fit: Fit, index: int) -> Round:
        rounds = []
        for booster, part in self._parts:
            part.settings = fit.settings  # with this round's rate
            if part.loss_may_change:
                part.follow_loss()
            if (made := booster.round(part, index)) is None or made.last or made.error is not None:
                raise self._refusal()
            part.model.append(made)
            rounds.append(made)
        if len({(each.weight, *each.reweighted()) for each in rounds}) > 1:
            raise self._refusal()
        trees = [replace(tree, output=k) for k, each in enumerate(rounds) for tree in each.trees]
        linear = [each.coefficients for each in rounds if each.coefficients is not None]
        return replace(rounds[0], trees=trees, coefficients=np.vstack(linear) if linear else None)

    def finish(self, fit: Fit) -> dict[str, Any]:
        """The mean of each number over the targets, and a list of any other result."""
        results = []
        for booster, part in self._parts:
            part.model = part.model.first(len(fit.model.rounds))
            results.append(booster.finish(part) or {})
        listed = {key: [each[key] for each in results if key in each] for key in results[0]}
        return {
            key: float(np.mean(values)) if isinstance(values[0], float) else values
            for key, values in listed.items()
        }

    def _refusal(self) -> InputError:
        return InputError(
            f"The booster {self.label} weighs or ends each target's rounds in its own way, so it "
            "takes one target. Fit a model for each column of y."
        )


def _model_of(model: Model, target: int) -> Model:
    own = slice(target, target + 1)
    part = replace(model.first(0), n_targets=1, start=model.start[own])
    for round_ in model.rounds:
        trees = [replace(tree, output=0) for tree in round_.trees if tree.output == target]
        linear = None if round_.coefficients is None else round_.coefficients[own]
        part.append(replace(round_, trees=trees, coefficients=linear))
    return part
