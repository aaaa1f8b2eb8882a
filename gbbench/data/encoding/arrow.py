"""Arrow data as Polars, keeping what Polars' own conversion loses and mending what it refuses."""

from collections.abc import Iterable, Sequence

import polars as pl
import pyarrow as pa

from gbbench.data.encoding.values import is_missing, level_name


def frame_of(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    named = zip(table.column_names, table.columns, strict=True)
    return pl.DataFrame([series_of(column).alias(name) for name, column in named])


def series_of(column: pa.Array | pa.ChunkedArray) -> pl.Series:
    """A dictionary becomes an Enum if it is ordered, and otherwise a Categorical."""
    is_dictionary = pa.types.is_dictionary(column.type)
    if pa.types.is_nested(column.type.value_type if is_dictionary else column.type):
        # No model reads what these hold, and Polars cannot convert all of it.
        return pl.Series([[]], dtype=pl.List(pl.Null)).new_from_index(0, len(column))
    if not is_dictionary:
        readable = _readable(column.type)
        return pl.Series(column if readable == column.type else column.cast(readable))
    if pa.types.is_temporal(column.type.value_type) and not column.type.ordered:
        return series_of(column.cast(column.type.value_type))
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    names = [_names(chunk.dictionary) for chunk in chunks]
    orders = (each.drop_nulls().unique(maintain_order=True).to_list() for each in names)
    order = common_order(orders) if column.type.ordered else ()
    dtype = pl.Enum(order) if order else pl.Categorical()
    parts = [
        each.cast(dtype).gather(pl.Series(chunk.indices))
        for each, chunk in zip(names, chunks, strict=True)
    ]
    return pl.concat(parts) if parts else pl.Series(dtype=dtype)


def common_order(orders: Iterable[Sequence[str]]) -> Sequence[str]:
    """The longest of the orders if the others agree with it, and otherwise none."""
    distinct = set(map(tuple, orders))
    longest = max(distinct, key=len, default=())
    for order in distinct:
        remaining = iter(longest)
        if not all(level in remaining for level in order):
            return ()
    return longest


def _names(values: pa.Array) -> pl.Series:
    if (text := series_of(values)).dtype == pl.String:
        return text
    is_from_pandas = getattr(values.type, "extension_name", "").startswith("pandas.")  # intervals
    levels = values.to_pandas() if is_from_pandas else values.to_pylist()
    names = [None if is_missing(level) else level_name(level) for level in levels]
    return pl.Series(names, dtype=pl.String)


def _readable(dtype: pa.DataType) -> pa.DataType:
    """Polars cannot cast extension types, knows no zone +05:30, and panics at decimal256."""
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.storage_type
    if pa.types.is_timestamp(dtype) and dtype.tz and dtype.tz[0] in "+-":
        return pa.timestamp(dtype.unit, "UTC")
    return pa.float64() if pa.types.is_decimal256(dtype) else dtype
