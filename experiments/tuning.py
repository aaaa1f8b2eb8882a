"""Which parameters matter.

An Optuna sweep tries every combination of the four parameters on {datasets}, and logs each trial to
MLflow. On a full grid the variance of the log of the validation loss divides exactly into the
parameters' own effects, their interactions in pairs, and a remainder.
"""

from itertools import combinations

import polars as pl

from gbbench.report.plots import dots, heatmap
from gbbench.report.statistics import per_level, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import Finding, Tables, answer, listed, question, ranked
from gbbench.studies.lab import Lab, Parameters, Setup

NAMES = {
    "max_depth": "depth",
    "learning_rate": "η",
    "subsample": "subsample",
    "colsample_bytree": "colsample",
}
SPLIT = ("seed", "dataset")


class Settings(Setup):
    sweep: Parameters


def measure(lab: Lab, s: Settings) -> None:
    for train, _ in lab.splits():
        trials = lab.sweep(train, s.sweep).trials.rename(NAMES).sort(*NAMES.values())
        columns = trials.select(*NAMES.values(), loss="score").to_dict()
        lab.record("trials", dataset=train.name, **columns)


def effects(t: Tables) -> pl.DataFrame:
    """The share of each sweep's variance that each parameter, and each pair, explains."""
    loss = pl.col("loss").log()

    def explained(*names: str) -> pl.Expr:
        return loss.mean().over(*SPLIT, *names).var().over(SPLIT) / loss.var().over(SPLIT)

    shares = {name: explained(name) for name in NAMES.values()}
    for one, other in combinations(NAMES.values(), 2):
        shares[f"{one} × {other}"] = explained(one, other) - shares[one] - shares[other]
    sweeps = t["trials"].select(*SPLIT, **shares).unique(SPLIT, maintain_order=True)
    return sweeps.unpivot(index=SPLIT, variable_name="effect", value_name="share")


def plot(t: Tables) -> Figures:
    trials = t["trials"].with_columns(excess=pl.col("loss") / pl.min("loss").over(SPLIT) - 1)
    look: Look = {"title": "Variance explained", "percent": True, "reference": 0}
    cells = {"title": "Loss above the best trial's", "spec": ".1%"}
    panels = [
        dots(with_mean(effects(t)), "share", "effect", "dataset", **look),
        heatmap(trials, "depth", "η", "excess", **cells),
        heatmap(trials, "subsample", "colsample", "excess", **cells),
    ]
    return {"tuning": figure(*panels, size=(3.9, 4.2))}


@question(
    "Q10", "Which of depth, η, subsample and colsample matter most, and how do they interact?"
)
def what_matters(t: Tables) -> Finding:
    """Shares of variance, averaged over the tables. They depend on the ranges that are swept."""
    shares = ranked(per_level(effects(t), "share", "effect"), descending=True)
    alone = {name: share for name, share in shares.items() if name in NAMES.values()}
    pairs = [(name, share) for name, share in shares.items() if name not in alone]
    return answer(
        f"Mean share of the validation loss's variance: {listed(alone, '.0%')}. "
        f"The largest interactions: {listed(dict(pairs[:2]), '.0%')}."
    )
