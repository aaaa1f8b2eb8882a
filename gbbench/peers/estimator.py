"""Any scikit-learn estimator or pipeline, behind the face of our estimators."""

import inspect
import re
import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from gbbench.data.dataset import CLASSIFICATION, Task
from gbbench.data.encoding.columns import as_table
from gbbench.data.encoding.matrix import is_instance
from gbbench.data.rows import take_rows
from gbbench.errors import InputError, unknown
from gbbench.estimators import Prepared
from gbbench.estimators.base import GBEstimator
from gbbench.peers.base import Peer
from gbbench.peers.settings import Unsupported
from gbbench.threads import thread_count

MOST_ONE_HOT = 32  # levels; a category with more is encoded by its target means
_FROM_THE_STUDY = ("random_state", "n_jobs")  # they fill every such parameter that is left at None
_NEED_NO_PROBABILITY = ("accuracy", "error", "balanced_accuracy", "f1", "auc", "average_precision")


class Prototype:
    """An unfitted estimator that every fit clones. Its text is the same in every process."""

    def __init__(self, estimator: Any) -> None:
        try:
            self.estimator = clone(estimator)
        except (TypeError, RuntimeError):
            raise InputError(f"{estimator!r:.80} is not a scikit-learn estimator.") from None
        if not hasattr(estimator, "__sklearn_tags__"):
            raise InputError(f"{type(estimator).__name__} must subclass sklearn's BaseEstimator.")
        self.packages: set[str] = set()  # that its code comes from
        self._text = repr(self._described(self.estimator))
        parts = _parts(self.estimator)
        self.takes_frames = any(map(_encodes, parts))
        leaves = [part for part in parts if not isinstance(part, Pipeline)]
        self.takes_gaps = any(type(part).__name__.endswith("Imputer") for part in parts) or all(
            get_tags(part).input_tags.allow_nan for part in leaves
        )

    def __repr__(self) -> str:
        return self._text

    def __str__(self) -> str:
        return " ".join(repr(self.estimator).split())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prototype) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    @property
    def versions(self) -> str:
        found = {name: getattr(sys.modules.get(name), "__version__", "") for name in self.packages}
        return ", ".join(f"{name} {found[name]}" for name in sorted(found) if found[name])

    def check_metric(self, metric: str) -> None:
        has_only_scores = is_classifier(self.estimator) and not hasattr(
            self.estimator, "predict_proba"
        )
        if has_only_scores and metric not in _NEED_NO_PROBABILITY:
            raise InputError(
                f"{self} gives no probabilities for {metric}. Wrap it in CalibratedClassifierCV, "
                f"or use the metric {' or '.join(_NEED_NO_PROBABILITY)}."
            )

    def _described(self, value: Any) -> Any:
        """In full: scikit-learn's own repr leaves out the middle of a long one."""
        if inspect.isclass(value) or inspect.isroutine(value):
            self.packages.add((value.__module__ or "").partition(".")[0])
            return value.__qualname__
        if hasattr(value, "get_params"):
            return [self._described(type(value)), self._described(value.get_params(deep=False))]
        if isinstance(value, Mapping):
            return {key: self._described(item) for key, item in value.items()}
        if isinstance(value, list | tuple | np.ndarray):
            return list(map(self._described, value))
        return re.sub(r" at 0x\w+", "", repr(value))


class Estimator(Peer):
    """Parameters are the estimator's own, as its `set_params` takes them."""

    module, title = "sklearn", "The estimator"

    def __init__(self, task: Task, prototype: Prototype) -> None:
        super().__init__(task)
        self.prototype = prototype

    def check_parameters(self) -> None:
        estimator = self._unfitted()
        suits = is_classifier if self.task in CLASSIFICATION else is_regressor
        if not suits(estimator):
            raise Unsupported(f"{self.prototype} cannot take a {self.task} task.")
        for part in _parts(estimator):
            if hasattr(part, "_parameter_constraints"):
                try:
                    part._validate_params()  # which scikit-learn leaves until the fit
                except ValueError as error:
                    raise InputError(str(error)) from None

    def prepare(
        self, X: Any, y: Any, sample_weight: Any = None, *more: Any, **named: Any
    ) -> Prepared:
        fold = super().prepare(X, y, sample_weight, *more, **named | {"eval_set": None})
        if not self.prototype.takes_frames:
            return fold
        kept = X if sample_weight is None else take_rows(X, np.asarray(sample_weight) > 0)
        return replace(fold, train=replace(fold.train, X=_for_pipelines(kept)))

    def fit_one_target(self, fold: Prepared) -> "Estimator":
        self.schema_, self.classes_, self.history_, self.n_rounds_ = (
            fold.schema,
            fold.classes,
            {},
            1,
        )
        self._is_sparse = sparse.issparse(fold.train.X)
        self.model_, weighting = self._unfitted(), {}
        if fold.train.weight is not None:
            weighting = {_weight_keyword(self.model_): fold.train.weight}
        self._encoder, X = self.built(fold, self._fitted_encoder)
        with self._on_its_threads():
            self.model_.fit(X, fold.train.y, **weighting)
        return self

    def respond(self, X: Any) -> np.ndarray:
        with self._on_its_threads():
            if self.classes_ is None:
                return np.ravel(self.model_.predict(X))
            if hasattr(self.model_, "predict_proba"):
                return self.model_.predict_proba(X)
            if not hasattr(self.model_, "decision_function"):
                return np.eye(len(self.classes_))[self.model_.predict(X)]
            scores = self.model_.decision_function(X)  # kept in order, and on their side of 0
            return special.expit(scores) if scores.ndim == 1 else special.softmax(scores, axis=1)

    def _encode(self, X: Any) -> Any:
        if self.prototype.takes_frames:
            return _for_pipelines(X)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of unseen levels
            return self._encoder.transform(super()._encode(X))

    def _unfitted(self) -> Any:
        estimator = clone(self.prototype.estimator)
        known = estimator.get_params()
        own = {key: value for key, value in self.parameters.items() if key not in _FROM_THE_STUDY}
        for key in own.keys() - known.keys():
            raise unknown("parameter", key, known)
        filled = {
            key: self.parameters.get(name)
            for key, value in known.items()
            if value is None and (name := key.rpartition("__")[2]) in _FROM_THE_STUDY
        }
        # One thread is what None means there already, and some estimators warn of any n_jobs.
        filled = {key: x for key, x in filled.items() if not (key.endswith("n_jobs") and x == 1)}
        return estimator.set_params(**filled | own)

    def _fitted_encoder(self, fold: Prepared) -> tuple[Any, Any]:
        """Numbers for categories, and medians for gaps unless the estimator takes those."""
        steps: list[Any] = [FunctionTransformer()]
        if not (self.prototype.takes_frames or self._is_sparse):
            if (levels := fold.schema.n_levels).any():
                folds = KFold(min(5, len(fold.train.y)), shuffle=True, random_state=0)
                kind = self.task if self.task in CLASSIFICATION else "continuous"
                few = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
                by_kind = [
                    ("few", few, (levels > 0) & (levels <= MOST_ONE_HOT)),
                    ("many", TargetEncoder(target_type=kind, cv=folds), levels > MOST_ONE_HOT),
                ]
                steps.append(ColumnTransformer(by_kind, remainder="passthrough"))
            if not self.prototype.takes_gaps:
                steps.append(
                    SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
                )
        encoder = make_pipeline(*steps)
        return encoder, encoder.fit_transform(fold.train.X, fold.train.y)

    def _on_its_threads(self) -> Any:
        return _thread_pools(self.prototype).limit(
            limits=thread_count(self.parameters.get("n_jobs"))
        )


@cache
def _thread_pools(_: Prototype) -> ThreadpoolController:
    """Found once for each estimator, which may have loaded a library of its own."""
    return ThreadpoolController()


def _parts(estimator: Any) -> list[Any]:
    nested = [estimator, *estimator.get_params().values()]
    return [part for part in nested if isinstance(part, BaseEstimator)]


def _encodes(part: Any) -> bool:
    """Whether it is there to read a table's own columns."""
    name = type(part).__name__
    is_encoder = name.endswith(("Encoder", "Vectorizer"))
    return is_encoder or isinstance(part, ColumnTransformer | GBEstimator)


def _for_pipelines(X: Any) -> Any:
    """Polars as pandas, which is what `make_column_selector` and most users' steps expect."""
    table: Any = as_table(X)
    return table.to_pandas() if is_instance(table, "polars", "DataFrame") else table


def _weight_keyword(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise Unsupported(f"{type(estimator).__name__} takes no weights, and these rows have some.")
    return "sample_weight"
