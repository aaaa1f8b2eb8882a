"""Test a source of data."""

from functools import cached_property

import numpy as np

from gbbench.data.dataset import Dataset, DatasetSource
from gbbench.data.splits import capped
from gbbench.estimators import estimator_for
from gbbench.studies.checks.base import Check, Test, Wrong
from gbbench.studies.checks.samples import MOST_ROWS
from gbbench.studies.models import fitted, usual_loss


class DatasetCheck(Check):
    part: DatasetSource

    def tests(self) -> tuple[list[Test], list[Test]]:
        return [self.loading, self.fit], [self.repeating]

    @cached_property
    def rows(self) -> Dataset:
        return self.part.load()

    def loading(self) -> str:
        if not isinstance(self.rows, Dataset):
            raise Wrong(f"load must return a Dataset, not {type(self.rows).__name__}")
        return f"{len(self.rows.y):,} rows for {self.rows.task}"

    def fit(self) -> str:
        model = estimator_for(self.rows.task, loss=usual_loss(self.rows), n_estimators=3)
        self._model = fitted(model, capped(self.rows, MOST_ROWS, 0))
        return "a model trains on it"

    def repeating(self) -> str:
        first, again = (capped(rows, MOST_ROWS, 0) for rows in (self.rows, self.part.load()))
        scores = (
            self._model.predict_raw(rows.X, base_margin=rows.base_margin) for rows in (first, again)
        )
        if not (np.array_equal(first.y, again.y) and np.array_equal(*scores)):
            raise Wrong("a second load gives other rows, so workers would disagree: fix its seed")
        return "a second load gives the same rows"


CHECK = DatasetCheck
