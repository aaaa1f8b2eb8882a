"""Losses through the estimators: users' copies, small cases with known answers, and LightGBM."""

import lightgbm
import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from sklearn.ensemble import GradientBoostingClassifier

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, Loss
from gbbench.data.generators import Ranking
from gbbench.estimators import estimator_for
from gbbench.registry import resolve

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 4))
SIGNAL = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
NOISY = SIGNAL + rng.standard_t(4, len(X))
COUNTS = 1.0 * rng.poisson(np.exp(SIGNAL / 2))
AMOUNTS = rng.gamma(2, np.exp(SIGNAL / 2))
TRAIN, TEST = slice(2001), slice(2001, None)
STUMP = {
    "n_estimators": 1,
    "max_depth": 1,
    "learning_rate": 1,
    "reg_lambda": 0,
    "min_child_weight": 0,
}

# name -> target, value, derivatives, other class attributes
COPIES = {
    "squared": (NOISY, lambda y, raw: (y - raw) ** 2 / 2, lambda y, raw: (raw - y, 1.0), {}),
    "absolute": (
        NOISY.round(1),
        lambda y, raw: np.abs(y - raw),
        lambda y, raw: (np.sign(raw - y), np.zeros_like(y)),
        {},
    ),
    "logistic": (
        1 * (NOISY > 1),
        lambda y, raw: np.logaddexp(0, raw) - y * raw,
        lambda y, raw: (expit(raw) - y, expit(raw) * expit(-raw)),
        {"task": "binary"},
    ),
    "poisson": (
        COUNTS,
        lambda y, raw: np.exp(raw) - y * raw,
        lambda y, raw: (np.exp(raw) - y, np.exp(raw)),
        {"inverse_link": staticmethod(np.exp)},
    ),
    "softmax": (
        np.digitize(NOISY, [-1, 1]),
        lambda y, raw: logsumexp(raw, axis=1) - raw[np.arange(len(y)), y],
        lambda y, raw: ((p := softmax(raw, axis=1)) - np.eye(3)[y], p * (1 - p)),
        {"task": "multiclass"},
    ),
}
both_forms = pytest.mark.parametrize("derivatives", [False, True], ids=["value", "derivatives"])


def mine(value, derivatives=None, **facts):
    if derivatives:
        facts["gradient_hessian"] = staticmethod(derivatives)
    return type("Mine", (Loss,), {"value": staticmethod(value), **facts})()


def copy_of(name, with_derivatives):
    _, value, derivatives, facts = COPIES[name]
    return mine(value, derivatives if with_derivatives else None, **facts)


def response(model, X):
    return model.predict_proba(X) if isinstance(model, GBClassifier) else model.predict(X)


def fitted(loss, x, y, weight=None, **settings):
    X, loss = np.array(x, dtype=float)[:, None], resolve("loss", loss)
    model = estimator_for(loss.task, loss=loss, **STUMP | settings)
    return response(model.fit(X, np.array(y), sample_weight=weight), X)


@both_forms
@pytest.mark.parametrize("weight", [None, rng.uniform(0.2, 3, 2001)], ids=["even", "weighted"])
@pytest.mark.parametrize(
    "booster", ["gbtree", {"name": "dart", "rate_drop": 0.3}, "gblinear"], ids=str
)
@pytest.mark.parametrize("name", COPIES)
def test_a_users_copy_predicts_as_the_built_in(name, booster, weight, derivatives):
    copy, y = copy_of(name, derivatives), COPIES[name][0]
    depth = {} if booster == "gblinear" else {"max_depth": 3}
    found, expected = (
        response(
            estimator_for(copy.task, loss=loss, booster=booster, n_estimators=12, **depth).fit(
                X[TRAIN], y[TRAIN], sample_weight=weight
            ),
            X[TRAIN],
        )
        for loss in (copy, name)
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * expected.std())


@both_forms
def test_a_users_loss_gets_a_start_value_a_link_weights_and_leaves(derivatives):
    squared, logistic, absolute = (
        copy_of(n, derivatives) for n in ("squared", "logistic", "absolute")
    )
    found = fitted(squared, [1, 2, 3, 4], [100, 100, 110, 110], learning_rate=0.1)
    assert found == pytest.approx([104.5, 104.5, 105.5, 105.5])
    found = fitted(logistic, [1, 2, 3, 4], [0, 0, 1, 1])[:, 1]
    assert found == pytest.approx([0.1192, 0.1192, 0.8808, 0.8808], abs=1e-4)
    found = fitted(squared, [0, 0, 1, 1], [0, 10, 20, 30], [3, 1, 1, 3])
    assert found == pytest.approx([2.5, 2.5, 27.5, 27.5])
    found = fitted(absolute, [0, 0, 0, 1, 1, 1], [1, 2, 9, 100, 200, 900])
    assert found == pytest.approx([2, 2, 2, 200, 200, 200])


def test_a_nan_gradient_names_the_loss_and_the_round():
    loss = mine(COPIES["squared"][1], lambda y, raw: (np.where(raw > 9, np.nan, raw - y), 1.0))
    with pytest.raises(InputError, match="Mine gave a gradient of nan in round 3, at y=10"):
        fitted(loss, [1, 2, 3, 4], [0, 0, 10, 10], learning_rate=0.5, n_estimators=9)


@pytest.mark.parametrize("rate", [0.1, 1])
@pytest.mark.parametrize(
    "loss", ["pseudo_huber", mine(lambda y, raw: np.sqrt(1 + (raw - y) ** 2) - 1)]
)
def test_an_overshooting_newton_step_does_not_diverge(loss, rate):
    found = fitted(loss, [1, 2, 3, 4], [100, 100, 110, 110], n_estimators=100, learning_rate=rate)
    assert found == pytest.approx([100, 100, 110, 110], abs=0.1)


@pytest.mark.parametrize(
    "loss", ["squared", "absolute", "quantile", "huber", "pseudo_huber", copy_of("squared", False)]
)
def test_small_values(loss):
    y = np.array([0, 0, 10, 10]) * 1e-9
    assert fitted(loss, [1, 2, 3, 4], y) * 1e9 == pytest.approx([0, 0, 10, 10], abs=1e-6)


@pytest.mark.parametrize("loss", ["absolute", "huber", copy_of("absolute", True)])
def test_refitted_leaves_stay_monotone(loss):
    found = fitted(loss, range(6), [3, 8, 2, 2, 7, 6], max_depth=2, monotone_constraints=[1])
    assert (np.diff(found) >= 0).all()
    assert found[-1] > found[0]


@pytest.mark.parametrize(
    "loss",
    [
        mine(lambda y, raw: np.logaddexp(raw - y, y - raw)),
        mine(lambda y, raw: np.log1p(((raw - y) / 5e4) ** 2)),
        mine(lambda y, raw: ((raw - y) / 5e4) ** 2),
        "huber",
        "pseudo_huber",
    ],
    ids=["log_cosh", "cauchy", "scaled_squared", "huber", "pseudo_huber"],
)
def test_house_prices_need_no_flag(loss):
    errors = [
        np.abs(
            model.fit(X[TRAIN], 3e5 + 5e4 * NOISY[TRAIN]).predict(X[TEST]) - 3e5 - 5e4 * NOISY[TEST]
        ).mean()
        for model in (
            GBRegressor(loss=each, max_depth=3, n_estimators=60) for each in (loss, "squared")
        )
    ]
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e5])
def test_a_gaussian_learns_the_mean_and_the_scale_in_any_units(unit):
    sigma = np.where(X[:, 1] > 0, 2.0, 0.5)
    y = unit * (X[:, 0] + sigma * np.random.default_rng(1).normal(size=len(X)))
    mean, scale = GBRegressor(loss="gaussian", max_depth=2).fit(X, y).predict(X).T / unit
    assert np.abs(mean - X[:, 0]).mean() < 0.15
    assert np.abs(scale / sigma - 1).mean() < 0.1


@pytest.mark.parametrize("loss", ["gaussian", "tweedie", "gamma", "huber", "quantile"])
def test_a_target_that_can_be_fitted_exactly(loss):
    for y in ([3, 3, 3, 3], [1, 1, 3, 3]):
        found = fitted(loss, [1, 2, 3, 4], y, n_estimators=30)
        assert found.reshape(4, -1)[:, 0] == pytest.approx(y)


def test_a_bounded_loss_does_not_start_at_infinity():
    y, loss = 1 * (SIGNAL > 1), mine(lambda y, raw: expit((1 - 2 * y) * raw), task="binary")
    assert GBClassifier(loss=loss, n_estimators=20).fit(X, y).score(X, y) > 0.9


def test_exponential_matches_scikit_learn():
    y, shared = COPIES["logistic"][0], {"loss": "exponential", "n_estimators": 10, "max_depth": 3}
    first_order = {"booster": {"name": "gbtree", "order": 1}, "splitter": "exact", "reg_lambda": 0}
    ours, theirs = GBClassifier(**shared, **first_order), GradientBoostingClassifier(**shared)
    found, expected = (model.fit(X, y).predict_proba(X) for model in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_focal_is_logistic_at_gamma_zero_and_learns_rare_positives_above():
    y, auc = 1 * (0.7 * SIGNAL + 0.3 * NOISY > 2.5), resolve("metric", "auc")
    logistic, unfocused, focused = (
        GBClassifier(loss=loss, max_depth=3).fit(X[TRAIN], y[TRAIN]).predict_raw(X[TEST])
        for loss in ("logistic", {"name": "focal", "gamma": 0}, "focal")
    )
    np.testing.assert_allclose(unfocused, logistic, atol=1e-6)
    assert auc(y[TEST], focused) > auc(y[TEST], logistic) - 0.02


@pytest.mark.parametrize(
    ("loss", "peer", "y"),
    [
        ("squared", {"objective": "l2"}, NOISY),
        ("absolute", {"objective": "l1"}, NOISY),
        ("huber", {"objective": "huber", "alpha": 1.0}, NOISY),
        ({"name": "quantile", "alpha": 0.8}, {"objective": "quantile", "alpha": 0.8}, NOISY),
        ("poisson", {"objective": "poisson"}, COUNTS),
        ("gamma", {"objective": "gamma"}, AMOUNTS),
        ("tweedie", {"objective": "tweedie"}, AMOUNTS * (COUNTS > 0)),
        ("logistic", {"objective": "binary"}, COPIES["logistic"][0]),
        ("softmax", {"objective": "multiclass", "num_class": 3}, COPIES["softmax"][0]),
    ],
    ids=lambda given: given.get("objective", "") if isinstance(given, dict) else "",
)
def test_held_out_loss_is_within_two_percent_of_lightgbm(loss, peer, y):
    loss = resolve("loss", loss)
    shared = {"max_depth": 3, "min_samples_leaf": 20, "reg_lambda": 1, "min_child_weight": 1}
    ours = (
        estimator_for(loss.task, loss=loss, **shared).fit(X[TRAIN], y[TRAIN]).predict_raw(X[TEST])
    )
    settings = {**peer, **shared, "verbose": -1, "num_threads": 1}
    theirs = lightgbm.train(settings, lightgbm.Dataset(X[TRAIN], y[TRAIN])).predict(
        X[TEST], raw_score=True
    )
    # Likelihoods are compared as deviances: above the loss of predicting each y exactly.
    logs = np.log(np.maximum(y[TEST], 1e-300))
    floor = loss.mean_value(y[TEST], logs) if loss.name in ("poisson", "gamma", "tweedie") else 0
    assert loss.mean_value(y[TEST], ours) - floor < 1.02 * (
        loss.mean_value(y[TEST], theirs) - floor
    )


@pytest.mark.parametrize("loss", ["lambdamart", "pairwise"])
def test_ndcg_is_near_lightgbms(loss):
    train, test = (Ranking(rows=4000, columns=8, seed=seed).load() for seed in (0, 1))
    shared = {"max_depth": 3, "n_estimators": 50, "reg_lambda": 1, "min_child_weight": 1}
    ours = GBRanker(loss=loss, **shared).fit(train.X, train.y, qid=train.groups)
    order = np.argsort(train.groups, kind="stable")
    theirs = lightgbm.LGBMRanker(**shared, verbose=-1, n_jobs=1).fit(
        train.X[order], train.y[order], group=np.unique(train.groups, return_counts=True)[1]
    )
    ndcg = resolve("metric", "ndcg")
    found, expected = (
        ndcg(test.y, m.predict(test.X), None, test.groups) for m in (ours, theirs.booster_)
    )
    assert found > expected - 0.01
