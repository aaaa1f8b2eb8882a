"""What the terms of linear leaves add to a tree's values."""

from collections.abc import Sequence

import numpy as np

from gbbench.data.encoding.matrix import Matrix
from gbbench.jit import inlined, kernel
from gbbench.jit.arrays import Array, Array2D, Pointer, float64, int64
from gbbench.jit.intrinsics import flat, on_a_line
from gbbench.trees.blocks import BLOCK_ROWS, for_each_block
from gbbench.trees.routing import PackedTrees, RowBlock, add_values, descend, scratch, write_leaves
from gbbench.trees.tree import Node, Term, Tree


@inlined
def deviation(x: float, low: float, high: float, centre: float) -> float:
    """Beyond the leaf's training range a term stays level, and a missing value adds nothing."""
    x = x if x == x else centre
    x = x if x > low else low
    return (x if x < high else high) - centre


@inlined
def _added(term: Term, x: float) -> float:
    return term.slope * deviation(float64(x), term.low, term.high, term.centre)


def reach(terms: np.ndarray) -> np.ndarray:
    """The most that the terms along the last axis can add or take away."""
    spans = np.maximum(terms["high"] - terms["centre"], terms["centre"] - terms["low"])
    return (np.abs(terms["slope"]) * spans).sum(axis=-1)


@kernel
def add_linear_trees(
    columns: Array2D[float],
    start: int,
    stop: int,
    nodes: Array[Node],
    trees: PackedTrees,
    terms: Array[Term],
    places: Array2D[int],
    raw: Array2D[float],
    offset: int,
    near: Array[int],
    words: Array[int],
) -> None:
    """As `routing.add_trees`. `places` holds each tree's first term, and how many a value has."""
    (categories, values, layout, weights), stride = trees, columns.shape[1]
    leaves, walkers, n_outputs = flat(words, 0), flat(words, BLOCK_ROWS), values.shape[1]
    for first in range(start, stop, BLOCK_ROWS):
        n, cells = min(BLOCK_ROWS, stop - first), flat(columns, first)
        block = RowBlock(cells, stride, n, on_a_line(near), walkers)
        for t in range(len(weights)):
            descend(block, nodes[layout[t, 0] :], flat(categories, layout[t, 1]), leaves)
            add_values(trees, t, leaves, n, raw, offset + first)
            width = places[t, 1]
            for k in range(n_outputs if width else 0):
                total = flat(raw, (layout[t, 2] + k) * raw.shape[1] + offset + first)
                for i in range(n):
                    at = places[t, 0] + (leaves[i] * n_outputs + k) * width
                    total[i] += weights[t] * _sum(terms, at, width, flat(cells, i), stride)


@inlined
def _sum(terms: Array[Term], first: int, width: int, row: Pointer[float], stride: int) -> float:
    total = 0.0
    for at in range(np.uint64(first), np.uint64(first + width)):
        total += _added(terms[at], row[int64(terms[at].feature) * stride])
    return total


def credit_terms(
    trees: Sequence[Tree],
    weights: Sequence[float] | np.ndarray,
    X: Matrix,
    threads: int,
    contributions: np.ndarray,
) -> None:
    """Add each term of a row's leaves to its feature, in rows x outputs x features."""

    def credit(columns: np.ndarray, at: int, n: int) -> None:
        leaves, room = np.empty(n, np.uint32), scratch()
        for tree, weight in zip(trees, weights, strict=True):
            if tree.terms is not None:
                write_leaves(columns, 0, tree.nodes, tree.categories, leaves, *room)
                _credit(columns, leaves, tree.terms, weight, tree.output, contributions[at:])

    for_each_block(X, np.arange(X.shape[1]), threads, credit)


@kernel
def _credit(
    columns: Array2D[float],
    leaves: Array[int],
    terms: Array[Array2D[Term]],
    weight: float,
    output: int,
    found: Array[Array2D[float]],
) -> None:
    for i in range(len(leaves)):
        own = terms[leaves[i]]
        for k in range(len(own)):
            for term in own[k]:
                added = weight * _added(term, columns[term.feature, i])
                found[i][output + k, term.feature] += added
