"""`auto`, and the recipes that it is an example of."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gbbench import GBClassifier, GBRegressor, InputError, Loss, Member, Recipe, load, load_dataset
from gbbench.boosters import auto
from gbbench.estimators import estimator_for


def problem(kind="regression", n=300, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n))
    level = rng.integers(0, 25, n)
    X = pl.DataFrame({"a": a, "b": b, "c": np.where(c > 1, np.nan, c), "level": level.astype(str)})
    signal = 2 * a + b * c + level % 2 + rng.normal(size=n) / 3
    y = {"regression": signal, "binary": signal > 0, "targets": np.column_stack([signal, b])}
    given = {"X": X, "y": y.get(kind, np.digitize(signal, [-0.5, 1.2]))}
    given |= {"qid": np.arange(n) // 10} if kind == "ranking" else {}
    return given | {"sample_weight": rng.uniform(0.5, 2, n)}, signal


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass", "ranking", "targets"])
def test_it_is_one_model_on_any_number_of_threads(kind, tmp_path):
    (given, _), (new, signal) = problem(kind), problem(kind, seed=1)
    X, valid = new["X"], [{key: new[key] for key in new if key != "sample_weight"}]
    model = estimator_for(kind.replace("targets", "regression"), n_estimators=25, n_jobs=1)
    raw = model.set_params(booster={"name": "auto", "effort": 2}).fit(**given).predict_raw(X)
    assert np.corrcoef(model.predict(X).reshape(len(X), -1)[:, 0], signal)[0, 1] > 0.65
    assert model.feature_importances_[:2].sum() > 0.5
    assert_allclose(model.predict_contributions(X).sum(axis=-1), raw, atol=1e-9)

    # An evaluation set is scored, and teaches nothing.
    assert_array_equal(model.set_params(n_jobs=2).fit(**given, eval_set=valid).predict_raw(X), raw)
    assert [len(curve) for curve in model.history_["valid"].values()] == [model.n_rounds_]
    model.save(tmp_path / "model.gbb")
    loaded = load(tmp_path / "model.gbb")
    assert_array_equal(loaded.predict_raw(X), raw)
    assert (loaded.blend_, loaded.trials_) == (model.blend_, model.trials_)


class Halves(Recipe):
    def encoders(self, model, n_rows):
        return ["target_statistics", "crosses", "projections"]

    def blend(self, model, n_rows, trials):
        linear = {"n_estimators": 9, "leaf_model": "linear"}
        return [
            Member("one", linear, ("projections",), 0.25),
            Member("two", {"n_estimators": 5}, ("crosses",), 0.5),
            Member("three", {"n_estimators": 7}, (), 0.25),
        ]


@pytest.mark.parametrize("booster", [Halves(), "auto"])
def test_a_blend_is_the_weighted_sum_of_the_members_that_it_lists(booster):
    given, X = problem()[0], problem(seed=1)[0]["X"]
    model = GBRegressor(booster=booster).fit(**given)
    parts = [
        member["weight"] * GBRegressor(**member["parameters"]).fit(**given).predict(X)
        for member in model.blend_
    ]
    assert_allclose(model.predict(X), sum(parts), atol=1e-9)
    assert model.settings_[f"blend.{model.blend_[0]['name']}.weight"] == model.blend_[0]["weight"]


def test_trees_for_all_classes_blend_with_trees_for_one():
    class Mixed(Recipe):
        def blend(self, model, n_rows, trials):
            shared = {"multi_strategy": "multi_output_tree", "leaf_model": "linear"}
            return [
                Member(name, own | {"n_estimators": 3}, (), 0.5)
                for name, own in (("a", shared), ("b", {}))
            ]

    given = problem("multiclass")[0]
    model = GBClassifier(booster=Mixed()).fit(**given)
    parts = [GBClassifier(**member["parameters"]).fit(**given) for member in model.blend_]
    for read in (lambda m: m.predict_raw(given["X"]), lambda m: m.importance("gain")):
        assert_allclose(read(model), np.mean([*map(read, parts)], axis=0), 1e-6, 1e-9)


def test_a_noisy_target_stops_before_a_clean_one():
    given, signal = problem()
    y = np.column_stack([signal, np.random.default_rng(1).normal(size=300)])
    model = GBRegressor(booster="auto").fit(given["X"], y)
    assert model.predict(problem(seed=1)[0]["X"])[:, 1].std() < 0.25


def test_a_large_table_is_tried_on_a_sample_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(auto, "_TRIAL_ROWS", {1: 100})
    monkeypatch.setattr(auto, "_LARGE", 200)
    given = problem("multiclass")[0]
    given["y"][0] = 3  # a class that the sample may lack
    model = GBClassifier(booster="auto", n_estimators=10).fit(**given)
    assert model.held_out_["rows"] == 80  # four fifths of the sample
    assert model.score(given["X"], given["y"]) > 0.8


def test_it_beats_the_defaults_of_gbtree():
    data = load_dataset("concrete")
    held = np.random.default_rng(0).random(len(data.y)) < 0.3
    train, test = data.take(~held), data.take(held)
    auto, plain = (GBRegressor(booster=name).fit(train.X, train.y) for name in ("auto", "gbtree"))
    assert auto.score(test.X, test.y) > plain.score(test.X, test.y)


def test_copies_of_rows_do_not_make_noise_look_learnable():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 4)).repeat(4, axis=0), rng.normal(size=150).repeat(4)
    assert GBRegressor(booster="auto").fit(X, y).predict(rng.normal(size=(500, 4))).std() < 0.35


def test_constraints_hold():
    given, X = problem()[0], problem(n=40, seed=1)[0]["X"]
    rules = {"monotone_constraints": {"a": 1}, "interaction_constraints": [["a"], ["b", "c"]]}
    model = GBRegressor(booster={"name": "auto", "effort": 3}, n_estimators=15, **rules)
    model.set_params(feature_weights={"level": 0}).fit(**given)
    curves = [model.predict(X.with_columns(a=a)) for a in np.linspace(-3, 3, 25)]
    steps = np.diff(curves, axis=0)
    assert steps.min() > -1e-12
    assert steps.sum(axis=0).min() > 1
    assert np.ptp(steps, axis=1).max() < 1e-9
    assert model.feature_importances_[3] == 0


class Expectile(Loss):
    def value(self, y, raw):
        return np.where(y > raw, 0.9, 0.1) * (y - raw) ** 2


@pytest.mark.parametrize("loss", [Expectile(), {"name": "quantile", "alpha": 0.9}])
def test_it_follows_the_loss(loss):
    given, new = problem()[0], problem(seed=1)[0]
    model = GBRegressor(booster="auto", loss=loss, n_estimators=40).fit(**given)
    assert 0.62 < np.mean(model.predict(new["X"]) > new["y"]) < 0.97


def test_twenty_rows_a_rare_class_and_a_sparse_table():
    X, y = np.arange(20.0)[:, None], np.array([0] * 10 + [1] * 9 + [2])
    for table in (X, sparse.csr_array(X)):
        assert GBClassifier(booster="auto", n_estimators=30).fit(table, y).score(X, y) >= 0.85


def test_a_margin_and_class_weights_count():
    given, signal = problem()
    model = GBRegressor(booster="auto").fit(**given, base_margin=signal - 3)
    assert_allclose(model.predict(given["X"], base_margin=0), 3, atol=1e-6)
    given = problem("binary")[0]
    even, tilted = (
        GBClassifier(booster="auto", n_estimators=10, class_weight=weight).fit(**given)
        for weight in (None, {True: 20})
    )
    assert tilted.predict(given["X"]).mean() > even.predict(given["X"]).mean() + 0.05


def test_it_shows_progress(capsys):
    GBRegressor(booster={"name": "auto", "verbose": True}, n_estimators=3).fit(**problem()[0])
    assert "tried symmetric: 3 rounds" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "n", "message"),
    [
        ({"max_depth": 3}, 30, "does not use max_depth"),
        ({"warm_start": True}, 30, "no warm_start"),
        ({"booster": {"name": "auto", "effort": 4}}, 30, "effort"),
        ({}, 1, "too few"),
    ],
)
def test_what_it_cannot_do_is_refused(parameters, n, message):
    with pytest.raises(InputError, match=message):
        GBRegressor(**{"booster": "auto"} | parameters).fit(**problem(n=n)[0])


@pytest.mark.parametrize("booster", ["auto", "gbtree"])
def test_a_constant_model_warns_once_at_the_call_of_fit(booster):
    with pytest.warns(UserWarning, match="y has only one value") as caught:
        GBRegressor(booster=booster, n_estimators=2).fit(np.arange(20.0)[:, None], np.ones(20))
    assert [each.filename for each in caught] == [__file__]
