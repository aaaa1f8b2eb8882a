"""Panels that explain rather than compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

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
        box = {"boxstyle": "round,pad=0.45", "facecolor": "#e6f1f7", "edgecolor": COLOURS[0]}
        arrow = {"arrowstyle": "-|>", "color": GREY}
        heights = np.linspace(0.93, 0.05, len(stages))
        boxes = [
            axes.text(0.42, height, step, ha="center", va="center", bbox=box)
            for height, step in zip(heights, stages, strict=True)
        ]

        def join(first: int, second: int, leave: Any, enter: Any, **shape: str) -> None:
            ends: dict[str, Any] = {"textcoords": boxes[first], "xycoords": boxes[second]}
            gaps = {"shrinkA": 5, "shrinkB": 4}
            axes.annotate("", enter, leave, arrowprops=arrow | gaps | shape, **ends)

        for index in range(len(stages) - 1):
            join(index, index + 1, (0.5, 0), (0.5, 1))
        bend = "arc,angleA=0,angleB=0,armA=55,armB=55,rad=0"
        join(-1, 1, (1, 0.5), (1, 0.5), connectionstyle=bend)
        axes.text(0.97, heights[1:].mean(), again, rotation=90, ha="center", va="center", c=GREY)
        axes.set(**settings)
        axes.set_axis_off()

    return draw
