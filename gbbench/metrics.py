"""Scores of predictions. They run every round, so most skip scikit-learn's input checks."""

from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

from gbbench.errors import InputError
from gbbench.registry import Component, register

Array = np.ndarray
CLASSIFICATION = ("binary", "multiclass")
EPSILON = float(np.finfo(float).eps)


class Metric(Component):
    """A score. Define `per_row` to have its weighted mean taken, or else `__call__`.

    `y` holds numbers, or class codes from 0. `prediction` is on the response scale: P(class 1) for
    two classes, rows x classes for more. `groups` holds query ids, in any order.
    """

    greater_is_better: ClassVar[bool] = False
    tasks: ClassVar[tuple[str, ...]] = ("regression", *CLASSIFICATION, "ranking")

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        return weighted_mean(self.per_row(y, prediction), weight)

    def per_row(self, y: Array, prediction: Array) -> Array:
        raise InputError(f"The metric {self.label} must define per_row or __call__.")


def default_metric(task: str) -> str:
    return {"regression": "rmse", "ranking": "ndcg"}.get(task, "log_loss")


def weighted_mean(values: Array, weight: Array | None) -> float:
    if weight is None:
        return float(values.sum() / len(values))
    return float(np.einsum("i,i", values, weight) / weight.sum())


def _residual(y: Array, prediction: Array) -> Array:
    # With several outputs a row, such as a mean and a scale, the first predicts the target.
    return np.subtract(y, prediction if prediction.ndim == 1 else prediction[:, 0], dtype=float)


@register("metric", "loss")
class MeanLoss(Metric):
    """The mean of the model's own loss: for a likelihood, the negative log-likelihood."""

    tasks = ("regression", *CLASSIFICATION)

    def per_row(self, y: Array, prediction: Array) -> Array:
        raise InputError("The metric loss is taken from a gbbench model, not from predictions.")


@register("metric", "mse")
class MeanSquaredError(Metric):
    """Mean squared error."""

    tasks = ("regression", "ranking")

    def per_row(self, y: Array, prediction: Array) -> Array:
        return _residual(y, prediction) ** 2


@register("metric", "rmse")
class RootMeanSquaredError(MeanSquaredError):
    """Root of the mean squared error."""

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        return super().__call__(y, prediction, weight) ** 0.5


@register("metric", "r2")
class RSquared(MeanSquaredError):
    """Share of the target's variance that is explained."""

    greater_is_better = True

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        error = super().__call__(y, prediction, weight)
        variance = weighted_mean((y - weighted_mean(y, weight)) ** 2, weight)
        return 1 - error / variance if variance else float(error == 0)


@register("metric", "mae")
class MeanAbsoluteError(Metric):
    """Mean absolute error."""

    tasks = ("regression", "ranking")

    def per_row(self, y: Array, prediction: Array) -> Array:
        return np.abs(_residual(y, prediction))


@register("metric", "quantile_loss")
class QuantileLoss(Metric):
    """Mean pinball loss of a predicted α quantile."""

    tasks = ("regression",)
    alpha: Annotated[float, Gt(0), Lt(1)] = 0.5

    def per_row(self, y: Array, prediction: Array) -> Array:
        residual = _residual(y, prediction)
        return np.maximum(self.alpha * residual, (self.alpha - 1) * residual)


@register("metric", "tweedie_deviance")
class TweedieDeviance(Metric):
    """Mean deviance of a predicted mean: Poisson at power 1, gamma at 2."""

    tasks = ("regression",)
    power: Annotated[float, Ge(1), Le(2)] = 1.0

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        from sklearn.metrics import mean_tweedie_deviance  # slow to import

        try:
            return mean_tweedie_deviance(y, prediction, sample_weight=weight, power=self.power)
        except ValueError as error:
            raise InputError(str(error)) from None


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
    ties = np.flatnonzero(_changes(score[order]))
    hits = np.add.reduceat((weight * positive)[order], ties, dtype=float)
    misses = np.add.reduceat((weight * ~positive)[order], ties, dtype=float)
    return weighted_mean(np.cumsum(misses) - misses / 2, hits) / float(misses.sum())


def _changes(values: Array) -> Array:
    """True where a run of equal values starts."""
    return np.concatenate(([True], values[1:] != values[:-1]))


class _Ranked:
    """Rows sorted by query, and then by falling score."""

    def __init__(self, score: Array, groups: Array) -> None:
        self.order = np.lexsort((-score.astype(float), groups))
        new_query = _changes(groups[self.order])
        self.starts = np.flatnonzero(new_query)
        self.query = np.cumsum(new_query) - 1
        self.position = np.arange(len(score)) - self.starts[self.query]
        self.tie = np.cumsum(new_query | _changes(score[self.order])) - 1

    def tie_mean(self, values: Array) -> Array:
        return (np.bincount(self.tie, values) / np.bincount(self.tie))[self.tie]

    def query_sum(self, values: Array) -> Array:
        return np.bincount(self.query, values)


class RankingMetric(Metric):
    """A mean over queries, each weighing the mean of its rows' weights.

    Tied scores share their positions, so the order of the rows never matters. A query with no
    relevant row scores 1, as in LightGBM and XGBoost.
    """

    greater_is_better = True
    tasks = ("ranking",)

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        if groups is None:
            raise InputError(f"The metric {self.label} needs query ids (qid).")
        ranked = _Ranked(prediction, np.asarray(groups))
        reached, possible = self._per_query(y[ranked.order].astype(float), ranked)
        scores = np.divide(reached, possible, out=np.ones(len(reached)), where=possible > 0)
        if weight is not None:
            weight = ranked.query_sum(weight[ranked.order]) / np.bincount(ranked.query)
        return weighted_mean(scores, weight)

    def _per_query(self, y: Array, ranked: _Ranked) -> tuple[Array, Array]:
        """What each query reached, and the most that it could."""
        raise NotImplementedError


def relevance_gain(y: Array) -> Array:
    """NDCG's gain, 2^y - 1."""
    if (outside := (y < 0) | (y > 1000)).any():
        raise InputError(f"NDCG needs relevance from 0 to 1000, but y holds {y[outside][0]:g}.")
    return np.exp2(y) - 1


def position_discount(position: Array) -> Array:
    """NDCG's discount, with the first position at 0."""
    return 1 / np.log2(position + 2.0)


@register("metric", "ndcg")
class NDCG(RankingMetric):
    """Normalised discounted cumulative gain of each query's top k, with gain 2^y - 1."""

    k: Annotated[int, Ge(1)] | None = 10

    def _per_query(self, y: Array, ranked: _Ranked) -> tuple[Array, Array]:
        gain = relevance_gain(y)
        discount = position_discount(ranked.position) * (ranked.position < (self.k or len(y)))
        ideal = gain[np.lexsort((-gain, ranked.query))]
        reached = ranked.tie_mean(gain)
        return ranked.query_sum(reached * discount), ranked.query_sum(ideal * discount)


@register("metric", "map")
class MeanAveragePrecision(RankingMetric):
    """Mean average precision of each query's top k; a row is relevant if y > 0."""

    k: Annotated[int, Ge(1)] | None = None

    def _per_query(self, y: Array, ranked: _Ranked) -> tuple[Array, Array]:
        k, relevant = self.k or len(y), y > 0
        found: Array = np.cumsum(relevant)
        found -= (found - relevant)[ranked.starts][ranked.query]
        last_of_tie = (np.cumsum(np.bincount(ranked.tie)) - 1)[ranked.tie]
        precision = (found / (ranked.position + 1))[last_of_tie]
        reached = ranked.query_sum(precision * ranked.tie_mean(relevant) * (ranked.position < k))
        return reached, np.minimum(ranked.query_sum(relevant), k)
