"""Minimal-variance sampling (Ibragimov and Gusev 2019)."""

from typing import Annotated

import numpy as np
from annotated_types import Gt

from gbbench.registry import register
from gbbench.row_samplers.base import RowSampler


@register("row_sampler", "mvs")
class Mvs(RowSampler):
    """Keeps a row with a chance that follows √(g² + λh²), and weighs it by the inverse."""

    evenness: Annotated[float, Gt(0)] = 1.0  # √λ, in typical Newton steps

    default_share = 0.8

    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        slope, bend = (np.abs(x) / (np.abs(x).mean() or 1) for x in (gradient, hessian))
        chance, n = np.sqrt(slope**2 + (self.evenness * bend) ** 2 + 1e-12), len(slope)
        chance *= share * n / chance.sum() if share < 1 else np.inf
        # What rows cannot use above a chance of 1 goes to the others.
        while (missing := share * n - np.minimum(chance, 1, out=chance).sum()) > 1e-3 * share * n:
            chance *= 1 + missing / (share * n - missing - np.count_nonzero(chance == 1))
        return (rng.random(n, np.float32) < chance) / chance
