"""Applying trees to a matrix, for training and for prediction."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from gbbench.threads import row_parts, thread_map
from gbbench.trees.binned import BinnedTrees, binned_trees
from gbbench.trees.blocks import Columns, Routable, for_each_block
from gbbench.trees.linear import add_linear_trees
from gbbench.trees.routing import PackedTrees, add_trees, scratch, write_leaves
from gbbench.trees.tree import NODE, TERM, Tree

# Binning a batch first pays off when there are enough rows, and enough splits to sweep.
_FEWEST_ROWS_TO_BIN, _NODES_A_FEATURE_TO_BIN = 16, 32
_ROWS_TO_REPAY_CUTS = 4096  # in a first batch; a second shows that more will come


def _narrowed(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features in use, and nodes that name them by their place in that list."""
    features = np.unique(nodes["feature"][nodes["left"] > 0]).astype(np.intp)
    narrow = nodes.copy()
    narrow["feature"] = np.searchsorted(features, nodes["feature"])
    return features, narrow


def find_leaves(
    tree: Tree, X: Routable, threads: int = 1, out: np.ndarray | None = None
) -> np.ndarray:
    """The node at which each row ends."""
    leaves = np.empty(X.shape[0], np.uint32) if out is None else out

    def route(columns: np.ndarray, start: int, nodes: np.ndarray, target: np.ndarray) -> None:
        write_leaves(columns, start, nodes, tree.categories, target, *scratch())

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


def _joined(arrays: list[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    if len(arrays) == 1 and arrays[0].flags.carray:
        return arrays[0]
    # np.concatenate compares structured dtypes field by field, which is slow.
    return np.frombuffer(bytearray().join(cast("list[bytes]", arrays)), dtype)


def _packed_terms(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray]:
    """All the terms, and their places: see `add_linear_trees`."""
    each = [np.zeros(0, TERM) if tree.terms is None else tree.terms for tree in trees]
    sizes = np.array([terms.size for terms in each])
    places = np.column_stack([sizes.cumsum() - sizes, [terms.shape[-1] for terms in each]])
    return _joined([terms.ravel() for terms in each], TERM), places


class Forest:
    """Weighted trees, packed for prediction."""

    def __init__(self, trees: Sequence[Tree], weights: Sequence[float] | np.ndarray) -> None:
        layout, n_nodes, n_words, is_linear = [], 0, 0, False
        for tree in trees:
            layout.append((n_nodes, n_words, tree.output))
            n_nodes += len(tree.nodes)
            n_words += len(tree.categories)
            is_linear |= tree.terms is not None
        self._linear = _packed_terms(trees) if is_linear else None
        self._nodes = _joined([tree.nodes for tree in trees], NODE)
        self._is_used = False
        values = _joined([np.ascontiguousarray(tree.values, float) for tree in trees], float)
        self._packed: PackedTrees = (
            _joined([tree.categories for tree in trees], np.uint32),
            values.reshape(n_nodes, -1),
            np.array(layout, np.int64),
            np.array(weights, np.float64),
        )

    @cached_property
    def _narrow(self) -> tuple[np.ndarray, np.ndarray]:
        return _narrowed(self._nodes)

    @cached_property
    def _narrow_linear(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self._linear is None:
            return None
        terms, places = self._linear[0].copy(), self._linear[1]
        terms["feature"] = np.searchsorted(self._narrow[0], terms["feature"])
        return terms, places

    @cached_property
    def _binned(self) -> BinnedTrees | None:
        features, nodes = self._narrow
        enough = 0 < _NODES_A_FEATURE_TO_BIN * len(features) <= len(nodes)
        can_bin = enough and not self._linear
        return binned_trees(nodes, self._packed, len(features)) if can_bin else None

    def add_to(self, raw: np.ndarray, X: Routable, threads: int = 1) -> None:
        """Add each tree's weighted values, in order, to `raw` (outputs x rows)."""

        def add(nodes: np.ndarray, columns: np.ndarray, start: int, stop: int, offset: int) -> None:
            if linear := self._linear and (self._linear if by_columns else self._narrow_linear):
                trees = nodes, self._packed, *linear
                add_linear_trees(columns, start, stop, *trees, raw, offset, *scratch())
            else:
                add_trees(columns, start, stop, nodes, self._packed, raw, offset, *scratch())

        by_columns = isinstance(X, Columns)
        if isinstance(X, Columns):
            parts = row_parts(X.shape[0], threads)
            thread_map(lambda r: add(self._nodes, X.array, r.start, r.stop, 0), parts, threads)
            return
        features, nodes = self._narrow
        fewest, self._is_used = _FEWEST_ROWS_TO_BIN if self._is_used else _ROWS_TO_REPAY_CUTS, True
        if X.shape[0] >= fewest and self._binned:
            for_each_block(X, features, threads, partial(self._binned.add_to, raw, self._packed))
        else:
            for_each_block(X, features, threads, lambda block, at, n: add(nodes, block, 0, n, at))
