"""Sending rows down trees, for training and for prediction.

Rows go in blocks, column by column. Every node near the root is applied to the whole block with
vector compares, which costs less than following any one row; the rows then walk the rest.
Columns hold either numbers, with NaN for missing, or training bins, with 0 for missing.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import types

from gbbench.jit import inlined, kernel, routine
from gbbench.threads import row_chunks, row_parts, thread_map
from gbbench.trees.bins import Cuts
from gbbench.trees.lanes import where
from gbbench.trees.machine import flat, native, wide
from gbbench.trees.tree import NODE, Tree, in_set

BLOCK_ROWS = 1024
_BLOCK_CELLS = 1 << 19
_FEWEST_ROWS_TO_SWEEP = 32
_FEWEST_ROWS_TO_BIN, _SPLITS_A_FEATURE_TO_BIN = 4096, 64
_SWEPT_WORDS = 2  # larger sets of levels are looked up row by row


def _emit_is_bin(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.get_constant(types.boolean, isinstance(signature.args[0], types.Integer))


@native(lambda value: types.boolean, _emit_is_bin)
def _is_bin(value: Any) -> Any:
    return isinstance(value, np.integer)


def _emit_round_down(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def to_single(number: Any) -> Any:
        nearest = np.float32(number)
        return np.nextafter(nearest, np.float32(-np.inf)) if nearest > number else nearest

    kind = signature.return_type
    if kind == types.float32:
        return context.compile_internal(builder, to_single, kind(types.float64), arguments[:1])
    return context.cast(builder, arguments[0], types.float64, kind)


@native(lambda number, like: like, _emit_round_down)
def _round_down(number: Any, like: Any) -> Any:
    """`number` in the type of `like`, such that `like > number` is unchanged."""
    return np.float64(number)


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
def _sweep(node: Any, index: Any, categories: Any, column: Any, n: Any, near: Any) -> None:
    """Move every row that is at this node to one of its children."""
    here, left, right = np.uint8(index), np.uint8(node.left), np.uint8(node.left + 1)
    if node.set_size == 0:
        limit, missing_right = (
            _round_down(_limit(node, column[0]), column[0]),
            not node.missing_left,
        )
        for i in range(n):
            beyond = (column[i] > limit) | (_is_missing(column[i]) & missing_right)
            near[i] = np.uint8(near[i] + (near[i] == here) * ((right if beyond else left) - here))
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
    columns: Any, start: Any, n: Any, nodes: Any, categories: Any, at: Any, near: Any, active: Any
) -> None:
    """Put the leaves of `n` rows in `at`. `near` and `active` are scratch."""
    stride, cells, reached = columns.shape[1], flat(columns, start), flat(near, BLOCK_ROWS)
    for i in range(n):
        near[i] = 0
    # A sweep costs by the byte, and `near` can name 256 nodes.
    reach = (256 if _is_bin(cells[0]) else 128) if n >= _FEWEST_ROWS_TO_SWEEP else 0
    index, n_nodes, unfinished, reached[0] = 0, 1, False, 1
    while index < n_nodes:
        node = nodes[index]
        if node.left != 0:
            swept = reached[index] and node.left + 1 < reach and 0 <= node.set_size <= _SWEPT_WORDS
            if swept:
                _sweep(node, index, categories, flat(cells, node.feature * stride), n, near)
            if node.left + 1 < reach:
                n_nodes, reached[node.left], reached[node.left + 1] = n_nodes + 2, swept, swept
            unfinished |= not swept
        index += 1
    for i in range(n):
        at[i] = near[i]
    n_listed = n if unfinished else 0
    for i in range(n_listed):
        active[i] = i
    # Rows at a leaf stay put. Striking them from the list costs a step, so it waits for half.
    while n_listed:
        n_moving = 0
        for k in range(n_listed):
            i = wide(active[k])
            node = nodes[at[i]]
            child = node.left + goes_right(node, categories, cells[node.feature * stride + i])
            at[i] = child = np.uint32(where(node.left != 0, child, at[i]))
            n_moving += nodes[child].left != 0
        if 2 * n_moving <= n_listed:
            n_checked, n_listed = n_listed if n_moving else 0, 0
            for k in range(n_checked):
                active[n_listed] = active[k]
                n_listed += nodes[at[active[k]]].left != 0


def _scratch() -> tuple[np.ndarray, np.ndarray]:
    return np.empty(BLOCK_ROWS + 256, np.uint8), np.empty(2 * BLOCK_ROWS, np.uint32)


@kernel
def _find_leaves(
    columns: Any, start: int, nodes: Any, categories: Any, leaves: Any, near: Any, active: Any
) -> None:
    for first in range(0, len(leaves), BLOCK_ROWS):
        n = min(BLOCK_ROWS, len(leaves) - first)
        tree = nodes, flat(categories, 0)
        scratch = flat(near, 0), flat(active, 0)
        _descend(columns, start + first, n, *tree, flat(leaves, first), *scratch)


@kernel
def _add_trees(
    columns: Any, start: int, stop: int, packed: Any, raw: Any, offset: int, near: Any, ids: Any
) -> None:
    nodes, categories, values, layout, weights = packed
    width, leaves = values.shape[1], flat(ids, 0)
    for first in range(start, stop, BLOCK_ROWS):
        n = min(BLOCK_ROWS, stop - first)
        for t in range(len(weights)):
            root, weight = layout[t, 0], weights[t]
            tree = nodes[root:], flat(categories, layout[t, 1])
            _descend(columns, first, n, *tree, leaves, flat(near, 0), flat(ids, BLOCK_ROWS))
            for k in range(width):
                total = flat(raw, (layout[t, 2] + k) * raw.shape[1] + offset + first)
                value = flat(values, root * width + k)
                for i in range(n):
                    total[i] += weight * value[wide(leaves[i]) * width]


@kernel
def transpose(rows: Any, features: Any, columns: Any) -> None:
    """`columns[j, i] = rows[i, features[j]]`, in tiles that stay in the cache."""
    n, width = rows.shape
    for first in range(0, n, 64):
        for j in range(len(features)):
            source = flat(rows, first * width + features[j])
            target = flat(columns, j * columns.shape[1] + first)
            for i in range(min(64, n - first)):
                target[i] = source[i * width]


@kernel
def _scatter(starts: Any, indices: Any, data: Any, place: Any, columns: Any, erase: bool) -> None:
    cells, offsets = flat(columns, 0), flat(place, 0)
    for i in range(len(starts) - 1):
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            cells[offsets[indices[k]] + i] = 0.0 if erase else data[k]


def column_blocks(X: Any, rows: slice, features: np.ndarray) -> Iterator[tuple[int, int, Any]]:
    """(first row, number of rows, features x rows) for a dense or CSR matrix, in one buffer."""
    height = min(rows.stop - rows.start, BLOCK_ROWS, 1 + _BLOCK_CELLS // (1 + len(features)))
    # The padding keeps columns from landing on the same cache sets.
    columns = np.zeros((len(features) + 1, height + 16), X.dtype)
    if not isinstance(X, np.ndarray):
        # Unused features all go to the spare last column, which saves a branch.
        place = np.full(X.shape[1], len(features) * columns.shape[1])
        place[features] = np.arange(len(features)) * columns.shape[1]
    for start in range(rows.start, rows.stop, height):
        n = min(height, rows.stop - start)
        if isinstance(X, np.ndarray):
            source = X[start : start + n]
            source.flags.writeable = (
                False  # as the caller's array may be; one signature serves both
            )
            transpose(source, features, columns)
            yield start, n, columns
        else:
            entries = X.indptr[start : start + n + 1], X.indices, X.data, place, columns
            _scatter(*entries, False)
            yield start, n, columns
            _scatter(*entries, True)


class Columns:
    """A dense table stored by column, for rows that go down one new tree after another."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.shape = array.shape[::-1]


def by_column(X: Any) -> Any:
    """A matrix in the form that is quickest to route again and again."""
    return Columns(np.array(X.T, order="C")) if isinstance(X, np.ndarray) else X


def in_memory_parts(X: Any) -> Iterator[tuple[int, Any]]:
    """(first row, matrix) for each batch of a stream, or for all of any other matrix."""
    start = 0
    for part in X.blocks() if hasattr(X, "blocks") else [X]:
        yield start, part
        start += part.shape[0]


def for_each_block(
    X: Any, features: np.ndarray, threads: int, visit: Callable[[Any, int, int], None]
) -> None:
    if isinstance(X, np.ndarray) and 0 < len(X) < _FEWEST_ROWS_TO_SWEEP:
        visit(np.ascontiguousarray(X.T[features]), 0, len(X))
        return
    for offset, part in in_memory_parts(X):

        def visit_chunk(rows: slice, offset: int = offset, part: Any = part) -> None:
            for start, n, columns in column_blocks(part, rows, features):
                visit(columns, offset + start, n)

        thread_map(visit_chunk, row_chunks(part.shape[0]), threads)


def _narrowed(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features in use, and nodes that name them by their place in that list."""
    features = np.flatnonzero(np.bincount(nodes["feature"][nodes["left"] > 0]))
    narrow = nodes.copy()
    narrow["feature"] = np.searchsorted(features, nodes["feature"])
    return features, narrow


def find_leaves(tree: Tree, X: Any, threads: int = 1, out: np.ndarray | None = None) -> np.ndarray:
    """The node at which each row ends."""
    leaves = np.empty(X.shape[0], np.uint32) if out is None else out

    def route(columns: Any, start: int, nodes: np.ndarray, target: np.ndarray) -> None:
        _find_leaves(columns, start, nodes, tree.categories, target, *_scratch())

    if isinstance(X, Columns):
        parts = row_parts(len(leaves), threads)
        thread_map(
            lambda rows: route(X.array, rows.start, tree.nodes, leaves[rows]), parts, threads
        )
    else:
        features, nodes = _narrowed(tree.nodes)
        for_each_block(
            X, features, threads, lambda block, at, n: route(block, 0, nodes, leaves[at : at + n])
        )
    return leaves


def _joined(arrays: list[Any], dtype: Any) -> np.ndarray:
    if len(arrays) == 1 and arrays[0].flags.carray:
        return arrays[0]
    # np.concatenate compares structured dtypes field by field, which is slow.
    return np.frombuffer(bytearray().join(arrays), dtype)


def _own_cuts(nodes: np.ndarray, n_features: int) -> Cuts | None:
    """Bins between the nodes' own thresholds, if they fit a byte. Sets each node's `cut`."""
    inner = np.flatnonzero(nodes["left"])
    if len(inner) < _SPLITS_A_FEATURE_TO_BIN * n_features or (nodes["set_size"] < 0).any():
        return None
    features = nodes["feature"][inner]
    order = np.argsort(features, kind="stable")
    by_feature = np.split(inner[order], np.searchsorted(features[order], np.arange(1, n_features)))
    thresholds, n_levels = [], np.zeros(n_features, np.int64)
    for f, own in enumerate(by_feature):
        n_levels[f], limits = 32 * nodes["set_size"][own].max(initial=0), nodes["threshold"][own]
        thresholds.append(np.unique(limits[limits < np.inf]))
        if max(n_levels[f], len(thresholds[f]) + 1) > 255:
            return None
        nodes["cut"][own] = np.searchsorted(thresholds[f], limits) + 1
    return Cuts(thresholds, n_levels)


class Forest:
    """Weighted trees, packed for prediction."""

    def __init__(self, trees: Sequence[Tree], weights: Sequence[float] | np.ndarray) -> None:
        layout, n_nodes, n_words = [], 0, 0
        for tree in trees:
            layout.append((n_nodes, n_words, tree.output))
            n_nodes += len(tree.nodes)
            n_words += len(tree.categories)
        self._nodes = _joined([tree.nodes for tree in trees], NODE)
        self._rest = (
            _joined([tree.categories for tree in trees], np.uint32),
            _joined([np.ascontiguousarray(tree.values, float) for tree in trees], float).reshape(
                n_nodes, -1
            ),
            np.array(layout, np.int64),
            np.array(weights, np.float64),
        )

    @cached_property
    def _narrow(self) -> tuple[np.ndarray, np.ndarray]:
        return _narrowed(self._nodes)

    @cached_property
    def _cuts(self) -> Cuts | None:
        features, nodes = self._narrow
        return _own_cuts(nodes, len(features)) if len(features) else None

    def add_to(self, raw: np.ndarray, X: Any, threads: int = 1) -> None:
        """Add each tree's weighted values, in order, to `raw` (outputs x rows)."""

        def add(nodes: np.ndarray, columns: Any, start: int, stop: int, offset: int) -> None:
            _add_trees(columns, start, stop, (nodes, *self._rest), raw, offset, *_scratch())

        if isinstance(X, Columns):
            parts = row_parts(X.shape[0], threads)
            thread_map(lambda r: add(self._nodes, X.array, r.start, r.stop, 0), parts, threads)
            return
        features, nodes = self._narrow
        cuts = self._cuts if X.shape[0] >= _FEWEST_ROWS_TO_BIN else None

        def add_block(block: np.ndarray, offset: int, n: int) -> None:
            if cuts:  # a sweep over bytes is several times quicker than one over floats
                numbers, block = block, np.empty((len(features), n + 64), np.uint8)
                cuts.assign(numbers, n, block, 0)
            add(nodes, block, 0, n, offset)

        for_each_block(X, features, threads, add_block)
