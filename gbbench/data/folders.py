"""The tables in a folder."""

import re
from pathlib import Path

from gbbench.errors import InputError

_PARQUET = {"parquet", "pq"}
# Some of these cannot be read. Listed, they get an error that says so, and are not passed over.
_TABLES = _PARQUET | {"csv", "tsv", "tab", "txt", "dat", "data", "libsvm", "svm", "svmlight"}
_TABLES |= {"arff", "arrow", "feather", "xls", "xlsx"}
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|zip)$")
_NOTES = re.compile(r"(readme|licen[cs]e|credits|notes?|changelog|requirements)\.txt")
# As Spark, Dask, Arrow, Polars, DuckDB and Hugging Face name the parts of one table.
_PART = re.compile(r"(part|chunk|shard)[-_.]?\d|data_\d|[\d_]+\.|[\da-f-]{32}|.*-\d+-of-\d+")


def tables_in(folder: Path) -> list[Path]:
    """In order of name. A folder of Parquet parts is one table, be it this one or one inside it."""
    if _is_one_table(folder):
        return [folder]
    entries = _entries(folder)
    tables = [e for e in entries if (_is_one_table(e) if e.is_dir() else _format(e) in _TABLES)]
    if not tables:
        raise InputError(f"The folder {folder} holds no table, such as a CSV or Parquet file.")
    return tables


def _is_one_table(folder: Path) -> bool:
    """Parts have the same columns, but so may tables: it takes their names to tell them apart."""
    entries = _entries(folder)
    if _format(folder) in _PARQUET or any(e.is_dir() and "=" in e.name for e in entries):
        return True
    files = [entry for entry in entries if _format(entry) in _TABLES]
    if not all(f.is_file() and _format(f) in _PARQUET and _PART.match(f.name) for f in files):
        return False
    return len(set(map(_columns, files))) == 1


def _entries(folder: Path) -> list[Path]:
    """Without hidden files, writers' markers such as _SUCCESS, and spreadsheets' lock files."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "_", "~")))


def _format(path: Path) -> str:
    name = _COMPRESSED.sub("", path.name.lower())
    return "" if _NOTES.fullmatch(name) else Path(name).suffix.removeprefix(".")


def _columns(file: Path) -> frozenset[str]:
    import pyarrow.parquet as pq

    try:
        return frozenset(pq.read_schema(file).names)
    except ValueError as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}") from None
