"""Gradient-based one-side sampling (Ke et al. 2017)."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Lt

from gbbench.registry import register
from gbbench.row_samplers.base import RowSampler


@register("row_sampler", "goss")
class Goss(RowSampler):
    """Keeps the largest gradients, and a random few of the rest that stand for them all."""

    top: Annotated[float, Ge(0), Lt(1)] = 2 / 3  # the part of the sample that is kept for its size

    default_share = 0.3

    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        size, n = np.abs(gradient), len(gradient)
        n_small = n - int(self.top * share * n)
        large = size > np.partition(size, n_small - 1)[n_small - 1]  # ties count as small
        n_large = np.count_nonzero(large)
        chance = (share * n - n_large) / (n - n_large)
        return ((rng.random(n, np.float32) < chance) & ~large) * (1 / chance) + large
