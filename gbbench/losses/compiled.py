"""Derivatives written as kernels, with which whole rounds can run without Python."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gbbench.jit import address_for, addressable, inlined
from gbbench.jit.arrays import Pointer
from gbbench.losses.base import Array, Loss

Numbers = Pointer[float]
# y; raw scores and their stride; how many outputs and rows; gradient, Hessian and their stride.
Derivatives = Callable[[Numbers, Numbers, int, int, int, Numbers, Numbers, int], None]
Method = TypeVar("Method", bound=Callable[..., tuple[Array, Array]])
_kernels: dict[object, Derivatives] = {}  # by the `gradient_hessian` that is no more than one


def row_by_row(formula: Callable[[float, float], tuple[float, float]]) -> Derivatives:
    """For one output, from a row's (y, raw) to its (gradient, Hessian)."""
    of_row = inlined(formula)

    @addressable
    def derivatives(
        y: Numbers, raw: Numbers, _: int, __: int, n: int, slopes: Numbers, bends: Numbers, ___: int
    ) -> None:
        for row in range(n):
            slopes[row], bends[row] = of_row(y[row], raw[row])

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


def is_compiled(loss: Loss) -> bool:
    return getattr(loss.gradient_hessian, "__func__", None) in _kernels


def address_of(loss: Loss) -> int:
    numbers = np.empty(0)
    derivatives = _kernels[type(loss).gradient_hessian]
    return address_for(derivatives, numbers, numbers, 0, 0, 0, numbers, numbers, 0)
