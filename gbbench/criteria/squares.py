"""Criteria whose gain is a fall in squared error."""

import numpy as np

from gbbench.criteria.base import SQUARES, Criterion
from gbbench.registry import register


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
