"""Checking what comes with X: targets, weights, query ids and margins."""

import math
from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from gbbench.data.encoding.columns import factorize
from gbbench.data.encoding.matrix import is_instance, is_sparse
from gbbench.data.encoding.values import sorted_labels
from gbbench.data.offsets import Offset
from gbbench.errors import InputError

MAX_CLASSES = 4096
# Squares of sums over many rows must stay within float64.
LARGEST_NUMBER = 1e100


def as_vector(name: str, values: Any, n_rows: int) -> np.ndarray:
    """One value a row, none of them missing."""
    if values is None:
        raise InputError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    vector = _as_array(name, values)
    if vector.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy has turned any NaN or number among the text into more text.
        distinct(name, as_vector(name, np.array(values, object).ravel(), vector.size))
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = column_or_1d(vector, warn=name == "y")
    if vector.shape != (n_rows,):
        raise InputError(
            f"{name} should be a 1d array with one value for each of the {n_rows} rows of X, "
            f"but has shape {vector.shape}."
        )
    if vector.dtype.kind == "c":
        raise InputError(f"Complex data not supported in {name}.")
    if vector.dtype.kind in "OfmM" and (missing := _missing(vector)).any():
        raise InputError(f"{name} contains NaN: it is missing in row {missing.argmax()}.")
    return vector


def _as_array(name: str, values: Any) -> np.ndarray:
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise InputError(f"{name} is masked in row {np.argwhere(values.mask)[0, 0]}.")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None


def _missing(vector: np.ndarray) -> np.ndarray:
    if vector.dtype != object:
        return vector != vector
    values = vector.tolist()
    if set(map(type, values)) == {str}:
        return np.zeros(len(values), bool)
    return factorize(values).codes < 0


def as_numbers(name: str, values: np.ndarray, limit: float = LARGEST_NUMBER) -> np.ndarray:
    try:
        numbers = np.require(values, np.float64, ["C", "W", "A"])
    except (TypeError, ValueError) as error:
        advice = " For labels, ordered ones too, use GBClassifier." * (name == "y")
        raise InputError(f"{name} must hold numbers: {error}.{advice}") from None
    if numbers.size and not max(numbers.max(), -numbers.min()) <= limit:
        bad = numbers[~(np.abs(numbers) <= limit)][0]
        raise InputError(f"{name} contains NaN, infinity or a value too large: {bad:g}.")
    return numbers


def as_weights(values: Any, n_rows: int) -> np.ndarray | None:
    if values is None:
        return None
    values = np.full(n_rows, values) if np.isscalar(values) else values
    weights = as_numbers("sample_weight", as_vector("sample_weight", values, n_rows))
    if (negative := weights < 0).any():
        row = negative.argmax()
        raise InputError(f"sample_weight is negative in row {row}: {weights[row]:g}.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights


def check_scale(y: np.ndarray, weights: np.ndarray | None) -> None:
    """A gain squares a sum of weighted targets times a sum of weights, which must fit a float64."""
    heaviest = 1.0 if weights is None else weights.max()
    for target in y.reshape(len(y), -1).T:
        size = max(target.max(), -target.min()) or 1.0
        if abs(math.log10(size) + 2 * math.log10(heaviest)) > 130:
            raise InputError(
                f"y reaches {size:.3g} and sample_weight {heaviest:.3g}, "
                "too far from 1 to compute gains with. Rescale them."
            )


def as_target(values: Any, n_rows: int) -> np.ndarray:
    """One value a row, or a column for each of several targets."""
    array = _as_array("y", values.toarray() if is_sparse(values) else values)
    if array.ndim != 2 or array.shape[1] < 2:
        as_given = array.dtype.kind == "U" or values is None
        return as_vector("y", values if as_given else array, n_rows)
    if array.shape[1] > MAX_CLASSES:
        raise InputError(f"y has {array.shape[1]:,} columns; the limit is {MAX_CLASSES:,}.")
    return np.column_stack([as_vector("y", target, n_rows) for target in array.T])


def as_row_numbers(name: str, values: Any, n_rows: int) -> np.ndarray:
    """Rows [x columns] of finite numbers."""
    array = _as_array(name, values)
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise InputError(f"{name} has shape {array.shape}, but X has {n_rows} rows.")
    return as_numbers(name, array[:, 0] if array.shape[1:] == (1,) else array)


def as_margin(values: Any, n_rows: int) -> np.ndarray | None:
    return None if values is None else as_row_numbers("base_margin", values, n_rows)


def as_offset(offset: str | Offset | None, exposure: str | None) -> Offset | None:
    if offset is not None and exposure is not None:
        raise InputError("Give an offset or an exposure, not both.")
    if (name := exposure if offset is None else offset) is None or isinstance(name, Offset):
        return name
    if not isinstance(name, str):
        raise InputError(
            "offset and exposure name a column of X. Pass an array as base_margin: "
            "for an exposure, its logarithm."
        )
    return Offset(name, is_exposure=offset is None)


def as_columns(given: Any, n_rows: int) -> dict[str, np.ndarray]:
    """Named columns, from a mapping or a frame. Numbers become float64, and text stays text."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) and not hasattr(given, "columns"):
        raise InputError("columns is a dict of names and arrays, such as {'event': event}.")
    columns = {}
    for name in given if isinstance(given, Mapping) else given.columns:
        label = f"The column {name!r}"
        array = _as_array(label, given[name])
        if array.ndim != 2:
            array = as_vector(label, array, n_rows)
        if array.dtype.kind in "UT" or (array.dtype == object and isinstance(array.flat[0], str)):
            columns[str(name)] = as_vector(label, array, n_rows)
        elif array.ndim == 2 and len(array) != n_rows:
            raise InputError(f"{label} has shape {array.shape}, but X has {n_rows} rows.")
        else:  # infinity is allowed: it is the upper bound of a time that was censored
            numbers = as_numbers(label, array, limit=np.inf)
            columns[str(name)] = numbers[:, 0] if numbers.shape[1:] == (1,) else numbers
    return columns


def distinct(name: str, values: np.ndarray) -> np.ndarray:
    try:
        return sorted_labels(values)
    except TypeError:
        raise InputError(f"Unknown label type: {name} mixes values of different types.") from None


def query_codes(qid: np.ndarray | None) -> np.ndarray | None:
    return None if qid is None else np.searchsorted(distinct("qid", qid), qid).astype(np.int64)


def find_classes(y: np.ndarray) -> np.ndarray:
    if y.ndim == 2:
        if not (is_flag := (y == 0) | (y == 1)).all():
            raise InputError(
                f"A y of several columns holds labels that are 0 or 1, not "
                f"{y[~is_flag].tolist()[0]!r}. For probabilities, use GBRegressor with the loss "
                "logistic or softmax."
            )
        return np.array([0, 1], int if y.dtype == object else y.dtype)
    classes = distinct("y", y)
    fractional = [c for c in classes[:MAX_CLASSES].tolist() if isinstance(c, float) and c % 1 != 0]
    if fractional:
        raise InputError(
            f"Unknown label type: continuous. y holds {fractional[0]:g}; try GBRegressor."
        )
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; 2 or more are needed.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
    return classes


def declared_order(y: Any) -> list[Any] | None:
    """The categories of an ordered categorical of pandas, or of an Enum of Polars."""
    kind: Any = getattr(y, "dtype", None)
    is_ordered = getattr(kind, "ordered", False) or is_instance(kind, "polars", "Enum")
    return list(kind.categories) if is_ordered else None


def class_codes(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if y.ndim == 2:
        return class_codes(y.ravel(), classes).reshape(y.shape)
    try:
        if y.dtype == object:  # hashing Python objects is much quicker than ordering them
            known = {label: code for code, label in enumerate(classes)}
            codes = np.fromiter(map(known.get, y.tolist(), repeat(0)), np.intp, len(y))
        else:
            codes = np.searchsorted(classes[:-1], y)
        unseen = y[classes.take(codes) != y]
    except TypeError:
        unseen = y
    if len(unseen):
        raise InputError(f"y holds the label {unseen[:1].tolist()[0]!r}, which training did not.")
    return codes.astype(np.float64)
