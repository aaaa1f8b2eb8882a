"""One pass of coordinate descent over dense or sparse columns, on a quadratic model of the loss."""

from typing import Any, NamedTuple

import numpy as np

from gbbench.data.matrix import Stream
from gbbench.data.rows import on_disk
from gbbench.jit import inlined, kernel
from gbbench.losses.kernels import add_unordered
from gbbench.model.linear import design
from gbbench.trees.blocks import in_memory_parts, transpose
from gbbench.trees.machine import flat

Rule = tuple[float, float, float]  # the learning rate, and λ and α times the total weight


class SparseColumns(NamedTuple):
    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray


def design_columns(X: Any, n_levels: np.ndarray) -> np.ndarray | SparseColumns:
    """The design matrix, stored by column. That of a stream of numbers stays on disk."""
    parts = ((start, design(part, n_levels)) for start, part in in_memory_parts(X))
    if n_levels.any() or not isinstance(X, np.ndarray | Stream):
        from scipy.sparse import vstack

        blocks = [part for _, part in parts]
        matrix = (vstack(blocks) if len(blocks) > 1 else blocks[0]).tocsc()
        with np.errstate(over="ignore"):
            narrow = matrix.data.astype(np.float32)  # counts and flags fit, and are read faster
        values = narrow if np.array_equal(narrow, matrix.data) else matrix.data
        return SparseColumns(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), values
        )
    if isinstance(X, np.ndarray):
        columns = np.empty(X.shape[::-1], X.dtype)
        transpose(design(X, n_levels), np.arange(X.shape[1]), columns)
        return columns
    columns = on_disk(X.shape[::-1], np.float64)
    for start, part in parts:
        columns[:, start : start + len(part)] = part.T
    return columns


def sweep(
    columns: np.ndarray | SparseColumns,
    statistics: np.ndarray,
    coefficients: np.ndarray,
    rule: Rule,
    steps: np.ndarray,
    direction: np.ndarray,
) -> None:
    """Fill in each coefficient's step, the bias's last, and their effect on each row's score.

    `statistics` is rows x (gradient, curvature), and is used up.
    """
    _step_bias(statistics, rule, steps, direction)
    if isinstance(columns, SparseColumns):
        _sweep_sparse(*columns, statistics, coefficients, rule, steps, direction)
    else:
        _sweep_dense(columns, *statistics.T.copy(), coefficients, rule, steps, direction)


@inlined
def _step(coefficient: Any, gradient: Any, curvature: Any, rule: Any) -> Any:
    rate, l2, l1 = rule
    if curvature + l2 <= 0:
        return 0.0
    pull = curvature * coefficient - gradient
    best = (pull - min(max(pull, -l1), l1)) / (curvature + l2)
    return rate * (best - coefficient)


@kernel
def _step_bias(statistics: Any, rule: Any, steps: Any, direction: Any) -> None:
    pairs, gradient, curvature = flat(statistics, 0), 0.0, 0.0
    for i in range(len(direction)):
        gradient = add_unordered(gradient, pairs[2 * i])
        curvature = add_unordered(curvature, pairs[2 * i + 1])
    steps[-1] = step = _step(0.0, gradient, curvature, (rule[0], 0.0, 0.0))
    for i in range(len(direction)):
        direction[i] = step


@kernel
def _sweep_dense(
    columns: Any, g: Any, h: Any, coefficients: Any, rule: Any, steps: Any, direction: Any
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
    starts: Any,
    rows: Any,
    values: Any,
    statistics: Any,
    coefficients: Any,
    rule: Any,
    steps: Any,
    direction: Any,
) -> None:
    pairs, moved = flat(statistics, 0), flat(direction, 0)
    for j in range(len(starts) - 1):
        n, at, x = starts[j + 1] - starts[j], flat(rows, starts[j]), flat(values, starts[j])
        gradient, curvature = 0.0, 0.0
        for k in range(n):
            i = np.int64(at[k])
            gradient += x[k] * (pairs[2 * i] + pairs[2 * i + 1] * moved[i])
            curvature += x[k] * pairs[2 * i + 1] * x[k]
        steps[j] = step = _step(coefficients[j], gradient, curvature, rule)
        for k in range(n if step != 0 else 0):
            moved[at[k]] += step * x[k]
