"""Histogram split finding."""

from typing import Any, Literal

import numpy as np

from gbbench.jit import kernel
from gbbench.registry import register
from gbbench.splitters.base import Splitter
from gbbench.trees.bins import midpoint, midpoints


@register("splitter", "hist")
class Hist(Splitter):
    """Bins each feature once, by quantiles or into equal widths."""

    bins: Literal["quantile", "uniform"] = "quantile"

    keeps_few_values = True

    def cuts(self, values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
        if self.bins == "quantile" or len(values) <= max_bin:
            return quantile_cuts(values, weights, max_bin)
        finite = values[np.isfinite(values)]
        if len(finite) < 2:
            return midpoints(values)
        shares = np.linspace(0, 1, _fitting_a_byte(max_bin) + 1)[1:-1]
        return (1 - shares) * finite[0] + shares * finite[-1]


def quantile_cuts(values: np.ndarray, weights: np.ndarray, max_bin: int) -> np.ndarray:
    """Bins of equal weight. A heavy value gets one bin, and the others share the rest."""
    if len(values) <= max_bin:
        return midpoints(values)
    cuts = np.empty(_fitting_a_byte(max_bin) - 1)
    if (n_cuts := _cut_evenly(values, weights, cuts, 2.0)) < 0:
        n_cuts = _cut_evenly(values, _capped(weights, len(cuts) + 1), cuts, np.inf)
    return cuts[:n_cuts]


@kernel
def _cut_evenly(values: Any, weights: Any, cuts: Any, most_shares: float) -> int:
    """Write the gap nearest to each quantile, and count them; -1 if a value is too heavy."""
    total = heaviest = 0.0
    for weight in weights:
        total, heaviest = total + weight, max(heaviest, weight)
    if heaviest > most_shares * total / (len(cuts) + 1):
        return -1
    share, holder, running = total * (1 - 1e-12) / (len(cuts) + 1), 0, weights[0]
    n_cuts, previous = 0, -1
    for k in range(1, len(cuts) + 1):
        while running < k * share and holder < len(values) - 1:
            holder += 1
            running += weights[holder]
        gap = min(max(holder - (running - k * share > weights[holder] / 2), 0), len(values) - 2)
        cuts[n_cuts] = midpoint(values[gap], values[gap + 1])
        n_cuts, previous = n_cuts + (gap > previous), gap
    return n_cuts


def _capped(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Capped at two shares, a heavy value has one quantile in each half: a cut on each side."""
    total, heaviest = weights.sum(), np.sort(weights)[::-1][: (n_bins + 1) // 2]
    lighter = total - heaviest.cumsum() + heaviest
    share = (lighter / (n_bins - 2 * np.arange(len(heaviest)))).min()
    return np.minimum(weights, 2 * max(share, 1e-15 * total))


def _fitting_a_byte(max_bin: int) -> int:
    """XGBoost's customary 256 gives up one bin, so that the missing values' bin fits too."""
    return 255 if max_bin == 256 else max_bin
