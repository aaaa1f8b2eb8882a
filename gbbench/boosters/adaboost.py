"""AdaBoost: SAMME for classes (Zhu et al. 2009) and R2 for regression (Drucker 1997)."""

import math

import numpy as np

from gbbench.boosters.base import TREES, Booster
from gbbench.data.dataset import Task
from gbbench.engine.fit import Fit
from gbbench.metrics.base import weighted_mean
from gbbench.model.ensemble import Combine, Round
from gbbench.registry import register
from gbbench.trees.predict import find_leaves

_DRAWS = 10
_LEAST_SHARE = float(np.finfo(float).eps)
# Its probabilities flatten as votes disagree, so log loss would stop it after one round.
_CLASSES = {"max_depth": 1, "criterion": "gini", "eval_metric": "error"}


@register("booster", "adaboost")
class AdaBoost(Booster):
    """Each round fits a small tree to weighted rows, then moves weight to the rows it got wrong."""

    # Fit to a weighted bootstrap, not to the weights themselves. By default only R2 does.
    resample: bool | None = None

    defaults = TREES | {"n_estimators": 50, "learning_rate": 1.0}
    task_defaults = {
        "regression": {"max_depth": 3, "criterion": "variance"},
        "binary": _CLASSES,
        "multiclass": _CLASSES,
    }
    tasks = ("regression", "binary", "multiclass")

    def combination(self, task: Task) -> Combine:
        return "median" if task == "regression" else "mean"

    def start(self, fit: Fit) -> np.ndarray:
        return np.zeros(fit.n_classes if fit.task == "multiclass" else 1)

    def begin(self, fit: Fit) -> None:
        self._shares = fit.rows.weight_or_ones / fit.rows.weight_or_ones.sum()
        self._has_stopped = False
        for earlier in fit.model.rounds:
            tree = earlier.trees[0]
            misses = _misses(fit, tree.values, find_leaves(tree, fit.columns))
            errors = earlier.error or 0.0, weighted_mean(misses, self._shares)  # then, and now
            self._has_stopped = not any(_teaches(fit, error) for error in errors)
            self._reweight(earlier.weight * misses)

    def round(self, fit: Fit, index: int) -> Round | None:
        if self._has_stopped:
            return None
        k, rng = max(fit.n_classes, 2), fit.rng(index, "resample")
        resample = not fit.n_classes if self.resample is None else self.resample
        # One unlucky bootstrap is no reason for SAMME to give up.
        for _ in range(_DRAWS if resample and fit.n_classes else 1):
            weight = self._shares * fit.rows.weight_or_ones.sum()
            if resample:
                weight = rng.multinomial(fit.n_rows, self._shares).astype(float)
            tree, leaves = fit.decision_tree(index, fit.subsampled(index, weight))
            if fit.n_classes:
                tree.values = _votes(tree.values)
            misses = _misses(fit, tree.values, leaves)
            error = weighted_mean(misses, self._shares)
            if error == 0:
                return Round([tree], error=error, last=True)
            if _teaches(fit, error):
                say = fit.settings.learning_rate * (math.log((1 - error) / error) + math.log(k - 1))
                self._reweight(say * misses)
                return Round([tree], weight=say, error=error)
        return None if index else Round([tree], error=error, last=True)

    def _reweight(self, exponents: np.ndarray) -> None:
        shares = self._shares * np.exp(exponents - exponents.max())
        shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
        self._shares = shares / shares.sum()


def _teaches(fit: Fit, error: float) -> bool:
    """Better than guessing, but with mistakes for the next round to learn from."""
    return 0 < error < 1 - 1 / max(fit.n_classes, 2) - 1e-15


def _votes(shares: np.ndarray) -> np.ndarray:
    """Each leaf's vote, scaled so that the sigmoid or softmax of their mean is the probability."""
    k = shares.shape[1]
    if k == 1:
        return np.where(shares > 0.5, 2.0, -2.0)
    return np.where(shares.argmax(axis=1)[:, None] == np.arange(k), 1, -1 / (k - 1)) / (k - 1)


def _misses(fit: Fit, values: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """How wrong a tree is about each row, from 0 to 1."""
    if fit.n_classes:
        labels = values.argmax(axis=1) if fit.n_classes > 2 else values[:, 0] > 0
        return (labels[leaves] != fit.rows.y).astype(float)
    errors = np.abs(values[leaves, 0] - fit.rows.y)
    # Within rounding of the target is right: R2 divides by the largest error.
    errors[errors <= 1e-14 * np.abs(fit.rows.y)] = 0
    return errors / (errors.max() or 1.0)
