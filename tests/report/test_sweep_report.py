import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gbbench import GBRegressor, load, sweep
from gbbench.data.loading import load_dataset
from gbbench.data.splits import BLOCKS, split_rows
from gbbench.report import sweep_report
from gbbench.report.statistics import jackknife_interval
from gbbench.report.style import figure
from gbbench.studies.sweeps.config import SweepConfig

DATA = load_dataset({"name": "friedman", "rows": 500, "columns": 5})
CONFIG = {"name": "s", "model": {"n_estimators": 3}, "sampler": "grid", "folds": 4, "auto": False}
SPACE = {"learning_rate": [0.001, 0.5, 0.501]}


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_report, "_figures", lambda summary: {})

    def run(**changes):
        quiet = {"workers": 1, "track": False, "progress": False}
        result = sweep(CONFIG, data=DATA, out=tmp_path, space=SPACE, **quiet, **changes)
        return result, (result.folder / "README.md").read_text("utf-8").replace("\\", "")

    return run


@pytest.mark.parametrize(("metric", "direction"), [("mae", "lower"), ("r2", "higher")])
def test_the_report_says_that_tuning_lost_and_which_trials_tie(report, metric, direction):
    result, page = report(metric=metric)
    assert f"{metric}: {direction} is better" in page
    assert "scored worse than the defaults, by more than chance" in page
    (twin,) = set(result.trials.filter(pl.col("learning_rate") > 0.1)["trial"]) - {
        result.best_trial
    }
    assert f"By number: {twin}." in page


def test_the_interval_is_paired_and_is_kept(report):
    result, page = report(metric="mae")
    splits = split_rows(DATA, SweepConfig(**CONFIG))
    default = GBRegressor().fit(DATA.X[splits.tuning], DATA.y[splits.tuning])
    errors = [
        np.abs(model.predict(DATA.X[splits.test]) - DATA.y[splits.test])
        for model in (load(result.folder / "model.gbb"), default)
    ]
    by_block = [each.reshape(-1, BLOCKS).mean(axis=0) for each in errors]
    told = re.search(r"tuned less default is \S+ \[(\S+), (\S+)\]", page).groups()
    expected = stats.ttest_rel(*by_block).confidence_interval()
    assert tuple(map(float, told)) == pytest.approx(expected, rel=0.01)
    assert report(metric="mae")[1] == page


def test_auto_is_set_beside_the_tuned_model_even_in_a_finished_sweep(report):
    given = {"metric": "mae", "model": {"n_estimators": 3, "loss": "huber"}}
    assert "auto" not in report(**given)[1]
    result, page = report(**given, auto=True)
    splits = split_rows(DATA, SweepConfig(**CONFIG))
    auto = GBRegressor(booster="auto", loss="huber")
    auto.fit(DATA.X[splits.tuning], DATA.y[splits.tuning])
    error = np.abs(auto.predict(DATA.X[splits.test]) - DATA.y[splits.test]).mean()
    assert result.auto_score == pytest.approx(error)
    assert "scored worse than auto, by more than chance" in page
    assert f"tuned less auto is {result.test_score - error:+.3g}" in page


def test_no_model_is_fitted_twice_on_the_tuning_rows(report, monkeypatch):
    fits, fit = [], GBRegressor.fit

    def counted(self, X, *rest, **more):
        fits.append(X.shape)
        return fit(self, X, *rest, **more)

    monkeypatch.setattr(GBRegressor, "fit", counted)
    assert "One fold cannot tell" in report(folds=1)[1]
    assert fits.count((400, 5)) == 2


def test_a_constant_is_shown_and_a_model_that_is_no_better_is_called_so(report):
    result, page = report(metric="mae", model={"n_estimators": 3, "loss": "absolute"})
    splits = split_rows(DATA, SweepConfig(**CONFIG))
    expected = np.abs(DATA.y[splits.test] - np.median(DATA.y[splits.tuning])).mean()
    assert result.constant_score == pytest.approx(expected, rel=1e-3)
    assert f"| a constant prediction |  | {result.constant_score:.4g} |" in page
    assert "no better than a constant" not in page
    assert "no better than a constant" in report(name="t", test=replace(DATA, y=-DATA.y))[1]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(2, 30), st.integers(-9, 9))
def test_the_jackknife_of_a_mean_is_students_interval(count, power):
    sample = 10.0**power * np.random.default_rng(count).normal(size=count)
    interval = jackknife_interval(sample.mean(), (sample.sum() - sample) / (count - 1))
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0, rel=1e-6)


def test_only_the_best_trial_gets_a_star():
    columns = {"a": [1, 2, 3], "b": [None, 5, 6], "c": [7, 8, 9]}
    trials = pl.DataFrame({"trial": [0, 1, 2], "score": [1.0, 2, 3], **columns})
    linear = dict.fromkeys(columns, False)
    summary = sweep_report.SweepSummary(
        "s", "", "rmse", False, trials, linear, {}, {"trial": 0}, None, None, []
    )
    panels = sweep_report._figures(summary)
    drawing = figure(*panels["slices"], *panels["maps"])
    stars = [
        (axes.get_xlabel(), *line.get_xydata()[0])
        for axes in drawing.axes
        for line in axes.lines
        if line.get_marker() == "*"
    ]
    assert stars == [("a", 1, 1), ("c", 7, 1)]
