"""What a split strategy provides."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from gbbench.errors import InputError
from gbbench.registry import Component


class Splitter(Component):
    """Says where numeric features may be cut. Define `cuts` or `thresholds`.

    The engine picks the best of the proposed cuts, and takes care of missing values, categories,
    constraints and stopping rules.
    """

    every_tree: ClassVar[bool] = False  # call `cuts` for each tree, with Hessians as the weights
    keeps_few_values: ClassVar[bool] = False  # promises a bin each for up to max_bin values
    at_random: ClassVar[bool] = False  # a node tries one of a number's cuts, not all
    every_gap: ClassVar[bool] = False  # unless it proposes cuts, all are tried, on sorted values

    def cuts(self, values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
        """One feature's thresholds for the whole fit, which then runs at full speed.

        `values` are its distinct values in increasing order, and `weights` their total weights.
        """
        raise InputError(f"The splitter {self.label} must define cuts or thresholds.")

    def thresholds(
        self, x: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One feature's thresholds at one node, given the node's rows. Runs in plain Python."""
        raise NotImplementedError

    @property
    def can_stream(self) -> bool:
        """Whether its cuts are proposed once, so that only the bins need be kept."""
        is_exact = self.every_gap and not self.defines("cuts")
        return not (is_exact or self.every_tree or self.defines("thresholds"))

    @classmethod
    def from_function(cls, cuts: Callable[..., np.ndarray]) -> type["Splitter"]:
        members = {"cuts": staticmethod(cuts), "__doc__": cuts.__doc__}
        return type(cuts.__name__, (cls,), {**members, "__module__": cuts.__module__})
