import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesRegressor

from gbbench import GBRegressor, load_dataset


@pytest.mark.parametrize("weights", [None, 1e9 ** (np.arange(400) % 2)])  # fixed point; float64
def test_every_cut_has_the_same_chance(weights):
    x = np.arange(400.0) // 40
    how = {"n_estimators": 450, "max_depth": 1, "learning_rate": 1e-6, "splitter": "random"}
    cuts = GBRegressor(**how).fit(x[:, None], x, weights).nodes()["threshold"].drop_nulls()
    values, counts = np.unique(cuts, return_counts=True)
    assert values.tolist() == (np.arange(9) + 0.5).tolist()
    assert counts.sum() == 450
    assert stats.chisquare(counts).pvalue > 0.001


def test_gaps_go_either_way_and_leaves_keep_their_rows():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((500, 2)) < 0.2, np.nan, rng.normal(size=(500, 2)))
    model = GBRegressor(splitter="random", min_samples_leaf=25).fit(X, np.nan_to_num(X[:, 0]))
    assert 0.3 < model.nodes().drop_nulls("feature")["missing_left"].mean() < 0.7
    assert model.nodes()["cover"].min() == 25


def test_a_forest_is_as_good_as_extra_trees():
    data = load_dataset("concrete")
    X, y, held = data.X.to_numpy(), data.y, np.arange(len(data.y)) % 3 == 0
    ours = GBRegressor(booster={"name": "random_forest", "bootstrap": False}, splitter="random")
    errors = [
        np.std(model.fit(X[~held], y[~held]).predict(X[held]) - y[held])
        for model in (ours, ExtraTreesRegressor(random_state=0))
    ]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_sparse_and_dense_tables_draw_the_same_cuts(policy):
    X = sparse.random_array((900, 12), density=0.1, rng=0).toarray() * (np.arange(12) % 3 > 0)
    model = GBRegressor(splitter="random", grow_policy=policy, n_estimators=3, max_depth=3)
    dense = model.fit(X, X.sum(axis=1)).predict(X)
    np.testing.assert_allclose(model.fit(sparse.csr_array(X), X.sum(axis=1)).predict(X), dense)
