import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from gbbench import GBClassifier, GBRegressor, InputError, load
from gbbench.model.file import STORED_TERM
from gbbench.trees.predict import find_leaves

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
Y = 2 * X[:, 0] + np.abs(X[:, 1]) * 3 + X[:, 2] * X[:, 0] + rng.normal(size=600) / 5
HOLED = np.where(rng.random(X.shape) < 0.1, np.nan, X * (rng.random(X.shape) < 0.7))


def linear(**changes):
    return GBRegressor(**{"leaf_model": "linear", "n_estimators": 10, "max_depth": 3} | changes)


def test_a_leaf_is_a_ridge_regression_on_its_standardised_path():
    weight = rng.uniform(0.5, 2, 600)
    model = linear(n_estimators=1, learning_rate=1, reg_lambda=1e-9, linear_lambda=5e9)
    predicted, tree = model.fit(X, Y, weight).predict(X), model.model_.rounds[0].trees[0]
    leaves, nodes = find_leaves(tree, X), model.nodes().to_dicts()
    above = {0: set()}
    for node in nodes:
        if node["left"]:
            above[node["left"]] = above[node["right"]] = above[node["node"]] | {node["feature"]}
            continue
        assert {term["feature"] for term in node["terms"]} == above[node["node"]]
        own = leaves == node["node"]
        x, w = X[own][:, [int(name[1:]) for name in above[node["node"]]]], weight[own]
        x = x / np.sqrt(np.atleast_2d(np.cov(x.T, aweights=w, ddof=0)).diagonal())
        assert_allclose(predicted[own], Ridge(5).fit(x, Y[own], w).predict(x), atol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "gaussian"])
def test_they_beat_constants_on_a_smooth_target_in_any_units(loss):
    def error(leaf_model, unit):
        model = linear(leaf_model=leaf_model, loss=loss, learning_rate=0.3, n_estimators=15)
        found = model.fit(unit * X[:450], Y[:450]).predict(unit * X[450:]).reshape(150, -1)
        return np.abs(found[:, 0] - Y[450:]).mean()

    assert error("linear", 1) < 0.95 * error("constant", 1)
    assert error("linear", 2.0**40) == pytest.approx(error("linear", 1))


def test_beyond_the_training_range_predictions_stay_level():
    model, far = linear().fit(X, Y), rng.choice([-1, 1], (50, 4))
    assert_array_equal(model.predict(10 * far), model.predict(1e30 * far))
    assert np.abs(model.predict(np.where(far > 0, np.nan, -1e30))).max() < np.abs(Y).max()


def test_sparse_rows_give_the_same_model():
    dense, packed = (linear().fit(rows, Y) for rows in (HOLED, sparse.csr_array(HOLED)))
    assert_allclose(packed.predict(sparse.csr_array(HOLED)), dense.predict(HOLED), atol=1e-9)
    assert_allclose(dense.predict(HOLED[:1]), dense.predict(HOLED)[:1])


def test_constraints_hold():
    model = linear(monotone_constraints={1: 1}, interaction_constraints=[[0, 1], [2, 3]]).fit(X, Y)
    grid = np.repeat(X[:60, None], 40, axis=1)
    grid[:, :, 1] = np.linspace(-3, 3, 40)
    assert np.diff(model.predict(grid.reshape(-1, 4)).reshape(60, 40)).min() >= -1e-12
    one, other = np.hstack([X[:, :2], X[::-1, 2:]]), np.hstack([X[::-1, :2], X[:, 2:]])
    together = model.predict(X) + model.predict(X[::-1])
    assert_allclose(together, model.predict(one) + model.predict(other), atol=1e-9)


def test_no_step_passes_max_step():
    model = GBClassifier(leaf_model="linear", n_estimators=1, learning_rate=1, max_step=1.5)
    raw = model.fit(X, Y > 2).predict_raw(3 * X)
    assert np.abs(raw - model.model_.start).max() <= 1.5 + 1e-12


@pytest.mark.parametrize(("field", "value"), [("feature", 9), ("slope", np.nan), ("low", 1e9)])
def test_a_file_with_a_damaged_term_is_refused(field, value, tmp_path):
    linear().fit(X, Y).save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        terms = np.frombuffer(good.read("terms"), STORED_TERM).copy()
        terms[field][0] = value
        for name in good.namelist():
            bad.writestr(name, terms.tobytes() if name == "terms" else good.read(name))
    with pytest.raises(InputError, match=r"invalid .*terms"):
        load(tmp_path / "bad")
