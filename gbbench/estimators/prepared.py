"""Training and evaluation data, encoded once for any number of fits."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gbbench.data.dataset import Task
from gbbench.data.encoding.columns import as_table
from gbbench.data.encoding.matrix import Matrix
from gbbench.data.encoding.schema import Schema, check_size
from gbbench.data.offsets import Offset
from gbbench.data.rows import Rows
from gbbench.data.splits import held_out
from gbbench.engine.copies import without_copies
from gbbench.errors import InputError, unknown
from gbbench.estimators import validation

Family = Literal["regression", "classification", "ranking"]
_KEYS = ("X", "y", "sample_weight", "qid", "base_margin", "columns")
_NEEDS_QID = (
    "GBRanker needs qid, the query of each row. A Pipeline passes qid=... on to fit and score "
    "after sklearn.set_config(enable_metadata_routing=True)."
)
_MOST_SHARED = 12  # so that a sweep over max_bin does not keep every binning


def family_of(task: Task) -> Family:
    return "classification" if task == "binary" or task == "multiclass" else task


def checked_rows(
    family: Family,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    columns: Any = None,
    offset: Offset | None = None,
) -> Rows:
    """One set of rows as the user gave them, without those of zero weight."""
    table, read = offset.split(X) if offset else (as_table(X), None)
    base_margin = read if base_margin is None else base_margin
    if offset and base_margin is None:
        raise InputError(f"X must be a frame with {offset}.")
    check_size(table)
    n_rows = table.shape[0]
    if (qid is None) == (family == "ranking"):
        raise InputError(_NEEDS_QID if qid is None else "Only GBRanker takes qid.")
    rows = Rows(
        table,
        validation.as_target(y, n_rows),
        weight=validation.as_weights(sample_weight, n_rows),
        groups=None if qid is None else validation.as_vector("qid", qid, n_rows),
        base_margin=validation.as_margin(base_margin, n_rows),
        columns=validation.as_columns(columns, n_rows),
    )
    return rows if rows.weight is None or rows.weight.all() else rows.take(rows.weight > 0)


def encoded(rows: Rows, X: Matrix, classes: np.ndarray | None) -> Rows:
    y = (
        validation.as_numbers("y", rows.y)
        if classes is None
        else validation.class_codes(rows.y, classes)
    )
    return replace(rows, X=X, y=y, groups=validation.query_codes(rows.groups))


@dataclass
class Prepared:
    """What `fit_prepared` takes. It also keeps the bins of each splitter setting used on it."""

    family: Family
    schema: Schema
    classes: np.ndarray | None
    train: Rows
    evaluations: dict[str, Rows]
    held_out: bool  # "valid" was cut from the training rows
    offset: Offset | None = None  # where the margin came from
    categorical: Sequence[int | str] = ()  # the categorical_features that it was read with
    label_order: list[Any] | None = None  # if y was an ordered categorical
    _shared: dict[Any, Any] = field(default_factory=dict, init=False)
    _lock: Any = field(default_factory=threading.RLock, init=False)

    def __reduce__(self) -> Any:
        data = self.family, self.schema, self.classes, self.train, self.evaluations, self.held_out
        return Prepared, (*data, self.offset, self.categorical, self.label_order)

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
        if self.train.y.ndim == 2:
            raise InputError("class_weight applies to one label a row. Use sample_weight.")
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

        def weigh(rows: Rows) -> Rows:
            return replace(rows, weight=by_class[rows.y.astype(np.intp)] * rows.weight_or_ones)

        valid = {"valid": weigh(self.evaluations["valid"])} if self.held_out else self.evaluations
        return weigh(self.train), valid


def prepare(
    family: Family,
    data: Mapping[str, Any],
    eval_set: Sequence[Any],
    hold_out: tuple[float, int] | None,
    known: tuple[Schema, np.ndarray | None] | None,
    offset: Offset | None = None,
    categorical: Sequence[int | str] = (),
    threads: int = 1,
) -> Prepared:
    """`hold_out` is (share, seed); `known` is the schema and classes of a model to continue."""
    train, others = checked_rows(family, **data, offset=offset), {}
    if known:
        classes = known[1]
    else:
        classes = validation.find_classes(train.y) if family == "classification" else None
    if hold_out:
        held = _held_out(train, family, categorical, *hold_out)
        train, others["valid"] = train.take(~held), train.take(held)
    for item in eval_set:
        named = _named(family, item)
        is_training = named["X"] is data["X"] and "train" not in others
        n_valid = len(others) - ("train" in others)
        name = "train" if is_training else f"valid_{n_valid}" if n_valid else "valid"
        others[name] = checked_rows(family, **named, offset=offset)
        if others[name].y.shape[1:] != train.y.shape[1:]:
            shapes = f"{others[name].y.shape}, but that of training {train.y.shape}"
            raise InputError(f"The y of the eval_set {name} has shape {shapes}.")
        if (others[name].margin is None) != (train.margin is None):
            raise InputError(
                "Give base_margin for the training rows and every eval_set, or for none. "
                "An eval_set item can be {'X': ..., 'y': ..., 'base_margin': ...}."
            )
    if known:
        schema = known[0].extended(train.X, train.weight)
        matrix = schema.encode(train.X, threads)
    else:
        schema, matrix = Schema.learn(train.X, train.weight, threads, categorical)
    evaluations = {
        name: encoded(rows, schema.encode(rows.X, threads), classes)
        for name, rows in others.items()
    }
    rows = encoded(train, matrix, classes)
    validation.check_scale(rows.y, rows.weight)
    read_with = offset, categorical, validation.declared_order(data["y"])
    return Prepared(family, schema, classes, rows, evaluations, bool(hold_out), *read_with)


def with_validation(eval_set: Sequence[Any] | None, **given: Any) -> Sequence[Any] | None:
    """`eval_set`, and last the set that `X_val`, `y_val` and their like make up."""
    if not (item := {key: value for key, value in given.items() if value is not None}):
        return eval_set
    if missing := [f"{key}_val" for key in given if key not in item and key != "sample_weight"]:
        raise InputError(f"{next(iter(item))}_val needs {' and '.join(missing)} too.")
    return [*(eval_set or ()), item]


def _named(family: Family, item: Any) -> Mapping[str, Any]:
    keys = ("X", "y", "qid") if family == "ranking" else ("X", "y")
    if isinstance(item, tuple | list) and len(item) == len(keys):
        return dict(zip(keys, item, strict=True))
    if isinstance(item, Mapping) and {"X", "y"} <= set(item) <= set(_KEYS):
        return item
    raise InputError(
        f"eval_set is a list of ({', '.join(keys)}), or of dicts with keys {', '.join(_KEYS)}."
    )


def _held_out(
    given: Rows, family: Family, categorical: Sequence[int | str], share: float, seed: int
) -> np.ndarray:
    """Copies of a row stay together: one that was trained on would put off stopping."""
    kept, places = without_copies(given, categorical)
    y, has_classes = given.y[kept], family == "classification" and given.y.ndim == 1
    held = held_out(y, has_classes, validation.query_codes(given.groups), share, seed)[places]
    if not held.any():
        raise InputError("There are too few rows or queries to hold some out for early stopping.")
    return held
