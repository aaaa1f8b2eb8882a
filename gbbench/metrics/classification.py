"""Scores of predicted probabilities. With several labels, each is the mean over the labels."""

from typing import Any

import numpy as np

from gbbench.data.dataset import CLASSIFICATION
from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric, each_target, run_starts, weighted_mean
from gbbench.registry import register

EPSILON = float(np.finfo(float).eps)


def likeliest(y: Array, prediction: Array) -> Array:
    return prediction > 0.5 if prediction.ndim == y.ndim else prediction.argmax(axis=1)


@register("metric", "log_loss")
class LogLoss(Metric):
    """Mean negative log of the probability given to the true class."""

    tasks = CLASSIFICATION

    def per_row(self, y: Array, prediction: Array) -> Array:
        if prediction.ndim == y.ndim:
            right = np.abs(1.0 - y - prediction)
        else:
            right = prediction[np.arange(len(y)), y.astype(np.intp)]
        return -np.log(np.maximum(right, EPSILON))


@register("metric", "brier")
class Brier(Metric):
    """Mean squared error of P(class 1); with more classes, summed over the classes."""

    tasks = CLASSIFICATION

    def per_row(self, y: Array, prediction: Array) -> Array:
        if prediction.ndim == y.ndim:
            return (prediction - y) ** 2
        errors = prediction - (y[:, None] == np.arange(prediction.shape[1]))
        return (errors**2).sum(axis=1) / (2 if prediction.shape[1] == 2 else 1)


@register("metric", "error")
class ErrorRate(Metric):
    """Share of rows whose likeliest class is wrong."""

    tasks = CLASSIFICATION

    def per_row(self, y: Array, prediction: Array) -> Array:
        return y != likeliest(y, prediction)


@register("metric", "accuracy")
class Accuracy(ErrorRate):
    """Share of rows whose likeliest class is right."""

    greater_is_better = True

    def per_row(self, y: Array, prediction: Array) -> Array:
        return ~super().per_row(y, prediction)


class _ByClass(Metric):
    greater_is_better = True
    tasks = CLASSIFICATION

    @each_target
    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, *more: Any, **named: Any
    ) -> float:
        if prediction.shape[1:] == (2,):  # two classes, by softmax
            prediction = prediction[:, 1]
        weight = np.ones(len(y)) if weight is None else weight
        return float(np.mean(self._scores(y.astype(np.intp), prediction, weight)))

    def _scores(self, y: Array, prediction: Array, weight: Array) -> Any:
        """The score of each class that counts."""
        raise NotImplementedError


def _counts(y: Array, prediction: Array, weight: Array) -> list[Array]:
    """By class: the weight of its rows that were found, of its rows, and of its predictions."""
    said, size = likeliest(y, prediction), max([2, *prediction.shape[1:]])
    pairs = (y, weight * (y == said)), (y, weight), (said, weight)
    return [np.bincount(classes, weights, size) for classes, weights in pairs]


@register("metric", "balanced_accuracy")
class BalancedAccuracy(_ByClass):
    """Mean over the classes of the share of their rows that are found."""

    def _scores(self, y: Array, prediction: Array, weight: Array) -> Array:
        found, true, _ = _counts(y, prediction, weight)
        return found[true > 0] / true[true > 0]


@register("metric", "f1")
class F1(_ByClass):
    """Harmonic mean of class 1's precision and recall; with more classes, the mean of each's."""

    def _scores(self, y: Array, prediction: Array, weight: Array) -> Array:
        found, true, said = _counts(y, prediction, weight)
        both = true + said
        scores = np.divide(2 * found, both, out=np.zeros(len(both)), where=both > 0)
        return scores[1] if prediction.ndim == 1 else scores[both > 0]


@register("metric", "auc")
class AreaUnderCurve(_ByClass):
    """Area under the ROC curve; with more classes, the mean of each against the rest."""

    def _scores(self, y: Array, prediction: Array, weight: Array) -> list[float]:
        present = np.flatnonzero(np.bincount(y, weight))
        if len(present) < 2:
            raise InputError(
                f"The metric {self.label} needs two classes, but the scored rows hold one."
            )
        scores = {1: prediction} if prediction.ndim == 1 else {k: prediction[:, k] for k in present}
        return [self._area(*_by_score(y == k, score, weight)) for k, score in scores.items()]

    def _area(self, hits: Array, misses: Array) -> float:
        return weighted_mean(np.cumsum(misses) - misses / 2, hits) / float(misses.sum())


@register("metric", "average_precision")
class AveragePrecision(AreaUnderCurve):
    """Mean precision at each positive row's score; with more classes, the mean of each's."""

    def _area(self, hits: Array, misses: Array) -> float:
        found, flagged = np.cumsum(hits[::-1]), np.cumsum((hits + misses)[::-1])
        return weighted_mean(found / np.where(flagged > 0, flagged, 1), hits[::-1])


def _by_score(positive: Array, score: Array, weight: Array) -> tuple[Array, Array]:
    """The weight of the positive and of the negative rows at each distinct score, rising."""
    order = np.argsort(score)
    ties = np.flatnonzero(run_starts(score[order]))
    hits = np.add.reduceat((weight * positive)[order], ties, dtype=float)
    return hits, np.add.reduceat((weight * ~positive)[order], ties, dtype=float)
