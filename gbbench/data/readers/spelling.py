"""Numbers, truth values, dates and times as people type them.

Each reader takes a column of text and gives null for a cell that it cannot read.
"""

import polars as pl

from gbbench.data.encoding.words import TRUTH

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
_YEAR, _MONTH_NUMBER = r"[12]\d{3}", r"(?:0[1-9]|1[0-2])"
_WEEK = rf"^({_YEAR})-?W(0[1-9]|[1-4]\d|5[0-3])"
# Each spelling of a week, month or quarter, and how to spell its first day, which stands for it.
_PERIODS = {
    rf"{_WEEK}$": "$1-W$2-1",
    rf"{_WEEK}-?([1-7])$": "$1-W$2-$3",
    rf"^({_YEAR})[-/M]({_MONTH_NUMBER})$": "$1-$2-1",
    rf"^(0?[1-9]|1[0-2])[-/]({_YEAR})$": "$2-$1-1",
    rf"(?i)^({_MONTH})[- ]({_YEAR})$": "1 $1 $2",
    rf"(?i)^({_YEAR})[- ]({_MONTH})$": "1 $2 $1",
    **{rf"^({_YEAR})[- ]?Q{n}$": f"$1-{3 * n - 2}-1" for n in (1, 2, 3, 4)},
    **{rf"^Q{n}[- /]({_YEAR})$": f"$1-{3 * n - 2}-1" for n in (1, 2, 3, 4)},
}
PERIOD = "|".join(f"(?:{pattern})" for pattern in _PERIODS)
_SIXTY, _FRACTION = r"[0-5]\d", r"[.,]\d+"
# Lengths of time: 123:45 or 1 days 02:03:04 as pandas writes it, 12:34.5, and ISO's PT1H30M.
_LENGTHS = (
    rf"^(?:(?<d>-?\d+) days?,? \+?)?(?<minus>-)?(?<h>\d+):(?<m>{_SIXTY})"
    rf"(?::(?<s>{_SIXTY}(?:{_FRACTION})?))?$",
    rf"^(?<minus>-)?(?<m>\d+):(?<s>{_SIXTY}{_FRACTION})$",
    r"^(?<minus>-)?P(?:(?<d>\d+)D)?"
    rf"(?:T(?:(?<h>\d+)H)?(?:(?<m>\d+)M)?(?:(?<s>\d+(?:{_FRACTION})?)S)?)?$",
)
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
# pandas would also take codes such as 4h7d or 2H4S, so units must be lower case and in this order.
_UNITS = ("d|days?", "h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?", "ms")
_WITH_UNITS = (
    r"^-?\b" + "".join(rf"(?:[0-9]+(?:\.[0-9]+)? ?(?:{unit}),? ?)?" for unit in _UNITS) + "$"
)
# One unit alone shows nothing: 12m may be metres, and P3D a code.
SIGN_OF_TIME = r"\d:\d|^-?P(\d+D)?T\d|^-?[\d.]+ ?[dhms][a-z]*,? ?[\d.]+ ?[hms]"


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
    return text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)


def read_durations(text: pl.Series) -> pl.Series:
    """Lengths of time. A time of day is the time since midnight, and 12:34 is hours and minutes."""
    times = text.to_frame().select(_since_midnight(pl.first()).alias(text.name)).to_series()
    for pattern in _LENGTHS:
        if times.null_count() > text.null_count():
            times = times.fill_null(_length(text, pattern))
    unread = text.filter(times.is_null())
    if len(rest := unread.filter(unread.str.contains(_WITH_UNITS)).unique()):
        import pandas as pd  # slow, so only for a column that needs it

        known = rest.str.replace_all(r"(\d) ?d(ays?)?", "${1}D")  # the spellings that it knows
        known = known.str.replace_all("(hr|min|sec)s", "$1")
        read = pd.to_timedelta(known.to_list(), errors="coerce").to_numpy().astype("m8[us]")
        times = times.fill_null(text.replace_strict(rest, read, default=None))
    return times


def _length(text: pl.Series, pattern: str) -> pl.Series:
    parts = text.str.extract_groups(pattern).struct.unnest()
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    terms = [
        pl.col(unit).str.replace(",", ".").cast(pl.Float64) * seconds * (1 if unit == "d" else sign)
        for unit, seconds in _SECONDS.items()
        if unit in parts
    ]
    total = pl.when(pl.coalesce(terms).is_not_null()).then(pl.sum_horizontal(terms))
    length = (total * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))
    return parts.select(length).to_series()


def read_dates(text: pl.Series, day_first: bool) -> pl.Series:
    """In UTC where a cell has an offset. `day_first` settles 01/02/2024."""
    days = distinct = text.drop_nulls().unique()
    if has_periods := distinct.str.contains(PERIOD).any():
        for pattern, first_day in _PERIODS.items():
            days = days.str.replace(pattern, first_day)
    parts = days.str.extract_groups(STAMP).struct.unnest()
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
    read = stamps.to_series()
    if has_periods:
        read = read.fill_null(days.str.to_datetime("%G-W%V-%u", time_unit="us", strict=False))
    return text.replace_strict(distinct, read, default=None)


def _since_midnight(clock: pl.Expr) -> pl.Expr:
    tidy = clock.str.to_uppercase().str.replace_many([" ", ","], ["", "."])
    formats = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
    time = pl.coalesce(tidy.str.to_time(form, strict=False) for form in formats)
    return time.cast(pl.Duration("us"))
