import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, Metric, load
from gbbench.settings import PARAMETER_TYPES

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2] + RNG.normal(size=len(X))


@parametrize_with_checks([GBRegressor(), GBClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_parameter_has_a_type():
    assert set(GBRegressor().get_params()) == set(PARAMETER_TYPES)


def test_importing_loads_no_heavy_library():
    code = (
        "import sys; from gbbench import GBClassifier, Loss, load; "
        "print(*{'mlflow', 'optuna', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pl.DataFrame,
        lambda X: pd.DataFrame(X, index=RNG.permutation(len(X))),
        lambda X: np.broadcast_to(X, X.shape),
    ],
)
def test_any_form_of_a_table_gives_one_model(form):
    expected = GBRegressor(n_estimators=5).fit(X, Y).predict(X)
    assert_array_equal(
        GBRegressor(n_estimators=5).fit(form(X), pl.Series(Y)).predict(form(X)), expected
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"booster": "drat"}, "Did you mean 'dart'"),
        ({"booster": {"name": "dart", "rate_dorp": 1}}, "rate_dorp"),
        ({"booster": "random_forest", "learning_rate": 0.1}, "does not use learning_rate"),
        ({"booster": "gbrank"}, "is for ranking"),
        ({"loss": "focal"}, "focal is for binary"),
        ({"criterion": "gini"}, "class labels"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"learning_rate": 1e308}, "learning_rate"),
        ({"subsample": 1.5}, "subsample"),
        ({"max_depth": 2.5}, "max_depth"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"eval_metric": "auc"}, "auc does not apply"),
        ({"class_weight": "balanced"}, "only to GBClassifier"),
        ({"class_weight": {0: 0}}, "greater than 0"),
        ({"monotone_constraints": {0: 2}}, "-1, 0 or 1"),
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"loss.delta": 3}, "without naming the loss"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        GBRegressor().set_params(**parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (GBRegressor(), {"y": Y[:5]}, "600 rows"),
        (GBRegressor(), {"y": np.where(np.arange(600) == 7, np.nan, Y)}, "row 7"),
        (GBRegressor(), {"y": ["a"] * 600}, "must hold numbers"),
        (GBRegressor(), {"y": Y, "sample_weight": -np.arange(600)}, "negative in row 1"),
        (GBRegressor(), {"y": Y, "eval_set": (X, Y)}, "eval_set is a list"),
        (GBRegressor(), {"y": Y, "base_margin": X}, "4 columns"),
        (GBRegressor(), {"y": Y, "base_margin": Y, "eval_set": [(X, Y)]}, "every eval_set"),
        (GBRegressor(booster="random_forest"), {"y": Y, "base_margin": Y}, "base_margin needs"),
        (GBRegressor(), {"y": Y, "eval_set": X}, "eval_set is a list"),
        (GBRegressor(), {"y": np.ma.masked_where(np.arange(600) == 7, Y)}, "masked in row 7"),
        (GBRegressor(), {"y": [[1], [1, 2]] * 300}, "different lengths"),
        (GBRegressor(), {"y": Y * 1e-200}, "Rescale"),
        (GBRegressor(), {"y": Y, "sample_weight": 1e90}, "Rescale"),
        (GBClassifier(), {"y": ["a", "b", np.nan] * 200}, "row 2"),
        (GBClassifier(), {"y": ["a", 1] * 300}, "different types"),
        (GBClassifier(), {"y": ["a"] * 600}, "one class"),
        (GBClassifier(), {"y": pd.array(["a", "b", None] * 200, "string")}, "row 2"),
        (GBClassifier(), {"y": Y}, "continuous"),
        (GBClassifier(), {"y": Y > 0, "eval_set": [(X[:1], ["x"])]}, "label 'x'"),
        (GBClassifier(loss="softmax", monotone_constraints={0: 1}), {"y": Y > 0}, "binary loss"),
        (GBRanker(), {"y": Y > 0}, "needs qid"),
    ],
)
def test_bad_data_is_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, **arguments)


def test_a_components_parameters_can_be_searched():
    grid = {"loss__alpha": [0.02, 0.5], "booster__order": [1]}
    search = GridSearchCV(GBRegressor(loss="quantile", n_estimators=10), grid, cv=2).fit(X, Y)
    assert search.best_estimator_.loss == {"name": "quantile", "alpha": 0.5}


def test_history_holds_the_metrics_of_each_stage():
    sets = [(X[:400], Y[:400]), (X[400:], Y[400:])]
    model = GBRegressor(n_estimators=7, eval_metric=["mae", "rmse"]).fit(*sets[0], eval_set=sets)
    for name, (rows, y) in zip(["train", "valid"], sets, strict=True):
        errors = np.array(list(model.staged_predict(rows))) - y
        assert_allclose(model.history_[name]["mae"], np.abs(errors).mean(axis=1))
        assert_allclose(model.history_[name]["rmse"], np.sqrt((errors**2).mean(axis=1)))


@pytest.mark.parametrize(("metric", "best"), [("log_loss", np.argmin), ("auc", np.argmax)])
def test_early_stopping_holds_rows_out_and_knows_which_way_is_better(metric, best):
    model = GBClassifier(n_estimators=500, early_stopping_rounds=5, eval_metric=metric).fit(
        X, Y > 0
    )
    curve = model.history_["valid"][metric]
    assert model.best_iteration_ == best(curve) == len(curve) - 6
    assert model.best_score_ == curve[model.best_iteration_]
    trained_on = GBRegressor(early_stopping_rounds=1, validation_fraction=0.25).fit(X, Y)
    assert trained_on.nodes()["cover"][0] == 450


def test_a_callback_sees_each_round_and_can_stop():
    seen = []
    callback = lambda progress: seen.append(progress.scores["valid"]["rmse"]) or progress.round == 3  # noqa: E731
    model = GBRegressor(callbacks=[callback]).fit(X, Y, eval_set=[(X[:9], Y[:9])])
    assert model.n_rounds_ == 4 and seen == model.history_["valid"]["rmse"]


def test_a_refused_warm_start_loses_nothing():
    model = GBRegressor(n_estimators=5, warm_start=True).fit(X, Y**2)
    before = model.predict(X)
    for change in {"n_estimators": 3}, {"n_estimators": 9, "loss": "poisson"}:
        with pytest.raises(InputError, match="warm_start"):
            model.set_params(**change).fit(X, Y**2)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("y", [Y > 0, np.digitize(Y, [-1, 1])])
def test_boosting_on_a_margin_continues_the_old_model(y):
    old = GBClassifier(n_estimators=5).fit(X, y).predict_raw(X)
    new = GBClassifier(n_estimators=5).fit(X, y, base_margin=old)
    whole = GBClassifier(n_estimators=10).fit(X, y)
    gaps = np.abs(new.predict_proba(X, base_margin=old) - whole.predict_proba(X))
    assert gaps.mean() < 0.02  # only by the start value that is fitted on top of the margin


def test_class_weights_are_sample_weights(tmp_path):
    y, rows = np.where(Y > 1.5, 7, 3), X.round(1)
    by_row = GBClassifier(n_estimators=5).fit(rows, y, np.where(y == 7, 4.0, 1))
    by_class = GBClassifier(n_estimators=5, class_weight={7: 4}).fit(rows, y)
    assert_allclose(by_class.predict_proba(rows), by_row.predict_proba(rows))
    by_class.save(tmp_path / "model.gbb")
    assert load(tmp_path / "model.gbb").get_params() == by_class.get_params()
    balanced = GBClassifier(n_estimators=1, gamma=1e9, class_weight="balanced").fit(X, y)
    assert_allclose(balanced.predict_proba(X), 0.5)


def test_sampling_and_holding_out_keep_queries_whole():
    qid = RNG.permutation(np.arange(600) // 25)
    model = GBRanker(loss="squared", subsample=0.5, n_estimators=9, early_stopping_rounds=9)
    covers = model.fit(X, Y > 0, qid=qid).nodes().filter(node=0)["cover"]
    assert (covers % 25 == 0).all() and covers.max() < 550


def fit_on_two_threads(_):
    rows, y = np.tile(X, (150, 1)), np.tile(Y, 150)
    return GBRegressor(n_estimators=3, n_jobs=2).fit(rows, y).predict(X)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_survive_python_threads_and_a_fork():
    expected = fit_on_two_threads(None)
    with ThreadPoolExecutor(3) as threads:
        assert_array_equal(list(threads.map(fit_on_two_threads, range(3))), [expected] * 3)
    context = multiprocessing.get_context("fork")
    child = context.Process(
        target=lambda: sys.exit(int((fit_on_two_threads(None) != expected).any()))
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda y, prediction: y - prediction, "Faulty must give one number"),
        (lambda y, prediction: np.nan, "NaN in every round"),
        (lambda y, prediction: y.sort(), "read-only"),
        (lambda y, prediction: prediction.sort(), "read-only"),
    ],
)
def test_a_faulty_metric_spoils_nothing(score, message):
    metric = type("Faulty", (Metric,), {"__call__": lambda self, *given: score(*given[:2])})
    model = GBRegressor(n_estimators=2, early_stopping_rounds=1, eval_metric=metric)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, eval_set=[(X, Y.copy())])


@pytest.mark.parametrize("splitter", ["hist", "exact"])
@pytest.mark.parametrize(("size", "weight"), [(1e-129, 1), (1e99, 1e15), (1, 1e64), (1, 1e-64)])
def test_the_most_extreme_scales_allowed_change_nothing(splitter, size, weight):
    how = {"n_estimators": 2, "max_depth": 2, "reg_lambda": 0, "min_child_weight": 0}
    model = GBRegressor(splitter=splitter, **how)
    expected = model.fit(X, Y).predict(X)
    assert_allclose(model.fit(X, Y * size, weight).predict(X) / size, expected, atol=1e-9)


def test_settings_are_those_of_the_fit_whatever_is_set_after_it(tmp_path):
    model = GBRegressor(n_estimators=2, max_depth=3).fit(X, Y)
    model.set_params(max_depth=1, booster="dart").save(tmp_path / "model.gbb")
    for each in model, load(tmp_path / "model.gbb"):
        assert (each.settings_["max_depth"], each.settings_["booster"]) == (3, "gbtree")
        assert each.max_depth == each.fit(X, Y).settings_["max_depth"] == 1


def test_a_series_of_settings_goes_by_name_and_survives_saving(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    weights = pd.Series({"c": 1, "a": 0, "b": 0, "d": 0})
    model = GBRegressor(n_estimators=2, feature_weights=weights, interaction_constraints=[{0, 2}])
    model.fit(frame, Y).save(tmp_path / "model.gbb")
    for fitted in model, load(tmp_path / "model.gbb").fit(frame, Y):
        assert_array_equal(fitted.feature_importances_, [0, 0, 1, 0])
