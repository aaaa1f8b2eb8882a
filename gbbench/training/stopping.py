"""Early stopping: which round was best, and whether patience has run out."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gbbench.losses.base import own_copy
from gbbench.model.ensemble import Model


class EarlyStopping:
    """Watches one score, or one for each of several targets, which then stop separately."""

    def __init__(self, model: Model, patience: int, sign: int, n_scores: int) -> None:
        self._model, self._patience, self._sign = model, patience, sign
        self._sizes, self._scores = [len(model.rounds)] * n_scores, [math.nan] * n_scores
        self._loss = model.loss

    def is_over(self, scores: Sequence[float]) -> bool:
        """Take in the scores of the model as it stands."""
        size = len(self._model.rounds)
        for k, score in enumerate(scores):
            is_better = (
                math.isnan(self._scores[k]) or self._sign * score < self._sign * self._scores[k]
            )
            if is_better and size - self._sizes[k] <= self._patience:
                self._sizes[k], self._scores[k] = size, score
                self._loss = own_copy(self._model.loss)
        return size - max(self._sizes) >= self._patience

    @property
    def best_score(self) -> float:
        return sum(self._scores) / len(self._scores)

    def best_model(self) -> Model:
        best = replace(self._model.first(max(self._sizes)), loss=self._loss)
        for index in range(min(self._sizes), max(self._sizes)):
            trees = [tree for tree in best.rounds[index].trees if index < self._sizes[tree.output]]
            best.rounds[index] = replace(best.rounds[index], trees=trees)
        return best
