"""Panels for `style.figure`, drawn from tidy tables.

Column names label the axes. Rows that share a position, such as those of several seeds, are shown
as their mean with its 95% interval. Further keywords go to `Axes.set`: title, xscale, ylim...
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from gbbench.report.statistics import Interval, by_level, mean_interval, rounded, summarise
from gbbench.report.style import COLOURS, DASHES, GREY, MARKERS, Panel


def lines(
    table: pl.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    marks: Mapping[str, float] | None = None,
    interval: Callable[[ArrayLike], Interval] = mean_interval,
    percent: bool = False,
    **settings: Any,
) -> Panel:
    """A line and its band for each level of `by`. `marks` are labelled places on the x axis."""

    def draw(axes: Axes) -> None:
        handles: dict[str, Artist] = {}
        for index, label, part in _series(table, by):
            curve = summarise(part, y, [x], interval).sort(x)
            colour = COLOURS[index % len(COLOURS)]
            (handles[label],) = axes.plot(
                curve[x],
                curve[y],
                color=colour,
                linestyle=DASHES[index % len(DASHES)],
                marker=MARKERS[index % len(MARKERS)] if len(curve) <= 12 else "",
            )
            low, high = _bounds(curve, y, settings.get("yscale"))
            axes.fill_between(curve[x], low, high, color=colour, alpha=0.15, linewidth=0)
        for label, place in (marks or {}).items():
            handles[label] = axes.axvline(place, color=GREY, linewidth=1, linestyle=":")
        whole = table[x].dtype.is_integer()
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=whole))
        if percent:
            _as_percent(axes.yaxis)
        _finish(axes, handles, by, _labels(xlabel=x, ylabel=y) | settings)

    return draw


def dots(
    table: pl.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    reference: float | None = None,
    percent: bool = False,
    **settings: Any,
) -> Panel:
    """For each category in `y`, top down, the mean of `x` and its interval."""

    def draw(axes: Axes) -> None:
        categories = table[y].unique(maintain_order=True).to_list()
        series = list(_series(table, by))
        handles: dict[str, Artist] = {}
        for index, label, part in series:
            means = summarise(part, x, [y])
            shift = 0.7 * (index - (len(series) - 1) / 2) / len(series)
            places = [categories.index(category) + shift for category in means[y]]
            colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
            axes.hlines(places, *_bounds(means, x, settings.get("xscale")), colors=colour)
            (handles[label],) = axes.plot(means[x], places, marker, color=colour)
        if reference is not None:
            axes.axvline(reference, color=GREY, linewidth=0.8, zorder=1)
        if percent:
            _as_percent(axes.xaxis)
        axes.set_yticks(range(len(categories)), map(_label, categories))
        axes.set_ylim(len(categories) - 0.5, -0.5)
        axes.grid(False, axis="y")
        for stripe in range(0, len(categories), 2):
            axes.axhspan(stripe - 0.5, stripe + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
        if by and table[by].dtype.is_numeric():  # this legend has no title to explain a number
            handles = {f"{by} = {label}": handle for label, handle in handles.items()}
        _finish(axes, handles, by, _labels(xlabel=x) | settings, below=True)

    return draw


def change_dots(table: pl.DataFrame, y: str, by: str | None = None, **settings: Any) -> Panel:
    """`dots` of the `change` that `statistics.relative` adds, in per cent around zero."""
    return dots(table, "change", y, by, reference=0, percent=True, **settings)


def scatter(table: pl.DataFrame, x: str, y: str, by: str | None = None, **settings: Any) -> Panel:
    """One point a row."""

    def draw(axes: Axes) -> None:
        handles: dict[str, Artist] = {}
        for index, label, part in _series(table, by):
            colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
            (handles[label],) = axes.plot(part[x], part[y], marker, color=colour, alpha=0.75)
        _finish(axes, handles, by, _labels(xlabel=x, ylabel=y) | settings)

    return draw


def heatmap(
    table: pl.DataFrame, x: str, y: str, value: str, *, spec: str = ".3g", **settings: Any
) -> Panel:
    """The mean of `value` in each cell, written there in the format `spec`."""

    def draw(axes: Axes) -> None:
        across, down = (table[name].unique(maintain_order=True).to_list() for name in (x, y))
        cells = np.full((len(down), len(across)), np.nan)
        for column, row, mean in summarise(table, value, [x, y]).select(x, y, value).iter_rows():
            cells[down.index(row), across.index(column)] = mean
        image = axes.imshow(cells, aspect="auto", interpolation="none")
        for row, column in np.argwhere(np.isfinite(cells)):
            cell = cells[row, column]
            ink = "black" if np.greater(image.norm(cell), 0.55) else "white"
            axes.text(column, row, format(cell, spec), ha="center", va="center", c=ink, size=7.5)
        names = [_label(level) for level in across]
        crowded = max(map(len, names)) * len(names) > 36
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
        axes.set_xticks(range(len(across)), names, **slant)
        axes.set_yticks(range(len(down)), map(_label, down))
        axes.grid(False)
        axes.spines[:].set_visible(False)
        axes.set(**_labels(xlabel=x, ylabel=y, title=value) | settings)

    return draw


def facets(
    table: pl.DataFrame, by: str, plot: Callable[..., Panel], *columns: str, **settings: Any
) -> list[Panel]:
    """The same plot for each level of `by`, which becomes its title."""
    return [plot(part, *columns, title=name, **settings) for _, name, part in _series(table, by)]


def _series(table: pl.DataFrame, by: str | None) -> Iterator[tuple[int, str, pl.DataFrame]]:
    parts = by_level(table, by) if by else {"": table}
    for index, (level, part) in enumerate(parts.items()):
        yield index, _label(level), part


def _label(level: Any) -> str:
    return rounded(level) if isinstance(level, float) else str(level)


def _as_percent(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 9):zg}%".replace("-", "−"))


def _labels(**columns: str) -> dict[str, Any]:
    return {place: column.replace("_", " ") for place, column in columns.items()}


def _bounds(means: pl.DataFrame, value: str, scale: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The intervals, collapsed where unknown, and cut only where a log axis cannot go."""
    mean = means[value].to_numpy()
    low, high = (np.where(means[end].is_finite(), means[end], mean) for end in ("low", "high"))
    return (np.where(low > 0, low, mean / 10) if scale == "log" else low), high


def _finish(
    axes: Axes,
    handles: dict[str, Artist],
    by: str | None,
    settings: dict[str, Any],
    below: bool = False,
) -> None:
    axes.set(**settings)
    handles.pop("", None)
    if not handles:
        return
    place = _labels(title=by or "")
    if below:  # every row of a dot plot is in use, so a legend inside would hide something
        points = axes.get_figure(root=True).dpi_scale_trans  # type: ignore[union-attr]
        under = axes.transAxes + ScaledTranslation(0, -0.42, points)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
        place |= {"ncols": 3 if max(map(len, handles)) < 10 else 2, "columnspacing": 0.8}
    axes.legend(handles.values(), handles.keys(), **place)
