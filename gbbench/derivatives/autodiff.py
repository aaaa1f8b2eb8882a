"""Exact derivatives of NumPy code, by running it on numbers that carry their derivatives.

A jet never turns into a plain array, so a call without a rule here raises rather than dropping
the derivative, and the caller falls back on differences. At a kink every rule takes the limit from
the right. Kinks that cancel, as in max(x, 0) + log1p(exp(-|x|)), then give the smooth answer.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from gbbench.derivatives.stand_ins import with_stand_ins
from gbbench.jit import kernel

Array = np.ndarray


def by_jets(
    value: Callable[..., Any], y: Array, raw: Array, /, **columns: Array
) -> tuple[Array, Array] | None:
    """The gradient and diagonal Hessian of `value`, or None if it does something unknown."""
    found = _run(partial(value, **columns), y, raw)
    return found or _run(partial(with_stand_ins(value, _STAND_INS), **columns), y, raw)


def _run(value: Callable[[Array, Any], Any], y: Array, raw: Array) -> tuple[Array, Array] | None:
    seeds: Any = [1.0]
    if raw.ndim == 2:  # laid out like raw, or NumPy's inner loops would run across the few outputs
        seeds = (np.full(raw.shape, unit, order="F") for unit in np.eye(raw.shape[1]))
    try:
        with np.errstate(all="ignore"):
            jets = [value(y, Jet(raw, seed, 0.0)) for seed in seeds]
    except Exception:  # a mistake in `value` itself is raised again by the fallback
        return None
    if not all(isinstance(jet, Jet) and jet.shape == y.shape[:1] for jet in jets):
        return None
    slopes, bends = ([_full(jet.parts[order], jet.shape) for jet in jets] for order in (1, 2))
    return (slopes[0], bends[0]) if raw.ndim == 1 else (np.array(slopes).T, np.array(bends).T)


class Jet(NDArrayOperatorsMixin):
    """An array with its first and second derivative, which stay plain floats while constant."""

    def __init__(self, value: Any, slope: Any, bend: Any) -> None:
        self.parts = value, slope, bend
        self.shape, self.ndim = np.shape(value), np.ndim(value)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A jet cannot become an array.")

    def __bool__(self) -> NoReturn:
        raise TypeError("A jet has no truth value.")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _SMOOTH:
            x = self.parts[0]
            result = ufunc(x)
            return _chain(self, result, *_SMOOTH[ufunc](x, result))
        # A mask or a column of integers may become a slope as it is, and True + True is not 2.
        return _RULES[ufunc](*(x if isinstance(x, Jet | float) else _floats(x) for x in inputs))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return _RULES[function](*arguments, **options)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Jet":
        return self.linear(lambda part: part[index])

    def linear(self, function: Callable[[Array], Array]) -> "Jet":
        return Jet(*(0.0 if _is(p, 0) else function(_full(p, self.shape)) for p in self.parts))

    @property
    def T(self) -> "Jet":
        return self.linear(np.transpose)

    def sum(self, axis: int, keepdims: bool = False) -> "Jet":
        self._within_rows(axis)
        return self.linear(lambda part: part.sum(axis=axis, keepdims=keepdims))

    def mean(self, axis: int, keepdims: bool = False) -> "Jet":
        return self.sum(axis, keepdims) / self.shape[axis]

    def max(self, axis: int, keepdims: bool = False) -> "Jet":
        self._within_rows(axis)
        across = self.linear(lambda part: np.moveaxis(part, axis, 0))
        largest: Any = reduce(np.maximum, list[Any](across[k] for k in range(len(across))))
        return largest.linear(lambda part: np.expand_dims(part, axis)) if keepdims else largest

    def _within_rows(self, axis: int | None) -> None:
        if self.ndim < 2 or axis is None:
            raise TypeError("A jet is reduced only across a row's terms.")


def _floats(x: Any) -> Any:
    return np.asarray(x, dtype=float) if np.ndim(x) else float(x)


def _full(part: Any, shape: tuple[int, ...]) -> Array:
    return part if np.shape(part) == shape else np.full(shape, part, dtype=float, order="F")


def _parts(x: Any) -> tuple[Any, Any, Any]:
    return x.parts if isinstance(x, Jet) else (x, 0.0, 0.0)


def _is(x: Any, constant: float) -> bool:
    return isinstance(x, float) and x == constant


def _plus(a: Any, b: Any) -> Any:
    return b if _is(a, 0) else a if _is(b, 0) else a + b


def _minus(a: Any, b: Any) -> Any:
    return a if _is(b, 0) else a - b


def _times(a: Any, b: Any) -> Any:
    if _is(a, 0) or _is(b, 0):
        return 0.0
    return b if _is(a, 1) else a if _is(b, 1) else a * b


def _chain(x: Jet, value: Any, first: Any, second: Any) -> Jet:
    """f(x), given f and its two derivatives at x."""
    _, slope, bend = x.parts
    curved = _plus(_times(second, _times(slope, slope)), _times(first, bend))
    return Jet(value, _times(first, slope), curved)


def _add(a: Any, b: Any) -> Jet:
    (u, du, ddu), (v, dv, ddv) = _parts(a), _parts(b)
    return Jet(u + v, _plus(du, dv), _plus(ddu, ddv))


def _subtract(a: Any, b: Any) -> Jet:
    (u, du, ddu), (v, dv, ddv) = _parts(a), _parts(b)
    return Jet(u - v, _minus(du, dv), _minus(ddu, ddv))


def _multiply(a: Any, b: Any) -> Jet:
    (u, du, ddu), (v, dv, ddv) = _parts(a), _parts(b)
    bend = _plus(_plus(_times(ddu, v), _times(u, ddv)), _times(2.0, _times(du, dv)))
    return Jet(u * v, _plus(_times(du, v), _times(u, dv)), bend)


def _divide(a: Any, b: Any) -> Jet:
    return _multiply(a, np.reciprocal(b) if isinstance(b, Jet) else np.divide(1.0, b))


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Jet):
        return np.exp(exponent * np.log(base))
    if np.ndim(exponent) == 0 and exponent in (0, 1, 2):
        return np.square(base) if exponent == 2 else base if exponent else np.ones(base.shape)
    x = base.parts[0]
    first, second = x ** (exponent - 1), x ** (exponent - 2)
    return _chain(base, x**exponent, exponent * first, exponent * (exponent - 1) * second)


def _compare(ufunc: Any, a: Any, b: Any) -> Array:
    (u, du, _), (v, dv, _) = _parts(a), _parts(b)
    tied = u == v
    return np.where(tied, ufunc(du, dv), ufunc(u, v)) if np.any(tied) else ufunc(u, v)


def _where(condition: Array, a: Any, b: Any) -> Jet:
    if isinstance(condition, Jet):
        raise TypeError("A jet has no truth value.")
    (u, *du), (v, *dv) = _parts(a), _parts(b)
    chosen = (
        p if isinstance(q, float) and _is(p, q) else _choose(condition, p, q)
        for p, q in zip(du, dv, strict=True)
    )
    return Jet(_choose(condition, u, v), *chosen)


def _choose(condition: Any, a: Any, b: Any) -> Array:
    """`np.where`, whose branches cost more than all the rest of a typical loss."""
    shape = np.broadcast(condition, a, b).shape
    if len(shape) != 1 or np.shape(condition) != shape:
        return np.where(condition, a, b)
    out = np.array(_full(b, shape), dtype=float)
    copy_where(np.asarray(condition, dtype=bool), np.asarray(_full(a, shape), dtype=float), out)
    return out


def _sign(x: Jet) -> Array:
    value, slope, _ = x.parts
    return np.copysign(1.0, value) if value.all() else np.sign(np.where(value == 0, slope, value))


def _clip(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    x = x if a_min is None else np.maximum(x, a_min)
    return x if a_max is None else np.minimum(x, a_max)


def _softplus(x: Jet) -> Jet:
    # From exp and log1p, which are vectorised, where logaddexp is not.
    value = x.parts[0]
    softplus = np.maximum(value, 0.0) + np.log1p(np.exp(-np.abs(value)))
    share = np.exp(value - softplus)
    return _chain(x, softplus, share, share * np.exp(-softplus))


def _logaddexp(a: Any, b: Any) -> Jet:
    base, other = (b, a) if isinstance(a, Jet) else (a, b)
    return (
        _softplus(other)
        if isinstance(base, int | float) and not base
        else base + _softplus(other - base)
    )


def _joined(join: Callable[..., Array], pieces: Any, *arguments: Any, **options: Any) -> Jet:
    parts = [[_full(part, np.shape(piece)) for part in _parts(piece)] for piece in pieces]
    return Jet(*(join(list(same), *arguments, **options) for same in zip(*parts, strict=True)))


def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    a, b = (np.stack(x) if isinstance(x, list | tuple) else x for x in (a, b))
    if not isinstance(a, Jet) and not isinstance(b, Jet):
        return special.logsumexp(a, axis, b, keepdims)
    values = _parts(a)[0] if b is None else np.where(_parts(b)[0] == 0, -np.inf, _parts(a)[0])
    top = np.max(values, axis, keepdims=True)  # any constant serves, so it has no derivative
    terms = np.exp(a - top) if b is None else b * np.exp(a - top)
    return np.log(terms.sum(axis, keepdims=keepdims)) + (top if keepdims else top.squeeze(axis))


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return x - _logsumexp(x, axis, keepdims=True)


def _betaln(a: Any, b: Any) -> Jet:
    _, slope, bend = (special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)).parts
    return Jet(special.betaln(_parts(a)[0], _parts(b)[0]), slope, bend)


def _log_ndtr(x: Array) -> tuple[Array, Array]:
    hazard = np.sqrt(2 / np.pi) / special.erfcx(-np.sqrt(0.5) * x)
    # Far in the tail the hazard is nearly -x, and their difference is taken from its series.
    return hazard, -hazard * np.where(x < -1e3, (2 / (x * x) - 1) / x, x + hazard)


def _trigamma(x: Array) -> Array:
    return special.zeta(2, x)


def _bell(x: Array, height: float, rate: float) -> tuple[Array, Array]:
    density = height * np.exp(-rate * x * x)
    return density, -2 * rate * x * density


# f -> its first and second derivative, from x and f(x).
_SMOOTH: dict[Any, Callable[[Any, Any], tuple[Any, Any]]] = {
    np.negative: lambda x, f: (-1.0, 0.0),
    np.square: lambda x, f: (2.0 * x, 2.0),
    np.sqrt: lambda x, f: (d := 0.5 / f, -0.5 * d / x),
    np.reciprocal: lambda x, f: (d := -f * f, -2.0 * d * f),
    np.exp: lambda x, f: (f, f),
    np.expm1: lambda x, f: (d := np.exp(x), d),
    np.log: lambda x, f: (d := 1.0 / x, -d * d),
    np.log1p: lambda x, f: (d := 1.0 / (1.0 + x), -d * d),
    np.sin: lambda x, f: (np.cos(x), -f),
    np.cos: lambda x, f: (-np.sin(x), -f),
    np.arctan: lambda x, f: (d := 1.0 / (1.0 + x * x), -2.0 * x * d * d),
    np.sinh: lambda x, f: (np.cosh(x), f),
    np.cosh: lambda x, f: (np.sinh(x), f),
    np.tanh: lambda x, f: (d := 1.0 - f * f, -2.0 * f * d),
    special.erf: lambda x, f: _bell(x, 2 / np.sqrt(np.pi), 1.0),
    special.ndtr: lambda x, f: _bell(x, 1 / np.sqrt(2 * np.pi), 0.5),
    special.expit: lambda x, f: (d := f * (1.0 - f), d * (1.0 - 2.0 * f)),
    special.gammaln: lambda x, f: (special.digamma(x), _trigamma(x)),
    special.digamma: lambda x, f: (_trigamma(x), -2.0 * special.zeta(3, x)),
    special.log_ndtr: lambda x, f: _log_ndtr(x),
}
_STAND_INS: dict[Any, Callable[..., Any]] = {
    special.logsumexp: _logsumexp,
    special.log_softmax: _log_softmax,
    special.softmax: lambda x, axis=None: np.exp(_log_softmax(x, axis)),
}
_JOINS = (np.stack, np.column_stack, np.vstack, np.hstack, np.concatenate)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_RULES: dict[Any, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.sign: _sign,
    np.absolute: lambda x: _chain(x, np.abs(x.parts[0]), _sign(x), 0.0),
    np.maximum: lambda a, b: _where(a >= b, a, b),
    np.minimum: lambda a, b: _where(a <= b, a, b),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.logaddexp: _logaddexp,
    special.log_expit: lambda x: -_softplus(-x),
    special.xlogy: lambda a, b: np.where(a == 0, 0.0, a * np.log(b)),
    special.betaln: _betaln,
    np.ndim: lambda x: x.ndim,
    np.shape: lambda x: x.shape,
    np.zeros_like: lambda x: np.zeros(x.shape),
    np.ones_like: lambda x: np.ones(x.shape),
    np.where: _where,
    np.clip: _clip,
    np.sum: Jet.sum,
    np.mean: Jet.mean,
    np.max: Jet.max,
    np.take_along_axis: lambda x, at, axis: x.linear(lambda p: np.take_along_axis(p, at, axis)),
    **{join: partial(_joined, join) for join in _JOINS},
    **{ufunc: partial(_compare, ufunc) for ufunc in _COMPARISONS},
}


@kernel
def copy_where(condition: Array, source: Array, out: Array) -> None:
    for row in range(len(out)):
        new, old = source[row], out[row]
        out[row] = new if condition[row] else old
