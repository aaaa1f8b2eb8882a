"""Rounds for a loss with a scale: outputs that describe the errors of another, the location.

Errors on the rows that a model was fitted to are too small, and so would the scale be. The location
is therefore the mean of several ensembles that each leave out one fold, and the other outputs learn
from each row's score under the ensemble that never saw it.
"""

from dataclasses import replace

import numpy as np

from gbbench.engine.copies import originals
from gbbench.engine.fit import Fit
from gbbench.model.ensemble import Round
from gbbench.trees.predict import Forest


class CrossFit:
    def __init__(self, fit: Fit, n_folds: int) -> None:
        self._fit, self._at = fit, fit.objective.curvature.location
        # Dealt a run of rows at a time, so that rows keep their folds when more are appended.
        draws = fit.rng(0, "folds").random((-(-fit.n_rows // n_folds), n_folds))
        # A copy of a row in another fold would give its target away.
        self._fold = draws.argsort().ravel()[originals(fit.rows)]
        self._scores = np.tile(fit.raw[self._at], (n_folds, 1))  # each ensemble's location
        for round_, weight in zip(fit.model.rounds, fit.model.weights, strict=True):
            trees = [tree for tree in round_.trees if tree.output == self._at]
            if len(trees) == n_folds:
                parts = np.zeros_like(self._scores)
                folds = [replace(tree, output=fold) for fold, tree in enumerate(trees)]
                Forest(folds, np.ones(n_folds)).add_to(parts, fit.columns)
                self._scores += weight * (n_folds * parts - parts.sum(axis=0))
        self._unseen = self._fold, np.arange(fit.n_rows)
        self._leave_scores()

    def round(self, index: int) -> Round:
        fit, raw, at, n_folds, trees = self._fit, self._fit.raw, self._at, len(self._scores), []
        before = self._scores[self._unseen]
        for fold, scores in enumerate(self._scores):
            raw[at] = scores
            (tree,) = fit.gradient_trees(index * n_folds + fold, None, [at], self._fold != fold)
            scores[:] = raw[at]
            tree.values /= n_folds
            if tree.terms is not None:
                tree.terms["slope"] /= n_folds
            tree.nodes["gain"] /= n_folds
            trees.append(tree)
        # Ahead by the whole step, or the scale would absorb what the location is about to learn.
        step = self._scores[self._unseen] - before
        raw[at] = before + step / min(1, fit.settings.learning_rate)
        trees += fit.gradient_trees(index, None, [k for k in range(len(raw)) if k != at])
        self._leave_scores()
        return Round(trees)

    def _leave_scores(self) -> None:
        """Between rounds. What a loss learns about its errors must be out of fold too."""
        fit, scores = self._fit, self._scores
        learns = fit.model.loss.defines("update")
        fit.raw[self._at] = scores[self._unseen] if learns else scores.mean(axis=0)
