"""The panels of a comparison's report."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from gbbench.report.comparison_statistics import Standing
from gbbench.report.style import COLOURS, DASHES, GREY, MARKERS, Look, Panel

_COLOURS = *COLOURS, GREY


def rank_diagram(standing: Standing, title: str) -> Panel:
    """Mean ranks from the best down, and beside them a bar for each group that does not differ."""

    def draw(axes: Axes) -> None:
        methods, ranks = (standing.leaderboard[name].to_list() for name in ("method", "rank"))
        count, step = len(methods), 0.04 * len(methods)
        axes.plot(ranks, range(count), "o", color=COLOURS[0], markersize=6)
        for place, rank in enumerate(ranks):
            axes.annotate(f"{rank:.2f}", (rank, place), (6, -3), textcoords="offset points")
        groups = standing.groups
        for column, group in enumerate(groups, start=3):
            axes.plot([count + step * column] * len(group), group, "s:", color=GREY, markersize=6)
        axes.set_yticks(range(count), methods)
        axes.set_xticks(range(1, count + 1))
        axes.set(xlim=(1 - step, count + step * (3 + len(groups))), ylim=(count - 0.5, -0.5))
        axes.set(title=title, xlabel="mean rank (1 is best)")

    return draw


def error_against(curves: pl.DataFrame, x: str, unit: str = "tuning trials") -> Panel:
    """A line a method through its budgets, and a hollow mark for its defaults. One that was not
    tuned is a named mark in time, and level in the budget."""
    y = "gap" if curves["gap"].count() else "error"

    def draw(axes: Axes) -> None:
        handles = {}
        for index, ((method,), part) in enumerate(curves.group_by("method", maintain_order=True)):
            colour, marker = _COLOURS[index % len(_COLOURS)], MARKERS[index % len(MARKERS)]
            default, tuned = part.filter(budget=0), part.filter(pl.col("budget") > 0)
            covered, most = part["datasets"].to_numpy().min(), curves["datasets"].max()
            label = method if covered == most else f"{method} ({covered} of {most!s} datasets)"
            if not (len(default) and np.allclose(part["seconds"], default["seconds"][0], 1e-9, 0)):
                (handles[label],) = axes.plot(tuned[x], tuned[y], marker=marker, color=colour)
                axes.plot(default[x], default[y], marker, color=colour, fillstyle="none", ms=7)
            elif x == "budget":
                handles[label] = axes.axhline(
                    default[y][0], color=colour, linestyle=DASHES[1 + index % 3]
                )
            else:
                place = default[x][0], default[y][0]
                (handles[label],) = axes.plot(*place, marker, color=colour, ms=9, zorder=3)
                if len(tuned):
                    axes.annotate(
                        str(method), place, (0, 7), textcoords="offset points", ha="center", size=8
                    )
        if x == "budget":
            budgets = curves["budget"].unique().sort().to_list()
            axes.set_xscale("symlog", linthresh=budgets[1], linscale=0.5)
            axes.set_xticks(budgets, ["defaults", *(f"{each:g}" for each in budgets[1:])])
            axes.set(xlabel=unit, xlim=(-0.4 * budgets[1], 1.3 * budgets[-1]))
            axes.minorticks_off()
        else:
            axes.margins(0.08)
            if curves["budget"].max():
                look: Look = {"color": GREY, "marker": "o"}
                handles["at its defaults"] = Line2D([], [], linestyle="", fillstyle="none", **look)
                handles["as tuning goes on"] = Line2D([], [], **look)
            axes.set(xscale="log", xlabel="CPU seconds for one split of every dataset")
        if y == "gap":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
        axes.set_ylabel("error above the best" if y == "gap" else "mean test error")
        axes.legend(handles.values(), handles.keys(), loc="upper left", bbox_to_anchor=(1, 1))

    return draw
