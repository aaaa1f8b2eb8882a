"""One pass of coordinate descent over dense or sparse columns, on a quadratic model of the loss."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.data.rows import on_disk, take_rows
from gbbench.engine.binning.dense import SAMPLE_ROWS
from gbbench.jit import inlined, kernel
from gbbench.jit.arrays import Array, Array2D, int64
from gbbench.jit.intrinsics import add_unordered, flat, prefetch
from gbbench.model.linear import design
from gbbench.trees.blocks import in_memory_parts, transpose

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Rule = tuple[float, float, float]  # the learning rate, and λ and α times the total weight
_AHEAD = 32


class SparseColumns(NamedTuple):
    starts: Array[int]
    rows: Array[int]  # and some zeros to look ahead into
    values: Array[float]


@np.errstate(all="ignore")
def means_and_centres(
    X: Matrix, n_levels: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each number's mean, from an even sample of the rows, and what to subtract from it.

    A column far from zero, such as a year, is nearly the bias again, and coordinate descent would
    crawl between the two. Only those are centred: they are over half full, so nothing sparse fills.
    """
    step = 1 + (X.shape[0] - 1) // SAMPLE_ROWS
    weight = np.ones(len(range(0, X.shape[0], step))) if weight is None else weight[::step]
    if not isinstance(X, np.ndarray | Stream):
        sample = X[::step] if step > 1 else X
        values = sample.data

        def total(entries: np.ndarray) -> np.ndarray:
            return weight @ type(sample)((entries, sample.indices, sample.indptr), sample.shape)

    else:
        parts = in_memory_parts(take_rows(X, np.arange(0, X.shape[0], step)))
        values = np.concatenate([part for _, part in parts])

        def total(entries: np.ndarray) -> np.ndarray:
            return np.einsum("i,ij->j", weight, entries)

    known = weight.sum()
    if (missing := np.isnan(values)).any():
        values, known = np.where(missing, 0, values), known - total(missing)
    means, squares = total(values) / known, total(np.square(values, dtype=float)) / known
    means = np.where(np.isfinite(means) & (n_levels == 0), means, 0.0)
    return means, np.where(2 * means**2 > squares, means, 0.0).astype(values.dtype).astype(float)


def design_columns(
    X: Matrix, n_levels: np.ndarray, means: np.ndarray, centres: np.ndarray
) -> np.ndarray | SparseColumns:
    """The design matrix less `centres`, stored by column. That of streamed numbers is on disk."""
    parts = ((start, design(part, n_levels, means)) for start, part in in_memory_parts(X))
    if n_levels.any() or not isinstance(X, np.ndarray | Stream):
        return _sparse_columns([part for _, part in parts], centres)
    if isinstance(X, np.ndarray):
        columns = np.empty(X.shape[::-1], X.dtype)
        transpose(design(X, n_levels, means), np.arange(X.shape[1]), columns)
    else:
        columns = on_disk(X.shape[::-1], np.float64)
        for start, part in parts:
            columns[:, start : start + len(part)] = part.T
    for column in np.flatnonzero(centres):
        columns[column] -= centres[column]
    return columns


def _sparse_columns(blocks: "list[csr_array]", centres: np.ndarray) -> SparseColumns:
    """In the narrowest types that lose nothing, since a sweep's time follows its bytes."""
    from scipy.sparse import csr_array, vstack

    matrix = (vstack(blocks) if len(blocks) > 1 else blocks[0]).tocsr()
    if centres.any():
        matrix = matrix - csr_array(np.ones((matrix.shape[0], 1))) @ csr_array(centres[None])
    with np.errstate(all="ignore"):
        versions = (matrix.data.astype(kind) for kind in (np.uint8, np.float32))
        values = next((each for each in versions if (each == matrix.data).all()), matrix.data)
    columns = csr_array((values, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    rows = np.zeros(columns.nnz + _AHEAD, np.uint16 if matrix.shape[0] <= 1 << 16 else np.uint32)
    rows[: columns.nnz] = columns.indices
    return SparseColumns(columns.indptr.astype(np.int64), rows, columns.data)


def sweep(
    columns: np.ndarray | SparseColumns,
    statistics: np.ndarray,
    coefficients: np.ndarray,
    rule: Rule,
    steps: np.ndarray,
    direction: np.ndarray,
) -> None:
    """Fill in each coefficient's step, the bias's last, and their effect on each row's score.

    `statistics` is rows x (gradient, curvature).
    """
    _step_bias(statistics, rule, steps, direction)
    if isinstance(columns, SparseColumns):
        scratch = np.empty((len(direction), 3))
        _sweep_sparse(columns, statistics, coefficients, rule, steps, direction, scratch)
    else:
        g, h = statistics.T.copy()
        _sweep_dense(columns, g, h, coefficients, rule, steps, direction)


@inlined
def _step(coefficient: float, gradient: float, curvature: float, rule: Rule) -> float:
    rate, l2, l1 = rule
    if curvature + l2 <= 0:
        return 0.0
    pull = curvature * coefficient - gradient
    best = (pull - min(max(pull, -l1), l1)) / (curvature + l2)
    return rate * (best - coefficient)


@kernel
def _step_bias(
    statistics: Array2D[float], rule: Rule, steps: Array[float], direction: Array[float]
) -> None:
    pairs, gradient, curvature = flat(statistics, 0), 0.0, 0.0
    for i in range(len(direction)):
        gradient = add_unordered(gradient, pairs[2 * i])
        curvature = add_unordered(curvature, pairs[2 * i + 1])
    steps[-1] = step = _step(0.0, gradient, curvature, (rule[0], 0.0, 0.0))
    for i in range(len(direction)):
        direction[i] = step


@kernel
def _sweep_dense(
    columns: Array2D[float],
    g: Array[float],
    h: Array[float],
    coefficients: Array[float],
    rule: Rule,
    steps: Array[float],
    direction: Array[float],
) -> None:
    """One pass over the rows both applies a column's step and sums up the next column."""
    step, previous = 0.0, columns[0]
    for j in range(len(columns)):
        x, gradient, curvature = columns[j], 0.0, 0.0
        for i in range(len(direction)):
            direction[i] = moved = direction[i] + step * previous[i]
            gradient = add_unordered(gradient, x[i] * (g[i] + h[i] * moved))
            curvature = add_unordered(curvature, x[i] * h[i] * x[i])
        steps[j] = step = _step(coefficients[j], gradient, curvature, rule)
        previous = x
    for i in range(len(direction)):
        direction[i] += step * previous[i]


@kernel
def _sweep_sparse(
    columns: SparseColumns,
    statistics: Array2D[float],
    coefficients: Array[float],
    rule: Rule,
    steps: Array[float],
    direction: Array[float],
    scratch: Array2D[float],
) -> None:
    """A row's (gradient, curvature, move) lie together, so that an entry reads one place."""
    (starts, rows, values), pairs, state = columns, flat(statistics, 0), flat(scratch, 0)
    for i in range(len(direction)):
        state[3 * i], state[3 * i + 1] = pairs[2 * i], pairs[2 * i + 1]
        state[3 * i + 2] = direction[i]
    for j in range(len(starts) - 1):
        n, at, x = starts[j + 1] - starts[j], flat(rows, starts[j]), flat(values, starts[j])
        gradient, change, curvature = 0.0, 0.0, 0.0
        for k in range(n):
            prefetch(state, 3 * int64(at[k + _AHEAD]))
            row = flat(state, 3 * int64(at[k]))
            bend = x[k] * row[1]
            gradient, change = gradient + x[k] * row[0], change + bend * row[2]
            curvature += bend * x[k]
        steps[j] = step = _step(coefficients[j], gradient + change, curvature, rule)
        for k in range(n if step != 0 else 0):
            state[3 * int64(at[k]) + 2] += step * x[k]
    for i in range(len(direction)):
        direction[i] = state[3 * i + 2]
