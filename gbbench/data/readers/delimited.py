"""CSV and TSV as people save them. Every cell comes out as trimmed text, or null when empty."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import polars as pl

from gbbench.data.readers.header import TextRecord, locate_header
from gbbench.data.readers.separator import SEPARATORS, detect_separator
from gbbench.data.readers.table import MAX_COLUMNS, PLACE, Expected, Table, position_name
from gbbench.data.readers.text import TextFile
from gbbench.errors import InputError

_WORDS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_HEAD_LINES = 100
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class DelimitedTable(Table):
    separator: str
    place = "line"

    def __init__(
        self, file: TextFile, separator: str | None, header: bool | None, expected: Expected
    ) -> None:
        self.file, self.name = file, str(file.path)
        self.code_page = file.code_page
        blocks = file.blocks()
        lines = next(blocks, [])
        self.separator = separator or detect_separator(lines[:_HEAD_LINES], expected)
        records = islice(self._records(lines, blocks, 1), _HEAD_LINES)
        head = [record._replace(cells=[c.strip() for c in record.cells]) for record in records]
        head = [record for record in head if any(record.cells)]
        if not head:
            raise InputError(f"{self.name} is empty.")
        top, self.has_header = locate_header(head, header, expected.names, expected.header)
        if self.has_header and _has_row_names(top, head, lines):
            top = top._replace(cells=["row.names", *top.cells])
        self.columns = self._names(top, head)
        self.ends_in_separator = not (
            self.has_header or any(row.cells[-1] for row in head if row.line >= top.line)
        )
        self._first_line = top.last_line + 1 if self.has_header else top.line
        start = (
            f"header on line {top.line}" if self.has_header else f"no header, from line {top.line}"
        )
        self.form = f"{_WORDS.get(self.separator, repr(self.separator))}, {file.encoding}, {start}"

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
        for rows in self._rows():
            rows = self._checked(rows.with_columns(cells))
            if rows.is_empty():
                continue
            width = len(self.columns)
            grid = rows["cells"].list.head(width).list.to_array(width)
            yield pl.DataFrame(
                [grid.arr.get(positions[name]).alias(name).replace("", None) for name in columns]
                + [rows[PLACE]]
            )

    def _rows(self) -> Iterator[pl.DataFrame]:
        """Frames of `cells`, a list a row, and PLACE."""
        blocks = self.file.blocks()
        first = 1
        for lines in blocks:
            # Without quotes a line is a row. Parsing these too makes a large file load 75% slower.
            if self.separator != " " and not any('"' in line for line in lines):
                cells = pl.Series("cells", lines, pl.String).str.split(self.separator)
                rows = cells.to_frame().with_row_index(PLACE, first)
            else:
                # Polars is slow to take lists. No cell holds \r, which is read as a line end.
                records = self._records(lines, blocks, first)
                places, texts = zip(*((r.line, "\r".join(r.cells)) for r in records), strict=True)
                cells = pl.Series("cells", texts, pl.String).str.split("\r")
                rows = pl.DataFrame([pl.Series(PLACE, places, pl.UInt32), cells])
            first += len(lines)
            yield rows.filter(pl.col(PLACE) >= self._first_line)

    def _records(
        self, lines: list[str], blocks: Iterator[list[str]], first: int
    ) -> Iterator[TextRecord]:
        """Parse `lines`, extending the list from `blocks` while a quote is open at its end."""

        def feed() -> Iterator[str]:
            for at, line in enumerate(lines):
                if self.separator == " ":  # which stands for any run of blanks
                    lines[at] = line.replace("\t", " ").rstrip()
                yield lines[at] + "\n"
                if at + 1 == len(lines):
                    lines.extend(next(blocks, []))

        # Strict parsing refuses padding after a closing quote, so quotes are checked apart.
        reader = csv.reader(feed(), delimiter=self.separator, skipinitialspace=True)
        well_quoted = _well_quoted(self.separator)
        while (done := reader.line_num) < len(lines):
            try:
                cells = next(reader) or [""]
                if not well_quoted.fullmatch("\n".join(lines[done : reader.line_num])):
                    raise csv.Error("a quoted cell must end in a quote")
            except csv.Error as error:
                problem = f"a quote is left open or out of place, or a cell is too long ({error})."
                raise self.fault(first + done, problem) from None
            yield TextRecord(first + done, first + reader.line_num - 1, cells)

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


def _has_row_names(top: TextRecord, head: list[TextRecord], lines: list[str]) -> bool:
    """R's write.table starts each row with its name, in quotes, and has no heading for those."""
    rows = [row for row in head if row.line > top.line]
    return len({row.cells[0] for row in rows}) == len(rows) > 0 and all(
        len(row.cells) == len(top.cells) + 1 and lines[row.line - 1].startswith('"') for row in rows
    )


def _well_quoted(separator: str) -> re.Pattern[str]:
    """A row in which each cell that starts with a quote ends with the one that closes it."""
    mark, padding = re.escape(separator), "" if separator == " " else " *"
    cell = f'{padding}(?:"[^"]*(?:""[^"]*)*"{padding}|[^" {mark}][^{mark}]*|)'
    return re.compile(f"{cell}(?:{mark}{cell})*")
