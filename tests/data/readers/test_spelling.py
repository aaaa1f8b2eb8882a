import datetime as dt

import polars as pl
import pytest

from gbbench.data.readers.spelling import read_dates, read_durations, read_numbers


@pytest.mark.parametrize(
    ("decimal", "expected"),
    [
        (".", {"1.5": 1.5, "+2": 2, "1E-3": 0.001, "−3": -3, "(4.5)": -4.5, "5-": -5, "１２": 12}),
        (
            ".",
            {"1,234.5": 1234.5, "1'234": 1234, "-$1,200": -1200, "12 %": 12, "inf": float("inf")},
        ),
        (".", dict.fromkeys(["1,5", "12,34,5", "1.2.3", "3 kg", "1-2", "$", "0,123"])),
        (",", {"1,5": 1.5, "1.234,5": 1234.5, "1\xa0234": 1234, "2,5E+2": 250, "3,5 €": 3.5}),
        (",", dict.fromkeys(["1.5", "0.123", "1,234.5", "1.2345"])),
    ],
)
def test_numbers(decimal, expected):
    assert read_numbers(pl.Series(list(expected)), decimal).to_list() == list(expected.values())


@pytest.mark.parametrize(
    "text",
    [
        *("2024-09-03", "2024/9/3", "3/9/2024", "03-09-24", "03.09.2024", "3 Sep 2024"),
        *("03-SEP-24", "Sept. 3, 2024", "September 3 2024", "2024-09-03T00:00:00.000Z"),
        *("2024-09-03 05:30+05:30", "2024-09-02T20:30:00-0330", "3/9/2024 12:00 AM"),
    ],
)
def test_dates(text):
    assert read_dates(pl.Series([text, None]), True).to_list() == [dt.datetime(2024, 9, 3), None]


def test_month_first_and_impossible_dates():
    text = pl.Series(["3/9/2024", "3.9.2024", "13/1/2024", "2023-02-29", "2024-01-01 25:00", "x"])
    expected = [dt.datetime(2024, 3, 9), dt.datetime(2024, 9, 3), None, None, None, None]
    assert read_dates(text, False).to_list() == expected


def test_times_of_day():
    times = read_durations(pl.Series(["0:01", "13:00:00.5", "1:00 pm"]))
    assert [time.total_seconds() for time in times] == [60, 46_800.5, 46_800]
