"""Each way in which a histogram keeps a feature, against exact splits on sorted values."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gbbench import GBClassifier, GBRegressor


def both(X, y, estimator=GBRegressor, **how):
    how = {"n_estimators": 2, "max_depth": 3, "min_child_weight": 0, "reg_lambda": 1} | how
    return [estimator(splitter=s, **how).fit(X, y).predict_raw(X) for s in ("hist", "exact")]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.booleans(), st.booleans()), min_size=1, max_size=14)
)
def test_bundled_flags_counts_and_small_categories(columns):
    rng, n = np.random.default_rng(len(columns)), 12_000
    table, y = {"x": rng.integers(100, size=n)}, rng.normal(size=n)
    for j, (n_values, is_category, has_gaps) in enumerate(columns):
        codes = rng.integers(n_values + has_gaps, size=n)
        y += rng.normal(size=n_values + 1)[codes]
        column = pl.Series(codes).replace(n_values, None)
        table[f"c{j}"] = column.cast(pl.String) if is_category else column
    assert_allclose(*both(pl.DataFrame(table), y, colsample_bytree=0.8), atol=1e-9)


@pytest.mark.parametrize("n_levels", [7, 17, 64])
def test_up_to_64_levels_are_cut_as_if_sorted(n_levels):
    rng = np.random.default_rng(n_levels)
    codes = rng.integers(n_levels + 1, size=8000)
    X = pl.DataFrame({"k": pl.Series(codes).replace(n_levels, None).cast(pl.String)})
    y = rng.normal(size=n_levels + 1)[codes] + rng.normal(size=len(codes))
    assert_allclose(*both(X, y), atol=1e-9)


def test_thousands_of_levels_lose_next_to_nothing_by_not_being_sorted():
    rng = np.random.default_rng(0)
    codes = rng.integers(3000, size=60_000)
    X, y = pl.DataFrame({"k": codes.astype(str)}), rng.normal(size=3000)[codes]
    hist, exact = (
        GBRegressor(n_estimators=1, max_depth=1, splitter=name).fit(X, y).nodes()["gain"][0]
        for name in ("hist", "exact")
    )
    assert 0.999 * exact < hist <= exact * (1 + 1e-6)


@pytest.mark.parametrize("fewest", [5, 40])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_are_counted_where_hessians_cannot_tell(form, fewest):
    rng = np.random.default_rng(0)
    X = rng.integers(60, size=(1500, 30)) * (rng.random((1500, 30)) < 0.1)
    y = X[:, 0] + X[:, 1] + 9 * rng.logistic(size=len(X)) > 12
    how = {"min_samples_leaf": fewest, "n_estimators": 6, "learning_rate": 0.7}
    assert_allclose(*both(form(X * 1.0), y, GBClassifier, **how), atol=1e-9)


def test_empty_columns_of_a_sparse_table_change_nothing():
    rng = np.random.default_rng(0)
    X = sparse.random_array((800, 40), density=0.1, rng=0, format="csr")
    y, places = X @ rng.normal(size=40), np.sort(rng.choice(2**22, 40, replace=False))
    wide = sparse.csr_array((X.data, places[X.indices], X.indptr), (800, 2**22))
    narrow = GBRegressor(colsample_bynode=0.5, monotone_constraints={3: 1}).fit(X, y)
    model = GBRegressor(colsample_bynode=0.5, monotone_constraints={int(places[3]): 1}).fit(wide, y)
    assert_array_equal(model.predict(wide), narrow.predict(X))
    assert_array_equal(model.feature_importances_[places] > 0, narrow.feature_importances_ > 0)


def test_a_rare_class_is_not_learnt_by_heart_from_small_levels():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.integers(3000, size=(24_000, 3)).astype(str))
    y = rng.random(len(X)) < 0.05
    p = GBClassifier().fit(X[:12_000], y[:12_000]).predict_proba(X[12_000:])[:, 1]
    loss = -np.log(np.where(y[12_000:], p, 1 - p)).mean()
    assert loss < 1.05 * -np.log(np.where(y[12_000:], 0.05, 0.95)).mean()


@pytest.mark.parametrize("splitter", ["hist", "exact"])
def test_more_rounds_do_not_learn_many_levels_by_heart(splitter):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(1000, size=20_000), rng.normal(size=1000) / 3
    X, y = pl.DataFrame({"k": codes.astype(str)}), effects[codes] + rng.normal(size=len(codes))
    model = GBRegressor(n_estimators=200, splitter=splitter).fit(X[:10_000], y[:10_000])
    error = np.mean((model.predict(X[10_000:]) - effects[codes[10_000:]]) ** 2)
    best_possible = 1 / (1 / effects.var() + 10)  # by shrinking each level's mean of ten rows
    assert error < 1.35 * best_possible
