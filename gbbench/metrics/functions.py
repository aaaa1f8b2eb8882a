"""A plain function, or one of scikit-learn's metrics or scorers, as a metric."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from gbbench.data.dataset import CLASSIFICATION
from gbbench.data.rows import Rows
from gbbench.errors import InputError
from gbbench.metrics.base import (
    WEIGHT_NAMES,
    Array,
    Metric,
    for_targets,
    further_arguments,
    one_a_row,
)
from gbbench.metrics.classification import likeliest
from gbbench.metrics.regression import median_of_quantiles


class FunctionMetric(Metric):
    """`function(y, prediction)`, whose further arguments name the weight, groups or columns."""

    function: ClassVar[Any]
    _no_direction = (
        "trying it did not show whether more or less is better. See that it gives one number, not "
        "a tuple or one for each row. Then say which, as in `my_metric.greater_is_better = True`."
    )

    def __call__(
        self,
        y: Array,
        prediction: Any,
        weight: Array | None = None,
        groups: Array | None = None,
        **columns: Array,
    ) -> float:
        return self.score(Rows(None, y, weight, groups, columns=columns), prediction)

    def score(
        self, rows: Rows, prediction: Array, loss: Any = None, classes: Array | None = None
    ) -> float:
        arguments = self.arguments(rows)
        try:
            return self.one_number(self.function(rows.y, one_a_row(prediction), **arguments))
        except ValueError as error:
            if classes is None or isinstance(error, InputError):
                raise
            raise InputError(
                f"The metric {self.label} failed on class codes and their probabilities: {error}"
            ) from error

    def arguments(self, rows: Rows) -> dict[str, Any]:
        given = super().arguments(rows)
        if rows.weight is None:  # a function that insists on weights gets ones
            given |= {name: rows.weight_or_ones for name in WEIGHT_NAMES if self._named.get(name)}
        return given

    @property
    def _aliases(self) -> dict[str, str]:
        return {}

    @property
    def _named(self) -> dict[str, bool]:
        return further_arguments(self.function, 2)[0]

    @cached_property
    def greater_is_better(self) -> bool | None:  # type: ignore[override]
        """What the function declares, or else how it scores good predictions against bad ones."""
        if (declared := getattr(self.function, "greater_is_better", None)) is not None:
            return bool(declared)
        verdicts = {self._prefers_more(*example) for example in _examples()} - {None}
        # Last, since a function of several outputs would take probabilities for those outputs.
        classes = np.arange(24) // 2 % 3
        right, wrong = (0.1 + 0.7 * np.eye(3)[(classes + shift) % 3] for shift in (0, 1))
        verdicts = verdicts or {self._prefers_more(classes * 1.0, right, wrong)}
        return verdicts.pop() if len(verdicts) == 1 else None

    def _prefers_more(self, y: Array, good: Array, bad: Array) -> bool | None:
        needed = [name for name in self.column_names if self._named[name]]
        columns = dict.fromkeys(needed, np.sign(np.arange(len(y)) % 3) * 1.0)
        rows = Rows(None, y, None, np.zeros(len(y), int), columns=columns)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            better, worse, stretched = (self.score(rows, p) for p in (good, bad, good**2))
            # With a column, a score of the order alone may be meant for times or for hazards.
            if abs(better - worse) > 1e-9 * abs(better) and not (needed and stretched == better):
                return better > worse
        return None


def _examples() -> Iterator[tuple[Array, Array, Array]]:
    """Targets of each kind, with predictions that are nearly right and some that are far off."""
    row = np.arange(24)
    numbers, noise = 20.0 + row * 7 % 24, np.where(row % 2, 0.02, -0.01)
    near, far = numbers + noise, 63 - numbers + noise
    labels = row // 2 % 2 * 1.0
    yield numbers, near, far
    yield labels, 0.05 + 0.9 * labels + noise, 0.95 - 0.9 * labels + noise
    yield numbers, np.c_[near, np.ones(24)], np.c_[far, np.ones(24)]  # a mean and a scale
    for width in (2, 3, 9):
        steps = np.linspace(-1, 1, width)  # quantiles, and then several targets
        yield numbers, near[:, None] + steps, far[:, None] + steps
        yield numbers[:, None] + steps, near[:, None] + steps, far[:, None] + steps


class LibraryMetric(FunctionMetric):
    """One of scikit-learn's metrics, or the function in a scorer. Those say what they take."""

    takes_labels: ClassVar[bool]

    def score(
        self, rows: Rows, prediction: Array, loss: Any = None, classes: Array | None = None
    ) -> float:
        y, options = rows.y, self.arguments(rows)
        fixed = getattr(self.function, "keywords", {})
        if classes is None and "regression" in self.tasks:
            prediction = for_targets(y, median_of_quantiles(prediction, loss))
        elif self.takes_labels:
            y, prediction = y.astype(np.intp), likeliest(y, prediction).astype(np.intp)
        elif prediction.ndim > y.ndim and "labels" in self._named and "labels" not in fixed:
            options["labels"] = np.arange(prediction.shape[1])  # a fold may lack a class
        if classes is not None and y.ndim == 1:
            options |= _coded(fixed, classes, self.label)
            if options.get("pos_label") == 0 and not self.takes_labels:
                prediction = 1 - prediction
        try:
            return self.one_number(self.function(y, prediction, **options))
        except ValueError as error:
            raise InputError(f"The metric {self.label} failed: {error}") from error

    @property
    def column_names(self) -> tuple[str, ...]:
        return ()


def _coded(fixed: dict[str, Any], classes: Array, name: str) -> dict[str, Any]:
    """The options that name classes, with codes in place of the user's labels."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return {
            key: [codes[label] for label in value] if key == "labels" else codes[value]
            for key, value in fixed.items()
            if key in ("pos_label", "labels") and value is not None
        }
    except KeyError as error:
        raise InputError(f"The metric {name} names {error}, which is not a class.") from None


def metric_from(given: Callable[..., Any]) -> type[Metric]:
    is_scorer = hasattr(given, "_score_func")
    scorer: Any = given
    function = partial(scorer._score_func, **scorer._kwargs) if is_scorer else given
    inner: Any = function
    while isinstance(inner, partial):
        inner = inner.func
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    module = getattr(inner, "__module__", None) or "__main__"
    try:
        inspect.signature(function).bind_partial("y", "prediction")
        first, second, *_ = *inspect.signature(function).parameters, ""
    except (TypeError, ValueError):
        raise InputError(f"The metric {name} must take (y, prediction).") from None
    if first in ("estimator", "model", "clf") or second == "X":
        raise InputError(f"The metric {name} must take (y, prediction), not a model and its rows.")
    members = {"function": staticmethod(function), "__module__": module, "__doc__": inner.__doc__}
    if not (is_scorer or module.startswith("sklearn.")):
        return type(name, (FunctionMetric,), members)
    methods = np.atleast_1d(scorer._response_method).tolist() if is_scorer else []
    if second == "pred_decision" or methods == ["decision_function"]:
        raise InputError(f"The metric {name} needs raw scores, but metrics get probabilities.")
    takes_scores = "predict_proba" in methods or second in ("y_score", "y_proba")
    if methods == ["predict"] and takes_scores:
        raise InputError(
            f"The scorer of {name} would get labels, but it needs probabilities. Pass the function "
            "itself, or make_scorer(..., response_method='predict_proba')."
        )
    # A regression's error also serves probabilities, and a scorer's own function any `predict`.
    for_numbers = module.endswith("._regression")
    members["takes_labels"] = methods == ["predict"] or not (takes_scores or for_numbers)
    if takes_scores or (module.startswith("sklearn.") and not for_numbers):
        members["tasks"] = CLASSIFICATION
    members["greater_is_better"] = scorer._sign > 0 if is_scorer else _by_convention(name)
    return type(name, (LibraryMetric,), members)


def _by_convention(name: str) -> bool | None:
    """scikit-learn ends the name of a score in `_score`."""
    if name.endswith(("_error", "_loss", "_deviance")):
        return False
    return True if name.endswith(("_score", "_corrcoef")) else None
