"""XGBoost's approximate split finding."""

import numpy as np

from gbbench.registry import register
from gbbench.splitters.base import Splitter
from gbbench.splitters.hist import quantile_cuts


@register("splitter", "approx")
class Approx(Splitter):
    """Proposes Hessian-weighted quantiles anew for each tree."""

    every_tree = keeps_few_values = True

    def cuts(self, values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
        return quantile_cuts(values, weights, max_bin)
