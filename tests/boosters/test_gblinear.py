import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
)

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, Loss, load
from gbbench.data.encoding.matrix import Batches, Stream
from gbbench.engine.coordinate_descent import design_columns
from gbbench.peers import make_peer

LINEAR = {"booster": "gblinear", "reg_lambda": 0.05, "reg_alpha": 0.02}
both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def table(rows=300):
    rng = np.random.default_rng(0)
    X = rng.normal(0.3, 1, (rows, 6)) * (rng.random((rows, 6)) < 0.6)
    X[:, 1] += X[:, 0]
    return X, X @ [2, -1, 0.5, 0, 0, 0] + 1 + rng.normal(0, 1, rows), rng.uniform(0.5, 3, rows)


@both_forms
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_each_round_is_xgboosts_coordinate_descent(form, task):
    X, y, weight = table()
    y = y > 1 if task == "binary" else y
    estimator = GBClassifier if task == "binary" else GBRegressor
    parameters = LINEAR | {"n_estimators": 4, "learning_rate": 0.5}
    ours = estimator(**parameters).fit(form(X), y, weight)
    native = {"updater": "coord_descent", "base_score": np.average(y, weights=weight)}
    theirs = make_peer("xgboost", task, native=native, n_jobs=1, **parameters).fit(X, y, weight)
    method = "predict_proba" if task == "binary" else "predict"
    assert getattr(ours, method)(form(X)) == pytest.approx(getattr(theirs, method)(X), abs=1e-5)


@both_forms
def test_squared_loss_converges_to_the_elastic_net(form):
    X, y, weight = table()
    ours = GBRegressor(learning_rate=1, **LINEAR).fit(form(X), y, weight)
    theirs = ElasticNet(alpha=0.07, l1_ratio=2 / 7, tol=1e-12).fit(X, y, weight)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-8)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)


def test_softmax_converges_to_logistic_regression():
    X, y, _ = table()
    labels = np.digitize(y, [0, 2])
    parameters = {"booster": "gblinear", "reg_lambda": 0.05, "n_estimators": 200}
    one, two = (GBClassifier(n_jobs=n, **parameters).fit(X, labels) for n in (1, 2))
    theirs = LogisticRegression(C=1 / (0.05 * len(y)), tol=1e-10).fit(X, labels)
    assert one.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert np.array_equal(one.coef_, two.coef_)


@pytest.mark.parametrize("scale", [1, 1e6, 1e-6])
def test_a_loss_without_curvature_finds_its_minimum_in_any_units(scale):
    X, y, _ = table()
    ours = GBRegressor(booster="gblinear", loss="absolute").fit(X, scale * y).predict(X) / scale
    best = QuantileRegressor(alpha=0).fit(X, y).predict(X)
    assert np.abs(y - ours).mean() == pytest.approx(np.abs(y - best).mean(), rel=2e-3)


class Squared(Loss):
    def value(self, y, raw):
        return (y - raw) ** 2 / 2


class Logistic(Loss):
    task = "binary"

    def value(self, y, raw):
        return np.logaddexp(0, raw) - y * raw


@pytest.mark.parametrize(("estimator", "loss"), [(GBRegressor, Squared), (GBClassifier, Logistic)])
def test_a_users_loss_matches_the_built_in(estimator, loss):
    X, y, weight = table()
    y = y > 1 if estimator is GBClassifier else y
    built_in, users = (
        estimator(loss=each, n_estimators=5, **LINEAR).fit(X, y, weight) for each in (None, loss())
    )
    assert users.predict_raw(X) == pytest.approx(built_in.predict_raw(X), abs=1e-6)


def test_categories_are_one_hot_and_missing_is_the_mean():
    X, y, _ = table()
    colour = np.array(list("abc"))[np.digitize(y, [0, 2])]
    frame = pl.DataFrame({"x": np.where(X[:, 0] == 0, np.nan, X[:, 0]), "colour": colour})
    by_hand = np.column_stack(
        [
            np.where(X[:, 0] == 0, X[X[:, 0] != 0, 0].mean(), X[:, 0]),
            *(colour == level for level in "abc"),
        ]
    )
    expected = GBRegressor(**LINEAR).fit(by_hand, y).predict(by_hand)
    assert GBRegressor(**LINEAR).fit(frame, y).predict(frame) == pytest.approx(expected)


def test_resuming_keeps_the_penalty_on_earlier_rounds(tmp_path):
    X, y, _ = table()
    GBRegressor(n_estimators=3, **LINEAR).fit(X, y).save(tmp_path / "half.gbb")
    resumed = load(tmp_path / "half.gbb").set_params(warm_start=True, n_estimators=6).fit(X, y)
    assert resumed.coef_ == pytest.approx(GBRegressor(n_estimators=6, **LINEAR).fit(X, y).coef_)


def test_a_rate_that_would_diverge_does_not():
    X, y, _ = table()
    counts = np.random.default_rng(0).poisson(np.exp(y))
    model = GBRegressor(booster="gblinear", loss="poisson", learning_rate=3).fit(X, counts)
    losses = [np.mean(np.exp(raw) - counts * raw) for raw in model.staged_predict_raw(X)]
    assert (np.diff(losses) < 1e-6).all()
    assert model.coef_ == pytest.approx(PoissonRegressor(alpha=0).fit(X, counts).coef_, abs=0.01)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_empty_columns_and_a_constant_target(loss):
    model = GBRegressor(booster="gblinear", loss=loss).fit(np.zeros((5, 2)), np.full(5, 3.0))
    assert model.predict(np.ones((1, 2))) == pytest.approx([3])


def test_ranking_orders_by_the_relevant_feature():
    X, _, _ = table()
    model = GBRanker(booster="gblinear", n_estimators=10)
    model.fit(X, np.digitize(X[:, 2], [0.1, 1]), qid=np.arange(len(X)) // 10)
    assert model.coef_[2] > 3 * np.abs(np.delete(model.coef_, 2)).max()


@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinite"), (1e200, "rescale")])
def test_values_that_no_line_can_use_are_refused(value, message):
    X, y, _ = table()
    X[0, 0] = value
    with pytest.raises(InputError, match=message):
        GBRegressor(booster="gblinear").fit(X, y)


def test_a_stream_gives_the_same_columns():
    X, _, _ = table()
    stream = Stream(X.shape, lambda: iter(np.array_split(X, 3)))
    assert np.array_equal(design_columns(stream, np.zeros(6, int), np.zeros(6), np.zeros(6)), X.T)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32, "frame", "stream"])
@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sampled_from([0, 170, 2000, -1e5]), st.sampled_from([0, 0.05, 0.5]), st.integers(0, 99))
def test_defaults_reach_least_squares_wherever_the_columns_lie(form, offset, missing, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal([offset, 0, 5], [10, 1, 1], (300, 3))
    y = X @ [0.3, 1, -2] + rng.normal(size=300)
    X[rng.random(300) < missing, 0] = np.nan
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    expected = LinearRegression().fit(filled, y).predict(filled)
    frame = pl.DataFrame(X, orient="row")
    if form == "stream":
        given = Batches(frame.shape, lambda: frame.iter_slices(100))
    else:
        given = frame.with_columns(kind=pl.lit("same")) if form == "frame" else form(X)
    model = GBRegressor(booster="gblinear").fit(given, y)
    assert model.predict(given) == pytest.approx(expected, abs=0.02)
    assert model.predict_contributions(given).sum(axis=1) == pytest.approx(expected, abs=0.02)


def test_a_date_as_the_signal_and_a_saved_mean(tmp_path):
    days = np.arange(1000)
    table = pl.DataFrame({"day": np.datetime64("2020-01-01") + days})
    GBRegressor(booster="gblinear").fit(table, days / 10).save(tmp_path / "model.gbb")
    model = load(tmp_path / "model.gbb")
    assert model.predict(table) == pytest.approx(days / 10, abs=1e-6)
    assert model.predict(table.clear(1)) == pytest.approx([49.95])
