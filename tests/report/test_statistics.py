import numpy as np
import polars as pl
import pytest
from scipy import stats

from gbbench.report import statistics

SAMPLE = np.random.default_rng(0).normal(3, 2, 40)


def test_mean_interval_is_students():
    interval = statistics.mean_interval(SAMPLE)
    expected = stats.ttest_1samp(SAMPLE, 0).confidence_interval(0.95)
    assert (interval.low, interval.high) == pytest.approx(expected)


def test_bootstrap_interval_agrees_with_scipy():
    interval = statistics.bootstrap_interval(SAMPLE)
    expected = stats.bootstrap([SAMPLE], np.mean, method="percentile", rng=1).confidence_interval
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.05)


def test_one_value_claims_no_certainty():
    interval = statistics.mean_interval([0.25])
    assert (interval.low, interval.high) == (-np.inf, np.inf)
    assert f"{interval:.0%}" == "25%"


def test_intervals_read_well():
    assert f"{statistics.Interval(12345.6, 0.012345, 999.7)}" == "12,346 [0.0123, 1,000]"


def test_central_range_and_exponent():
    assert f"{statistics.central_range(range(101))}" == "50 [5, 95]"
    assert statistics.exponent([1, 10, 100], [3, 300, 30_000]) == pytest.approx(2)


def test_repeating_a_seeds_rows_does_not_narrow_the_interval():
    table = pl.DataFrame({"seed": [0, 1, 2], "loss": [1.0, 2.0, 4.0]})
    repeated = statistics.over_seeds(pl.concat([table] * 8), "loss")
    assert repeated == statistics.mean_interval(table["loss"])


def test_changes_are_paired_within_a_seed():
    table = pl.DataFrame({"seed": [0, 0, 1, 1], "arm": list("abba"), "loss": [2, 3, 30, 20]})
    changes = statistics.relative(table, "loss", pl.col("arm") == "a", within=["seed"])
    assert statistics.per_level(changes, "change", "arm")["b"] == statistics.Interval(0.5, 0.5, 0.5)
