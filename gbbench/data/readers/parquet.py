"""Parquet and Feather, a batch at a time."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from gbbench.data.encoding.arrow import common_order, frame_of, series_of
from gbbench.data.readers.archives import DataFile
from gbbench.data.readers.table import BATCH_CELLS, PLACE, Table
from gbbench.errors import InputError


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15" or path.suffix.lower() == ".parquet"


class ArrowTable(Table):
    def __init__(self, file: DataFile) -> None:
        self.file, self.path, self.name = file, file.path, str(file.path)
        with self._content() as content:
            schema = self._inspect(content)
        self.columns = schema.names
        described = (schema.pandas_metadata or {}).get("index_columns", ())
        self.index = {name for name in described if isinstance(name, str)}

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        first, size = 1, max(1, BATCH_CELLS // max(1, len(columns)))
        with self._content() as content:
            for frame in self._frames(content, list(columns), size):
                yield frame.with_row_index(PLACE, first)
                first += len(frame)

    def _inspect(self, content: IO[bytes]) -> pa.Schema:
        raise NotImplementedError

    def _frames(self, content: IO[bytes], columns: list[str], size: int) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

    @contextmanager
    def _content(self) -> Iterator[IO[bytes]]:
        try:
            # Arrow reads its own kind of file without the GIL, and without a copy.
            packed = self.file.packing
            with self.file.open(seekable=True) if packed else pa.OSFile(self.name) as content:
                yield content
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot read {self.name} as {self.form}: {cause}") from None


class FeatherTable(ArrowTable):
    form = "Feather"

    def _inspect(self, content: IO[bytes]) -> pa.Schema:
        return pa.ipc.open_file(content).schema

    def _frames(self, content: IO[bytes], columns: list[str], size: int) -> Iterator[pl.DataFrame]:
        file = pa.ipc.open_file(content)
        for at in range(file.num_record_batches):
            batch = file.get_batch(at).select(columns)
            batch.validate(full=True)  # Arrow trusts the offsets in a file, and so does Polars
            yield from frame_of(batch).iter_slices(size)


class ParquetTable(ArrowTable):
    form = "Parquet"

    @cached_property
    def dtypes(self) -> dict[str, pl.DataType]:
        empty = (series_of(pa.nulls(0, field.type)).dtype for field in self._schema)
        return dict(zip(self.columns, empty, strict=True)) | self._ordered

    def _inspect(self, content: IO[bytes]) -> pa.Schema:
        file = _opened(content)
        self._schema, self.n_rows = file.schema_arrow, file.metadata.num_rows
        self.categorical = _numeric_categories(file)
        self._ordered = {
            field.name: _ordered_type(file, field)
            for field in self._schema
            if pa.types.is_dictionary(field.type) and field.type.ordered
        }
        return self._schema

    def _frames(self, content: IO[bytes], columns: list[str], size: int) -> Iterator[pl.DataFrame]:
        for frame in map(frame_of, _opened(content).iter_batches(size, columns=columns)):
            yield frame.with_columns(
                frame[name].cast(pl.String).cast(dtype)
                for name, dtype in self._ordered.items()
                if name in frame
            )


def _opened(content: IO[bytes]) -> ParquetFile:
    # Without a buffer size, a whole row group of every column is read at once. In nanoseconds,
    # Spark's INT96 timestamps would wrap around after the year 2262.
    return ParquetFile(
        content, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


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
