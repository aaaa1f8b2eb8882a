"""Parquet, a batch at a time however large its row groups are."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from gbbench.data.encoding.arrow import common_order, frame_of, series_of
from gbbench.data.readers.table import BATCH_CELLS, PLACE, Table
from gbbench.errors import InputError


class ParquetTable(Table):
    form = "Parquet"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        with self._open() as file:
            schema = file.schema_arrow
            self.columns = schema.names
            described = (schema.pandas_metadata or {}).get("index_columns", ())
            self.index = {name for name in described if isinstance(name, str)}
            self.categorical = _numeric_categories(file)
            self._ordered = {
                field.name: _ordered_type(file, field)
                for field in schema
                if pa.types.is_dictionary(field.type) and field.type.ordered
            }

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        size = max(1, BATCH_CELLS // max(1, len(columns)))
        first = 1
        with self._open() as file:
            for batch in file.iter_batches(size, columns=list(columns)):
                frame = frame_of(batch)
                ordered = (
                    frame[name].cast(pl.String).cast(dtype)
                    for name, dtype in self._ordered.items()
                    if name in frame
                )
                yield frame.with_columns(ordered).with_row_index(PLACE, first)
                first += len(batch)

    @contextmanager
    def _open(self) -> Iterator[ParquetFile]:
        try:
            # Without a buffer size, a whole row group of every column is read at once. In
            # nanoseconds, Spark's INT96 timestamps would wrap around after the year 2262.
            with ParquetFile(
                self.path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            ) as file:
                yield file
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot read {self.name} as Parquet: {cause}") from None


def _numeric_categories(file: ParquetFile) -> set[str]:
    """Arrow reads only dictionaries of text back as such, but stores the types that it was given.

    The levels of an ordered one are not stored, so those numbers are their own ranks.
    """
    if (stored := (file.metadata.metadata or {}).get(b"ARROW:schema")) is None:
        return set()
    return {
        field.name
        for field in pa.ipc.read_schema(pa.py_buffer(b64decode(stored)))
        if pa.types.is_dictionary(field.type)
        and not field.type.ordered
        and (pa.types.is_integer(values := field.type.value_type) or pa.types.is_floating(values))
    }


def _ordered_type(file: ParquetFile, field: pa.Field) -> pl.DataType:
    """One type for all the row groups, each of which has a dictionary of its own."""
    declared = pl.DataFrame(pa.schema([field]).empty_table()).dtypes[0]
    if declared == pl.Enum:  # Polars keeps its levels in the field's metadata
        return declared
    batches = file.iter_batches(BATCH_CELLS, columns=[field.name])
    order = common_order(
        series_of(batch[0].dictionary).cast(pl.String).to_list() for batch in batches
    )
    is_kept = order and _has_dictionaries(file.metadata, field.name)
    return pl.Enum(order) if is_kept else pl.Categorical()


def _has_dictionaries(metadata: FileMetaData, name: str) -> bool:
    """Where none were stored, Arrow lists the levels as it meets them, and calls that ordered."""
    at = [column.path for column in metadata.schema].index(name)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return all(group.column(at).has_dictionary_page for group in groups)
