"""What parts the cells of a text file.

CleverCSV chooses among the common marks. It is not offered the space, with which it parts a lone
column of names and misses aligned numbers before a tab, and it cannot know the training file's.
"""

import re
from collections import Counter

from clevercsv import Detector

from gbbench.data.encoding.words import NUMBER
from gbbench.data.readers.table import Expected

SEPARATORS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+(\.\d*)?")


def detect_separator(lines: list[str], expected: Expected) -> str:
    """The file's own, or the expected one if that makes a better table of it."""
    # Few lines, since some dialects that the detector tries take it long; NUL makes it give up.
    sample = "\n".join(line[:5000] for line in lines[:40]).replace("\0", "")
    dialect = Detector().detect(sample, delimiters=list(SEPARATORS))
    found = (dialect and dialect.delimiter) or ","
    rows = [_QUOTED.sub("_", line) for line in lines if line.strip()] or [""]
    usual, fewest = expected.separator, expected.fewest_columns
    if (found != usual or _shape(rows, found)[0] < fewest) and _is_spaced(rows, found):
        found = " "

    def merit(separator: str) -> tuple[int, int, int]:
        width, even_rows = _shape(rows, separator)
        # The detector has weighed the common separators, so only a rare one can win by width.
        return min(width, fewest), even_rows, 0 if str(usual) in SEPARATORS else width

    return max(found, usual or found, key=merit)


def _shape(rows: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. The last rows win a tie."""
    widths = (len(row.split(None if separator == " " else separator)) for row in reversed(rows))
    return Counter(widths).most_common(1)[0]


def _is_spaced(rows: list[str], found: str) -> bool:
    """Whether `found` leaves several numbers in a cell, and blanks would part them."""
    if found == "\t":  # a true table of tabs may have a cell of numbers, but then uneven rows
        is_possible = _shape(rows, " ")[1] == len(rows)
        cells = [c for row in rows for c in row.split(found) if not re.search(r"[^\W\d]", c)]
    else:
        is_possible, cells = _shape(rows, found)[0] == 1, rows
    return is_possible and 2 * sum(map(holds_numbers, cells)) > len(rows)


def holds_numbers(cell: str) -> bool:
    count = sum(bool(NUMBER.fullmatch(word)) for word in cell.split())
    return count > 1 and not _THOUSANDS.fullmatch(cell.strip())
