"""Numbers, truth values, dates and times as people type them.

Each reader takes a column of text and gives null for a cell that it cannot read.
"""

import polars as pl

_SIGNS = {r"[−–]": "-", r"^\((.*)\)$": "-$1", r"^([^-].*)-$": "-$1"}
_ORNAMENTS = r"^([-+]?)[$€£¥]?\s*(.*?)\s*[$€£¥%]?$"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/]\d\d?[-/](?:\d{4}|\d\d)|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED = rf"(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ](?:\d{{4}}|\d\d)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
STAMP = (
    rf"(?i)^(?<day>{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})"
    rf"(?:,?[ T](?<clock>{_CLOCK}) ?(?:Z|UTC|(?<hours>[-+]\d\d):?(?<minutes>\d\d)?)?)?$"
)
CLOCK = rf"(?i)^{_CLOCK}$"
_TRUTH = {"true": True, "false": False}


def read_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Takes signs of any style, a currency or % sign, and marks between the thousands."""
    plain = text if decimal == "." else text.str.replace_many([".", ","], ["_", "."])
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    odd = text.filter(numbers.is_null()).drop_nulls().unique()
    if not odd.str.contains(r"\d").any():
        return numbers
    cell = pl.first().str.normalize("NFKC")
    for pattern, replacement in {**_SIGNS, _ORNAMENTS: "$1$2"}.items():
        cell = cell.str.replace(pattern, replacement)
    mark = "[,'’ ]" if decimal == "." else "[.'’ ]"
    is_grouped = cell.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?$")
    cell = pl.when(is_grouped).then(cell.str.replace_all(mark, "")).otherwise(cell)
    if decimal == ",":
        cell = cell.str.replace_many([".", ","], ["_", "."])
    read = odd.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()
    return numbers.fill_null(text.replace_strict(odd, read, default=None))


def read_booleans(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)


def read_clock(text: pl.Series) -> pl.Series:
    """A time of day, as the time since midnight."""
    return text.to_frame().select(_since_midnight(pl.first()).alias(text.name)).to_series()


def read_dates(text: pl.Series, day_first: bool) -> pl.Series:
    """In UTC where a cell has an offset. `day_first` settles 01/02/2024."""
    distinct = text.drop_nulls().unique()
    parts = distinct.str.extract_groups(STAMP).struct.unnest()
    # "Sept. 3, 2024" becomes "Sep 3 2024", and "03/09/24" becomes "03 09 24".
    day = pl.col("day").str.replace(r"([A-Za-z]{3})[A-Za-z]*", "$1")
    day = day.str.replace_all(r"[-/., ]+", " ")
    is_dotted = pl.col("day").str.contains(r"^\d+\.")  # nobody puts the month first among dots

    def dated(order: str) -> pl.Expr:
        short, long = (day.str.to_date(f"{order} %{y}", strict=False) for y in "yY")
        return pl.when(day.str.contains(r" \d{4}$")).then(long).otherwise(short)

    date = (
        pl.when(day.str.contains(r"^\d{4}"))
        .then(day.str.to_date("%Y %m %d", strict=False))
        .when(is_dotted | day_first)
        .then(dated("%d %m"))
        .otherwise(dated("%m %d"))
    )
    date = pl.coalesce(date, dated("%d %b"), dated("%b %d")).cast(pl.Datetime("us"))
    sign = pl.when(pl.col("hours").str.starts_with("-")).then(-1).otherwise(1)
    hours, minutes = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hours", "minutes"))
    offset = pl.duration(hours=hours, minutes=sign * minutes)
    stamps = parts.select(date + _since_midnight(pl.col("clock").fill_null("0:00")) - offset)
    return text.replace_strict(distinct, stamps.to_series(), default=None)


def _since_midnight(clock: pl.Expr) -> pl.Expr:
    tidy = clock.str.to_uppercase().str.replace_many([" ", ","], ["", "."])
    formats = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
    time = pl.coalesce(tidy.str.to_time(form, strict=False) for form in formats)
    return time.cast(pl.Duration("us"))
