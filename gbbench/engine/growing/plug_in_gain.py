"""Gains from a criterion that is written in NumPy."""

import ctypes

import numpy as np

from gbbench.criteria.base import Criterion
from gbbench.engine.growing.state import GRADIENT, WEIGHT, Scratch
from gbbench.errors import InputError
from gbbench.jit.intrinsics import CALLBACK


class PlugInGain:
    """Lets a kernel ask a plug-in criterion for gains. It cannot pass an error on, so keeps it."""

    scratch: Scratch  # the grower's, with the sums to read and the gains to write

    def __init__(self, criterion: Criterion) -> None:
        self._criterion, self._callback = criterion, CALLBACK(self._write_gains)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.failure: BaseException | None = None

    def _write_gains(self, worker: int, m: int, missing_left: int) -> None:
        gains = np.asarray(self.scratch.gains)[worker, :m]
        gains[:] = 0
        try:
            if self.failure is None:
                gains[:] = self._gains(np.asarray(self.scratch.sums)[worker, :, :m], missing_left)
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
        gains = scores[:m] + scores[m:-1] - scores[-1] - 1e-13 * abs(scores[-1])
        return np.where(np.isfinite(gains), gains, 0)
