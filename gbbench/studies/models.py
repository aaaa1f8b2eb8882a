"""How every study builds a model, gives it a `Dataset` and scores it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gbbench.boosters.recipe import Recipe
from gbbench.data.dataset import Dataset
from gbbench.data.loading import load_dataset
from gbbench.data.readers.spec import DataSpec
from gbbench.data.rows import Selection
from gbbench.errors import InputError
from gbbench.estimators import estimator_for
from gbbench.estimators.base import GBEstimator
from gbbench.estimators.parameters import usual_loss as loss_for_columns
from gbbench.estimators.validation import as_columns, query_codes
from gbbench.metrics.base import default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.registry import resolve
from gbbench.settings import Settings

if TYPE_CHECKING:
    from gbbench.peers.estimator import Prototype

OURS = "gbbench"
Library: TypeAlias = "str | Prototype"  # ours, a peer's name, or a user's scikit-learn estimator


def build_model(library: Library, task: Any, parameters: Mapping[str, Any]) -> Any:
    if library == OURS:
        return estimator_for(task, **parameters)
    from gbbench.peers import make_peer

    return make_peer(library, task, **parameters)


def load_for_loss(source: Any, loss: Any, stream: bool | None = False) -> Dataset:
    """Whole numbers may be classes or counts. A loss that was asked for settles which."""
    data = load_dataset(source, stream=stream)
    if loss is None or DataSpec.of(source).task or data.task == "ranking" or data.y.dtype == object:
        return data
    wants_numbers = resolve("loss", loss).task == "regression"
    if wants_numbers != data.has_classes or (not wants_numbers and _has_soft_labels(data)):
        return data
    task = "regression" if wants_numbers else "classification"
    return load_dataset(source, task=task, stream=stream)


def _has_soft_labels(data: Dataset) -> bool:
    return bool(((data.y >= 0) & (data.y <= 1)).all() and (data.y % 1).any())


def usual_loss(data: Dataset) -> str | None:
    return loss_for_columns(data.columns, data.offset) if data.task == "regression" else None


def usual_metric(data: Dataset) -> str:
    if data.task == "regression" and data.y.ndim == 2:
        return "r2"  # a mean RMSE would see only the target with the largest units
    by_loss = {"cox": "concordance", "poisson": "tweedie_deviance"}
    return by_loss.get(usual_loss(data) or "", default_metric(data.task))


def refuse_unread_columns(data: Dataset, losses_and_metrics: Iterable[Any]) -> None:
    """A file's column that was named for nothing is misnamed, or lacks its loss."""
    read = {name for part in losses_and_metrics if part for name in part.column_names}
    for name in sorted(data.columns.keys() - read) if data.layout else ():
        raise InputError(
            f"No loss or metric here takes a column {name!r}"
            f"{'; they take ' * bool(read)}{', '.join(map(repr, sorted(read)))}. Name the loss or "
            "the metric that does, or leave the column out with --drop."
        )


def _eval_entry(data: Dataset) -> dict[str, Any]:
    more = {"qid": data.queries, "base_margin": data.base_margin, "columns": data.columns or None}
    given = {key: value for key, value in more.items() if value is not None}
    return {"X": data.X, "y": data.y, "sample_weight": data.weight, **given}


def fit_arguments(data: Dataset) -> dict[str, Any]:
    """The keywords of `fit`."""
    return _eval_entry(data) | ({"offset": data.offset} if data.offset else {})


def fitted(model: Any, rows: Dataset, watched: Dataset | None = None) -> Any:
    """The model, fitted on `rows` and scored on `watched` as it goes."""
    given = fit_arguments(rows) | ({"eval_set": [_eval_entry(watched)]} if watched else {})
    has_trials = isinstance(model, GBEstimator) and is_recipe(model.booster)
    if not has_trials or rows.groups is None or rows.task == "ranking":
        return model.fit(**given)
    # `fit` takes no groups, which the folds of a recipe's trials must keep whole too.
    data, groups = model.prepare(**given), query_codes(rows.groups)
    assert groups is not None
    data.train = replace(
        data.train, groups=groups if rows.weight is None else groups[rows.weight > 0]
    )
    return model.fit_prepared(data)


def is_recipe(booster: Any) -> bool:
    return isinstance(resolve("booster", booster or Settings.booster), Recipe)


def prepared(model: Any, rows: Dataset, watched: Dataset) -> Any:
    """What `fit_prepared` takes, for many fits on the same rows."""
    return model.prepare(**fit_arguments(rows), eval_set=[_eval_entry(watched)])


def refit_parameters(parameters: Mapping[str, Any], rounds: int | None) -> dict[str, Any]:
    """A refit has no rows to stop on, so it runs for as many rounds as were found best."""
    stopping = ("early_stopping_rounds", "validation_fraction")
    kept = {key: value for key, value in parameters.items() if key not in stopping}
    return kept | {"n_estimators": rounds} if parameters.get("early_stopping_rounds") else kept


def score(model: Any, data: Dataset, metric: Any = None, **options: Any) -> float:
    """By default in the usual metric. The options go to the model's `predict`."""
    return Predictions(model, data, **options).score(metric or usual_metric(data))


def without_features(data: Dataset) -> Dataset:
    """With one blank column, where only the rest matters."""
    return replace(data, X=np.zeros((len(data.y), 1)))


def as_scored(data: Dataset, classes: np.ndarray | None) -> Dataset:
    """The rows as a fit hands them to its metrics."""
    y = data.y.astype(float) if classes is None else np.searchsorted(classes, data.y)
    columns = as_columns(data.columns, len(y))
    return replace(without_features(data), y=y, groups=data.queries, columns=columns)


class Predictions:
    """A model's predictions for some rows, made once for any metrics and any part of the rows."""

    def __init__(self, model: Any, data: Dataset, **options: Any) -> None:
        margin = {} if data.base_margin is None else {"base_margin": data.base_margin}
        self._model, self._X, self._options = model, data.X, margin | options
        is_ours = isinstance(model, GBEstimator)
        self._loss = model.model_.loss if is_ours else getattr(model, "loss_", None)
        self._classes = np.unique(model.classes_) if data.has_classes else None
        self._rows = as_scored(data, self._classes)

    def score(self, metric: Any, part: Selection = slice(None)) -> float:
        rule, rows = resolve("metric", metric), self._rows.take(part)
        if isinstance(rule, MeanLoss):
            return self._model.model_.mean_loss(rows, np.atleast_2d(self._raw[part].T))
        return rule.score(rows, self._response[part], self._loss, self._classes)

    @cached_property
    def _raw(self) -> np.ndarray:
        return self._model.predict_raw(self._X, **self._options)

    @cached_property
    def _response(self) -> np.ndarray:
        predict = self._model.predict_proba if self._rows.has_classes else self._model.predict
        response = np.asarray(predict(self._X, **self._options), float)
        has_two_classes = self._rows.task == "binary" and self._rows.y.ndim == 1
        return response[:, 1] if has_two_classes else response


def count_leaves(model: Any) -> int:
    return sum((len(tree.nodes) + 1) // 2 for each in model.model_.rounds for tree in each.trees)
