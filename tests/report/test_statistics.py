import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(1e-4, 0.1), st.sampled_from([-1, 1]), st.sampled_from(["+.0%", ".1%", ".2f"]))
def test_a_printed_bound_shows_its_side_of_zero(size, sign, spec):
    text = format(statistics.Interval(-0.2, -0.4, sign * size), spec)
    assert sign * float(text.split()[-1].strip("%]")) > 0


def test_central_range_and_exponent():
    assert f"{statistics.central_range(range(101))}" == "50 [5, 95]"
    table = pl.DataFrame({"seed": 0, "n": [1, 10, 100], "cost": [3, 300, 30_000]})
    assert statistics.exponents(table, "n", "cost")["exponent"].item() == pytest.approx(2)


def test_repeating_a_seeds_rows_does_not_narrow_the_interval():
    table = pl.DataFrame({"seed": [0, 1, 2], "loss": [1.0, 2.0, 4.0]})
    repeated = statistics.over_seeds(pl.concat([table] * 8), "loss")
    assert repeated == statistics.mean_interval(table["loss"])


def test_comparisons_are_paired_within_a_seed():
    table = pl.DataFrame(
        {"seed": [0, 0, 1, 1], "dataset": "d", "arm": list("abba"), "loss": [2, 3, 30, 20]}
    )
    assert statistics.changes(table, "loss", "arm", "a") == {
        "b": statistics.Interval(0.5, 0.5, 0.5)
    }
    assert statistics.gap(table, "loss", "arm", "b", "a") == statistics.mean_interval([1, 10])


def test_excess_is_over_the_level_that_is_best_on_average_not_in_each_seed():
    table = pl.DataFrame(
        {"seed": [0, 0, 1, 1], "dataset": "d", "arm": list("abab"), "loss": [2, 1, 2, 8]}
    )
    assert statistics.excess(table, "loss", "arm")["excess"].to_list() == [0, -0.5, 0, 3]
