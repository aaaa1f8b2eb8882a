"""Linear leaves (Shi, Li and Li 2019): a ridge regression on the numbers that a leaf's path tests.

Features are centred in the leaf, so its constant is the usual step and the slopes are fitted apart.
"""

import math
from collections.abc import Sequence

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.engine.objective.base import Leaves, Objective
from gbbench.engine.objective.leaf_values import take_steps
from gbbench.engine.row_samples import Sample
from gbbench.engine.tree_setup import TreeSetup
from gbbench.errors import InputError
from gbbench.jit import inlined, kernel, routine
from gbbench.jit.arrays import Array, Array2D, Pointer, float64, int64
from gbbench.jit.intrinsics import add_unordered, flat, prefetch
from gbbench.jit.simd import WIDTH, largest, load, repeat, store, where
from gbbench.losses.base import read_only
from gbbench.threads import thread_map
from gbbench.trees.linear import deviation, reach
from gbbench.trees.tree import TERM, Node, Term, Tree

MOST_TERMS = 12  # in a leaf: those tested last
_SKIPPED, _NUMBER, _ORDERED = range(3)  # what a feature is to a leaf
_LEAST_RIDGE = 1e-3  # of a feature's own sum of squares, so that near copies of it stay tame
_LARGEST = 1e100  # a value beyond it is taken to the end of the others' range
_ROWS_TO_SHARE = 20_000
_RUN = 64  # rows that are gathered together, while the next are fetched


class LinearLeaves:
    def __init__(self, setup: TreeSetup, X: Matrix) -> None:
        if isinstance(X, Stream):
            raise InputError("Linear leaves need all rows in memory; constant ones take a stream.")
        self._X = read_only(X) if isinstance(X, np.ndarray) else X.data
        self._entries = (None, None) if isinstance(X, np.ndarray) else (X.indptr, X.indices)
        self._settings, features = setup.settings, setup.constraints.features
        self._threads = setup.threads if X.shape[0] >= _ROWS_TO_SHARE else 1
        self._kinds = np.where(setup.schema.n_levels > 0, _SKIPPED, _NUMBER)
        self._kinds[features["position"][features["direction"] != 0]] = _ORDERED

    def take_steps(
        self,
        objective: Objective,
        raw: np.ndarray,
        trees: Sequence[Tree],
        leaves: Sequence[Leaves],
        rate: float,
        sample: Sample,
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """As for constant leaves, and with each tree's terms, nodes x width, added as well."""
        moves, slope_rate = np.zeros_like(raw), rate * objective.damping
        terms = [
            self._fit(objective, tree, own, slope_rate, sample, moves[own.output])
            for tree, own in zip(trees, leaves, strict=True)
        ]
        steps = take_steps(objective, raw, leaves, rate, sample, self._settings.reg_alpha)

        def rescale(multiple: float, bounded: bool) -> None:
            """By powers of two, so that the scores stay exactly those that the model predicts."""
            for own, step, its in zip(leaves, steps, terms, strict=True):
                longest = min(slope_rate * own.longest, objective.longest_step)
                if multiple == 1 and (longest == math.inf or not bounded):
                    continue
                with np.errstate(all="ignore"):
                    room = np.maximum(longest - np.abs(step), 0) / reach(its) if bounded else np.inf
                    factors = np.exp2(
                        np.floor(np.log2(np.fmin(np.full_like(step, multiple), room)))
                    )
                if (factors != 1).any():
                    its["slope"] *= factors[:, None]
                    moves[own.output] *= factors.take(own.leaf_of_row)

        # Slopes on unit curvature have no meaningful length until one has been searched for.
        has_length = bool(objective.newton.all())
        rescale(1.0, has_length)
        if moves.any():
            multiple = objective.multiple_along(raw, moves, rate, lambda _: 0.0)
            rescale(multiple * (1 if has_length else math.sqrt(2)), not has_length)
            raw += moves
        return steps, terms

    def _fit(
        self,
        objective: Objective,
        tree: Tree,
        leaves: Leaves,
        rate: float,
        sample: Sample,
        moves: np.ndarray,
    ) -> np.ndarray:
        n_nodes, pairs = len(tree.nodes), objective.leaf_pairs(leaves.output)
        paths, sizes = np.empty((n_nodes, MOST_TERMS), np.int64), np.empty(n_nodes, np.int64)
        ends, rows = np.zeros(n_nodes + 1, np.int64), np.empty(len(moves), np.uint32)
        _list_paths(tree.nodes, self._kinds, paths, sizes)
        _sort_by_leaf(leaves.leaf_of_row, ends, rows)
        width, counts = int(sizes.max(initial=0, where=tree.nodes["left"] == 0)), np.diff(ends)
        terms = np.zeros((n_nodes, width), TERM)
        terms["feature"] = tree.nodes["feature"][0]
        settings, is_newton = self._settings, objective.newton[leaves.output]
        penalty = settings.linear_lambda * float(
            leaves.reg_lambda if is_newton else settings.reg_lambda
        )
        rule = penalty, float(settings.reg_alpha), float(rate)
        wanted = np.flatnonzero((sizes > 0) & (counts > 1))

        def fit(nodes: np.ndarray) -> None:
            columns = np.empty((width + 3, counts[nodes].max(initial=0) + WIDTH))
            system = np.empty((width, width + 1))
            by_leaf, (starts, indices) = (nodes, ends, rows, paths, sizes), self._entries
            scratch = columns, system, moves
            _fit_leaves(self._X, starts, indices, pairs, sample, *by_leaf, rule, terms, *scratch)

        parts = [wanted[part :: self._threads].copy() for part in range(self._threads)]
        thread_map(fit, parts, self._threads)
        return terms


@kernel
def _list_paths(
    nodes: Array[Node], kinds: Array[int], paths: Array2D[int], sizes: Array[int]
) -> None:
    """The numbers tested above each node, latest first.

    Below a monotone split there are none, as any slope could carry one side past the other.
    """
    sizes[0] = 0
    for index in range(len(nodes)):
        left, f = int64(nodes[index].left), int64(nodes[index].feature)
        for child in range(left, left + 2 if left else 0):
            paths[child, 0], n = f, int64(kinds[f] == _NUMBER)
            for k in range(sizes[index]):
                if paths[index, k] != f and n < MOST_TERMS:
                    paths[child, n], n = paths[index, k], n + 1
            sizes[child] = -1 if sizes[index] < 0 or kinds[f] == _ORDERED else n


@kernel
def _sort_by_leaf(leaf_of_row: Array[int], ends: Array[int], rows: Array[int]) -> None:
    """Afterwards a node's rows are `rows[ends[node] : ends[node + 1]]`, in increasing order."""
    places, listed, start = flat(ends, 1), flat(rows, 0), 0
    for row in range(len(rows)):
        places[int64(leaf_of_row[row])] += 1
    for node in range(len(ends) - 1):
        places[node], start = start, start + places[node]
    for row in range(len(rows)):
        leaf = int64(leaf_of_row[row])
        listed[places[leaf]] = row
        places[leaf] += 1


@kernel
def _fit_leaves(
    X: Array2D[float],
    starts: Array[int] | None,
    indices: Array[int] | None,
    pairs: Array2D[float],
    sample: Array[float] | None,
    nodes: Array[int],
    ends: Array[int],
    rows: Array[int],
    paths: Array2D[int],
    sizes: Array[int],
    rule: tuple[float, float, float],
    terms: Array2D[Term],
    columns: Array2D[float],
    system: Array2D[float],
    moves: Array[float],
) -> None:
    """X is dense, or the entries of a CSR matrix. A leaf's rows are gathered into `columns`."""
    cells, statistics, stride = flat(X, 0), flat(pairs, 0), columns.shape[1]
    slopes, bends, values = flat(columns[0], 0), flat(columns[1], 0), flat(columns[3], 0)
    for node in nodes:
        own, n, size = flat(rows, ends[node]), ends[node + 1] - ends[node], sizes[node]
        path = flat(paths[node], 0)
        for first in range(0, n, _RUN):
            last, width = min(first + _RUN, n), X.shape[-1]
            for i in range(first, last):
                row, later = int64(own[i]), int64(own[min(i + _RUN, n - 1)])
                prefetch(statistics, 2 * later)
                if starts is None:
                    prefetch(cells, later * width + path[0])
                    prefetch(cells, later * width + path[size - 1])
                share = 1.0 if sample is None else float64(sample[row])
                slopes[i], bends[i] = share * statistics[2 * row], share * statistics[2 * row + 1]
            for j in range(size):
                column, f = flat(values, j * stride), path[j]
                for i in range(first, last):
                    if starts is None or indices is None:
                        column[i] = cells[int64(own[i]) * width + f]
                    else:
                        column[i] = _entry(cells, starts, indices, int64(own[i]), f)
        for j in range(3 + size):
            store(flat(columns[j], 0), n, repeat(0.0))
        for j in range(size):
            terms[node, j].feature = path[j]
            _centre(terms[node, j], flat(values, j * stride), bends, n)
        _ridge(columns, n, size, rule, terms[node], system)
        for i in range(n):
            slopes[i] = 0.0
        for j in range(size):
            slope, column = terms[node, j].slope, flat(values, j * stride)
            for i in range(n):
                slopes[i] += slope * column[i]
        for i in range(n):
            moves[own[i]] = slopes[i]


@inlined
def _entry(
    cells: Pointer[float], starts: Array[int], indices: Array[int], row: int, feature: int
) -> float:
    found = 0.0
    for at in range(int64(starts[row]), int64(starts[row + 1])):
        found = float64(cells[at]) if indices[at] == feature else found
    return found


@routine
def _centre(term: Term, x: Pointer[float], weights: Pointer[float], n: int) -> None:
    """Note the range and the weighted mean of the finite values, and leave their deviations."""
    lows, highs, total, weight = repeat(math.inf), repeat(-math.inf), 0.0, 0.0
    for i in range(n):
        share = where(abs(x[i]) < _LARGEST, weights[i], 0.0)
        total = add_unordered(total, share * where(share > 0, x[i], 0.0))
        weight = add_unordered(weight, share)
    for i in range(0, n, WIDTH):  # `weights` end in a vector of zeros
        some = where(load(weights, i) > 0.0, load(x, i), math.nan)
        some = where(repeat(_LARGEST**2) > some * some, some, math.nan)
        lows, highs = where(lows > some, some, lows), where(some > highs, some, highs)
    if weight > 0:
        term.low, term.high = -largest(0.0 - lows), largest(highs)
        term.centre = min(max(total / weight, term.low), term.high)
    low, high, centre = term.low, term.high, term.centre
    for i in range(n):
        x[i] = deviation(x[i], low, high, centre)


@inlined
def _dot(one: Pointer[float], other: Pointer[float], n: int) -> float:
    total = 0.0
    for i in range(n):
        total = add_unordered(total, one[i] * other[i])
    return total


@routine
def _ridge(
    columns: Array2D[float],
    n: int,
    size: int,
    rule: tuple[float, float, float],
    terms: Array[Term],
    system: Array2D[float],
) -> None:
    """Set the slopes to a Newton step, with each penalised in its feature's standard deviations."""
    (penalty, alpha, rate), weight = rule, 0.0
    slopes, bends, weighted = flat(columns[0], 0), flat(columns[1], 0), flat(columns[2], 0)
    for i in range(n):
        weight = add_unordered(weight, bends[i])
    for j in range(size):
        column = flat(columns[3 + j], 0)
        for i in range(n):
            weighted[i] = bends[i] * column[i]
        for k in range(j, size):
            system[j, k] = _dot(weighted, flat(columns[3 + k], 0), n)
        pull, variance = _dot(slopes, column, n), system[j, j] / weight if weight > 0 else 0.0
        system[j, size] = -math.copysign(max(abs(pull) - alpha * math.sqrt(variance), 0.0), pull)
        system[j, j] += max(penalty, _LEAST_RIDGE * weight) * variance
    for j in range(size):  # elimination, on the upper triangle of a positive definite matrix
        for k in range(j + 1, size if system[j, j] > 0 else 0):
            ratio = system[j, k] / system[j, j]
            for column_at in range(k, size + 1):
                system[k, column_at] -= ratio * system[j, column_at]
    for j in range(size - 1, -1, -1):
        rest = system[j, size]
        for k in range(j + 1, size):
            rest -= system[j, k] * system[k, size]
        slope = rest / system[j, j] if system[j, j] > 0 else 0.0
        system[j, size] = slope if abs(slope) < 1e150 else 0.0
        terms[j].slope = rate * system[j, size]
