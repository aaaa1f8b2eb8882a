"""Scores of the order within each query."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric, run_starts, weighted_mean
from gbbench.registry import register


class _Ranked:
    """Rows sorted by query, and then by falling score."""

    def __init__(self, score: Array, groups: Array) -> None:
        self.order = np.lexsort((-score.astype(float), groups))
        new_query = run_starts(groups[self.order])
        self.starts = np.flatnonzero(new_query)
        self.query = np.cumsum(new_query) - 1
        self.position = np.arange(len(score)) - self.starts[self.query]
        self.tie = np.cumsum(new_query | run_starts(score[self.order])) - 1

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
        self,
        y: Array,
        prediction: Array,
        weight: Array | None = None,
        groups: Array | None = None,
        **_: Array,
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
