"""What a split tries to improve."""

import ctypes
from typing import ClassVar

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component, register
from gbbench.trees.machine import CALLBACK
from gbbench.trees.work import ENTROPY, GRADIENT, PLUG_IN, SQUARES, WEIGHT


class Criterion(Component):
    """A researcher's own gain or regulariser, in plain NumPy.

    A split's gain is `score(left) + score(right) - score(parent)`, and it must exceed γ. `G` and
    `H` are arrays of gradient and Hessian sums, one entry a candidate child; with several classes
    the scores of the classes are added.
    """

    code: ClassVar[int] = PLUG_IN
    for_classes: ClassVar[bool] = False  # needs class labels, as a forest and AdaBoost have

    def __init_subclass__(cls) -> None:
        # A compiled gain is its own class's formula, not a subclass's.
        owner = next(base for base in cls.__mro__ if {"code", "score"} & vars(base).keys())
        cls.code = vars(owner).get("code", PLUG_IN)

    def score(self, G: np.ndarray, H: np.ndarray) -> np.ndarray:
        raise InputError(f"The criterion {self.label} must define score(self, G, H).")

    def leaf_value(self, G: np.ndarray, H: np.ndarray) -> np.ndarray:
        """Optional: the Newton step that goes with `score`, in place of -T(G)/(H+λ)."""
        raise NotImplementedError

    @property
    def sets_leaves(self) -> bool:
        return type(self).leaf_value is not Criterion.leaf_value


@register("criterion", "newton")
class Newton(Criterion):
    """The second-order gain, ½ T(G)²/(H+λ)."""

    code = SQUARES

    def score(self, G: np.ndarray, H: np.ndarray) -> np.ndarray:
        """For subclasses to build on. The compiled gain also has λ and α."""
        return 0.5 * G**2 / H


@register("criterion", "variance")
class Variance(Newton):
    """The fall in squared error: the second-order gain with the weights as Hessians."""


@register("criterion", "gini")
class Gini(Newton):
    """The fall in Gini impurity, which is the variance of one-hot labels."""

    for_classes = True


@register("criterion", "entropy")
class Entropy(Criterion):
    """Information gain."""

    code = ENTROPY
    for_classes = True


class Scorer:
    """Lets a kernel ask a plug-in criterion for gains. It cannot pass an error on, so keeps it."""

    sums: np.ndarray  # the grower's `Work.sums`

    def __init__(self, criterion: Criterion) -> None:
        self._criterion, self._callback = criterion, CALLBACK(self._write_gains)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value
        self.failure: BaseException | None = None

    def _write_gains(self, worker: int, m: int, missing_left: int) -> None:
        sums = self.sums[worker, :, :m]
        sums[-1] = 0
        try:
            if self.failure is None:
                sums[-1] = self._gains(sums[:-1], missing_left)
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
