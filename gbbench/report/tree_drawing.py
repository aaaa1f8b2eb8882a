"""A figure of one tree."""

from collections.abc import Mapping
from functools import partial
from textwrap import shorten
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from gbbench.errors import InputError
from gbbench.report.statistics import rounded
from gbbench.report.style import COLOURS, GREY, figure

Node = Mapping[str, Any]

MOST_ENDS = 128
COLUMN_INCHES, LEVEL_INCHES = 1.15, 1.0
LINE_CHARACTERS = 26


def draw_tree(model: Any, tree: int = 0, max_depth: int = 4) -> Figure:
    """One tree of a fitted model, down to `max_depth`. Keep it with `.savefig("tree.png")`.

    Rows that pass a node's test go left. A branch that is cut off shows the mean of its leaves.
    """
    table = model.nodes()
    nodes = {node["node"]: node for node in table.filter(pl.col("tree") == tree).to_dicts()}
    if not nodes:
        count = table["tree"].n_unique()
        raise InputError(f"There is no tree {tree}: the model has {count}, numbered from 0.")
    places = _places(nodes, max_depth)
    width = 1 + max(x for x, _ in places.values())
    height = 1 + max(depth for _, depth in places.values())
    if width > MOST_ENDS:
        raise InputError(f"A drawing holds {MOST_ENDS} leaves, not {width:.0f}: lower max_depth.")
    panel = partial(
        _draw,
        nodes=nodes,
        places=places,
        limits=(width, height),
        title=f"Tree {tree}",
        classes=getattr(model, "classes_", None),
    )
    return figure(panel, size=(COLUMN_INCHES * (width + 1), LEVEL_INCHES * height + 0.3))


def _is_leaf(node: Node) -> bool:
    return node["feature"] is None


def _places(nodes: Mapping[int, Node], max_depth: int) -> dict[int, tuple[float, int]]:
    """(x, depth) of each node shown. Ends are one apart, and a parent is between its children."""
    order, waiting = [], [nodes[0]]
    while waiting:
        order.append(node := waiting.pop())
        if not _is_leaf(node) and node["depth"] < max_depth:
            waiting += [nodes[node["left"]], nodes[node["right"]]]
    places: dict[int, tuple[float, int]] = {}
    n_ends = 0
    for node in reversed(order):  # children come first, from left to right
        if node["left"] in places:
            x = (places[node["left"]][0] + places[node["right"]][0]) / 2
        else:
            x, n_ends = n_ends, n_ends + 1
        places[node["node"]] = x, node["depth"]
    return places


def _draw(
    axes: Axes,
    nodes: Mapping[int, Node],
    places: Mapping[int, tuple[float, int]],
    limits: tuple[float, int],
    title: str,
    classes: Any,
) -> None:
    axes.set(xlim=(-1, limits[0]), ylim=(limits[1] - 0.5, -0.5), title=title)
    axes.set_axis_off()
    largest = max(np.abs(node["value"]).max() for node in nodes.values() if _is_leaf(node))
    write = partial(axes.text, ha="center", va="center", fontsize=7.5)
    for index, (x, depth) in places.items():
        node = nodes[index]
        box = {"boxstyle": "round,pad=0.35", "edgecolor": GREY, "facecolor": "white"}
        if node["left"] not in places:
            label = _leaf_label(node["value"], classes)
            if terms := node.get("terms"):
                count = len(terms)
                label += f"\n+ {count} slope{'s' * (count > 1)}"
            box["facecolor"] = _tint(node["value"], largest)
            if not _is_leaf(node):
                label, box["linestyle"] = f"more splits\n{label}", "--"
        else:
            label = f"{_test_label(node)}\ngain {rounded(node['gain'], digits=3)}"
            for side, answer in (("left", "yes"), ("right", "no")):
                child = places[node[side]][0]
                axes.plot([x, child], [depth, depth + 1], color=GREY, linewidth=0.8)
                if node["missing_left"] == (side == "left"):
                    answer += ",\nmissing"
                backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
                middle = x + 0.55 * (child - x), depth + 0.55
                write(*middle, answer, fontsize=6.5, color=GREY, bbox=backing, linespacing=0.9)
        write(x, depth, f"{label}\ncover {rounded(node['cover'], digits=3)}", bbox=box)


def _test_label(node: Node) -> str:
    feature = _clipped(node["feature"])
    if node["categories"] is None:
        return f"{feature}\n≤ {node['threshold']:.6g}"
    levels = ", ".join(map(_clipped, node["categories"]))
    listed = shorten(levels, LINE_CHARACTERS, placeholder=f" … ({len(node['categories'])})")
    return f"{feature}\nin {{{listed}}}"


def _clipped(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= LINE_CHARACTERS else text[: LINE_CHARACTERS - 1] + "…"


def _leaf_label(value: Any, classes: Any) -> str:
    values = np.atleast_1d(value)
    if len(values) == 1:
        return rounded(float(values[0]), digits=3)
    at = values.argmax() if classes is not None else np.abs(values).argmax()
    name = classes[at] if classes is not None and len(classes) == len(values) else f"output {at}"
    return f"{_clipped(name)}: {rounded(float(values[at]), digits=3)}"


def _tint(value: Any, largest: float) -> Any:
    values = np.atleast_1d(value)
    hue = int(values[0] > 0) if len(values) == 1 else values.argmax() % (len(COLOURS) - 1)
    return 1 - 0.5 * np.abs(values).max() / (largest or 1) * (1 - np.array(to_rgb(COLOURS[hue])))
