"""What a single value means: as a number, and as the name of a category."""

import datetime as dt
import math
from decimal import Decimal
from numbers import Real
from typing import Literal, SupportsInt, cast

import numpy as np

from gbbench.errors import InputError

Kind = Literal["number", "boolean", "date", "duration", "category", "ordinal", "unused"]

# From here on, a float stands for several whole numbers.
INEXACT = 2**53
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class UnusableValueError(InputError, TypeError):
    """A value of a type that no model can read. scikit-learn expects a TypeError."""


def unusable(what: object) -> UnusableValueError:
    return UnusableValueError(
        f"Each value of the argument must be a string, a number or a date, not {what}."
    )


def is_missing(value: object) -> bool:
    # pandas.NA refuses to be compared, and importing pandas to recognise it would be slow.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def sorted_labels(values: np.ndarray) -> np.ndarray:
    """The distinct values in order, several times sooner than by `np.unique`."""
    if values.dtype == object:
        return np.array(sorted(set(values.tolist())), object)
    if values.dtype.kind not in "biu":
        return np.unique(values)
    # Only integers of four bytes or more are sorted with vector instructions everywhere.
    ordered = np.sort(values.astype(np.int32) if values.itemsize < 4 else values)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]).astype(values.dtype)


def seconds(times: np.ndarray) -> np.ndarray:
    """Dates as seconds since 1970, and durations as seconds: the same floats in any unit."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in ("ms", "us", "ns"):
        times, unit = times.astype(f"{times.dtype.kind}8[ms]"), "ms"
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    whole, part = np.divmod(times.view(np.int64), per_second)
    return np.where(np.isnat(times), np.nan, whole + part / per_second)


def measure(value: object) -> tuple[Kind, float]:
    """The kind of a value that is not missing, and its number. Text has none."""
    if isinstance(value, str | bytes):
        return "category", math.nan
    if isinstance(value, bool | np.bool_):
        return "boolean", float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return "date" if value.dtype.kind == "M" else "duration", seconds(np.array([value]))[0]
    if isinstance(value, Real | Decimal):
        return "number", float(value)
    if isinstance(value, dt.datetime):
        return "date", measure(value.replace(tzinfo=value.tzinfo or dt.UTC) - _EPOCH)[1]
    if isinstance(value, dt.date):
        return "date", (value - _EPOCH.date()).total_seconds()
    if isinstance(value, dt.timedelta):
        return "duration", value.days * 86_400 + value.seconds + value.microseconds / 10**6
    if isinstance(value, dt.time):
        whole = value.hour * 3600 + value.minute * 60 + value.second
        return "duration", whole + value.microsecond / 10**6
    if hasattr(value, "start_time"):  # a pandas Period
        return measure(value.start_time)
    if isinstance(value, complex | tuple | list | dict | set | np.ndarray):
        raise unusable(type(value).__name__)
    return "category", math.nan


def level_name(value: object) -> str:
    """The name of a category: the same for 7, 7.0 and "7", and for a date in any unit."""
    if isinstance(value, str) or type(value) is int:
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    kind, number = measure(value)
    if kind == "number":
        return str(int(cast(SupportsInt, value))) if number.is_integer() else repr(number)
    if kind == "date":
        return (_EPOCH + dt.timedelta(seconds=number)).isoformat().removesuffix("T00:00:00+00:00")
    return str(dt.timedelta(seconds=number) if kind == "duration" else value)
