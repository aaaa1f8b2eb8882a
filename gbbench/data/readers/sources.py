"""From a `DataSpec` to the reader that suits it."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from gbbench.data.dataset import Dataset
from gbbench.data.readers.archives import ZIP, DataFile
from gbbench.data.readers.libsvm import is_libsvm
from gbbench.data.readers.spec import OPENML, DataSpec
from gbbench.data.readers.table import Expected, Table
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError
from gbbench.registry import resolve

_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    rb"\x93NUMPY": "a NumPy array",
    rb"FEA1|\xff{4}": "in Feather's first version or an Arrow stream",
    rb"\x28\xb5\x2f\xfd": "a zstd archive",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or rar archive",
    rb"(?s).{257}ustar[ \0]": "a tar archive",
    rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY&SY": "an archive within an archive",
}


def open_source(spec: DataSpec, expected: Expected) -> Table | TextFile | Dataset:
    """A table, a LibSVM file or a finished dataset. Files are known by content, not by suffix."""
    if spec.sheet is not None and (spec.path or OPENML).startswith(OPENML):
        raise InputError(f"{spec.name or spec.path} is not a workbook, so it has no sheets.")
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


def files_of(source: str | None) -> list[str | Path | None]:
    """What an output must not replace: the source and, if it is a folder, its parts."""
    if not (source and Path(source).expanduser().is_dir()):
        return [source]
    from gbbench.data.readers.parquet_folder import parquet_files

    return [*parquet_files(Path(source).expanduser())]


def _open_file(path: Path, spec: DataSpec, expected: Expected) -> Table | TextFile:
    # Each reader is imported when it is needed, since its library costs a tenth of a second.
    if path.is_dir() and spec.sheet is None:
        from gbbench.data.readers.parquet_folder import FolderTable

        return FolderTable(path)
    if not path.is_file():
        raise InputError(
            f"{path} {'is not a regular file' if path.exists() else 'does not exist'}."
        )
    with (file := DataFile(path)).open() as content:
        start = content.read(512)
    if not start:
        raise InputError(f"{path} is empty.")
    for signature, what in _UNREADABLE.items():
        if re.match(signature, start):
            raise InputError(f"{path} is {what}. Save the table as CSV, xlsx or Parquet.")
    if start.startswith(ZIP):
        from gbbench.data.readers.workbook import SheetTable

        return SheetTable(file, spec, expected)
    if spec.sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheets.")
    if start.startswith((b"PAR1\x15", b"ARROW1\0")) or path.suffix.lower() == ".parquet":
        from gbbench.data.readers.parquet import FeatherTable, ParquetTable

        return FeatherTable(file) if start.startswith(b"ARROW1") else ParquetTable(file)
    return _open_text(TextFile(file, spec.encoding, expected.code_page), spec, expected)


def _open_text(text: TextFile, spec: DataSpec, expected: Expected) -> Table | TextFile:
    head = "\n".join(next(text.blocks(2**18), []))
    if re.search(r"(?im)^[ \t]*@relation\s.*\n(?:[ \t]*(?:%.*)?\n)*[ \t]*@attribute\s", head):
        from gbbench.data.readers.arff import ArffTable

        return ArffTable(text)
    if spec.separator is None and is_libsvm(text):
        return text
    from gbbench.data.readers.aligned import AlignedTable
    from gbbench.data.readers.delimited import DelimitedTable

    aligned = spec.separator in (None, " ") and AlignedTable.of(text, spec.header, expected)
    return aligned or DelimitedTable(text, spec.separator, spec.header, expected)
