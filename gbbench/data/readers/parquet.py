"""Parquet, a batch at a time however large its row groups are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gbbench.data.readers.table import BATCH_CELLS, PLACE, Table
from gbbench.errors import InputError


class ParquetTable(Table):
    form = "Parquet"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        with self._open() as file:
            self.columns = file.schema_arrow.names

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        size = max(1, BATCH_CELLS // max(1, len(columns)))
        first = 1
        with self._open() as file:
            for batch in file.iter_batches(size, columns=list(columns)):
                yield pl.DataFrame(batch).with_row_index(PLACE, first)
                first += len(batch)

    @contextmanager
    def _open(self) -> Iterator[ParquetFile]:
        try:
            # Without a buffer size, a whole row group of every column is read at once.
            with ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot read {self.name} as Parquet: {cause}") from None
