"""What every part owes the models that it helps to train."""

import warnings
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from gbbench.boosters.recipe import Recipe
from gbbench.data.dataset import Dataset, Task
from gbbench.data.loading import load_dataset
from gbbench.data.splits import capped, held_out
from gbbench.estimators import estimator_for, load
from gbbench.registry import Component, resolve
from gbbench.studies.checks.base import Check, Doubtful, Test, Wrong
from gbbench.studies.checks.samples import MOST_ROWS, QUERY_SIZE, ROWS
from gbbench.studies.models import fit_arguments, fitted, score, usual_metric, without_features

ROUNDS = 20


@cache
def made_up(task: Task) -> Dataset:
    """Weighted rows with a missing value here and there, whose first feature matters most."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 4))
    signal = X[:, 0] + X[:, 1] * X[:, 2] / 3 + rng.normal(size=ROWS) / 3
    X[rng.random(X.shape) < 0.03] = np.nan
    y = (
        signal
        if task == "regression"
        else np.digitize(signal, [-0.3, 0.6][: 1 + (task != "binary")])
    )
    groups = np.arange(ROWS) // QUERY_SIZE if task == "ranking" else None
    return Dataset(X, y, task, weight=rng.uniform(0.5, 2, ROWS), groups=groups)


class TrainingCheck(Check):
    """A subclass names the estimators' parameter that takes the part, and adds its own tests."""

    parameter: ClassVar[str]

    def __init__(self, part: Component, data: object = None) -> None:
        super().__init__(part)
        given = data is not None and capped(load_dataset(data), MOST_ROWS, 0)
        self.tables = [given] if given else [made_up(task) for task in self.tasks()]

    def tasks(self) -> tuple[Task, ...]:
        return "regression", "binary", "multiclass", "ranking"

    def settings(self) -> dict[str, Any]:
        return {self.parameter: self.part, "n_estimators": ROUNDS, "n_jobs": 1}

    def own_tests(self) -> tuple[list[Test], list[Test]]:
        return [], []

    def tests(self) -> tuple[list[Test], list[Test]]:
        basic, further = self.own_tests()
        return [*basic, self.fit], [*further, self.learning, self.repeating, self.resuming]

    def trained(self, rows: Dataset, **changes: Any) -> Any:
        return fitted(estimator_for(rows.task, **self.settings() | changes), rows)

    @cached_property
    def models(self) -> list[tuple[Any, Dataset]]:
        return [(self.trained(rows), rows) for rows in self.tables]

    def fit(self) -> str:
        return f"trains for {', '.join(rows.task for _, rows in self.models)}"

    def learning(self) -> str:
        for rows in self.tables:
            held = held_out(rows.y, rows.has_classes, rows.groups, 0.25, 0)
            train, test, metric = rows.take(~held), rows.take(held), usual_metric(rows)
            metric = "error" if rows.has_classes else metric  # a few trees may be too sure
            found = score(self.trained(train), test, metric)
            blind = estimator_for(rows.task, booster="gblinear", n_estimators=1)
            with warnings.catch_warnings(action="ignore"):  # that it has no feature to use
                blind.fit(**fit_arguments(without_features(train)))
            chance = score(blind, without_features(test), metric)
            if not resolve("metric", metric).sign * (found - chance) < 0:
                raise Doubtful(
                    f"for {rows.task}, held-out {metric} is {found:.3g}, and {chance:.3g} with no "
                    "features at all"
                )
        return "beats a constant on held-out rows"

    def repeating(self) -> str:
        for model, rows in self.models:
            if not _agree(model, self.trained(rows, n_jobs=2), rows):
                raise Wrong(
                    "a second fit with the same seed, on two threads, gives another model: take "
                    "random numbers only from the generator that it is given"
                )
        return "the same seed gives the same model, on one thread or two"

    def resuming(self) -> str:
        for model, rows in self.models:
            with TemporaryDirectory() as folder:
                (half := self.trained(rows, n_estimators=ROUNDS // 2)).save(Path(folder) / "model")
                loaded = load(Path(folder) / "model")
            if not _agree(half, loaded, rows):
                raise Wrong("a saved model predicts otherwise when it is loaded")
            if isinstance(self.part, Recipe):
                return "a saved model loads; a recipe has no warm start"
            loaded.set_params(warm_start=True, **self.settings())
            # Rounding can reorder a query's tied rows, and so change every later round.
            if not _agree(model, fitted(loaded, rows), rows) and rows.task != "ranking":
                raise Wrong(
                    f"{ROUNDS // 2} rounds and a warm start differ from {ROUNDS} at once: whatever "
                    "it keeps between rounds must be rebuilt from the model"
                )
        return "a saved model loads, and a warm start continues it"


def _agree(one: Any, other: Any, rows: Dataset) -> bool:
    ours, theirs = (model.predict_raw(rows.X) for model in (one, other))
    return np.allclose(ours, theirs, 0, 1e-7 * np.abs(ours).max())
