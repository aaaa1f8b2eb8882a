"""How every study builds a model, gives it a `Dataset` and scores it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.loading import load_dataset
from gbbench.data.readers.spec import DataSpec
from gbbench.data.rows import Selection
from gbbench.estimators import estimator_for
from gbbench.estimators.base import GBEstimator
from gbbench.metrics.base import default_metric
from gbbench.metrics.loss import MeanLoss
from gbbench.registry import resolve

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
    if wants_numbers != data.has_classes:
        return data
    task = "regression" if wants_numbers else "classification"
    return load_dataset(source, task=task, stream=stream)


def fit_arguments(data: Dataset) -> dict[str, Any]:
    """The keywords of `fit`, which also make an entry of its `eval_set`."""
    queries = {} if data.queries is None else {"qid": data.queries}
    return {"X": data.X, "y": data.y, "sample_weight": data.weight, **queries}


def fitted(model: Any, rows: Dataset, watched: Dataset | None = None) -> Any:
    """The model, fitted on `rows` and scored on `watched` as it goes."""
    return model.fit(**fit_arguments(rows), eval_set=watched and [fit_arguments(watched)])


def prepared(model: Any, rows: Dataset, watched: Dataset) -> Any:
    """What `fit_prepared` takes, for many fits on the same rows."""
    return model.prepare(**fit_arguments(rows), eval_set=[fit_arguments(watched)])


def refit_parameters(parameters: Mapping[str, Any], rounds: int | None) -> dict[str, Any]:
    """A refit has no rows to stop on, so it runs for as many rounds as were found best."""
    stopping = ("early_stopping_rounds", "validation_fraction")
    kept = {key: value for key, value in parameters.items() if key not in stopping}
    return kept | {"n_estimators": rounds} if parameters.get("early_stopping_rounds") else kept


def score(model: Any, data: Dataset, metric: Any = None, **options: Any) -> float:
    """By default RMSE, log loss or NDCG. The options go to the model's `predict`."""
    return Predictions(model, data, **options).score(metric or default_metric(data.task))


def without_features(data: Dataset) -> Dataset:
    """With one blank column, where only the rest matters."""
    return replace(data, X=np.zeros((len(data.y), 1)))


class Predictions:
    """A model's predictions for some rows, made once for any metrics and any part of the rows."""

    def __init__(self, model: Any, data: Dataset, **options: Any) -> None:
        self._model, self._X, self._options = model, data.X, options
        y = np.searchsorted(model.classes_, data.y) if data.has_classes else data.y.astype(float)
        self._rows = replace(without_features(data), y=y, groups=data.queries)

    def score(self, metric: Any, part: Selection = slice(None)) -> float:
        rule, rows = resolve("metric", metric), self._rows.take(part)
        if isinstance(rule, MeanLoss):
            return self._model.model_.loss.mean_value(rows.y, self._raw[part], rows.weight)
        loss = self._model.model_.loss if isinstance(self._model, GBEstimator) else None
        classes = self._model.classes_ if rows.has_classes else None
        return rule.score(rows, self._response[part], loss, classes)

    @cached_property
    def _raw(self) -> np.ndarray:
        return self._model.predict_raw(self._X, **self._options)

    @cached_property
    def _response(self) -> np.ndarray:
        predict = self._model.predict_proba if self._rows.has_classes else self._model.predict
        response = np.asarray(predict(self._X, **self._options), float)
        return response[:, 1] if self._rows.task == "binary" else response


def count_leaves(model: Any) -> int:
    return sum((len(tree.nodes) + 1) // 2 for each in model.model_.rounds for tree in each.trees)
