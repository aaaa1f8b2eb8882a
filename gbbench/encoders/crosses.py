"""Products and differences of important columns, which trees can only approach in steps."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gbbench.encoders.base import Encoder, EncoderData, State, marks
from gbbench.registry import register
from gbbench.threads import row_chunks

_MOST_CROSSED, _PILOT_ROWS = 8, 4000
_ALIKE = 3  # columns whose ranges differ by less than this factor are taken to share a unit


@register("encoder", "crosses")
class Crosses(Encoder):
    """The products and differences of important numbers that a few quick trees gain most from."""

    max_crosses: Annotated[int, Ge(1), Le(100)] = 20

    def fit(self, data: EncoderData) -> State:
        data, numbers = data.sample(_PILOT_ROWS), data.numbers
        if len(numbers) > _MOST_CROSSED:
            numbers = numbers[np.argsort(-data.gains()[numbers], kind="stable")[:_MOST_CROSSED]]
        pairs = np.array([*filter(data.may_combine, combinations(numbers, 2))], np.int64)
        if not len(pairs):
            return {"features": pairs.reshape(0, 2), "factors": np.zeros(0)}
        ranges = np.zeros(data.X.shape[1])
        ranges[numbers] = [_range(data.X[:, f], data.weight) for f in numbers]
        ratios = ranges[pairs[:, 0]] / ranges[pairs[:, 1]]
        ratios[~np.isfinite(np.log(ratios)) | (np.abs(np.log(ratios)) < np.log(_ALIKE))] = 1
        # The factor puts the second column in the first one's units. 0 marks a product.
        state = {"features": np.tile(pairs, (2, 1)), "factors": np.pad(ratios, (len(pairs), 0))}
        gains = data.gains(self.transform(state, data.X))[data.X.shape[1] :]
        best = np.argsort(-gains, kind="stable")[: min(self.max_crosses, np.count_nonzero(gains))]
        return {name: array[best] for name, array in state.items()}

    def transform(self, state: State, X: np.ndarray) -> np.ndarray:
        (first, second), factors = state["features"].T, state["factors"]
        a, b = X[:, first], X[:, second]
        return np.where(factors == 0, a * b, a - factors * b)

    def training_columns(self, state: State, data: EncoderData) -> np.ndarray:
        """As for new rows: y only chose them, as it chooses splits."""
        columns = np.empty((len(data.X), len(state["factors"])), np.float32)
        for rows in row_chunks(len(columns)):
            columns[rows] = self.transform(state, data.X[rows])
        return columns

    def sources(self, state: State, n_features: int) -> np.ndarray:
        return marks(state["features"], n_features)

    def names(self, state: State, features: Sequence[str]) -> list[str]:
        signs = [{0: "*", 1: "-"}.get(f, f"- {f:.3g} *") for f in state["factors"].tolist()]
        pairs = state["features"].tolist()
        return [f"{features[a]} {s} {features[b]}" for (a, b), s in zip(pairs, signs, strict=True)]


def _range(values: np.ndarray, weight: np.ndarray) -> float:
    """Of the middle nine tenths."""
    if not (is_known := np.isfinite(values)).any():
        return 0.0
    ends = np.quantile(
        values[is_known], [0.05, 0.95], method="inverted_cdf", weights=weight[is_known]
    )
    return ends[1] - ends[0]
