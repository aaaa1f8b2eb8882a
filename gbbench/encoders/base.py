"""What an encoder is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component

State = dict[str, np.ndarray]
_FOLDS, _PILOT_LEVELS = 5, 32


@dataclass(frozen=True)
class EncoderData:
    """The training rows, as an encoder sees them."""

    X: np.ndarray  # float64. NaN is missing, and a category is its code
    y: np.ndarray  # rows x targets, standardised. Classes are columns of indicators
    weight: np.ndarray  # 1 is one row
    # From 0, in random order. Copies of a row, and the rows of a query, share one.
    block: np.ndarray
    n_levels: np.ndarray  # by feature; 0 for a number
    allowed: np.ndarray  # sets x features: an extra column may combine the features of one set
    # The gain that a few quick trees get from each column of a matrix.
    pilot: Callable[["EncoderData", np.ndarray, np.ndarray], np.ndarray]

    @property
    def numbers(self) -> np.ndarray:
        """The positions of the numeric features that may be used."""
        return np.flatnonzero(self.allowed.any(axis=0) & (self.n_levels == 0))

    @property
    def categories(self) -> np.ndarray:
        return np.flatnonzero(self.allowed.any(axis=0) & (self.n_levels > 0))

    def may_combine(self, features: Sequence[int]) -> bool:
        return bool(self.allowed[:, list(features)].all(axis=1).any())

    def take(self, rows: np.ndarray) -> "EncoderData":
        return replace(
            self, X=self.X[rows], y=self.y[rows], weight=self.weight[rows], block=self.block[rows]
        )

    def sample(self, n_blocks: int) -> "EncoderData":
        """So many blocks at random, or fewer if they average over four rows."""
        last = min(n_blocks - 1, int(np.bincount(self.block).cumsum().searchsorted(4 * n_blocks)))
        return self if self.block.max() <= last else self.take(self.block <= last)

    def gains(self, extra: np.ndarray | None = None) -> np.ndarray:
        """The importance of each feature and then of each `extra` column, to a few quick trees."""
        extra = np.zeros((len(self.X), 0)) if extra is None else as_columns(extra)
        # Trees would gain most from the noise in a category of many levels, so it is left blank.
        is_wide = self.n_levels > _PILOT_LEVELS
        n_levels = np.pad(np.where(is_wide, 0, self.n_levels), (0, extra.shape[1]))
        return self.pilot(self, np.hstack([np.where(is_wide, 0.0, self.X), extra]), n_levels)

    def out_of_fold(self, columns: Callable[["EncoderData", np.ndarray], np.ndarray]) -> np.ndarray:
        """`columns(other rows, a fold's X)` for each of five folds, in the rows' order."""
        folds = self.block % _FOLDS
        if not np.ptp(folds):
            return np.full(columns(self, self.X).shape, np.nan)
        parts = [columns(self.take(folds != k), self.X[folds == k]) for k in np.unique(folds)]
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


class Encoder(Component):
    """Learns extra columns from X and y. All that it learns is in the state that `fit` returns."""

    def fit(self, data: EncoderData) -> State:
        """Named arrays of numbers or booleans, which are saved with the model."""
        raise InputError(f"The encoder {self.label} must define fit(self, data).")

    def transform(self, state: State, X: np.ndarray) -> np.ndarray:
        """Rows x extra columns, each row's from that row alone. NaN is missing."""
        raise InputError(f"The encoder {self.label} must define transform(self, state, X).")

    def sources(self, state: State, n_features: int) -> np.ndarray:
        """Extra columns x features: positive where a column reads a feature.

        A column obeys those features' constraints, and they share its importance in these ratios.
        """
        raise InputError(f"The encoder {self.label} must define sources(self, state, n_features).")

    def training_columns(self, state: State, data: EncoderData) -> np.ndarray:
        """The columns of rows that the state was learnt from, which must not tell their targets.

        By default, each fold's come from a state that is learnt on the other folds.
        """
        n_features = data.X.shape[1]
        read = np.asarray(self.sources(state, n_features)) > 0

        def columns(others: EncoderData, X: np.ndarray) -> np.ndarray:
            own = self.fit(others)
            if not np.array_equal(np.asarray(self.sources(own, n_features)) > 0, read):
                raise InputError(
                    f"The encoder {self.label} makes other columns from other rows, so it must "
                    "define training_columns(self, state, data)."
                )
            return self.transform(own, X)

        return data.out_of_fold(columns)

    def names(self, state: State, features: Sequence[str]) -> list[str]:
        """For `nodes()` and drawings."""
        return [f"{self.label} {at}" for at in range(len(self.sources(state, len(features))))]


@np.errstate(over="ignore")
def as_columns(values: np.ndarray) -> np.ndarray:
    """float32, so that the order of a sum does not decide a split. What overflows is missing."""
    columns = np.array(values, np.float32)
    columns[np.isinf(columns)] = np.nan
    return columns


def marks(features: np.ndarray, n_features: int) -> np.ndarray:
    """`sources`, for columns that each read one row of `features`."""
    sources = np.zeros((len(features), n_features))
    np.put_along_axis(sources, features, 1.0, axis=1)
    return sources
