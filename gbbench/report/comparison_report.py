"""A comparison's tables and its page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from gbbench.files import replacing
from gbbench.report.comparison_figures import error_against, rank_diagram
from gbbench.report.comparison_statistics import ALPHA, INAPPLICABLE, Standing, budget_curves
from gbbench.report.comparison_table import RULE, STAGES, latex_table, score_cells
from gbbench.report.pages import Page, bold, link
from gbbench.report.statistics import Interval, rounded
from gbbench.report.style import Panel, figure, save_figure
from gbbench.report.tables import write_table

Rows = list[dict[str, Any]]

SCORES_FILE = "scores.csv"


@dataclass(frozen=True)
class ComparisonSummary:
    name: str
    method: str  # in words
    datasets: Rows
    methods: Rows


def write_comparison_report(
    summary: ComparisonSummary,
    scores: pl.DataFrame,
    budget: pl.DataFrame,
    standings: dict[str, Standing],
    paired: pl.DataFrame,
    folder: Path,
) -> None:
    tables = {SCORES_FILE: scores, "budget.csv": budget, "per_dataset.csv": paired}
    for name in ("leaderboard", "pairs"):
        parts = [
            getattr(s, name).select(pl.lit(stage).alias("stage"), pl.all())
            for stage, s in standings.items()
        ]
        tables[f"{name}.csv"] = pl.concat(parts, how="diagonal_relaxed")
    for name, table in tables.items():
        write_table(table, folder / name)
    with replacing(folder / "table.tex") as draft:
        draft.write_text(latex_table(scores, standings), encoding="utf-8")

    page = Page(f"Comparison: {summary.name}")
    page.text(summary.method)
    _inapplicable(page, scores.filter(INAPPLICABLE))
    _failures(page, scores.filter(~INAPPLICABLE))
    for stage, standing in standings.items():
        page.heading(STAGES[stage])
        page.text(bold(standing.verdict))
        page.table(leaderboard_rows(standing))
        page.text("Each pair, over the datasets that both can take:" if len(standing.pairs) else "")
        page.table(_pair_rows(standing))
    _how_to_read(page, scores)
    _figures(page, standings, budget_curves(budget, scores), folder)
    for stage in standings:
        _datasets(page, stage, scores, change_rows(paired, stage, bold))
    page.heading("What was run")
    page.heading("Datasets", level=3)
    page.table(summary.datasets)
    page.heading("Methods", level=3)
    page.table(summary.methods)
    page.text("Every split's score and settings are in", link(SCORES_FILE, SCORES_FILE))
    page.text("Also:", *(link(name, name) for name in [*list(tables)[1:], "table.tex"]))
    page.write(folder)


def leaderboard_rows(standing: Standing) -> Rows:
    any_failed = standing.leaderboard["failed_on"].sum()
    any_absent = standing.leaderboard["datasets"].n_unique() > 1
    return [
        {
            "method": row["method"],
            "mean rank": _interval(row, "rank", ".2f"),
            "gap to the best": _interval(row, "gap", ".1%"),
            "CPU seconds": rounded(row["seconds"]),
            **({"datasets taken": row["datasets"]} if any_absent else {}),
            **({"datasets failed": row["failed_on"]} if any_failed else {}),
        }
        for row in standing.leaderboard.to_dicts()
    ]


def change_rows(paired: pl.DataFrame, stage: str, significant: Callable[[str], str]) -> Rows:
    """A row for each dataset, and a column for each method but the first."""
    paired = paired.filter(stage=stage)
    blank = dict.fromkeys(paired["method"], "")
    rows: dict[str, dict[str, str]] = {}
    for row in paired.to_dicts():
        if row["change"] is None:
            text = _interval(row, "difference", "+.3g")
        else:
            text = format(Interval(row["change"], row["low"], row["high"]), "+.1%")
        cells = rows.setdefault(row["dataset"], {"": row["dataset"]} | blank)
        cells[row["method"]] = significant(text) if row["significant"] else text
    return list(rows.values())


def _pair_rows(standing: Standing) -> Rows:
    return [
        {
            "method": row["method"],
            "against": row["against"],
            "wins-ties-losses": f"{row['wins']}-{row['ties']}-{row['losses']}",
            "error": _interval(row, "change", "+.1%"),
            "CPU time": row["time_ratio"] and f"{rounded(row['time_ratio'])}×",
            "p": f"{row['p']:.2g}, {'significant' if row['better'] else 'not significant'}",
        }
        for row in standing.pairs.to_dicts()
    ]


def _interval(row: dict[str, Any], name: str, spec: str) -> str:
    if row[name] is None:
        return ""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    bounds = (-math.inf, math.inf) if low is None else (low, high)
    return format(Interval(row[name], *bounds), spec)


def _how_to_read(page: Page, scores: pl.DataFrame) -> None:
    page.heading("How to read these")
    page.text(
        bold("Error."),
        "Lower is better: the error is the test score or, where a higher score is better, 1 less",
        "the score. Each dataset counts once, by its mean error over the splits.",
    )
    page.text(
        bold("Gap."),
        "In every table and figure the best is the lowest mean error on a dataset, of any method,",
        "at the defaults or tuned. Gaps, and a pair's change in error, are geometric means over",
        "the datasets. They leave out errors of 0, and the metric loss, which has no natural 0.",
    )
    page.text(
        bold("Test."),
        "The verdicts, the p-values and the bars beside the ranks all come from Wilcoxon's",
        "signed-rank test over datasets, with Holm's correction for the number of pairs, at",
        f"{ALPHA:.0%}. Brackets show only how large a difference may be. They are 95% bootstrap",
        "intervals over datasets, have no such correction, and are too narrow for few datasets.",
    )
    threads = " or ".join(map(str, scores["threads"].drop_nulls().unique().sort()))
    page.text(
        bold("Time."),
        "Times are CPU seconds, summed over threads, to tune and fit one split of every dataset.",
        f"They depend on the machine. Each fit had {threads} thread{'s' * (threads != '1')}.",
    )


def _inapplicable(page: Page, scores: pl.DataFrame) -> None:
    if scores.is_empty():
        return
    page.text(
        "Some methods cannot take every task. That is no loss: two methods are compared only on",
        "the datasets that both can take, in their ranks too. A gap or a time covers the method's",
        "own datasets, so compare such methods by their pair's row.",
    )
    datasets = pl.col("dataset").unique(maintain_order=True).str.join(", ").alias("not run on")
    page.table(scores.group_by("method", cause="failure", maintain_order=True).agg(datasets))


def _failures(page: Page, scores: pl.DataFrame) -> None:
    failed = scores.filter(pl.col("failure").is_not_null() | (pl.col("failed_trials") > 0))
    if failed.is_empty():
        page.text("Nothing failed.")
        return
    page.heading("Failures")
    page.text(
        "A method ranks last on a dataset where one of its splits failed, and its gap and its time",
        "leave that dataset out. A failed trial only uses up some of the budget.",
    )
    counts = {"failed splits": pl.count("failure"), "failed trials": pl.sum("failed_trials")}
    groups = failed.group_by("method", "dataset", "stage", maintain_order=True)
    page.table(groups.agg(**counts, cause=pl.col("failure").drop_nulls().first()))


def _figures(
    page: Page, standings: dict[str, Standing], curves: pl.DataFrame, folder: Path
) -> None:
    def show(name: str, title: str, caption: str, panels: list[Panel], height: float = 3.4) -> None:
        drawing = figure(*panels, columns=1, size=(6.4, height))
        page.figure(save_figure(drawing, folder / name).name, title, caption)

    page.heading("Figures")
    if (count := len(standings["default"].leaderboard)) > 1:
        caption = "Two methods differ significantly unless one bar has a square for each of them."
        panels = [rank_diagram(standing, STAGES[stage]) for stage, standing in standings.items()]
        show("critical_difference", "Ranks", caption, panels, 1.0 + 0.22 * count)
    if len(curves) and "tuned" in standings:
        caption = "The test error of the best setting found within a number of trials."
        show("budget", "Budget", caption, [error_against(curves, "budget")])
    if len(curves):
        caption = "The test error against the time spent. Hollow marks are the defaults."
        show("time", "Time", caption, [error_against(curves, "seconds")])


def _datasets(page: Page, stage: str, scores: pl.DataFrame, changes: Rows) -> None:
    page.heading(f"{STAGES[stage]}, by dataset")
    page.text(RULE)
    page.table(
        {"": label} | {method: bold(text) if best else text for method, (text, best) in row.items()}
        for label, row in score_cells(scores, stage).items()
    )
    if not changes:
        return
    page.text(
        f"The change in mean error from {scores['method'][0]} on the same splits: in per cent, or",
        "in the metric's units where errors have no ratio. The 95% interval is Student's, on the",
        "log of the ratio, widened because the splits share rows (Nadeau and Bengio). It speaks of",
        "one dataset, and does not allow for the number of cells. A change is bold if its interval",
        "leaves out 0.",
    )
    page.table(changes)
