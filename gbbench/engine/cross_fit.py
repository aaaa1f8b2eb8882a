"""Rounds for a loss whose later outputs, such as a scale, describe the errors of its first.

Errors on the rows that a model was fitted to are too small, and so would the scale be. The first
output is therefore the mean of several ensembles that each leave out one fold, and the later
outputs learn from each row's score under the ensemble that never saw it.
"""

import numpy as np

from gbbench.engine.fit import Fit
from gbbench.model.ensemble import Round
from gbbench.trees.predict import find_leaves


class CrossFit:
    def __init__(self, fit: Fit, n_folds: int) -> None:
        self._fit = fit
        self._fold = fit.rng(0, "folds").permutation(fit.n_rows) % n_folds
        self._scores = np.tile(fit.raw[0], (n_folds, 1))  # each ensemble's first output
        for round_, weight in zip(fit.model.rounds, fit.model.weights, strict=True):
            trees = [tree for tree in round_.trees if tree.output == 0]
            if len(trees) == n_folds:
                parts = np.array([tree.values[find_leaves(tree, fit.columns), 0] for tree in trees])
                self._scores += weight * (n_folds * parts - parts.sum(axis=0))

    def round(self, index: int) -> Round:
        fit, raw, n_folds, trees = self._fit, self._fit.raw, len(self._scores), []
        for fold, scores in enumerate(self._scores):
            raw[0] = scores
            (tree,) = fit.gradient_trees(index * n_folds + fold, None, [0], self._fold != fold)
            scores[:] = raw[0]
            tree.values /= n_folds
            tree.nodes["gain"] /= n_folds
            trees.append(tree)
        raw[0] = self._scores[self._fold, np.arange(fit.n_rows)]
        trees += fit.gradient_trees(index, None, range(1, len(raw)))
        raw[0] = self._scores.mean(axis=0)
        return Round(trees)
