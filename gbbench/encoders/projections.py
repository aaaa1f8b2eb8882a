"""Linear combinations of the numbers, so that a tree can cut across its axes."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

from gbbench.encoders.base import Encoder, EncoderData, State
from gbbench.registry import register

_MOST_NUMBERS, _MOST_SETS, _SAMPLE_ROWS, _PILOT_ROWS = 256, 8, 50_000, 4000
_TAIL = 0.005  # at each end, which is clipped so that outliers set no direction


@register("encoder", "projections")
class Projections(Encoder):
    """A ridge regression's prediction of each target, and the first principal components.

    A training row's predictions come from regressions on the other folds.
    """

    n_components: Annotated[int, Ge(0), Le(100)] = 16
    ridge: Annotated[float, Gt(0)] = 3.0  # in rows, on standardised numbers

    def fit(self, data: EncoderData) -> State:
        data, numbers = data.sample(_SAMPLE_ROWS), data.numbers
        if len(numbers) > _MOST_NUMBERS:
            gains = data.sample(_PILOT_ROWS).gains()[numbers]
            numbers = np.sort(numbers[np.argsort(-gains, kind="stable")[:_MOST_NUMBERS]])
        state = _scaling(data, numbers)
        Z, width = _standardised(state, data.X), len(state["features"])
        gram = (Z.T * data.weight) @ Z
        # One set of directions for each set of features that may interact.
        sets = np.unique(data.allowed[:, state["features"]], axis=0)
        sets = sets[np.argsort(-sets.sum(axis=1), kind="stable")[:_MOST_SETS]]
        sets = sets[sets.sum(axis=1) > 1]
        components = [np.zeros((width, 0))]
        for members in sets:
            vectors = np.linalg.eigh(gram[np.ix_(members, members)])[1]
            components.append(np.zeros((width, min(self.n_components, len(vectors)))))
            components[-1][members] = vectors[:, ::-1][:, : self.n_components]
        directions = np.hstack([self._regressions(sets, Z, data), *components])
        return state | {
            "sets": sets,
            "directions": directions,
            "n_targets": np.array(data.y.shape[1]),
        }

    def _regressions(self, sets: np.ndarray, Z: np.ndarray, data: EncoderData) -> np.ndarray:
        weighted, slopes = Z.T * data.weight, np.zeros((Z.shape[1], len(sets), data.y.shape[1]))
        gram, products = weighted @ Z + self.ridge * np.eye(len(slopes)), weighted @ data.y
        for at, members in enumerate(sets):
            slopes[members, at] = np.linalg.solve(gram[np.ix_(members, members)], products[members])
        return slopes.reshape(len(slopes), len(sets) * data.y.shape[1])

    def transform(self, state: State, X: np.ndarray) -> np.ndarray:
        return _standardised(state, X) @ state["directions"]

    def training_columns(self, state: State, data: EncoderData) -> np.ndarray:
        def predictions(others: EncoderData, X: np.ndarray) -> np.ndarray:
            others = others.sample(_SAMPLE_ROWS)
            slopes = self._regressions(state["sets"], _standardised(state, others.X), others)
            return _standardised(state, X) @ slopes

        columns, unseen = self.transform(state, data.X), data.out_of_fold(predictions)
        columns[:, : unseen.shape[1]] = unseen
        return columns

    def sources(self, state: State, n_features: int) -> np.ndarray:
        sizes = np.square(state["directions"].T)
        members = state["sets"].repeat(state["n_targets"], axis=0)
        sizes[: len(members)] += 1e-30 * members  # a fold's regression may read any of them
        sources = np.zeros((len(sizes), n_features))
        sources[:, state["features"]] = sizes
        return sources

    def names(self, state: State, features: Sequence[str]) -> list[str]:
        n_ridges = len(state["sets"]) * int(state["n_targets"])
        components = [f"component {k}" for k in range(state["directions"].shape[1] - n_ridges)]
        return [f"ridge {k}" for k in range(n_ridges)] + components


def _scaling(data: EncoderData, numbers: np.ndarray) -> State:
    """The numbers that vary, each with its bounds, mean and standard deviation."""
    features, found = [], []
    for feature in numbers:
        is_known = np.isfinite(data.X[:, feature])
        values, weight = data.X[is_known, feature], data.weight[is_known]
        if not len(values):
            continue
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="inverted_cdf", weights=weight)
        low, high = (low, high) if low < high else (values.min(), values.max())
        mean = np.average(clipped := values.clip(low, high), weights=weight)
        spread = np.sqrt(np.average(np.square(clipped - mean), weights=weight))
        if low < high and 0 < spread < np.inf:
            features.append(feature)
            found.append([low, high, mean, spread])
    table: np.ndarray = np.array(found).reshape(-1, 4)
    scaling = {name: table[:, at] for at, name in enumerate(("low", "high", "mean", "scale"))}
    return {"features": np.array(features, np.int64), **scaling}


def _standardised(state: State, X: np.ndarray) -> np.ndarray:
    """A missing value counts as the mean."""
    Z = (X[:, state["features"]].clip(state["low"], state["high"]) - state["mean"]) / state["scale"]
    return np.where(np.isnan(Z), 0.0, Z)
