"""The panels of a comparison's report."""

from collections.abc import Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gbbench.report.comparison_statistics import Standing
from gbbench.report.style import COLOURS, GREY, MARKERS, Panel


def cliques(ranks: Sequence[float], difference: float) -> list[tuple[int, int]]:
    """The longest runs of sorted ranks that lie within `difference` of each other."""
    runs: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = sum(other - rank < difference for other in ranks) - 1
        if last > max(first, runs[-1][1] if runs else 0):
            runs.append((first, last))
    return runs


def critical_difference_diagram(standing: Standing, title: str) -> Panel:
    def draw(axes: Axes) -> None:
        methods, ranks = (standing.leaderboard[name].to_list() for name in ("method", "rank"))
        count, bars = len(methods), cliques(ranks, standing.critical_difference)
        below_bars, on_left, overhang = 0.5 * len(bars) + 1, (count + 1) // 2, 0.04 * count
        for place, (method, rank) in enumerate(zip(methods, ranks, strict=True)):
            left = place < on_left
            depth = below_bars + (place if left else count - 1 - place)
            edge = 1 - overhang if left else count + overhang
            axes.plot(
                [rank, rank, edge], [0, depth, depth], color=GREY, linewidth=0.9, clip_on=False
            )
            text = f" {method} ({rank:.2f}) "
            axes.text(edge, depth, text, ha="right" if left else "left", va="center")
        for row, (first, last) in enumerate(bars, start=1):
            ends = [ranks[first] - overhang / 4, ranks[last] + overhang / 4]
            axes.plot(ends, [0.5 * row] * 2, color=COLOURS[0], linewidth=3.5, clip_on=False)
        axes.set(xlim=(1, count), ylim=(below_bars + on_left - 0.5, 0), yticks=[])
        axes.set_xticks(range(1, count + 1))
        axes.xaxis.set(ticks_position="top", label_position="top")
        axes.set_xlabel(
            f"{title}: mean rank (critical difference {standing.critical_difference:.2f})"
        )
        axes.spines[:].set_visible(False)
        axes.spines["top"].set_visible(True)
        axes.grid(False)

    return draw


def gap_against(curves: pl.DataFrame, x: str) -> Panel:
    """A line a method through its budgets, and a hollow mark for its defaults."""

    def draw(axes: Axes) -> None:
        handles = {}
        for index, ((method,), part) in enumerate(curves.group_by("method", maintain_order=True)):
            colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
            default, tuned = part[:1], part[1:]
            covered, most = part["datasets"][0], curves["datasets"].max()
            label = method if covered == most else f"{method} ({covered} datasets only)"
            (handles[label],) = axes.plot(tuned[x], tuned["gap"], marker=marker, color=colour)
            axes.plot(
                default[x], default["gap"], marker, color=colour, fillstyle="none", markersize=7
            )
        if x == "budget":
            budgets = curves["budget"].unique().sort().to_list()
            axes.set_xscale("symlog", linthresh=1, linscale=0.5)
            axes.set_xticks(budgets, [str(budget or "defaults") for budget in budgets], minor=False)
            axes.set(xlabel="tuning trials", xlim=(-0.4, 1.3 * budgets[-1]))
            axes.minorticks_off()
        else:
            axes.set(xscale="log", xlabel="seconds for one split of every dataset")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(bottom=0)
        axes.set_ylabel("test error above the best")
        axes.legend(handles.values(), handles.keys(), loc="upper left", bbox_to_anchor=(1, 1))

    return draw
