"""Trees and linear members as ONNX operators. Each gives rows x outputs."""

from collections.abc import Iterable, Iterator

import numpy as np

from gbbench.model.export.onnx.graph import Graph, Tensor
from gbbench.model.linear import owners
from gbbench.trees.tree import TERM, Tree

_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's modes
_TREES_A_GROUP = 32  # whose terms are held for all rows at once


def tree_sums(graph: Graph, X: Tensor, trees: Iterable[Tree], n_outputs: int) -> Tensor:
    """TreeEnsemble lists splits and leaves apart. Its true branch is our left, or a set's side."""
    splits, leaves, roots, members = [], [], [], []
    n_splits = n_leaves = 0
    for tree in trees:
        is_leaf = tree.nodes["left"] == 0
        place = np.where(
            is_leaf, n_leaves - 1 + is_leaf.cumsum(), n_splits - 1 + (~is_leaf).cumsum()
        )
        inner = np.flatnonzero(~is_leaf)
        if not len(inner):  # a lone leaf is written as a split whose branches meet
            nodes, true, false = np.zeros(1, tree.nodes.dtype), [0], [0]
        else:
            nodes = tree.nodes[inner]
            goes_right = (nodes["set_size"] != 0) & nodes["missing_left"]
            true, false = nodes["left"] + goes_right, nodes["left"] + ~goes_right
        is_set = nodes["set_size"] != 0
        for node in inner[is_set[: len(inner)]]:
            members += [*tree.levels_in_set(node).tolist(), np.nan]
        splits.append(
            {
                "nodes_featureids": nodes["feature"],
                "nodes_splits": np.where(is_set, 0.0, nodes["threshold"]),
                "nodes_modes": np.where(is_set, _MEMBER, _AT_MOST).astype(np.uint8),
                "nodes_missing_value_tracks_true": (nodes["missing_left"] & ~is_set).astype(int),
                "nodes_truenodeids": place[true],
                "nodes_trueleafs": is_leaf[true].astype(int),
                "nodes_falsenodeids": place[false],
                "nodes_falseleafs": is_leaf[false].astype(int),
            }
        )
        weights = tree.values[is_leaf, 0]
        leaves.append(
            {"leaf_weights": weights, "leaf_targetids": np.full(len(weights), tree.output)}
        )
        roots.append(n_splits)
        n_splits, n_leaves = n_splits + len(nodes), n_leaves + len(weights)
    arrays = {
        name: np.concatenate([part[name] for part in parts])
        for parts in (splits, leaves)
        for name in parts[0]
    }
    attributes = {name: a.tolist() if a.dtype.kind == "i" else a for name, a in arrays.items()}
    if members:
        attributes["membership_values"] = np.array(members)
    return graph("TreeEnsemble", X, n_targets=n_outputs, tree_roots=roots, **attributes)


def term_sums(graph: Graph, X: Tensor, trees: list[Tree], n_outputs: int) -> Iterator[Tensor]:
    """What linear leaves add. Trees find each row's leaves, by which the terms are looked up."""
    linear = [(tree, tree.terms[:, 0]) for tree in trees if tree.terms is not None]
    for start in range(0, len(linear), _TREES_A_GROUP):
        group = linear[start : start + _TREES_A_GROUP]
        ends, width = np.cumsum([len(own) for _, own in group]), max(t.shape[1] for _, t in group)
        terms, finders = np.zeros((ends[-1], width), TERM), []
        for at, (tree, own) in enumerate(group):
            places = np.arange(ends[at] - len(own), ends[at])
            terms[places, : own.shape[1]] = own
            finders.append(Tree(tree.nodes, tree.categories, places[:, None].astype(float), at))
        leaves = graph.cast(tree_sums(graph, X, finders, len(group)), np.int64)
        feature, centre, low, high, slope = (
            graph("Flatten", graph("Gather", terms[name], leaves))
            for name in ("feature", "centre", "low", "high", "slope")
        )
        values = graph.filled(graph("GatherElements", X, feature, axis=1), centre)
        added = graph("Mul", graph("Sub", graph.clipped(values, low, high), centre), slope)
        outputs = np.repeat([tree.output for tree, _ in group], width)
        yield graph("MatMul", added, (outputs[:, None] == np.arange(n_outputs)).astype(float))


def linear_sums(
    graph: Graph, X: Tensor, n_levels: np.ndarray, means: np.ndarray, coefficients: np.ndarray
) -> Tensor:
    """As `add_linear`: a missing number is its mean, and a level's coefficient is looked up."""
    slopes, features = coefficients[:, :-1].T, owners(n_levels)
    by_number = np.zeros((len(n_levels), len(coefficients)))
    by_number[n_levels == 0] = slopes[n_levels[features] == 0]
    total = graph("Add", graph("MatMul", graph.filled(X, means), by_number), coefficients[:, -1])
    for feature in np.flatnonzero(n_levels):
        table = np.pad(slopes[features == feature], [(0, 1), (0, 0)])  # the last is for missing
        codes = graph.cast(graph.filled(graph.columns(X, feature), -1.0), np.int64)
        total = graph("Add", total, graph("Gather", table, codes))
    return total
