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

_FEW_LEVELS = 8  # trees divide so few better by themselves
_MOST_CATEGORIES, _MOST_PAIRED = 100, 10
_CODES = 2**16  # a level's code is below this, with 0 for a missing one


@register("encoder", "target_statistics")
class TargetStatistics(Encoder):
    """The mean of y, and the count, for each level of a category and of the best pairs.

    A training row's mean is over the rows before it in a random order.
    """

    smoothing: Annotated[float, Gt(0)] = 1.0  # rows at the overall mean that every level gets
    max_pairs: Annotated[int, Ge(0), Le(45)] = 12

    def fit(self, data: EncoderData) -> State:
        widest = data.categories[np.argsort(-data.n_levels[data.categories], kind="stable")]
        chosen = [(f, f) for f in widest[:_MOST_CATEGORIES] if data.n_levels[f] > _FEW_LEVELS]
        chosen += self._best_pairs(data, widest)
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

    def _best_pairs(self, data: EncoderData, widest: np.ndarray) -> list[tuple[int, int]]:
        pairs = [p for p in combinations(widest[:_MOST_PAIRED], 2) if data.may_combine(p)]
        if len(pairs) <= self.max_pairs or not self.max_pairs:
            return pairs[: self.max_pairs]
        columns = self._ordered(np.array(pairs), data)
        gains = data.gains(columns)[data.X.shape[1] :].reshape(len(pairs), -1).sum(axis=1)
        return [pairs[at] for at in np.argsort(-gains, kind="stable")[: self.max_pairs]]

    def transform(self, state: State, X: np.ndarray) -> np.ndarray:
        known, table = state["keys"], state["table"]
        keys = _keys(X, state["features"])
        at = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return _side_by_side(np.where((known[at] == keys)[:, :, None], table[at], 0))

    def training_columns(self, state: State, data: EncoderData) -> np.ndarray:
        return self._ordered(state["features"], data)

    def _ordered(self, features: np.ndarray, data: EncoderData) -> np.ndarray:
        columns = np.empty((len(features), len(data.X), data.y.shape[1] + 1), np.float32)
        order = np.argsort(data.block, kind="stable")
        rows = (
            order,
            data.block[order],
            np.column_stack([data.y, np.ones(len(order))]) * data.weight[:, None],
        )
        for keys, own in zip(_keys(data.X, features), columns, strict=True):
            level = np.unique(keys, return_inverse=True)[1]
            counts = np.bincount(level, data.weight)
            sums = np.zeros((len(counts), own.shape[1]))
            _in_order(*rows, level, counts, self.smoothing, sums, own)
        return _side_by_side(columns)

    def sources(self, state: State, n_features: int) -> np.ndarray:
        return marks(state["features"].repeat(state["table"].shape[1], axis=0), n_features)

    def replaces(self, state: State) -> Sequence[int]:
        return [a for a, b in state["features"].tolist() if a == b]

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
