"""LibSVM: a label, perhaps `qid:N`, then `index:value` pairs. Index i is column i."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.readers.archives import DataFile
from gbbench.data.readers.text import TextFile
from gbbench.data.rows import Rows
from gbbench.errors import InputError

_LINE = re.compile(r"[-+.\deE]+([ \t]+(qid|\d+):[^\s:,;]+)*")


def is_libsvm(file: TextFile) -> bool:
    lines = [*filter(None, map(_content, next(file.blocks(2**16), [])))]
    first = next((line for line in lines if not _LINE.fullmatch(line) or ":" in line), "")
    return bool(_LINE.fullmatch(first))


def libsvm_batches(file: TextFile) -> Iterator[Rows]:
    """Batches of rows, each only as wide as its own largest index needs. `groups` has the qids."""
    first = 1
    for lines in file.blocks():
        try:
            yield _parse(lines)
        except (ValueError, OverflowError):
            for number, line in enumerate(lines, first):
                try:
                    _parse([line])
                except (ValueError, OverflowError) as error:
                    problem = f"not a LibSVM row ({str(error).rstrip('.'):.100})"
                    raise InputError(f"{file.path}, line {number}: {problem}.") from None
            raise
        first += len(lines)


def read_libsvm(file: TextFile) -> Dataset:
    """The whole file, as a Dataset whose task is still to be decided."""
    from scipy.sparse import csr_array, vstack

    parts = ((rows.X, rows.y, rows.groups) for rows in libsvm_batches(file))
    matrices, labels, queries = zip(*parts, strict=True)
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    y, qid = np.concatenate(labels), np.concatenate(queries)
    if 0 < len(qid) < len(y):
        raise InputError(f"{file.path} has a qid on {len(qid):,} of its {len(y):,} rows.")
    X, groups = csr_array(vstack(matrices)), qid if len(qid) else query_ids(file.path, len(y))
    return Dataset(X, y, "regression", groups=groups, name=str(file.path), form="LibSVM")


def query_ids(data: Path | None, n_rows: int) -> np.ndarray | None:
    """Ids from the file DATA.query, which has the size of each query in turn, if it exists."""
    if data is None:
        return None
    names = (data, re.sub(r"\.(gz|bz2|xz|zip)$", "", str(data)))
    path = next(filter(Path.is_file, (Path(f"{name}.query") for name in names)), None)
    if path is None:
        return None
    words = [
        word
        for lines in TextFile(DataFile(path)).blocks()
        for line in lines
        for word in line.split()
    ]
    for word in words:
        if not re.fullmatch(r"[0-9]{1,12}", word):
            raise InputError(f"{path} should hold the size of each query, but holds {word!r:.40}.")
    sizes = list(map(int, words))
    if sum(sizes) != n_rows:
        raise InputError(f"The queries in {path} have {sum(sizes):,} rows; {data} has {n_rows:,}.")
    return np.repeat(np.arange(len(sizes)), sizes)


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def _parse(lines: list[str]) -> Rows:
    from sklearn.datasets import load_svmlight_file

    # The parser appends each qid to an array by copying it, which is quadratic in the rows.
    qid = [int(found[1]) for line in lines if (found := re.match(r"\s*[^\s#]+\s+qid:(\S+)", line))]
    X, y = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    return Rows(X, y, groups=np.array(qid, np.int64))
