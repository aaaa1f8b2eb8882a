"""A folder of Parquet files that are parts of one table. Folders named KEY=VALUE add a column."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from gbbench.data.encoding.arrow import common_order
from gbbench.data.encoding.words import ZERO_PADDED
from gbbench.data.readers.archives import DataFile, is_hidden
from gbbench.data.readers.parquet import ParquetTable, is_parquet
from gbbench.data.readers.table import PLACE, Table
from gbbench.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parquet_files(folder: Path) -> list[Path]:
    """At any depth, with part-2 before part-10."""

    def order(path: Path) -> list[int | str]:
        pieces = re.split(r"([0-9]+)", str(path))
        return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]

    shown = (path for path in folder.rglob("*") if not is_hidden(path.relative_to(folder)))
    return sorted((path for path in shown if path.is_file() and is_parquet(path)), key=order)


class FolderTable(Table):
    def __init__(self, folder: Path) -> None:
        self.path, self.name = folder, str(folder)
        if not (paths := parquet_files(folder)):
            raise InputError(f"{folder} is a folder with no Parquet files. Name a file in it.")
        self.parts = [ParquetTable(DataFile(path)) for path in paths]
        self.form = f"Parquet, {len(paths):,} file{'s' * (len(paths) > 1)}"
        self.index = {name for part in self.parts for name in part.index}
        self.categorical = {name for part in self.parts for name in part.categorical}
        keys = [_partition(path.relative_to(folder)) for path in paths]
        self._keys = {
            name: _typed(pl.Series(name, [each.get(name) for each in keys], pl.String))
            for name in dict.fromkeys(name for each in keys for name in each)
        }
        schemas = [
            part.dtypes | {name: self._keys[name].dtype for name in own if name not in part.dtypes}
            for part, own in zip(self.parts, keys, strict=True)
        ]
        names = dict.fromkeys(name for schema in schemas for name in schema)
        # pandas stores an index as a column only in the parts where it is not a plain range.
        self.columns = [n for n in names if n not in self.index or all(n in s for s in schemas)]
        self._types = {n: self._common(n, [s.get(n) for s in schemas]) for n in self.columns}

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        before = 0
        for at, part in enumerate(self.parts):
            stored = [name for name in columns if name in part.dtypes]
            cells = [
                (pl.col(name) if name in stored else pl.lit(self._keys[name][at]))
                .cast(self._types[name])
                .alias(name)
                for name in columns
            ]
            for batch in part.batches(stored or part.columns[:1]):
                yield batch.select(*cells, pl.col(PLACE) + before)
            before += part.n_rows

    def fault(self, place: int, problem: str) -> InputError:
        ends = [0, *accumulate(part.n_rows for part in self.parts)]
        at = bisect_left(ends, place) - 1
        return self.parts[at].fault(place - ends[at], problem)

    def _common(self, name: str, dtypes: list[pl.DataType | None]) -> pl.DataType:
        """The type that holds the column of every part, where they differ only in storage."""
        kinds = {
            _kind(dtype): part.name
            for dtype, part in zip(dtypes, self.parts, strict=True)
            if dtype != pl.Null
        }
        if len(kinds) > 1:
            where = " but ".join(f"{kind} in {file}" for kind, file in list(kinds.items())[:2])
            raise InputError(
                f"{self.name} is not one table, since its files do not share a schema: column "
                f"{name!r} is {where}. Name one file, or give the folder to `gbbench compare`."
            )
        known = {dtype for dtype in dtypes if dtype is not None and dtype != pl.Null}
        if len(known) > 1 and "text" in kinds:
            order = common_order(d.categories.to_list() for d in known if isinstance(d, pl.Enum))
            is_ordered = order and all(dtype == pl.Enum for dtype in known)
            return pl.Enum(order) if is_ordered else pl.String()
        empty = [pl.DataFrame(schema={name: dtype}) for dtype in known or [pl.Null()]]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def _kind(dtype: pl.DataType | None) -> str:
    if dtype is None:
        return "absent"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    zone = f" ({dtype.time_zone})" if isinstance(dtype, pl.Datetime) and dtype.time_zone else ""
    return "numeric" if dtype.is_numeric() else f"{dtype.base_type()}{zone}"


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {key: None if value == _NO_VALUE else value for key, value in pairs}


def _typed(text: pl.Series) -> pl.Series:
    """Arrow would read the code 007 as 7, and leave 0.5 as text."""
    for dtype in () if text.str.contains(ZERO_PADDED).any() else (pl.Int64, pl.Float64):
        if (numbers := text.cast(dtype, strict=False)).null_count() == text.null_count():
            return numbers
    return text
