"""What a split tries to improve."""

from typing import ClassVar

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component

SQUARES, ENTROPY, PLUG_IN = range(3)  # the gains that are compiled, and any other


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
