"""The three estimators, and loading one from its file."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Never, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from gbbench.data.offsets import Offset
from gbbench.errors import InputError
from gbbench.estimators.base import GBEstimator
from gbbench.estimators.other_names import refuse_in_fit
from gbbench.estimators.parameters import restored
from gbbench.estimators.prepared import checked_rows, with_validation
from gbbench.estimators.validation import as_numbers, as_weights, query_codes
from gbbench.registry import checked, resolve
from gbbench.settings import Settings
from gbbench.training.loop import TrainingRecord


class GBRegressor(RegressorMixin, GBEstimator):
    """Predicts a number. `predict` has a column for each target, or each output of the loss."""

    _family = "regression"

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        columns: Any = None,
    ) -> float:
        """R², or for censored times the concordance."""
        from sklearn.metrics import r2_score

        predictions = self.predict(X, base_margin=base_margin)
        if "event" in self.model_.loss.column_names:
            given = checked_rows(
                "regression",
                predictions.reshape(len(predictions), -1),
                y,
                sample_weight,
                columns=columns,
            )
            return resolve("metric", "concordance").score(given, given.X[:, 0], self.model_.loss)
        if predictions.ndim == 2 and self.model_.n_targets == 1:
            levels = self.model_.loss.quantile_levels or [0.5]  # the middle one, or else the first
            predictions = predictions[:, np.abs(np.subtract(levels, 0.5)).argmin()]
        return r2_score(y, predictions, sample_weight=sample_weight)


def _has_link(estimator: "GBClassifier") -> bool:
    """A forest's raw scores are already probabilities, so 0 does not part its classes."""
    if hasattr(estimator, "model_"):
        return estimator.model_.loss.task != "regression"
    booster = resolve("booster", estimator.booster or Settings.booster)
    return resolve("loss", booster.default_loss("binary")).task != "regression"


class GBClassifier(ClassifierMixin, GBEstimator):
    """Predicts one of two or more classes or, if y has several columns of 0 and 1, each label."""

    _family = "classification"

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Accuracy."""
        from sklearn.metrics import accuracy_score

        predictions = self.predict(X, base_margin=base_margin)
        return accuracy_score(y, predictions, sample_weight=sample_weight)

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        return self._fitted.probabilities(self._raw(X, base_margin))

    @np.errstate(divide="ignore")
    def predict_log_proba(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        return np.log(self.predict_proba(X, base_margin=base_margin))

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        return map(self._fitted.probabilities, self._stages(X, base_margin))

    @available_if(_has_link)
    def decision_function(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        raw = self.predict_raw(X, base_margin=base_margin)
        return (
            raw[:, 1] - raw[:, 0] if raw.shape[1:] == (2,) and self.model_.n_targets == 1 else raw
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class GBRanker(GBEstimator):
    """Scores rows so that, within each query, higher grades come first."""

    _family = "ranking"
    __metadata_request__fit = {"qid": True, "qid_val": True}
    __metadata_request__score = {"qid": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        eval_set: Sequence[Any] | None = None,
        X_val: Any = None,
        y_val: Any = None,
        qid_val: Any = None,
        sample_weight_val: Any = None,
        base_margin: Any = None,
        columns: Any = None,
        offset: str | Offset | None = None,
        exposure: str | None = None,
        **refused: Never,
    ) -> Self:
        """`qid` names each row's query, in any order. `eval_set` holds (X, y, qid)."""
        refuse_in_fit(refused, GBRanker.fit)
        valid = {"X": X_val, "y": y_val, "qid": qid_val, "sample_weight": sample_weight_val}
        eval_set = with_validation(eval_set, **valid)
        more = base_margin, eval_set, columns, offset, exposure
        return self.fit_prepared(self.prepare(X, y, sample_weight, qid, *more))

    def score(
        self, X: Any, y: Any, qid: Any = None, *, sample_weight: Any = None, base_margin: Any = None
    ) -> float:
        """NDCG@10."""
        given = checked_rows("ranking", X, y, qid=qid)
        grades, scores = as_numbers("y", given.y), self.predict(X, base_margin=base_margin)
        weights = as_weights(sample_weight, len(grades))
        return resolve("metric", "ndcg")(grades, scores, weights, query_codes(given.groups))


def estimator_for(task: str, **parameters: Any) -> Any:
    """The estimator of a task. Parameters may be dotted, as in `loss.delta`."""
    faces = {"regression": GBRegressor, "ranking": GBRanker}
    return faces.get(task, GBClassifier)().set_params(**parameters)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote."""
    from gbbench.model.file import load_model

    model, about = load_model(path)
    try:
        estimator, as_fitted = (
            estimator_for(model.task, **{key: restored(value) for key, value in stored.items()})
            for stored in (about["parameters"], about.get("fitted_with", about["parameters"]))
        )
        history = {
            str(name): {str(metric): list(map(float, curve)) for metric, curve in curves.items()}
            for name, curves in about["history"].items()
        }
        extras = checked("extras", dict[str, Any], restored(about["extras"]))
        record = TrainingRecord(history, about["best_score"], extras)
        bare = estimator._adopt(model, TrainingRecord(), as_fitted._parameters())
        if any(hasattr(bare, f"{name}_") for name in extras):
            raise ValueError("a result's name is taken")
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: its parameters are invalid ({error}).") from None
    return estimator._adopt(model, record, as_fitted._parameters())
