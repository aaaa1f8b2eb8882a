"""The kernels that send rows down trees.

Rows go in blocks, column by column. Every node near the root is applied to the whole block with
vector compares, which costs less than following any one row; the rows then walk the rest.
Columns hold either numbers, with NaN for missing, or training bins, with 0 for missing.
"""

from typing import NamedTuple

import numpy as np

from gbbench.jit import inlined, kernel, routine
from gbbench.jit.arrays import Array, Array2D, Pointer, float64, int32, int64, uint8, uint32, uint64
from gbbench.jit.intrinsics import LINE, flat, largest_integer, on_a_line, round_down
from gbbench.jit.simd import N, where
from gbbench.trees.blocks import BLOCK_ROWS
from gbbench.trees.tree import Node, in_set

_FEWEST_ROWS_TO_SWEEP = 32
_SWEPT_WORDS = 2  # larger sets of levels are looked up row by row
_ROW_BITS, _ROW = 16, 0xFFFF  # a walker is its node, above its row in the block
# Sets of levels; values, nodes x outputs; each tree's first (node, word, output); and its weight.
# A named tuple takes longer to pass, which the prediction of one row notices.
PackedTrees = tuple[Array[int], Array2D[float], Array2D[int], Array[float]]


class RowBlock(NamedTuple):
    cells: Pointer[float]
    stride: int  # from one column to the next
    n_rows: int
    near: Pointer[int]  # scratch: each row's node during the sweep
    walkers: Pointer[int]  # scratch


@inlined
def _is_bin(value: float) -> bool:
    return largest_integer(value) > 0


@inlined
def _is_missing(value: float) -> bool:
    return value == 0 if _is_bin(value) else value != value


@inlined
def _limit(node: Node, like: float) -> float:
    return float64(node.cut) if _is_bin(like) else node.threshold


@inlined
def goes_right(node: Node, categories: Pointer[int], value: float) -> bool:
    missing = _is_missing(value)
    if node.set_size == 0:
        return (value > _limit(node, value)) | (missing & (not node.missing_left))
    level = -1 if missing else int64(value) - _is_bin(value)
    return in_set(node, categories, level) == node.missing_left


@inlined
def _is_sweepable(node: Node) -> bool:
    return 0 <= node.set_size <= _SWEPT_WORDS


@inlined
def can_sweep(nodes: Array[Node]) -> bool:
    """False if a large set of levels would make the rows walk this tree one by one."""
    sweepable = True
    for index in range(len(nodes)):
        sweepable &= _is_sweepable(nodes[index])
    return sweepable


@inlined
def _sweep(
    node: Node,
    index: int,
    categories: Pointer[int],
    column: Pointer[N],
    n: int,
    near: Pointer[int],
) -> None:
    """Move every row that is at this node to one of its children."""
    here, left, right = uint8(index), uint8(node.left), uint8(node.left + 1)
    if node.set_size == 0:
        missing_right = not node.missing_left
        # To send bin 0 right, all bins go down by one, and it wraps round.
        shift = int64(missing_right & _is_bin(column[0]))
        limit = round_down(_limit(node, column[0]) - shift, column[0])
        for i in range(n):
            if _is_bin(column[i]):
                beyond = (int64(column[i]) - shift) & largest_integer(column[i]) > limit
            else:
                beyond = (column[i] > limit) | (_is_missing(column[i]) & missing_right)
            place = near[i]
            near[i] = where(place == here, where(beyond, right, left), place)
        return
    usual, against = (left, right) if node.missing_left else (right, left)
    for word in range(node.set_size):
        members, first = categories[node.set_start + word], int32(32 * word + _is_bin(column[0]))
        otherwise = usual if word == node.set_size - 1 else here
        for i in range(n):
            bit = uint32(int32(column[i] if column[i] == column[i] else -1) - first)
            member = (bit < 32) & (uint32(members >> (bit & uint32(31))) & uint32(1) != 0)
            near[i] = (against if member else otherwise) if near[i] == here else near[i]


@inlined
def sweep_top(
    nodes: Array[Node],
    categories: Pointer[int],
    cells: Pointer[N],
    stride: int,
    n: int,
    reach: int,
    near: Pointer[int],
    at: Pointer[int],
) -> bool:
    """Take rows as far as a tree's first `reach` nodes, and say whether all are then at leaves."""
    reached = flat(near, BLOCK_ROWS)
    for i in range(n):
        near[i] = 0
    index, n_nodes, finished, reached[0] = 0, 1, True, 1
    while index < n_nodes:
        node = nodes[index]
        if node.left != 0:
            swept = reached[index] and node.left + 1 < reach and _is_sweepable(node)
            if swept:
                _sweep(node, index, categories, flat(cells, node.feature * stride), n, near)
            if node.left + 1 < reach:
                n_nodes, reached[node.left], reached[node.left + 1] = n_nodes + 2, swept, swept
            finished &= swept != 0
        index += 1
    for i in range(n):
        at[i] = near[i]
    return finished


@routine
def descend(
    block: RowBlock, nodes: Array[Node], categories: Pointer[int], at: Pointer[int]
) -> None:
    """Put the leaves of the block's rows in `at`."""
    cells, stride, n, near, _ = block
    if n == 1:  # lists of rows cost more than one row's whole walk
        leaf = 0
        while nodes[leaf].left != 0:
            node = nodes[leaf]
            leaf = node.left + goes_right(node, categories, cells[node.feature * stride])
        at[0] = leaf
        return
    # A sweep costs by the byte, and `near` can name 256 nodes.
    reach = (256 if _is_bin(cells[0]) else 128) if n >= _FEWEST_ROWS_TO_SWEEP else 0
    if not sweep_top(nodes, categories, cells, stride, n, reach, near, at):
        _walk(block, nodes, categories, at)


@inlined
def _walk(block: RowBlock, nodes: Array[Node], categories: Pointer[int], at: Pointer[int]) -> None:
    """All rows take a step, then those at a leaf drop out. Short loops overlap more rows."""
    cells, stride, n, _, walkers = block
    for i in range(n):
        walkers[i] = int64(at[i]) << _ROW_BITS | i
    while n:
        n_listed, n = n, 0
        for k in range(n_listed):
            walker = walkers[n] = walkers[k]
            at[walker & _ROW] = walker >> _ROW_BITS
            n += nodes[uint64(walker >> _ROW_BITS)].left != 0
        for k in range(n):
            node, i = nodes[uint64(walkers[k] >> _ROW_BITS)], walkers[k] & _ROW
            child = node.left + goes_right(node, categories, cells[node.feature * stride + i])
            walkers[k] = child << _ROW_BITS | i


def scratch() -> tuple[np.ndarray, np.ndarray]:
    return np.empty(BLOCK_ROWS + 256 + LINE, np.uint8), np.empty(2 * BLOCK_ROWS, np.int64)


@kernel
def write_leaves(
    columns: Array2D[float],
    start: int,
    nodes: Array[Node],
    categories: Array[int],
    leaves: Array[int],
    near: Array[int],
    words: Array[int],
) -> None:
    for first in range(0, len(leaves), BLOCK_ROWS):
        cells, n = flat(columns, start + first), min(BLOCK_ROWS, len(leaves) - first)
        block = RowBlock(cells, columns.shape[1], n, on_a_line(near), flat(words, 0))
        descend(block, nodes, flat(categories, 0), flat(leaves, first))


@kernel
def add_trees(
    columns: Array2D[float],
    start: int,
    stop: int,
    nodes: Array[Node],
    trees: PackedTrees,
    raw: Array2D[float],
    offset: int,
    near: Array[int],
    words: Array[int],
) -> None:
    categories, _, layout, weights = trees
    leaves, walkers = flat(words, 0), flat(words, BLOCK_ROWS)
    for first in range(start, stop, BLOCK_ROWS):
        n = min(BLOCK_ROWS, stop - first)
        block = RowBlock(flat(columns, first), columns.shape[1], n, on_a_line(near), walkers)
        for t in range(len(weights)):
            descend(block, nodes[layout[t, 0] :], flat(categories, layout[t, 1]), leaves)
            add_values(trees, t, leaves, n, raw, offset + first)


@inlined
def add_values(
    trees: PackedTrees, t: int, leaves: Pointer[int], n: int, raw: Array2D[float], offset: int
) -> None:
    """Add one tree's weighted values at some rows' leaves."""
    _, values, layout, weights = trees
    width, weight = values.shape[1], weights[t]
    for k in range(width):
        total = flat(raw, (layout[t, 2] + k) * raw.shape[1] + offset)
        value = flat(values, layout[t, 0] * width + k)
        for i in range(n):
            total[i] += weight * value[int64(leaves[i]) * width]
