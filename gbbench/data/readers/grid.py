"""Rows of text cells under a header that must be found. Cells come out trimmed, or null."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

import polars as pl

from gbbench.data.readers.header import TextRecord, locate_header
from gbbench.data.readers.separator import SEPARATORS
from gbbench.data.readers.table import MAX_COLUMNS, PLACE, Expected, Table, position_name
from gbbench.errors import InputError

HEAD_ROWS = 100
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class GridTable(Table):
    separator: str
    is_parsed = True

    def rows(self) -> Iterator[pl.DataFrame]:
        """Frames of `cells`, a list a row, and PLACE."""
        raise NotImplementedError

    def has_row_names(self, top: TextRecord, head: list[TextRecord]) -> bool:
        return False

    def start(self, head: list[TextRecord], header: bool | None, expected: Expected) -> None:
        """Find the columns and the first row, from the first rows that hold anything."""
        if not head:
            raise InputError(f"{self.name} is empty.")
        top, self.has_header = locate_header(head, header, expected.names, expected.header)
        if self.has_header and self.has_row_names(top, head):
            top = top._replace(cells=["row.names", *top.cells])
        self.columns = self._names(top, head)
        self.ends_in_separator = not (
            self.has_header or any(row.cells[-1] for row in head if row.line >= top.line)
        )
        self._first_line = top.last_line + 1 if self.has_header else top.line
        self.form = (
            f"{'header on' if self.has_header else 'no header, from'} {self.place} {top.line}"
        )

    def _names(self, top: TextRecord, head: list[TextRecord]) -> list[str]:
        cells = top.cells
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"{self.name} has more than {MAX_COLUMNS:,} columns.")
        if len(cells) == 1 and sum(cells[0].count(mark) for mark in SEPARATORS) > 1:
            raise self.fault(
                top.line,
                "the whole line is one cell, as when a spreadsheet opens a file with the wrong "
                "separator and saves it again in quotes. Export it anew, with a value a cell.",
            )
        if not self.has_header:
            return [position_name(position) for position in range(len(cells))]
        width = max(at + 1 for record in head for at, cell in enumerate(record.cells) if cell)
        taken = set(cells)
        return [cell or _unused(f"Unnamed: {at}", taken) for at, cell in enumerate(cells[:width])]

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        positions = {name: position for position, name in enumerate(self.columns)}
        cells = pl.col("cells").list.eval(pl.element().str.strip_chars())
        for rows in self.rows():
            rows = self._checked(rows.filter(pl.col(PLACE) >= self._first_line).with_columns(cells))
            if rows.is_empty():
                continue
            width = len(self.columns)
            grid = rows["cells"].list.head(width).list.to_array(width)
            yield pl.DataFrame(
                [grid.arr.get(positions[name]).alias(name).replace("", None) for name in columns]
                + [rows[PLACE]]
            )

    def _checked(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows without blank lines or repeated headers. Ragged rows and totals are refused."""
        width = len(self.columns)
        cells = pl.col("cells")
        odd = rows.filter(cells.list.len() != width)
        if len(odd):
            is_blank = cells.list.join("") == ""
            is_padded = (cells.list.len() > width) & (cells.list.slice(width).list.join("") == "")
            for place, ragged in (
                odd.filter(~is_blank & ~is_padded).select(PLACE, cells).iter_rows()
            ):
                raise self.fault(
                    place,
                    f"the row has {len(ragged)} cells where the table has {width} columns. "
                    f"It starts with {ragged[0]!r:.40}.",
                )
            rows = rows.filter(cells.list.len() >= width)
        if self.has_header and width > 1 and not "".join(self.columns).isdecimal():
            rows = rows.filter(cells != self.columns)  # files that were joined repeat the header
        filled = rows.filter(cells.list.join("").str.contains("[^-]"))  # dashes alone are a rule
        if len(filled) > 2:
            leading = filled["cells"].list.first()
            if _TOTAL.fullmatch(leading[-1]) and (leading == leading[-1]).sum() == 1:
                raise self.fault(filled[PLACE][-1], "this looks like a row of totals. Delete it.")
        return rows if self.keeps_empty_rows else filled


def _unused(name: str, taken: set[str]) -> str:
    """A file that pandas has read and saved again already has the name that it made up."""
    names = chain([name], (f"{name}.{number}" for number in count(1)))
    return next(free for free in names if free not in taken)


def frame_of_records(records: Iterable[TextRecord]) -> pl.DataFrame:
    # Polars is slow to take lists. No cell holds \r, which is read as a line end.
    places, texts = zip(*((each.line, "\r".join(each.cells)) for each in records), strict=True)
    cells = pl.Series("cells", texts, pl.String).str.split("\r")
    return pl.DataFrame([pl.Series(PLACE, places, pl.UInt32), cells])
