import re
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gbbench import compare
from gbbench.report.comparison_statistics import against_first, budget_curves, holm, standings
from gbbench.report.comparison_table import latex_table

ABSENT = "cannot take the task"
SEEDS = st.integers(0, 10**6)
quickly = settings(max_examples=12, derandomize=True, deadline=None)


def scores(stage="default", metric="rmse", **errors):
    """From each method's errors, as datasets x splits."""
    rows = [
        {"dataset": f"d{dataset}", "method": method, "split": split, "stage": stage}
        | dict.fromkeys(("score", "error"), None if error == ABSENT else error)
        | {"metric": metric, "seconds": 2.0, "trials": 0}
        | {"parameters": "{}" if error == ABSENT else '{"random_state": 0}'}
        for method, table in errors.items()
        for dataset, row in enumerate(table)
        for split, error in enumerate(row)
    ]
    return pl.DataFrame(rows, schema_overrides={"score": pl.Float64, "error": pl.Float64})


def drawn(seed, datasets=10):
    """Four methods' errors, of which some differ clearly and some do not."""
    rng = np.random.default_rng(seed)
    return {m: rng.lognormal(rng.random(), 0.3 * rng.random(), (datasets, 1)) for m in "abcd"}


def test_ranks_and_gaps_by_hand():
    standing = standings(scores(a=[[1.0], [10.0], [4.0]], b=[[2.0], [40.0], [4.0]]))["default"]
    assert standing.leaderboard["rank"].to_list() == pytest.approx([3.5 / 3, 5.5 / 3])
    assert standing.leaderboard["gap"].to_list() == pytest.approx([0, 1.5 ** (2 / 3) - 1])
    assert standing.pairs.select("wins", "ties", "losses").row(0) == (2, 1, 0)


def test_one_dataset_moves_a_mean_by_a_bounded_ratio_and_the_median_not_at_all():
    standing = standings(scores(a=[[1.0], [1.0], [1e3]], b=[[1.4], [1.3], [1.0]]))["default"]
    pair = standing.pairs.row(0, named=True)
    assert pair["change"] == pytest.approx((1.5 / 1.4 / 1.3) ** (1 / 3) - 1)
    assert pair["change_median"] == pytest.approx(1 / 1.3 - 1)
    assert standing.leaderboard["gap_median"].to_list() == pytest.approx([0, 0.3])


def test_many_splits_of_few_datasets_are_not_significant():
    verdict = standings(scores(a=np.ones((5, 30)), b=np.full((5, 30), 2.0)))["default"].verdict
    assert "from b is not significant. With fewer than 6 datasets" in verdict


def test_a_steady_lead_is_significant_and_noise_is_not():
    rng = np.random.default_rng(0)
    lead, twin, behind = (rng.normal(mean, 0.05, (12, 1)) for mean in (1, 1, 1.5))
    standing = standings(scores(lead=lead, twin=twin, behind=behind))["default"]
    assert "significantly better than behind." in standing.verdict
    assert "is not significant" in standing.verdict
    assert standing.pairs["p"].min() == pytest.approx(3 * 2 / 2**12)


def test_a_failure_ranks_last_however_good_the_other_splits_were():
    standing = standings(scores(brittle=[[0.1, None]], steady=[[5.0, 5.0]]))["default"]
    assert standing.leaderboard.select("method", "failed_on").rows() == [
        ("steady", 0),
        ("brittle", 1),
    ]
    assert standing.pairs["wins"][0] == 1


def test_an_error_of_zero_is_ranked_but_gives_no_gap():
    board = standings(scores(a=[[0.0], [1.0]], b=[[0.5], [2.0]]))["default"].leaderboard
    assert board.select("rank", "gap").rows() == [(1, 0), (2, pytest.approx(0.5))]


@quickly
@given(SEEDS)
def test_the_figures_bars_join_just_the_pairs_that_the_table_cannot_tell_apart(seed):
    errors = drawn(seed, datasets=20)
    standing = standings(scores(**errors))["default"]
    methods = standing.leaderboard["method"]
    joined = {(methods[a], methods[b]) for g in standing.groups for a, b in combinations(g, 2)}
    assert joined == set(standing.pairs.filter(pl.col("p") >= 0.05)["method", "against"].rows())
    ranks = stats.rankdata(np.hstack([errors[method] for method in methods]), axis=1)
    assert standing.leaderboard["rank"].to_list() == pytest.approx(ranks.mean(axis=0))


@quickly
@given(SEEDS)
def test_the_curves_end_at_the_leaderboards_gaps(seed):
    table = pl.concat([scores(**drawn(seed)), scores("tuned", **drawn(seed + 1))])
    ends = table.with_columns(budget=pl.col("stage").replace_strict({"default": 0, "tuned": 9}))
    lucky = scores(**drawn(seed + 2)).with_columns(pl.col("error") / 5, budget=pl.lit(3, pl.Int64))
    curves = budget_curves(pl.concat([ends, lucky]), table)
    for budget, standing in zip((0, 9), standings(table).values(), strict=True):
        told = dict(standing.leaderboard["method", "gap"].rows())
        assert dict(curves.filter(budget=budget)["method", "gap"].rows()) == pytest.approx(told)


@quickly
@given(st.sets(st.integers(0, 9), max_size=9), st.integers(0, 2))
def test_a_task_that_a_method_cannot_take_moves_no_rank(absent, place):
    errors = {method: [[error]] * 10 for method, error in zip("abc", (1.0, 2, 3), strict=True)}
    errors["abc"[place]] = [[ABSENT if d in absent else place + 1.0] for d in range(10)]
    standing = standings(scores(**errors))["default"]
    expected = [("a", 1, 0), ("b", 2, 0), ("c", 3, 0)]
    assert standing.leaderboard["method", "rank", "failed_on"].rows() == expected
    assert standing.pairs["losses"].sum() == 0


def test_methods_for_different_tasks_are_not_compared():
    table = scores(a=[[1.0], [ABSENT]], b=[[ABSENT], [2.0]])
    assert standings(table)["default"].verdict == "No two methods share a dataset."


def test_a_real_report_tells_an_unsuited_task_from_a_failure(tmp_path):
    losses = {"any": None, "numbers": "huber", "counts": "poisson"}
    result = compare(
        datasets=[{"name": name, "rows": 100} for name in ("linear", "moons")],
        methods={
            name: {"model": {"loss": loss, "n_estimators": 2}} for name, loss in losses.items()
        },
        **{"repeats": 1, "trials": 0, "workers": 1, "track": False, "progress": False},
        out=tmp_path,
        threads=1,
    )
    board = result.standings["default"].leaderboard["method", "datasets", "failed_on"]
    assert set(board.rows()) == {("any", 2, 0), ("numbers", 1, 0), ("counts", 1, 1)}
    page = (result.folder / "README.md").read_text("utf-8")
    assert "Times are CPU seconds" in page and "Each fit had 1 thread." in page
    assert re.search(r"\| moons .* \| n/a \| n/a \|", page)
    assert re.search(r"\| linear .* \| failed \|", page)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_interval_on_one_dataset_is_students_on_logs_widened_for_shared_rows():
    base, mine = np.full(5, 2.0), np.array([1.8, 1.9, 2.0, 1.85, 1.9])
    (row,) = against_first(scores(base=[base], mine=[mine]), test_size=0.2).to_dicts()
    low, high = stats.ttest_rel(np.log(mine), np.log(base)).confidence_interval()
    width = np.log1p(row["high"]) - np.log1p(row["low"])
    assert width == pytest.approx((high - low) * (1 + 5 * 0.25) ** 0.5, rel=0.01)
    assert high < 0 < row["high"]
    assert not row["significant"]


@quickly
@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 99)), min_size=1, max_size=4))
def test_no_error_is_said_to_fall_by_more_than_all_of_it(splits):
    base, mine = np.array([(1, 1), *splits], float).T
    (row,) = against_first(scores(base=[base], mine=[mine]), test_size=0.2).to_dicts()
    assert -1 <= row["low"] <= row["change"] <= row["high"]
    assert row["change"] == pytest.approx(mine.mean() / base.mean() - 1)


@pytest.mark.parametrize("shift", [-3, 0.01, 3])
def test_likelihoods_are_compared_by_their_difference_in_any_units(shift):
    table = scores(metric="loss", a=np.array([[0.5, 0.7]]) + shift, b=np.array([[0, 0.2]]) + shift)
    (row,) = against_first(table, test_size=0.2).to_dicts()
    assert (row["change"], row["difference"]) == (None, pytest.approx(-0.5))
    assert standings(table)["default"].leaderboard["method", "gap"].row(0) == ("b", None)


@quickly
@given(SEEDS, st.integers(-9, 9))
def test_a_datasets_numbers_in_latex_all_have_the_same_decimals(seed, power):
    rng = np.random.default_rng(seed)
    errors = {m: 10.0**power * rng.lognormal(0, 10 ** rng.uniform(-5, 0), (1, 3)) for m in "abc"}
    table = scores(**errors)
    (row,) = re.findall(r"d0 \(rmse\)(.*)", latex_table(table, standings(table)))
    numbers = [number.replace(",", "") for number in re.findall(r"\d[\d,.e+-]*", row)]
    assert len({len(number.partition(".")[2]) for number in numbers}) == 1
    means = [values.mean() for values in errors.values()]
    assert list(map(float, numbers[::2])) == pytest.approx(means, rel=1e-3)


def test_names_stay_text_in_latex():
    table = scores(**{"a_b & 5%": [[1.0, 3.0]], "\\input": [[4.0, None]]})
    text = latex_table(table, standings(table))
    assert r"a\_b \& 5\%" in text
    assert r"\input" not in text
    assert r"d0 (rmse) & \textbf{2.000 $\pm$ 1.414} & failed \\" in text
