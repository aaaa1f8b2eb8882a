"""NumPy, Polars and pandas columns in one form, without importing a library that is not in use.

Through narwhals, reading the numeric columns of a small frame takes 3 to 5 times as long: 0.6 ms
more for 30 from pandas, a tenth of that table's fit, and 60 µs more for one row of 8 from Polars.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from gbbench.data.encoding.matrix import Batches, is_instance, is_sparse
from gbbench.data.encoding.values import INEXACT, Kind, is_missing, seconds, unusable
from gbbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

# Below this many rows, a Python loop finds the distinct values sooner than a library call.
FEW_ROWS = 64


class Numbers(NamedTuple):
    kind: Kind
    values: np.ndarray


class Labels(NamedTuple):
    """Any other column, as positions in a list of its distinct values. -1 is missing."""

    codes: np.ndarray
    values: list[object]
    declared: bool = False  # the column's own type says that it is categorical
    order: Sequence[object] = ()  # if that type is ordered, all its levels from the lowest


# As its library holds it, or already read.
Column: TypeAlias = "np.ndarray | pl.Series | pd.Series | Numbers | Labels"
Named: TypeAlias = "tuple[str, Column]"


def is_frame(X: object) -> bool:
    return is_instance(X, "polars", "DataFrame") or is_instance(X, "pandas", "DataFrame")


def as_table(X: Any) -> Any:
    """`X` as a frame, Batches, a sparse matrix or a NumPy array, with two dimensions."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c":
        return X
    if is_frame(X) or isinstance(X, Batches):
        return X
    if is_instance(X, "polars", "LazyFrame"):
        return X.collect()
    if is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch"):
        from gbbench.data.encoding.arrow import frame_of

        return frame_of(X)
    table = X if is_sparse(X) else _as_array(X)
    if table.ndim != 2:
        raise InputError(
            f"X needs two dimensions, rows and features, but has shape {table.shape}. Reshape your "
            "data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if table.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    return table


def _as_array(X: Any) -> np.ndarray:
    if is_instance(X, "numpy.ma", "MaskedArray"):
        fits_floats = X.dtype.kind in "biuf" and not _may_be_rounded(X.astype(float))
        return X.astype(float if fits_floats else object).filled(np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows of X must all have the same number of values.") from error
    # NumPy turns a list's numbers into text if it meets one string, and into floats likewise.
    is_changed = array.dtype.kind in "US" or (
        isinstance(X, list | tuple) and _may_be_rounded(array)
    )
    return np.array(X, object) if is_changed and array is not X else array


def _may_be_rounded(values: np.ndarray) -> bool:
    return values.dtype == np.float64 and bool((np.abs(values) >= INEXACT).any())


def named_columns(table: Any) -> list[Named]:
    if isinstance(table, np.ndarray):
        return [(str(position), column) for position, column in enumerate(table.T)]
    if is_instance(table, "polars", "DataFrame"):
        return list(zip(table.columns, table.get_columns(), strict=True))
    return [(str(name), column) for name, column in table.items()]


def read_column(column: Column) -> Numbers | Labels:
    if isinstance(column, (Numbers, Labels)):
        return column
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    return (_from_polars if is_instance(column, "polars", "Series") else _from_pandas)(column)


def read_labels(given: Column) -> Labels:
    """Any column as labels. Whole numbers keep every digit."""
    column = read_column(given)
    if isinstance(column, Labels):
        return column
    if column.kind == "number" and hasattr(given, "to_list") and _may_be_rounded(column.values):
        return factorize(given.to_list())
    distinct, positions = np.unique(column.values, return_inverse=True)
    if column.kind in ("date", "duration"):
        distinct = (distinct * 1e6).round().astype("M8[us]" if column.kind == "date" else "m8[us]")
    values = distinct.tolist()
    if column.kind == "boolean":
        values = [None if is_missing(value) else bool(value) for value in values]
    labels = factorize(values)
    return Labels(labels.codes[positions], labels.values)


def factorize(values: list[object], declared: bool = False, order: Sequence[object] = ()) -> Labels:
    seen: dict[Any, int] = {}
    try:
        codes = [-1 if is_missing(v) else seen.setdefault(v, len(seen)) for v in values]
    except (TypeError, ValueError):
        raise unusable("a list, dict or other collection") from None
    return Labels(np.array(codes, np.intp), list(seen), declared, order)


def _from_numpy(column: np.ndarray) -> Numbers | Labels:
    code = column.dtype.kind
    if code in "biuf":
        return Numbers("boolean" if code == "b" else "number", column)
    if code in "Mm":
        return Numbers("date" if code == "M" else "duration", seconds(column))
    return factorize(column.tolist())


def _from_polars(column: pl.Series) -> Numbers | Labels:
    import polars as pl

    dtype = column.dtype.base_type()
    if dtype is pl.Float64 or dtype is pl.Int64:  # the commonest, so asked first
        return Numbers("number", column.to_numpy())
    declared = dtype is pl.Categorical or dtype is pl.Enum
    order = cast(pl.Enum, column.dtype).categories.to_list() if dtype is pl.Enum else ()
    if (declared or dtype is pl.String) and len(column) < FEW_ROWS:
        return factorize(column.to_list(), declared, order)
    column = column.alias("")  # many methods would take a name such as "^a$" for a pattern
    if declared:
        names, codes = cast(pl.Categorical, column.dtype).categories, column.to_physical()
        places = (codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes).to_numpy()
        places = places.astype(np.intp)
        # Other columns may share the names, so only those in use are kept.
        used = np.flatnonzero(np.bincount(places + 1)[1:])
        renumbered = np.full(used.max(initial=0) + 2, -1)
        renumbered[used] = np.arange(len(used))
        names_used = [(order or names)[at] for at in used.tolist()]
        return Labels(renumbered.take(places), names_used, declared, order)
    if dtype is pl.String:
        distinct = pl.Categories.random()  # a new mapping, which holds only this column's values
        coded = column.cast(pl.Categorical(distinct))
        codes = coded.to_physical()  # the mapping lives only as long as `coded`
        codes = codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes
        return Labels(codes.to_numpy().view(np.int32), list(distinct))
    if dtype is pl.Boolean:
        return Numbers("boolean", column.cast(pl.Float32).to_numpy())
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128):
        return Numbers("number", column.cast(pl.Float64).to_numpy())
    if dtype is pl.Time:
        return _from_numpy(column.cast(pl.Duration("ns")).to_numpy())
    if dtype.is_numeric() or dtype.is_temporal():
        return _from_numpy(column.to_numpy())
    return factorize(column.to_list())


def _from_pandas(column: pd.Series) -> Numbers | Labels:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(column.to_numpy())
    if is_instance(dtype, "pandas", "DatetimeTZDtype"):
        return _from_numpy(column.dt.tz_convert(None).to_numpy())
    if is_instance(getattr(dtype, "pyarrow_dtype", None), "pyarrow", "DictionaryType"):
        from gbbench.data.encoding.arrow import series_of

        return _from_polars(series_of(column.array.__arrow_array__()))
    if dtype.kind in "biuf":
        kind: Kind = "boolean" if dtype.kind == "b" else "number"
        return Numbers(kind, column.astype("float64").to_numpy())
    declared = is_instance(dtype, "pandas", "CategoricalDtype")
    order = dtype.categories.tolist() if declared and dtype.ordered else ()
    if len(column) < FEW_ROWS and not declared:  # with a gap, tolist rounds whole categories
        return factorize(column.tolist())
    levels = dtype.categories.tolist() if declared and len(dtype.categories) <= len(column) else []
    if set(map(type, levels)) == {str}:  # text that no row has can do no harm
        return Labels(column.array.codes, levels, declared, order)
    try:
        codes, distinct = column.array.factorize()
    except (TypeError, NotImplementedError):
        raise unusable("a list, dict or other collection") from None
    return Labels(codes, distinct.tolist(), declared, order)
