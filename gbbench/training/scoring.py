"""Scoring a growing model on its evaluation sets."""

import copy
from dataclasses import replace

import numpy as np

from gbbench.data.encoding.matrix import is_sparse
from gbbench.data.rows import Rows
from gbbench.engine.fit import Fit
from gbbench.errors import InputError
from gbbench.losses.base import Loss, read_only
from gbbench.metrics.base import Metric, default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.model.ensemble import Model
from gbbench.registry import resolve
from gbbench.trees.blocks import in_memory_parts


class Scorer:
    """A metric, or the loss's own mean value."""

    def __init__(self, metric: Metric, model: Model, yardstick: Loss | None = None) -> None:
        self.metric, self._model, self._yardstick = metric, model, yardstick
        if model.task not in metric.tasks:
            raise InputError(f"The metric {metric.label} does not apply to a {model.task} task.")

    def __call__(self, rows: Rows, raw: np.ndarray) -> float:
        model = self._model
        if isinstance(self.metric, MeanLoss):
            return self._measuring(raw).mean_loss(rows, raw)
        # y may be the user's own array, and raw is a running total: a plug-in must change neither.
        columns = {name: read_only(column) for name, column in rows.columns.items()}
        seen = Rows(None, read_only(rows.y), rows.weight, rows.groups, columns=columns)
        return self.metric.score(seen, model.response(read_only(raw)), model.loss, model.classes)

    def by_target(self, rows: Rows, raw: np.ndarray) -> list[float]:
        one = Scorer(self.metric, replace(self._model, n_targets=1), self._yardstick)
        return [one(replace(rows, y=y), raw[k : k + 1]) for k, y in enumerate(rows.y.T)]

    def _measuring(self, raw: np.ndarray) -> Model:
        """The model under the yardstick, unless what its loss has learnt is part of predictions."""
        if self._yardstick is None:
            return self._model
        fixed, some = replace(self._model, loss=self._yardstick), read_only(raw[:, :16])
        is_alike = np.array_equal(fixed.response(some), self._model.response(some))
        return fixed if is_alike else self._model


def _yardstick(fit: Fit) -> Loss | None:
    """A loss that will change, as it was given: a value that grows or shrinks with its parameters
    could not compare rounds. A distribution's likelihood can."""
    loss, settings = fit.model.loss, fit.settings
    if loss.defines("distribution") or loss.defines("class_probabilities"):
        return None
    if loss.defines("update"):
        return copy.deepcopy(resolve("loss", settings.loss or loss))
    return copy.copy(loss) if settings.callbacks and settings.early_stopping_rounds else None


def scorers_for(fit: Fit, has_loss: bool) -> dict[str, Scorer]:
    by_loss = has_loss and fit.task != "ranking"
    specs = fit.settings.eval_metric or (
        _metric_of(fit.model) if by_loss else default_metric(fit.task)
    )
    scorers: dict[str, Scorer] = {}
    for spec in specs if isinstance(specs, list | tuple) else [specs]:
        metric = resolve("metric", spec or "loss")
        name = metric.label
        if name in scorers:  # the same metric with other parameters
            name = "_".join(map(str, metric.spec.values()))
        scorer = Scorer(
            metric, fit.model, _yardstick(fit) if isinstance(metric, MeanLoss) else None
        )
        scorers[f"{name}_{len(scorers)}" if name in scorers else name] = scorer
    return scorers


def _metric_of(model: Model) -> object:
    """What a model reports unless told otherwise. None is the mean of its loss."""
    loss = model.loss
    if model.task == "regression" and loss.soft_labels:
        return None
    is_censored = model.task == "regression" and "event" in loss.column_names
    usual = "concordance" if is_censored else default_metric(model.task)
    return loss.default_metric or (None if loss.defines("value") else usual)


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
