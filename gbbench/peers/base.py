"""What every peer shares: parameters in our words, encoded tables, labels and predictions."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from gbbench.data.dataset import Dataset, Task
from gbbench.data.encoding.schema import Schema
from gbbench.data.offsets import Offset
from gbbench.data.rows import Rows
from gbbench.errors import InputError
from gbbench.estimators.prepared import Prepared, family_of, prepare
from gbbench.peers.settings import PeerSettings, Unsupported


class Peer:
    """A subclass translates the parameters, trains and predicts."""

    module: ClassVar[str]
    title: ClassVar[str]
    history_: dict[str, dict[str, list[float]]]
    n_rounds_: int

    def __init__(self, task: Task) -> None:
        self.task = task
        self.parameters: dict[str, Any] = {}
        self.loss_: Any = None  # ours that means the same, which tells metrics what it predicts
        self._by_target: list[Peer] = []

    def translate(self, settings: PeerSettings) -> dict[str, Any]:
        """The library's own options. A setting that is not taken here is refused."""
        raise NotImplementedError

    def train(self, fold: Prepared, options: dict[str, Any]) -> None:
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

    def check_rows(self, data: Dataset) -> None:
        self._check_margin(data.base_margin, data.offset)
        if self.loss_:
            self.loss_.require_columns(data.columns)
        elif data.task == "regression" and "event" in data.columns:
            raise Unsupported(f"{self.title} cannot use the column event.")

    def _check_margin(self, margin: Any, offset: Offset | None) -> None:
        is_rate = self.loss_.label == "poisson" if self.loss_ else offset and offset.is_exposure
        if margin is not None and not (
            is_rate and self.task == "regression" and np.ndim(margin) == 1
        ):
            raise Unsupported(
                f"{self.title} takes no base_margin here, but for Poisson's exposure."
            )

    def native_options(self, schema: Schema | None = None) -> dict[str, Any]:
        """Exactly what the library is given."""
        settings = PeerSettings(self.title, self.task, self.parameters, schema)
        settings.take("class_weight")
        native = settings.take("native", {})
        options = self.translate(settings)
        settings.refuse_the_rest()
        self.loss_ = settings.our_loss
        return {key: value for key, value in options.items() if value is not None} | native

    def prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        qid: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[Any] | None = None,
        columns: Any = None,
        offset: Offset | None = None,
    ) -> Prepared:
        """Encode once for many fits. As in our estimators, the last `eval_set` is watched."""
        self._check_margin(base_margin, offset)
        data = {"X": X, "y": y, "sample_weight": sample_weight, "qid": qid}
        data |= {"base_margin": base_margin, "columns": columns}
        fold = prepare(family_of(self.task), data, list(eval_set or ())[-1:], None, None)

        def for_library(rows: Rows) -> Rows:
            y = rows.y if fold.classes is None else rows.y.astype(np.intp)
            if rows.margin is not None:  # Poisson's loss of a rate, weighted by its exposure
                exposure = np.exp(rows.margin[0])
                y = (y.T / exposure).T
                rows = replace(rows, weight=rows.weight_or_ones * exposure, base_margin=None)
            rows = replace(rows, X=_in_form(rows.X, sparse.issparse(X)), y=y)
            return rows if rows.groups is None else rows.take(rows.groups.argsort(kind="stable"))

        valid = dict(zip(["valid"], map(for_library, fold.evaluations.values()), strict=False))
        return replace(fold, train=for_library(fold.train), evaluations=valid)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **more: Any) -> Self:
        return self.fit_prepared(self.prepare(X, y, sample_weight, **more))

    def fit_prepared(self, fold: Prepared) -> Self:
        """Several targets get a model each."""
        self._by_target = []
        if fold.train.y.ndim == 1:
            return self.fit_one_target(fold)
        if self.parameters.get("multi_strategy") == "multi_output_tree":
            raise Unsupported(f"{self.title} gets a model for each target here, not shared trees.")
        folds = (fold.shared(k, partial(_of_target, fold, k)) for k in range(fold.train.y.shape[1]))
        self._by_target = [copy.copy(self).fit_one_target(each) for each in folds]
        self.schema_, self.classes_, self.history_ = fold.schema, fold.classes, {}
        self.n_rounds_ = round(np.mean([each.n_rounds_ for each in self._by_target]))
        return self

    def fit_one_target(self, fold: Prepared) -> Self:
        if self.parameters.get("early_stopping_rounds") and not fold.evaluations:
            raise Unsupported(f"{self.title} needs an eval_set to stop early.")
        if class_weight := self.parameters.get("class_weight"):
            train = fold.weighted(class_weight)[0]
            fold = fold.shared(repr(class_weight), partial(replace, fold, train=train))
        self.schema_, self.classes_ = fold.schema, fold.classes
        self._is_sparse = sparse.issparse(fold.train.X)
        self.history_ = {}
        self.n_rounds_ = 0
        self.train(fold, self.native_options(fold.schema))
        self.best_iteration_ = self.n_rounds_ - 1
        return self

    def built(self, fold: Prepared, build: Callable[..., Any], *settings: object) -> Any:
        """The library's own datasets, made once for a fold and the settings that they depend on."""
        return fold.shared(f"{build.__qualname__}{settings}", lambda: build(fold, *settings))

    @property
    def categorical(self) -> list[int]:
        return np.flatnonzero(self.schema_.n_levels).tolist()

    def predict(self, X: Any, base_margin: np.ndarray | None = None) -> np.ndarray:
        if self._by_target:
            return np.column_stack([each.predict(X, base_margin) for each in self._by_target])
        if self.classes_ is None:
            response = self.respond(self._encode(X))
            return response if base_margin is None else response * np.exp(base_margin)
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        if self._by_target:
            return np.column_stack([each.predict_proba(X)[:, 1] for each in self._by_target])
        response = self.respond(self._encode(X))
        return np.column_stack([1 - response, response]) if response.ndim == 1 else response

    def predict_contributions(self, X: Any) -> np.ndarray:
        """SHAP values on the raw scale: rows x [classes x] features + 1, the bias last."""
        values = self.explain(self._encode(X))
        values = values.reshape(len(values), -1, self.schema_.n_features + 1)
        return values if self.task == "multiclass" else values[:, 0]

    def _encode(self, X: Any) -> Any:
        return _in_form(self.schema_.encode(X), self._is_sparse)


def _of_target(fold: Prepared, target: int) -> Prepared:
    def own(rows: Rows) -> Rows:
        return replace(rows, y=rows.y[:, target].copy())

    evaluations = {name: own(rows) for name, rows in fold.evaluations.items()}
    return replace(fold, train=own(fold.train), evaluations=evaluations)


def _in_form(matrix: Any, as_sparse: bool) -> Any:
    """In the form that training saw, because XGBoost reads an absent entry as missing."""
    if as_sparse:
        return sparse.csr_matrix(matrix)
    return matrix.toarray() if sparse.issparse(matrix) else matrix
