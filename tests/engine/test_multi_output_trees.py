import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from gbbench import GBClassifier, GBRegressor, InputError

rng = np.random.default_rng(0)
X = rng.integers(30, size=(900, 4)).astype(float)
SHARED = {"multi_strategy": "multi_output_tree"}


def targets(n):
    return np.sin(X / 9) @ rng.normal(size=(4, n)) + rng.normal(size=(900, n)) / 9


@pytest.mark.parametrize("splitter", ["hist", "exact"])
@pytest.mark.parametrize("n", [2, 5])
def test_few_targets_get_carts_tree(n, splitter):
    Y, plain = targets(n), {"reg_lambda": 0, "min_child_weight": 0, "learning_rate": 1}
    model = GBRegressor(n_estimators=1, max_depth=3, splitter=splitter, **plain, **SHARED)
    expected = DecisionTreeRegressor(max_depth=3).fit(X, Y).predict(X)
    assert_allclose(model.fit(X, Y).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["targets", "absolute", "labels", "classes", "quantiles"])
def test_a_sketch_learns_about_as_well_as_a_tree_an_output(kind):
    Y, levels = targets(12), {"name": "quantile", "alpha": np.linspace(0.2, 0.8, 7).tolist()}
    estimator, y, loss = {
        "targets": (GBRegressor, Y, None),
        "absolute": (GBRegressor, Y, "absolute"),
        "labels": (GBClassifier, Y > 0, None),
        "classes": (
            GBClassifier,
            np.digitize(Y[:, 0], np.quantile(Y[:, 0], levels["alpha"])),
            None,
        ),
        "quantiles": (GBRegressor, Y[:, 0], levels),
    }[kind]
    apart, shared = (
        estimator(
            loss=loss,
            n_estimators=n,
            learning_rate=0.3,
            max_depth=4,
            early_stopping_rounds=9,
            **how,
        ).fit(X[:600], y[:600], eval_set=[(X[600:], y[600:])])
        for n, how in ((20, {}), (50, SHARED))
    )
    assert {len(round_.trees) for round_ in shared.model_.rounds} == {1}
    assert shared.best_score_ < 1.1 * apart.best_score_


def test_every_target_is_monotone():
    model = GBRegressor(n_estimators=20, monotone_constraints={0: 1}, **SHARED).fit(X, targets(7))
    line = np.tile(X[0], (30, 1))
    line[:, 0] = np.arange(30)
    assert np.diff(model.predict(line), axis=0).min() >= -1e-12


def test_a_scale_cannot_share_its_locations_tree():
    with pytest.raises(InputError, match="cannot share"):
        GBRegressor(loss="gaussian", **SHARED).fit(X, targets(1)[:, 0])


@pytest.mark.parametrize("order", [1, -1])
def test_a_warm_start_keeps_its_strategy(order):
    first, then = ["multi_output_tree", "one_output_per_tree"][::order]
    model = GBRegressor(n_estimators=2, multi_strategy=first, warm_start=True).fit(
        X, Y := targets(2)
    )
    with pytest.raises(InputError, match="cannot change multi_strategy"):
        model.set_params(n_estimators=4, multi_strategy=then).fit(X, Y)
