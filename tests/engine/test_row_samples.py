import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gbbench import (
    Booster,
    GBRanker,
    GBRegressor,
    InputError,
    Round,
    RowSampler,
    load,
)
from gbbench.boosters.gbtree import GBTree
from gbbench.estimators import estimator_for
from gbbench.registry import resolve

rng = np.random.default_rng(0)
X = rng.integers(12, size=(400, 3)).astype(float)
Y = np.exp(X[:, 0] / 6 + rng.normal(size=400) / 3)
WEIGHTS = rng.uniform(0.2, 3, 400) * (rng.random(400) < 0.8)
PLAIN = {"n_estimators": 3, "max_depth": 2, "reg_lambda": 1, "min_child_weight": 0, "max_step": 0}


def sampler(weights):
    return type("Mine", (RowSampler,), {"weights": staticmethod(weights)})()


class FromOne(Booster):
    defaults = GBTree.defaults
    weight = None

    def start(self, fit):
        return np.ones(fit.model.n_outputs)

    def round(self, fit, index):
        return Round(fit.gradient_trees(index, weight=self.weight))


@pytest.mark.parametrize(
    ("loss", "leaf_model"),
    [(loss, "constant") for loss in ("squared", "poisson", "absolute", "huber", "softmax")]
    + [("squared", "linear")],
)
def test_a_samplers_weights_and_a_boosters_count_as_sample_weights(loss, leaf_model):
    task, y = ("multiclass", Y.clip(1, 3).round()) if loss == "softmax" else ("regression", Y)
    given = {"booster": FromOne(), "loss": loss, "leaf_model": leaf_model, **PLAIN}
    if loss in ("absolute", "huber"):
        given["n_estimators"] = 1  # later ones are tilted by all rows
        given["booster"].derivative_order = lambda: 1
    kept, booster = WEIGHTS > 0, given["booster"]
    model = estimator_for(task, **given)
    expected = model.fit(X[kept], y[kept], WEIGHTS[kept]).predict_raw(X)
    model.set_params(row_sampler=sampler(lambda *_: WEIGHTS))
    assert_allclose(model.fit(X, y).predict_raw(X), expected, atol=1e-7)
    booster.weight = WEIGHTS
    assert_allclose(
        model.set_params(row_sampler=None).fit(X, y).predict_raw(X), expected, atol=1e-7
    )


@pytest.mark.parametrize("name", ["goss", "mvs"])
@pytest.mark.parametrize("gradient", [rng.standard_t(2, 20_000), np.ones(20_000), np.zeros(20_000)])
def test_a_sample_has_its_share_and_stands_for_all_rows(name, gradient):
    hessian, part = np.ones(len(gradient)), resolve("row_sampler", name)
    weights = part.weights(gradient, hessian, 0.3, np.random.default_rng(1))
    assert (weights > 0).mean() == pytest.approx(0.3, abs=0.01)
    assert weights.mean() == pytest.approx(1, abs=0.05)
    assert (weights[np.abs(gradient) > 10] == 1).all()
    assert (part.weights(gradient, hessian, 1.0, np.random.default_rng(1)) == 1).all()


def test_goss_alone_samples():
    found = GBRegressor(row_sampler="goss", **PLAIN).fit(X, Y).predict(X)
    assert_array_equal(
        found, GBRegressor(row_sampler="goss", subsample=0.3, **PLAIN).fit(X, Y).predict(X)
    )


def test_queries_stay_whole():
    qid, grades = rng.integers(10, size=400), Y.clip(0, 3).round()
    odd = sampler(lambda gradient, *_: np.arange(10) % 2)
    model, kept = GBRanker(**PLAIN), qid % 2 == 1
    expected = model.fit(X[kept], grades[kept], qid=qid[kept]).predict(X)
    assert_allclose(model.set_params(row_sampler=odd).fit(X, grades, qid=qid).predict(X), expected)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ones(3), "one weight a row"),
        (None, "one weight a row"),
        (-np.ones(400), "not negative"),
        (np.full(400, np.nan), "finite"),
        (np.zeros(400), "above 0"),
    ],
)
def test_bad_weights_name_their_sampler(weights, cause):
    with pytest.raises(InputError, match=f"Mine must give.*{cause}"):
        GBRegressor(row_sampler=sampler(lambda *_: weights)).fit(X, Y)


def test_a_booster_sees_the_weighted_gradients():
    class Looking(FromOne):
        def round(self, fit, index):
            assert_allclose(fit.gradients(), [(1 + WEIGHTS) * (fit.raw - Y), [1 + WEIGHTS]])
            return super().round(fit, index)

    GBRegressor(booster=Looking(), **PLAIN).fit(X, Y, 1 + WEIGHTS)


def test_each_earlier_round_can_have_its_own_factor(tmp_path):
    class Fading(FromOne):
        def round(self, fit, index):
            earlier = np.arange(index)
            return Round(fit.gradient_trees(index), dropped=earlier, factor=1 / (2 + earlier))

    model = GBRegressor(booster=Fading(), **PLAIN).fit(X, Y)
    model.save(tmp_path / "model.gbb")
    assert_allclose(load(tmp_path / "model.gbb").model_.weights, [1 / 4, 1 / 3, 1])
    assert_allclose(list(model.staged_predict(X))[-1], model.predict(X))
