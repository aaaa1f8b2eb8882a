"""pandas frames of mostly sparse columns, as `get_dummies(sparse=True)` makes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gbbench.data.encoding.columns import Named
from gbbench.data.encoding.matrix import is_instance

if TYPE_CHECKING:
    from scipy.sparse import csc_array


def is_mostly_sparse(columns: list[Named]) -> bool:
    """Whether all columns hold numbers, and most of them leave out their zeros."""
    if not is_instance(columns[0][1], "pandas", "Series"):
        return False
    dtypes = [getattr(column, "dtype", np.dtype(object)) for _, column in columns]
    is_sparse = 2 * sum(map(_omits_zeros, dtypes)) > len(dtypes)
    return is_sparse and all(dtype.kind in "biuf" for dtype in dtypes)


def sparse_matrix(columns: list[Named], n_rows: int) -> csc_array:
    from scipy.sparse import csc_array

    rows, values = zip(*(_entries(column) for _, column in columns), strict=True)
    entries = np.concatenate(values, dtype=np.float64), np.concatenate(rows)
    return csc_array((*entries, np.cumsum([0, *map(len, rows)])), (n_rows, len(columns)))


def _omits_zeros(dtype: object) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.number | np.bool_) and bool(fill == 0)


def _entries(column: Any) -> tuple[np.ndarray, np.ndarray]:
    if _omits_zeros(column.dtype):
        return column.array.sp_index.indices, column.array.sp_values
    values = column.astype("float64").to_numpy()
    return (rows := np.flatnonzero(values)), values[rows]
