"""Scores of a predicted distribution: a list of quantiles, or the one that the loss names."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, Lt
from scipy import special

from gbbench.errors import InputError
from gbbench.metrics.base import Array, Metric
from gbbench.metrics.regression import Quantiles, pinball, quantile_levels
from gbbench.registry import register

NODES = 32  # on each side of y, for a distribution with no formula here


class _OfForecast(Metric):
    """Takes `Quantiles`, a frozen distribution of scipy.stats, or one number a row."""

    tasks = ("regression",)

    def reading(self, prediction: Array, loss: Any) -> Any:
        if levels := quantile_levels(loss):
            return Quantiles(prediction.reshape(len(prediction), -1), np.array(levels))
        distribution = loss.distribution(prediction)
        return prediction if distribution is None else distribution

    def _refusal(self) -> InputError:
        return InputError(
            f"The metric {self.label} needs a loss that predicts quantiles or a distribution, such "
            "as gaussian. A loss of your own says which with `quantile_levels` or `distribution`."
        )


@register("metric", "crps")
class CRPS(_OfForecast):
    """Continuous ranked probability score; for quantiles, twice their mean pinball loss."""

    def per_row(self, y: Array, prediction: Any) -> Array:
        if isinstance(prediction, Quantiles):
            return 2 * prediction.pinball(y)
        if isinstance(prediction, np.ndarray):  # a point is a distribution with no spread
            if prediction.shape != y.shape:
                raise self._refusal()
            return np.abs(y - prediction)
        family = prediction.dist
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = dict(zip(names, prediction.args, strict=False)) | prediction.kwds
        scale = given.pop("scale", 1.0)
        if (formula := _STANDARD_CRPS.get(family.name)) is None:
            return _by_quadrature(y, prediction)
        return scale * formula((y - given.pop("loc", 0.0)) / scale, **given)


@register("metric", "coverage")
class Coverage(_OfForecast):
    """Share of rows within the central interval: the outermost quantiles, or 90% of a distribution.

    For a single quantile, the share of rows at or below it.
    """

    greater_is_better = None
    level: Annotated[float, Gt(0), Lt(1)] | None = None

    def per_row(self, y: Array, prediction: Any) -> Array:
        if isinstance(prediction, np.ndarray):
            raise self._refusal()
        tail = (1 - (self.level or 0.9)) / 2
        if isinstance(prediction, Quantiles):
            ends = (prediction.at([tail, 1 - tail]) if self.level else prediction).values
            return (y <= ends.max(axis=1)) & ((ends.shape[1] == 1) | (y >= ends.min(axis=1)))
        up_to = prediction.cdf(y)
        below = up_to - prediction.pmf(y) if hasattr(prediction.dist, "pmf") else up_to
        return (up_to >= tail) & (below < 1 - tail)


def _by_quadrature(y: Array, distribution: Any) -> Array:
    """Twice the pinball loss, integrated over the levels on each side of its kink."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    kink, total = distribution.cdf(y), np.zeros(y.shape)
    for node, weight in zip((nodes + 1) / 2, weights, strict=True):
        for start, width in ((0.0, kink), (kink, 1 - kink)):
            level = np.clip(start + width * node, 1e-15, 1 - 1e-15)
            total += weight * width * pinball(y - distribution.ppf(level), level)
    return total


# Each is E|X - z| - E|X - X'| / 2, for a location of 0 and a scale of 1.
def _normal(z: Array) -> Array:
    return z * special.erf(z / 2**0.5) + (2**0.5 * np.exp(-z * z / 2) - 1) / np.pi**0.5


def _student(z: Array, df: Any) -> Array:
    if np.any(df <= 0.5):
        raise InputError("The metric crps is infinite with half a degree of freedom or less.")
    df = np.where(abs(df - 1) < 1e-6, 1 + 1e-6, df)  # the formula's two poles at 1 cancel
    beta = special.beta(0.5, df / 2)
    spread = np.exp((1 - df) / 2 * np.log1p(z * z / df)) - special.beta(0.5, df - 0.5) / beta
    return z * (2 * special.stdtr(df, z) - 1) + 2 * np.sqrt(df) / ((df - 1) * beta) * spread


def _poisson(z: Array, mu: Array) -> Array:
    def cdf(count: Array) -> Array:
        return np.where(count >= 0, special.pdtr(np.floor(count), mu), 0.0)

    spread = special.i0e(2 * mu) + special.i1e(2 * mu)
    return z * (2 * cdf(z) - 1) - mu * (2 * cdf(z - 1) - 1 + spread)


def _negative_binomial(z: Array, n: Array, p: Array) -> Array:
    def cdf(count: Array, n: Array) -> Array:
        return np.where(count >= 0, special.betainc(n, np.floor(count) + 1, p), 0.0)

    # E|X - X'| is an integral of the characteristic function, here over u = log tan(t / 2). Its
    # closed form, a hypergeometric function, overflows as the counts near Poisson's.
    stretch, spread, step = 4 * (1 - p) / p**2, np.zeros(z.shape), 0.5
    for u in np.arange(np.floor(-14 - np.log1p(np.max(stretch * (n + 1))) / 2), 6, step):
        sine_squared = special.expit(2 * u)
        share = step * 2 / np.pi * (1 - sine_squared) / np.cosh(u)
        spread += share * np.exp(-(n + 1) * np.log1p(stretch * sine_squared))
    mean = n * (1 - p) / p
    return z * (2 * cdf(z, n) - 1) - mean * (2 * cdf(z - 1, n + 1) - 1 + spread / p)


_STANDARD_CRPS: dict[str, Callable[..., Array]] = {
    "norm": _normal,
    "t": _student,
    "poisson": _poisson,
    "nbinom": _negative_binomial,
}
