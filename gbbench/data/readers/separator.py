"""What parts the cells of a text file."""

import re
from statistics import mode

from clevercsv import Detector

from gbbench.data.readers.table import Expected

SEPARATORS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"[-+]?[.\d]*\d\.?([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+(\.\d*)?")


def detect_separator(lines: list[str], expected: Expected) -> str:
    # Few lines, since some dialects that the detector tries take it long; NUL makes it give up.
    sample = "\n".join(line[:5000] for line in lines[:40]).replace("\0", "")
    dialect = Detector().detect(sample, delimiters=list(SEPARATORS))
    found = (dialect and dialect.delimiter) or ","
    rows = [_QUOTED.sub("_", line) for line in lines if line.strip()] or [""]
    is_as_before = found == expected.separator and _width(rows, found) >= expected.fewest_columns
    if not is_as_before and _is_spaced(rows, found):
        found = " "
    usual = expected.separator or found
    width, usual_width = _width(rows, found), _width(rows, usual)
    return usual if width < min(expected.fewest_columns, usual_width) else found


def _width(rows: list[str], separator: str) -> int:
    return mode(len(row.split(None if separator == " " else separator)) for row in reversed(rows))


def _is_spaced(rows: list[str], found: str) -> bool:
    """Whether `found` leaves several numbers in a cell, where blanks would give an even table."""
    if found == "\t":  # a real table of tabs may have a cell of numbers, but then not even rows
        is_even = len({len(row.split()) for row in rows}) == 1
        cells = [
            cell for row in rows for cell in row.split(found) if not re.search(r"[^\W\d]", cell)
        ]
    else:
        is_even, cells = _width(rows, found) == 1, rows
    return is_even and 2 * sum(map(_holds_numbers, cells)) > len(rows)


def _holds_numbers(cell: str) -> bool:
    count = sum(bool(_NUMBER.fullmatch(word)) for word in cell.split())
    return count > 1 and not _THOUSANDS.fullmatch(cell.strip())
