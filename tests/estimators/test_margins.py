"""A model on top of a margin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from gbbench import GBClassifier, GBRanker, GBRegressor, InputError, load
from gbbench.estimators import estimator_for
from gbbench.registry import components, is_built_in, resolve

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))
POPULATION = rng.lognormal(11, 1, len(X))
CASES = rng.poisson(2e-5 * POPULATION * np.exp(0.3 * X[:, 0]))
MARGIN = np.log(POPULATION)
POINTWISE = [
    n
    for n, c in components("loss").items()
    if is_built_in(c) and c.task != "ranking" and c.rowwise and not c().defines("update")
]


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_rare_events_per_head_add_up(booster):
    model = GBRegressor(loss="poisson", booster=booster, n_estimators=20)
    model.fit(X, CASES, base_margin=MARGIN)
    assert model.predict(X, base_margin=MARGIN).sum() == pytest.approx(CASES.sum(), rel=0.02)


@pytest.mark.parametrize("name", POINTWISE)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.floats(-12, 12))
def test_the_start_is_the_best_constant_on_top_of_the_margin(name, seed, level):
    loss, rng, rows = resolve("loss", name), np.random.default_rng(seed), X[:200]
    edges = {"binary": [1], "multiclass": [0, 1]}.get(loss.task)
    y = np.exp(rows[:, 0]) if edges is None else np.digitize(rows[:, 0], edges)
    margin = rng.normal(0, 0.3, (200, 3 if loss.task == "multiclass" else loss.n_outputs))
    margin[:, 0] += level
    columns = {"event": rows[:, 1] > -1}
    model = estimator_for(loss.task, loss=name, n_estimators=1).fit(
        rows, y, base_margin=margin, columns=columns
    )

    def mean_loss(start):
        return loss.mean_value(y, (margin + start).squeeze(), None, columns)

    best = minimize(mean_loss, model.model_.start + 0.1, method="Powell", tol=1e-9)
    assert mean_loss(model.model_.start) <= best.fun + 1e-7


def test_a_model_fitted_on_a_margin_asks_for_one(tmp_path):
    fitted = GBRegressor(loss="poisson", n_estimators=20).fit(X, CASES, base_margin=MARGIN)
    fitted.save(tmp_path / "model.gbb")
    model = load(tmp_path / "model.gbb")
    for call in (
        lambda: model.predict(X),
        lambda: model.score(X, CASES),
        lambda: list(model.staged_predict(X)),
        lambda: model.predict_contributions(X),
        lambda: model.set_params(warm_start=True, n_estimators=21).fit(X, CASES),
    ):
        with pytest.raises(InputError, match="base_margin"):
            call()
    rates = model.predict(X, base_margin=0)
    assert_allclose(rates * POPULATION, model.predict(X, base_margin=MARGIN))
    assert model.score(X, CASES, base_margin=MARGIN) > 0.8


def test_every_score_takes_a_margin():
    labels, margin = np.digitize(X[:, 0], [0, 1]), 5 * np.eye(3)[np.digitize(X[:, 0], [0, 1])]
    classifier = GBClassifier(n_estimators=1).fit(X[:, 1:], labels, base_margin=margin)
    assert classifier.score(X[:, 1:], labels, base_margin=margin) == 1
    assert classifier.score(X[:, 1:], labels, base_margin=0) < 0.6
    qid = np.arange(len(X)) // 10
    ranker = GBRanker(n_estimators=1).fit(X[:, 1:], labels, qid=qid, base_margin=5 * labels)
    assert ranker.score(X[:, 1:], labels, qid, base_margin=5 * labels) == pytest.approx(1)
