"""`train` against a constant, and its folds."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from gbbench import GBClassifier, GBRegressor, load
from gbbench.data.dataset import Dataset
from gbbench.data.loading import DataSpec
from gbbench.data.splits import folds
from gbbench.studies.models import fitted
from gbbench.studies.progress import Meter
from gbbench.studies.train import train
from gbbench.studies.validation import splits_of, validate, with_stopping

pytestmark = pytest.mark.filterwarnings("ignore:.*constant")


def table(rows, signal, seed, classes=True):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    y = signal * X[:, 0] + rng.logistic(size=rows)
    return pl.DataFrame(X).with_columns(target=(y > 0).astype(int) if classes else y)


def trained(folder, rows, settings=None, **options):
    rows.write_parquet(folder / "t.parquet")
    settings = {"booster": "gbtree"} if settings is None else settings
    return train(DataSpec.of(folder / "t.parquet"), folder / "m.gbb", settings, **options)


@settings(derandomize=True, deadline=None, max_examples=3)
@given(st.integers(400, 990), st.integers(0, 99))
def test_weak_signals_are_on_average_not_overfitted(tmp_path_factory, rows, seed):
    ratios = []
    for number, signal in enumerate([0, 0.2, 0.4], 3 * seed):
        old, new = table(rows, signal, number), table(5000, signal, number + 1000)
        result = trained(tmp_path_factory.mktemp("weak"), old)
        assert result.scores["log_loss"] <= result.constant_scores["log_loss"]
        constant = log_loss(new["target"], np.full(len(new), old["target"].mean()))
        ratios.append(log_loss(new["target"], result.model.predict_proba(new)) / constant)
    assert np.mean(ratios) < 1.01


def test_a_narrow_win_on_a_small_table_is_put_down_to_chance():
    found = [
        validate(splits, with_stopping({}, splits))
        for rows in (table(60, 0, seed) for seed in range(8))
        for splits in [splits_of(Dataset(rows[:, :5], rows["target"], "binary"), {}, None)]
    ]
    odds = np.exp([60 * (f.constant_scores["log_loss"] - f.scores["log_loss"]) for f in found])
    assert ((odds > 1) & (odds < 20)).any()
    assert [f.beats_constant for f in found] == (odds > 20).tolist()


@pytest.mark.parametrize(
    ("asked", "best"), [({}, np.mean), ({"loss": "absolute", "eval_metric": "r2"}, np.median)]
)
def test_a_model_that_only_misleads_gives_way_to_the_constant(tmp_path, capsys, asked, best):
    rows, opposite = table(101, 3, 0, classes=False), table(50, -3, 1, classes=False)
    opposite.write_parquet(valid := tmp_path / "valid.parquet")
    with pytest.warns(UserWarning, match="beat a constant"):
        result = trained(tmp_path, rows, asked, valid=DataSpec.of(valid))
    constant, y = best(rows["target"].to_numpy()), opposite["target"].to_numpy()
    assert_allclose(load(tmp_path / "m.gbb").predict(opposite), constant)
    error = np.mean((y - constant) ** 2)
    metric, score = ("r2", 1 - error / y.var()) if asked else ("rmse", error**0.5)
    assert result.scores == result.constant_scores == {metric: pytest.approx(score)}
    assert f"a constant scores {metric} {score:.5g}" in capsys.readouterr().out


def test_rounds_that_were_asked_for_are_kept_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="does not beat a constant"):
        result = trained(tmp_path, table(2000, 0, 0), {"n_estimators": 30, "learning_rate": 1})
    assert result.model.n_rounds_ == 30


def test_a_small_table_stops_at_the_best_of_its_folds_mean_curve(tmp_path):
    rows, asked = table(200, 3, 0, classes=False), {"learning_rate": 0.02, "max_depth": 2}
    result = trained(tmp_path, rows, asked)
    X, y = rows.drop("target").to_numpy(), rows["target"].to_numpy()
    curves = []
    for held in folds(y, False, None, 5, 0):
        model = GBRegressor(n_estimators=len(result.history["rmse"]), **asked)
        stages = np.array(list(model.fit(X[~held], y[~held]).staged_predict(X[held])))
        curves.append(np.mean((stages - y[held]) ** 2, axis=1) ** 0.5)
    curve = np.mean(curves, axis=0)
    assert_allclose(result.history["rmse"], curve, rtol=1e-6)
    assert 60 < result.model.n_rounds_ == curve.argmin() + 1 <= len(curve) - 50
    assert result.rows == 200


@pytest.mark.parametrize("booster", ["adaboost", "dart", "gblinear", "random_forest"])
def test_the_constant_is_scored_by_each_boosters_metric(tmp_path, booster):
    result = trained(tmp_path, table(50, 3, 0), {"booster": booster, "n_estimators": 2})
    assert result.constant_scores.keys() == result.scores.keys() != set()


def test_by_default_a_large_table_is_fitted_once_by_auto(tmp_path, capsys, monkeypatch):
    bars, rows = [], table(5001, 1, 0)[:, [0, 5]]
    monkeypatch.setattr(Meter, "move_to", lambda _, *state: bars.append(state[:3]))
    result, said = trained(tmp_path, rows, {}), capsys.readouterr().out
    direct = GBClassifier(booster="auto").fit(rows.drop("target"), rows["target"])
    assert_allclose(load(tmp_path / "m.gbb").predict_proba(rows), direct.predict_proba(rows))
    assert result.rows == 5001
    assert 0.55 < result.scores["log_loss"] < result.constant_scores["log_loss"] - 0.05
    assert all(f"{member['name']}, of weight" in said for member in direct.blend_)
    for stage in ("trying", "fitting"):
        steps = [(done, total) for title, done, total in bars if stage in title]
        assert 0 < steps[0][0] < steps[0][1]
        assert steps == sorted(steps)
        assert steps[-1][0] == steps[-1][1]


@pytest.mark.parametrize(
    ("rows", "settings", "options", "reason"),
    [
        (table(30, 3, 0), {"max_depth": 1}, {}, "max_depth is set"),
        (table(30, 3, 0), {"booster.order": 1}, {}, "booster.order is set"),
        (table(30, 3, 0), {"n_estimators": 2}, {}, "n_estimators is set"),
        (table(30, 3, 0), {"loss": "ordinal"}, {}, "the loss changes"),
        (table(30, 3, 0), {}, {"stream": True}, "the table is streamed"),
        (table(19, 3, 0), {}, {}, "the rows are too few"),
    ],
)
def test_gbtree_takes_what_auto_does_not(tmp_path, capsys, rows, settings, options, reason):
    assert trained(tmp_path, rows, settings, holdout=0, **options).model.booster != "auto"
    assert f"Booster: gbtree, as {reason}" in capsys.readouterr().out


def test_groups_stay_whole_in_autos_trials():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 8
    X, y = rng.normal(size=(50, 3))[groups] + rng.normal(size=(400, 3)) / 50, rng.normal(size=50)
    data = Dataset(X, y[groups], "regression", groups=groups)
    held = fitted(GBRegressor(booster="auto", n_estimators=20), data).held_out_
    assert held["scores"]["rmse"] > 0.8 * held["constant_scores"]["rmse"]


def test_a_rare_class_reaches_every_fold(tmp_path):
    rows = table(60, 0, 0).with_columns(target=pl.int_range(60) < 3)
    assert trained(tmp_path, rows, {"eval_metric": "auc", "booster": "gbtree"}).constant_scores == {
        "auc": 0.5
    }


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2), st.booleans())
def test_folds_share_no_row_or_group_and_every_class_trains(rows, is_grouped):
    y, groups = np.array(rows).T
    masks = folds(y, True, groups if is_grouped else None, 5, 0)
    for held in masks:
        assert set(y[~held]) == set(y)
        assert not (is_grouped and set(groups[held]) & set(groups[~held]))
    times = sum(masks, np.zeros(len(y), int))
    assert times.max() <= 1
    assert is_grouped or (times == (np.bincount(y)[y] > 1)).all()
