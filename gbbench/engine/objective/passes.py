"""The passes over the rows that every round makes."""

import math

import numpy as np

from gbbench.jit import inlined, kernel
from gbbench.jit.arrays import int64
from gbbench.jit.intrinsics import add_pair, add_unordered, flat

Array = np.ndarray


@kernel
def store(
    gradient: Array,
    hessian: Array,
    weight: Array | None,
    factor: Array,
    floor: Array,
    unit: Array,
    start: int,
    n: int,
    values: Array,
    totals: Array,
) -> None:
    """Write weighted (gradient, curvature) for `n` rows from `start`, and total them by output.

    The totals are of |gradient|, curvature, gradient² and |Hessian|, weighted.
    Curvature is |Hessian| but at least `floor`, or the weight alone for `unit` outputs.
    """
    for k in range(len(gradient)):
        slopes, bends, pairs = gradient[k], hessian[k], values[k, start:]
        scale, least, is_unit = factor[k], floor[k], unit[k]
        slope_total = bend_total = squares = hessian_total = 0.0
        for row in range(n):
            share = scale if weight is None else scale * weight[row]
            slope = share * slopes[row]
            size = abs(bends[row])
            size = share * (least if size < least else size)
            bend = share if is_unit else size
            pairs.flat[2 * row], pairs.flat[2 * row + 1] = slope, bend
            slope_total = add_unordered(slope_total, abs(slope))
            bend_total = add_unordered(bend_total, bend)
            squares = add_unordered(squares, slope * slopes[row])
            hessian_total = add_unordered(hessian_total, size)
        totals[k, 0], totals[k, 1] = slope_total, bend_total
        totals[k, 2], totals[k, 3] = scale * squares, hessian_total


@kernel
def tilt(y: Array, raw: Array, pairs: Array) -> float:
    """Lengthen the gradients of rows far from y, and shorten the others. Returns their total size.

    `pairs` hold the weights as curvature. No row's factor passes 1 ± 3/4, so outliers stay tame.
    """
    cells, roots, weight, total = flat(pairs, 0), 0.0, 0.0, 0.0
    for row in range(len(y)):
        roots = add_unordered(roots, cells[2 * row + 1] * math.sqrt(abs(y[row] - raw[row])))
        weight = add_unordered(weight, cells[2 * row + 1])
    usual = max((roots / weight) ** 2, 1e-300)
    for row in range(len(y)):
        cells[2 * row] *= 1.75 - 1.5 * usual / (abs(y[row] - raw[row]) + usual)
        total = add_unordered(total, abs(cells[2 * row]))
    return total


def leaf_sums(pairs: Array, leaf_of_row: Array, sampled: Array | None, n_nodes: int) -> Array:
    """Each node's total (gradient, curvature) over its rows, as the sample weighs them."""
    sums = np.empty((n_banks(len(leaf_of_row), n_nodes), n_nodes, 2))
    sum_by_leaf(pairs, leaf_of_row, sampled, n_nodes, len(sums), sums)
    return sums[0]


@inlined
def n_banks(n_rows: int, n_nodes: int) -> int:
    """With few leaves, each add would wait for the last one's store, so rows take banks in turn."""
    return 8 if 32 * n_nodes < n_rows else 1


@kernel
def sum_by_leaf(
    pairs: Array, leaf_of_row: Array, sampled: Array | None, n_nodes: int, banks: int, out: Array
) -> None:
    """`out` has room for all the banks, and ends with their total in the first."""
    sums, size = flat(out, 0), 2 * n_nodes
    for cell in range(banks * size):
        sums[cell] = 0.0
    for row in range(len(leaf_of_row)):
        share = 1.0 if sampled is None else np.float64(sampled[row])
        bank = flat(sums, (row & (banks - 1)) * size)
        add_pair(bank, 2 * int64(leaf_of_row[row]), flat(pairs, 2 * row), share)
    for first in range(size, banks * size, size):
        for cell in range(size):
            sums[cell] += sums[first + cell]


@kernel
def sum_terms(
    first: Array,
    second: Array,
    weight: Array | None,
    leaf_of_row: Array,
    sampled: Array | None,
    sums: Array,
) -> None:
    """Add each sampled row's weighted (first, second, |first|) to its leaf's."""
    for row in range(len(leaf_of_row)):
        if sampled is not None and not sampled[row]:
            continue
        share = 1.0 if weight is None else weight[row]
        share = share if sampled is None else share * sampled[row]
        leaf = leaf_of_row[row]
        sums[leaf, 0] += share * first[row]
        sums[leaf, 1] += share * second[row]
        sums[leaf, 2] += share * abs(first[row])


@kernel
def newton_steps(
    sums: Array, reg_lambda: float, reg_alpha: float, rate: float, longest: float, out: Array
) -> float:
    """-rate * T(G) / (H + λ), up to `longest`. Returns the largest size, which may be infinite."""
    cells, largest = flat(sums, 0), 0.0
    for node in range(len(out)):
        excess = abs(cells[2 * node]) - reg_alpha
        size = rate * (excess / (cells[2 * node + 1] + reg_lambda)) if excess > 0 else 0.0
        size = longest if size > longest else size
        out[node] = -size if cells[2 * node] > 0 else size
        largest = size if size > largest else largest
    return largest


@kernel
def add_steps(raw: Array, leaf_of_row: Array, steps: Array, out: Array) -> None:
    for row in range(len(raw)):
        out[row] = raw[row] + steps[leaf_of_row[row]]
