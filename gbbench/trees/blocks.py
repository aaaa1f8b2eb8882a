"""Any matrix as blocks of rows, column by column."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.jit import kernel
from gbbench.jit.arrays import Array, Array2D, T, uint64
from gbbench.jit.intrinsics import LINE, flat, on_a_line
from gbbench.threads import row_chunks, thread_map

if TYPE_CHECKING:
    from scipy.sparse import csr_array

InMemory: TypeAlias = "np.ndarray | csr_array"
Routable: TypeAlias = "Matrix | Columns"
BLOCK_ROWS = 1024
_BLOCK_CELLS = 1 << 19
_A_FEW_ROWS = 32


def aligned(shape: tuple[int, int], dtype: type[np.generic]) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    return np.asarray(on_a_line(np.empty(size + LINE, np.uint8)))[:size].view(dtype).reshape(shape)


@kernel
def transpose(rows: Array2D[T], features: Array[int], columns: Array2D[T]) -> None:
    """`columns[j, i] = rows[i, features[j]]`, in tiles that stay in the cache."""
    n, width = rows.shape
    for first in range(0, n, 64):
        for j in range(len(features)):
            source = flat(rows, first * width + features[j])
            target = flat(columns, j * columns.shape[1] + first)
            for i in range(min(64, n - first)):
                target[i] = source[i * width]


@kernel
def _scatter(
    starts: Array[int],
    indices: Array[int],
    data: Array[float],
    place: Array[int],
    columns: Array2D[float],
    erase: bool,
) -> None:
    cells, offsets = flat(columns, 0), flat(place, 0)
    for i in range(len(starts) - 1):
        for k in range(uint64(starts[i]), uint64(starts[i + 1])):
            cells[offsets[indices[k]] + i] = 0.0 if erase else data[k]


def column_blocks(
    X: InMemory, rows: slice, features: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """(first row, number of rows, features x rows) for a dense or CSR matrix, in one buffer."""
    height = min(rows.stop - rows.start, BLOCK_ROWS, 1 + _BLOCK_CELLS // (1 + len(features)))
    # The padding keeps columns from landing on the same cache sets.
    columns = np.zeros((1 + max(1, len(features)), height + 16), X.dtype)
    wanted = columns[1:]
    if not isinstance(X, np.ndarray):
        # Unused features all go to the spare first column, which saves a branch.
        place = np.zeros(X.shape[1], np.int64)
        place[features] = np.arange(1, len(features) + 1) * columns.shape[1]
    for start in range(rows.start, rows.stop, height):
        n = min(height, rows.stop - start)
        if isinstance(X, np.ndarray):
            source = X[start : start + n]
            source.flags.writeable = False  # as the caller's may be; one signature serves both
            transpose(source, features, wanted)
            yield start, n, wanted
        else:
            entries = X.indptr[start : start + n + 1], X.indices, X.data, place, columns
            _scatter(*entries, False)
            yield start, n, wanted
            _scatter(*entries, True)


class Columns:
    """A dense table stored by column, for rows that go down one new tree after another."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.shape = array.shape[::-1]

    @classmethod
    def of(cls, X: np.ndarray) -> "Columns":
        return cls(np.array(X.T, order="C"))


def by_column(X: Matrix) -> Routable:
    """A matrix in the form that is quickest to route again and again."""
    return Columns.of(X) if isinstance(X, np.ndarray) else X


def in_memory_parts(X: Matrix) -> Iterator[tuple[int, InMemory]]:
    """(first row, matrix) for each batch of a stream, or for all of any other matrix."""
    start = 0
    for part in X.blocks() if isinstance(X, Stream) else [X]:
        yield start, part
        start += part.shape[0]


def for_each_block(
    X: Matrix, features: np.ndarray, threads: int, visit: Callable[[np.ndarray, int, int], None]
) -> None:
    if isinstance(X, np.ndarray) and 0 < len(X) < _A_FEW_ROWS:
        visit(np.ascontiguousarray(X.take(features, axis=1).T), 0, len(X))
        return
    for offset, part in in_memory_parts(X):

        def visit_chunk(rows: slice, offset: int = offset, part: InMemory = part) -> None:
            for start, n, columns in column_blocks(part, rows, features):
                visit(columns, offset + start, n)

        thread_map(visit_chunk, row_chunks(part.shape[0]), threads)
