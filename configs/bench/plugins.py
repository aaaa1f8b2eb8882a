"""What the benchmark adds from outside the package, as any user would."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from gbbench import Criterion, Loss, RowSampler, register
from gbbench.data.dataset import Dataset
from gbbench.data.generators import BagOfWords, Generator, Regression


@register("loss", "user_logistic_value")
class LogisticValue(Loss):
    task = "binary"

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(raw)) - y * raw


@register("loss", "user_logistic")
class Logistic(LogisticValue):
    def gradient_hessian(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = 1 / (1 + np.exp(-raw))
        return p - y, p * (1 - p)


@register("criterion", "user_newton")
class Newton(Criterion):
    def score(self, G: np.ndarray, H: np.ndarray) -> np.ndarray:
        return G**2 / (H + 1) / 2


@register("row_sampler", "user_uniform")
class Uniform(RowSampler):
    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.random(len(gradient)) < share


@register("row_sampler", "user_goss")
class Goss(RowSampler):
    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        size, top = np.abs(gradient), 2 * share / 3
        chance = (share - top) / (1 - top)
        weights = (rng.random(len(size)) < chance) / chance
        weights[np.argpartition(-size, n_top := int(top * len(size)))[:n_top]] = 1
        return weights


@register("dataset", "counts")
class Counts(Regression):
    def draw(self, rng: np.random.Generator) -> Dataset:
        data = super().draw(rng)
        return replace(data, y=rng.poisson(np.exp(data.y / 2)).astype(float))


@register("dataset", "amounts")
class Amounts(Regression):
    def draw(self, rng: np.random.Generator) -> Dataset:
        data = super().draw(rng)
        return replace(data, y=rng.gamma(2, np.exp(data.y / 2)))


@register("dataset", "few_values")
class FewValues(Generator):
    """Columns of a few values, some commoner than others, each with an effect on the log odds."""

    columns: int = 20
    values: int = 2
    named: bool = False  # categories, not numbers

    def draw(self, rng: np.random.Generator) -> Dataset:
        truth = np.random.default_rng([self.columns, self.values])
        shares = truth.dirichlet(np.full(self.values, 2.0), self.columns)
        effects = truth.normal(size=shares.shape) / np.sqrt(1 + np.arange(self.columns))[:, None]
        X = np.column_stack([rng.choice(self.values, self.rows, p=own) for own in shares])
        score = effects[np.arange(self.columns), X].sum(axis=1) - (shares * effects).sum()
        y = (score + rng.logistic(size=self.rows) > 0).astype(int)
        if not self.named:
            return Dataset(X.astype(np.float32), y, "binary")
        return Dataset(pl.DataFrame(X).cast(pl.String).cast(pl.Categorical), y, "binary")


@register("dataset", "hashed_words")
class HashedWords(BagOfWords):
    """The same words, each sent to one of 2²⁰ columns."""

    def draw(self, rng: np.random.Generator) -> Dataset:
        data, places = (
            super().draw(rng),
            np.random.default_rng(0).integers(2**20, size=self.columns),
        )
        entries = data.X.data, places[data.X.indices].astype(np.int32), data.X.indptr
        return replace(data, X=csr_array(entries, (self.rows, 2**20)).sorted_indices())
