"""What every peer shares: parameters in our words, encoded tables, labels and predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from gbbench.data.dataset import Task
from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError
from gbbench.estimators.validation import class_codes, distinct
from gbbench.metrics.base import CLASSIFICATION
from gbbench.peers.settings import Settings, Unsupported

__all__ = ["Fold", "Peer", "Rows", "Unsupported"]


@dataclass(frozen=True)
class Rows:
    """Encoded rows. For ranking they are sorted by query."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    query: np.ndarray | None


@dataclass(frozen=True)
class Fold:
    """Training and validation rows, with each library's own datasets built once."""

    schema: Schema
    classes: np.ndarray | None
    train: Rows
    valid: Rows | None
    _built: dict[str, Any] = field(default_factory=dict)

    def built(self, build: Callable[..., Any], *settings: Any) -> Any:
        key = f"{build.__qualname__}{settings}"
        if key not in self._built:
            self._built[key] = build(self, *settings)
        return self._built[key]

    @property
    def parts(self) -> list[Rows]:
        return [self.train] if self.valid is None else [self.train, self.valid]

    @property
    def categorical(self) -> list[int]:
        return np.flatnonzero(self.schema.n_levels).tolist()


class Peer:
    """A subclass translates the parameters, trains and predicts."""

    module: ClassVar[str]
    title: ClassVar[str]

    def __init__(self, task: Task) -> None:
        self.task = task
        self.parameters: dict[str, Any] = {}

    def translate(self, settings: Settings) -> dict[str, Any]:
        """The library's own options. A setting that is not taken here is refused."""
        raise NotImplementedError

    def train(self, fold: Fold, options: dict[str, Any]) -> None:
        """Set `model_`, `n_rounds_` (the rounds that predict) and `history_`."""
        raise NotImplementedError

    def respond(self, X: Any) -> np.ndarray:
        """Values, ranking scores, P(second class), or rows x classes of probabilities."""
        raise NotImplementedError

    def explain(self, X: Any) -> np.ndarray:
        raise Unsupported(f"{self.title} has no SHAP values.")

    @property
    def library(self) -> Any:
        return import_module(self.module)

    def set_params(self, **parameters: Any) -> Self:
        self.parameters = {**self.parameters, **parameters}
        return self

    @classmethod
    def require(cls) -> None:
        if find_spec(cls.module) is None:
            raise InputError(f"{cls.title} is not installed: pip install 'gbbench[peers]'.")

    def check_parameters(self) -> None:
        self.require()
        self.native_options()

    def native_options(self, schema: Schema | None = None) -> dict[str, Any]:
        """Exactly what the library is given."""
        settings = Settings(self.title, self.task, self.parameters, schema)
        settings.take("class_weight")
        native = settings.take("native", {})
        options = self.translate(settings)
        settings.refuse_the_rest()
        return {key: value for key, value in options.items() if value is not None} | native

    def prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        qid: Any = None,
        base_margin: None = None,
        eval_set: Sequence[Any] | None = None,
    ) -> Fold:
        """Encode once for many fits. As in our estimators, the last `eval_set` is watched."""
        schema, encoded = Schema.learn(
            X, None if sample_weight is None else np.asarray(sample_weight)
        )
        classes = distinct("y", np.asarray(y)) if self.task in CLASSIFICATION else None
        is_sparse = sparse.issparse(X)

        def rows(
            X: Any, y: Any, qid: Any = None, sample_weight: Any = None, base_margin: None = None
        ) -> Rows:
            if base_margin is not None:
                raise Unsupported(f"{self.title} takes no base_margin here.")
            matrix, target = _in_form(X, is_sparse), _targets(y, classes)
            weight = None if sample_weight is None else np.asarray(sample_weight, float)
            if self.task != "ranking":
                return Rows(matrix, target, weight, None)
            if qid is None:
                raise InputError("Ranking needs qid, the query of each row.")
            query = np.unique(qid, return_inverse=True)[1]
            order = np.argsort(query, kind="stable")
            weight = None if weight is None else weight[order]
            return Rows(matrix[order], target[order], weight, query[order])

        valid = None
        if eval_set:
            last = eval_set[-1]
            names = "X", "y", "qid"
            given = dict(last if isinstance(last, dict) else zip(names, last, strict=False))
            valid = rows(schema.encode(given.pop("X")), **given)
        return Fold(schema, classes, rows(encoded, y, qid, sample_weight, base_margin), valid)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **more: Any) -> Self:
        return self.fit_prepared(self.prepare(X, y, sample_weight, **more))

    def fit_prepared(self, fold: Fold) -> Self:
        if self.parameters.get("early_stopping_rounds") and fold.valid is None:
            raise Unsupported(f"{self.title} needs an eval_set to stop early.")
        if class_weight := self.parameters.get("class_weight"):
            fold = fold.built(_with_class_weights, class_weight)
        self.schema_, self.classes_ = fold.schema, fold.classes
        self._is_sparse = sparse.issparse(fold.train.X)
        self.history_: dict[str, dict[str, list[float]]] = {}
        self.n_rounds_ = 0
        self.train(fold, self.native_options(fold.schema))
        self.best_iteration_ = self.n_rounds_ - 1
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.classes_ is None:
            return self.respond(self._encode(X))
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        response = self.respond(self._encode(X))
        return np.column_stack([1 - response, response]) if response.ndim == 1 else response

    def predict_contributions(self, X: Any) -> np.ndarray:
        """SHAP values on the raw scale: rows x [classes x] features + 1, the bias last."""
        values = self.explain(self._encode(X))
        values = values.reshape(len(values), -1, self.schema_.n_features + 1)
        return values if self.task == "multiclass" else values[:, 0]

    def _encode(self, X: Any) -> Any:
        return _in_form(self.schema_.encode(X), self._is_sparse)


def _in_form(matrix: Any, as_sparse: bool) -> Any:
    """In the form that training saw, because XGBoost reads an absent entry as missing."""
    if as_sparse:
        return sparse.csr_matrix(matrix)
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _targets(y: Any, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return np.asarray(y, float)
    return class_codes(np.asarray(y), classes).astype(np.intp)


def _with_class_weights(fold: Fold, class_weight: Any) -> Fold:
    if fold.classes is None:
        raise InputError("class_weight is for classification.")
    train = fold.train
    weight = compute_sample_weight(class_weight, fold.classes[train.y])
    weight *= 1 if train.weight is None else train.weight
    return Fold(fold.schema, fold.classes, Rows(train.X, train.y, weight, None), fold.valid)
