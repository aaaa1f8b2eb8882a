"""Each tree booster against an independent implementation."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.metrics import log_loss, mean_squared_error, ndcg_score

from gbbench import GBClassifier, GBRanker, GBRegressor
from gbbench.estimators import estimator_for

SHALLOW = {"n_estimators": 20, "max_depth": 3, "learning_rate": 0.1}


def problem(task, n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(size=n) / 2
    edges = {"regression": None, "binary": [0.2], "multiclass": [-0.7, 0, 0.8]}[task]
    return X, y if edges is None else np.digitize(y, edges)


def response(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    "rules",
    [
        {"reg_lambda": 1, "min_child_weight": 1},
        {"reg_lambda": 3, "reg_alpha": 0.5, "gamma": 1.5, "min_child_weight": 4},
    ],
)
def test_exact_matches_xgboost(task, missing, rules):
    X, y = problem(task)
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < missing] = np.nan
    weight = rng.uniform(0.5, 2, len(y))
    ours = estimator_for(task, splitter="exact", prune="post", **SHALLOW, **rules).fit(X, y, weight)
    peer = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    rules = {
        **rules,
        "gamma": 2 * rules.get("gamma", 0),
        "base_score": np.average(y, weights=weight),
    }
    theirs = peer(tree_method="exact", n_jobs=1, **SHALLOW, **rules).fit(X, y, sample_weight=weight)
    assert_allclose(response(ours, X), response(theirs, X), atol=1e-4)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_first_order_matches_scikit_learn(task):
    X, y = problem(task)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    classic = {"booster.order": 1, "splitter": "exact", "reg_lambda": 0, "min_child_weight": 0}
    ours = estimator_for(task, **SHALLOW, **classic).fit(X, y, weight)
    name = "GradientBoosting" + ("Regressor" if task == "regression" else "Classifier")
    theirs = getattr(ensemble, name)(random_state=0, **SHALLOW).fit(X, y, weight)
    assert_allclose(response(ours, X), response(theirs, X), atol=1e-4)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("splitter", ["hist", "approx"])
def test_binned_splitters_match_xgboosts_held_out_loss(task, splitter):
    (X, y), (X_test, y_test) = problem(task, 20_000), problem(task, 40_000, seed=1)
    peer = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    size = {"n_estimators": 50, "max_depth": 6, "learning_rate": 0.1}
    ours, theirs = (
        (mean_squared_error if task == "regression" else log_loss)(
            y_test, response(model.fit(X, y), X_test)
        )
        for model in (estimator_for(task, splitter=splitter, **size), peer(n_jobs=1, **size))
    )
    assert ours < 1.01 * theirs


def test_best_first_growth_matches_lightgbm():
    X, y = problem("regression")
    X = X.round(1)
    size = {"n_estimators": 10, "learning_rate": 0.1, "reg_lambda": 1}
    ours = GBRegressor(grow_policy="lossguide", max_leaves=9, max_depth=0, **size).fit(X, y)
    theirs = lightgbm.LGBMRegressor(num_leaves=9, min_child_samples=1, min_data_in_bin=1, **size)
    theirs.set_params(verbose=-1, n_jobs=1).fit(X, y)
    assert_allclose(ours.predict(X), theirs.booster_.predict(X), atol=1e-4)


@pytest.mark.parametrize("normalize", ["tree", "forest"])
def test_dart_matches_xgboost_when_every_tree_is_dropped(normalize):
    X, y = problem("regression")
    drop = {"rate_drop": 1.0, "normalize_type": normalize}
    ours = GBRegressor(booster={"name": "dart", **drop}, splitter="exact", **SHALLOW).fit(X, y)
    theirs = xgboost.XGBRegressor(booster="dart", tree_method="exact", n_jobs=1, **drop, **SHALLOW)
    assert_allclose(ours.predict(X), theirs.fit(X, y).predict(X), atol=1e-4)


def within_the_spread(ours, theirs):
    """Two lists of scores, one a seed, whose means differ by less than four standard errors."""
    error = np.sqrt((np.var(ours, ddof=1) + np.var(theirs, ddof=1)) / len(ours))
    return abs(np.mean(ours) - np.mean(theirs)) < 4 * error


def held_out_errors(task, make, seeds=6):
    (X, y), (X_test, y_test) = problem(task, 500), problem(task, 3000, seed=1)
    truth = y_test if task == "regression" else np.eye(y.max() + 1)[y_test]
    return [np.mean((response(make(seed).fit(X, y), X_test) - truth) ** 2) for seed in range(seeds)]


@pytest.mark.parametrize(
    "options", [{"skip_drop": 0.3}, {"one_drop": True, "sample_type": "weighted"}]
)
def test_dart_matches_xgboost_over_seeds(options):
    drop, size = {"rate_drop": 0.15, **options}, SHALLOW | {"learning_rate": 0.4}
    dart = {"booster": {"name": "dart", **drop}, "splitter": "exact", **size}
    peer = {"booster": "dart", "tree_method": "exact", "n_jobs": 1, **drop, **size}
    assert within_the_spread(
        held_out_errors("regression", lambda seed: GBRegressor(random_state=seed, **dart), 10),
        held_out_errors(
            "regression", lambda seed: xgboost.XGBRegressor(random_state=seed, **peer), 10
        ),
    )


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("rate", [1.0, 0.4])
def test_samme_matches_scikit_learn(task, rate):
    X, y = problem(task, 600)
    weight, size = np.random.default_rng(1).uniform(0.5, 2, len(y)), {"learning_rate": rate}
    ours = GBClassifier(booster="adaboost", splitter="exact", **size).fit(X, y, weight)
    theirs = ensemble.AdaBoostClassifier(random_state=0, **size).fit(X, y, weight)
    assert_allclose(ours.member_weights_, theirs.estimator_weights_, rtol=1e-7)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_resampling_learns_about_as_well_as_reweighting():
    (X, y), test = problem("binary"), problem("binary", 5000, seed=1)
    models = [GBClassifier(booster={"name": "adaboost", "resample": r}).fit(X, y) for r in (0, 1)]
    assert models[1].score(*test) == pytest.approx(models[0].score(*test), abs=0.02)
    assert not np.allclose(models[0].member_weights_, models[1].member_weights_)


@pytest.mark.parametrize(
    ("task", "booster", "peer"),
    [
        ("regression", "adaboost", ensemble.AdaBoostRegressor),
        ("regression", "random_forest", ensemble.RandomForestRegressor),
        ("binary", "random_forest", ensemble.RandomForestClassifier),
        ("multiclass", "random_forest", ensemble.RandomForestClassifier),
    ],
)
def test_random_boosters_match_scikit_learn_over_seeds(task, booster, peer):
    ours = {"booster": booster, "splitter": "exact", "n_estimators": 30}
    assert within_the_spread(
        held_out_errors(task, lambda seed: estimator_for(task, random_state=seed, **ours)),
        held_out_errors(task, lambda seed: peer(n_estimators=30, random_state=seed)),
    )


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("splitter", ["hist", "exact"])
def test_a_single_tree_matches_scikit_learn(task, criterion, splitter):
    X, y = problem(task)
    X, rules = X.round(1), {"criterion": criterion, "max_depth": 4, "min_samples_leaf": 20}
    single = {"booster": {"name": "random_forest", "bootstrap": False}, "colsample_bynode": 1}
    ours = GBClassifier(n_estimators=1, splitter=splitter, **single, **rules).fit(X, y)
    theirs = tree.DecisionTreeClassifier(random_state=0, **rules).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_the_out_of_bag_score_foretells_the_held_out_one(task):
    model = estimator_for(task, booster="random_forest", n_estimators=60).fit(*problem(task, 3000))
    assert model.oob_score_ == pytest.approx(model.score(*problem(task, 9000, 1)), abs=0.03)


def test_gbrank_matches_a_regression_on_listed_pairs():
    X, grade = problem("multiclass", 120)
    qid, scores, tau, rate = np.arange(120) % 10, np.zeros(120), 0.6, 0.8
    better, worse = np.nonzero((qid[:, None] == qid) & (grade[:, None] > grade))
    for t in range(1, 7):
        close = scores[better] < scores[worse] + tau
        rows = np.concatenate([better[close], worse[close]])
        targets = np.concatenate([scores[worse[close]] + tau, scores[better[close]] - tau])
        fitted = tree.DecisionTreeRegressor(max_depth=2, random_state=0).fit(X[rows], targets)
        scores = (t * scores + rate * fitted.predict(X)) / (t + 1)
    model = GBRanker(booster={"name": "gbrank", "tau": tau}, splitter="exact", max_depth=2)
    model.set_params(n_estimators=6, learning_rate=rate).fit(X, grade, qid=qid)
    assert_allclose(model.predict(X), scores, atol=1e-9)
    by_query = [2.0 ** grade.reshape(12, 10).T - 1, model.predict(X).reshape(12, 10).T]
    assert model.score(X, grade, qid) == pytest.approx(ndcg_score(*by_query, k=10), abs=0.03)


def test_adaboost_resamples_when_thousands_of_rows_are_at_the_least_weight():
    x = np.linspace(0, 1, 20_000)[:, None]
    weight = np.where(x[:, 0] < 0.1, 1.0, 1e-30)
    model = GBRegressor(booster="adaboost", n_estimators=3).fit(x, x[:, 0], weight)
    assert model.n_rounds_ == 3
    np.testing.assert_allclose(model.predict(x[:2000]), x[:2000, 0], atol=0.01)
