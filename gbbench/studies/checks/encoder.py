"""Test an encoder, above all for leaks of the target."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.data.loading import load_dataset
from gbbench.encoders.base import Encoder
from gbbench.estimators import estimator_for, load
from gbbench.estimators.encoding import with_encoders
from gbbench.model.encoding import Encoding
from gbbench.settings import Settings
from gbbench.studies.checks.base import Check, Doubtful, Test, Wrong
from gbbench.studies.models import fitted

ROWS, ROUNDS = 2000, 20
MOST_SHIFT = 4.5  # standard errors


def made_up() -> Dataset:
    """Numbers with gaps, and categories of few and of many levels."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(12, ROWS))
    codes = {f"c{size}": rng.integers(size, size=ROWS) for size in (3, 60, 400)}
    y = numbers[0] * numbers[1] + numbers[2] + np.sin(codes["c60"]) + rng.normal(size=ROWS)
    numbers[3, ::7] = np.nan
    columns = {f"x{at}": values for at, values in enumerate(numbers)}
    table = pl.DataFrame(
        columns | {name: name + values.astype(str) for name, values in codes.items()}
    )
    return Dataset(table, y, task="regression")


class EncoderCheck(Check):
    def __init__(self, encoder: Encoder, data: object = None) -> None:
        super().__init__(encoder)
        rows = made_up() if data is None else load_dataset(data, stream=False)
        self.data = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:ROWS])

    def tests(self) -> tuple[list[Test], list[Test]]:
        return [self.fits], [self.repeatable, self.by_row, self.sources, self.no_leak, self.saves]

    def _fit(self) -> Any:
        model = estimator_for(self.data.task, encoders=[self.part], n_estimators=ROUNDS)
        return fitted(model, self.data)

    @cached_property
    def _model(self) -> Any:
        return self._fit()

    @cached_property
    def _X(self) -> np.ndarray:
        return self._model.schema_.encode(self.data.X)

    def _extra(self, X: np.ndarray, encoding: Encoding | None = None) -> np.ndarray:
        return np.asarray((encoding or self._model.model_.encoding).apply(X))[:, X.shape[1] :]

    def fits(self) -> str:
        self._extra(np.full_like(self._X[:1], np.nan))
        if not (width := self._extra(self._X).shape[1]):
            raise Doubtful("It makes no column from these rows. Give others with --data.")
        return f"It makes {width} columns, also for a row of missing values."

    def repeatable(self) -> str:
        if not _same(self._extra(self._X), self._extra(self._X, self._fit().model_.encoding)):
            raise Wrong("Two fits gave other columns. Take any random order from data.block.")
        return "Two fits give the same columns."

    def by_row(self) -> str:
        if not _same(self._extra(self._X[:9][::-1]), self._extra(self._X)[:9][::-1]):
            raise Wrong("A row's columns depend on the rows beside it. Learn statistics in fit.")
        return "A row's columns depend on that row alone."

    def sources(self) -> str:
        X, model = self._X[:200], self._model.model_
        for feature, shares in enumerate(model.encoding.shares.T):
            changed = X.copy()
            changed[:, feature] = np.roll(X[:, feature], 1)
            if not _same(self._extra(changed)[:, shares == 0], self._extra(X)[:, shares == 0]):
                raise Wrong(
                    f"A column reads {model.columns.names[feature]}, which its sources leave "
                    "out. That would break constraints, and misplace importance."
                )
        return "Each column reads only its sources."

    def no_leak(self) -> str:
        """Targets are noise, and each row comes twice, so a training column should tell nothing."""
        n_rows = len(self.data.y) // 2
        y = np.random.default_rng(1).normal(size=n_rows)
        twice = replace(self.data.take(slice(n_rows)), y=y).take(np.arange(2 * n_rows) % n_rows)
        data = estimator_for("regression").prepare(twice.X, twice.y)
        encoded = with_encoders(data, Settings(encoders=[self.part]))[1]
        ranks = pl.DataFrame(encoded.train.X[:n_rows]).select(pl.all().rank()).to_numpy()
        extra = ranks[:, data.schema.n_features :].T
        shifts = np.nan_to_num([abs(np.corrcoef(c, y)[0, 1]) * np.sqrt(n_rows) for c in extra])
        if (worst := shifts.max(initial=0)) > MOST_SHIFT:
            name = (encoded.schema.names or [])[data.schema.n_features + shifts.argmax()]
            raise Wrong(
                f"In training, the column {name!r} follows a target of pure noise, by {worst:.0f} "
                "standard errors. training_columns must not use the y of a row's own block."
            )
        return f"No column follows a target of noise: at most {worst:.1f} standard errors."

    def saves(self) -> str:
        with TemporaryDirectory() as folder:
            self._model.save(file := Path(folder) / "model.gbb")
            loaded = load(file).model_.encoding
        if not _same(self._extra(self._X), self._extra(self._X, loaded)):
            raise Wrong("A loaded model makes other columns. Keep all that is learnt in the state.")
        return "A loaded model makes the same columns."


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-5, 0, equal_nan=True)


CHECK = EncoderCheck
