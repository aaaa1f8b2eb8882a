import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import root_mean_squared_error

from gbbench import GBRegressor, InputError, Loss, compare, threads
from gbbench.data.loading import load_dataset
from gbbench.data.splits import split_rows
from gbbench.data.tables import REAL_TABLES
from gbbench.files import bundled
from gbbench.studies.comparisons import run as run_module
from gbbench.studies.comparisons.cells import plan_cells
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.tuning import search
from gbbench.studies.tuning.settings import read_study
from gbbench.tracking.store import Store

SPACE = {"learning_rate": {"low": 0.05, "high": 0.8}}
STUMPS = {"model": {"max_depth": 1, "n_estimators": 8}, "space": SPACE}
DEEP = {"model": {"max_depth": 3, "n_estimators": 8}, "space": SPACE}
CONFIG = {"name": "small", "methods": {"stumps": STUMPS}, "repeats": 2, "trials": 4, "folds": 1}
NUMBERS = load_dataset({"name": "friedman", "rows": 200})
CLASSES = load_dataset({"name": "moons", "rows": 200})


def run(data=(NUMBERS,), out=None, track=False, **changes):
    return compare(CONFIG, data=data, out=out, workers=1, track=track, progress=False, **changes)


def test_a_default_score_is_what_a_plain_script_gets():
    scores = run().scores.filter(stage="default")
    for split, score in scores.select("split", "score").iter_rows():
        rows = split_rows(NUMBERS, ComparisonConfig(**CONFIG), split)
        model = GBRegressor(**STUMPS["model"]).fit(NUMBERS.X[rows.tuning], NUMBERS.y[rows.tuning])
        predicted = model.predict(NUMBERS.X[rows.test])
        assert score == pytest.approx(root_mean_squared_error(NUMBERS.y[rows.test], predicted))
    assert len(scores) == 2


def test_the_test_rows_have_no_say_in_tuning():
    y = NUMBERS.y.copy()
    y[split_rows(NUMBERS, ComparisonConfig(**CONFIG)).test] = 1000
    clean, spoilt = (run([data], repeats=1).scores for data in (NUMBERS, replace(NUMBERS, y=y)))
    assert clean["parameters"].equals(spoilt["parameters"])
    assert spoilt["score"].min() > 900


def test_only_what_is_new_or_changed_is_computed(tmp_path, monkeypatch):
    monkeypatch.setattr(run_module, "write_comparison_report", lambda *_: None)
    calls, real = [], search.cross_validate

    def counted(problem, library, parameters, bars):
        calls.append((problem.data.name, parameters["max_depth"]))
        return real(problem, library, parameters, bars)

    def newly_computed(*data, **changes):
        calls.clear()
        return run(data, tmp_path, repeats=1, **changes).scores, sorted(calls)

    monkeypatch.setattr(search, "cross_validate", counted)
    both = {"stumps": STUMPS, "deep": DEEP}
    assert newly_computed(NUMBERS)[1] == [("friedman", 1)] * 4
    assert newly_computed(NUMBERS)[1] == []
    assert newly_computed(NUMBERS, methods=both)[1] == [("friedman", 3)] * 4
    assert newly_computed(CLASSES, NUMBERS)[1] == [("moons", 1)] * 4
    assert newly_computed(NUMBERS, methods={"stumps": DEEP})[1] == [("friedman", 3)] * 4
    grown, extra = newly_computed(NUMBERS, trials=5)
    assert extra == [("friedman", 1)]
    assert_frame_equal(grown.drop("seconds"), run(repeats=1, trials=5).scores.drop("seconds"))


def test_the_report_and_mlflow_show_failures_and_doubt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    huber = {"model": {"loss": "huber", "n_estimators": 8}, "space": SPACE}
    run([NUMBERS, CLASSES], tmp_path, track=True, methods={"stumps": STUMPS, "huber": huber})
    scores = pl.read_csv("small/scores.csv")
    assert len(scores) == 2 * 2 * 2 * 2
    assert set(scores.drop_nulls("failure").select("dataset", "method").rows()) == {
        ("moons", "huber")
    }
    page = (tmp_path / "small/README.md").read_text(encoding="utf-8")
    assert "cannot take every task" in page
    assert "is not significant" in page
    for name in ("critical_difference.png", "budget.png", "time.png", "table.tex"):
        assert name in page
        assert (tmp_path / "small" / name).is_file()
    client = Store.current().connect()
    runs = client.search_runs([client.get_experiment_by_name("compare small").experiment_id])
    assert sorted(run.info.status for run in runs) == ["FAILED"] * 2 + ["FINISHED"] * 7
    (parent,) = [run for run in runs if run.info.run_name == "small"]
    description = parent.data.tags["mlflow.note.content"]
    assert "`stumps`, `huber` on `friedman` (by `rmse`, lower is better), `moons`" in description
    assert "Quote a method's mean `score`" in description
    assert "Each fit had 1 thread" in page


def test_a_replaced_result_starts_a_new_parent_run_and_keeps_the_old_report(tmp_path, monkeypatch):
    def report(setup, scores, *rest):
        scores.write_csv(rest[-1] / "scores.csv")

    def parents(**methods):
        sent.clear()
        run(out=tmp_path, methods=methods, repeats=1, trials=0)
        return {each.parent or each.key for each in sent}

    sent = []
    monkeypatch.setattr(run_module, "write_comparison_report", report)
    monkeypatch.setattr(run_module.Mirror, "send", lambda _, each: sent.append(each))
    first = parents(a=STUMPS)
    assert parents(a=STUMPS, b=DEEP) == first
    scores = (tmp_path / "small/scores.csv").read_text()
    (second,) = parents(a=DEEP, b=DEEP)
    assert {second} != first
    assert parents(a=DEEP, b=DEEP) == {second}
    assert [file.read_text() for file in tmp_path.glob("small/earlier/*/*")] == [scores]


def test_times_are_cpu_seconds(monkeypatch):
    """A fit that waits an hour, as on a busy machine, is no slower for it."""
    waited, wall = [], time.perf_counter

    class Waiting(Loss):
        def value(self, y, raw):
            waited.append(True)
            return (raw - y) ** 2

    for home in ("time", "gbbench.studies.stopwatch"):
        monkeypatch.setattr(f"{home}.perf_counter", lambda: wall() + 3600 * len(waited))
    methods = {"waiting": {**STUMPS, "model": {"loss": Waiting, "n_estimators": 2}}}
    scores = run(methods=methods, repeats=1, trials=1).scores
    assert waited
    assert scores["seconds"].is_between(0, 3600, closed="none").all()


@pytest.mark.parametrize(("asked", "expected"), [({}, 1), ({"threads": 3}, 3)])
def test_every_library_gets_the_threads_that_are_recorded(asked, expected, monkeypatch):
    lightgbm = pytest.importorskip("lightgbm")
    given, train = set(), lightgbm.train

    def spy(options, *arguments, **keywords):
        given.add(options["num_threads"])
        return train(options | {"num_threads": 1}, *arguments, **keywords)

    monkeypatch.setattr(threads, "CORES", 4)
    monkeypatch.setattr(lightgbm, "train", spy)
    own = {**STUMPS, "model": {"n_estimators": 2, "n_jobs": 2}}
    methods = {"ours": STUMPS, "theirs": {**STUMPS, "library": "lightgbm"}, "own": own}
    scores = run(methods=methods, repeats=1, trials=1, **asked).scores
    recorded = set(scores.select("method", "threads").rows())
    assert (given, recorded) == ({expected}, {("ours", expected), ("theirs", expected), ("own", 2)})


def test_peers_get_the_same_splits_and_budget():
    libraries = ("xgboost", "lightgbm", "catboost", "sklearn")
    for library in libraries:
        pytest.importorskip(library)
    tuning = {"early_stopping_rounds": 3}
    methods = {
        name: {**DEEP, "library": name, "tuning": tuning} for name in ("gbbench", *libraries)
    }
    tuned = run([CLASSES], methods=methods, repeats=1, trials=2).scores.filter(stage="tuned")
    assert tuned.select("trials", "failed_trials", "failure").unique().rows() == [(2, 0, None)]
    assert tuned["score"].max() < np.log(2)


def test_a_row_cap_keeps_queries_whole():
    data = load_dataset({"name": "synthetic_ranking", "rows": 2000})
    cells = plan_cells(ComparisonConfig(**CONFIG, max_rows=700), [data])
    kept = cells[0].problem.data.groups
    assert 600 < len(kept) <= 700
    assert len(kept) == np.isin(data.groups, kept).sum()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": {"a": {"model": {"max_dept": 1}}}}, "'a': In model.max_dept"),
        ({"methods": {"a": {"max_depth": 1}}}, "at methods.a: Unknown key 'max_depth'"),
        ({"methods": {"a": {"library": "lgbm"}}}, "methods.a.library"),
        ({"metric": "auc"}, "Dataset 'friedman'"),
        ({"split": "time"}, "repeats: 1"),
        ({"data": []}, "no data"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(out=tmp_path, **changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "file", sorted(bundled("configs").glob("comparisons/*.yaml")), ids=lambda f: f.stem
)
def test_a_shipped_comparison_suits_every_one_of_its_tasks(file):
    config = read_study(file, ComparisonConfig, {"repeats": 1})
    if file.stem == "peers":
        for library in ("xgboost", "lightgbm", "catboost", "chimeraboost"):
            pytest.importorskip(library)
        assert sorted(config.datasets) == sorted(REAL_TABLES)
    for cell in plan_cells(config, []):
        assert bool(cell.sampler.distributions) == (config.methods[cell.method].space != {})
