"""Stochastic gradient boosting (Friedman 2002)."""

import numpy as np

from gbbench.registry import register
from gbbench.row_samplers.base import RowSampler


@register("row_sampler", "uniform")
class Uniform(RowSampler):
    """Keeps each row with the same chance."""

    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        """For subclasses to build on. The engine draws this class's own sample by hashing."""
        return rng.random(len(gradient)) < share
