"""Panels that explain rather than compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from gbbench.report.plots import scatter
from gbbench.report.style import COLOURS, GREY, Panel


def boundary(grid: pl.DataFrame, value: str, points: pl.DataFrame, **settings: Any) -> Panel:
    """The chance of class 1 over a full grid of x1 and x2, under points with a `label`."""

    def draw(axes: Axes) -> None:
        across, up = (grid[name].unique().sort() for name in ("x1", "x2"))
        chance = grid.sort("x2", "x1")[value].to_numpy().reshape(len(up), len(across))
        shades = LinearSegmentedColormap.from_list("classes", [COLOURS[0], "white", COLOURS[1]])
        extent = (across[0], across[-1], up[0], up[-1])
        place: dict[str, Any] = {"extent": extent, "origin": "lower", "aspect": "auto"}
        axes.imshow(chance, shades, vmin=0, vmax=1, alpha=0.3, interpolation="none", **place)
        axes.contour(across, up, chance, [0.5], colors="black", linewidths=1)
        scatter(points.sort("label"), "x1", "x2", "label", **settings)(axes)
        for series in axes.lines:
            series.set_markersize(2.5)
        axes.set(xlim=extent[:2], ylim=extent[2:])
        axes.grid(False)

    return draw


def steps(
    table: pl.DataFrame, x: str, y: str, fit: str, cuts: Sequence[float], **settings: Any
) -> Panel:
    """Points, the function that fits them with a step at each cut, and what it leaves over."""

    def draw(axes: Axes) -> None:
        edges = [table[x][0] - 0.5, *sorted(set(cuts)), table[x][-1] + 0.5]
        levels = table[fit].to_numpy()[np.searchsorted(table[x], edges[:-1])]
        axes.vlines(table[x], table[fit], table[y], colors=GREY, linewidth=0.8, linestyles=":")
        axes.plot(table[x], table[y], "o", markersize=5, label=y)
        axes.stairs(levels, edges, baseline=None, color=COLOURS[1], linewidth=1.5, label=fit)
        axes.set(xlabel=x, ylabel=y, **settings)
        axes.legend()

    return draw


def loop(stages: Sequence[str], again: str, **settings: Any) -> Panel:
    """Stages from the top down, with an arrow from the last back to the second."""

    def draw(axes: Axes) -> None:
        arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
        last = len(stages) - 1
        for row, stage in enumerate(stages):
            box = Rectangle((0, row - 0.28), 8, 0.56, facecolor="#e6f1f7", edgecolor=COLOURS[0])
            axes.add_patch(box)
            axes.text(4, row, stage, ha="center", va="center")
            if row:
                axes.annotate("", (4, row - 0.28), (4, row - 0.72), arrowprops=arrow)
        axes.plot([8, 8.9, 8.9], [last, last, 1], color=GREY, linewidth=1)
        axes.annotate("", (8, 1), (8.9, 1), arrowprops=arrow)
        axes.text(9.3, (1 + last) / 2, again, rotation=90, ha="center", va="center", color=GREY)
        axes.set(xlim=(-0.1, 10.5), ylim=(last + 0.35, -0.4), **settings)
        axes.set_axis_off()

    return draw
