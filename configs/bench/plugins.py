"""What the benchmark adds from outside the package, as any user would."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from gbbench import Loss, Metric, register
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


@register("metric", "pinball")
class Pinball(Metric):
    alpha: float = 0.5

    def __call__(self, y: np.ndarray, prediction: np.ndarray, *_: object) -> float:
        return mean_pinball_loss(y, prediction, alpha=self.alpha)


@register("metric", "deviance")
class Deviance(Metric):
    power: float = 1.0

    def __call__(self, y: np.ndarray, prediction: np.ndarray, *_: object) -> float:
        return mean_tweedie_deviance(y, prediction, power=self.power)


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
