"""The one type for rows, from a user's table down to the rows of a leaf."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np

from gbbench.data.encoding.columns import as_table
from gbbench.data.encoding.matrix import Batches, Stream, is_instance, is_sparse
from gbbench.errors import InputError
from gbbench.files import filling_temporary_folder

Selection = slice | np.ndarray  # of rows: a slice, positions or a mask


@dataclass(frozen=True)
class Rows:
    """Features, a target of any width, and the named columns that follow their rows."""

    X: Any  # a user's table, an encoded Matrix, or None where only the rest matters
    y: np.ndarray  # numbers or labels; once encoded, float64, with classes coded from 0
    weight: np.ndarray | None = None  # in a fit, positive
    groups: np.ndarray | None = None  # query or group ids in any order; once encoded, from 0
    margin: np.ndarray | None = None  # outputs x rows

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those that it has, by name. Rows are the last axis of each."""
        named = {"weight": self.weight, "groups": self.groups, "margin": self.margin}
        return {name: column for name, column in named.items() if column is not None}

    def take(self, rows: Selection) -> Self:
        """The rows at some positions, in a slice or under a mask."""
        X = None if self.X is None else take_rows(self.X, rows)
        taken = {name: np.ascontiguousarray(c[..., rows]) for name, c in self.columns.items()}
        return replace(self, X=X, y=np.ascontiguousarray(self.y[rows]), **taken)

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
