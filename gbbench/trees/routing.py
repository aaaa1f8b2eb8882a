"""The kernels that send rows down trees.

Rows go in blocks, column by column. Every node near the root is applied to the whole block with
vector compares, which costs less than following any one row; the rows then walk the rest.
Columns hold either numbers, with NaN for missing, or training bins, with 0 for missing.
"""

from typing import Any

import numpy as np

from gbbench.jit import inlined, kernel, routine
from gbbench.jit.arrays import uint8
from gbbench.jit.intrinsics import LINE, flat, largest_integer, on_a_line, round_down, wide
from gbbench.jit.simd import where
from gbbench.trees.blocks import BLOCK_ROWS
from gbbench.trees.tree import in_set

_FEWEST_ROWS_TO_SWEEP = 32
_SWEPT_WORDS = 2  # larger sets of levels are looked up row by row
_ROW_BITS, _ROW = 16, 0xFFFF  # a walker is its node, above its row in the block


@inlined
def _is_bin(value: Any) -> Any:
    return largest_integer(value) > 0


@inlined
def _is_missing(value: Any) -> Any:
    return value == 0 if _is_bin(value) else value != value


@inlined
def _limit(node: Any, like: Any) -> Any:
    return np.float64(node.cut) if _is_bin(like) else node.threshold


@inlined
def goes_right(node: Any, categories: Any, value: Any) -> Any:
    missing = _is_missing(value)
    if node.set_size == 0:
        return (value > _limit(node, value)) | (missing & (not node.missing_left))
    level = -1 if missing else wide(value) - _is_bin(value)
    return in_set(node, categories, level) == node.missing_left


@inlined
def _is_sweepable(node: Any) -> Any:
    return 0 <= node.set_size <= _SWEPT_WORDS


@inlined
def can_sweep(nodes: Any, n_nodes: Any) -> Any:
    """False if a large set of levels would make the rows walk this tree one by one."""
    sweepable = True
    for index in range(n_nodes):
        sweepable &= _is_sweepable(nodes[index])
    return sweepable


@inlined
def _sweep(node: Any, index: Any, categories: Any, column: Any, n: Any, near: Any) -> None:
    """Move every row that is at this node to one of its children."""
    here, left, right = uint8(index), uint8(node.left), uint8(node.left + 1)
    if node.set_size == 0:
        missing_right = not node.missing_left
        # To send bin 0 right, all bins go down by one, and it wraps round.
        shift = wide(missing_right & _is_bin(column[0]))
        limit = round_down(_limit(node, column[0]) - shift, column[0])
        for i in range(n):
            if _is_bin(column[i]):
                beyond = (wide(column[i]) - shift) & largest_integer(column[i]) > limit
            else:
                beyond = (column[i] > limit) | (_is_missing(column[i]) & missing_right)
            place = near[i]
            near[i] = where(place == here, where(beyond, right, left), place)
        return
    usual, against = (left, right) if node.missing_left else (right, left)
    for word in range(node.set_size):
        members, first = categories[node.set_start + word], np.int32(32 * word + _is_bin(column[0]))
        otherwise = usual if word == node.set_size - 1 else here
        for i in range(n):
            bit = np.uint32(np.int32(column[i] if column[i] == column[i] else -1) - first)
            member = (bit < 32) & (np.uint32(members >> (bit & np.uint32(31))) & np.uint32(1) != 0)
            near[i] = (against if member else otherwise) if near[i] == here else near[i]


@routine
def _descend(
    columns: Any, start: Any, n: Any, nodes: Any, categories: Any, at: Any, near: Any, walkers: Any
) -> None:
    """Put the leaves of `n` rows in `at`. `near` and `walkers` are scratch."""
    stride, cells, reached = columns.shape[1], flat(columns, start), flat(near, BLOCK_ROWS)
    if n == 1:  # lists of rows cost more than one row's whole walk
        leaf = 0
        while nodes[leaf].left != 0:
            node = nodes[leaf]
            leaf = node.left + goes_right(node, categories, cells[node.feature * stride])
        at[0] = leaf
        return
    for i in range(n):
        near[i] = 0
    # A sweep costs by the byte, and `near` can name 256 nodes.
    reach = (256 if _is_bin(cells[0]) else 128) if n >= _FEWEST_ROWS_TO_SWEEP else 0
    index, n_nodes, unfinished, reached[0] = 0, 1, False, 1
    while index < n_nodes:
        node = nodes[index]
        if node.left != 0:
            swept = reached[index] and node.left + 1 < reach and _is_sweepable(node)
            if swept:
                _sweep(node, index, categories, flat(cells, node.feature * stride), n, near)
            if node.left + 1 < reach:
                n_nodes, reached[node.left], reached[node.left + 1] = n_nodes + 2, swept, swept
            unfinished |= not swept
        index += 1
    for i in range(n):
        at[i] = near[i]
    if unfinished:
        _walk(cells, stride, n, nodes, categories, at, walkers)


@inlined
def _walk(
    cells: Any, stride: Any, n: Any, nodes: Any, categories: Any, at: Any, walkers: Any
) -> None:
    """All rows take a step, then those at a leaf drop out. Short loops overlap more rows."""
    for i in range(n):
        walkers[i] = wide(at[i]) << _ROW_BITS | i
    while n:
        n_listed, n = n, 0
        for k in range(n_listed):
            walker = walkers[n] = walkers[k]
            at[walker & _ROW] = walker >> _ROW_BITS
            n += nodes[np.uint64(walker >> _ROW_BITS)].left != 0
        for k in range(n):
            node, i = nodes[np.uint64(walkers[k] >> _ROW_BITS)], walkers[k] & _ROW
            child = node.left + goes_right(node, categories, cells[node.feature * stride + i])
            walkers[k] = child << _ROW_BITS | i


def scratch() -> tuple[np.ndarray, np.ndarray]:
    return np.empty(BLOCK_ROWS + 256 + LINE, np.uint8), np.empty(2 * BLOCK_ROWS, np.int64)


@kernel
def write_leaves(
    columns: Any, start: int, nodes: Any, categories: Any, leaves: Any, near: Any, walkers: Any
) -> None:
    for first in range(0, len(leaves), BLOCK_ROWS):
        n = min(BLOCK_ROWS, len(leaves) - first)
        tree = nodes, flat(categories, 0)
        scratch = on_a_line(near), flat(walkers, 0)
        _descend(columns, start + first, n, *tree, flat(leaves, first), *scratch)


@kernel
def add_trees(
    columns: Any, start: int, stop: int, packed: Any, raw: Any, offset: int, near: Any, ids: Any
) -> None:
    nodes, categories, values, layout, weights = packed
    width, leaves = values.shape[1], flat(ids, 0)
    for first in range(start, stop, BLOCK_ROWS):
        n = min(BLOCK_ROWS, stop - first)
        for t in range(len(weights)):
            root, weight = layout[t, 0], weights[t]
            tree = nodes[root:], flat(categories, layout[t, 1])
            _descend(columns, first, n, *tree, leaves, on_a_line(near), flat(ids, BLOCK_ROWS))
            for k in range(width):
                total = flat(raw, (layout[t, 2] + k) * raw.shape[1] + offset + first)
                value = flat(values, root * width + k)
                for i in range(n):
                    total[i] += weight * value[wide(leaves[i]) * width]
