"""Trying members on folds of the training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbbench.boosters.recipe import Member, Trial
from gbbench.data.rows import Rows
from gbbench.data.splits import folds
from gbbench.engine.copies import originals
from gbbench.errors import InputError
from gbbench.estimators.prepared import Prepared
from gbbench.estimators.recipes.members import MemberFitter
from gbbench.estimators.validation import query_codes
from gbbench.training.scoring import scorers_for


class FoldTrials:
    def __init__(self, fitter: MemberFitter, given: Rows, n_folds: int, n_held: int) -> None:
        """Queries stay whole, and so do the copies of a row, which `given` shows unencoded."""
        data, rows = fitter.data, fitter.data.train
        units = rows.groups
        if units is None and ((first := originals(given)) != np.arange(len(first))).any():
            units = first
        has_classes = data.classes is not None and rows.y.ndim == 1
        masks = folds(rows.y, has_classes, units, n_folds, fitter.settings.random_state)
        masks = [held for held in masks if not held.all()][:n_held]
        if not masks:
            raise InputError(
                "There are too few distinct rows or queries to hold some out for trials."
            )

        def part(which: np.ndarray) -> Rows:
            taken = rows.take(which)
            return replace(taken, groups=query_codes(taken.groups))

        self._fitter = fitter
        self._folds: list[Prepared] = [
            replace(data, train=part(~held), evaluations={"valid": part(held)}) for held in masks
        ]
        self._held = replace(part(np.concatenate([*map(np.flatnonzero, masks)])), X=None)
        self.done: list[Trial] = []

    def run(self, members: Sequence[Member]) -> list[Trial]:
        fits = iter(self._fitter.fit([(each, fold) for each in members for fold in self._folds]))
        for member in members:
            columns = self._fitter.reads(member.encoders)[1]
            starts, raws, rounds = [], [], []
            for fold in self._folds:
                fit, held = next(fits), self._fitter.narrowed(fold, columns).evaluations["valid"]
                starts.append(fit.model.baseline(len(held.y), held.margin))
                raws.append(fit.model.raw(held.X, held.margin))
                rounds.append(len(fit.model.rounds))
            self._start, (self._scorer,) = np.hstack(starts), scorers_for(fit, True).values()
            moves = np.hstack(raws) - self._start
            self.done.append(Trial(member, float(np.mean(rounds)), moves, self.error(moves)))
        return self.done[len(self.done) - len(members) :]

    def error(self, moves: np.ndarray) -> float:
        return self._scorer.metric.sign * self._scorer(self._held, self._start + moves)
