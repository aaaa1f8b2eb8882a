import math

import polars as pl
import pytest

from gbbench.report.statistics import Interval
from gbbench.studies.claims import (
    Finding,
    Verdict,
    above,
    answer,
    below,
    by_size,
    compound,
    holds_if,
)

POSITIVE, UNSURE, NEGATIVE = Interval(2, 1, 3), Interval(1, -1, 3), Interval(-2, -3, -1)


@pytest.mark.parametrize(
    ("intervals", "is_above", "is_below"),
    [
        ([POSITIVE], "holds", "refuted"),
        ([POSITIVE, UNSURE], "inconclusive", "refuted"),
        ([NEGATIVE, UNSURE], "refuted", "inconclusive"),
        ([Interval(0, 0, 0)], "refuted", "refuted"),
        ([Interval(5, -math.inf, math.inf)], "inconclusive", "inconclusive"),
        ([Interval(math.nan, math.nan, math.nan)], "inconclusive", "inconclusive"),
        ([], "inconclusive", "inconclusive"),
    ],
)
def test_only_a_whole_interval_settles_a_claim(intervals, is_above, is_below):
    assert (above(0, *intervals), below(0, *intervals)) == (is_above, is_below)


def test_a_claim_is_as_good_as_its_worst_part():
    assert Verdict.HOLDS & Verdict.INCONCLUSIVE == Verdict.INCONCLUSIVE
    assert Verdict.INCONCLUSIVE & Verdict.REFUTED == Verdict.REFUTED


def gains(**datasets):
    rows = [(size, name, gain) for name, each in datasets.items() for size, gain in each.items()]
    return {"gains": pl.DataFrame(sorted(rows), ["size", "dataset", "gain"], orient="row")}


@by_size("gains")
def it_gains(t):
    mean = t["gains"]["gain"].mean()
    return compound({"it gains": holds_if(mean > 0), "it runs": Verdict.HOLDS}, f"By {mean:g}.")


def test_a_verdict_says_where_it_changes_with_size():
    finding = it_gains(gains(big={1000: 1, 10000: -1, 50000: -2}))
    runs = "holds at 1,000 rows; refuted at 10,000 and 50,000 rows"
    trend, *sizes = finding.evidence.splitlines()
    assert finding.verdict == "refuted"
    assert trend == f"The verdict changes with size: {runs}. The part “it gains”: {runs}."
    assert [line.split()[-1] for line in sizes] == ["1.", "-1.", "-2."]


def test_a_wider_interval_is_not_called_a_change_with_size():
    @by_size("gains")
    def it_surely_gains(t):
        return Finding(above(0, POSITIVE if t["gains"]["size"][0] == 10 else UNSURE), "By some.")

    finding = it_surely_gains(gains(big={10: 1, 20: 1}))
    assert finding.verdict == "inconclusive"
    assert finding.evidence.startswith("The verdict is settled only at some sizes: holds at 10")


def test_datasets_that_drop_out_are_told_from_an_effect_of_size():
    evidence = it_gains(gains(big={1000: 1, 50000: 1}, small={1000: -5})).evidence
    everywhere, alone = evidence.splitlines()[0].split(" On big alone, ")
    assert everywhere.startswith("The verdict changes with size: refuted at 1,000 rows; holds")
    assert alone.startswith("the verdict does not change with size: holds at")


def test_an_answer_says_where_it_changes_with_size():
    @by_size("gains")
    def which_way(t):
        return answer("So.", parts={"It goes": "up" if t["gains"]["gain"][0] > 0 else "down"})

    finding = which_way(gains(big={10: 1, 20: -1, 30: 1}))
    assert finding.verdict == "answered"
    told = "The answer changes with size. It goes: up at 10 rows; down at 20 rows; up at 30 rows."
    assert finding.evidence.splitlines()[0] == told
