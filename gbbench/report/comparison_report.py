"""A comparison's tables and its page."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from gbbench.files import replacing
from gbbench.report.comparison_figures import error_against, rank_diagram
from gbbench.report.comparison_statistics import (
    ALPHA,
    BOUNDS,
    INAPPLICABLE,
    SELECTS,
    UNRANKED,
    Standing,
    budget_curves,
    by_metric,
)
from gbbench.report.comparison_table import RULE, STAGES, latex_table, score_cells
from gbbench.report.pages import Page, bold, link
from gbbench.report.statistics import Interval, rounded
from gbbench.report.style import Panel, figure, save_figure
from gbbench.report.tables import write_table

Rows = list[dict[str, Any]]
Standings = dict[str, Standing]  # by stage

SCORES_FILE = "scores.csv"


@dataclass(frozen=True)
class ComparisonSummary:
    name: str
    method: str  # in words
    datasets: Rows
    methods: Rows
    by_time: bool = False  # the budgets are CPU seconds, and not trials


def write_comparison_report(
    summary: ComparisonSummary,
    scores: pl.DataFrame,
    budget: pl.DataFrame,
    standings: Standings,
    in_each_metric: dict[str, Standings],
    paired: pl.DataFrame,
    folder: Path,
) -> None:
    """`standings` are in each dataset's first metric. Any other gets a section of its own."""
    main = scores.filter(SELECTS)
    title = ", ".join(main["metric"].unique(maintain_order=True))
    views = {title: (main, standings)}
    if len(main) < len(scores.filter(~UNRANKED)):
        views |= {name: (part, in_each_metric[name]) for name, part in by_metric(scores).items()}
    tables = {SCORES_FILE: scores, "budget.csv": budget, "per_dataset.csv": paired}
    for name in ("leaderboard", "pairs"):
        parts = [
            getattr(standing, name).select(
                pl.lit(stage).alias("stage"), pl.all(), metric=pl.lit(metric)
            )
            for metric, (_, stages) in views.items()
            for stage, standing in stages.items()
            if len(getattr(standing, name))
        ]
        empty = pl.DataFrame(schema=["stage"])
        tables[f"{name}.csv"] = pl.concat(parts, how="diagonal_relaxed") if parts else empty
    for name, table in tables.items():
        write_table(table, folder / name)
    files = [*list(tables)[1:], *_write_latex(views, folder)]

    page = Page(f"Comparison: {summary.name}")
    page.text(summary.method)
    _inapplicable(page, main.filter(INAPPLICABLE))
    _failures(page, main.filter(~INAPPLICABLE))
    if len(views) > 1:
        page.text(
            f"Settings are chosen by {title}, which comes first.",
            "The same fits follow in each metric.",
        )
    _leaderboards(page, standings)
    _how_to_read(page, main)
    page.heading("Figures")
    _ranks(page, standings, folder / "critical_difference", f", in {title}" * (len(views) > 1))
    if len(curves := budget_curves(budget, main)):
        _curves(page, curves, summary.by_time, folder)
    _datasets(page, main, paired)
    for metric, (part, stages) in list(views.items())[1:]:
        _leaderboards(page, stages, f", in {metric}")
        _ranks(page, stages, folder / f"critical_difference_{_stem(metric)}", f", in {metric}")
        _datasets(page, part, paired, f", in {metric}")
    if rows := unranked_rows(scores):
        page.heading("Not ranked")
        page.text("Neither more nor less of these is better. Each is the mean over the splits.")
        page.table(rows)
    page.heading("What was run")
    page.heading("Datasets", level=3)
    page.table(summary.datasets)
    page.heading("Methods", level=3)
    page.table(summary.methods)
    page.text("Every split's score and settings are in", link(SCORES_FILE, SCORES_FILE))
    page.text("Also:", *(link(name, name) for name in files))
    page.write(folder)


def unranked_rows(scores: pl.DataFrame) -> Rows:
    keys = "metric", "dataset", "stage"
    cells = scores.filter(UNRANKED).group_by(*keys, "method", maintain_order=True)
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for *key, method, score in cells.agg(pl.mean("score")).rows():
        row = rows.setdefault(tuple(key), dict(zip(keys, key, strict=True)))
        row[method] = "" if score is None else f"{score:.4g}"
    return list(rows.values())


def _write_latex(views: dict[str, tuple[pl.DataFrame, Standings]], folder: Path) -> list[str]:
    """table.tex has every table, and each of several is also in a file of its own."""
    texts = {f"table_{_stem(metric)}.tex": latex_table(*view) for metric, view in views.items()}
    files = {"table.tex": "\n\\bigskip\n\n".join(texts.values())} | (
        texts if len(texts) > 1 else {}
    )
    for name, text in files.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
    return list(files)


def _stem(metric: str) -> str:
    return re.sub(r"\W+", "_", metric)


def _leaderboards(page: Page, standings: Standings, qualifier: str = "") -> None:
    for stage, standing in standings.items():
        page.heading(STAGES[stage] + qualifier)
        page.text(bold(standing.verdict))
        page.table(leaderboard_rows(standing))
        page.text("Each pair, over the datasets that both can take:" if len(standing.pairs) else "")
        page.table(_pair_rows(standing))


def leaderboard_rows(standing: Standing) -> Rows:
    any_failed = standing.leaderboard["failed_on"].sum()
    any_absent = standing.leaderboard["datasets"].n_unique() > 1
    return [
        {
            "method": row["method"],
            "mean rank": _interval(row, "rank", ".2f"),
            "gap to the best": _interval(row, "gap", ".1%"),
            "median gap": _share(row["gap_median"], "z.1%"),
            "CPU seconds": rounded(row["seconds"]),
            **({"datasets taken": row["datasets"]} if any_absent else {}),
            **({"datasets failed": row["failed_on"]} if any_failed else {}),
        }
        for row in standing.leaderboard.to_dicts()
    ]


def change_rows(
    paired: pl.DataFrame, scores: pl.DataFrame, stage: str, significant: Callable[[str], str]
) -> Rows:
    """In the metrics of `scores`: a row a dataset, and a column for each method but the first."""
    if paired.is_empty():
        return []
    paired = paired.join(scores, ["dataset", "metric"], how="semi", maintain_order="left").filter(
        stage=stage
    )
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
            "median": _share(row["change_median"], "+z.1%"),
            "CPU time": row["time_ratio"] and f"{rounded(row['time_ratio'])}×",
            "p": f"{row['p']:.2g}, {'significant' if row['better'] else 'not significant'}",
        }
        for row in standing.pairs.to_dicts()
    ]


def _share(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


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
        f"the datasets, with each ratio held between {BOUNDS[0]:.2f} and {BOUNDS[1]:g}, so that no",
        "one dataset decides them. Their medians have no such bounds. Both leave out errors of 0,",
        "and the metric loss, which has no natural 0.",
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


def _show(
    page: Page, stem: Path, title: str, caption: str, *panels: Panel, height: float = 3.4
) -> None:
    drawing = figure(*panels, columns=1, size=(6.4, height))
    page.figure(save_figure(drawing, stem).name, title, caption)


def _ranks(page: Page, standings: Standings, stem: Path, qualifier: str) -> None:
    if (count := len(standings["default"].leaderboard)) > 1:
        caption = "Two methods differ significantly unless one bar has a square for each of them."
        panels = [
            rank_diagram(each, STAGES[stage] + qualifier) for stage, each in standings.items()
        ]
        _show(page, stem, "Ranks", caption, *panels, height=1.0 + 0.22 * count)


def _curves(page: Page, curves: pl.DataFrame, by_time: bool, folder: Path) -> None:
    if curves["budget"].max() and not curves["budget"].min():
        unit = "CPU seconds for each search" if by_time else "tuning trials"
        caption = "The test error of the best setting found within a budget."
        _show(page, folder / "budget", "Budget", caption, error_against(curves, "budget", unit))
    caption = (
        "The test error against the time spent. A line follows a search through its budgets, a "
        "hollow mark is that method's defaults, and a large mark is a method that was not tuned."
    )
    _show(page, folder / "time", "Time", caption, error_against(curves, "seconds"))


def _datasets(page: Page, scores: pl.DataFrame, paired: pl.DataFrame, qualifier: str = "") -> None:
    for stage in scores["stage"].unique(maintain_order=True):
        page.heading(f"{STAGES[stage]}{qualifier}, by dataset")
        _stage_by_dataset(page, stage, scores, change_rows(paired, scores, stage, bold))


def _stage_by_dataset(page: Page, stage: str, scores: pl.DataFrame, changes: Rows) -> None:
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
