"""Negative log-likelihoods with two outputs: a location, and the logarithm of a scale."""

import math
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, Le
from scipy.special import betaln

from gbbench.jit import kernel, routine
from gbbench.losses.base import Array, Loss
from gbbench.metrics.base import weighted_mean
from gbbench.registry import register

# The degrees of freedom that may be learnt. Much below 2 the CRPS would grow without bound.
_LADDER, _FIRST_DF = 2 ** (np.arange(2, 11) / 2), 4.0
_ROUNDS_A_STEP = 5  # each step has the loss judged again


def _blurred_square(residual: Array, y: Array) -> Array:
    """y is known only to its rounding. Without that, an exact fit would send σ to zero."""
    return residual**2 + ((1e-15 * y) ** 2 + 1e-60)


@register("loss", "gaussian")
class Gaussian(Loss):
    """log σ + (r/σ)² / 2, with raw = (mean, log σ). It predicts (mean, σ)."""

    n_outputs = 2

    def value(self, y: Array, raw: Array) -> Array:
        return raw[:, 1] + 0.5 * _blurred_square(raw[:, 0] - y, y) * np.exp(-2 * raw[:, 1])

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        residual, precision = raw[:, 0] - y, np.exp(-2 * raw[:, 1])
        pull = residual * precision
        z_squared = _blurred_square(residual, y) * precision
        return np.array([pull, 1 - z_squared]).T, np.array([precision, 2 * z_squared]).T

    def inverse_link(self, raw: Array) -> Array:
        return np.column_stack([raw[:, 0], np.exp(raw[:, 1])])

    def distribution(self, prediction: Array) -> Any:
        from scipy import stats

        return stats.norm(*prediction.T)


@register("loss", "student_t")
class StudentT(Loss):
    """Student's t, which learns its `df` unless that is given. It predicts (location, scale)."""

    n_outputs = 2
    output_names = ("location", "scale")
    df: Annotated[float, Gt(0), Le(1e6)] | None = None

    def __init__(self, **parameters: object) -> None:
        super().__init__(**parameters)
        self.learns_df = self.df is None

    def value(self, y: Array, raw: Array) -> Array:
        return raw[:, 1] + _student(_squared_error(y, raw), self.df or _FIRST_DF)

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        df = self.df or _FIRST_DF
        residual, spread = raw[:, 0] - y, df * np.exp(2 * raw[:, 1])
        square = _blurred_square(residual, y)
        inverse = 1 / (spread + square)
        trust = (df + 1) * inverse
        gradient = [trust * residual, 1 - trust * square]
        hessian = [trust * (1 - 2 * residual**2 * inverse), 2 * trust * square * (spread * inverse)]
        return np.array(gradient).T, np.array(hessian).T

    def update(self, y: Array, raw: Array, index: int, weight: Array) -> None:
        """Move to the likeliest of this rung of the ladder and its neighbours."""
        self.df = self.df or _FIRST_DF
        if index and index % _ROUNDS_A_STEP == 0:
            squares = _squared_error(y, raw)
            near = _LADDER[np.abs(np.log2(_LADDER / self.df)) < 0.75].tolist()
            self.df = min(near, key=lambda df: _least_student(squares, weight, df))

    def defines(self, method: str) -> bool:
        is_idle = not self.learns_df and type(self).update is StudentT.update
        return super().defines(method) and not (method == "update" and is_idle)

    def without_update(self) -> Loss:
        return type(self)(**self.parameters | {"df": self.df or _FIRST_DF})

    def inverse_link(self, raw: Array) -> Array:
        return np.column_stack([raw[:, 0], np.exp(raw[:, 1])])

    def distribution(self, prediction: Array) -> Any:
        from scipy import stats

        return stats.t(self.df or _FIRST_DF, *prediction.T)


def _squared_error(y: Array, raw: Array) -> Array:
    """In units of the scale."""
    return _blurred_square(raw[:, 0] - y, y) * np.exp(-2 * raw[:, 1])


def _student(squares: Array, df: float) -> Array:
    return (df + 1) / 2 * np.log1p(squares / df) + (betaln(0.5, df / 2) + 0.5 * math.log(df))


def _least_student(squares: Array, weight: Array, df: float) -> float:
    """The mean loss at the best common multiple of the scales, which lag behind the errors."""
    variance = math.exp(1 + weighted_mean(np.log(squares + 1e-6), weight))
    for _ in range(6):
        trust = weight / (df * variance + squares)
        variance = weighted_mean(squares, trust)
    return 0.5 * math.log(variance) + weighted_mean(_student(squares / variance, df), weight)


@register("loss", "negative_binomial")
class NegativeBinomial(Loss):
    """Counts with mean μ and variance μ + αμ², with raw = (log μ, log α). It predicts (μ, α)."""

    n_outputs = 2
    output_names = ("mean", "dispersion")
    link_name = "log"

    def value(self, y: Array, raw: Array) -> Array:
        size, odds = np.exp(-raw[:, 1]), raw[:, 0] + raw[:, 1]
        ways = np.log(y + size) + betaln(size, y + 1)
        return ways + (y + size) * np.log1p(np.exp(odds)) - y * odds

    def gradient_hessian(self, y: Array, raw: Array) -> tuple[Array, Array]:
        mean, size = np.exp(raw[:, 0]), np.exp(-raw[:, 1])
        first, second = np.empty((2, len(raw)))
        _polygamma_gaps(np.broadcast_to(y, len(raw)).astype(float), size, first, second)
        share = size / (size + mean)
        pull, bend = share * (mean - y), (y + size) * share * (mean / (size + mean))
        surplus = size * (first - np.log1p(mean / size))
        curve = bend - surplus + size * (size * second) - 2 * mean * share
        return np.array([pull, surplus + pull]).T, np.array([bend, curve]).T

    def check_target(self, y: Array) -> None:
        self.require(y, y >= 0, "y ≥ 0")

    def distribution(self, prediction: Array) -> Any:
        from scipy import stats

        mean, dispersion = prediction.T
        return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))


@kernel
def _polygamma_gaps(y: Array, size: Array, first: Array, second: Array) -> None:
    """ψ(size + y) - ψ(size), and minus its derivative. SciPy's trigamma is many times slower."""
    for row in range(len(y)):
        low, rest, slope, bend = size[row], y[row], 0.0, 0.0
        while rest >= 1 and (low < 12 or rest < 8):  # small counts are a short, exact sum
            slope, bend, low, rest = slope + 1 / low, bend + 1 / (low * low), low + 1, rest - 1
        if rest > 0:
            while low < 12:
                a, b = 1 / low, 1 / (low + rest)
                slope, bend, low = slope + (a - b), bend + (a * a - b * b), low + 1
            a, b = 1 / low, 1 / (low + rest)
            gap = rest * a * b
            slope += math.log1p(rest * a) + gap / 2 + _digamma_tail(a) - _digamma_tail(b)
            bend += gap + gap * (a + b) / 2 + _trigamma_tail(a) - _trigamma_tail(b)
        first[row], second[row] = slope, bend


@routine
def _digamma_tail(inverse: float) -> float:
    s = inverse * inverse
    return s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))


@routine
def _trigamma_tail(inverse: float) -> float:
    s = inverse * inverse
    return inverse * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66))))
