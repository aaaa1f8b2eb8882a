import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gbbench import GBClassifier, GBRegressor
from gbbench.engine.binning.dense import SAMPLE_ROWS, _distinct
from gbbench.engine.binning.sparse import SparseKeys
from gbbench.splitters import hist
from gbbench.splitters.hist import Hist
from gbbench.trees.bins import Cuts, Ragged, midpoints


@settings(derandomize=True)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True))
def test_a_midpoint_separates_any_two_floats(pair):
    lower, upper = pair = np.sort(pair)
    assert lower <= midpoints(pair) < upper


def test_quantile_bins_hold_equal_weight_and_uniform_bins_equal_width():
    values = np.exp(np.linspace(0, 5, 1000))
    quantile = Hist().cuts(values, np.ones(1000), 10)
    assert_allclose(np.bincount(np.searchsorted(quantile, values)), 100, atol=1)
    uniform = Hist(bins="uniform").cuts(values, np.ones(1000), 10)
    assert_allclose(uniform, np.linspace(1, values[-1], 11)[1:-1])


def test_a_heavy_value_gets_one_bin_and_wastes_no_others():
    values, weights = np.arange(1000.0), np.ones(1000)
    weights[437] = 1e6
    cuts = np.unique(Hist().cuts(values, weights, 20))
    assert len(cuts) >= 18 and {436.5, 437.5} <= set(cuts)


def test_a_rare_flag_survives_the_sample_that_cuts_come_from():
    X = np.zeros((4 * SAMPLE_ROWS, 6), np.float32)
    X[np.arange(6) * 1000, np.arange(6)] = 1
    model = GBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0).fit(X, X.sum(axis=1))
    assert_allclose(model.predict(np.eye(6)), 1)


def test_approx_puts_its_cuts_where_the_hessian_is():
    x = np.linspace(0, 1, 4000)[:, None]
    errors = {
        name: 1
        - GBClassifier(splitter=name, max_bin=4, learning_rate=0.5)
        .fit(x, x[:, 0] > 0.37)
        .score(x, x[:, 0] > 0.37)
        for name in ("hist", "approx")
    }
    assert errors["approx"] < 0.01 and errors["hist"] > 0.1


@pytest.mark.parametrize("splitter", ["hist", "exact", "approx"])
@pytest.mark.parametrize("empty_columns", [0, 90])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"min_samples_leaf": 7, "reg_alpha": 0.1},
        {"reg_lambda": 0},
        {"booster": "random_forest"},
    ],
)
def test_sparse_and_dense_tables_give_one_model(splitter, empty_columns, how):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12)) * (rng.random((3000, 12)) < np.linspace(0, 1, 12))
    y = np.digitize(X[:, 4] - X[:, 9] * X[:, 11] + rng.normal(size=len(X)), [-1, 1])
    X[rng.random(X.shape) < 0.03] = np.nan
    X = np.hstack([X, np.zeros((len(X), empty_columns))])
    model = GBClassifier(splitter=splitter, n_estimators=4, max_depth=3, **how)
    model.set_params(subsample=0.8, colsample_bytree=0.9)
    dense = model.fit(X[:2000], y[:2000]).predict_proba(X)
    model.fit(sparse.csc_array(X[:2000]), y[:2000])
    assert_allclose(model.predict_proba(sparse.coo_array(X)), dense, atol=1e-9)


def test_threads_change_nothing_on_a_sparse_table():
    X = sparse.random_array((60_000, 200), density=0.05, rng=0)
    y = X @ np.random.default_rng(0).normal(size=200)
    one, two = (GBRegressor(n_estimators=3, n_jobs=n).fit(X, y).predict(X) for n in (1, 2))
    assert_array_equal(one, two)


def test_a_table_too_wide_to_densify():
    rows = np.arange(200_000)
    X = sparse.csr_array((np.ones(len(rows)), (rows, rows % 50 * 4000)), (len(rows), 200_000))
    y = (rows % 50 == 7) * 1.0
    model = GBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0).fit(X, y)
    assert_array_equal(model.predict(X).round(9), y)


@pytest.mark.parametrize("n_cuts", [0, 1, 15, 16, 17, 254, 255, 256, 257, 5000])
def test_bins_agree_with_a_binary_search(n_cuts):
    rng = np.random.default_rng(0)
    thresholds = [np.sort(rng.normal(size=n_cuts)), np.array([-9.0, -8.0])]
    x = np.concatenate([thresholds[0], rng.normal(size=999), [-np.inf, np.inf, np.nan]])
    cuts = Cuts(Ragged.of(thresholds), np.zeros(2, int))
    bins = np.empty((2, len(x)), cuts.dtype)
    cuts.assign(np.array([x, x]), len(x), bins, 0)
    assert_array_equal(bins, [(np.searchsorted(own, x) + 1) * ~np.isnan(x) for own in thresholds])


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_sparse_entries_are_ranked_as_numpy_ranks_them(precision):
    X = np.random.default_rng(0).choice([0, 0, 0, 0.1, -0.1, -7, 3, np.inf, -np.inf], (50, 9))
    X = X.astype(precision).astype(float)
    keys = SparseKeys(sparse.csr_array(X), None, None)
    ranks = sparse.csr_array((keys.keys, keys.features, keys.row_starts), X.shape).toarray()
    for f, column in enumerate(X.T):
        values, expected = np.unique(column, return_inverse=True)
        assert_array_equal(np.split(keys.tables.values, keys.tables.sizes.cumsum())[f], values)
        assert_array_equal(np.where(ranks[:, f], ranks[:, f], keys.zero_keys[f]), expected + 1)


def test_weights_too_small_to_divide_stay_within_the_values():
    cut_evenly = getattr(hist._cut_evenly, "py_func", hist._cut_evenly)  # with bounds checks
    values, cuts = np.arange(999.0), np.empty(254)
    n_cuts = cut_evenly(values, np.full(999, 5e-324), cuts, 2.0)
    assert n_cuts > 200 and (np.diff(cuts[:n_cuts]) > 0).all() and cuts[n_cuts - 1] < 998


@pytest.mark.parametrize("n", [1, 150, 700, 5000])
@pytest.mark.parametrize("centre, step", [(0, 0.0), (0, 1.0), (0, 0.137), (1.7e9, 1e-3)])
def test_distinct_values_and_their_weights_are_numpys(n, centre, step):
    rng = np.random.default_rng(n)
    column, weight = centre + step * rng.integers(-60, 60, n), rng.random(n)
    column[1::7], column[2::29], column[3::50] = np.nan, -np.nan, -np.inf
    known = ~np.isnan(column)
    expected, places = np.unique(column[known], return_inverse=True)
    values, weights = _distinct(column, weight)
    assert_array_equal(values, expected)
    assert_allclose(weights, np.bincount(places, weight[known]))
