"""Applying trees to a matrix, for training and for prediction."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from gbbench.jit.intrinsics import LINE
from gbbench.threads import row_parts, thread_map
from gbbench.trees.bins import Cuts
from gbbench.trees.blocks import BLOCK_ROWS, Columns, Routable, aligned, for_each_block
from gbbench.trees.routing import PackedTrees, add_trees, scratch, write_leaves
from gbbench.trees.tree import NODE, Tree

# Binning a batch first pays off when there are enough rows, and enough splits to sweep.
_FEWEST_ROWS_TO_BIN, _SPLITS_A_FEATURE_TO_BIN = 256, 64
_ROWS_TO_REPAY_CUTS = 4096  # in all batches so far


def _narrowed(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features in use, and nodes that name them by their place in that list."""
    features = np.flatnonzero(np.bincount(nodes["feature"][nodes["left"] > 0]))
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
        self._rows_seen = 0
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
    def _cuts(self) -> Cuts | None:
        features, nodes = self._narrow
        return _own_cuts(nodes, len(features)) if len(features) else None

    def add_to(self, raw: np.ndarray, X: Routable, threads: int = 1) -> None:
        """Add each tree's weighted values, in order, to `raw` (outputs x rows)."""

        def add(nodes: np.ndarray, columns: np.ndarray, start: int, stop: int, offset: int) -> None:
            add_trees(columns, start, stop, nodes, self._packed, raw, offset, *scratch())

        if isinstance(X, Columns):
            parts = row_parts(X.shape[0], threads)
            thread_map(lambda r: add(self._nodes, X.array, r.start, r.stop, 0), parts, threads)
            return
        features, nodes = self._narrow
        self._rows_seen += X.shape[0]
        worthwhile = X.shape[0] >= _FEWEST_ROWS_TO_BIN and self._rows_seen >= _ROWS_TO_REPAY_CUTS
        cuts = self._cuts if worthwhile else None

        def add_block(block: np.ndarray, offset: int, n: int) -> None:
            if cuts:  # a sweep over bytes is several times quicker than one over floats
                numbers, block = block, aligned((len(features), BLOCK_ROWS + LINE), np.uint8)
                cuts.assign(numbers, n, block, 0)
            add(nodes, block, 0, n, offset)

        for_each_block(X, features, threads, add_block)
