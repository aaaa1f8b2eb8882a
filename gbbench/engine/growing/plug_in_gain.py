"""Gains from a criterion that is written in NumPy: compiled if it can be, and else called back.

Either is a C function that the grower calls with one worker's running sums.
"""

import ctypes
import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from gbbench.criteria.base import Criterion
from gbbench.engine.growing.state import GRADIENT, WEIGHT, Scratch
from gbbench.errors import InputError
from gbbench.jit import JIT_IS_OFF, CompileError, address_for, addressable, inlined
from gbbench.jit.arrays import Pointer
from gbbench.jit.intrinsics import callback_type, flat
from gbbench.jit.simd import where
from gbbench.jit.tracing import UntraceableError, run_source, traced

_ROUNDING = 1e-13  # of the parent's score, which must never pass for a gain
_ENTRY = """
inlined(formula)

def entry(sums, stride, n_outputs, m, missing_left, gains, c):
    write_gains(formula, sums, stride, n_outputs, m, missing_left, gains, c)
"""


class CompiledGain(NamedTuple):
    address: int
    constants: np.ndarray


def compiled_gain(criterion: Criterion) -> CompiledGain | None:
    """None, with a warning that says why, if it must run as Python."""
    if JIT_IS_OFF:
        return None
    try:
        source, constants = traced(criterion.score, "G", "H")
        G, H = np.array([-30.0, -0.7, 0.2, 9.0]), np.array([50.0, 0.9, 3.0, 11.0])
        with np.errstate(all="ignore"):
            ours = [
                run_source(source)["formula"](*pair, constants) for pair in zip(G, H, strict=True)
            ]
            theirs = criterion.score(G, H)
        if np.shape(theirs) != G.shape or not np.allclose(np.array(ours), theirs, 1e-9, 0):
            raise UntraceableError("its scores are not one fixed, finite function of G and H")
        return CompiledGain(_address(source), constants)
    except (UntraceableError, CompileError) as error:
        reason = str(error).strip().partition("\n")[0]
        message = f"The criterion {criterion.label} cannot be compiled, and will be slow: {reason}."
        warnings.warn(message, stacklevel=2)
        return None


@cache
def _address(source: str) -> int:
    entry = run_source(source + _ENTRY, inlined=inlined, write_gains=_write_gains)["entry"]
    numbers = np.empty(0)
    return address_for(addressable(entry), numbers, 0, 0, 0, 0, numbers, numbers)


@inlined
def _write_gains(
    score: Callable[[float, float, Pointer[float]], float],
    sums: Pointer[float],
    stride: int,
    n_outputs: int,
    m: int,
    missing_left: int,
    gains: Pointer[float],
    c: Pointer[float],
) -> None:
    weights = flat(sums, WEIGHT * stride)
    h, skipped_h = weights[m - 1], 0.0 if missing_left else weights[0]
    for output in range(n_outputs):
        gradients = flat(sums, (GRADIENT + output) * stride)
        g, skipped_g = gradients[m - 1], 0.0 if missing_left else gradients[0]
        before = score(g, h, c) + _ROUNDING * abs(score(g, h, c))
        for i in range(m):  # one loop, with no branch, so that it is vectorised
            left_g, left_h = gradients[i] - skipped_g, weights[i] - skipped_h
            gain = score(left_g, left_h, c) + score(g - left_g, h - left_h, c) - before
            gain += where(output == 0, 0.0, gains[i])
            gains[i] = where(abs(gain) < np.inf, gain, 0.0)


class PythonGain:
    """For one thread. A kernel cannot pass an error on, so this keeps it."""

    scratch: Scratch  # the grower's, with the sums to read and the gains to write

    def __init__(self, criterion: Criterion) -> None:
        self._criterion, self._callback = criterion, callback_type(7)(self._write_gains)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.failure: BaseException | None = None

    def _write_gains(self, *arguments: int) -> None:
        m, missing_left = arguments[3:5]
        gains = np.asarray(self.scratch.gains)[0, :m]
        gains[:] = 0
        try:
            if self.failure is None:
                gains[:] = self._gains(np.asarray(self.scratch.sums)[0, :, :m], missing_left)
        except BaseException as error:
            self.failure = error

    @np.errstate(all="ignore")
    def _gains(self, running: np.ndarray, missing_left: int) -> np.ndarray:
        criterion, m = self._criterion, running.shape[1]
        left, whole = running if missing_left else running - running[:, :1], running[:, -1:]
        parts = np.concatenate([left, whole - left, whole], axis=1)
        scores = np.sum([criterion.score(G, parts[WEIGHT]) for G in parts[GRADIENT:]], axis=0)
        if np.shape(scores) != parts[WEIGHT].shape or not np.isfinite(scores[-1]):
            raise InputError(f"The criterion {criterion.label} must give one finite score a node.")
        gains = scores[:m] + scores[m:-1] - scores[-1] - _ROUNDING * abs(scores[-1])
        return np.where(np.isfinite(gains), gains, 0)
