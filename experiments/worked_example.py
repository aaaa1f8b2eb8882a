"""Boosting five points by hand.

Stumps with squared loss, η = {model.learning_rate} and no penalty fit x = {x} to y = {y}. Each
stump is fitted to the residuals of the rounds before it. Nothing here is random.
"""

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.report.diagrams import loop, steps
from gbbench.report.style import Figures, figure
from gbbench.studies.claims import Finding, Tables, claim, compound, holds_if
from gbbench.studies.lab import Lab, Setup

STAGES = ["Start from the mean", "Take the residuals", "Fit a stump to them", "Add η times it"]
QUOTED_START = 78
QUOTED_TREES = [(2.5, -23, 15.33, 191.5), (4.5, -6.08, 24.33, 80.48)]  # cut, left, right, MSE
QUOTED_FIT = [63.46, 63.46, 82.62, 82.62, 97.83]
QUOTED_FIRST_MSE = 375


class Settings(Setup):
    x: list[float]
    y: list[float]


def measure(lab: Lab, s: Settings) -> None:
    x, y = np.array(s.x), np.array(s.y)
    data = lab.note(Dataset(x[:, None], y, "regression"))
    model = lab.fit(data)
    before = np.full(len(y), model.model_.start.item())
    lab.record("points", round=0, x=x, y=y, prediction=before)
    lab.record("trees", round=0, mse=np.mean((y - before) ** 2))
    cuts = model.nodes().filter(depth=0)["threshold"]
    for number, (cut, after) in enumerate(zip(cuts, model.staged_predict(data.X), strict=True), 1):
        stump = (after - before) / s.model["learning_rate"]
        columns = {"prediction": after, "residual": y - before, "stump": stump, "cut": cut}
        lab.record("points", round=number, x=x, y=y, **columns)
        mse = np.mean((y - after) ** 2)
        lab.record("trees", round=number, mse=mse, cut=cut, left=stump[0], right=stump[-1])
        before = after


def plot(t: Tables) -> Figures:
    residuals, fits = [], []
    for number, mse in t["trees"].select("round", "mse").iter_rows():
        points = t["points"].filter(round=number)
        cuts = t["trees"].filter(pl.col("round") <= number)["cut"].drop_nulls().to_list()
        title = f"After {number} {'tree' if number == 1 else 'trees'}: MSE {mse:.4g}"
        fits.append(steps(points, "x", "y", "prediction", cuts, title=title))
        if number:
            title = f"Tree {number} fits the residuals"
            residuals.append(steps(points, "x", "residual", "stump", cuts[-1:], title=title))
    story = loop(STAGES, "each round", title="The recipe")
    return {"rounds": figure(*fits, story, *residuals, columns=len(fits), size=(3.6, 2.7))}


@claim(
    "C02",
    "Stumps at η = 0.5 on x = 1..5, y = 50, 60, 80, 90, 110 start from 78. Tree 1 cuts at 2.5 "
    "(-23, 15.33) for an MSE of 191.5, and tree 2 at 4.5 (-6.08, 24.33) for 80.48, predicting "
    "63.46, 63.46, 82.62, 82.62, 97.83.",
)
def rounds_are_as_quoted(t: Tables) -> Finding:
    """Every quoted figure is within 0.01 of the computed one."""
    start = t["points"].filter(round=0)["prediction"][0]
    trees = (
        t["trees"].filter(pl.col("round").is_between(1, 2)).select("cut", "left", "right", "mse")
    )
    fit = t["points"].filter(round=2)["prediction"].to_numpy()
    parts = ["the start", "tree 1", "tree 2", "the predictions"]
    computed = [start, *trees.rows(), fit]
    quoted = [np.array(each) for each in (QUOTED_START, *QUOTED_TREES, QUOTED_FIT)]
    apart = [np.abs(theirs - ours).max() for ours, theirs in zip(computed, quoted, strict=True)]
    told = "; ".join("cut {:g} ({:.2f}, {:.2f}), MSE {:.2f}".format(*row) for row in trees.rows())
    return compound(
        {part: holds_if(distance <= 0.01) for part, distance in zip(parts, apart, strict=True)},
        f"Start {start:g}; {told}; predictions {', '.join(f'{value:.2f}' for value in fit)}. "
        f"The largest difference from a quoted figure is {max(apart):.3f}.",
    )


@claim("C03", "For y = 50, 60, 80, 90, 110, the MSE before the first tree is 375.")
def first_mse_is_as_quoted(t: Tables) -> Finding:
    """The MSE of the start value rounds to the quoted figure."""
    mse = t["trees"].filter(round=0)["mse"].item()
    return Finding(holds_if(round(mse) == QUOTED_FIRST_MSE), f"The MSE at the start is {mse:g}.")
