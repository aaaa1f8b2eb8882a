"""Scores of predicted numbers."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric, weighted_mean
from gbbench.registry import register


def _residual(y: Array, prediction: Array) -> Array:
    # With several outputs a row, such as a mean and a scale, the first predicts the target.
    return np.subtract(y, prediction if prediction.ndim == 1 else prediction[:, 0], dtype=float)


@register("metric", "mse")
class MeanSquaredError(Metric):
    """Mean squared error."""

    tasks = ("regression", "ranking")

    def per_row(self, y: Array, prediction: Array) -> Array:
        return _residual(y, prediction) ** 2


@register("metric", "rmse")
class RootMeanSquaredError(MeanSquaredError):
    """Root of the mean squared error."""

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        return super().__call__(y, prediction, weight) ** 0.5


@register("metric", "r2")
class RSquared(MeanSquaredError):
    """Share of the target's variance that is explained."""

    greater_is_better = True

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        error = super().__call__(y, prediction, weight)
        variance = weighted_mean((y - weighted_mean(y, weight)) ** 2, weight)
        return 1 - error / variance if variance else float(error == 0)


@register("metric", "mae")
class MeanAbsoluteError(Metric):
    """Mean absolute error."""

    tasks = ("regression", "ranking")

    def per_row(self, y: Array, prediction: Array) -> Array:
        return np.abs(_residual(y, prediction))


@register("metric", "quantile_loss")
class QuantileLoss(Metric):
    """Mean pinball loss of a predicted α quantile."""

    tasks = ("regression",)
    alpha: Annotated[float, Gt(0), Lt(1)] = 0.5

    def per_row(self, y: Array, prediction: Array) -> Array:
        residual = _residual(y, prediction)
        return np.maximum(self.alpha * residual, (self.alpha - 1) * residual)


@register("metric", "tweedie_deviance")
class TweedieDeviance(Metric):
    """Mean deviance of a predicted mean: Poisson at power 1, gamma at 2."""

    tasks = ("regression",)
    power: Annotated[float, Ge(1), Le(2)] = 1.0

    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, groups: Array | None = None
    ) -> float:
        from sklearn.metrics import mean_tweedie_deviance  # slow to import

        try:
            return mean_tweedie_deviance(y, prediction, sample_weight=weight, power=self.power)
        except ValueError as error:
            raise InputError(str(error)) from None
