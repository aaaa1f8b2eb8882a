"""Random forests (Breiman 2001). Bagging and a single tree are settings of them."""

from typing import Any

import numpy as np

from gbbench.boosters.base import TREES, Booster
from gbbench.data.dataset import Task
from gbbench.data.rows import take_rows
from gbbench.engine.fit import Fit
from gbbench.model.ensemble import Round
from gbbench.registry import register, resolve
from gbbench.trees.predict import find_leaves

_CLASSES = {"criterion": "gini", "colsample_bynode": "sqrt"}


@register("booster", "random_forest")
class RandomForest(Booster):
    """The mean of deep trees, each on a bootstrap sample, with features drawn at every node."""

    bootstrap: bool = True
    oob_score: bool = True  # accuracy or R², from the trees that did not see each row

    defaults = TREES | {"criterion": "variance"}
    task_defaults = {"binary": _CLASSES, "multiclass": _CLASSES}
    tasks = ("regression", "binary", "multiclass")
    combine = "mean"
    independent = True

    def default_loss(self, task: Task) -> str:
        return "squared"  # leaves hold means and class shares, which need no link

    def start(self, fit: Fit) -> np.ndarray:
        return np.zeros(fit.n_classes if fit.task == "multiclass" else 1)

    def begin(self, fit: Fit) -> None:
        # After a warm start on other rows or another seed, nobody knows what the old trees saw.
        old = range(len(fit.model.rounds))
        self._scores = self.oob_score and all(self._grew_on_its_draws(fit, index) for index in old)

    def _grew_on_its_draws(self, fit: Fit, index: int) -> bool:
        tree = fit.model.rounds[index].trees[0]
        weight = self._draws(fit, index) * fit.rows.weight_or_ones
        covers = np.bincount(find_leaves(tree, fit.rows.X), weight, len(tree.nodes))
        stored = tree.nodes["cover"] * (tree.nodes["left"] == 0)
        return np.allclose(covers, stored, atol=1e-6 * weight.sum())

    def round(self, fit: Fit, index: int) -> Round:
        tree, _ = fit.decision_tree(index, self._draws(fit, index) * fit.rows.weight_or_ones)
        return Round([tree])

    def _draws(self, fit: Fit, index: int) -> np.ndarray:
        """How often each row is in a tree's sample."""
        if not self.bootstrap:
            return fit.subsampled(index, np.ones(fit.n_rows))
        size = max(1, round(fit.settings.subsample * fit.n_rows))
        drawn = fit.rng(index, "bootstrap").integers(fit.n_rows, size=size)
        return np.bincount(drawn, minlength=fit.n_rows)

    def finish(self, fit: Fit) -> dict[str, Any]:
        if not self._scores or not (self.bootstrap or fit.settings.subsample < 1):
            return {}
        total, votes = np.zeros((fit.n_rows, len(fit.model.start))), np.zeros(fit.n_rows)
        for index, round_ in enumerate(fit.model.rounds):
            tree, unseen = round_.trees[0], np.flatnonzero(self._draws(fit, index) == 0)
            total[unseen] += tree.values[
                find_leaves(tree, take_rows(fit.rows.X, unseen), fit.threads)
            ]
            votes[unseen] += 1
        if (seen := votes > 0).sum() < 2:
            return {}
        predictions = fit.model.response((total[seen] / votes[seen, None]).T)
        score = resolve("metric", "accuracy" if fit.n_classes else "r2")
        return {"oob_score": score(fit.rows.y[seen], predictions, fit.rows.weight_or_ones[seen])}
