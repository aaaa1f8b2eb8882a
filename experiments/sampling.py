"""Sampling rows and columns.

Each tree sees a share of the rows or of the columns, on tables of several sizes, stopping early
with at most {stopping.n_estimators} trees. Variance is half the mean squared difference between the
raw scores of two models of {fixed_trees} trees, fitted on disjoint halves of the training rows. The
number of features is varied, at the same sizes, on a generated problem in which 8 matter. Times are
for {timed_rows} generated rows of {timed_columns} columns.
"""

import numpy as np
import polars as pl

from gbbench.data.dataset import Dataset
from gbbench.report.plots import change_dots, facets, lines
from gbbench.report.statistics import (
    Interval,
    against,
    changes,
    excess,
    per_level,
    relative,
    with_mean,
)
from gbbench.report.style import Figures, Look, Panel, figure
from gbbench.studies.claims import (
    Finding,
    Tables,
    answer,
    below,
    by_size,
    claim,
    compound,
    listed,
    question,
    with_size_in_words,
)
from gbbench.studies.lab import Lab, Parameters, Setup, how_many_ran_out, ran_out, score
from gbbench.studies.stopwatch import seconds

HALF, ALL = 0.5, 1.0


class Settings(Setup):
    stopping: Parameters
    row_shares: list[float]
    column_shares: list[float]
    features: list[int]
    fixed_trees: int
    timed_rows: int
    timed_columns: int


def measure_each_size(lab: Lab, s: Settings) -> None:
    def stopped(train: Dataset, test: Dataset, sampling: Parameters) -> Parameters:
        model = lab.fit(train, **sampling, **s.stopping)
        return {"loss": score(model, test), "ran_out": ran_out(model)}

    for train, test in lab.splits():
        for share in s.row_shares:
            outcome = stopped(train, test, {"subsample": share})
            lab.record("rows", dataset=test.name, subsample=share, **outcome)
        for share in s.column_shares:
            halves = lab.hold_out(train, 0.5)
            fits = (lab.fit(h, colsample_bytree=share, n_estimators=s.fixed_trees) for h in halves)
            one, other = (model.predict_raw(test.X) for model in fits)
            variance = np.mean((one - other) ** 2) / 2
            lab.record("variance", dataset=test.name, colsample=share, variance=variance)
    for count in s.features:
        train, test = lab.split("synthetic_regression", columns=count)
        for share in (HALF, ALL):
            outcome = stopped(train, test, {"colsample_bytree": share})
            lab.record("columns", features=count, colsample=share, **outcome)


def clock(lab: Lab, s: Settings) -> None:
    data = lab.load({"name": "synthetic_regression", "columns": s.timed_columns}, s.timed_rows)
    for share in s.column_shares:
        taken = seconds(lab.fit, data, colsample_bytree=share, n_estimators=s.fixed_trees)
        lab.record("timing_columns", dataset=data.name, colsample=share, seconds=taken)


def half_against_all(t: Tables) -> pl.DataFrame:
    scored = against(t["columns"], "loss", "colsample", ALL, ["features", "size"])
    return scored.with_columns(width=pl.format("{} features", "features"))


def plot(t: Tables) -> Figures:
    def by_dataset(table: pl.DataFrame, x: str, y: str, ylabel: str) -> list[Panel]:
        table = with_size_in_words(with_mean(table))
        return facets(table, "dataset", lines, x, y, "size", percent=True, ylabel=ylabel)

    rows = excess(t["rows"], "loss", "subsample", ["dataset", "size"])
    by_rows = by_dataset(rows, "subsample", "excess", "test loss above the best share's")
    variance = relative(t["variance"], "variance", "colsample", ALL, ["dataset", "size"])
    by_columns = by_dataset(variance, "colsample", "change", "variance against all columns")
    look: Look = {"title": "Half of the columns", "xlabel": "test loss against all columns"}
    widths = change_dots(with_size_in_words(half_against_all(t)), "width", "size", **look)
    times = relative(t["timing_columns"], "seconds", "colsample", ALL)
    look = {"title": "Columns: time", "ylabel": "time against all columns", "percent": True}
    return {
        "sampling": figure(*by_rows, columns=4, size=(3.1, 2.7)),
        "variance": figure(*by_columns, columns=4, size=(3.1, 2.7)),
        "features": figure(widths, size=(4.8, 3.0)),
        "timing_columns": figure(lines(times, "colsample", "change", **look)),
    }


@claim("C24", "Sampling 50-60% of the rows, the customary share, is a good choice.")
@by_size("rows")
def customary_share_is_good(t: Tables) -> Finding:
    """On average over the tables, shares of 0.5 and 0.6 are each within 2% of each table's best."""
    by_share = per_level(excess(t["rows"], "loss", "subsample"), "excess", "subsample")
    customary = {share: loss for share, loss in by_share.items() if 0.5 <= share <= 0.6}
    return compound(
        {f"{share:.0%} is good": below(0.02, loss) for share, loss in customary.items()},
        f"Test loss above the best share's: {listed(customary | {ALL: by_share[ALL]}, '+.1%')}. "
        f"{how_many_ran_out(t['rows'])}",
    )


@by_size("variance")
def half_cuts_variance(t: Tables) -> Finding:
    change = changes(t["variance"], "variance", "colsample", ALL)[HALF]
    told = f"With half the columns, variance changes by {change:+.1%} on average."
    return Finding(below(0, change), told)


@claim("C25", "Sampling columns lowers variance and time.")
def columns_cut_variance_and_time(t: Tables) -> Finding:
    """With half the columns, both variance and time are lower than with all. Time is taken at one
    size."""
    variance = half_cuts_variance(t)
    time = changes(t["timing_columns"], "seconds", "colsample", ALL)[HALF]
    return compound(
        {"it lowers variance": variance.verdict, "it lowers time": below(0, time)},
        variance.evidence.replace("The verdict", "The verdict on variance", 1),
        f"Time changes by {time:+.0%}.",
    )


@question("Q09", "What happens at colsample 1.0, and does it depend on the number of features?")
@by_size("columns")
def all_columns(t: Tables) -> Finding:
    """Test loss with half of the columns against all of them. An interval around 0 is unclear."""

    def winner(change: Interval) -> str:
        return "unclear" if 0 in change else "1.0 is better" if change.mean > 0 else "0.5 is better"

    by_width = per_level(half_against_all(t), "change", "width")
    return answer(
        f"Test loss at colsample 0.5 against 1.0: {listed(by_width, '+.1%')}. "
        f"{how_many_ran_out(t['columns'])}",
        parts={f"With {width}": winner(change) for width, change in by_width.items()},
    )
