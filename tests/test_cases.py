"""Small inputs with known answers, most of them faults once reported against other libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, load

ONE_STUMP = {
    "n_estimators": 1,
    "max_depth": 1,
    "learning_rate": 1,
    "reg_lambda": 0,
    "min_child_weight": 0,
}
X_A, Y_A = np.array([[1.0], [2], [3], [4]]), np.array([0.0, 0, 10, 10])


@pytest.fixture(params=["hist", "exact", "approx"])
def splitter(request):
    return request.param


@pytest.fixture
def stump(splitter):
    return lambda **changes: GBRegressor(**ONE_STUMP | {"splitter": splitter} | changes)


def column(*values):
    return np.array(values, float)[:, None]


def n_leaves(model):
    return model.nodes()["left"].null_count()


@pytest.mark.parametrize(("gamma", "leaves"), [(49, 2), (51, 1)])
def test_gamma_is_the_textbooks(stump, gamma, leaves):
    assert n_leaves(stump(gamma=gamma).fit(X_A, Y_A)) == leaves


@pytest.mark.parametrize(("prune", "leaves"), [("post", 4), ("pre", 1)])
def test_post_pruning_keeps_a_weak_split_above_strong_ones(stump, prune, leaves):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 10, 11, 0]
    assert n_leaves(stump(max_depth=2, gamma=5, prune=prune).fit(X, y)) == leaves


@pytest.mark.parametrize("shift", [0, 1000])
@pytest.mark.parametrize(("normalize", "low"), [("tree", 4 / 3), ("forest", 10 / 9)])
def test_dart_weights_history_and_intercept(stump, normalize, low, shift):
    dart = {"name": "dart", "rate_drop": 1, "normalize_type": normalize}
    model = stump(booster=dart, learning_rate=0.5, n_estimators=3).fit(X_A, Y_A + shift)
    stages = list(model.staged_predict(X_A))
    assert_allclose(model.predict(X_A) - shift, [low, low, 10 - low, 10 - low])
    assert_allclose(stages[0] - shift, [2.5, 2.5, 7.5, 7.5])
    assert_allclose(stages[-1], model.predict(X_A))


@pytest.mark.parametrize("booster", ["gbtree", {"name": "dart", "rate_drop": 1}])
def test_early_stopping_keeps_the_best_round_not_the_last(stump, booster):
    model = stump(booster=booster, learning_rate=0.5, n_estimators=20, early_stopping_rounds=3)
    model.fit(X_A, Y_A, eval_set=[(X_A.copy(), [2.5, 2.5, 7.5, 7.5])])
    assert_allclose(model.predict(X_A), [2.5, 2.5, 7.5, 7.5])
    assert (model.best_iteration_, len(model.history_["valid"]["rmse"])) == (0, 4)


def test_threads_change_nothing(splitter, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 8))
    X[:, 5] = X[:, 0]
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    for n_jobs in 1, 2:
        model = GBRegressor(splitter=splitter, n_estimators=4, subsample=0.7, n_jobs=n_jobs)
        model.set_params(colsample_bynode=0.8).fit(X, y).save(tmp_path / f"{n_jobs}.gbb")
    assert (tmp_path / "1.gbb").read_bytes() == (tmp_path / "2.gbb").read_bytes()


def test_wide_values_stay_apart(stump, tmp_path):
    X = column(2**24, 2**24, 2**24 + 1, 2**24 + 1)
    stump().fit(X, Y_A).save(tmp_path / "model.gbb")
    assert_array_equal(load(tmp_path / "model.gbb").predict(X), Y_A)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_stay_apart(stump, dtype):
    X = np.repeat([[dtype(1)], [np.nextafter(dtype(1), dtype(2))]], 40, axis=0)
    y = np.repeat([0.0, 10], 40)
    assert_array_equal(stump().fit(X, y).predict(X), y)


@pytest.mark.parametrize("scale", [1e-9, 1e-60, 1e60])
def test_the_targets_units_do_not_matter(stump, scale):
    assert_allclose(stump().fit(X_A, Y_A * scale).predict(X_A) / scale, Y_A, atol=1e-9)


@pytest.mark.parametrize("booster", ["random_forest", "gbtree"])
def test_huge_rows_do_not_drown_the_others(splitter, booster):
    x, flagged = np.linspace(0, 6, 2000), np.arange(2000) % 100 == 0
    X, y = np.column_stack([x, flagged]), np.where(flagged, 1e12, np.sin(x))
    forest = {"booster": {"name": booster, "bootstrap": False}, "n_estimators": 2}
    model = GBRegressor(splitter=splitter, **ONE_STUMP if booster == "gbtree" else forest)
    model.set_params(max_depth=9)
    errors = [
        np.std(model.fit(X[rows], y[rows]).predict(X[~flagged]) - y[~flagged])
        for rows in (slice(None), ~flagged)
    ]
    assert errors[0] < 2.5 * errors[1] < 0.05


@pytest.mark.parametrize("heavy", [1e4, 1e12])
def test_heavy_rows_do_not_drown_the_others(stump, heavy):
    x, flagged = np.tile(np.arange(8.0), 5000), np.arange(40_000) < 20_000
    X, y = np.column_stack([x, flagged]), np.where(flagged, 50.0, x)
    model = stump(max_depth=5).fit(X, y, np.where(flagged, heavy, 1.0))
    assert_allclose(model.predict(X), y, atol=1e-6)


def test_infinity_is_a_value_and_nan_is_not(stump):
    X, y = column(1, 2, np.inf, np.inf, np.nan, np.nan), [0, 0, 0, 0, 6, 6]
    assert_array_equal(stump().fit(X, y).predict(X), y)
    assert_array_equal(stump().fit(-X, y).predict(-X), y)


def test_missing_values_unseen_in_training_follow_the_heavier_child(stump):
    model = stump().fit(column(1, 2, 3, 4, 5), [0, 0, 10, 10, 10])
    assert model.predict(column(np.nan))[0] == pytest.approx(10)


@pytest.mark.parametrize("train", [np.asarray, csr_array])
@pytest.mark.parametrize("predict", [np.asarray, csr_array])
def test_an_absent_sparse_entry_is_zero(stump, train, predict):
    X, y = column(-1, -1, -1, 0, 0), [0, 0, 0, 8, 8]
    assert_allclose(stump().fit(train(X), y).predict(predict(X)), y, atol=1e-12)


def test_the_leaf_floor_is_inclusive(stump):
    for n in range(2, 201):
        X, y = column(*range(n)), np.append(np.zeros(n - 1), 9)
        assert stump(min_child_weight=1).fit(X, y).predict(X)[-1] == pytest.approx(9)


def test_a_row_of_zero_weight_is_absent(stump):
    model = stump().fit(column(0, 1, 2, 9, 10), [0, 0, 99, 10, 10], [1, 1, 0, 1, 1])
    assert_allclose(model.predict(column(3, 5.2)), [0, 10])


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_categories_match_by_value_and_unseen_ones_are_missing(stump, frame):
    model = stump().fit(frame({"k": list("abc") * 40}), [0, 0, 9] * 40)
    assert_allclose(model.predict(frame({"k": ["c"]})), 9)
    assert_allclose(model.predict(frame({"k": ["d", None]})), 0, atol=1e-12)


def test_columns_match_by_name(stump):
    table = pl.DataFrame({"a": X_A[:, 0], "b": [5, 1, 5, 1]})
    model = stump().fit(table, Y_A)
    assert_array_equal(model.predict(table.select("b", "a")), Y_A)
    with pytest.raises(InputError, match="'a'"):
        model.predict(table.select("b"))


def test_refitted_leaves_stay_monotone(stump):
    X = column(1, 2, 3, 4, 5, 6)
    model = stump(loss="absolute", max_depth=2, monotone_constraints=[1]).fit(X, [3, 8, 2, 2, 7, 6])
    assert (np.diff(model.predict(X)) >= 0).all() and np.ptp(model.predict(X)) > 0


def test_a_real_forest_reaches_zero_and_one(splitter):
    X, y = np.tile(X_A, (25, 1)), np.tile(Y_A / 10, 25)
    model = GBClassifier(booster="random_forest", n_estimators=20, splitter=splitter).fit(X, y)
    assert_array_equal(model.predict_proba(X)[:, 1], y)
    assert_allclose(model.predict_contributions(X).sum(axis=1), y, atol=1e-12)


def test_samme_by_hand(splitter):
    model = GBClassifier(booster="adaboost", n_estimators=3, splitter=splitter)
    model.fit(column(1, 2, 3, 4, 5, 6), [0, 0, 0, 1, 1, 0])
    assert_allclose(model.member_errors_, [1 / 6, 1 / 5, 3 / 16])
    assert_allclose(model.member_weights_, [1.60944, 1.38629, 1.46634], rtol=1e-5)


def test_adaboost_does_not_overflow(splitter):
    model = GBClassifier(booster="adaboost", n_estimators=50, learning_rate=5, splitter=splitter)
    model.fit(column(1, 2, 3, 4, 5, 6), [0, 0, 0, 1, 1, 0])
    assert np.isfinite([*model.member_weights_, *model.feature_importances_]).all()


def test_gbrank_on_one_pair(splitter):
    model = GBRanker(booster="gbrank", n_estimators=1, splitter=splitter)
    assert_allclose(model.fit(column(1, 2), [1, 0], qid=[7, 7]).predict(column(1, 2)), [0.5, -0.5])
