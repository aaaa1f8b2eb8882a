"""From a `DataSpec` to the reader that suits it."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from gbbench.data.dataset import Dataset
from gbbench.data.readers.libsvm import is_libsvm
from gbbench.data.readers.spec import OPENML, DataSpec
from gbbench.data.readers.table import Expected, Table
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError
from gbbench.registry import resolve

_UNREADABLE = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow file",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
}


def open_source(spec: DataSpec, expected: Expected) -> Table | TextFile | Dataset:
    """A table, a LibSVM file or a finished dataset. Files are known by content, not by suffix."""
    if spec.path is None:
        dataset = resolve("dataset", {"name": spec.name, **spec.parameters}).load()
        if not isinstance(dataset, Dataset):
            raise InputError(f"The dataset {spec.name!r} must load a Dataset, not {dataset!r:.60}.")
        return replace(dataset, name=dataset.name or str(spec.name))
    if spec.path.startswith(OPENML):
        from gbbench.data.readers.openml import fetch

        return fetch(spec.path)
    source = _open_file(Path(spec.path).expanduser(), spec, expected)
    for name, count in Counter(source.columns if isinstance(source, Table) else ()).items():
        if count > 1:
            raise InputError(f"{spec.path} has {count} columns named {name!r}. Rename them.")
        if re.fullmatch(r"\*|\^.*\$", name, re.DOTALL):  # Polars takes these for patterns
            raise InputError(f"{spec.path} has a column named {name!r}, which is reserved.")
    return source


def _open_file(path: Path, spec: DataSpec, expected: Expected) -> Table | TextFile:
    if not path.is_file():
        raise InputError(
            f"{path} {'is not a regular file' if path.exists() else 'does not exist'}."
        )
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{path} is empty.")
    for signature, what in _UNREADABLE.items():
        if start.startswith(signature):
            raise InputError(f"{path} is {what}. Save the table as CSV or Parquet.")
    # Imported here because each costs a tenth of a second that the other format need not pay.
    if start.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet":
        from gbbench.data.readers.parquet import ParquetTable

        return ParquetTable(path)
    text = TextFile(path, spec.encoding, expected.code_page)
    if spec.separator is None and is_libsvm(text):
        return text
    from gbbench.data.readers.delimited import DelimitedTable

    return DelimitedTable(text, spec.separator, spec.header, expected)
