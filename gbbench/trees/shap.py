"""Exact path-dependent SHAP values, in time linear in the nodes.

For a feature on the path to a leaf, let z be the share of cover that follows the path at that
feature's splits, and o be 1 if the row does so too. With a(t) = z(1 - t) + ot, the leaf gives the
feature the Shapley value

    value · ∫₀¹ (o - z) / a(t) · Π a(t) dt,    the product over all features on the path.

The integrand is a polynomial, so Gauss-Legendre quadrature is exact. At each point t the product is
passed down the tree and summed back up, and each edge takes its part on the way. All factors are
positive, so deep trees lose no precision. The inner loops run over rows, and are vectorised.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from gbbench.jit import inlined, kernel, routine
from gbbench.threads import thread_map
from gbbench.trees.blocks import BLOCK_ROWS, column_blocks, in_memory_parts
from gbbench.trees.routing import goes_right
from gbbench.trees.tree import Tree, record

# A step on the path from the root: `earlier` is the last step that split on the same feature, or 0.
_STEP = record(node=np.int64, next_side=np.int64, earlier=np.int64, share=np.float64)
_LANES = 256
_SCRATCH_CELLS = 1 << 22


def contributions(
    trees: Sequence[Tree], weights: Sequence[float] | np.ndarray, X: Any, threads: int = 1
) -> np.ndarray:
    """Rows x outputs x (features + 1). The last column is the trees' cover-weighted mean."""
    n_rows, n_features = X.shape
    n_outputs = max(tree.output + tree.values.shape[1] for tree in trees)
    result = np.empty((n_rows, n_outputs, n_features + 1))
    means, depths = np.zeros(n_outputs), []
    for tree, weight in zip(trees, weights, strict=True):
        scratch = np.zeros(len(tree.nodes), np.int64), np.ones(len(tree.nodes))
        depths.append(_survey(tree.nodes, tree.values, weight, means[tree.output :], *scratch))
    result[:, :, -1] = means
    rules = [_quadrature(min(depth, n_features)) for depth in depths]

    def explain(part: Any, target: np.ndarray, rows: slice) -> None:
        scratch = _scratch(max(depths), max(rule.shape[1] for rule in rules), rows)
        for start, n, columns in column_blocks(part, rows, np.arange(n_features)):
            found = np.zeros((n_outputs, *columns.shape))
            for tree, weight, rule in zip(trees, weights, rules, strict=True):
                arrays = tree.nodes, tree.categories, tree.values
                _explain(columns, n, *arrays, weight, rule, found[tree.output :], *scratch)
            target[start : start + n, :, :-1] = found[:, :, :n].transpose(2, 0, 1)

    for offset, part in in_memory_parts(X):
        size = part.shape[0]
        step = min(BLOCK_ROWS, max(_LANES, -(-size // threads)))
        chunks = [slice(at, min(at + step, size)) for at in range(0, size, step)]
        thread_map(partial(explain, part, result[offset:]), chunks, threads)
    return result


@cache
def _quadrature(n_factors: int) -> np.ndarray:
    """Points and weights on [0, 1] that are exact for polynomials of degree n_factors - 1."""
    points, weights = np.polynomial.legendre.leggauss(max(1, -(-n_factors // 2)))
    return np.array([(points + 1) / 2, weights / 2])


def _scratch(depth: int, n_points: int, rows: slice) -> tuple[np.ndarray, ...]:
    steps = depth + 1
    lanes = max(1, min(_LANES, rows.stop - rows.start, _SCRATCH_CELLS // (steps * n_points)))
    products, sums = np.ones((2, steps, n_points, lanes))
    follows, sides = np.ones((2, steps, lanes), np.uint8)
    return np.zeros(steps, _STEP), products, sums, follows, sides


@inlined
def _cover_share(nodes: Any, parent: Any, child: Any) -> Any:
    return nodes[child].cover / nodes[parent].cover if nodes[parent].cover > 0 else 0.5


@kernel
def _survey(nodes: Any, values: Any, weight: float, means: Any, depths: Any, shares: Any) -> int:
    """Add the tree's mean to `means`, and return its depth."""
    deepest = 0
    for index in range(len(nodes)):
        left = nodes[index].left
        deepest = max(deepest, depths[index])
        if left:
            for child in range(left, left + 2):
                depths[child] = depths[index] + 1
                shares[child] = shares[index] * _cover_share(nodes, index, child)
        else:
            for k in range(values.shape[1]):
                means[k] += weight * shares[index] * values[index, k]
    return deepest


@kernel
def _explain(
    columns: Any,
    n_rows: int,
    nodes: Any,
    categories: Any,
    values: Any,
    weight: float,
    rule: Any,
    found: Any,
    path: Any,
    products: Any,
    sums: Any,
    follows: Any,
    sides: Any,
) -> None:
    """Walk the tree depth first for each output and each group of rows."""
    lanes = follows.shape[1]
    for first in range(0, n_rows if nodes[0].left else 0, lanes):
        n = min(lanes, n_rows - first)
        for k in range(values.shape[1]):
            depth, path[0].node, path[0].next_side, path[0].share = 0, 0, 0, 1.0
            while depth or path[0].next_side < 2:
                step = path[depth]
                node = nodes[step.node]
                if node.left and step.next_side < 2:
                    if step.next_side == 0:
                        _decide(node, categories, columns[node.feature, first:], sides[depth], n)
                    depth += 1
                    _step_down(nodes, path, depth, rule, products, follows, sides[depth - 1], n)
                    continue
                target = found[k, nodes[path[depth - 1].node].feature, first:]
                below = sums[depth] if node.left else products[depth]
                scale = 1.0 if node.left else weight * values[step.node, k]
                _step_up(path, depth, rule, below, scale, sums[depth - 1], follows, target, n)
                depth -= 1


@routine
def _decide(node: Any, categories: Any, column: Any, sides: Any, n: Any) -> None:
    for i in range(n):
        sides[i] = goes_right(node, categories, column[i])


@routine
def _step_down(
    nodes: Any, path: Any, depth: Any, rule: Any, products: Any, follows: Any, sides: Any, n: Any
) -> None:
    """Enter the next child, and replace its feature's factor in the product."""
    parent, step = path[depth - 1], path[depth]
    side = np.uint8(parent.next_side)
    step.node, step.next_side = nodes[parent.node].left + parent.next_side, 0
    parent.next_side += 1
    earlier = depth - 1
    while earlier and nodes[path[earlier - 1].node].feature != nodes[parent.node].feature:
        earlier -= 1
    share = _cover_share(nodes, parent.node, step.node)
    step.earlier, step.share = earlier, share * path[earlier].share

    now, before = follows[depth], follows[earlier]
    for i in range(n):
        now[i] = before[i] & (sides[i] == side)
    for point in range(rule.shape[1]):
        t = rule[0, point]
        old_factor = path[earlier].share * (1 - t) + t
        if_leaving = step.share * (1 - t) / old_factor
        if_following = if_leaving + t / old_factor
        above, below = products[depth - 1, point], products[depth, point]
        for i in range(n):
            if_not = if_leaving if before[i] else share
            below[i] = above[i] * (if_following if now[i] else if_not)


@routine
def _step_up(
    path: Any,
    depth: Any,
    rule: Any,
    below: Any,
    scale: Any,
    above: Any,
    follows: Any,
    target: Any,
    n: Any,
) -> None:
    """Credit the edge's feature for the leaves below, less what its earlier edge will credit."""
    step = path[depth]
    share, old_share = step.share, path[step.earlier].share
    now, before = follows[depth], follows[step.earlier]
    is_second_child = path[depth - 1].next_side == 2
    for point in range(rule.shape[1]):
        t, weight = rule[0, point], rule[1, point]
        old_credit = (1 - old_share) / (old_share * (1 - t) + t)
        if_following = weight * ((1 - share) / (share * (1 - t) + t) - old_credit)
        if_leaving = weight * (-1 / (1 - t) - old_credit)
        leaves, total = below[point], above[point]
        for i in range(n):
            mass = scale * leaves[i]
            if_not = if_leaving if before[i] else 0.0
            target[i] += mass * (if_following if now[i] else if_not)
            total[i] = total[i] + mass if is_second_child else mass
