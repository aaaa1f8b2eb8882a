"""Sampling rows and columns.

Each tree sees a share of the rows or of the columns, with early stopping, on {datasets}. Variance
is half the mean squared difference between the raw scores of two models of {fixed_trees} trees,
fitted on disjoint halves of the training rows. The number of features is varied on a generated
problem in which 8 matter. Times are for {timed_rows} generated rows of {timed_columns} columns.
"""

import numpy as np
import polars as pl

from gbbench.report.plots import lines
from gbbench.report.statistics import changes, excess, per_level, relative, with_mean
from gbbench.report.style import Figures, Look, Panel, figure
from gbbench.studies.claims import Finding, Tables, answer, below, claim, compound, listed, question
from gbbench.studies.lab import Lab, Parameters, Setup, score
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


def measure(lab: Lab, s: Settings) -> None:
    for train, test in lab.splits():
        losses = [score(lab.fit(train, subsample=p, **s.stopping), test) for p in s.row_shares]
        lab.record("rows", dataset=test.name, subsample=s.row_shares, loss=losses)
        for share in s.column_shares:
            halves = lab.hold_out(train, 0.5)
            fits = (lab.fit(h, colsample_bytree=share, n_estimators=s.fixed_trees) for h in halves)
            one, other = (model.predict_raw(test.X) for model in fits)
            variance = np.mean((one - other) ** 2) / 2
            lab.record("variance", dataset=test.name, colsample=share, variance=variance)
    for count in s.features:
        train, test = lab.split("synthetic_regression", columns=count)
        for share in s.column_shares:
            loss = score(lab.fit(train, colsample_bytree=share, **s.stopping), test)
            lab.record("columns", features=count, colsample=share, loss=loss)


def clock(lab: Lab, s: Settings) -> None:
    data = lab.load({"name": "synthetic_regression", "columns": s.timed_columns}, s.timed_rows)
    for share in s.column_shares:
        taken = seconds(lab.fit, data, colsample_bytree=share, n_estimators=s.fixed_trees)
        lab.record("timing_columns", dataset=data.name, colsample=share, seconds=taken)


def against_all(table: pl.DataFrame, value: str, within: str = "dataset") -> pl.DataFrame:
    return relative(table, value, "colsample", ALL, within=[within])


def plot(t: Tables) -> Figures:
    def columns(table: pl.DataFrame, by: str | None, what: str) -> Panel:
        look: Look = {"ylabel": f"{what} against all columns", "title": f"Columns: {what}"}
        return lines(table, "colsample", "change", by, percent=True, **look)

    rows = with_mean(excess(t["rows"], "loss", "subsample"))
    look: Look = {"ylabel": "test loss above the best share's", "title": "Rows"}
    panels = [
        lines(rows, "subsample", "excess", "dataset", percent=True, **look),
        columns(with_mean(against_all(t["variance"], "variance")), "dataset", "variance"),
        columns(against_all(t["columns"], "loss", "features"), "features", "test loss"),
    ]
    times = columns(against_all(t["timing_columns"], "seconds"), None, "time")
    return {"sampling": figure(*panels, size=(3.8, 3.4)), "timing_columns": figure(times)}


@claim("C24", "Sampling 50-60% of the rows, the customary share, is a good choice.")
def customary_share_is_good(t: Tables) -> Finding:
    """On average over the tables, shares of 0.5 and 0.6 are each within 2% of each table's best."""
    by_share = per_level(excess(t["rows"], "loss", "subsample"), "excess", "subsample")
    customary = {share: loss for share, loss in by_share.items() if 0.5 <= share <= 0.6}
    return compound(
        {f"{share:.0%} is good": below(0.02, loss) for share, loss in customary.items()},
        f"Test loss above the best share's: {listed(customary | {ALL: by_share[ALL]}, '+.1%')}.",
    )


@claim("C25", "Sampling columns lowers variance and time.")
def columns_cut_variance_and_time(t: Tables) -> Finding:
    """With half the columns, both variance and time are lower than with all."""
    variance = changes(t["variance"], "variance", "colsample", ALL)[HALF]
    time = changes(t["timing_columns"], "seconds", "colsample", ALL)[HALF]
    return compound(
        {"it lowers variance": below(0, variance), "it lowers time": below(0, time)},
        f"With half the columns, variance changes by {variance:+.1%} on average.",
        f"Time changes by {time:+.0%}.",
    )


@question("Q09", "What happens at colsample 1.0, and does it depend on the number of features?")
def all_columns(t: Tables) -> Finding:
    """Test loss with half of the columns against all of them."""
    scored = against_all(t["columns"], "loss", "features")
    by_width = per_level(scored.filter(colsample=HALF), "change", "features")
    told = listed({f"{count} features": change for count, change in by_width.items()}, "+.1%")
    return answer(f"Test loss at colsample 0.5 against 1.0: {told}.")
