"""Users' estimators, several metrics, budgets of time, and folders of tables."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import mean_absolute_error, roc_auc_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gbbench import Dataset, InputError, compare, load_dataset
from gbbench.data.splits import split_rows
from gbbench.report.comparison_table import latex_table
from gbbench.studies.comparisons import run as run_module
from gbbench.studies.comparisons.config import ComparisonConfig
from gbbench.studies.tuning import search

NUMBERS = load_dataset({"name": "friedman", "rows": 150, "columns": 5})
CLASSES = load_dataset({"name": "moons", "rows": 150})
SMALL = {"model": {"n_estimators": 5}, "space": {"learning_rate": {"low": 0.1, "high": 1}}}
CONFIG = {"name": "c", "methods": {"ours": SMALL}, "repeats": 1, "trials": 0, "folds": 1}
KNN = make_pipeline(StandardScaler(), KNeighborsRegressor())


def run(*data, out=None, **changes):
    return compare(CONFIG, data=data, out=out, workers=1, track=False, progress=False, **changes)


def parts(data):
    rows = split_rows(data, ComparisonConfig(**CONFIG))
    return data.take(rows.tuning), data.take(rows.test)


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(run_module, "write_comparison_report", lambda *_: None)
    return tmp_path


def test_estimators_score_in_every_metric_as_in_a_plain_script(tmp_path):
    trees = {"estimator": "sklearn.ensemble.ExtraTreesRegressor", "model": {"n_estimators": 3}}
    knn = {"estimator": KNN, "space": {"kneighborsregressor__n_neighbors": {"low": 1, "high": 9}}}
    methods, metrics = {"trees": trees, "knn": knn}, ["rmse", "mae"]
    result = run(NUMBERS, out=tmp_path, methods=methods, metric=metrics, trials=3)
    train, test = parts(NUMBERS)
    for row in result.scores.to_dicts():
        chosen = json.loads(row["parameters"])
        model = (
            ExtraTreesRegressor(**chosen)
            if row["method"] == "trees"
            else make_pipeline(
                StandardScaler(),
                KNeighborsRegressor(chosen.get("kneighborsregressor__n_neighbors", 5)),
            )
        )
        oracle = mean_absolute_error if row["metric"] == "mae" else root_mean_squared_error
        assert row["score"] == pytest.approx(
            oracle(test.y, model.fit(train.X, train.y).predict(test.X))
        )
    assert len(result.scores) == 8
    assert list(result.by_metric) == metrics
    tables = [(tmp_path / f"c/table_{name}.tex").read_text("utf-8") for name in metrics]
    assert ["(mae)" in table for table in tables] == [False, True]
    assert all(table in (tmp_path / "c/table.tex").read_text("utf-8") for table in tables)
    assert "Tuned, in mae, by dataset" in (tmp_path / "c/README.md").read_text("utf-8")


def test_a_method_that_is_not_tuned_stands_among_the_tuned_at_its_defaults(out):
    auto = {"model": {"booster": "auto", "n_estimators": 5}}
    result = run(NUMBERS, out=out, methods={"ours": SMALL, "auto": auto}, trials=2)
    own = result.scores.filter(method="auto")
    assert own["stage"].to_list() == ["default", "tuned"]
    assert own.select("score", "seconds", "trials").unique()["trials"].to_list() == [0]
    assert set(result.standings["tuned"].leaderboard["method"]) == {"ours", "auto"}


def test_text_and_gaps_are_encoded_unless_the_pipeline_reads_the_columns_itself():
    rng = np.random.default_rng(0)
    kind, code = rng.integers(0, 3, 600), rng.integers(0, 40, 600)
    y = np.array([0, 10, 3])[kind] + rng.normal(size=40)[code] * 5
    gaps = np.where(rng.random(600) < 0.1, np.nan, 1.0)
    X = pl.DataFrame({"kind": [f"k{k}" for k in kind], "code": [f"c{c}" for c in code], "x": gaps})
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), Ridge())
    data = Dataset(X, y, "regression", weight=rng.integers(0, 3, 600))
    bare, its_own = run(data, methods={"bare": Ridge(), "own": own}).scores["score"]
    train, test = parts(data)
    predicted = own.fit(train.X, train.y, ridge__sample_weight=train.weight).predict(test.X)
    assert its_own == pytest.approx(
        root_mean_squared_error(test.y, predicted, sample_weight=test.weight)
    )
    assert bare < min(its_own, y.std()) / 2  # so both categories were used


def test_each_dataset_takes_the_estimator_and_the_metrics_of_its_task():
    linear = {"estimator": {"regression": Ridge, "classification": RidgeClassifier()}}
    methods = {"linear": linear, "knn": KNN}
    result = run(NUMBERS, CLASSES, methods=methods, metric=["rmse", "auc", "error"])
    scores = result.scores
    assert "Mean rank & 1.00 & n/a" in latex_table(
        scores.filter(metric="auc"), result.by_metric["auc"]
    )
    assert scores.filter(method="linear")["metric"].to_list() == ["rmse", "auc", "error"]
    assert "cannot take a binary task" in scores.filter(method="knn")["failure"][-1]
    train, test = parts(CLASSES)
    margins = RidgeClassifier().fit(train.X, train.y).decision_function(test.X)
    assert scores.filter(metric="auc")["score"][0] == pytest.approx(roc_auc_score(test.y, margins))


def test_an_estimator_that_takes_no_weights_fails_rather_than_ignore_them():
    data = replace(NUMBERS, weight=np.arange(150) % 2 + 1)
    assert "takes no weights" in run(data, methods={"a": SMALL, "b": KNN}).scores["failure"][1]


def test_a_further_metric_repeats_no_trial_and_another_estimator_does(out, monkeypatch):
    def trials(estimator, *metrics):
        calls.clear()
        method = {"estimator": estimator, "space": {"alpha": [1, 2]}}
        scores = run(NUMBERS, out=out, methods={"m": method}, metric=metrics, trials=2).scores
        assert scores["score"].count() == 2 * len(metrics)
        return len(calls)

    calls, real = [], search.cross_validate
    monkeypatch.setattr(search, "cross_validate", lambda *call: calls.append(1) or real(*call))
    assert [trials(Ridge(), "rmse"), trials(Ridge(), "rmse", "mae")] == [2, 0]
    assert [trials(Ridge(), "rmse"), trials(Ridge(fit_intercept=False), "rmse")] == [0, 2]


def test_a_budget_of_time_gives_a_quick_method_more_trials_and_a_slow_one_no_more_time(
    out, monkeypatch
):
    real = search.cross_validate

    def priced(problem, library, parameters, referee):
        calls.append(cost := parameters["n_estimators"])
        return replace(real(problem, library, parameters, referee), cpu_seconds=cost)

    calls = []
    monkeypatch.setattr(search, "cross_validate", priced)
    methods = {f"m{n}": {**SMALL, "model": {"n_estimators": n}} for n in (1, 3, 20)}
    for seconds, expected in [(7, [7, 2, 1]), (4, [4, 1, 1])]:
        scores = run(NUMBERS, out=out, methods=methods, trials=None, cpu_seconds=seconds).scores
        assert scores.filter(stage="tuned")["trials"].to_list() == expected
    assert sorted(calls) == [1] * 7 + [3] * 3 + [20]


def test_a_folder_beside_the_config_stands_for_its_tables(tmp_path):
    table = pl.DataFrame(NUMBERS.X).with_columns(y=NUMBERS.y)
    (tmp_path / "tables/parts").mkdir(parents=True)
    table.write_csv(tmp_path / "tables/a.csv")
    for number in (0, 1):
        table[75 * number : 75 * number + 75].write_parquet(
            tmp_path / f"tables/parts/part-{number}.parquet"
        )
    (file := tmp_path / "c.yaml").write_text(
        json.dumps(CONFIG | {"datasets": [{"path": "tables", "target": "y"}]})
    )
    scores = compare(file, out=None, workers=1, track=False, progress=False).scores
    assert scores["dataset"].to_list() == ["a", "parts"]
    assert scores["score"][0] == pytest.approx(scores["score"][1])


@pytest.mark.parametrize(
    ("method", "more", "message"),
    [
        ("sklearn.ensemble.ExtraTree", {}, "'m': Cannot import"),
        ("os.getcwd", {}, "not a scikit-learn estimator"),
        (RidgeClassifier(), {}, "cannot take a regression task"),
        ({"estimator": Ridge, "space": {"alpah": [1]}}, {}, "space.alpah: .*Did you mean 'alpha'"),
        ({"estimator": Ridge, "space": {"alpha": [-1]}}, {}, "space.alpha: .*range"),
        ({"estimator": Ridge, "library": "xgboost"}, {}, "not both"),
        (RidgeClassifier(), {"data": CLASSES}, "no probabilities for log_loss"),
        (Ridge(), {"metric": ["rmse", "auc"]}, "auc applies to none"),
    ],
)
def test_a_bad_method_is_refused_before_any_work(method, more, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(
            more.get("data", NUMBERS),
            out=tmp_path,
            methods={"m": method},
            metric=more.get("metric"),
        )
    assert not list(tmp_path.iterdir())
