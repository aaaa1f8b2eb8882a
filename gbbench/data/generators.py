"""Synthetic problems whose truth is known.

The function behind a problem never changes: `seed` draws other rows from the same population.
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import expit

from gbbench.data.dataset import Dataset, DatasetSource
from gbbench.registry import register

Count = Annotated[int, Field(ge=1)]
NonNegative = Annotated[float, Field(ge=0)]

INFORMATIVE_COLUMNS = 8
PAIR_TERMS = 20


class Generator(DatasetSource):
    rows: Annotated[int, Field(ge=2)] = 10_000
    seed: Annotated[int, Field(ge=0)] = 0

    def load(self) -> Dataset:
        return self.draw(np.random.default_rng(self.seed))

    def draw(self, rng: np.random.Generator) -> Dataset:
        raise NotImplementedError


def pair_effects(X: np.ndarray, function: int = 0) -> np.ndarray:
    """A smooth score with mean near 0 and variance near 1 for standard normal columns.

    It sums products of two of the first columns, so no stump or line can fit it.
    """
    rng = np.random.default_rng([function, PAIR_TERMS])
    used = min(X.shape[1], INFORMATIVE_COLUMNS)
    coupling = np.zeros((used, used), X.dtype)
    first, second = rng.integers(used, size=(2, PAIR_TERMS))
    np.add.at(coupling, (first, second), rng.standard_normal(PAIR_TERMS))

    def score(rows: np.ndarray) -> np.ndarray:
        return np.einsum("ia,ab,ib->i", np.tanh(rows), coupling, np.sin(rows + 1), dtype=float)

    reference = score(rng.standard_normal((4096, used)))
    return (score(X[:, :used]) - reference.mean()) / reference.std()


class _NormalColumns(Generator):
    columns: Count = 20

    def features(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((self.rows, self.columns), dtype=np.float32)


@register("dataset", "synthetic_binary")
class Binary(_NormalColumns):
    """Two classes whose log odds are pair effects of the first eight columns."""

    def draw(self, rng: np.random.Generator) -> Dataset:
        X = self.features(rng)
        y = rng.random(self.rows) < expit(2 * pair_effects(X))
        return Dataset(X, y.astype(np.int64), "binary", name=self.name)


@register("dataset", "synthetic_regression")
class Regression(_NormalColumns):
    """Pair effects of the first eight columns, plus normal noise."""

    noise: NonNegative = 0.5

    def draw(self, rng: np.random.Generator) -> Dataset:
        X = self.features(rng)
        y = pair_effects(X) + rng.normal(0, self.noise, self.rows)
        return Dataset(X, y, "regression", name=self.name)


@register("dataset", "synthetic_multiclass")
class Multiclass(_NormalColumns):
    """Classes drawn from a softmax over pair effects of their own."""

    classes: Annotated[int, Field(ge=3)] = 5

    def draw(self, rng: np.random.Generator) -> Dataset:
        X = self.features(rng)
        # The largest score after Gumbel noise is a draw from the softmax.
        scores = [2 * pair_effects(X, k) + rng.gumbel(size=self.rows) for k in range(self.classes)]
        return Dataset(X, np.argmax(scores, axis=0), "multiclass", name=self.name)


@register("dataset", "synthetic_ranking")
class Ranking(_NormalColumns):
    """Queries with grades 0 to 4, most of them low. Some queries are graded more generously."""

    query_size: Annotated[int, Field(ge=2)] = 20

    def draw(self, rng: np.random.Generator) -> Dataset:
        X = self.features(rng)
        queries = np.arange(self.rows) // self.query_size
        generosity = rng.normal(0, 0.5, queries[-1] + 1)[queries]
        merit = pair_effects(X) + generosity + rng.normal(0, 0.5, self.rows)
        grades = np.digitize(merit, [0, 0.8, 1.5, 2.2]).astype(float)
        return Dataset(X, grades, "ranking", groups=queries, name=self.name)


@register("dataset", "bag_of_words")
class BagOfWords(Generator):
    """Sparse word counts with Zipf frequencies. Each of two topics tilts every word a little."""

    columns: Count = 5000
    words: Count = 60  # in each document

    def draw(self, rng: np.random.Generator) -> Dataset:
        tilt = np.random.default_rng(self.columns).normal(0, 0.25, self.columns)
        y = rng.integers(2, size=self.rows)
        words = np.empty((self.rows, self.words), np.int32)
        for topic, sign in enumerate((-1, 1)):
            frequency = np.exp(sign * tilt) / (np.arange(self.columns) + 10)
            shape = (np.count_nonzero(y == topic), self.words)
            words[y == topic] = rng.choice(self.columns, shape, p=frequency / frequency.sum())
        documents = np.repeat(np.arange(self.rows, dtype=np.int32), self.words)
        X = sparse.csr_array(
            (np.ones(words.size), (documents, words.ravel())), shape=(self.rows, self.columns)
        )
        return Dataset(X, y, "binary", name=self.name)


@register("dataset", "moons")
class Moons(Generator):
    """Two interleaved half circles, blurred by normal noise."""

    noise: NonNegative = 0.3

    def draw(self, rng: np.random.Generator) -> Dataset:
        from sklearn.datasets import make_moons

        X, y = make_moons(self.rows, noise=self.noise, random_state=self.seed)
        return Dataset(X, y, "binary", name=self.name)


@register("dataset", "friedman")
class Friedman(Generator):
    """Friedman's first problem: five uniform columns matter, two of them only together."""

    columns: Annotated[int, Field(ge=5)] = 10
    noise: NonNegative = 1.0

    def draw(self, rng: np.random.Generator) -> Dataset:
        from sklearn.datasets import make_friedman1

        X, y = make_friedman1(self.rows, self.columns, noise=self.noise, random_state=self.seed)
        return Dataset(X, y, "regression", name=self.name)


@register("dataset", "linear")
class Linear(_NormalColumns):
    """A plane with unit variance, on which column j has a slope in proportion to 1/j."""

    noise: NonNegative = 0.5
    spread: NonNegative = 1.0  # of the columns; more than in training asks for extrapolation

    def draw(self, rng: np.random.Generator) -> Dataset:
        X = self.spread * self.features(rng)
        slopes = 1 / np.arange(1, self.columns + 1)
        y = X @ (slopes / np.linalg.norm(slopes)) + rng.normal(0, self.noise, self.rows)
        return Dataset(X, y, "regression", name=self.name)
