"""Scoring a growing model on its evaluation sets."""

import numpy as np

from gbbench.data.encoding.matrix import is_sparse
from gbbench.data.rows import Rows
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.losses.base import as_seen
from gbbench.metrics.base import Metric, default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.model.ensemble import Model
from gbbench.registry import resolve
from gbbench.trees.blocks import in_memory_parts


class Scorer:
    """A metric, or the loss's own mean value."""

    def __init__(self, metric: Metric, model: Model) -> None:
        self._metric, self._model = metric, model
        self.name, self.sign = metric.label, -1 if metric.greater_is_better else 1
        if model.task not in metric.tasks:
            raise InputError(f"The metric {self.name} does not apply to a {model.task} task.")

    def __call__(self, rows: Rows, raw: np.ndarray) -> float:
        # y may be the user's own array, and raw is a running total: a plug-in must change neither.
        y, raw = rows.y.view(), raw.view()
        y.flags.writeable = raw.flags.writeable = False
        if isinstance(self._metric, MeanLoss):
            return self._model.loss.mean_value(y, as_seen(raw), rows.weight)
        score = self._metric(y, self._model.response(raw), rows.weight, rows.groups)
        try:
            return float(score)
        except TypeError:
            raise InputError(f"The metric {self.name} must give one number.") from None


def scorers_for(fit: Fit, has_loss: bool) -> dict[str, Scorer]:
    specs = fit.settings.eval_metric
    if not specs:
        by_loss = has_loss and fit.task != "ranking"
        specs = fit.model.loss.default_metric if by_loss else default_metric(fit.task)
    scorers: dict[str, Scorer] = {}
    for spec in specs if isinstance(specs, list | tuple) else [specs]:
        metric = resolve("metric", spec or "loss")
        name = (scorer := Scorer(metric, fit.model)).name
        if name in scorers:  # the same metric with other parameters
            name = "_".join(map(str, metric.spec.values()))
        scorers[name] = scorer
    return scorers


def watched_set(evaluations: dict[str, Rows], training: Rows) -> str:
    """The last set that is not the training rows, on which a fit would never stop."""

    def is_training(rows: Rows) -> bool:
        if rows.X.shape != training.X.shape or not np.array_equal(rows.y, training.y):
            return False
        ours, theirs = (next(in_memory_parts(each.X))[1][:256] for each in (rows, training))
        ours, theirs = (X.data if is_sparse(X) else X for X in (ours, theirs))
        return np.array_equal(ours, theirs, equal_nan=True)

    others = [
        name for name, rows in evaluations.items() if name != "train" and not is_training(rows)
    ]
    return (others or list(evaluations) or [""])[-1]
