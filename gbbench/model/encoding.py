"""The stage of encoders, between a user's features and the columns that the rounds read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbbench.data.encoding.matrix import Matrix, Stream
from gbbench.data.encoding.schema import Schema
from gbbench.encoders.base import Encoder, State, as_columns
from gbbench.errors import InputError
from gbbench.losses.base import read_only
from gbbench.threads import row_chunks


class FittedEncoder(NamedTuple):
    encoder: Encoder
    state: State

    def sources(self, n_features: int) -> np.ndarray:
        sources = np.asarray(self.encoder.sources(self.state, n_features), float)
        sound = sources.shape[1:] == (n_features,) and np.isfinite(sources).all()
        self.require(
            sound and (sources >= 0).all() and sources.any(axis=1).all(),
            "give sources of extra columns x features, none negative and some in every row",
        )
        return sources

    def require(self, sound: object, what: str) -> None:
        if not sound:
            raise InputError(f"The encoder {self.encoder.label} must {what}.")


@dataclass(frozen=True, eq=False)
class Encoding:
    """The rounds read the features, and then each encoder's extra columns."""

    encoders: list[FittedEncoder]
    n_levels: np.ndarray  # of each feature when the encoders were learnt
    seen: np.ndarray  # hashes of the rows that they were learnt from, for a warm start

    @cached_property
    def _sources(self) -> list[np.ndarray]:
        return [fitted.sources(len(self.n_levels)) for fitted in self.encoders]

    @cached_property
    def shares(self) -> np.ndarray:
        """Extra columns x features: how each column's credit is divided."""
        sources = np.vstack(self._sources)
        return sources / sources.sum(axis=1, keepdims=True)

    def schema(self, given: Schema) -> Schema:
        """Of the columns that the rounds read."""
        names = given.names or [f"x{f}" for f in range(given.n_features)]
        extra = [name for encoder, state in self.encoders for name in encoder.names(state, names)]
        return Schema(sum(self.shares.shape), names + extra, given.typed)

    def inputs(self, X: np.ndarray) -> np.ndarray:
        """X as the encoders take it. Levels that a warm start has added are missing to them."""
        is_new = np.greater_equal(X, np.where(self.n_levels > 0, self.n_levels, np.nan))
        X = X.astype(np.float64, copy=False)
        return read_only(np.where(is_new, np.nan, X) if is_new.any() else X)

    def apply(self, X: Matrix) -> Matrix:
        width = sum(self.shares.shape)
        if isinstance(X, Stream):
            return Stream((X.shape[0], width), lambda: map(np.asarray, map(self.apply, X.blocks())))
        matrix = np.empty((X.shape[0], width), X.dtype)
        for rows in row_chunks(X.shape[0]):
            part = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
            inputs = self.inputs(part)
            with np.errstate(all="ignore"):
                extra = [encoder.transform(state, inputs) for encoder, state in self.encoders]
            matrix[rows] = self.joined(part, extra)
        return matrix

    def joined(self, X: np.ndarray, extra: list[np.ndarray]) -> np.ndarray:
        """The features, beside the columns that each encoder has made for these rows."""
        for fitted, columns, sources in zip(self.encoders, extra, self._sources, strict=True):
            fitted.require(
                np.shape(columns) == (len(X), len(sources)),
                f"make rows x {len(sources)} columns, as its sources say, not {np.shape(columns)}",
            )
        return np.ascontiguousarray(np.hstack([X, *map(as_columns, extra)]))

    def by_feature(self, values: np.ndarray) -> np.ndarray:
        """Amounts by the rounds' columns, in the last axis, as amounts by the user's features."""
        n_features = len(self.n_levels)
        return values[..., :n_features] + values[..., n_features:] @ self.shares
