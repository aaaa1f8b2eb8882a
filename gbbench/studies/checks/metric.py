"""Test a metric."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from gbbench.data.dataset import Dataset, Task
from gbbench.data.loading import load_dataset
from gbbench.data.splits import capped
from gbbench.errors import InputError
from gbbench.estimators import estimator_for
from gbbench.metrics.base import Metric
from gbbench.studies.checks.base import Check, Doubtful, Test, Wrong
from gbbench.studies.checks.samples import MOST_ROWS
from gbbench.studies.checks.training import made_up
from gbbench.studies.models import fitted, score, usual_loss


class MetricCheck(Check):
    part: Metric

    def __init__(self, metric: Metric, data: object = None) -> None:
        super().__init__(metric)
        if data is not None:
            self.rows = capped(load_dataset(data), MOST_ROWS, 0)
            return
        rows = made_up(cast("Task", metric.tasks[0]))
        flags = 1.0 * (np.arange(len(rows.y)) % 4 > 0)
        y = np.exp(rows.y / 2) if rows.task == "regression" else rows.y
        self.rows = replace(
            rows, y=y, weight=None, columns=dict.fromkeys(metric.column_names, flags)
        )

    def tests(self) -> tuple[list[Test], list[Test]]:
        return [self.number], [self.direction, self.order, self.weights]

    @cached_property
    def model(self) -> object:
        rows = self.rows
        is_amount = rows.task == "regression" and rows.y.min() > 0
        # With a scale, it also serves a metric that reads a whole distribution.
        wide = rows.task == "regression" and self.part.defines("reading") and "gaussian"
        loss = wide or usual_loss(rows) or ("gamma" if is_amount else None)
        return fitted(estimator_for(rows.task, loss=loss, n_estimators=20, max_depth=3), rows)

    def _score(self, rows: Dataset) -> float:
        return score(self.model, rows, self.part)

    def number(self) -> str:
        if not np.isfinite(found := self._score(self.rows)):
            raise Wrong(f"it gives {found} for an ordinary {self.rows.task} model")
        return f"gives {found:.4g} for an ordinary {self.rows.task} model"

    def direction(self) -> str:
        if self.part.greater_is_better is None:
            return "neither way is better, so it cannot choose a model"
        mixed = self.rows.take(np.random.default_rng(0).permutation(len(self.rows.y)))
        good, bad = self._score(self.rows), self._score(replace(self.rows, X=mixed.X))
        said = f"a model scores {good:.4g}, and {bad:.4g} with its predictions shuffled"
        if self.part.sign * (good - bad) > 1e-9 * abs(good):
            raise Wrong(f"{said}, but greater_is_better is {self.part.greater_is_better}")
        return said

    def order(self) -> str:
        backwards = self.rows.take(np.arange(len(self.rows.y))[::-1])
        if not np.isclose(self._score(backwards), self._score(self.rows), 1e-2):
            raise Doubtful("the score depends on the order of the rows")
        return "the order of the rows does not matter"

    def weights(self) -> str:
        if self.rows.task == "ranking":
            return "not tried: a repeated row would change its query"
        counts = 1 + 4 * (np.arange(len(self.rows.y)) < len(self.rows.y) / 9)
        repeated = self._score(
            replace(self.rows, weight=None).take(np.arange(len(counts)).repeat(counts))
        )
        try:
            weighted = self._score(replace(self.rows, weight=1.0 * counts))
        except InputError as error:
            raise Doubtful(str(error)) from None
        if not np.isclose(weighted, repeated, 1e-3):
            raise Doubtful(f"weights give {weighted:.4g}, and so many repeats {repeated:.4g}")
        return "a weight counts as so many repeats"


CHECK = MetricCheck
