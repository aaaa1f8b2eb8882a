import numpy as np
import polars as pl
import pytest
from scipy import stats

from gbbench.report.comparison_figures import cliques
from gbbench.report.comparison_report import latex_table
from gbbench.report.comparison_statistics import against_first, critical_difference, holm, standings


def scores(**errors):
    """From each method's errors, as datasets x splits."""
    rows = [
        (f"d{dataset}", method, split, "default", "rmse", error, error, 2.0)
        for method, table in errors.items()
        for dataset, row in enumerate(table)
        for split, error in enumerate(row)
    ]
    names = ["dataset", "method", "split", "stage", "metric", "score", "error", "seconds"]
    return pl.DataFrame(rows, names, orient="row")


def test_ranks_and_gaps_by_hand():
    standing = standings(scores(a=[[1.0], [10.0], [4.0]], b=[[2.0], [40.0], [4.0]]))["default"]
    assert standing.leaderboard["rank"].to_list() == pytest.approx([3.5 / 3, 5.5 / 3])
    assert standing.leaderboard["gap"].to_list() == pytest.approx([0, 1])
    assert standing.pairs.select("wins", "ties", "losses").row(0) == (2, 1, 0)
    assert standing.pairs["change"][0] == pytest.approx(-0.5)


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
    assert board.select("rank", "gap").rows() == [(1, 0), (2, pytest.approx(1))]


def test_critical_differences_match_demsars_table():
    assert critical_difference(4, 14) == pytest.approx(2.569 * (20 / 84) ** 0.5, abs=1e-3)
    assert cliques([1.0, 1.5, 2.2, 4.0], 1.0) == [(0, 1), (1, 2)]


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_interval_on_one_dataset_is_students_widened_for_shared_rows():
    base, mine = np.full(5, 2.0), np.array([1.8, 1.9, 2.0, 1.85, 1.9])
    (row,) = against_first(scores(base=[base], mine=[mine]), test_size=0.2).to_dicts()
    low, high = stats.ttest_rel(mine / 2, base / 2).confidence_interval()
    assert row["high"] - row["low"] == pytest.approx((high - low) * (1 + 5 * 0.25) ** 0.5)
    assert high < 0 < row["high"]
    assert not row["significant"]


def test_names_stay_text_in_latex():
    table = scores(**{"a_b & 5%": [[1.0, 3.0]], "\\input": [[4.0, None]]})
    text = latex_table(table, standings(table))
    assert r"a\_b \& 5\%" in text
    assert r"\input" not in text
    assert r"d0 (rmse) & \textbf{2 $\pm$ 1.4} & failed \\" in text
