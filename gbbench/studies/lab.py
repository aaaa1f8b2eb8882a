"""One seed of one experiment: its data, its fits and what it records."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl
from pydantic import PositiveInt

from gbbench import registry
from gbbench.data.dataset import Dataset
from gbbench.data.encoding.schema import Schema
from gbbench.data.generators import Generator
from gbbench.data.loading import load_dataset
from gbbench.data.splits import divided
from gbbench.estimators import estimator_for
from gbbench.metrics.base import default_metric
from gbbench.studies import models
from gbbench.studies.config import Config
from gbbench.studies.sweeps import sweep

Parameters = dict[str, Any]
# A dataset as in any config. A mapping may also set `label`, `train_rows` and `test_rows`.
Source = str | dict[str, Any]

TEST_SHARE = 0.3  # of a table too small to give the rows that were asked for
VALIDATION_SHARE = 0.25
FILL = 0.75  # how near a table must come to one of `more_sizes`, to take part there
# Most columns get a bin for every value, and large tables fit four times as fast as with `exact`.
FINE_BINS: Parameters = {"splitter": "hist", "max_bin": 2048}


class Setup(Config):
    """The settings that every experiment has. Its own `Settings` class adds to them."""

    seeds: PositiveInt = 1
    timing_seeds: PositiveInt = 3
    datasets: list[Source] = []
    train_rows: PositiveInt = 1000
    more_sizes: dict[PositiveInt, PositiveInt] = {}  # other training rows, each with its seeds
    test_rows: PositiveInt = 2000
    as_arrays: bool = False  # give plain arrays, with categories as integer codes
    model: Parameters = {}  # what every fit starts from
    plugins: list[str] = []


class Lab:
    def __init__(self, setup: Setup, seed: int, size: int | None = None) -> None:
        self.setup = setup.model_copy(update={"train_rows": size or setup.train_rows})
        self.seed = seed
        self._takes_any_table = self.setup.train_rows == setup.train_rows
        self.rng = np.random.default_rng([seed, 1])  # a stream apart from the generators'
        self.records: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self.fingerprints: set[str] = set()
        self.rows: dict[str, int] = {}  # that `splits` gave for training, by dataset

    def splits(self, sources: Sequence[Source] | None = None) -> Iterator[tuple[Dataset, Dataset]]:
        """Training and test rows of each source; by default, of the config's `datasets`.

        At one of `more_sizes`, those that cannot give about so many rows are left out.
        """
        for train, test in map(self.split, self.setup.datasets if sources is None else sources):
            if self._takes_any_table or FILL <= len(train.y) / self.setup.train_rows <= 1 / FILL:
                self.rows[train.name] = len(train.y)
                yield train, test

    def split(self, source: Source, **overrides: Any) -> tuple[Dataset, Dataset]:
        """This seed's training and test rows. A generator draws new ones; a table is shuffled."""
        spec = _as_mapping(source) | overrides
        n_train = spec.pop("train_rows", self.setup.train_rows)
        n_test = spec.pop("test_rows", self.setup.test_rows)
        data = self.load(spec, rows=n_train + n_test)
        if len(data.y) < n_train + n_test:
            n_test = min(n_test, round(TEST_SHARE * len(data.y)))
            n_train = min(n_train, len(data.y) - n_test)
        return divided(data, n_train, n_test, self.seed)

    def load(self, source: Source, rows: int) -> Dataset:
        """A whole table, or `rows` from a generator, with classes as codes from 0.

        A table's regression target is standardised, so that one γ or δ suits every table.
        """
        spec = _as_mapping(source)
        label = spec.pop("label", None)
        drawn = "name" in spec and issubclass(registry.lookup("dataset", spec["name"]), Generator)
        data = load_dataset({**spec, "rows": rows, "seed": self.seed} if drawn else spec)
        if data.has_classes:
            data = replace(data, y=np.unique(data.y, return_inverse=True)[1])
        elif data.task == "regression" and not drawn:
            data = replace(data, y=(data.y - data.y.mean()) / data.y.std())
        if self.setup.as_arrays:
            data = replace(data, X=Schema.infer(data.X).encode(data.X))
        self.note(data)
        return replace(data, name=label or data.name)

    def note(self, data: Dataset) -> Dataset:
        """Count data that an experiment makes itself towards the run's data hash."""
        self.fingerprints.add(data.fingerprint())
        return data

    def hold_out(self, data: Dataset, share: float = VALIDATION_SHARE) -> tuple[Dataset, Dataset]:
        held = round(share * len(data.y))
        return divided(data, len(data.y) - held, held, self.seed)

    def fit(
        self,
        train: Dataset,
        watch: Sequence[Dataset] = (),
        base_margins: Sequence[np.ndarray] = (),
        **parameters: Any,
    ) -> Any:
        """A model fitted on one thread, with the config's `model` settings under `parameters`.

        It is scored every round on the sets in `watch`.
        `base_margins` are raw scores to start from: those of `train`, then of each watched set.
        """
        sets = [
            models.fit_arguments(part) | {"base_margin": margin}
            for part, margin in zip_longest([train, *watch], base_margins)
        ]
        settings = {"n_jobs": 1, "random_state": self.seed, **self.setup.model, **parameters}
        return estimator_for(train.task, **settings).fit(**sets[0], eval_set=sets[1:] or None)

    def curves(self, train: Dataset, on: Sequence[Dataset], **parameters: Any) -> list[np.ndarray]:
        """For each set in `on`, its score after every round of one fit."""
        history = self.fit(train, on, **parameters).history_
        return [np.array(next(iter(scores.values()))) for scores in history.values()]

    def fit_best(
        self, train: Dataset, candidates: Sequence[Parameters], metric: str | None = None
    ) -> Any:
        """Of the candidates' models, the one that scores best on rows held out from `train`."""
        inner, valid = self.hold_out(train)
        fitted = [
            self.fit(inner, [valid] if "early_stopping_rounds" in each else [], **each)
            for each in candidates
        ]
        rule = registry.resolve("metric", metric or default_metric(train.task))
        best = max if rule.greater_is_better else min
        return best(fitted, key=lambda model: score(model, valid, metric))

    def sweep(self, train: Dataset, config: Parameters) -> Any:
        """Run a sweep on this thread, keeping nothing on disk.

        Only the first seed's goes to MLflow: logging a small sweep takes longer than running it.
        """
        settings = {"name": f"tuning-{train.name}-{len(train.y)}", "seed": self.seed, **config}
        model = {"n_jobs": 1, **self.setup.model}
        return sweep(
            settings | {"model": model},
            data=train,
            out=None,
            workers=1,
            progress=False,
            track=self.seed == 0,
        )

    def record(self, table: str, **columns: Any) -> None:
        """Add rows to a table: one, or as many as the arrays among `columns` are long."""
        self.records[table].append(pl.DataFrame({"seed": self.seed, **columns}))


def score(model: Any, data: Dataset, metric: str | None = None, **options: Any) -> float:
    """By default RMSE, log loss or NDCG. A classifier's "rmse" is that of its probabilities."""
    if metric != "rmse" or not data.has_classes:
        return models.score(model, data, metric, **options)
    errors = model.predict_proba(data.X, **options) - (data.y[:, None] == model.classes_)
    return math.sqrt(np.average((errors**2).mean(axis=1), weights=data.weight))


def ran_out(model: Any) -> bool:
    """Whether the limit of rounds ended a fit before early stopping could."""
    return bool(model.best_iteration_ + model.early_stopping_rounds >= model.n_estimators)


def how_many_ran_out(table: pl.DataFrame) -> str:
    """A sentence on the column `ran_out`, since a limit of trees can decide a comparison."""
    return f"{table.select(pl.mean('ran_out')).item():.0%} of the fits ran out of trees."


def transformed(transformer: Any, train: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Both parts after a scikit-learn transformer that was fitted on the first."""
    transformer.fit(train.X)
    first, second = (replace(part, X=transformer.transform(part.X)) for part in (train, test))
    return first, second


def _as_mapping(source: Source) -> dict[str, Any]:
    return {"name": source} if isinstance(source, str) else dict(source)
