"""Trying members on folds of the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbbench.boosters.recipe import Member, Recipe, Trial
from gbbench.data.rows import Rows
from gbbench.data.splits import folds, held_out
from gbbench.engine.copies import originals
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.estimators.prepared import Prepared
from gbbench.estimators.recipes.members import MemberFitter
from gbbench.estimators.validation import query_codes
from gbbench.training.scoring import scorers_for

_FEWEST_GROUPS = 20  # in a sample; or else the trials get all rows


class TooFewRows(InputError):
    pass


class FoldTrials:
    def __init__(self, fitter: MemberFitter, given: Rows, recipe: Recipe) -> None:
        """Groups stay whole, and so do the copies of a row, which `given` shows unencoded."""
        data, seed = fitter.data, fitter.settings.random_state
        has_classes, places = (
            data.classes is not None and given.y.ndim == 1,
            np.arange(len(given.y)),
        )
        if (share := recipe.trial_rows(len(places)) / len(places)) < 1:
            sample = places[~held_out(given.y, has_classes, given.groups, 1 - share, seed)]
            if given.groups is None or len(np.unique(given.groups[sample])) >= _FEWEST_GROUPS:
                given, places = given.take(sample), sample
        units, self.n_rows = given.groups, len(places)
        if units is None and ((first := originals(given)) != np.arange(len(first))).any():
            units = first
        n_folds, n_held = recipe.folds(self.n_rows)
        masks = folds(given.y, has_classes, units, n_folds, seed)
        if not (masks := [held for held in masks if not held.all()][:n_held]):
            raise TooFewRows(
                "There are too few distinct rows, groups or queries to hold some out for trials."
            )

        def part(which: np.ndarray) -> Rows:
            taken = data.train.take(places[which])
            return replace(taken, groups=query_codes(taken.groups))

        self._fitter = fitter
        self._folds: list[Prepared] = [
            replace(data, train=part(~held), evaluations={"valid": part(held)}) for held in masks
        ]
        self._held = replace(part(np.concatenate([*map(np.flatnonzero, masks)])), X=None)
        self.done: list[Trial] = []
        # By member: the share of its rounds for which each of several targets went on.
        self.lengths: dict[str, np.ndarray] = {}

    def run(self, members: Sequence[Member]) -> list[Trial]:
        jobs = [(each, fold) for each in members for fold in self._folds]
        fits = iter(self._fitter.fit(jobs, "Trying"))
        for member in members:
            columns = self._fitter.reads(member.encoders)[1]
            starts, raws, rounds, outputs = [], [], [], []
            for fold in self._folds:
                fit, held = next(fits), self._fitter.narrowed(fold, columns).evaluations["valid"]
                starts.append(fit.model.baseline(len(held.y), held.margin))
                raws.append(fit.model.raw(held.X, held.margin))
                rounds.append(len(fit.model.rounds))
                outputs += [tree.output for each in fit.model.rounds for tree in each.trees]
            if fit.boosts_targets_apart:
                self.lengths[member.name] = np.bincount(outputs) / sum(rounds)
            self._start, (self._scorer,) = np.hstack(starts), scorers_for(fit, True).values()
            moves = np.hstack(raws) - self._start
            self.done.append(Trial(member, float(np.mean(rounds)), moves, self.error(moves)))
        return self.done[len(self.done) - len(members) :]

    def summary(self, blend: Sequence[Member], fit: Fit) -> dict[str, Any] | None:
        """How the blend of the members' trials did, beside the start value, in `fit`'s metrics."""
        tried = {trial.member.name: trial.moves for trial in self.done}
        if any(member.name not in tried for member in blend):
            return None
        raw = self._start + sum(member.weight * tried[member.name] for member in blend)
        scorers, held = scorers_for(fit, True).items(), self._held
        try:
            scores = {name: scorer(held, raw) for name, scorer in scorers}
            constant = {name: scorer(held, self._start) for name, scorer in scorers}
        except ValueError:  # such as AUC, where the few rows have one class
            return None
        return {"rows": len(held.y), "scores": scores, "constant_scores": constant}

    def error(self, moves: np.ndarray) -> float:
        return self._scorer.metric.sign * self._scorer(self._held, self._start + moves)
