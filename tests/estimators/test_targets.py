"""Several targets, several labels and soft labels."""

import numpy as np
import pytest

from gbbench import GBClassifier, GBRegressor, Loss, load
from gbbench.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = (X + 0.3 * RNG.normal(size=X.shape)) * [1e-6, 1, 1e6]
PLAIN = {"n_estimators": 6, "reg_lambda": 1.0, "min_child_weight": 0.0}


@pytest.mark.parametrize(
    "settings",
    [
        {"subsample": 0.7},
        {"loss": "absolute"},
        {"booster": {"name": "dart", "rate_drop": 0.5}},
        {"booster": "gblinear"},
        {"booster": "random_forest", "max_depth": 4},
    ],
)
def test_each_target_gets_its_own_model(settings, tmp_path):
    holed = np.where(X > 2, np.nan, X)
    half = GBRegressor(n_estimators=3, warm_start=True, **settings).fit(holed, Y)
    half.save(tmp_path / "m.gbb")
    model = load(tmp_path / "m.gbb").set_params(n_estimators=6).fit(holed, Y)
    alone = [GBRegressor(n_estimators=6, **settings).fit(holed, y).predict(holed) for y in Y.T]
    np.testing.assert_allclose(model.predict(holed), np.transpose(alone), rtol=1e-7)
    np.testing.assert_allclose(model.predict_contributions(holed).sum(axis=2), model.predict(holed))


@pytest.mark.parametrize("width", [2, 3])
def test_each_label_gets_its_own_model(width, tmp_path):
    labels = Y[:, :width] > 0
    GBClassifier(n_estimators=6).fit(X, labels, eval_set=[(X, labels)]).save(tmp_path / "m.gbb")
    model = load(tmp_path / "m.gbb")
    alone = [GBClassifier(n_estimators=6).fit(X, y, eval_set=[(X, y)]) for y in labels.T]
    np.testing.assert_allclose(model.predict_proba(X).T, [m.predict_proba(X)[:, 1] for m in alone])
    np.testing.assert_array_equal(model.predict(X).T, [m.predict(X) for m in alone], strict=True)
    assert model.decision_function(X).shape == labels.shape
    assert model.best_score_ == pytest.approx(np.mean([m.best_score_ for m in alone]))


def test_each_target_stops_at_its_own_best_round():
    y = np.column_stack([X[:, 0], 1e6 * np.random.default_rng(1).normal(size=400)])
    settings = {"early_stopping_rounds": 5, "max_depth": 2}
    model, alone = (
        GBRegressor(**settings).fit(X, y),
        [GBRegressor(**settings).fit(X, t) for t in y.T],
    )
    np.testing.assert_allclose(model.predict(X).T, [each.predict(X) for each in alone])
    assert model.n_rounds_ == alone[0].n_rounds_ > alone[1].n_rounds_


def test_a_loss_with_several_outputs_gets_all_the_targets():
    class Joint(Loss):
        n_outputs = 3

        def value(self, y, raw):
            return ((raw - y) ** 2).sum(axis=1)

    joint, each = (
        GBRegressor(loss=loss, n_estimators=6).fit(X, Y * [1e6, 1, 1e-3]) for loss in (Joint, None)
    )
    np.testing.assert_allclose(joint.predict(X), each.predict(X), rtol=1e-6)


@pytest.mark.parametrize(("loss", "n_classes"), [("logistic", 2), ("softmax", 3)])
def test_soft_labels_are_weighted_rows_of_each_class(loss, n_classes, tmp_path):
    shares = np.exp(X[:, :n_classes]) / np.exp(X[:, :n_classes]).sum(axis=1, keepdims=True)
    y, rounded = shares[:, 1] if n_classes == 2 else shares, X.round(1)
    GBRegressor(loss=loss, **PLAIN).fit(rounded, y, eval_set=[(rounded, y)]).save(
        tmp_path / "m.gbb"
    )
    soft = load(tmp_path / "m.gbb")
    rows = np.tile(rounded, (n_classes, 1)), np.arange(n_classes).repeat(400), shares.T.ravel()
    expected = GBClassifier(**PLAIN).fit(*rows).predict_proba(rounded)
    np.testing.assert_allclose(
        soft.predict(rounded), expected[:, 1] if n_classes == 2 else expected
    )
    assert soft.best_score_ == pytest.approx(-(shares * np.log(expected)).sum(axis=1).mean())


@pytest.mark.parametrize(
    ("model", "y", "words"),
    [
        (GBRegressor(loss="logistic"), X[:, 0], "0 ≤ y ≤ 1"),
        (GBRegressor(loss="softmax"), np.abs(X), "sum to 1"),
        (GBRegressor(loss="softmax"), X[:, 0] > 0, "a column of y for each class"),
        (GBRegressor(loss="gaussian"), Y, "takes one target here, since it has several outputs"),
        (GBRegressor(loss="ordinal"), Y > 0, "takes one target here, since it learns"),
        (GBRegressor(booster="adaboost"), Y, "takes one target"),
        (GBClassifier(booster="adaboost"), Y > 0, "takes one target"),
        (GBClassifier(), np.abs(X).round(), "0 or 1, not 2"),
        (GBClassifier(loss="softmax"), Y > 0, "takes one target"),
        (GBClassifier(class_weight="balanced"), Y > 0, "one label a row"),
    ],
)
def test_what_makes_no_sense_is_refused(model, y, words):
    with pytest.raises(InputError, match=words):
        model.fit(X, y)
