"""Scores of predicted numbers."""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Le, Lt, MinLen

from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric, each_target, for_targets, weighted_mean
from gbbench.registry import register

Level = Annotated[float, Gt(0), Lt(1)]


def pinball(residual: Array, level: Any) -> Array:
    return np.maximum(level * residual, (level - 1) * residual)


class Quantiles(NamedTuple):
    values: Array  # rows x levels
    levels: Array

    def pinball(self, y: Array) -> Array:
        return pinball(y[:, None] - self.values, self.levels).mean(axis=1)

    def at(self, levels: Any) -> "Quantiles":
        matches = np.isclose(np.array(levels)[:, None], self.levels)
        if not matches.any(axis=1).all():
            wanted, had = (", ".join(f"{x:g}" for x in each) for each in (levels, self.levels))
            raise InputError(f"The metric needs the quantiles {wanted}, but the model has {had}.")
        return Quantiles(self.values[:, matches.argmax(axis=1)], np.array(levels))


def quantile_levels(loss: Any) -> tuple[float, ...]:
    return tuple(getattr(loss, "quantile_levels", None) or ())


def median_of_quantiles(prediction: Array, loss: Any) -> Array:
    """The point that a list of quantiles predicts. Other predictions stay as they are."""
    if len(levels := quantile_levels(loss)) < 2:
        return prediction
    order = np.argsort(levels)
    return prediction @ [np.interp(0.5, np.sort(levels), order == k) for k in range(len(levels))]


class _OfPoint(Metric):
    tasks: ClassVar[tuple[str, ...]] = ("regression", "ranking")

    def reading(self, prediction: Array, loss: Any) -> Array:
        return median_of_quantiles(prediction, loss)


def _residual(y: Array, prediction: Array) -> Array:
    return np.subtract(y, for_targets(y, prediction), dtype=float)


@register("metric", "mse")
class MeanSquaredError(_OfPoint):
    """Mean squared error."""

    def per_row(self, y: Array, prediction: Array) -> Array:
        return _residual(y, prediction) ** 2


@register("metric", "rmse")
class RootMeanSquaredError(MeanSquaredError):
    """Root of the mean squared error."""

    @each_target
    def __call__(self, y: Array, prediction: Array, *more: Any, **named: Any) -> float:
        return super().__call__(y, prediction, *more, **named) ** 0.5


@register("metric", "rmsle")
class RootMeanSquaredLogError(RootMeanSquaredError):
    """Root of the mean squared error in log(1 + y). A prediction below 0 counts as 0."""

    def per_row(self, y: Array, prediction: Array) -> Array:
        if (y < 0).any():
            raise InputError(f"The metric rmsle needs y ≥ 0, but y holds {y.min():g}.")
        return _residual(np.log1p(y), np.log1p(np.maximum(prediction, 0))) ** 2


@register("metric", "r2")
class RSquared(MeanSquaredError):
    """Share of the target's variance that is explained."""

    greater_is_better = True

    @each_target
    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, *more: Any, **named: Any
    ) -> float:
        error = super().__call__(y, prediction, weight)
        variance = weighted_mean((y - weighted_mean(y, weight)) ** 2, weight)
        return 1 - error / variance if variance else float(error == 0)


@register("metric", "mae")
class MeanAbsoluteError(_OfPoint):
    """Mean absolute error."""

    def per_row(self, y: Array, prediction: Array) -> Array:
        return np.abs(_residual(y, prediction))


@register("metric", "mape")
class MeanAbsolutePercentageError(_OfPoint):
    """Mean absolute error relative to y, where 0.1 is 10%."""

    def per_row(self, y: Array, prediction: Array) -> Array:
        if not y.all():
            raise InputError("The metric mape divides by y, which holds 0. Use mae or rmsle.")
        return np.abs(_residual(y, prediction) / y)


@register("metric", "quantile_loss")
class QuantileLoss(Metric):
    """Mean pinball loss at α: by default at a model's list of quantiles, or else at 0.5."""

    tasks = ("regression",)
    alpha: Level | Annotated[list[Level], MinLen(1)] | None = None

    def reading(self, prediction: Array, loss: Any) -> Any:
        if len(levels := quantile_levels(loss)) > 1:
            return Quantiles(prediction, np.array(levels)).at(np.atleast_1d(self.alpha or levels))
        if isinstance(self.alpha, list) and (spread := loss.distribution(prediction)) is not None:
            return np.column_stack([spread.ppf(level) for level in self.alpha])
        return prediction

    def per_row(self, y: Array, prediction: Any) -> Array:
        if isinstance(prediction, Quantiles):
            return prediction.pinball(y)
        if not isinstance(self.alpha, list):
            return pinball(_residual(y, prediction), self.alpha or 0.5)
        if prediction.size != y.size * len(self.alpha) or y.ndim > 1:
            raise InputError(
                f"The metric quantile_loss needs a prediction at each of {self.alpha}."
            )
        return Quantiles(prediction.reshape(len(y), -1), np.array(self.alpha)).pinball(y)


@register("metric", "tweedie_deviance")
class TweedieDeviance(_OfPoint):
    """Mean deviance of a predicted mean: Poisson at power 1, gamma at 2."""

    tasks = ("regression",)
    power: Annotated[float, Ge(1), Le(2)] = 1.0

    @each_target
    def __call__(
        self, y: Array, prediction: Array, weight: Array | None = None, *more: Any, **named: Any
    ) -> float:
        from sklearn.metrics import mean_tweedie_deviance  # slow to import

        try:
            mean = for_targets(y, prediction)
            return mean_tweedie_deviance(y, mean, sample_weight=weight, power=self.power)
        except ValueError as error:
            raise InputError(str(error)) from None
