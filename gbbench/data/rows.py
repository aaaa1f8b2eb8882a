"""Encoded rows with their targets, as the engine takes them."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from gbbench.data.encoding.matrix import Stream
from gbbench.files import filling_temporary_folder


@dataclass(frozen=True)
class Rows:
    X: Any  # a Matrix
    y: np.ndarray  # float64; class codes from 0
    given_weight: np.ndarray | None = None  # positive
    groups: np.ndarray | None = None  # query codes from 0, in any order
    margin: np.ndarray | None = None  # outputs x rows
    class_weight: np.ndarray | None = None

    @cached_property
    def weight(self) -> np.ndarray | None:
        if self.class_weight is None:
            return self.given_weight
        by_class = self.class_weight[self.y.astype(np.intp)]
        return by_class if self.given_weight is None else by_class * self.given_weight

    @cached_property
    def weight_or_ones(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weight is None else self.weight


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


def take_matrix(X: Any, positions: np.ndarray) -> Any:
    """The rows of an encoded matrix at these increasing positions."""
    if not isinstance(X, Stream):
        return X[positions]

    def blocks() -> Iterator[np.ndarray]:
        start = 0
        for block in X.blocks():
            first, last = np.searchsorted(positions, [start, start + len(block)])
            yield block[positions[first:last] - start]
            start += len(block)

    return Stream((len(positions), X.shape[1]), blocks)
