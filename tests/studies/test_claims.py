import math

import pytest

from gbbench.report.statistics import Interval
from gbbench.studies.claims import Verdict, above, below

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
