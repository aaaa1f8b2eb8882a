"""Products and differences of important columns, which trees can only approach in steps."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gbbench.encoders.base import Encoder, EncoderData, State, marks
from gbbench.registry import register

_MOST_CROSSED, _PILOT_ROWS = 8, 4000


@register("encoder", "crosses")
class Crosses(Encoder):
    """The products and differences of important numbers that a few quick trees gain most from."""

    max_crosses: Annotated[int, Ge(1), Le(100)] = 12

    def fit(self, data: EncoderData) -> State:
        data, numbers = data.sample(_PILOT_ROWS), data.numbers
        if len(numbers) > _MOST_CROSSED:
            numbers = numbers[np.argsort(-data.gains()[numbers], kind="stable")[:_MOST_CROSSED]]
        pairs = np.array([*filter(data.may_combine, combinations(numbers, 2))], np.int64)
        pairs = pairs.reshape(-1, 2)
        # A difference is in the units of its first column. A factor of 0 marks a product.
        factors = np.concatenate([np.zeros(len(pairs)), np.ones(len(pairs))])
        state = {"features": np.tile(pairs, (2, 1)), "factors": factors}
        if not len(pairs):
            return state
        gains = data.gains(self.transform(state, data.X))[data.X.shape[1] :]
        best = np.argsort(-gains, kind="stable")[: min(self.max_crosses, np.count_nonzero(gains))]
        return {name: array[best] for name, array in state.items()}

    def transform(self, state: State, X: np.ndarray) -> np.ndarray:
        (first, second), factors = state["features"].T, state["factors"]
        a, b = X[:, first], X[:, second]
        return np.where(factors == 0, a * b, a - factors * b)

    def training_columns(self, state: State, data: EncoderData) -> np.ndarray:
        return self.transform(state, data.X)  # y only chose them, as it chooses splits

    def sources(self, state: State, n_features: int) -> np.ndarray:
        return marks(state["features"], n_features)

    def names(self, state: State, features: Sequence[str]) -> list[str]:
        signs = [{0: "*", 1: "-"}.get(f, f"- {f:.3g} *") for f in state["factors"].tolist()]
        pairs = state["features"].tolist()
        return [f"{features[a]} {s} {features[b]}" for (a, b), s in zip(pairs, signs, strict=True)]
