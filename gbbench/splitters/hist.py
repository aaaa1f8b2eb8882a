"""Histogram split finding."""

from typing import Literal

import numpy as np

from gbbench.registry import register
from gbbench.splitters.base import Splitter
from gbbench.trees.bins import midpoints


@register("splitter", "hist")
class Hist(Splitter):
    """Bins each feature once, by quantiles or into equal widths."""

    bins: Literal["quantile", "uniform"] = "quantile"

    keeps_few_values = True

    def cuts(self, values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
        if self.bins == "quantile" or len(values) <= max_bin:
            return quantile_cuts(values, weights, max_bin)
        finite = values[np.isfinite(values)].astype(np.float64)
        if len(finite) < 2:
            return midpoints(values[:-1], values[1:])
        shares = np.linspace(0, 1, _fitting_a_byte(max_bin) + 1)[1:-1]
        return (1 - shares) * finite[0] + shares * finite[-1]


def quantile_cuts(values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
    """Bins of equal weight. A heavy value gets one bin, and the others share the rest."""
    if len(values) <= max_bin:
        return midpoints(values[:-1], values[1:])
    n_bins = _fitting_a_byte(max_bin)
    running = np.cumsum(weights)
    if weights.max() > 2 * running[-1] / n_bins:
        # Capped at two shares, a heavy value has one quantile in each half: a cut on each side.
        heaviest = np.sort(weights)[::-1][: (n_bins + 1) // 2]
        lighter = running[-1] - np.cumsum(heaviest) + heaviest
        share = (lighter / (n_bins - 2 * np.arange(len(heaviest)))).min()
        weights = np.minimum(weights, 2 * max(share, 1e-15 * running[-1]))
        running = np.cumsum(weights)
    quantiles = running[-1] * (1 - 1e-12) / n_bins * np.arange(1, n_bins)
    holder = np.searchsorted(running, quantiles)
    last = np.clip(holder - (running[holder] - quantiles > weights[holder] / 2), 0, len(values) - 2)
    return midpoints(values[last], values[last + 1])


def _fitting_a_byte(max_bin: int) -> int:
    """XGBoost's customary 256 gives up one bin, so that the missing values' bin fits too."""
    return 255 if max_bin == 256 else max_bin
