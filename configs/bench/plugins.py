"""What the benchmark adds from outside the package, as any user would."""

from dataclasses import replace

import numpy as np

from gbbench import Loss, register
from gbbench.data.dataset import Dataset
from gbbench.data.generators import Regression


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
