"""What a metric is."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from importlib import import_module
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from gbbench.data.dataset import CLASSIFICATION
from gbbench.data.rows import Rows
from gbbench.errors import InputError
from gbbench.registry import Component

Array = np.ndarray
Scoring = TypeVar("Scoring", bound=Callable[..., float])
WEIGHT_NAMES = ("weight", "sample_weight")
_NOT_COLUMNS = (*WEIGHT_NAMES, "groups")


class Metric(Component):
    """A score. Define `per_row` to have its weighted mean taken, or else `__call__`.

    `y` holds numbers, or class codes from 0. `prediction` is on the response scale: P(class 1) for
    two classes, rows x classes for more. `groups` holds query ids, in any order. Further arguments
    of either method name per-row columns.
    """

    # None if neither way is better. Such a metric is reported, but cannot choose a model.
    greater_is_better: ClassVar[bool | None] = False
    tasks: ClassVar[tuple[str, ...]] = ("regression", *CLASSIFICATION, "ranking")

    def __call__(
        self,
        y: Array,
        prediction: Any,
        weight: Array | None = None,
        groups: Array | None = None,
        **columns: Array,
    ) -> float:
        values = np.asarray(self.per_row(y, prediction, **columns))
        if values.shape not in (y.shape, y.shape[:1]):
            raise InputError(
                f"The metric {self.label} must give one value a row, shape {y.shape[:1]}, but gave "
                f"shape {values.shape}."
            )
        return weighted_mean(values if values.ndim == 1 else values.mean(axis=1), weight)

    def per_row(self, y: Array, prediction: Any) -> Array:
        raise InputError(f"The metric {self.label} must define per_row or __call__.")

    def reading(self, prediction: Array, loss: Any) -> Any:
        """Optional: what to score in place of the prediction, given the loss that made it."""
        return prediction

    def score(
        self, rows: Rows, prediction: Array, loss: Any = None, classes: Array | None = None
    ) -> float:
        """The score of a model's predictions for some rows, with those columns that it names."""
        prediction = one_a_row(prediction)
        seen = prediction if loss is None else self.reading(prediction, loss)
        return self.one_number(self(rows.y, seen, **self.arguments(rows)))

    def arguments(self, rows: Rows) -> dict[str, Any]:
        """What it takes after y and the prediction, by name."""
        self.require_columns(rows.columns)
        weight = rows.weight
        offered = {**rows.columns, "groups": rows.groups, **dict.fromkeys(WEIGHT_NAMES, weight)}
        offered = {alias: offered[name] for alias, name in self._aliases.items()} | offered
        taken = {name: offered[name] for name in self._named if name in offered}
        if weight is not None and all(v is not weight for v in taken.values()) and np.ptp(weight):
            raise InputError(
                f"The scored rows have weights, but the metric {self.label} has no argument "
                "`weight` or `sample_weight` to take them."
            )
        return taken

    def require_columns(self, columns: Mapping[str, Any] | tuple[str, ...]) -> None:
        for name, is_required in self._named.items():
            if is_required and name not in columns and name not in _NOT_COLUMNS:
                raise InputError(
                    f"The metric {self.label} needs the column {name!r}, but the scored rows have "
                    f"{', '.join(map(repr, columns)) or 'no columns'}. Pass columns={{{name!r}: "
                    f"...}} with them, or --column {name}=COLUMN."
                )

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(name for name in self._named if name not in _NOT_COLUMNS)

    @property
    def _named(self) -> dict[str, bool]:
        """Its arguments after y and the prediction, and whether each is required."""
        named, is_open = further_arguments(type(self).__call__, 3)
        if not is_open:
            return named
        return {"weight": False, "groups": False} | further_arguments(self.per_row, 2)[0] | named

    @property
    def _aliases(self) -> dict[str, str]:
        """`__call__(y, prediction, w=None, qid=None)` means the weight and the groups."""
        named = self._named
        if list(named.values())[:2] != [False, False]:
            return {}
        pairs = zip(named, ("weight", "groups"), strict=False)
        return {alias: name for alias, name in pairs if name not in named}

    @property
    def sign(self) -> int:
        """1 if less is better, and -1 if more is."""
        if self.greater_is_better is None:
            raise InputError(f"The metric {self.label} cannot choose a model: {self._no_direction}")
        return -1 if self.greater_is_better else 1

    _no_direction = "neither more nor less of it is better. List another metric before it."

    def one_number(self, score: Any) -> float:
        if isinstance(score, tuple | dict | str | None) or np.ndim(score):
            raise InputError(f"The metric {self.label} must give one number.")
        return float(score)

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> type["Metric"]:
        return import_module("gbbench.metrics.functions").metric_from(function)


def further_arguments(function: Callable[..., Any], skipped: int) -> tuple[dict[str, bool], bool]:
    """The arguments after the first few, with whether each is required; and if it takes any."""
    if inspect.ismethod(function):
        function, skipped = function.__func__, skipped + 1
    return _further_arguments(function, skipped)


@lru_cache(maxsize=256)
def _further_arguments(function: Callable[..., Any], skipped: int) -> tuple[dict[str, bool], bool]:
    every = list(inspect.signature(function).parameters.values())
    plain = [p for p in every[skipped:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return {p.name: p.default is p.empty for p in plain}, any(
        p.kind is p.VAR_KEYWORD for p in every
    )


def each_target(call: Scoring) -> Scoring:
    """For a `__call__` of one target: with several, the mean of their scores."""

    @wraps(call)
    def mean(self: Metric, y: Array, prediction: Array, *more: Any, **named: Any) -> float:
        if y.ndim == 1:
            return call(self, y, prediction, *more, **named)
        pairs = zip(y.T, for_targets(y, prediction).T, strict=True)
        return float(np.mean([call(self, *pair, *more, **named) for pair in pairs]))

    return cast("Scoring", mean)


def one_a_row(prediction: Array) -> Array:
    """A single column as a vector, or else `y - prediction` would be rows x rows."""
    return prediction[:, 0] if np.shape(prediction)[1:] == (1,) else prediction


def for_targets(y: Array, prediction: Array) -> Array:
    """One prediction for each value of y. Of a mean and a scale, say, the first predicts it."""
    if y.ndim == 1:
        return prediction if prediction.ndim == 1 else prediction[:, 0]
    if prediction.shape != y.shape:
        raise InputError(f"Targets of shape {y.shape} got predictions of shape {prediction.shape}.")
    return prediction


def default_metric(task: str) -> str:
    return {"regression": "rmse", "ranking": "ndcg"}.get(task, "log_loss")


def weighted_mean(values: Array, weight: Array | None) -> float:
    if weight is None:
        return float(values.sum() / len(values))
    return float(np.einsum("i,i", values, weight) / weight.sum())


def run_starts(values: Array) -> Array:
    """True where a run of equal values starts."""
    return np.concatenate(([True], values[1:] != values[:-1]))
