"""What "auto" means for `reg_lambda`, `min_child_weight` and `max_step`.

Each is counted in rows or in the gradients' own noise, so none has units. See docs/algorithms.md.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gbbench.data.weights import RowUnit
from gbbench.engine.objective.base import Objective, Totals
from gbbench.settings import Settings

AUTOMATIC = ("reg_lambda", "min_child_weight", "max_step")
LONGEST_STEP = 3.0  # in an output's natural lengths
# Gains are in units of the noise, gradient² / Hessian. A split made at random gains a half.
LIGHT_ROWS, LIGHT_GAIN = 40.0, 2.5
SCALE_ROWS, SCALE_GAIN = 30.0, 4.0  # a scale's λ, and the least gain of any of its splits
FEW_ROWS = 100.0  # a smaller table, or a class with the Hessian of one, cannot gain that much
_EVEN_ODDS = 0.25  # a log loss's Hessian there


class LeafRule(NamedTuple):
    """For one tree."""

    split_lambda: float
    light_weight: float  # a split that makes a lighter child must gain more than `light_gain`
    light_gain: float
    leaf_lambda: float  # differs where trees grow on unit curvature, and leaves on the Hessian


class LeafRules:
    def __init__(
        self, settings: Settings, automatic: Collection[str], objective: Objective, row: RowUnit
    ) -> None:
        self._objective, self._row, curvature = objective, row, objective.curvature
        self._lambda = None if "reg_lambda" in automatic else float(settings.reg_lambda)
        self._tests_light_splits = "min_child_weight" in automatic
        self._is_regression = objective.loss.task == "regression"
        self._lengths, self._newton = curvature.length.tolist(), objective.newton.tolist()
        self._even_noise = row.weight * curvature.noise
        sizes = curvature.typical / (_EVEN_ODDS * curvature.noise) if curvature.noise else None
        self._shares = [
            min(1.0, size * row.n_rows / FEW_ROWS)
            for size in ([1.0] * objective.n_outputs if sizes is None else sizes.tolist())
        ]

        # The longest step of each output, and the longest that is trusted without a search.
        self.longest = [float(settings.max_step) or math.inf] * objective.n_outputs
        self.trusted = [math.inf] * objective.n_outputs
        # Log odds have no units, so a λ that was set for them already bounds their steps.
        if "max_step" in automatic and (self._is_regression or self._lambda is None):
            self.longest = [LONGEST_STEP * length for length in self._lengths]
        if self._lambda is None:
            self.trusted[curvature.location] = LONGEST_STEP * curvature.reach

    def _harmonic_mean(self, output: int) -> float:
        """Of the rows' Hessians: the precision of their mean variance."""
        weight, hessian = self._objective.rows.weight_or_ones, self._objective.pairs[output, :, 1]
        variance = (weight * (weight / np.maximum(hessian, 1e-200))).sum()
        return float(self._row.weight * weight.sum() / variance)

    def __call__(self, output: int, totals: Totals, out_of_fold: bool) -> LeafRule:
        """The rule for an output's next tree, from the derivatives of this round."""
        grown_on, hessian, squares = totals.curvature, totals.hessian, totals.squares
        row, n_rows, even_noise = self._row.weight, self._row.n_rows, self._even_noise
        noise = row * squares / grown_on if grown_on else 0.0
        on_hessian, length = self._newton[output] and grown_on == hessian, self._lengths[output]
        curvature = self._objective.curvature
        is_scale = curvature.has_scale and output != curvature.location

        penalty, light_weight, least_gain = hessian / n_rows, 0.0, LIGHT_GAIN
        if even_noise and on_hessian:
            # A classifier's noise falls as its classes part, and its Hessians with it.
            noise = min(noise, even_noise)
            penalty = 2 * math.sqrt(noise * even_noise)
            light_weight = LIGHT_ROWS * _EVEN_ODDS * even_noise
        elif is_scale:
            penalty, light_weight, least_gain = SCALE_ROWS * penalty, math.inf, SCALE_GAIN
        elif curvature.has_scale and self._newton[output]:
            # A row's Hessian at the start, or rows of a wide scale would count for nothing.
            penalty, light_weight = min(penalty, row), math.inf
            if length == math.inf:  # or else a far group would be left to its scale
                penalty = min(penalty, self._harmonic_mean(output))
            least_gain = LIGHT_GAIN if out_of_fold else SCALE_GAIN
        elif even_noise or not self._newton[output]:
            penalty = even_noise or row
        elif length < math.inf:
            # The mean Hessian of counts is that of the largest, and would stifle the small ones.
            penalty, light_weight = min(penalty, noise or penalty), LIGHT_ROWS * grown_on / n_rows

        splits = penalty if on_hessian else row
        if self._lambda is not None:
            splits = penalty = self._lambda
        if self._is_regression and not self._newton[output]:
            # In the target's units, λs² would stifle every searched step on house prices.
            penalty = row / length**2 if is_scale and self._lambda is None else 0.0
        light_weight = light_weight if self._tests_light_splits else 0.0
        return LeafRule(splits, light_weight, least_gain * self._shares[output] * noise, penalty)
