"""Ordered target statistics (Prokhorenkova et al. 2018), of categories and of pairs of them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

from gbbench.encoders.base import Encoder, EncoderData, State, marks
from gbbench.jit import kernel
from gbbench.jit.arrays import Array, Array2D
from gbbench.registry import register

_MOST_CATEGORIES, _MOST_PAIRED, _SAMPLE_ROWS = 100, 10, 30_000
_MANY_LEVELS = 50  # a pair of such categories is worth its count, whatever its means say
_FEWEST_CELLS = 100  # trees reach the cells of a smaller pair by themselves
_STANDARD_ERRORS = 3.5
_CODES = 2**16  # a level's code is below this, with 0 for a missing one


@register("encoder", "target_statistics")
class TargetStatistics(Encoder):
    """The mean of y, and the count, for each level of a category and of the best pairs.

    A training row's mean is over the rows before it in a random order.
    """

    smoothing: Annotated[float, Gt(0)] = 1.0  # rows at the overall mean that every level gets
    min_levels: Annotated[int, Ge(1)] = 20  # trees divide fewer better by themselves
    max_pairs: Annotated[int, Ge(0), Le(45)] = 24

    def fit(self, data: EncoderData) -> State:
        widest = data.categories[np.argsort(-data.n_levels[data.categories], kind="stable")]
        chosen = [(f, f) for f in widest[:_MOST_CATEGORIES] if data.n_levels[f] >= self.min_levels]
        chosen += self._best_pairs(data.sample(_SAMPLE_ROWS), widest[:_MOST_PAIRED]).tolist()
        features = np.array(chosen, np.int64).reshape(-1, 2)
        tables, keys = [np.zeros((0, data.y.shape[1] + 1))], [np.zeros(0, np.int64)]
        for own in _keys(data.X, features):
            levels, level = np.unique(own, return_inverse=True)
            count = np.bincount(level, data.weight)
            means = [
                np.bincount(level, data.weight * y) / (count + self.smoothing) for y in data.y.T
            ]
            tables.append(np.column_stack([*means, count]))
            keys.append(levels)
        table = np.vstack(tables).astype(np.float32)
        return {"features": features, "keys": np.concatenate(keys), "table": table}

    def _best_pairs(self, data: EncoderData, categories: np.ndarray) -> np.ndarray:
        """Those whose means explain more than the single categories do, or that are wide."""
        pairs = np.array([*filter(data.may_combine, combinations(categories, 2))], np.int64)
        pairs = pairs.reshape(-1, 2)
        pairs = pairs[data.n_levels[pairs].prod(axis=1) >= _FEWEST_CELLS]
        if not (len(pairs) and self.max_pairs):
            return pairs[:0]
        singles, paired = (self._ordered(f, data) for f in (np.c_[categories, categories], pairs))
        is_wide = data.n_levels[pairs].min(axis=1) >= _MANY_LEVELS
        is_useful = is_wide | (_evidence(singles, paired, data) > _STANDARD_ERRORS)
        pairs, paired = pairs[is_useful], paired[is_useful]
        if len(pairs) <= self.max_pairs:
            return pairs
        gains = data.gains(_side_by_side(np.concatenate([singles, paired])))
        gains = gains[-len(pairs) * paired.shape[2] :].reshape(len(pairs), -1).sum(axis=1)
        return pairs[np.argsort(-gains, kind="stable")[: self.max_pairs]]

    def transform(self, state: State, X: np.ndarray) -> np.ndarray:
        known, table = state["keys"], state["table"]
        keys = _keys(X, state["features"])
        at = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return _side_by_side(np.where((known[at] == keys)[:, :, None], table[at], 0))

    def training_columns(self, state: State, data: EncoderData) -> np.ndarray:
        return _side_by_side(self._ordered(state["features"], data))

    def _ordered(self, features: np.ndarray, data: EncoderData) -> np.ndarray:
        """Pairs x rows x (means, count). Each pair starts the order elsewhere, so that no row
        comes first in all."""
        columns = np.empty((len(features), len(data.X), data.y.shape[1] + 1), np.float32)
        weighted = np.column_stack([data.y, np.ones(len(data.X))]) * data.weight[:, None]
        order = np.argsort(data.block, kind="stable")
        block = data.block[order]
        for at, keys in enumerate(_keys(data.X, features)):
            start = np.searchsorted(block, (block[-1] + 1) * at // len(features))
            rows = np.roll(order, -start), np.roll(block, -start), weighted
            level = np.unique(keys, return_inverse=True)[1]
            counts = np.bincount(level, data.weight)
            sums = np.zeros((len(counts), weighted.shape[1]))
            _in_order(*rows, level, counts, self.smoothing, sums, columns[at])
        return columns

    def sources(self, state: State, n_features: int) -> np.ndarray:
        return marks(state["features"].repeat(state["table"].shape[1], axis=0), n_features)

    def names(self, state: State, features: Sequence[str]) -> list[str]:
        width = state["table"].shape[1] - 1
        kinds = ["mean"] if width == 1 else [f"mean {k}" for k in range(width)]
        return [
            f"{kind} by {features[a]}" + f" and {features[b]}" * (a != b)
            for a, b in state["features"].tolist()
            for kind in [*kinds, "count"]
        ]


def _keys(X: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Pairs x rows: one number for the pair's place in `features` and its two levels."""
    used, place = np.unique(features, return_inverse=True)
    codes = np.nan_to_num(X.T[used] + 1).astype(np.int64)
    first, second = place.reshape(-1, 2).T
    return (np.arange(len(features))[:, None] * _CODES + codes[first]) * _CODES + codes[second]


def _evidence(singles: np.ndarray, paired: np.ndarray, data: EncoderData) -> np.ndarray:
    """Each pair's covariance with y beyond what the singles explain, in standard errors."""
    products = np.zeros(paired.shape[:2])
    for target, y in enumerate(data.y.T):
        known = np.vstack([singles[:, :, target], np.ones(len(y))])
        rest, weighted = np.vstack([paired[:, :, target], y]), known * data.weight
        rest -= np.linalg.lstsq(weighted @ known.T, weighted @ rest.T)[0].T @ known
        products += rest[:-1] * rest[-1] * data.weight
    by_block = np.array([np.bincount(data.block, each) for each in products])
    return by_block.sum(axis=1) / np.linalg.norm(by_block, axis=1)


def _side_by_side(columns: np.ndarray) -> np.ndarray:
    return columns.transpose(1, 0, 2).reshape(columns.shape[1], len(columns) * columns.shape[2])


@kernel
def _in_order(
    order: Array[int],
    block: Array[int],
    weighted: Array2D[float],
    level: Array[int],
    counts: Array[float],
    smoothing: float,
    sums: Array2D[float],
    columns: Array2D[float],
) -> None:
    """Means over the earlier blocks, and counts over all others. Weights are the last column."""
    first, count = 0, weighted.shape[1] - 1
    while first < len(order):
        last = first
        while last < len(order) and block[last] == block[first]:
            row, own = order[last], level[order[last]]
            for k in range(count):
                columns[row, k] = sums[own, k] / (sums[own, count] + smoothing)
            counts[own] -= weighted[row, count]
            last += 1
        for at in range(first, last):
            columns[order[at], count] = counts[level[order[at]]]
        for at in range(first, last):
            row, own = order[at], level[order[at]]
            counts[own] += weighted[row, count]
            for k in range(count + 1):
                sums[own, k] += weighted[row, k]
        first = last
