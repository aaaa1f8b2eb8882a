from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import log_loss

from gbbench.errors import InputError
from gbbench.peers import PEERS, Unsupported, make_peer
from gbbench.studies.models import build_model

every_peer = pytest.mark.parametrize("name", [name for name in PEERS if name != "chimeraboost"])
STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}
LOOSE = {"min_child_weight": 0, "min_samples_leaf": 1, "n_jobs": 1}
SMALL = {"n_estimators": 10, "max_depth": 3, "learning_rate": 0.3, "n_jobs": 1}


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, (rows, 4)).astype(float)
    return X, np.sin(X[:, 0] / 3) + X[:, 1] / 10 + rng.normal(0, 0.5, rows)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@pytest.mark.parametrize(("gamma", "expected"), [(149, [0, 10]), (151, [5, 5])])
def test_gamma_is_the_textbooks(name, gamma, expected):
    X, y = np.repeat([[1.0], [2.0]], 6, axis=0), np.repeat([0, 10], 6)  # gain: ½ · 12 · 5² = 150
    model = make_peer(name, "regression", gamma=gamma, **STUMP, **LOOSE).fit(X, y)
    assert model.predict(X[[0, -1]]) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lightgbm", "sklearn"])
def test_the_same_parameters_grow_the_same_trees(name):
    X, y = table()
    weight = np.random.default_rng(1).integers(2, 4, len(y))
    parameters = SMALL | LOOSE | {"reg_lambda": 5}
    theirs, xgboost = (
        make_peer(each, "regression", **parameters).fit(X, y, weight).predict(X)
        for each in (name, "xgboost")
    )
    assert theirs == pytest.approx(xgboost, abs=1e-4)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "sklearn"])
def test_a_depth_has_room_for_all_its_leaves(name):
    X = np.repeat(np.arange(64.0), 4)[:, None]
    model = make_peer(name, "regression", **STUMP | LOOSE | {"max_depth": 6}).fit(X, X[:, 0])
    assert len(np.unique(model.predict(X))) == 64


def test_xgboost_takes_censored_times_to_the_same_median():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (400, 1)).astype(float)
    life, ends = np.exp(X[:, 0] + rng.normal(0, 0.5, 400)), rng.exponential(2, 400)
    y, columns = np.minimum(life, ends), {"event": life <= ends}
    settings = SMALL | {"loss": {"name": "aft", "scale": 0.5}, "n_estimators": 30}
    ours, theirs = (
        build_model(name, "regression", settings).fit(X, y, columns=columns).predict(X)
        for name in ("gbbench", "xgboost")
    )
    assert theirs == pytest.approx(ours, rel=0.01)


@every_peer
def test_categories_missing_values_and_text_labels(name):
    rng = np.random.default_rng(0)
    colour, x = rng.choice(list("abcdef"), 600), rng.choice([0.0, 1.0, np.nan], 600)
    y = np.where(np.isnan(x), "gap", np.where(np.isin(colour, list("ace")), "odd", "even"))
    X = pl.DataFrame({"colour": colour, "x": x})
    model = make_peer(name, "multiclass", **SMALL).fit(X, y)
    assert model.classes_.tolist() == ["even", "gap", "odd"]
    assert (model.predict(X.select("x", "colour")) == y).all()


@every_peer
def test_early_stopping_predicts_with_the_best_round(name):
    (X, y), (X_valid, y_valid) = table(), table(seed=1)
    y, y_valid = y > 1, y_valid > 1
    parameters = SMALL | {"learning_rate": 0.9, "max_depth": 5, "eval_metric": "log_loss"}
    model = make_peer(name, "binary", **parameters).set_params(
        n_estimators=200, early_stopping_rounds=5
    )
    model.fit(X, y, eval_set=[(X_valid, y_valid)])
    [curve] = model.history_["valid"].values()
    assert model.best_iteration_ == np.argmin(curve) == len(curve) - 6
    assert log_loss(y_valid, model.predict_proba(X_valid)) == pytest.approx(min(curve), rel=1e-4)


@every_peer
def test_a_prepared_fold_serves_many_settings(name):
    X, y = table()
    fold = make_peer(name, "regression").prepare(X, y, eval_set=[table(seed=1)])
    for changed in ({"max_bin": 4}, {"max_bin": 64}, {"max_depth": 1}, {"random_state": 3}):
        reused = make_peer(name, "regression", **SMALL | changed).fit_prepared(fold)
        fresh = make_peer(name, "regression", **SMALL | changed).fit(X, y)
        assert reused.predict(X) == pytest.approx(fresh.predict(X))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_sparse_and_dense_rows_predict_alike(name):
    X, y = table()
    X[X < 10] = 0
    for training in (X, sparse.csr_array(X)):
        model = make_peer(name, "regression", **SMALL).fit(training, y)
        assert model.predict(sparse.csr_array(X)) == pytest.approx(model.predict(X))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_ranking_takes_queries_in_any_order(name):
    X, _ = table()
    qid = np.arange(len(X)) % 20
    relevance = X[:, 2] // 7
    model = make_peer(name, "ranking", eval_metric={"name": "ndcg", "k": 5}, **SMALL)
    model.fit(X, relevance, qid=qid, eval_set=[(X, relevance, qid)])
    assert np.corrcoef(model.predict(X), relevance)[0, 1] > 0.8


@every_peer
def test_a_loss_gets_its_parameters_and_link(name):
    X, y = table()
    model = make_peer(name, "regression", loss="quantile", **SMALL, **{"loss.alpha": 0.9})
    assert np.mean(y <= model.fit(X, y).predict(X) + 1e-5) == pytest.approx(0.9, abs=0.05)
    counts = np.full(len(y), 3) + (X[:, 0] > 9)
    model = make_peer(name, "regression", loss="poisson", **SMALL | {"n_estimators": 30})
    assert model.fit(X, counts).predict(X) == pytest.approx(counts, abs=0.25)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_contributions_sum_to_the_prediction(name):
    X, y = table()
    model = make_peer(name, "regression", **SMALL).fit(X, y)
    assert model.predict_contributions(X).sum(axis=1) == pytest.approx(model.predict(X), abs=1e-4)


@every_peer
def test_monotone_constraints_by_column_name(name):
    X, y = table()
    X = pl.DataFrame(X, schema=list("abcd"))
    model = make_peer(name, "regression", monotone_constraints={"a": 1}, **SMALL).fit(X, y)
    along_a = X.head(20).with_columns(a=pl.int_range(20) * 1.0, b=5.0, c=5.0, d=5.0)
    assert (np.diff(model.predict(along_a)) >= 0).all()


@pytest.mark.parametrize("name", ["gbbench", "xgboost", "lightgbm", "sklearn"])
@settings(derandomize=True, deadline=None, max_examples=6)
@given(
    groups=st.lists(st.sets(st.integers(0, 3), min_size=1).map(sorted), min_size=1, max_size=2),
    category=st.sampled_from([None, 1, 3]),
)
@example(groups=[[0, 1]], category=None)
@example(groups=[[0, 1]], category=3)
def test_every_column_is_usable_and_only_listed_ones_interact(name, groups, category):
    corners = np.indices([2] * 4).reshape(4, -1).T
    bits = np.tile(corners, (25, 1))
    y = bits @ [4, 3, 2, 1] + sum(bits[:, a] * bits[:, b] for a, b in combinations(range(4), 2))
    X = pl.DataFrame(bits.astype(float), schema=list("abcd"))
    if category is not None:
        X = X.with_columns(pl.nth(category).cast(str) + "x")
    parameters = SMALL | LOOSE | {"n_estimators": 25, "interaction_constraints": groups}
    model = build_model(name, "regression", parameters).fit(X, y)
    cube = model.predict(X.head(16)).reshape([2] * 4)
    for column in range(4):
        assert np.diff(cube, axis=column).mean() > 1
    for a, b in combinations(range(4), 2):
        if not any(a in group and b in group for group in groups):
            assert np.diff(np.diff(cube, axis=a), axis=b) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("xgboost", {"booster": {"name": "dart", "rate_drop": 0.1}}),
        ("lightgbm", {"booster": {"name": "dart", "rate_drop": 0.1}}),
        ("xgboost", {"booster": "gblinear"}),
        ("xgboost", {"splitter": "exact"}),
        ("xgboost", {"splitter": "approx"}),
        ("sklearn", {"booster": {"name": "gbtree", "order": 1}, "splitter": "exact"}),
        ("sklearn", {"booster": "random_forest", "criterion": "entropy"}),
        ("sklearn", {"booster": "adaboost", "max_depth": 2}),
    ],
)
def test_other_boosters_learn(name, parameters):
    X, y = table()
    model = make_peer(name, "binary", n_estimators=20, n_jobs=1, **parameters).fit(X, y > 1)
    assert np.mean(model.predict(X) == (y > 1)) > 0.68


def test_unset_parameters_stay_at_the_librarys_defaults():
    import lightgbm
    import xgboost

    X, y = table()
    for name, own in (
        ("xgboost", xgboost.XGBRegressor(n_jobs=1)),
        ("lightgbm", lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)),
    ):
        peer = make_peer(name, "regression", n_jobs=1).fit(X, y)
        assert peer.predict(X) == pytest.approx(own.fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("xgboost", {"min_samples_leaf": 5}, "min_samples_leaf=5"),
        ("xgboost", {"loss": "huber"}, "loss='huber'"),
        ("xgboost", {"prune": "post"}, "prune='post'"),
        ("lightgbm", {"booster": "gblinear"}, "booster='gblinear'"),
        ("lightgbm", {"booster.rate_drop": 0.1}, "booster.rate_drop"),
        ("catboost", {"gamma": 1}, "gamma=1"),
        ("catboost", {"max_depth": 0}, "max_depth=0"),
        ("sklearn", {"subsample": 0.5}, "subsample=0.5"),
    ],
)
def test_what_a_library_cannot_do_is_refused(name, parameters, cause):
    with pytest.raises(Unsupported, match=cause):
        make_peer(name, "regression", **parameters)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setattr(PEERS["catboost"], "module", "no_such_library")
    with pytest.raises(InputError, match=r"CatBoost is not installed.*gbbench\[peers\]"):
        make_peer("catboost", "binary")
