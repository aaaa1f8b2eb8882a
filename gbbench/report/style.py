"""One look for every figure, and files that are the same from run to run."""

import io
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter
from PIL import Image

from gbbench.files import replacing
from gbbench.report.fonts import cover_every_character

Panel = Callable[[Axes], None]
Look = dict[str, Any]  # keywords that several panels share
Figures = dict[str, Figure]  # by file name

# Okabe and Ito's colour-blind safe palette, without its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX*"
DASHES = ("-", "--", "-.", ":")
GREY = "#666666"

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "image.cmap": "viridis",
    "legend.edgecolor": "none",
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse the default Type 3 fonts
    "savefig.dpi": 160,
    "text.parse_math": False,  # a column called "$ per $" stays text
}


def styled() -> AbstractContextManager[None]:
    """Our style inside the block, whatever the caller's own settings are."""
    return matplotlib.style.context(["default", _STYLE])


def figure(*panels: Panel, columns: int = 3, size: tuple[float, float] = (3.7, 3.0)) -> Figure:
    """A grid of panels, each `size` inches. A panel is any function that draws on an Axes."""
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    with styled():
        drawing = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        for position, panel in enumerate(panels, start=1):
            axes = drawing.add_subplot(rows, columns, position)
            panel(axes)
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() == "log":
                    _plain_log_ticks(axis)
        cover_every_character(drawing)
    return drawing


def save_figure(drawing: Figure, stem: Path) -> Path:
    """Write `stem`.png and `stem`.pdf, with no date in them, and return the PNG's path."""
    png = save_png(drawing, stem.with_name(f"{stem.name}.png"))
    drawing.set_layout_engine("none")  # laying out is the slow part, and it is done
    with styled(), replacing(png.with_suffix(".pdf")) as draft:
        drawing.savefig(draft, format="pdf", metadata={"CreationDate": None})
    return png


def save_png(drawing: Figure, path: Path) -> Path:
    with replacing(path) as draft:
        draft.write_bytes(as_png(drawing))
    return path


def as_png(drawing: Figure) -> bytes:
    """In 256 colours, which takes a third of the space: pages hold a copy of their figures."""
    with styled():
        drawing.savefig(pixels := io.BytesIO(), format="tiff")
    image = Image.open(pixels).convert("RGB").quantize(method=Image.Quantize.MEDIANCUT)
    image.save(png := io.BytesIO(), "png")
    return png.getvalue()


def _plain_log_ticks(axis: Axis) -> None:
    """The default labels of a log axis are mathtext, which is switched off."""
    low, high = sorted(axis.get_view_interval())
    if high / low < 8:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high / low < 300:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 30 else (1, 3)))
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_formatter(NullFormatter())
