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
from typing import NamedTuple

import numpy as np

from gbbench.data.encoding.matrix import Matrix
from gbbench.jit import inlined, kernel, routine
from gbbench.jit.arrays import Array, Array2D, Record, uint8
from gbbench.jit.references import by_reference
from gbbench.threads import thread_map
from gbbench.trees.blocks import BLOCK_ROWS, InMemory, column_blocks, in_memory_parts
from gbbench.trees.linear import credit_terms
from gbbench.trees.routing import goes_right
from gbbench.trees.tree import Node, Tree

_GROUP_ROWS = 256  # that go down a tree together
_SCRATCH_CELLS = 1 << 22


class _Step(Record):
    node: int  # that it enters
    next_side: int  # how many of that node's children have been entered
    earlier: int  # the last step that split on the same feature, or 0
    share: float  # z, up to here


class _Path(NamedTuple):
    """The way from the root to the node in hand, by depth, for a group of rows."""

    steps: Array[_Step]
    products: Array[Array2D[float]]  # points x rows
    sums: Array[Array2D[float]]  # of the leaves below
    follows: Array2D[int]  # o, up to here
    sides: Array2D[int]  # that the rows take


def contributions(
    trees: Sequence[Tree], weights: Sequence[float] | np.ndarray, X: Matrix, threads: int = 1
) -> np.ndarray:
    """Rows x outputs x (features + 1). The last column is the trees' cover-weighted mean.

    A linear leaf's constant is shared out as any leaf's, and each term goes to its own feature.
    """
    n_rows, n_features = X.shape
    n_outputs = max(tree.output + tree.values.shape[1] for tree in trees)
    result = np.empty((n_rows, n_outputs, n_features + 1))
    means, depths = np.zeros(n_outputs), []
    for tree, weight in zip(trees, weights, strict=True):
        scratch = np.zeros(len(tree.nodes), np.int64), np.ones(len(tree.nodes))
        depths.append(_add_mean(tree.nodes, tree.values, weight, means[tree.output :], *scratch))
    result[:, :, -1] = means
    rules = [_quadrature(min(depth, n_features)) for depth in depths]

    def explain(part: InMemory, target: np.ndarray, rows: slice) -> None:
        path = _path(max(depths), max(rule.shape[1] for rule in rules), rows)
        for start, n, columns in column_blocks(part, rows, np.arange(n_features)):
            found = np.zeros((n_outputs, *columns.shape))
            for tree, weight, rule in zip(trees, weights, rules, strict=True):
                arrays = tree.nodes, tree.categories, tree.values
                _explain(columns, n, *arrays, weight, rule, found[tree.output :], path)
            target[start : start + n, :, :-1] = found[:, :, :n].transpose(2, 0, 1)

    for offset, part in in_memory_parts(X):
        size = part.shape[0]
        step = min(BLOCK_ROWS, max(_GROUP_ROWS, -(-size // threads)))
        chunks = [slice(at, min(at + step, size)) for at in range(0, size, step)]
        thread_map(partial(explain, part, result[offset:]), chunks, threads)
    if any(tree.terms is not None for tree in trees):
        credit_terms(trees, weights, X, threads, result)
    return result


@cache
def _quadrature(n_factors: int) -> np.ndarray:
    """Points and weights on [0, 1] that are exact for polynomials of degree n_factors - 1."""
    points, weights = np.polynomial.legendre.leggauss(max(1, -(-n_factors // 2)))
    return np.array([(points + 1) / 2, weights / 2])


def _path(depth: int, n_points: int, rows: slice) -> _Path:
    steps = depth + 1
    group = max(1, min(_GROUP_ROWS, rows.stop - rows.start, _SCRATCH_CELLS // (steps * n_points)))
    products, sums = np.ones((2, steps, n_points, group))
    follows, sides = np.ones((2, steps, group), np.uint8)
    return _Path(np.zeros(steps, _Step.dtype), products, sums, follows, sides)


@inlined
def _cover_share(nodes: Array[Node], parent: int, child: int) -> float:
    return nodes[child].cover / nodes[parent].cover if nodes[parent].cover > 0 else 0.5


@kernel
def _add_mean(
    nodes: Array[Node],
    values: Array2D[float],
    weight: float,
    means: Array[float],
    depths: Array[int],
    shares: Array[float],
) -> int:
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
    columns: Array2D[float],
    n_rows: int,
    nodes: Array[Node],
    categories: Array[int],
    values: Array2D[float],
    weight: float,
    rule: Array2D[float],
    found: Array[Array2D[float]],
    scratch: _Path,
) -> None:
    """Walk the tree depth first for each output and each group of rows."""
    path, steps, group = by_reference(scratch), scratch.steps, scratch.follows.shape[1]
    for first in range(0, n_rows if nodes[0].left else 0, group):
        n = min(group, n_rows - first)
        for k in range(values.shape[1]):
            depth, steps[0].node, steps[0].next_side, steps[0].share = 0, 0, 0, 1.0
            while depth or steps[0].next_side < 2:
                step = steps[depth]
                node = nodes[step.node]
                if node.left and step.next_side < 2:
                    if step.next_side == 0:
                        column, sides = columns[node.feature][first:], path.sides[depth]
                        for i in range(n):
                            sides[i] = goes_right(node, categories, column[i])
                    depth += 1
                    _step_down(nodes, path, depth, rule, n)
                    continue
                target = found[k][nodes[steps[depth - 1].node].feature][first : first + n]
                below = path.sums[depth] if node.left else path.products[depth]
                scale = 1.0 if node.left else weight * values[step.node, k]
                _step_up(path, depth, rule, below, scale, target)
                depth -= 1


@routine
def _step_down(nodes: Array[Node], path: _Path, depth: int, rule: Array2D[float], n: int) -> None:
    """Enter the next child, and replace its feature's factor in the product."""
    steps, products, follows, sides = path.steps, path.products, path.follows, path.sides[depth - 1]
    parent, step = steps[depth - 1], steps[depth]
    side = uint8(parent.next_side)
    step.node, step.next_side = nodes[parent.node].left + parent.next_side, 0
    parent.next_side += 1
    earlier = depth - 1
    while earlier and nodes[steps[earlier - 1].node].feature != nodes[parent.node].feature:
        earlier -= 1
    share = _cover_share(nodes, parent.node, step.node)
    step.earlier, step.share = earlier, share * steps[earlier].share

    now, before = follows[depth], follows[earlier]
    for i in range(n):
        now[i] = before[i] & (sides[i] == side)
    for point in range(rule.shape[1]):
        t = rule[0, point]
        old_factor = steps[earlier].share * (1 - t) + t
        if_leaving = step.share * (1 - t) / old_factor
        if_following = if_leaving + t / old_factor
        above, below = products[depth - 1][point], products[depth][point]
        for i in range(n):
            if_not = if_leaving if before[i] else share
            below[i] = above[i] * (if_following if now[i] else if_not)


@routine
def _step_up(
    path: _Path,
    depth: int,
    rule: Array2D[float],
    below: Array2D[float],
    scale: float,
    out: Array[float],
) -> None:
    """Credit the edge's feature for the leaves below, less what its earlier edge will credit."""
    step, above = path.steps[depth], path.sums[depth - 1]
    share, old_share = step.share, path.steps[step.earlier].share
    now, before = path.follows[depth], path.follows[step.earlier]
    is_second_child = path.steps[depth - 1].next_side == 2
    for point in range(rule.shape[1]):
        t, weight = rule[0, point], rule[1, point]
        old_credit = (1 - old_share) / (old_share * (1 - t) + t)
        if_following = weight * ((1 - share) / (share * (1 - t) + t) - old_credit)
        if_leaving = weight * (-1 / (1 - t) - old_credit)
        leaves, total = below[point], above[point]
        for i in range(len(out)):
            mass = scale * leaves[i]
            if_not = if_leaving if before[i] else 0.0
            out[i] += mass * (if_following if now[i] else if_not)
            total[i] = total[i] + mass if is_second_child else mass
