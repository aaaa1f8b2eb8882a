"""Boosting as gradient descent.

Each round fits a tree to the negative gradient of the loss at the current scores. Here the
gradient is taken twice at {points} scores: from the loss's own formula, which training uses, and by
central differences of its value.
"""

import numpy as np
import polars as pl
from scipy.special import expit

from gbbench.registry import resolve
from gbbench.report.diagrams import loop
from gbbench.report.plots import lines
from gbbench.report.statistics import by_level
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, claim, compound, holds_if
from gbbench.studies.lab import Lab, Setup

LOOP = [
    "Start from the best constant F",
    "Take r = −∂L/∂F for each row",
    "Fit a tree to r",
    "Set each leaf to lower L most",
    "Add η times the tree to F",
]


class Settings(Setup):
    points: int
    reach: float
    step: float


def measure(lab: Lab, s: Settings) -> None:
    raw = np.linspace(-s.reach, s.reach, s.points)
    for name, prediction in (("squared", raw), ("logistic", expit(raw))):
        loss = resolve("loss", name)
        for label in (0, 1):
            y = np.full_like(raw, label)
            slope = (loss.value(y, raw + s.step) - loss.value(y, raw - s.step)) / (2 * s.step)
            lab.record(
                "gradients",
                case=f"{name}, y = {label}",
                score=raw,
                loss=loss.value(y, raw),
                negative_gradient=-loss.gradient_hessian(y, raw)[0],
                by_differences=-slope,
                residual=y - prediction,
            )


def plot(t: Tables) -> Figures:
    curves = t["gradients"].rename({"score": "score F"})
    return {
        "gradient_view": figure(
            loop(LOOP, "each round", title="The training loop"),
            lines(curves, "score F", "loss", "case", title="Losses"),
            lines(curves, "score F", "negative_gradient", "case", title="What a tree fits"),
        )
    }


@claim("C04", "The negative gradient is the residual for squared loss and y - p for log loss.")
def gradient_is_the_residual(t: Tables) -> Finding:
    """At every score, both gradients are within 0.0001 of y - F, or of y - p."""
    distance = (pl.col("negative_gradient", "by_differences") - pl.col("residual")).abs().max()
    formula, differences = t["gradients"].select(distance).row(0)
    by_case = by_level(t["gradients"], "case")
    return compound(
        {
            case: holds_if(max(part.select(distance).row(0)) < 1e-4)
            for case, part in by_case.items()
        },
        f"Over {len(t['gradients'])} points, to six digits, the largest distance from the residual "
        f"is {formula:.2g} by formula and {differences:.2g} by differences.",
    )
