"""A comparison's tables and its page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from gbbench.files import replacing
from gbbench.report.comparison_figures import critical_difference_diagram, gap_against
from gbbench.report.comparison_statistics import ALPHA, Standing, budget_curves
from gbbench.report.pages import Page, bold, link
from gbbench.report.statistics import Interval, rounded
from gbbench.report.style import Panel, figure, save_figure
from gbbench.report.tables import write_table

Rows = list[dict[str, Any]]

SCORES_FILE = "scores.csv"
STAGES = {"default": "At the defaults", "tuned": "Tuned"}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f'{{\\char"{ord(sign):X}}}' for sign in "\\~^[]*"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


@dataclass(frozen=True)
class Setup:
    name: str
    method: str  # in words
    datasets: Rows
    methods: Rows


def write_comparison_report(
    setup: Setup,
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

    page = Page(f"Comparison: {setup.name}")
    page.text(setup.method)
    _failures(page, scores)
    for stage, standing in standings.items():
        page.heading(STAGES[stage])
        page.text(bold(standing.verdict))
        page.table(leaderboard_rows(standing))
        page.text("Each pair, over the datasets:" if len(standing.pairs) else "")
        page.table(_pair_rows(standing))
    page.heading("How to read these")
    page.text(
        "Each dataset counts once, by its mean error over the splits; where higher is better, the",
        "error is 1 less the score. Gaps and changes are geometric means over the datasets with an",
        "error above 0. Brackets hold 95% bootstrap intervals over datasets, which are too narrow",
        "when those are few. The p-values are Wilcoxon's, with Holm's correction for the number of",
        "pairs. Seconds are those of tuning and fitting one split of every dataset, and depend on",
        "the machine.",
    )
    _figures(page, standings, budget_curves(budget), folder)
    for stage in standings:
        _datasets(page, stage, scores.filter(stage=stage), change_rows(paired, stage, bold))
    page.heading("What was run")
    page.heading("Datasets", level=3)
    page.table(setup.datasets)
    page.heading("Methods", level=3)
    page.table(setup.methods)
    page.text("Every split's score and settings are in", link(SCORES_FILE, SCORES_FILE))
    page.text("Also:", *(link(name, name) for name in [*list(tables)[1:], "table.tex"]))
    page.write(folder)


def leaderboard_rows(standing: Standing) -> Rows:
    any_failed = standing.leaderboard["failed_on"].sum()
    return [
        {
            "method": row["method"],
            "mean rank": _interval(row, "rank", ".2f"),
            "gap to the best": _interval(row, "gap", ".1%"),
            "seconds": rounded(row["seconds"]),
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
            "time": row["time_ratio"] and f"{rounded(row['time_ratio'])}×",
            "p": f"{row['p']:.2g}, {'significant' if row['p'] < ALPHA else 'not significant'}",
        }
        for row in standing.pairs.to_dicts()
    ]


def _interval(row: dict[str, Any], name: str, spec: str) -> str:
    if row[name] is None:
        return ""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    bounds = (-math.inf, math.inf) if low is None else (low, high)
    return format(Interval(row[name], *bounds), spec)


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
    def show(name: str, caption: str, panels: list[Panel], height: float) -> None:
        if panels:
            drawing = figure(*panels, columns=1, size=(6.4, height))
            page.figure(save_figure(drawing, folder / name).name, name.capitalize(), caption)

    page.heading("Figures")
    count = len(standings["default"].leaderboard)
    show(
        "critical_difference",
        "A bar joins methods whose difference in mean rank is not significant by Nemenyi's test, "
        "which can disagree with the paired tests above.",
        [
            critical_difference_diagram(s, STAGES[stage])
            for stage, s in standings.items()
            if count > 1
        ],
        1.1 + 0.16 * count,
    )
    if len(curves) and "tuned" in standings:
        caption = "The test error of the best setting found within a number of trials."
        show("budget", caption, [gap_against(curves, "budget")], 3.4)
    if len(curves):
        caption = "The test error against the time spent. Hollow marks are the defaults."
        show("time", caption, [gap_against(curves, "seconds")], 3.4)


def _datasets(page: Page, stage: str, scores: pl.DataFrame, changes: Rows) -> None:
    page.heading(f"{STAGES[stage]}, by dataset")
    page.text("The mean test score and its standard deviation over the splits; the best is bold.")
    page.table(
        {"": f"{dataset} ({metric})"}
        | {method: bold(text) if best else text for method, (text, best) in cells.items()}
        for (dataset, metric), cells in _score_cells(scores).items()
    )
    if not changes:
        return
    page.text(
        f"The change in error from {scores['method'][0]} on the same splits, with a 95% interval",
        "that allows for their shared rows but not for the number of cells. A change that is not",
        "bold is not significant.",
    )
    page.table(changes)


def _score_cells(scores: pl.DataFrame) -> dict[Any, dict[str, tuple[str, bool]]]:
    """For each dataset and method, "mean ± deviation" and whether it is the best."""
    whole = pl.col("error").null_count() == 0
    means = scores.group_by("dataset", "metric", "method", maintain_order=True).agg(
        pl.when(whole).then(pl.mean("error")).alias("error"),
        mean=pl.mean("score"),
        spread=pl.std("score"),
    )
    means = means.with_columns(best=pl.col("error") == pl.min("error").over("dataset"))
    cells: dict[Any, dict[str, tuple[str, bool]]] = {}
    for dataset, metric, method, error, mean, spread, best in means.iter_rows():
        text = "failed" if error is None else rounded(mean, 4)
        text += "" if error is None or spread is None else f" ± {rounded(spread, 2)}"
        cells.setdefault((dataset, metric), {})[method] = (text, bool(best))
    return cells


def latex_table(scores: pl.DataFrame, standings: dict[str, Standing]) -> str:
    methods = scores["method"].unique(maintain_order=True).to_list()

    def line(label: str, cells: list[tuple[str, bool]]) -> str:
        texts = [(text.translate(_LATEX).replace("±", r"$\pm$"), best) for text, best in cells]
        marked = [rf"\textbf{{{text}}}" if best else text for text, best in texts]
        return " & ".join([label.translate(_LATEX), *marked]) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{l{'r' * len(methods)}}}"]
    for place, (stage, standing) in enumerate(standings.items()):
        lines += [r"\midrule" if place else r"\toprule"]
        lines += [line(STAGES[stage], [(method, False) for method in methods]), r"\midrule"]
        for (dataset, metric), cells in _score_cells(scores.filter(stage=stage)).items():
            lines.append(line(f"{dataset} ({metric})", list(cells.values())))
        ranks = dict(standing.leaderboard.select("method", "rank").iter_rows())
        lines.append(line("Mean rank", [(f"{ranks[method]:.2f}", False) for method in methods]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
