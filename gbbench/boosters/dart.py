"""Dropouts meet multiple additive regression trees (Rashmi and Gilad-Bachrach 2015)."""

from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from gbbench.boosters.gbtree import GradientBooster
from gbbench.engine.fit import Fit
from gbbench.model.ensemble import Round
from gbbench.registry import register

Probability = Annotated[float, Interval(ge=0, le=1)]


@register("booster", "dart")
class Dart(GradientBooster):
    """Each round hides some earlier trees, fits a new one without them, and shares their weight."""

    rate_drop: Probability = 0.1
    skip_drop: Probability = 0.0  # the chance that a round drops nothing
    one_drop: bool = False  # drop at least one
    sample_type: Literal["uniform", "weighted"] = "uniform"
    normalize_type: Literal["tree", "forest"] = "tree"

    def round(self, fit: Fit, index: int) -> Round:
        dropped = self._draw(fit.rng(index, "drop"), np.array(fit.model.weights))
        k, rate = len(dropped), fit.settings.learning_rate
        if k == 0:
            return Round(fit.gradient_trees(index))
        if self.normalize_type == "tree":
            factor, weight = k / (k + rate), 1 / (k + rate)
        else:
            factor = weight = 1 / (1 + rate)

        hidden = fit.contribution(dropped)
        without = fit.raw - hidden
        fit.raw[:] = without
        trees = fit.gradient_trees(index)
        fit.raw[:] = without + factor * hidden + weight * (fit.raw - without)
        return Round(trees, weight=weight, dropped=dropped, factor=factor)

    def _draw(self, rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
        if len(weights) == 0 or rng.random() < self.skip_drop:
            return np.zeros(0, np.int64)
        odds = weights / weights.mean() if self.sample_type == "weighted" else np.ones_like(weights)
        dropped = np.flatnonzero(rng.random(len(odds)) < self.rate_drop * odds)
        if self.one_drop and len(dropped) == 0:
            return rng.choice(len(odds), 1, p=odds / odds.sum())
        return dropped
