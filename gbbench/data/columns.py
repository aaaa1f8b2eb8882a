"""NumPy, Polars and pandas columns in one form, without importing a library that is not in use."""

from typing import Any, NamedTuple

import numpy as np

from gbbench.data.matrix import Batches, is_instance, is_sparse
from gbbench.data.values import Kind, is_missing, seconds, unusable
from gbbench.errors import InputError

# Below this many rows, a Python loop finds the distinct values sooner than a library call.
FEW_ROWS = 64


class Numbers(NamedTuple):
    kind: Kind
    values: np.ndarray


class Labels(NamedTuple):
    """Any other column, as positions in a list of its distinct values. -1 is missing."""

    codes: np.ndarray
    values: list[Any]
    declared: bool = False  # the column's own type says that it is categorical


# A column with its name: as its library holds it, or already read.
Named = tuple[str, Any]


def is_frame(X: Any) -> bool:
    return is_instance(X, "polars", "DataFrame") or is_instance(X, "pandas", "DataFrame")


def as_table(X: Any) -> Any:
    """`X` as a frame, Batches, a sparse matrix or a NumPy array, with two dimensions."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind != "c":
        return X
    if is_frame(X) or isinstance(X, Batches):
        return X
    if is_instance(X, "polars", "LazyFrame"):
        return X.collect()
    if is_instance(X, "pyarrow", "Table"):
        import polars as pl

        return pl.DataFrame(X)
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
        return X.astype(float if X.dtype.kind in "biuf" else object).filled(np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows of X must all have the same number of values.") from error
    # NumPy turns the numbers of a list into text as soon as it meets one string.
    return np.array(X, object) if array.dtype.kind in "US" and array is not X else array


def named_columns(table: Any) -> list[Named]:
    if isinstance(table, np.ndarray):
        return [(str(position), column) for position, column in enumerate(table.T)]
    if is_instance(table, "polars", "DataFrame"):
        return list(zip(table.columns, table.get_columns(), strict=True))
    return [(str(name), column) for name, column in table.items()]


def read_column(column: Any) -> Numbers | Labels:
    if isinstance(column, (Numbers, Labels)):
        return column
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    return _from_polars(column) if is_instance(column, "polars", "Series") else _from_pandas(column)


def factorize(values: list[Any], declared: bool = False) -> Labels:
    seen: dict[Any, int] = {}
    try:
        codes = [-1 if is_missing(v) else seen.setdefault(v, len(seen)) for v in values]
    except (TypeError, ValueError):
        raise unusable("a list, dict or other collection") from None
    return Labels(np.array(codes, np.intp), list(seen), declared)


def _from_numpy(column: np.ndarray) -> Numbers | Labels:
    code = column.dtype.kind
    if code in "biuf":
        return Numbers("boolean" if code == "b" else "number", column)
    if code in "Mm":
        return Numbers("date" if code == "M" else "duration", seconds(column))
    return factorize(column.tolist())


def _from_polars(column: Any) -> Numbers | Labels:
    import polars as pl

    dtype = column.dtype.base_type()
    if dtype is pl.Float64 or dtype is pl.Int64:  # the commonest, so asked first
        return Numbers("number", column.to_numpy())
    declared = dtype is pl.Categorical or dtype is pl.Enum
    if (declared or dtype is pl.String) and len(column) < FEW_ROWS:
        return factorize(column.to_list(), declared)
    column = column.alias("")  # many methods would take a name such as "^a$" for a pattern
    if declared or dtype is pl.String:
        distinct = pl.Categories.random()  # a new mapping, which holds only this column's values
        coded = column.cast(pl.String).cast(pl.Categorical(distinct))
        codes = coded.to_physical().cast(pl.Int32)
        codes = codes.fill_null(-1) if codes.has_nulls() else codes
        return Labels(codes.to_numpy(), list(distinct), declared)
    if dtype is pl.Boolean:
        return Numbers("boolean", column.cast(pl.Float32).to_numpy())
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128):
        return Numbers("number", column.cast(pl.Float64).to_numpy())
    if dtype is pl.Time:
        return _from_numpy(column.cast(pl.Duration("ns")).to_numpy())
    if dtype.is_numeric() or dtype.is_temporal():
        return _from_numpy(column.to_numpy())
    return factorize(column.to_list())


def _from_pandas(column: Any) -> Numbers | Labels:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(column.to_numpy())
    if is_instance(dtype, "pandas", "DatetimeTZDtype"):
        return _from_numpy(column.dt.tz_convert(None).to_numpy())
    if dtype.kind in "biuf":
        kind: Kind = "boolean" if dtype.kind == "b" else "number"
        return Numbers(kind, column.astype("float64").to_numpy())
    declared = is_instance(dtype, "pandas", "CategoricalDtype")
    if len(column) < FEW_ROWS:
        return factorize(column.tolist(), declared)
    try:
        codes, distinct = column.array.factorize()
    except (TypeError, NotImplementedError):
        raise unusable("a list, dict or other collection") from None
    return Labels(codes, distinct.tolist(), declared)
