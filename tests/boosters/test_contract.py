"""What every booster, splitter and task owes its users, plug-ins included."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gbbench
from gbbench import Booster, Criterion, GBRegressor, InputError, Round, Splitter, load, register
from gbbench.estimators import estimator_for, used_parameters
from gbbench.registry import components, lookup


@register("booster", "contract_decay")
class Decay(Booster):
    power: float = 0.2
    defaults = lookup("booster", "gbtree").defaults

    def round(self, fit, index):
        return Round(fit.gradient_trees(index, 0.5 / (1 + index) ** self.power))


@register("splitter", "contract_every_ninth")
def every_ninth(values, weights, max_bin):
    return values[::9]


@register("splitter", "contract_all_midpoints")
class AllMidpoints(Splitter):
    def thresholds(self, x, gradient, hessian, rng):
        values = np.unique(x)
        return (values[1:] + values[:-1]) / 2


@register("criterion", "contract_ridge")
class Ridge(Criterion):
    strength: float = 5.0

    def score(self, G, H):
        return G**2 / (H + self.strength) / 2

    def leaf_value(self, G, H):
        return -G / (H + self.strength)


TASKS = ("regression", "binary", "multiclass", "ranking")
OURS = {
    kind: [
        name
        for name, found in components(kind).items()
        if found.__module__.startswith(("gbbench.", __name__))
        and not issubclass(found, gbbench.Recipe)  # which sets its own trees: see test_auto.py
    ]
    for kind in ("booster", "splitter")
}


def problem(task, n=360):
    rng = np.random.default_rng(0)
    a, b, kind = rng.normal(size=n), rng.normal(size=n), rng.choice(list("pqr"), n)
    y = 2 * a + (kind == "q") + rng.normal(size=n) / 3
    X = pl.DataFrame({"a": a, "b": np.where(b > 1, np.nan, b), "kind": kind})
    extra = {"sample_weight": rng.uniform(0.5, 2, n)}
    if task == "ranking":
        return X, np.digitize(y, [-1, 1, 2]), {"qid": rng.integers(0, 20, n), **extra}
    labels = {"binary": ["no", "yes", "yes"], "multiclass": ["low", "mid", "top"]}.get(task)
    return X, y if labels is None else np.array(labels)[np.digitize(y, [-0.5, 1.2])], extra


@pytest.mark.parametrize(
    ("booster", "splitter", "task"), list(itertools.product(*OURS.values(), TASKS))
)
def test_contract(booster, splitter, task, tmp_path):
    X, y, extra = problem(task)
    model = estimator_for(task, booster=booster, splitter=splitter)
    if task not in lookup("booster", booster).tasks or "splitter" not in used_parameters(booster):
        with pytest.raises(InputError, match=f"booster {booster} (is for|does not use splitter)"):
            model.fit(X, y, **extra)
        if splitter != "hist" or task not in lookup("booster", booster).tasks:
            return
    grows_trees = "splitter" in used_parameters(booster)
    shape = {"max_depth": 2, "subsample": 0.9} if grows_trees else {"splitter": None}
    model.set_params(n_estimators=8, **shape)
    valid = (X[::2], y[::2], *([extra["qid"][::2]] if task == "ranking" else []))
    raw = model.fit(X, y, eval_set=[valid], **extra).predict_raw(X)

    if task in ("binary", "multiclass"):
        assert model.score(X, y) > 0.7
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    else:
        assert np.corrcoef(raw, y)[0, 1] > 0.75
    assert model.feature_importances_.argmax() == 0
    stages = list(model.staged_predict_raw(X))
    assert [len(curve) for curve in model.history_["valid"].values()] == [len(stages)]
    assert_allclose(stages[-1], raw, atol=1e-10)
    if model.model_.combine != "median":
        assert_allclose(model.predict_contributions(X).sum(axis=-1), raw, atol=1e-9)

    model.set_params(n_estimators=4).fit(X, y, **extra).save(tmp_path / "model.gbb")
    resumed = load(tmp_path / "model.gbb")
    assert_allclose(resumed.predict_raw(X), stages[3], atol=1e-10)
    assert_array_equal(resumed.predict(X), model.predict(X))
    resumed.set_params(warm_start=True, n_estimators=8).fit(X, y, **extra)
    assert_allclose(resumed.predict_raw(X), raw, rtol=0, atol=0 if booster == "gbtree" else 1e-9)

    data = gbbench.Dataset(X, y, task, groups=extra.get("qid")).take(slice(50))
    config = {
        "name": "contract",
        "model": {
            "booster": booster,
            "n_estimators": 2,
            **({"splitter": splitter, "max_depth": 1} if grows_trees else {}),
        },
        "space": {"gamma" if grows_trees else "reg_lambda": [0, 1]},
    }
    search = {"sampler": "grid", "trials": 2, "folds": 2}
    trials = gbbench.sweep(
        config | search, data=data, out=None, workers=1, track=False, progress=False
    ).trials
    assert trials["state"].to_list() == ["COMPLETE"] * 2


@pytest.mark.parametrize("booster", ["gbtree", "random_forest"])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_a_numpy_splitter_that_tries_every_midpoint_is_exact(booster, task):
    X, y, extra = problem(task)
    plain, exact = (
        estimator_for(task, booster=booster, splitter=name, n_estimators=3, max_depth=3)
        .fit(X, y, **extra)
        .predict_raw(X.with_columns(pl.col("a") + 0.01))
        for name in ("contract_all_midpoints", "exact")
    )
    assert_allclose(plain, exact, atol=1e-9)


@pytest.mark.parametrize("splitter", ["hist", "exact", "contract_all_midpoints"])
def test_a_plug_in_criterion_can_rebuild_the_built_in_one(splitter):
    X, y, extra = problem("regression")
    ours, built_in = (
        GBRegressor(n_estimators=4, max_depth=3, splitter=splitter, **how)
        .fit(X, y, **extra)
        .predict(X)
        for how in ({"criterion": "contract_ridge"}, {"reg_lambda": 5})
    )
    assert_allclose(ours, built_in, atol=1e-9)


@pytest.mark.parametrize("score", [lambda self, G, H: G * np.nan, lambda self, G, H: 1.0])
def test_a_criterion_with_no_usable_score_is_named(score):
    with pytest.raises(InputError, match="Mine must give one finite score"):
        GBRegressor(criterion=type("Mine", (Criterion,), {"score": score})).fit(
            *problem("regression")[:2]
        )


def test_an_error_in_a_plug_in_criterion_reaches_the_caller():
    class Broken(Criterion):
        def score(self, G, H):
            raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        GBRegressor(criterion=Broken()).fit(*problem("regression")[:2])
