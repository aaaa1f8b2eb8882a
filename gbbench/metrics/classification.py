"""Scores of predicted probabilities."""

import numpy as np

from gbbench.data.dataset import CLASSIFICATION
from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric, run_starts, weighted_mean
from gbbench.registry import register

EPSILON = float(np.finfo(float).eps)


@register("metric", "log_loss")
class LogLoss(Metric):
    """Mean negative log of the probability given to the true class."""

    tasks = CLASSIFICATION

    def per_row(self, y: Array, prediction: Array) -> Array:
        if prediction.ndim == 1:
            right = np.abs(1.0 - y - prediction)
        else:
            right = prediction[np.arange(len(y)), y.astype(np.intp)]
        return -np.log(np.maximum(right, EPSILON))


@register("metric", "error")
class ErrorRate(Metric):
    """Share of rows whose likeliest class is wrong."""

    tasks = CLASSIFICATION

    def per_row(self, y: Array, prediction: Array) -> Array:
        return y != (prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1))


@register("metric", "accuracy")
class Accuracy(ErrorRate):
    """Share of rows whose likeliest class is right."""

    greater_is_better = True

    def per_row(self, y: Array, prediction: Array) -> Array:
        return ~super().per_row(y, prediction)


@register("metric", "auc")
class AreaUnderCurve(Metric):
    """Area under the ROC curve; with more classes, the mean of each against the rest."""

    greater_is_better = True
    tasks = CLASSIFICATION

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        weight = np.ones(len(y)) if weight is None else weight
        present = np.flatnonzero(np.bincount(y.astype(np.intp), weight))
        if len(present) < 2:
            raise InputError("The metric auc needs two classes, but the scored rows hold one.")
        if prediction.ndim == 1:
            return _area(y == 1, prediction, weight)
        return float(np.mean([_area(y == k, prediction[:, k], weight) for k in present]))


def _area(positive: Array, score: Array, weight: Array) -> float:
    order = np.argsort(score)
    ties = np.flatnonzero(run_starts(score[order]))
    hits = np.add.reduceat((weight * positive)[order], ties, dtype=float)
    misses = np.add.reduceat((weight * ~positive)[order], ties, dtype=float)
    return weighted_mean(np.cumsum(misses) - misses / 2, hits) / float(misses.sum())
