"""The one type for rows, from a user's table down to the rows of a leaf."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np

from gbbench.data.encoding.columns import as_table
from gbbench.data.encoding.matrix import Batches, Stream, is_instance, is_sparse
from gbbench.errors import InputError
from gbbench.files import filling_temporary_folder

Selection = slice | np.ndarray  # of rows: a slice, positions or a mask
BY_ROW = ("y", "weight", "groups", "base_margin")


@dataclass(frozen=True)
class Rows:
    """Features, a target of any width, and the named columns that follow their rows."""

    X: Any  # a user's table, an encoded Matrix, or None where only the rest matters
    y: np.ndarray  # rows [x targets]; once encoded, float64, with classes coded from 0
    weight: np.ndarray | None = None  # in a fit, positive
    groups: np.ndarray | None = None  # query or group ids in any order; once encoded, from 0
    _: KW_ONLY
    base_margin: np.ndarray | None = None  # rows [x outputs], added to the raw scores
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # for losses and metrics

    def take(self, rows: Selection) -> Self:
        """The rows at some positions, in a slice or under a mask."""
        taken: dict[str, Any] = {
            part: np.ascontiguousarray(values[rows])
            for part in BY_ROW
            if (values := getattr(self, part)) is not None
        }
        columns = {name: np.ascontiguousarray(c[rows]) for name, c in self.columns.items()}
        X = None if self.X is None else take_rows(self.X, rows)
        return replace(self, X=X, columns=columns, **taken)

    @cached_property
    def margin(self) -> np.ndarray | None:
        """`base_margin` in the layout of raw scores: outputs x rows."""
        given = self.base_margin
        return None if given is None else np.ascontiguousarray(np.atleast_2d(given.T))

    @cached_property
    def weight_or_ones(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weight is None else self.weight


def take_rows(X: Any, rows: Selection) -> Any:
    """Some rows of any X. Those of a streamed one must be in increasing order."""
    table = X if isinstance(X, Stream) else as_table(X)
    if isinstance(table, np.ndarray):
        return table[rows]
    positions = np.arange(table.shape[0])[rows]
    if isinstance(table, Stream | Batches):
        if np.any(positions[1:] < positions[:-1]):
            raise InputError("Rows of a streamed table can be taken only in the file's order.")
        read = table.blocks if isinstance(table, Stream) else table.frames
        return type(table)((len(positions), table.shape[1]), lambda: _parts_at(read(), positions))
    if is_instance(table, "pandas", "DataFrame"):
        return table.iloc[positions]
    return table.tocsr()[positions] if is_sparse(table) else table[positions]


def _parts_at(parts: Iterator[Any], positions: np.ndarray) -> Iterator[Any]:
    start = 0
    for part in parts:
        first, last = np.searchsorted(positions, [start, start + len(part)])
        if first < last:
            yield part[positions[first:last] - start]
        start += len(part)


def on_disk(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array in a temporary file, which the system pages in and out."""
    if 0 in shape:
        return np.empty(shape, dtype)
    with filling_temporary_folder(), TemporaryFile(prefix="gbbench-") as file:
        # Room is claimed now: a mapped page that finds none kills the process with a bus error.
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.writelines(bytes(2**20) for _ in range(0, size, 2**20))
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
