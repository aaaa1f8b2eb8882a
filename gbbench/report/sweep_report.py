"""A sweep's figures and its page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gbbench.files import replacing
from gbbench.report.pages import Page, bold, link
from gbbench.report.statistics import Interval, rounded
from gbbench.report.style import COLOURS, GREY, Panel, as_png, figure
from gbbench.workers.executor import Executor

_PAIRS = (("max_depth", "learning_rate"), ("subsample", "colsample_bytree"))
_CAPTIONS = {
    "pareto": "Each trial's objectives in the folds, and by number the trials that no other beats.",
    "history": "Each trial's score, and the best so far.",
    "importance": (
        "Each parameter's share of the gain of small trees that predict a trial's score. This "
        "depends on the ranges and on where the sampler looked."
    ),
    "slices": (
        "The score against each parameter; the others vary too. A star marks the best trial, in "
        "the parameters that it uses."
    ),
    "maps": "Pairs of parameters, coloured by score. Bright is better; a star is the best trial.",
    "time": "The score against the time taken, and the trials that no faster one beats.",
}


@dataclass(frozen=True)
class Rival:
    """An untuned model, on the same test rows."""

    difference: Interval | None  # the tuned model's score less its own; None if it failed
    error: str | None
    seconds: float


@dataclass(frozen=True)
class SweepSummary:
    name: str
    method: str  # in words
    metric: str
    maximise: bool
    trials: pl.DataFrame
    logarithmic: Mapping[str, bool]  # for each swept parameter
    importance: Mapping[str, float]
    best: Mapping[str, Any]  # as in best.yaml
    defaults: Rival
    auto: Rival | None  # None if it was not asked for
    tied: Sequence[int] | None  # the trials that tie with the best; unknown with one fold
    objectives: Mapping[str, bool] = field(default_factory=dict)  # by column: is higher better?

    @property
    def direction(self) -> str:
        return f"{'higher' if self.maximise else 'lower'} is better"

    @property
    def axis(self) -> str:
        return f"{self.metric} ({self.direction})"

    @property
    def scored(self) -> pl.DataFrame:
        """The complete trials, best first."""
        complete = self.trials.drop_nulls("score")
        return complete.sort("score", descending=self.maximise, maintain_order=True)

    def scale(self, key: str) -> str:
        return "log" if self.logarithmic[key] else "linear"


def write_sweep_report(summary: SweepSummary, folder: Path, executor: Executor) -> None:
    figures = {name: panels for name, panels in _figures(summary).items() if panels}
    largest_first = sorted(figures, key=lambda name: -len(figures[name]))
    drawn = {name: executor.submit(_drawn, figures[name]) for name in largest_first}
    page, best = Page(f"Sweep: {summary.name}"), summary.best
    page.text(summary.method, f"The score is {summary.metric}: {summary.direction}.")
    page.text(*_against(summary, summary.defaults, "the defaults", "default"))
    if auto := summary.auto:
        spent = float(summary.trials["seconds"].sum())
        cost = f"auto took {rounded(auto.seconds)} s, and the trials {rounded(spent)} s."
        page.text(*_against(summary, auto, "auto", "auto"), "" if auto.error else cost)
    constant, sign = best["constant_test_score"], -1 if summary.maximise else 1
    if constant is not None and sign * best["test_score"] >= sign * constant:
        page.text(bold("On the test rows the tuned model is no better than a constant prediction."))
    page.table(
        {"model": model, f"{summary.metric} in the folds": folds, "on the test rows": test}
        for model, folds, test in (
            (f"tuned (trial {best['trial']})", best["score"], best["test_score"]),
            ("untuned defaults", None, best["default_test_score"]),
            *[("auto, with no tuning", None, best["auto_test_score"])] * bool(auto),
            ("a constant prediction", None, best["constant_test_score"]),
        )
    )
    page.text(
        "The folds' score was used to choose the trial, so it flatters it. Quote the test score."
    )
    if len(summary.objectives) > 1:
        page.heading("The Pareto front")
        page.text(
            "No other trial matches one of these in every objective and beats it in one. The saved",
            f"model is that with the best {summary.metric}.",
        )
        page.table(summary.scored.filter("pareto").drop("state", "error", "pareto"))
    page.heading("Best trials")
    page.text(*_ties(summary))
    leaders = summary.scored.drop("state", "error", "pareto", strict=False).head(10)
    if summary.tied is not None:
        marks = dict.fromkeys(summary.tied, "ties") | {best["trial"]: "best"}
        standing = pl.col("trial").replace_strict(marks, default="worse")
        leaders = leaders.insert_column(1, standing.alias("against the best"))
    page.table(leaders)
    page.text(
        "All are in",
        link("trials.csv", "trials.csv"),
        "and the best in",
        link("best.yaml", "best.yaml"),
    )
    if len(failed := summary.trials.drop_nulls("error")):
        page.heading("Failed trials")
        page.table(
            failed.group_by("error", maintain_order=True).agg(
                trials=pl.len(), first=pl.first("trial")
            )
        )
    page.heading("Figures")
    for name in figures:
        with replacing(folder / f"{name}.png") as draft:
            draft.write_bytes(drawn[name].result())
        page.figure(f"{name}.png", name.capitalize(), _CAPTIONS[name])
    page.write(folder)


def _drawn(panels: list[Panel]) -> bytes:
    size = (5.2, 3.2) if len(panels) == 1 else (4.0, 3.0)
    return as_png(figure(*panels, columns=2 if len(panels) <= 4 else 3, size=size))


def _against(summary: SweepSummary, rival: Rival, name: str, short: str) -> list[str]:
    if (difference := rival.difference) is None:
        return [bold(f"{name.replace('the', 'The')} failed:"), rival.error or ""]
    side = "better" if (difference.mean > 0) == summary.maximise else "worse"
    told = f"On the test rows, tuned less {short} is {difference:+.3g}"
    if difference.mean == 0:
        return [bold(f"The tuned model and {name} have the same test score.")]
    if not math.isfinite(difference.high):
        return [
            bold(f"The tuned model scored {side} than {name}."),
            f"{told}. There is no interval: the test rows are too few for this metric, or an",
            "earlier gbbench scored them.",
        ]
    doubt = ", but chance could explain it" if 0 in difference else ", by more than chance"
    return [
        bold(f"The tuned model scored {side} than {name}{doubt}."),
        f"{told}. The brackets hold a paired 95% interval, by a jackknife over the test rows.",
    ]


def _ties(summary: SweepSummary) -> list[str]:
    if summary.tied is None:
        return ["One fold cannot tell which trials tie with the best."]
    others, listed = len(summary.scored) - 1, ", ".join(map(str, summary.tied))
    return [
        bold(f"Trials that tie with the best: {len(summary.tied)} of the other {others}."),
        f"By number: {listed}." if listed else "",
        "A trial ties if the 95% interval of its difference from the best, fold by fold, includes",
        "0. The interval is Student's, widened because the folds share rows.",
    ]


def _figures(summary: SweepSummary) -> dict[str, list[Panel]]:
    scored = summary.scored
    keys = [key for key in summary.logarithmic if scored[key].count()]
    numeric = [key for key in keys if scored[key].dtype.is_numeric()]
    leading = [key for key in dict.fromkeys([*summary.importance, *numeric]) if key in numeric]
    pairs = [pair for pair in _PAIRS if set(pair) <= set(numeric)]
    pairs = pairs or [(leading[0], leading[1])] if len(leading) > 1 else []
    return {
        "pareto": [
            partial(_pareto, summary, *pair) for pair in combinations(summary.objectives, 2)
        ],
        "history": [partial(_history, summary)],
        "importance": [partial(_importance, summary.importance)] if summary.importance else [],
        "slices": [partial(_slice, summary, key) for key in keys],
        "maps": [partial(_map, summary, x, y) for x, y in pairs if len(scored.drop_nulls([x, y]))],
        "time": [partial(_time, summary)],
    }


def _frontier(summary: SweepSummary, axes: Axes, x: str, label: str) -> None:
    """Every trial as a point, and the best score up to each value of `x` as steps."""
    ordered = summary.scored.sort(x)
    score = ordered["score"]
    leading = pl.col("trial").is_in([summary.best["trial"], *(summary.tied or ())])
    if summary.tied is None:
        axes.plot(ordered[x], score, "o", color=COLOURS[0], alpha=0.6, label="trial")
    else:
        for name, rows, fill in (("best, or tied", leading, "full"), ("worse", ~leading, "none")):
            part = ordered.filter(rows)
            axes.plot(part[x], part["score"], "o", color=COLOURS[0], fillstyle=fill, label=name)
    running = score.cum_max() if summary.maximise else score.cum_min()
    axes.step(ordered[x], running, where="post", color=COLOURS[1], label=label)
    axes.legend()


def _pareto(summary: SweepSummary, y: str, x: str, axes: Axes) -> None:
    trials = summary.scored.sort(x, descending=summary.objectives[x])
    front, rest = trials.filter("pareto"), trials.filter(~pl.col("pareto"))
    axes.plot(rest[x], rest[y], "o", color=COLOURS[0], fillstyle="none", label="beaten")
    axes.plot(front[x], front[y], "o", color=COLOURS[1], label="Pareto front")
    if len(summary.objectives) == 2:  # with more, the front is no line in this plane
        axes.step(front[x], front[y], where="post", color=COLOURS[1], linewidth=1)
    for number, *place in front.select("trial", x, y).gather_every(1 + len(front) // 12).rows():
        axes.annotate(str(number), tuple(place), (4, 4), textcoords="offset points", size=7)
    for column, axis in ((x, "x"), (y, "y")):
        name = summary.metric if column == "score" else column
        side = "higher" if summary.objectives[column] else "lower"
        values = trials[column].to_numpy()
        scale = "log" if 0 < 20 * values.min() < values.max() else "linear"
        axes.set(**{f"{axis}label": f"{name} ({side} is better)", f"{axis}scale": scale})
    axes.legend()


def _history(summary: SweepSummary, axes: Axes) -> None:
    _frontier(summary, axes, "trial", "best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="trial", ylabel=summary.axis)


def _time(summary: SweepSummary, axes: Axes) -> None:
    _frontier(summary, axes, "seconds", "best within this time")
    axes.set(xlabel="wall-clock seconds to fit all folds", ylabel=summary.axis, xscale="log")


def _importance(shares: Mapping[str, float], axes: Axes) -> None:
    axes.barh(list(shares), list(shares.values()), color=COLOURS[0], height=0.6)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set(xlabel="share of importance")


def _slice(summary: SweepSummary, key: str, axes: Axes) -> None:
    trials = summary.scored.drop_nulls(key)
    values = trials[key]
    x = values.to_list() if values.dtype.is_numeric() else values.cast(str).to_list()
    axes.plot(x, trials["score"], "o", color=COLOURS[0], alpha=0.6)
    if trials["trial"][0] == summary.best["trial"]:
        _star(axes, x[0], trials["score"][0])
    if values.dtype.is_integer():
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if summary.logarithmic[key]:
        axes.set_xscale("log")
    if not values.dtype.is_numeric():
        axes.margins(x=0.15)
        axes.tick_params("x", labelrotation=20 * (len("".join(set(x))) > 36))
    axes.set(xlabel=key, ylabel=summary.axis)


def _map(summary: SweepSummary, x: str, y: str, axes: Axes) -> None:
    trials = summary.scored.drop_nulls([x, y]).reverse()  # the best on top
    # A few very bad trials would otherwise take up the whole colour scale.
    low, high = np.quantile(trials["score"], (0.15, 1) if summary.maximise else (0, 0.85))
    colours = "viridis" if summary.maximise else "viridis_r"
    points = axes.scatter(
        trials[x], trials[y], 30, trials["score"], cmap=colours, vmin=low, vmax=high
    )
    points.set(edgecolor=GREY, linewidth=0.4)
    if trials["trial"][-1] == summary.best["trial"]:
        _star(axes, trials[x][-1], trials[y][-1])
    axes.set(xlabel=x, ylabel=y, xscale=summary.scale(x), yscale=summary.scale(y))
    beyond = "min" if summary.maximise else "max"
    axes.figure.colorbar(points, ax=axes, label=summary.axis, extend=beyond)


def _star(axes: Axes, x: Any, y: float) -> None:
    axes.plot([x], [y], "*", color=COLOURS[1], markersize=11)
