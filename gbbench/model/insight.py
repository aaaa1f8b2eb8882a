"""What a model has learned: importances, contributions and its nodes as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError, unknown
from gbbench.model.ensemble import Model
from gbbench.model.linear import linear_contributions, owners
from gbbench.trees.tree import Tree

if TYPE_CHECKING:
    import polars as pl


def importance(model: Model, kind: str) -> np.ndarray:
    """Each feature's total gain or cover, weighted as its trees are, or its number of splits.

    A linear member's gain is the size of its coefficients. An extra column's amount is divided
    among the features that it reads.
    """
    if kind not in ("gain", "cover", "count"):
        raise unknown("kind of importance", kind, ("gain", "cover", "count"))
    members, n_levels = model.members, model.columns.n_levels
    totals = np.zeros(len(n_levels))
    for tree, weight in zip(members.trees, members.tree_weights, strict=True):
        splits = tree.nodes[tree.nodes["left"] > 0]
        np.add.at(totals, splits["feature"], 1.0 if kind == "count" else weight * splits[kind])
    if members.coefficients is not None:
        if kind != "gain":
            raise InputError(f"A linear model has no splits, so no importance by {kind}.")
        sizes = np.abs(members.coefficients[:, :-1]).sum(axis=0)
        totals += np.bincount(owners(n_levels), sizes)
    return model.encoding.by_feature(totals) if model.encoding else totals


def contributions(model: Model, X: Any, margin: np.ndarray | None, threads: int) -> np.ndarray:
    """SHAP values on the raw scale: rows x [outputs x] (features + 1), with the bias last."""
    from gbbench.trees.shap import contributions as tree_contributions

    if model.combine == "median":
        raise InputError("A weighted median is not additive, so it has no SHAP values.")
    members, parts = model.members, []
    if members.trees:
        parts.append(tree_contributions(members.trees, members.tree_weights, X, threads))
    if members.coefficients is not None:
        parts.append(
            linear_contributions(X, model.columns.n_levels, model.means, members.coefficients)
        )
    values = sum(parts[1:], parts[0])
    values /= model.divisor
    values[:, :, -1] += model.baseline(X.shape[0], margin).T
    if model.encoding:
        values = np.dstack([model.encoding.by_feature(values[:, :, :-1]), values[:, :, -1]])
    return values[:, 0] if len(model.start) == 1 else values


def node_table(model: Model) -> "pl.DataFrame":
    import polars as pl

    trees = [(at, tree) for at, round_ in enumerate(model.rounds) for tree in round_.trees]
    if not trees:
        raise InputError("A linear model has no trees; its coefficients are in coef_.")
    schema, sizes = model.columns, [len(tree.nodes) for _, tree in trees]
    nodes = np.concatenate([tree.nodes for _, tree in trees])
    values = np.concatenate([tree.node_means(tree.values) for _, tree in trees])
    names = pl.Series(schema.names or [f"x{f}" for f in range(schema.n_features)])
    going_left = [levels for _, tree in trees for levels in _levels_going_left(schema, tree)]
    table = pl.DataFrame(
        {
            "tree": np.repeat(np.arange(len(trees)), sizes),
            "round": np.repeat([at for at, _ in trees], sizes),
            "output": np.repeat([tree.output for _, tree in trees], sizes),
            "node": np.concatenate([np.arange(size) for size in sizes]),
            "depth": np.concatenate([tree.depths() for _, tree in trees]),
            "feature": names.gather(nodes["feature"].copy()),
            "threshold": nodes["threshold"].copy(),
            "categories": pl.Series(going_left, dtype=pl.List(pl.String)),
            "missing_left": nodes["missing_left"].copy(),
            "left": nodes["left"].copy(),
            "right": nodes["left"] + 1,
            "gain": nodes["gain"].copy(),
            "cover": nodes["cover"].copy(),
            "value": values[:, 0] if values.shape[1] == 1 else pl.Series(values).arr.to_list(),
        }
    )
    if any(tree.terms is not None for _, tree in trees):
        table = table.with_columns(terms=_terms([tree for _, tree in trees], names))
    inner = pl.col("left") > 0
    return table.with_columns(
        pl.when(inner).then(pl.col("feature", "missing_left", "left", "right", "gain")),
        pl.when(inner & pl.col("categories").is_null()).then("threshold"),
    )


def _terms(trees: list[Tree], names: "pl.Series") -> "pl.Series":
    """For each node, a list of what a linear leaf adds to its value."""
    import polars as pl

    found, places, first = [], [], 0
    for tree in trees:
        if tree.terms is not None:
            node, k, _ = at = np.nonzero(tree.terms["slope"])
            found.append(tree.terms[at])
            places.append(np.column_stack([first + node, tree.output + k]))
        first += len(tree.nodes)
    terms, (node, output) = np.concatenate(found), np.concatenate(places).T
    fields = {name: terms[name].copy() for name in terms.dtype.names or ()}
    table = pl.DataFrame({"output": output, **fields, "feature": names.gather(fields["feature"])})
    lists = pl.DataFrame({"node": node, "terms": table.to_struct()}).group_by("node").agg("terms")
    every = pl.DataFrame({"node": np.arange(first)})
    return every.join(lists, "node", "left", maintain_order="left")["terms"]


def _levels_going_left(schema: Schema, tree: Tree) -> list[list[str] | None]:
    lists: list[list[str] | None] = [None] * len(tree.nodes)
    for index in np.flatnonzero(tree.nodes["set_size"]).tolist():
        node = tree.nodes[index]
        levels = np.array(schema.feature(int(node.feature)).levels, object)
        in_set = np.isin(np.arange(len(levels)), tree.levels_in_set(index))
        lists[index] = levels[in_set != node.missing_left].tolist()
    for index in np.flatnonzero(tree.nodes["left"]).tolist() if schema.typed else ():
        node = tree.nodes[index]
        if (feature := schema.feature(int(node.feature))).kind == "ordinal":
            lists[index] = [
                level for rank, level in enumerate(feature.levels) if rank <= node.threshold
            ]
    return lists
