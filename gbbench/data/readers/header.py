"""Where the table starts in a text file, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gbbench.data.encoding.words import MISSING_WORDS
from gbbench.data.readers.table import name_key

_FIGURES = re.compile(r"[-+−(]?[.,]*\d[\d.,:/\- T]*([eE][-+]?\d+)?\)?")


class TextRecord(NamedTuple):
    line: int
    last_line: int  # a quoted cell may hold line breaks
    cells: list[str]


def locate_header(
    head: list[TextRecord], header: bool | None, names: Sequence[str], assume: bool | None
) -> tuple[TextRecord, bool]:
    """The table's first row among the file's first non-empty ones, and whether it is a header."""
    # Counted from the end, so that the table wins a tie against the lines above it.
    width = Counter(len(record.cells) for record in reversed(head)).most_common(1)[0][0]
    may_pad = header is not False and assume is not False
    starts = (at for at, record in enumerate(head) if not _is_title(record.cells, width, may_pad))
    start = next(starts, 0)
    if header is not False and names:
        keys = set(map(name_key, names))
        found = [
            len(keys.intersection(map(name_key, record.cells))) for record in head[: start + 2]
        ]
        if best := max(found):
            rows = [at for at, count in enumerate(found) if count == best]
            return head[start if start in rows else rows[-1]], True
    if header is None:
        rest = [record.cells for record in head[start + 1 :] if len(record.cells) >= width]
        header = _is_header(head[start].cells, rest, assume)
    return head[start], header


def _is_title(cells: list[str], width: int, may_pad: bool) -> bool:
    """A heading, a comment or a `key: value` line, which a spreadsheet may pad with empty cells."""
    filled = [cell for cell in cells if cell]
    if filled[0].startswith(("# ", "sep=")) or filled[0].endswith(":"):
        return len(filled) < width
    if len(cells) < width:
        return len(filled) <= max(2, width // 3) and not _FIGURES.fullmatch(filled[0])
    is_padded = may_pad and not cells[-1] and len(filled) <= max(1, width // 3)
    return is_padded and not any(map(_FIGURES.fullmatch, filled))


def _is_header(top: list[str], rest: list[list[str]], assume: bool | None) -> bool:
    if assume is not False and _counts_columns(top, rest):
        return True
    columns = list(zip(top, zip(*rest, strict=False), strict=False))
    votes = [
        not _FIGURES.fullmatch(first)
        for first, below in columns
        if first.lower() not in MISSING_WORDS and _are_figures(below)
    ]
    if votes:
        return sum(votes) * 2 > len(votes)
    if any(map(_FIGURES.fullmatch, top)):
        return False
    return not any(first in below for first, below in columns) if assume is None else assume


def _counts_columns(top: list[str], rest: list[list[str]]) -> bool:
    """Whether `top` is the 0,1,2... that pandas writes above unnamed columns, and no accident."""
    names = [cell for cell in (top if top[0] else top[1:]) if not cell.startswith("Unnamed: ")]
    stands_out = len(names) > 4 or not all(cell.isdecimal() for row in rest for cell in row)
    return len(names) > 2 and names == [*map(str, range(len(names)))] and stands_out


def _are_figures(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING_WORDS]
    return sum(bool(_FIGURES.fullmatch(cell)) for cell in present) * 2 > len(present)
