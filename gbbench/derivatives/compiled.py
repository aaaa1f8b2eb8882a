"""Derivatives written as kernels, with which whole rounds can run without Python."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gbbench.jit import address_for, addressable, inlined
from gbbench.jit.arrays import Pointer
from gbbench.jit.intrinsics import flat

Array = np.ndarray
Numbers = Pointer[float]
# y; raw scores and their stride; how many outputs and rows; gradient, Hessian and their stride.
Derivatives = Callable[[Numbers, Numbers, int, int, int, Numbers, Numbers, int], None]
Method = TypeVar("Method", bound=Callable[..., tuple[Array, Array]])
_kernels: dict[object, Derivatives] = {}  # by the `gradient_hessian` that is no more than one


def row_by_row(formula: Callable[[float, float], tuple[float, float]]) -> Derivatives:
    """From a row's (y, raw) to its (gradient, Hessian)."""
    of_row = inlined(formula)

    @addressable
    def derivatives(
        y: Numbers,
        raw: Numbers,
        raw_stride: int,
        n_outputs: int,
        n: int,
        gradient: Numbers,
        hessian: Numbers,
        stride: int,
    ) -> None:
        for k in range(n_outputs):
            scores, at = flat(raw, k * raw_stride), k * stride
            for row in range(n):
                gradient[at + row], hessian[at + row] = of_row(y[row], scores[row])

    return derivatives


def evaluate(derivatives: Derivatives, y: Array, raw: Array) -> tuple[Array, Array]:
    """What `gradient_hessian` returns."""
    scores, n = np.ascontiguousarray(np.transpose(raw), float), len(raw)
    y, scores = np.ascontiguousarray(y, float).reshape(n), scores.reshape(-1)
    y.setflags(write=False)
    scores.setflags(write=False)  # as they mostly are, so that one signature serves
    results = np.empty((2, scores.size))
    derivatives(y, scores, n, scores.size // max(n, 1), n, results[0], results[1], n)
    gradient, hessian = results.reshape(2, *np.shape(raw)[::-1])
    return gradient.T, hessian.T


def same_as(derivatives: Derivatives) -> Callable[[Method], Method]:
    """Marks a `gradient_hessian` that, for one y a row, only calls `evaluate` with this kernel."""

    def mark(method: Method) -> Method:
        _kernels[method] = derivatives
        return method

    return mark


def is_compiled(method: object) -> bool:
    return getattr(method, "__func__", None) in _kernels


def address_of(method: object) -> int:
    """That of a loss's bound `gradient_hessian`, if it `is_compiled`."""
    derivatives, numbers = _kernels[getattr(method, "__func__", None)], np.empty(0)
    return address_for(derivatives, numbers, numbers, 0, 0, 0, numbers, numbers, 0)
