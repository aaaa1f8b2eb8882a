"""Arrow data as Polars, keeping what Polars' own conversion loses and mending what it refuses."""

from collections.abc import Iterable, Sequence

import polars as pl
import pyarrow as pa

from gbbench.data.values import is_missing, level_name


def frame_of(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    named = zip(table.column_names, table.columns, strict=True)
    return pl.DataFrame([series_of(column).alias(name) for name, column in named])


def series_of(column: pa.Array | pa.ChunkedArray) -> pl.Series:
    """A dictionary becomes an Enum if it is ordered, and otherwise a Categorical."""
    if not pa.types.is_dictionary(column.type):
        return pl.Series(column.cast(_readable(column.type)))
    if pa.types.is_temporal(column.type.value_type) and not column.type.ordered:
        return series_of(column.cast(column.type.value_type))
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    names = [_names(chunk.dictionary) for chunk in chunks]
    order = common_order(each.drop_nulls().unique(maintain_order=True).to_list() for each in names)
    dtype = pl.Enum(order) if order and column.type.ordered else pl.Categorical()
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
    names = [None if is_missing(value) else level_name(value) for value in values.to_pylist()]
    return pl.Series(names, dtype=pl.String)


def _readable(dtype: pa.DataType) -> pa.DataType:
    """Polars knows no zone such as +05:30, and panics at a decimal of 256 bits."""
    if pa.types.is_timestamp(dtype) and dtype.tz and dtype.tz[0] in "+-":
        return pa.timestamp(dtype.unit, "UTC")
    return pa.float64() if pa.types.is_decimal256(dtype) else dtype
