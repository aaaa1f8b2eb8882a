"""What "auto" means for `reg_lambda`, `min_child_weight` and `max_step`.

Each is counted in rows or in the gradients' own noise, so none has units. See docs/algorithms.md.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gbbench.data.weights import RowUnit
from gbbench.engine.objective.base import Objective, Totals
from gbbench.jit import kernel
from gbbench.jit.intrinsics import add_unordered
from gbbench.settings import Settings

AUTOMATIC = ("reg_lambda", "min_child_weight", "max_step")
LONGEST_STEP = 3.0  # in an output's natural lengths
# Gains are in units of the noise, gradient² / Hessian. A split made at random gains a half.
LIGHT_ROWS, LIGHT_GAIN = 40.0, 2.5
SCALE_ROWS, SCALE_GAIN = 30.0, 4.0  # a scale's λ, and the least gain of any of its splits
FOLD_GAIN = 1.75  # for a location in folds, whose chance splits partly average out
FEW_ROWS = 100.0  # a smaller table, or a class with the Hessian of one, cannot gain that much
_EVEN_ODDS = 0.25  # a log loss's Hessian there


class LeafRule(NamedTuple):
    """For one tree."""

    split_lambda: float
    light_weight: float  # a split that makes a lighter child must gain more than `light_gain`
    light_gain: float
    leaf_lambda: float  # differs where trees grow on unit curvature, and leaves on the Hessian


class LeafRules(NamedTuple):
    """For all of an objective's trees. Its arrays are by output, and kernels read it too."""

    reg_lambda: float  # NaN for "auto"
    tests_light_splits: bool
    is_regression: bool
    has_scale: bool  # see Curvature
    location: int
    row: float  # the weight of one
    n_rows: float
    even_noise: float
    newton: np.ndarray
    lengths: np.ndarray
    shares: np.ndarray  # of the least gain, which so few rows can reach
    longest: np.ndarray  # step
    trusted: np.ndarray  # the longest step that is taken without a search
    weight: np.ndarray  # by row; empty if all are 1
    pairs: np.ndarray

    def for_tree(self, output: int, totals: Totals, out_of_fold: bool) -> LeafRule:
        """The rule for an output's next tree, from the derivatives of this round."""
        grown_on, hessian, squares = totals.curvature, totals.hessian, totals.squares
        row, n_rows, even_noise, newton = (
            self.row,
            self.n_rows,
            self.even_noise,
            self.newton[output],
        )
        noise = row * squares / grown_on if grown_on else 0.0
        on_hessian, length = newton and grown_on == hessian, self.lengths[output]
        is_scale, is_set = self.has_scale and output != self.location, self.reg_lambda >= 0

        penalty, light_weight, least_gain = hessian / n_rows, 0.0, LIGHT_GAIN
        if even_noise and on_hessian:
            # A classifier's noise falls as its classes part, and its Hessians with it.
            noise = min(noise, even_noise)
            penalty = 2 * math.sqrt(noise * even_noise)
            light_weight = LIGHT_ROWS * _EVEN_ODDS * even_noise
        elif is_scale:
            penalty, light_weight, least_gain = SCALE_ROWS * penalty, math.inf, SCALE_GAIN
        elif self.has_scale and newton:
            # A row's Hessian at the start, or rows of a wide scale would count for nothing.
            penalty, light_weight = min(penalty, row), math.inf
            if length == math.inf:  # or else a far group would be left to its scale
                penalty = min(penalty, row * _harmonic_mean(self.pairs[output], self.weight))
            least_gain = FOLD_GAIN if out_of_fold else SCALE_GAIN
        elif even_noise or not newton:
            penalty = even_noise or row
        elif length < math.inf:
            # The mean Hessian of counts is that of the largest, and would stifle the small ones.
            penalty, light_weight = min(penalty, noise or penalty), LIGHT_ROWS * grown_on / n_rows

        splits = penalty if on_hessian else row
        if is_set:
            splits = penalty = self.reg_lambda
        if self.is_regression and not newton:
            # In the target's units, λs² would stifle every searched step on house prices.
            penalty = row / length**2 if is_scale and not is_set else 0.0
        light_weight = light_weight if self.tests_light_splits else 0.0
        return LeafRule(splits, light_weight, least_gain * self.shares[output] * noise, penalty)


def leaf_rules(
    settings: Settings, automatic: Collection[str], objective: Objective, row: RowUnit
) -> LeafRules:
    curvature, is_regression = objective.curvature, objective.loss.task == "regression"
    is_set, sizes = "reg_lambda" not in automatic, np.ones(objective.n_outputs)
    weight = objective.rows.weight
    if curvature.noise:
        sizes = curvature.typical / (_EVEN_ODDS * curvature.noise)
    longest, trusted = np.full((2, objective.n_outputs), math.inf)
    # Log odds have no units, so a λ that was set for them already bounds their steps.
    if "max_step" in automatic and (is_regression or not is_set):
        longest[:] = LONGEST_STEP * curvature.length
    elif settings.max_step:
        longest[:] = settings.max_step
    if not is_set:
        trusted[curvature.location] = LONGEST_STEP * curvature.reach
    return LeafRules(
        reg_lambda=float(settings.reg_lambda) if is_set else math.nan,
        tests_light_splits="min_child_weight" in automatic,
        is_regression=is_regression,
        has_scale=bool(curvature.has_scale),
        location=int(curvature.location),
        row=float(row.weight),
        n_rows=float(row.n_rows),
        even_noise=float(row.weight * curvature.noise),
        newton=objective.newton,
        lengths=curvature.length,
        shares=np.minimum(1.0, sizes * row.n_rows / FEW_ROWS),
        longest=longest,
        trusted=trusted,
        weight=np.require([] if weight is None else weight, float, ["C", "W"]),
        pairs=objective.pairs,
    )


@kernel
def _harmonic_mean(pairs: np.ndarray, weight: np.ndarray) -> float:
    """Of the rows' Hessians: the precision of their mean variance."""
    total = variance = 0.0
    for row in range(len(pairs)):
        share = weight[row] if len(weight) else 1.0
        total = add_unordered(total, share)
        variance = add_unordered(variance, share * (share / max(pairs[row, 1], 1e-200)))
    return total / variance
