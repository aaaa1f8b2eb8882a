"""CART trees on weighted rows, as forests and AdaBoost grow them."""

import numpy as np

from gbbench.criteria.base import SQUARES
from gbbench.engine.growing.tree_grower import TreeTarget
from gbbench.engine.tree_setup import TreeSetup, are_close
from gbbench.errors import InputError
from gbbench.trees.tree import Tree


class DecisionTrees:
    def __init__(self, setup: TreeSetup, y: np.ndarray, n_classes: int) -> None:
        self._setup, self._y, self._n_classes = setup, y, n_classes
        self._labels = y.astype(np.uint16) if n_classes > 2 else None
        # By the number of values in a leaf.
        self._growers = {n: setup.growers(n, setup.threads, True) for n in (1, n_classes)}

    def grow(self, weight: np.ndarray, y: np.ndarray | None, key: int) -> tuple[Tree, np.ndarray]:
        setup, criterion, n_rows = self._setup, self._setup.criterion, len(self._y)
        if np.shape(weight) != (n_rows,) or not (weight.min() >= 0 and weight.any()):
            raise InputError("A tree needs one weight a row: none negative, and not all zero.")
        labels = self._labels if y is None else None
        if criterion.for_classes and not (y is None and self._n_classes):
            raise InputError(f"The criterion {criterion.label} needs class labels.")
        if labels is not None and setup.constraints.monotone:
            raise InputError("monotone_constraints has no meaning for shares of several classes.")
        width = 1 if labels is None else self._n_classes
        sums = weight * (self._y if y is None else y) if labels is None else weight
        pairs, scale, sampled = np.empty((n_rows, 2)), None, weight > 0
        pairs[:, 0], pairs[:, 1] = -sums, weight
        # Histograms pay off when every node looks at every feature.
        every_feature = setup.settings.colsample_bynode == 1 and criterion.code == SQUARES
        outputs, is_symmetric = labels, setup.settings.grow_policy == "symmetric"
        if is_symmetric and labels is not None:  # histograms need a plane for each class
            pairs, outputs = np.tile(pairs, (width, 1)), None
            pairs[:, 0] *= (labels == np.arange(width)[:, None]).ravel()
        if is_symmetric or (every_feature and labels is None and are_close(weight[sampled])):
            if labels is None and criterion.code == SQUARES:
                pairs[:, 0] += weight * (sums.sum() / weight.sum())  # a shift changes no gain
            scale = np.abs(pairs[:, 0]).sum(), weight.sum()
        penalties, room = (float(setup.settings.reg_lambda), 0.0, 0.0), np.empty(n_rows, np.uint32)
        rows = None if sampled.all() else sampled
        target = TreeTarget(pairs, penalties, scale, 0, outputs, rows, room)
        tree, leaves = self._growers[width].grow(target, key)

        leaves, size = leaves.astype(np.intp), len(tree.nodes)
        cells = leaves if labels is None else leaves * width + labels
        totals = np.bincount(cells, sums, size * width).reshape(size, width)
        covers = np.bincount(leaves, weight, size)[:, None]
        tree.values = np.divide(totals, covers, out=np.zeros_like(totals), where=covers > 0)
        if criterion.defines("leaf_value"):
            used = covers[:, 0] > 0
            tree.values[used] = criterion.leaf_value(-totals[used], covers[used])
        if is_symmetric:  # a leaf with no rows takes its nearest ancestor's mean
            tree.values = tree.node_means(tree.values)
            for parents in tree.levels():
                for children in tree.nodes["left"][parents] + np.arange(2)[:, None]:
                    empty = tree.nodes["cover"][children] == 0
                    tree.values[children[empty]] = tree.values[parents[empty]]
        if restore_order := setup.constraints.ordering(tree):
            tree.values = restore_order(tree.values[:, 0])[:, None]
        return tree, leaves
