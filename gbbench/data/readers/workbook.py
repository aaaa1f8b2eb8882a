"""A sheet of an xlsx workbook. Its cells become text, and are then read as those of a CSV are."""

import datetime as dt
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import IO
from zipfile import ZipFile

import polars as pl
from openpyxl import Workbook, load_workbook

from gbbench.data.readers.archives import DAMAGE, MB, DataFile
from gbbench.data.readers.grid import HEAD_ROWS, GridTable, frame_of_records
from gbbench.data.readers.header import TextRecord
from gbbench.data.readers.spec import DataSpec
from gbbench.data.readers.table import BATCH_CELLS, Expected, is_position, match_names
from gbbench.errors import InputError, unknown

# XML takes far more memory and time than its size.
FREE_BYTES, MAX_RATIO, MAX_BYTES = 16 * MB, 100, 1000 * MB
# Gaps and repeated text take no room in the file. A cell counts as its text and one more.
MAX_CHARACTERS = 200_000_000
_LAST_ROW = 2**20
# openpyxl passes on whatever its parsers and its records' constructors raise.
_FAULTS = (*DAMAGE, ValueError, LookupError, SyntaxError, TypeError, AttributeError, OverflowError)


class SheetTable(GridTable):
    separator = "\t"  # as in a copy of the sheet, so that 1,234 typed as text is in doubt

    def __init__(self, file: DataFile, spec: DataSpec, expected: Expected) -> None:
        self.path, self.name = file.path, str(file.path)
        self._mark = spec.decimal or "."
        try:
            with file.open(seekable=True) as content, warnings.catch_warnings(action="ignore"):
                self._is_calculated = self._inspect(content)
                book = load_workbook(
                    content, read_only=True, data_only=self._is_calculated, keep_links=False
                )
                title = self._choose(book, spec.sheet, expected)
                self.name += f", sheet {title!r}"
                self._records = list(self._read(book, title))
        except InputError:
            raise
        except _FAULTS as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot read {self.name} as a workbook: {cause:.200}") from None
        rows = [record.cells for record in self._records]
        self._margin = min((row.index(next(filter(None, row))) for row in rows), default=0)
        self._width = max(map(len, rows), default=0)
        self._check_size(len(rows) * self._width)
        self.start(list(map(self._padded, self._records[:HEAD_ROWS])), spec.header, expected)
        self.ends_in_separator = False
        self.form = f"sheet {title!r}, {self.form}"

    def rows(self) -> Iterator[pl.DataFrame]:
        size = max(1, BATCH_CELLS // self._width)
        for first in range(0, len(self._records), size):
            yield frame_of_records(map(self._padded, self._records[first : first + size]))

    def _padded(self, record: TextRecord) -> TextRecord:
        cells = record.cells + [""] * (self._width - len(record.cells))
        return record._replace(cells=cells[self._margin :])

    def _inspect(self, content: IO[bytes]) -> bool:
        """Refuse a bomb, and tell whether formulas have results: libraries save them without."""
        archive = ZipFile(content)
        members = archive.infolist()
        # zipfile gives no more of a deflated member than its stated size.
        if sum(member.file_size for member in members) > MAX_BYTES or any(
            member.file_size > max(FREE_BYTES, MAX_RATIO * member.compress_size)
            or member.compress_type > 8
            for member in members
        ):
            raise InputError(
                f"{self.name} expands past the limit of {MAX_BYTES // MB:,} MB, or of "
                f"{FREE_BYTES // MB} MB and {MAX_RATIO} times its size. Save the sheet as CSV."
            )
        return b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml")

    def _choose(self, book: Workbook, sheet: str | int | None, expected: Expected) -> str:
        """The sheet asked for, or else the only one in view that has the most expected names."""
        titles = [each.title for each in book.worksheets]
        if sheet is not None:
            if isinstance(sheet, str) and (named := match_names([sheet], titles)):
                return named[sheet]
            if is_position(sheet) and -len(titles) <= int(sheet) < len(titles):
                return titles[int(sheet)]
            if str(sheet) in titles:
                return str(sheet)
            raise InputError(f"{self.name}: {unknown('sheet', sheet, titles)}")
        shown = [title for title in titles if book[title].sheet_state == "visible"] or titles
        if len(shown) == 1:
            return shown[0]
        merits = {}
        for title in shown:
            head = [record.cells for record in islice(self._read(book, title, False), HEAD_ROWS)]
            named_here = (len(match_names(expected.names, row)) for row in head if len(row) > 1)
            merits[title] = max(named_here, default=-1 if head else -2)
        best = [title for title in shown if merits[title] == max(merits.values())]
        if len(best) > 1 and merits[best[0]] > -2:
            raise InputError(f"{self.name} has several sheets: {best}. Choose one with --sheet.")
        return best[0]

    def _read(self, book: Workbook, title: str, is_chosen: bool = True) -> Iterator[TextRecord]:
        """The rows that hold anything, each up to its last cell that does."""
        sheet, size = book[title], 0
        sheet.reset_dimensions()  # some programs state them wrongly
        for number, values in enumerate(islice(sheet.values, _LAST_ROW), 1):
            filled = {at: value for at, value in enumerate(values) if value is not None}
            spell = (lambda value, row=number: self._text(value, row)) if is_chosen else str
            texts = {at: text for at, value in filled.items() if (text := spell(value).strip())}
            self._check_size(size := size + len(values) + sum(map(len, texts.values())))
            if texts:
                cells = [texts.get(at, "") for at in range(max(texts) + 1)]
                yield TextRecord(number, number, cells)

    def _text(self, value: object, row: int) -> str:
        if isinstance(value, float):
            if value.is_integer() and abs(value) < 2**53:
                return str(int(value))
            self.decimal = self._mark
            return repr(value).replace(".", self._mark)
        if isinstance(value, dt.datetime):
            return str(value).removesuffix(" 00:00:00")
        text = str(getattr(value, "text", value))  # an array formula is an object
        if text.startswith("=") and not self._is_calculated:
            problem = "has no saved result. Open the workbook in a spreadsheet and save it."
            raise self.fault(row, f"the formula {text!r:.40} {problem}")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _check_size(self, characters: int) -> None:
        if characters > MAX_CHARACTERS:
            raise InputError(
                f"{self.name} expands past the limit of {MAX_CHARACTERS:,} cells and characters. "
                "Delete any stray cells far from the table, or save the sheet as CSV."
            )
