"""The Bayesian bootstrap (Rubin 1981)."""

import math
from typing import Annotated

import numpy as np
from annotated_types import Interval

from gbbench.registry import register
from gbbench.row_samplers.base import RowSampler


@register("row_sampler", "bayesian")
class Bayesian(RowSampler):
    """Gives each row a random weight, whose mean is 1."""

    temperature: Annotated[float, Interval(ge=0, le=10)] = 1.0  # 0: all weigh the same

    def weights(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        n, mean = len(gradient), math.gamma(1 + self.temperature)
        weights = rng.standard_exponential(n) ** self.temperature / mean
        return weights if share == 1 else weights * (rng.random(n) < share)
