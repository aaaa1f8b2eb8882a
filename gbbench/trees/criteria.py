"""What a split tries to improve."""

from typing import ClassVar

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component, register
from gbbench.trees.work import ENTROPY, PLUG_IN, SQUARES


class Criterion(Component):
    """A researcher's own gain or regulariser, in plain NumPy.

    A split's gain is `score(left) + score(right) - score(parent)`, and it must exceed γ. `G` and
    `H` are arrays of gradient and Hessian sums, one entry a candidate child; with several classes
    the scores of the classes are added.
    """

    code: ClassVar[int] = PLUG_IN
    for_classes: ClassVar[bool] = False  # needs class labels, as a forest and AdaBoost have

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
