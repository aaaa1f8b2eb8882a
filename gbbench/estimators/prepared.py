"""Training and evaluation data, encoded once for any number of fits."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gbbench.data.dataset import take_rows
from gbbench.data.encoding.columns import as_table
from gbbench.data.encoding.matrix import Matrix
from gbbench.data.encoding.schema import Schema, check_size
from gbbench.data.holdout import held_out
from gbbench.data.rows import Rows
from gbbench.errors import InputError, unknown
from gbbench.estimators import validation

Kind = Literal["regression", "classification", "ranking"]
_KEYS = ("X", "y", "sample_weight", "qid", "base_margin")
_MOST_SHARED = 12  # so that a sweep over max_bin does not keep every binning


@dataclass(frozen=True)
class Given:
    """One set of rows as the user gave them, checked, and without those of zero weight."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    qid: np.ndarray | None
    margin: np.ndarray | None

    @classmethod
    def of(
        cls,
        kind: Kind,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        qid: Any = None,
        base_margin: Any = None,
    ) -> "Given":
        table = as_table(X)
        check_size(table)
        n_rows = table.shape[0]
        if (qid is None) == (kind == "ranking"):
            raise InputError("GBRanker needs qid, the query of each row; the others take none.")
        given = cls(
            table,
            validation.as_vector("y", y, n_rows),
            validation.as_weights(sample_weight, n_rows),
            None if qid is None else validation.as_vector("qid", qid, n_rows),
            validation.as_margin(base_margin, n_rows),
        )
        return given if given.weight is None or given.weight.all() else given.take(given.weight > 0)

    def take(self, mask: np.ndarray) -> "Given":
        weight, qid = (None if v is None else v[mask] for v in (self.weight, self.qid))
        margin = None if self.margin is None else np.ascontiguousarray(self.margin[:, mask])
        return Given(take_rows(self.X, mask), self.y[mask], weight, qid, margin)

    def encoded(self, matrix: Matrix, classes: np.ndarray | None) -> Rows:
        y = (
            validation.as_numbers("y", self.y)
            if classes is None
            else validation.class_codes(self.y, classes)
        )
        return Rows(matrix, y, self.weight, self.groups(), self.margin)

    def groups(self) -> np.ndarray | None:
        if self.qid is None:
            return None
        return np.searchsorted(validation.distinct("qid", self.qid), self.qid).astype(np.int64)


@dataclass
class Prepared:
    """What `fit_prepared` takes. It also keeps the bins of each splitter setting used on it."""

    kind: Kind
    schema: Schema
    classes: np.ndarray | None
    train: Rows
    evaluations: dict[str, Rows]
    held_out: bool  # "valid" was cut from the training rows
    _shared: dict[Any, Any] = field(default_factory=dict)
    _lock: Any = field(default_factory=threading.RLock)

    def __reduce__(self) -> Any:
        data = self.kind, self.schema, self.classes, self.train, self.evaluations, self.held_out
        return Prepared, data

    def shared(self, key: Any, make: Callable[[], Any]) -> Any:
        with self._lock:
            value = self._shared.pop(key) if key in self._shared else make()
            self._shared[key] = value
            if len(self._shared) > _MOST_SHARED:
                del self._shared[next(iter(self._shared))]
            return value

    def weighted(self, class_weight: Any) -> tuple[Rows, dict[str, Rows]]:
        """The training and evaluation rows. Class weights cover all that was given to train on."""
        if class_weight is None:
            return self.train, self.evaluations
        if self.classes is None:
            raise InputError("class_weight applies only to GBClassifier.")
        if class_weight == "balanced":
            totals = np.bincount(self.train.y.astype(int), self.train.weight, len(self.classes))
            by_class = np.divide(totals.mean(), totals, out=np.ones(len(totals)), where=totals > 0)
        else:
            labels, by_class = self.classes.tolist(), np.ones(len(self.classes))
            names = [str(label) for label in labels]
            for label, weight in class_weight.items():
                if label in labels:
                    by_class[labels.index(label)] = weight
                elif str(label) in names:
                    by_class[names.index(str(label))] = weight
                else:
                    raise unknown("label in class_weight", label, names)
        evaluations = self.evaluations
        if self.held_out:
            evaluations = {"valid": replace(evaluations["valid"], class_weight=by_class)}
        return replace(self.train, class_weight=by_class), evaluations


def prepare(
    kind: Kind,
    data: Mapping[str, Any],
    eval_set: Sequence[Any],
    hold_out: tuple[float, int] | None,
    known: tuple[Schema, np.ndarray | None] | None,
) -> Prepared:
    """`hold_out` is (share, seed); `known` is the schema and classes of a model to continue."""
    train, others = Given.of(kind, **data), {}
    if known:
        classes = known[1]
    else:
        classes = validation.find_classes(train.y) if kind == "classification" else None
    if hold_out:
        held = _held_out(train, kind, *hold_out)
        train, others["valid"] = train.take(~held), train.take(held)
    for item in eval_set:
        named = _named(kind, item)
        is_training = named["X"] is data["X"] and "train" not in others
        n_valid = len(others) - ("train" in others)
        name = "train" if is_training else f"valid_{n_valid}" if n_valid else "valid"
        others[name] = Given.of(kind, **named)
        if (others[name].margin is None) != (train.margin is None):
            raise InputError(
                "Give base_margin for the training rows and every eval_set, or for none. "
                "An eval_set item can be {'X': ..., 'y': ..., 'base_margin': ...}."
            )
    if known:
        schema = known[0].extended(train.X, train.weight)
        matrix = schema.encode(train.X)
    else:
        schema, matrix = Schema.learn(train.X, train.weight)
    evaluations = {
        name: given.encoded(schema.encode(given.X), classes) for name, given in others.items()
    }
    rows = train.encoded(matrix, classes)
    validation.check_scale(rows.y, rows.weight)
    return Prepared(kind, schema, classes, rows, evaluations, bool(hold_out))


def _named(kind: Kind, item: Any) -> Mapping[str, Any]:
    keys = ("X", "y", "qid") if kind == "ranking" else ("X", "y")
    if isinstance(item, tuple | list) and len(item) == len(keys):
        return dict(zip(keys, item, strict=True))
    if isinstance(item, Mapping) and {"X", "y"} <= set(item) <= set(_KEYS):
        return item
    raise InputError(
        f"eval_set is a list of ({', '.join(keys)}), or of dicts with keys {', '.join(_KEYS)}."
    )


def _held_out(given: Given, kind: Kind, share: float, seed: int) -> np.ndarray:
    held = held_out(given.y, kind == "classification", given.groups(), share, seed)
    if not held.any():
        raise InputError("There are too few rows or queries to hold some out for early stopping.")
    return held
