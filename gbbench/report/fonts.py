"""Fonts for users' names, in scripts that Matplotlib's own font lacks."""

from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

OWN_FAMILY = "DejaVu Sans"
PLACEHOLDERS = "Last Resort High-Efficiency"  # comes with Matplotlib: a box for every character


def cover_every_character(drawing: Figure) -> None:
    """Let each text fall back on installed fonts that have its characters."""
    for axes in drawing.axes:  # tick labels have no text until they are asked for
        axes.get_xticklabels(), axes.get_yticklabels()
    for text in drawing.findobj(Text):
        if lacking := _lacking(OWN_FAMILY, frozenset(text.get_text()) - {"\n"}):
            # Few of those fonts have a bold face, and Matplotlib warns of that too.
            text.set(fontfamily=[OWN_FAMILY, *_families_with(lacking)], fontweight="normal")


@cache
def _families_with(characters: frozenset[str]) -> list[str]:
    faces = {(font.name, font.weight, font.style, font.stretch) for font in fontManager.ttflist}
    regular = {name for name, *face in faces if face == [400, "normal", "normal"]} - {PLACEHOLDERS}
    families = []
    for family in sorted(regular, key=lambda name: ("Sans" not in name, name)):
        if (lacking := _lacking(family, characters)) != characters:
            families.append(family)
            characters = lacking
        if not characters:
            return families
    return [*families, PLACEHOLDERS]


def _lacking(family: str, characters: frozenset[str]) -> frozenset[str]:
    font = get_font(findfont(FontProperties(family=[family])))
    return frozenset(each for each in characters if not font.get_char_index(ord(each)))
