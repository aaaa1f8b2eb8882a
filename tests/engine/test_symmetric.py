import numpy as np
import polars as pl
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gbbench import GBClassifier, GBRegressor, InputError, load, load_dataset

RNG = np.random.default_rng(0)
X = RNG.integers(12, size=(900, 5)).astype(float)
Y = np.sin(X[:, 0]) + X[:, 1] * (X[:, 2] > 6) / 5 + RNG.normal(size=len(X)) / 4


def symmetric(estimator=GBRegressor, **how):
    return estimator(**{"grow_policy": "symmetric", "n_estimators": 8, "max_depth": 4} | how)


def naive_leaves(X, gradients, depth, reg_lambda):
    """Each layer takes the (feature, cut, side for gaps) of the highest total score."""
    leaves = np.zeros(len(X), int)
    for _ in range(depth):
        options = [
            2 * leaves + np.where(np.isnan(x), side, x > cut)
            for x in X.T
            for side in (1, 0)
            for cut in np.unique(x[~np.isnan(x)])
        ]

        def score(new):
            sizes = np.bincount(new) + reg_lambda
            return sum((np.bincount(new, g) ** 2 / sizes).sum() for g in gradients)

        leaves = max(options, key=score)
    return leaves


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_tree_is_the_naive_one(form):
    holed = np.where(RNG.random(X.shape) < 0.1, np.nan, X * (RNG.random(X.shape) < 0.15))
    y, how = Y + np.nan_to_num(holed[:, 3], nan=9), {"n_estimators": 1, "learning_rate": 1}
    model = symmetric(reg_lambda=1e-9, **how).fit(form(holed), y)
    leaves = naive_leaves(holed, [y - y.mean()], 4, 1e-9)
    means = np.bincount(leaves, y) / np.maximum(np.bincount(leaves), 1)
    assert_allclose(model.predict(holed), means[leaves], atol=1e-6)


def test_a_forest_of_many_classes_adds_up_their_gains():
    y = np.digitize(Y, [0, 0.7, 1.4])
    how = {"booster": {"name": "random_forest", "bootstrap": False}, "colsample_bynode": 1}
    model = symmetric(GBClassifier, n_estimators=1, max_depth=3, **how).fit(X, y)
    leaves = naive_leaves(X, np.eye(4)[y].T, 3, 1e-9)
    shares = np.array([np.eye(4)[y[leaves == leaf]].mean(axis=0) for leaf in leaves])
    assert_allclose(model.predict_proba(X), shares, atol=1e-9)
    assert_allclose(model.predict_proba(RNG.uniform(0, 12, (500, 5))).sum(axis=1), 1)


def test_the_loss_is_catboosts():
    data = load_dataset("concrete")
    X, y, held = data.X.to_numpy(), data.y, np.arange(len(data.y)) % 3 == 0
    plain = {"bootstrap_type": "No", "random_strength": 0, "score_function": "L2", "verbose": 0}
    how = {"n_estimators": 200, "max_depth": 6, "learning_rate": 0.1, "reg_lambda": 3}
    models = symmetric(**how), CatBoostRegressor(**how, **plain, allow_writing_files=False)
    ours, theirs = (np.std(m.fit(X[~held], y[~held]).predict(X[held]) - y[held]) for m in models)
    assert ours < 1.04 * theirs


@pytest.mark.parametrize("how", [{}, {"subsample": 0.6, "splitter": "random", "max_depth": 9}])
def test_with_categories_every_depth_asks_one_question(how, tmp_path):
    data = load_dataset("loans")
    model = symmetric(GBClassifier, n_jobs=1, **how).fit(data.X, data.y)
    inner = model.nodes().drop_nulls("feature")
    questions = inner.select("tree", "depth", "feature", "threshold", "missing_left", "categories")
    assert questions.unique().height == questions.unique(["tree", "depth"]).height
    assert (
        (inner.group_by("tree", "depth").len().select(pl.col("len") == 2 ** pl.col("depth")))
        .to_numpy()
        .all()
    )
    assert inner["categories"].list.len().max() > 4
    raw = model.predict_raw(data.X)
    assert_allclose(raw, list(model.staged_predict_raw(data.X))[-1], atol=1e-12)
    assert_allclose(model.predict_contributions(data.X[:50]).sum(axis=1), raw[:50], atol=1e-9)
    assert_array_equal(
        symmetric(GBClassifier, n_jobs=2, **how).fit(data.X, data.y).predict_raw(data.X), raw
    )
    model.save(tmp_path / "m.gbb")
    assert_array_equal(load(tmp_path / "m.gbb").predict_raw(data.X), raw)


def test_the_training_scores_are_the_models():
    data = load_dataset("ames")
    model = symmetric(max_depth=7, subsample=0.7, learning_rate=0.5, warm_start=True)
    resumed = model.fit(data.X, data.y).set_params(n_estimators=16).fit(data.X, data.y)
    whole = symmetric(max_depth=7, subsample=0.7, learning_rate=0.5, n_estimators=16)
    assert_allclose(resumed.predict(data.X), whole.fit(data.X, data.y).predict(data.X), rtol=1e-9)


def test_constraints_hold():
    how = {"monotone_constraints": {1: 1}, "interaction_constraints": [[0, 3], [1, 2]]}
    model = symmetric(n_estimators=30, max_depth=6, **how).fit(X, Y)
    curves = [model.predict(np.c_[X[:, 0], np.full(len(X), x), X[:, 2:]]) for x in range(12)]
    assert (np.diff(curves, axis=0) >= -1e-12).all()
    assert np.ptp(np.mean(curves, axis=1)) > 0.1
    for tree in model.nodes().drop_nulls("feature").partition_by("tree"):
        assert set(tree["feature"].str.extract(r"(\d+)")) in (
            {"0"},
            {"0", "3"},
            {"1", "2"},
            {"1"},
            {"2"},
            {"3"},
            {"4"},
        )


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"splitter": "exact"}, "makes bins"),
        ({"min_samples_leaf": 5}, "min_samples_leaf"),
        ({"prune": "post"}, "prune"),
        ({"max_depth": 0}, "max_depth"),
    ],
)
def test_what_makes_no_sense_is_refused(how, cause):
    with pytest.raises(InputError, match=cause):
        symmetric(**how).fit(X, Y)
