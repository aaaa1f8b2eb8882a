"""Columns lined up by spaces, whose cells may be empty or hold spaces themselves."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import accumulate, pairwise
from operator import or_

import polars as pl

from gbbench.data.encoding.words import NUMBER
from gbbench.data.readers.grid import HEAD_ROWS, GridTable
from gbbench.data.readers.header import TextRecord
from gbbench.data.readers.separator import holds_numbers
from gbbench.data.readers.table import PLACE, Expected, match_names
from gbbench.data.readers.text import TextFile

Span = tuple[int, int]
_RULE = re.compile(r"[-= ]*")
_OTHER_MARK = re.compile(r'[;|\t"]|(?<!\d),|,(?!\d)')
_TITLE_LINES = 20


class AlignedTable(GridTable):
    separator, place = " ", "line"

    def __init__(self, file: TextFile, first: int, spans: list[Span]) -> None:
        self.file, self.path, self.name = file, file.path, str(file.path)
        self.code_page, self._first, self._spans = file.code_page, first, spans

    @classmethod
    def of(cls, file: TextFile, header: bool | None, expected: Expected) -> "AlignedTable | None":
        """None unless blanks run down the whole file, and part it better than each blank would."""
        top = enumerate(next(file.blocks(2**18), [])[:HEAD_ROWS], 1)
        head = {number: line for number, line in top if not _RULE.fullmatch(line)}
        if len(head) < 2 or not any("  " in line.rstrip() for line in head.values()):
            return None
        start = _table_start(list(head.values()), expected)
        numbers, lines = list(head)[start:], list(head.values())[start:]
        if _OTHER_MARK.search(lines[0]) or any(re.search(r'\t|(^| )"', line) for line in lines):
            return None
        below, widths = 0, {len(lines[0].split())}
        for block in _numbered(file, numbers[0] + 1):
            shapes = block["line"].str.replace_all(r"\S", "x").unique()
            below |= _ink(shapes)
            widths.update(shapes.str.count_matches("x+").unique())
        has_index = all(re.match(r"\d+ ", line) for line in lines[1:])  # under no heading
        spans = _columns(_ink(lines[:1]) | (has_index and below & 1), below)
        rows = [[line[a:b].strip() for a, b in spans] for line in lines]
        is_merged = any("  " in cell or holds_numbers(cell) for row in rows[1:] for cell in row)
        if len(spans) < 2 or is_merged or (len(widths) == 1 and len(spans) not in widths):
            return None
        table = cls(file, numbers[0], spans)
        table.start(list(map(TextRecord, numbers, numbers, rows)), header, expected)
        table.ends_in_separator = False
        table.form = f"aligned columns, {file.encoding}, {table.form}"
        return table

    def rows(self) -> Iterator[pl.DataFrame]:
        cells = pl.concat_list(pl.col("line").str.slice(a, b - a) for a, b in self._spans)
        for block in _numbered(self.file, self._first):
            yield block.select(PLACE, cells=cells)


def _numbered(file: TextFile, first: int) -> Iterator[pl.DataFrame]:
    """The lines from the `first`, without rules and blank ones."""
    number, is_rule = 1, pl.col("line").str.contains(f"^{_RULE.pattern}$")
    for lines in file.blocks():
        block = pl.DataFrame({"line": lines}).with_row_index(PLACE, number)
        yield block.filter(pl.col(PLACE) >= first, ~is_rule)
        number += len(lines)


def _table_start(lines: list[str], expected: Expected) -> int:
    """The first line with a cell above most columns, unless a later one has the expected names."""
    below = [*accumulate((_ink([line]) for line in reversed(lines)), or_)][::-1]
    merits = []
    for line, rest in zip(lines[:_TITLE_LINES], below[1:], strict=False):
        cells = [cell for a, b in _columns(_ink([line]), rest) if (cell := line[a:b].strip())]
        fills = len(cells) > 1 and 3 * len(cells) >= 2 * len(_runs(rest))
        fills |= sum(bool(NUMBER.fullmatch(cell)) for cell in cells) * 2 > len(cells)  # no title
        names = len(match_names(expected.names, cells)) if len(cells) > 1 else 0
        merits.append((names, len(cells) if names else fills))
    return merits.index(max(merits))


def _ink(lines: Iterable[str]) -> int:
    """A bit for each position at which any of the lines has a character."""
    bits = (re.sub(r"\s", "0", re.sub(r"\S", "1", line[::-1])) for line in lines)
    return reduce(or_, (int(each, 2) for each in bits), 0)


def _runs(ink: int) -> list[Span]:
    return [run.span() for run in re.finditer("1+", f"{ink:b}"[::-1])]


def _columns(top: int, below: int) -> list[Span]:
    """A run with no heading, or only a heading, is a word of its neighbour one blank away."""
    runs = _runs(top | below)
    joins = set()
    for at, (start, end) in enumerate(runs):
        run = (1 << end) - (1 << start)
        if not (top & run and below & run):
            has_left = at > 0 and runs[at - 1][1] == start - 1
            has_right = at + 1 < len(runs) and runs[at + 1][0] == end + 1
            is_flush_left = has_left and (top & below) >> runs[at - 1][0] & 1
            if has_left or has_right:
                joins.add(at if is_flush_left or not has_right else at + 1)
    cuts = [at for at in range(len(runs) + 1) if at not in joins]
    return [(runs[first][0], runs[after - 1][1]) for first, after in pairwise(cuts)]
