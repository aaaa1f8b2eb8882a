"""A user's code, data and settings are followed or refused, never passed over."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gbbench import Booster, GBRanker, GBRegressor, InputError, Loss, RankingLoss, Round, load
from gbbench.boosters.gbtree import GBTree
from gbbench.registry import lookup, resolve

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
Y = 3 * X[:, 0] + rng.normal(size=len(X))


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_a_warm_start_learns_new_levels_and_keeps_its_old_rounds(booster, tmp_path):
    means = {"a": 0.0, "b": 5.0, "c": -20.0, "d": 20.0}
    old, new = (
        pl.DataFrame({"k": list(levels) * 50, "z": ["same"] * 200}) for levels in ("abab", "abcd")
    )
    model = GBRegressor(booster=booster, n_estimators=5, warm_start=True)
    before = model.fit(old, [means[k] for k in old["k"]]).predict(new)
    model.set_params(n_estimators=200).fit(new, y := [means[k] for k in new["k"]])
    model.save(tmp_path / "model.gbb")
    model = load(tmp_path / "model.gbb")
    assert_allclose(model.predict(new), y, atol=4 if booster == "dart" else 0.01)
    assert_allclose(list(model.staged_predict(new))[4], before)


def test_ordered_levels_are_saved_and_shown_by_name(tmp_path):
    order = ["poor", "fair", "good", "best"]
    table = pd.DataFrame({"grade": pd.Categorical(order * 30, order, ordered=True)})
    seen = table[table["grade"] != "best"]
    model = GBRegressor(monotone_constraints={"grade": 1}).fit(seen, [0, 5, 9] * 30)
    model.save(tmp_path / "model.gbb")
    assert_allclose(load(tmp_path / "model.gbb").predict(table[:4]), [0, 5, 9, 9], atol=0.01)
    assert model.nodes()["categories"][0].to_list() == ["poor"]


@pytest.mark.parametrize("training", [X, X.copy(), X.tolist()], ids=["same", "copy", "list"])
def test_early_stopping_does_not_watch_the_training_rows(training):
    valid = rng.normal(size=(100, 3))
    valid = valid, 3 * valid[:, 0] + rng.normal(size=100)
    model = GBRegressor(n_estimators=300, early_stopping_rounds=5)
    alone = model.fit(X, Y, eval_set=[valid]).n_rounds_
    assert model.fit(X, Y, eval_set=[valid, (training, Y)]).n_rounds_ == alone < 100
    assert model.best_score_ == min(model.history_["valid"]["rmse"])


def mine(value, base=Loss, method="value"):
    return type("Mine", (base,), {method: staticmethod(value)})()


def cox(y, raw):
    at_risk = (y[None] >= y[:, None]) @ np.exp(raw)
    return np.log(at_risk) - raw


COUPLED = {
    "cox": lambda extra: cox,
    "closure": lambda extra: lambda y, raw: extra * (raw - y) ** 2,
    "sliced closure": lambda extra: lambda y, raw: extra[: len(y)] * (raw - y) ** 2,
    "spread of y": lambda extra: lambda y, raw: ((raw - y) / y.std()) ** 2,
    "mean of raw": lambda extra: lambda y, raw: (raw - y) ** 2 + raw.mean() ** 2,
}


@pytest.mark.parametrize("kind", COUPLED)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(10, 300), st.sampled_from([1.0, 1e4]))
def test_a_loss_that_couples_rows_is_refused_at_any_size(kind, rows, unit):
    loss = mine(COUPLED[kind](1 + X[:rows, 1] ** 2))
    with pytest.raises(InputError, match=r"from that row alone.*rowwise = False"):
        GBRegressor(loss=loss).fit(X[:rows], unit * np.abs(Y[:rows]))


def test_the_way_that_the_refusal_names_gives_a_loss_every_row_in_order():
    extra = 1 + X[:, 1] ** 2
    loss = mine(lambda y, raw, groups: (extra * (raw - y), extra), RankingLoss, "gradient_hessian")
    model = GBRanker(loss=loss).fit(X, Y, qid=np.zeros(len(X)))
    assert np.corrcoef(model.predict(X), Y)[0, 1] > 0.9
    with pytest.raises(InputError, match="from that query alone"):
        model.fit(X, Y, qid=np.arange(len(X)) // 10)


def test_a_mistake_in_a_loss_is_not_taken_for_coupling():
    with pytest.raises(IndexError):
        GBRegressor(loss=mine(lambda y, raw: (raw[:, 0] - y) ** 2)).fit(X, Y)


class Never:
    def score(self, G, H):
        return -(G**2) / H


@pytest.mark.parametrize("parent", ["newton", "variance"])
def test_a_subclass_of_a_built_in_criterion_uses_its_own_score(parent):
    parent = lookup("criterion", parent)
    for criterion in (
        type("Own", (parent,), {"score": Never.score}),
        type("Mixed", (Never, parent), {}),
    ):
        with pytest.warns(UserWarning, match="No tree made a split"):
            GBRegressor(criterion=criterion, n_estimators=1).fit(X, Y)
    same = type("Same", (parent,), {"score": lambda self, G, H: parent.score(self, G, H)})
    found, expected = (
        GBRegressor(criterion=each, n_estimators=2, max_depth=2, reg_lambda=0).fit(X, Y).predict(X)
        for each in (same, parent)
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_a_criterions_leaves_hold_under_any_loss(loss):
    members = {"leaf_value": lambda self, G, H: np.clip(-G / H, -0.5, 0.5)}
    capped = type("Capped", (lookup("criterion", "newton"),), members)
    model = GBRegressor(loss=loss, criterion=capped, n_estimators=1, learning_rate=1).fit(X, Y)
    assert model.nodes()["value"].abs().max() == 0.5


def test_a_subclass_of_the_exact_splitter_uses_its_own_cuts():
    own = type("Own", (lookup("splitter", "exact"),), {"cuts": lambda *_: [0.25]})
    thresholds = GBRegressor(splitter=own, n_estimators=1).fit(X, Y).nodes()["threshold"]
    assert set(thresholds.drop_nulls()) == {0.25}


def test_a_value_from_a_mixin_does_not_inherit_another_formulas_gradient():
    mixin = type("Smooth", (), {"value": lambda self, y, raw: np.hypot(1, raw - y) - 1})
    mixed = type("Mixed", (mixin, lookup("loss", "squared")), {})
    found, expected = (
        GBRegressor(loss=each, n_estimators=3).fit(X, Y) for each in (mixed, "pseudo_huber")
    )
    assert_allclose(found.predict(X), expected.predict(X), atol=1e-3)


def test_a_smooth_stand_in_for_a_pinball_gradient_is_used():
    members = {
        "value": lambda self, y, raw: np.abs(raw - y),
        "gradient_hessian": lambda self, y, raw: (raw - y, 1.0),
    }
    model = GBRegressor(
        loss=type("StandIn", (Loss,), members), n_estimators=1, learning_rate=1, reg_lambda=0
    )
    assert model.fit([[0], [0], [0], [1], [1], [1]], [1, 2, 6, 100, 200, 600]).predict(
        [[0]]
    ) == pytest.approx([3])


@pytest.mark.parametrize("name", ["quantile", "huber"])
def test_a_callback_can_change_the_loss(name):
    key, first, then = ("alpha", 0.1, 0.9) if name == "quantile" else ("delta", 1e-3, 1e3)
    loss, skewed = resolve("loss", {"name": name, key: first}), np.exp(X[:, 1])
    flags = 1.0 * (X[:, :1] > 0)
    model = GBRegressor(loss=loss, callbacks=[lambda progress: setattr(loss, key, then)])
    found = model.fit(flags, skewed).predict(flags)
    assert_allclose(found, GBRegressor(loss=loss).fit(flags, skewed).predict(flags), rtol=0.02)


def halve_weights(model):
    model.weights[:] = [weight / 2 for weight in model.weights]


def halve_leaves(model):
    model.rounds[0].trees[0].values /= 2


def move_start(model):
    model.start += 1


@pytest.mark.parametrize("edit", [halve_weights, halve_leaves, move_start])
def test_a_booster_that_edits_the_model_is_told_how_to_reweight(edit):
    class Editor(Booster):
        defaults = GBTree.defaults

        def round(self, fit, index):
            if index == 2:
                edit(fit.model)
            return Round(fit.gradient_trees(index))

    with pytest.raises(InputError, match="`dropped` and `factor`"):
        GBRegressor(booster=Editor, n_estimators=4).fit(X, Y)


SEARCH = """
import numpy as np
from sklearn.model_selection import GridSearchCV
from gbbench import GBRegressor, Loss, register

@register("loss", "log_cosh")
class LogCosh(Loss):
    def value(self, y, raw):
        return np.logaddexp(raw - y, y - raw)

X = np.random.default_rng(0).normal(size=(100, 2))
grid = {"loss": ["squared", "log_cosh"]}
one, two = (
    GridSearchCV(GBRegressor(n_estimators=3), grid, cv=2, n_jobs=n).fit(X, X[:, 0]).cv_results_
    for n in (1, 2)
)
assert (one["mean_test_score"] == two["mean_test_score"]).all()
"""


def test_a_name_registered_in_a_script_reaches_scikit_learns_workers():
    done = subprocess.run([sys.executable, "-c", SEARCH], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
