"""What the text in a file's cells means: the type of each column, and the file's conventions."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence, Set
from typing import TypeVar, get_args

import polars as pl

from gbbench.data.encoding.values import Kind
from gbbench.data.encoding.words import MAX_ONE_OFFS, MISSING_WORDS, MOSTLY, ZERO_PADDED, plain_name
from gbbench.data.readers import spelling
from gbbench.data.readers.spec import DataSpec, DecimalMark, Layout
from gbbench.data.readers.table import Table

Choice = TypeVar("Choice")

# Among words, "none" or "-" is a value like any other. These never are.
_GAPS = {"?", "#N/A", "<NA>", "\\N"}
# These mark gaps too, unless the column has another way to do so: then NA is Namibia.
_GAPS_OR_CODES = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"}
_NOUNS = {"number": "a number", "boolean": "true or false", "date": "a date", "duration": "a time"}
_WITNESSES = 5_000


class Cells:
    """Reads the text of a table, by the conventions that its first telling cells reveal."""

    def __init__(self, table: Table, spec: DataSpec, usual: Layout | None = None) -> None:
        self.table = table
        self.decimal, self.day_first = spec.decimal or table.decimal, spec.day_first
        # The training file's conventions break ties, but only for a file of the same make.
        self.usual = usual if usual and usual.separator == table.separator else Layout()
        self._in_percent = dict.fromkeys(usual.percent if usual else (), True)
        self._is_training = usual is None

    @property
    def percent(self) -> list[str]:
        return [name for name, in_percent in self._in_percent.items() if in_percent]

    def settle(self, batch: pl.DataFrame, kinds: Mapping[str, Kind | None]) -> None:
        """Learn the decimal mark and the order of day and month, if they are still open."""

        def columns(kind: Kind) -> list[pl.Series]:
            return [c for c in batch if c.dtype == pl.String and kinds.get(c.name) == kind]

        if self.decimal is None:
            marked = [c.filter(c.str.contains("[.,]")).head(_WITNESSES) for c in columns("number")]
            self.decimal, doubtful = _vote(marked, spelling.read_numbers, get_args(DecimalMark))
            if doubtful:
                # 1.234 is in doubt only among semicolons, and 1,234 everywhere but among commas.
                separator = self.table.separator
                is_usual = separator != ";" if "." in doubtful[1] else separator == ","
                self.decimal = self.usual.decimal or ("." if is_usual else None)
                if self.decimal is None:
                    self._refuse(batch, *doubtful, "--decimal '.' or --decimal ','")
        if self.day_first is None:
            dates = [column.unique(maintain_order=True) for column in columns("date")]
            self.day_first, doubtful = _vote(dates, spelling.read_dates, (False, True))
            if doubtful:
                self.day_first = self.usual.day_first
                if self.day_first is None:
                    self._refuse(batch, *doubtful, "--day-first or --month-first")

    def _refuse(self, batch: pl.DataFrame, name: str, cell: str, remedy: str) -> None:
        problem = f", which can be read in two ways. Pass {remedy}."
        self.table.refuse_first(batch, name, batch[name] == cell, problem)

    def read(self, batch: pl.DataFrame, name: str, kind: Kind, advice: str = "") -> pl.Series:
        """A column of text as numbers, truth values, dates or times. Others stay as they are."""
        text = batch[name]
        if text.dtype != pl.String:
            return text
        if kind == "date":
            values = spelling.read_dates(text, bool(self.day_first))
        elif kind == "duration":
            values = spelling.read_durations(text)
            self._check_hours(batch, name)
        else:
            values = spelling.read_numbers(text, self.decimal or ".")
            self._check_percent(batch, name, (values != 0) & values.is_not_nan())
            if values.null_count() > text.null_count():
                values = values.fill_null(spelling.read_booleans(text).cast(pl.Float64))
        if values.null_count() > text.null_count():
            is_bad = values.is_null() & _is_present(text)
            self.table.refuse_first(batch, name, is_bad, f", which is not {_NOUNS[kind]}.{advice}")
        if kind == "boolean" and values.is_in([0.0, 1.0]).all():
            return values.cast(pl.Boolean)
        return values

    def _check_hours(self, batch: pl.DataFrame, name: str) -> None:
        """Beside 1:02:10, a stopwatch means minutes by 59:30, and a timesheet hours."""
        text = batch[name].filter(_is_present(batch[name]))
        short = r"^-?\d+:\d\d$"
        is_clock = text.str.contains(r"(?i)^([01]?\d|2[0-3]):\d\d(:[\d.,]+)?( ?[ap]m)?$").all()
        if not (is_clock or text.str.contains(short).all()):
            problem = ", which could be hours or minutes. Write every cell as h:mm:ss."
            self.table.refuse_first(batch, name, batch[name].str.contains(short), problem)

    def _check_percent(self, batch: pl.DataFrame, name: str, is_amount: pl.Series) -> None:
        """Among plain numbers 12% could be 12 or 0.12, so the sign is there always or never."""
        has_sign = batch[name].str.ends_with("%")
        if self._is_training and is_amount.any():
            self._in_percent.setdefault(name, has_sign[is_amount.arg_max() or 0])
        expected = self._in_percent.get(name, False)
        problem = f", but its earlier numbers {'have a' if expected else 'have no'} % sign."
        self.table.refuse_first(batch, name, is_amount & (has_sign != expected), problem)


def _vote(
    columns: list[pl.Series],
    read: Callable[[pl.Series, Choice], pl.Series],
    choices: Sequence[Choice],
) -> tuple[Choice | None, tuple[str, str] | None]:
    """The choice that reads more cells. At a tie, a column and a cell on which the two differ."""
    if not any(map(len, columns)):
        return None, None
    text = pl.concat(columns, rechunk=True)
    first, second = (read(text, choice) for choice in choices)
    if first.null_count() != second.null_count():
        return choices[first.null_count() > second.null_count()], None
    doubtful = text.filter(first != second).head(1)
    return None, next(((c.name, cell) for cell in doubtful for c in columns if cell in c), None)


def codes_of(text: pl.Series) -> set[str]:
    """The words that elsewhere mean missing, but in this column are values."""
    return _GAPS_OR_CODES if text.has_nulls() or text.is_in(_GAPS).any() else set()


def read_words(
    text: pl.Series, levels: Sequence[str] = (), codes: Set[str] = frozenset()
) -> pl.Series:
    """Text with its missing values null. Another spelling of one of `levels` becomes that level."""
    words = text.str.normalize("NFC")
    known = set(levels)
    changes: dict[str, str | None] = dict.fromkeys((_GAPS | _GAPS_OR_CODES) - known - codes)
    if levels:
        new = [word for word in words.drop_nulls().unique() if word not in known]
        spellings: dict[str, list[str]] = {}
        for level in levels if new else ():
            spellings.setdefault(_word_key(level), []).append(level)
        matches = {word: spellings.get(_word_key(word), []) for word in new}
        changes |= {word: found[0] for word, found in matches.items() if len(found) == 1}
    return words.replace(changes)


def _word_key(word: str) -> str:
    """The same for "Oslo" and "OSLO", and for "007" and the "7" that a spreadsheet makes of it."""
    return plain_name(word) or unicodedata.normalize("NFC", word).strip().casefold()


def has_value(column: pl.Series, is_text: bool, is_words: bool) -> pl.Series:
    """Where a column is not missing. Only in a table of text does a word mark a gap among words."""
    if column.dtype == pl.String and not is_words:
        return _is_present(column)
    if column.dtype == pl.String and is_text:
        return ~column.is_in(_GAPS | _GAPS_OR_CODES).fill_null(True)
    return column.is_not_nan().fill_null(False) if column.dtype.is_float() else column.is_not_null()


def _is_present(text: pl.Series) -> pl.Series:
    return ~text.str.to_lowercase().is_in(list(MISSING_WORDS)).fill_null(True)


def kind_of(text: pl.Series) -> Kind:
    """The kind that a column is meant to have, even if some of its cells are wrong."""
    if not _is_plain(text) and not _is_plain(text := text.filter(_is_present(text))):
        if not text.str.contains(r"\d").any():
            return "category" if spelling.read_booleans(text).has_nulls() else "boolean"
        if _is_meant(text, text.str.contains(spelling.STAMP)):
            return "date"
        if _is_plainly(text, text.str.contains(spelling.PERIOD)):
            return "date"
        may_be_times = text.str.contains(spelling.SIGN_OF_TIME).any()
        if may_be_times and _is_plainly(text, spelling.read_durations(text).is_not_null()):
            return "duration"
        with_point, with_comma = (spelling.read_numbers(text, mark) for mark in ".,")
        if not (
            _is_meant(text, with_point.fill_null(with_comma).is_not_null()) or _has_units(text)
        ):
            return "category"
    is_code = text.str.contains(ZERO_PADDED).any() and not text.str.contains(r"\d[.,]\d").any()
    return "category" if is_code else "number"


def _is_plain(text: pl.Series) -> bool:
    return text.cast(pl.Float64, strict=False).null_count() == text.null_count()


def _is_meant(text: pl.Series, fits: pl.Series) -> bool:
    """Whether the cells that do not fit are too few, or too alike, to make this a category."""
    fitting, others = text.filter(fits), text.filter(~fits)
    return len(fitting) > MOSTLY * len(text) or fitting.n_unique() >= 4 * others.n_unique()


def _is_plainly(text: pl.Series, fits: pl.Series) -> bool:
    """`_is_meant` for forms that codes have too, such as the season 2010-11 or the score 3:10."""
    return fits.all() or (text.filter(fits).n_unique() > MAX_ONE_OFFS and _is_meant(text, fits))


def _has_units(text: pl.Series) -> bool:
    """Many amounts such as "12.5 kg". A few, such as "36 months", do well as categories."""
    units = text.str.extract(r"^[-+]?[\d.,]+ ?([^\d.,]{1,10})$")
    is_uniform = not units.has_nulls() and units.n_unique() <= 2
    return is_uniform and text.n_unique() > MAX_ONE_OFFS
