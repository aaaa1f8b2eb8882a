"""What every tabular source has in common: named columns, and rows that come in batches."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from gbbench.data.readers.spec import DecimalMark
from gbbench.errors import InputError, unknown

BATCH_CELLS = 2**21
MAX_COLUMNS = 100_000
# The extra column that numbers each batch's rows as the user would. Headers are never padded.
PLACE = " place "


class Expected(NamedTuple):
    """What is known of a text file before it is opened, to settle what its cells leave open."""

    names: Sequence[str] = ()  # some of those in its header
    header: bool | None = None
    separator: str | None = None
    code_page: str | None = None
    fewest_columns: int = 2


class Table:
    name: str
    path: Path | None = None
    columns: list[str]
    form = ""  # how it is stored, in words
    place = "row"  # what PLACE counts
    separator: str | None = None  # only tables whose cells are all text have one
    decimal: DecimalMark | None = None  # if the format settles it
    is_parsed = False  # and so slow to read a second time
    code_page: str | None = None  # a text file's encoding, if it is not Unicode
    has_header = True
    ends_in_separator = False  # without a header, an empty last column may be no column at all
    keeps_empty_rows = False  # whether a line of bare separators is a row of missing values
    usual_target: str | None = "target"
    index: Collection[str] = ()  # columns that the file says are labels of its rows
    categorical: Collection[str] = ()  # columns of numbers that the file says are categories

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """These columns and PLACE, in row order."""
        raise NotImplementedError

    def fault(self, place: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place} {place}: {problem}")

    def refuse_first(self, batch: pl.DataFrame, column: str, bad: pl.Series, problem: str) -> None:
        """Raise for the first bad cell of a column, if it has one."""
        if bad.any():
            place, cell = batch.filter(bad).select(PLACE, column).row(0)
            content = "is empty" if cell is None else f"holds {cell!r:.60}"
            raise self.fault(place, f"column {column!r} {content}{problem}")

    def find(self, column: str | int) -> str:
        """The name of a column, given by position or by a name that may be spelt loosely."""
        if name := match_names([str(column)], self.columns).get(str(column)):
            return name
        width = len(self.columns)
        if width == 1 and self.separator:
            raise InputError(
                f"{self.name} has a single column, so there are no columns to learn from. "
                "If it should have more, set --separator."
            )
        if is_position(column):
            position = int(column)
            position += width - self.ends_in_separator if position < 0 else 0
            if 0 <= position < width:
                return self.columns[position]
        if is_position(column) or not self.has_header:
            raise InputError(
                f"{self.name} has no column {column!r}. Its columns are numbered 0 to {width - 1}"
                f"{'' if self.has_header else ', and it has no header'}."
            )
        error = unknown("column", column, self.columns[:50])
        raise InputError(f"{self.name}: {error}")


class FrameTable(Table):
    """A table that is already in memory."""

    def __init__(self, name: str, frame: pl.DataFrame, usual_target: str | None) -> None:
        self.name, self.frame, self.columns = name, frame, frame.columns
        self.usual_target = usual_target

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield self.frame.with_row_index(PLACE, 1)[[*columns, PLACE]]


def is_position(column: str | int) -> bool:
    return re.fullmatch(r"-?[0-9]{1,9}", str(column)) is not None


def position_name(position: int) -> str:
    return f"column_{position}"


def name_key(name: str) -> str:
    """What is left of a name whatever its letter case, spaces, underscores or comment sign."""
    return re.sub(r"^# |[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """For each wanted name, the same name or else the only other spelling of it."""
    matches = {name: name for name in set(wanted) & set(present)}
    spellings: dict[str, tuple[list[str], list[str]]] = {}
    for side, names in enumerate((wanted, present)):
        for name in names:
            if name not in matches:
                spellings.setdefault(name_key(name), ([], []))[side].append(name)
    return matches | {a[0]: b[0] for a, b in spellings.values() if len(a) == len(b) == 1}
