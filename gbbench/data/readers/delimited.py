"""CSV and TSV as people save them."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from gbbench.data.readers.grid import HEAD_ROWS, GridTable, frame_of_records
from gbbench.data.readers.header import TextRecord
from gbbench.data.readers.separator import detect_separator
from gbbench.data.readers.table import PLACE, Expected
from gbbench.data.readers.text import TextFile

_WORDS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


class DelimitedTable(GridTable):
    place = "line"

    def __init__(
        self, file: TextFile, separator: str | None, header: bool | None, expected: Expected
    ) -> None:
        self.file, self.path, self.name = file, file.path, str(file.path)
        self.code_page = file.code_page
        blocks = file.blocks()
        lines = next(blocks, [])
        self.separator = separator or detect_separator(lines[:HEAD_ROWS], expected)
        records = islice(self._records(lines, blocks, 1), HEAD_ROWS)
        head = [record._replace(cells=[c.strip() for c in record.cells]) for record in records]
        self._quoted = {at for at, line in enumerate(lines[:10_000], 1) if line.startswith('"')}
        self.start([record for record in head if any(record.cells)], header, expected)
        mark = _WORDS.get(self.separator, repr(self.separator))
        self.form = f"{mark}, {file.encoding}, {self.form}"

    def has_row_names(self, top: TextRecord, head: list[TextRecord]) -> bool:
        """R's write.table starts each row with its name, in quotes, under no heading."""
        rows = [row for row in head if row.line > top.line]
        return len({row.cells[0] for row in rows}) == len(rows) > 0 and all(
            len(row.cells) == len(top.cells) + 1 and row.line in self._quoted for row in rows
        )

    def rows(self) -> Iterator[pl.DataFrame]:
        blocks = self.file.blocks()
        first = 1
        for lines in blocks:
            # Without quotes a line is a row. Parsing these too makes a large file load 75% slower.
            if self.separator != " " and not any('"' in line for line in lines):
                cells = pl.Series("cells", lines, pl.String).str.split(self.separator)
                yield cells.to_frame().with_row_index(PLACE, first)
            else:
                yield frame_of_records(self._records(lines, blocks, first))
            first += len(lines)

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


def _well_quoted(separator: str) -> re.Pattern[str]:
    """A row in which each cell that starts with a quote ends with the one that closes it."""
    mark, padding = re.escape(separator), "" if separator == " " else " *"
    cell = f'{padding}(?:"[^"]*(?:""[^"]*)*"{padding}|[^" {mark}][^{mark}]*|)'
    return re.compile(f"{cell}(?:{mark}{cell})*")
