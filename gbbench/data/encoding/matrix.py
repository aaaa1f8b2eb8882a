"""The forms in which encoded features reach the engine.

A dense matrix is C-contiguous, aligned, float32 or float64, and may be the caller's own read-only
array. NaN is missing and a category is its code. A sparse one is canonical CSR of float64.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from scipy.sparse import csr_array, sparray


@dataclass(frozen=True)
class Batches:
    """A table too large to hold. Each call of `frames` reads it again, in row order."""

    shape: tuple[int, int]
    frames: Callable[[], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Stream:
    """Encoded `Batches`. Each call of `blocks` yields dense matrices, in row order."""

    shape: tuple[int, int]
    blocks: Callable[[], Iterator[np.ndarray]]


AnyTable: TypeAlias = "np.ndarray | pl.DataFrame | pd.DataFrame | sparray | Batches"
Matrix: TypeAlias = "np.ndarray | csr_array | Stream"


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class whose module may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: object) -> bool:
    return is_instance(X, "scipy.sparse", "sparray") or is_instance(X, "scipy.sparse", "spmatrix")
