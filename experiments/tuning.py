"""Which parameters matter.

An Optuna sweep tries every combination of the four parameters, on tables of several sizes. The
first seed's trials are logged to MLflow. A trial holds out some of the training rows, on which it
stops early and is scored, and has at most {model.n_estimators} trees. On a full grid the variance
of the log of the validation loss divides exactly into the parameters' own effects, their
interactions in pairs, and a remainder. The grids are drawn for the tables that reach every size.
"""

from itertools import combinations

import polars as pl

from gbbench.report.plots import dots, facets, heatmap
from gbbench.report.statistics import by_level, per_level, with_mean
from gbbench.report.style import Figures, Look, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    answer,
    at_every_size,
    by_size,
    listed,
    question,
    ranked,
    with_size_in_words,
)
from gbbench.studies.lab import Lab, Parameters, Setup

NAMES = {
    "max_depth": "depth",
    "learning_rate": "η",
    "subsample": "subsample",
    "colsample_bytree": "colsample",
}
SPLIT = ("seed", "size", "dataset")


class Settings(Setup):
    sweep: Parameters


def measure_each_size(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        trials = (
            lab.sweep(train, {"test": test, **s.sweep}).trials.rename(NAMES).sort(*NAMES.values())
        )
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
    shares = with_size_in_words(with_mean(effects(t)))
    look: Look = {"percent": True, "reference": 0, "xlabel": "share of the variance"}
    panels = facets(shares, "dataset", dots, "share", "effect", "size", **look)
    cells = [
        heatmap(part, x, y, "excess", spec=".1%", title=f"{size}: loss above the best")
        for x, y in (("depth", "η"), ("subsample", "colsample"))
        for size, part in by_level(with_size_in_words(at_every_size(trials)), "size").items()
    ]
    return {
        "tuning": figure(*panels, size=(4.0, 3.9)),
        "grids": figure(*cells, columns=len(cells) // 2, size=(3.5, 2.6)),
    }


@question(
    "Q10", "Which of depth, η, subsample and colsample matter most, and how do they interact?"
)
@by_size("trials")
def what_matters(t: Tables) -> Finding:
    """Shares of variance, averaged over the tables. They depend on the values that are swept. The
    parameter with the largest share is named with any whose interval overlaps its own."""
    shares = ranked(per_level(effects(t), "share", "effect"), descending=True)
    alone = {name: share for name, share in shares.items() if name in NAMES.values()}
    pairs = {name: share for name, share in shares.items() if name not in alone}
    top = next(iter(alone.values()))
    leaders = [name for name in NAMES.values() if alone[name].high >= top.low]
    return answer(
        f"Mean share of the validation loss's variance: {listed(alone, '.0%')}. "
        f"The largest interactions: {listed(dict(list(pairs.items())[:2]), '.0%')}.",
        parts={"What matters most": " or ".join(leaders)},
    )
