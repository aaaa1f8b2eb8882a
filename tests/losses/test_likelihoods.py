"""Survival, distributions, grades and lists of quantiles, against independent formulas."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, sparse, special, stats

from gbbench import GBClassifier, GBRegressor, Loss, load
from gbbench.data.rows import Rows
from gbbench.derivatives.autodiff import by_jets
from gbbench.engine.copies import originals
from gbbench.engine.objective.choice import objective_for
from gbbench.engine.objective.pinball import PinballObjective
from gbbench.errors import InputError
from gbbench.losses.base import read_only
from gbbench.registry import resolve

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 3))
NOISE = RNG.normal(size=2000)


def test_cox_matches_a_naive_sum_with_ties_and_weights():
    rng = np.random.default_rng(1)
    time, event = rng.integers(1, 8, 40).astype(float), rng.integers(0, 2, 40).astype(float)
    weight, raw = rng.uniform(0.2, 3, 40), rng.normal(size=40)
    total, gradient, hessian = 0.0, -weight * event, np.zeros(40)
    for i in np.flatnonzero(event):
        at_risk = weight * np.exp(raw) * (time >= time[i])
        share = at_risk / at_risk.sum()
        total += weight[i] * (np.log(at_risk.sum()) - raw[i])
        gradient, hessian = gradient + weight[i] * share, hessian + weight[i] * share * (1 - share)
    cox, rows = resolve("loss", "cox"), Rows(None, time, weight, columns={"event": event})
    pairs = objective_for(cox, rows, 0).gradients(raw[None]).pairs[0]
    np.testing.assert_allclose(pairs.T, [gradient, hessian], atol=1e-12)
    assert cox.mean_value(time, raw, weight, rows.columns) == pytest.approx(total / weight.sum())


def test_cox_notices_times_that_changed_in_place():
    cox, time, event = resolve("loss", "cox"), np.exp(NOISE), X[:, 1] > 0
    seen = read_only(time)
    cox.gradient_hessian(seen, X[:, 0], event)
    time **= -1
    fresh = resolve("loss", "cox").gradient_hessian(time, X[:, 0], event)
    np.testing.assert_array_equal(cox.gradient_hessian(seen, X[:, 0], event), fresh)


def test_cox_takes_whole_weights_as_repeats_and_predicts_the_hazard():
    rng = np.random.default_rng(2)
    x, copies = X[:, :1] > 0, rng.integers(1, 4, 2000)
    time, event = rng.exponential(1 / (1 + 2 * x[:, 0])), rng.random(2000) < 0.8
    weighted = GBRegressor(loss="cox").fit(x, time, copies, columns={"event": event})
    at = np.arange(2000).repeat(copies)
    repeated = GBRegressor(loss="cox").fit(x[at], time[at], columns={"event": event[at]})
    low, high = weighted.predict([[False], [True]])
    np.testing.assert_allclose(weighted.predict(x), repeated.predict(x))
    assert high / low == pytest.approx(3, rel=0.15)
    with pytest.raises(InputError, match="the column event holds 2"):
        weighted.fit(x, time, columns={"event": event + 1})


def test_aft_recovers_the_median_under_censoring():
    time, end = np.exp(2 + (X[:, 0] > 0) + NOISE), np.exp(2.5 + X[:, 1])
    model = GBRegressor(loss="aft").fit(
        X[:, :1] > 0, np.minimum(time, end), columns={"event": time <= end}
    )
    np.testing.assert_allclose(np.log(model.predict([[False], [True]])), [2, 3], atol=0.1)


@pytest.mark.parametrize("name", ["student_t", "negative_binomial", "aft"])
def test_values_are_scipys_and_derivatives_are_the_values(name):
    loss, y, raw = resolve("loss", name), np.ceil(np.exp(2 * NOISE)), 2 * X[:, :2]
    columns = {}
    if name == "aft":
        raw, columns = raw[:, 0], {"event": X[:, 2] > 0}
    frozen = loss.distribution(loss.inverse_link(raw))
    expected = frozen.logpmf(y) if name == "negative_binomial" else frozen.logpdf(y)
    if columns:
        expected = np.where(columns["event"], expected, frozen.logsf(y))
    np.testing.assert_allclose(loss.value(y, raw, **columns), -expected, rtol=1e-8, atol=1e-10)
    for target in (y, y + 0.3):
        exact = by_jets(loss.value, target, raw, **columns)
        ours = loss.gradient_hessian(target, raw, **columns)
        np.testing.assert_allclose(ours, exact, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("dispersion", [0, 0.5])
def test_negative_binomial_finds_the_dispersion(dispersion):
    rng, mean = np.random.default_rng(3), np.exp(1 + (X[:, 0] > 0))
    y = rng.poisson(mean * (rng.gamma(2, 0.5, 2000) if dispersion else 1))
    found = GBRegressor(loss="negative_binomial", n_estimators=50).fit(X, y).predict(X)
    assert np.abs(found[:, 0] / mean - 1).mean() < 0.1
    assert np.median(found[:, 1]) == pytest.approx(dispersion, abs=0.08)


def test_student_t_fits_a_far_group_and_ignores_outliers():
    rng, truth = np.random.default_rng(4), X[:, 0] + 100 * (X[:, 1] > 2)
    y = truth + NOISE + 1000 * rng.normal(size=2000) * (rng.random(2000) < 0.03)
    errors = np.abs(GBRegressor(loss="student_t").fit(X, y).predict(X)[:, 0] - truth)
    assert np.median(errors[X[:, 1] > 2]) < 5
    assert errors[X[:, 1] < 1.8].max() < 5


@pytest.mark.parametrize(("df", "least", "most"), [(2, 2, 2.9), (1000, 11, 32)])
def test_student_t_learns_its_tails_unless_they_are_given(df, least, most, tmp_path):
    y = X[:, 0] + np.random.default_rng(7).standard_t(df, 2000)
    GBRegressor(loss="student_t", n_estimators=40).fit(X, y).save(tmp_path / "m.gbb")
    model = load(tmp_path / "m.gbb")
    assert least <= model.settings_["loss.df"] <= most
    assert model.model_.loss.distribution(model.predict(X)).args[0] == model.settings_["loss.df"]
    given = GBRegressor(loss={"name": "student_t", "df": 5}, n_estimators=6).fit(X, y)
    assert given.settings_["loss.df"] == 5


def test_a_blend_holds_students_tails_still():
    model = GBRegressor(booster="auto", loss="student_t").fit(X[:14, :1], X[:14, 0])
    assert model.settings_["loss.df"] == 4


def test_update_gets_out_of_fold_scores_under_a_scale():
    class Watching(type(resolve("loss", "gaussian"))):
        def update(self, y, raw, index):
            self.error = float(np.std(y - raw[:, 0]))

    model = GBRegressor(loss=Watching, n_estimators=20, min_child_weight=0, learning_rate=0.3)
    model.fit(X, NOISE)
    assert np.std(NOISE - model.predict(X)[:, 0]) < 0.9 < 1 < model.model_.loss.error


@pytest.mark.parametrize("y", [np.sign(X[:, 0]), 5.0 * (X[:, 0] > 1.3), X[:, 0].round()])
def test_student_t_fits_data_with_no_noise(y):
    found = GBRegressor(loss="student_t").fit(X, y).predict(X)
    assert np.quantile(np.abs(found[:, 0] - y), 0.93) < 0.05


def test_copies_of_a_row_do_not_shrink_the_scale():
    features, y = np.tile(X[:500], (4, 1)), np.tile(NOISE[:500], 4)
    sigma = GBRegressor(loss="gaussian", n_estimators=50).fit(features, y).predict(X[500:])[:, 1]
    assert np.median(sigma) > 0.85


def test_only_rare_rows_that_agree_are_copies():
    features = np.array([[1.0, 0], [2, 0], [1, 0], [2, 0], [0, 1], [2, 0], *[[3, 3]] * 11])
    y = np.array([5.0, 6, 5, 6, 5, 7, *[8] * 11])
    for table in (features, sparse.csr_array(features)):
        assert originals(Rows(table, y)).tolist() == [0, 1, 0, *range(3, 17)]


def test_ordinal_reaches_the_maximum_likelihood(tmp_path):
    x, grades = (X[:, :1] > 0).astype(float), np.array([1, 2, 5, 9])
    codes = np.digitize(2 * x[:, 0] + np.random.default_rng(5).logistic(size=2000), [-1, 0.5, 3])

    def shares(p):
        return np.diff(special.expit(np.r_[-np.inf, p[1:], np.inf] - p[0] * x), axis=1)

    best = optimize.minimize(
        lambda p: -np.log(shares(p)[np.arange(2000), codes]).mean(), [2, -1, 0.5, 3], tol=1e-9
    )
    expected, settings = shares(best.x), {"loss": "ordinal", "learning_rate": 0.5}
    GBClassifier(**settings).fit(x, grades[codes]).save(tmp_path / "m.gbb")
    np.testing.assert_allclose(load(tmp_path / "m.gbb").predict_proba(x), expected, atol=1e-4)
    means = GBRegressor(**settings).fit(x, grades[codes]).predict(x)
    np.testing.assert_allclose(means, expected @ grades, atol=1e-3)


def test_ordinal_follows_the_order_that_labels_are_given(tmp_path):
    names, codes = ["low", "mid", "high", "top"], np.digitize(X[:, 0] + NOISE, [-1, 0, 1])
    text, settings = np.array(names)[codes], {"loss": "ordinal", "n_estimators": 5}
    numbered = GBClassifier(**settings).fit(X, codes).predict_proba(X)
    for y, more in (
        (pd.Series(pd.Categorical(text, ["unused", *names], ordered=True)), {}),
        (pl.Series(text, dtype=pl.Enum(names)), {}),
        (text, {"loss.labels": names}),
    ):
        GBClassifier(**settings).set_params(**more).fit(X, y).save(tmp_path / "m.gbb")
        model = load(tmp_path / "m.gbb")
        assert model.classes_.tolist() == sorted(names)  # which scikit-learn's scorers rely on
        np.testing.assert_allclose(model.predict_proba(X), numbered[:, np.argsort(names)])
    for y in (text, pd.Categorical(text), pl.Series(text, dtype=pl.Categorical)):
        with pytest.raises(InputError, match=r"y is text.*loss\.labels"):
            GBClassifier(**settings).fit(X, y)
    with pytest.raises(InputError, match="the label 'top'"):
        GBClassifier(loss={"name": "ordinal", "labels": names[:3]}).fit(X, text)


def test_a_list_of_quantiles_is_the_separate_models_sorted_at_order_1(tmp_path):
    levels, y = [0.9, 0.1, 0.5], X[:, 0] + NOISE
    settings = {
        "n_estimators": 20,
        "booster": {"name": "gbtree", "order": 1},
        "monotone_constraints": [1, 0, 0],
    }
    model = GBRegressor(loss={"name": "quantile", "alpha": levels}, **settings).fit(X, y)
    model.save(tmp_path / "m.gbb")
    alone = [
        GBRegressor(loss={"name": "quantile", "alpha": a}, **settings).fit(X, y) for a in levels
    ]
    expected = np.sort([each.predict(X) for each in alone], axis=0)[[2, 0, 1]].T
    np.testing.assert_allclose(load(tmp_path / "m.gbb").predict(X), expected)


def test_a_list_of_one_quantile_is_one_column_and_scores_as_that_quantile():
    def miss(y, prediction):
        return np.abs(y - prediction).mean()

    settings = {"n_estimators": 3, "eval_metric": ["loss", "mae", "coverage", "crps", miss]}
    listed, plain = (
        GBRegressor(loss={"name": "quantile", "alpha": alpha}, **settings).fit(
            X, NOISE, eval_set=[(X[:99], NOISE[:99])]
        )
        for alpha in ([0.3], 0.3)
    )
    np.testing.assert_array_equal(listed.predict(X), plain.predict(X)[:, None], strict=True)
    assert (listed.history_, listed.score(X, NOISE)) == (plain.history_, plain.score(X, NOISE))


def test_a_margin_moves_all_quantiles():
    model, shift = (
        GBRegressor(loss={"name": "quantile", "alpha": [0.2, 0.8]}, n_estimators=1),
        X[:, 2].round(),
    )
    on_top = model.fit(X, NOISE + shift, base_margin=shift).predict(X, base_margin=shift)
    np.testing.assert_allclose(on_top - shift[:, None], model.predict(X, base_margin=0))
    np.testing.assert_allclose(model.model_.start, np.quantile(NOISE, [0.2, 0.8]), atol=0.01)


@pytest.mark.filterwarnings("ignore:No tree made a split")
def test_counts_that_are_all_zero_have_a_finite_dispersion():
    found = GBRegressor(loss="negative_binomial", n_estimators=3).fit(X, 0 * NOISE).predict(X)
    assert np.isfinite(found).all() and found[:, 0].max() < 1e-6


def test_quantiles_cover_new_rows_and_resume():
    rng, levels = np.random.default_rng(6), np.array([0.1, 0.9])
    new, loss = rng.normal(size=(20_000, 3)), {"name": "quantile", "alpha": list(levels)}
    model = GBRegressor(loss=loss, max_depth=5).fit(X, X[:, 0] + NOISE)
    below = (new[:, 0] + rng.normal(size=20_000))[:, None] <= model.predict(new)
    assert np.diff(below.mean(axis=0))[0] == pytest.approx(0.8, abs=0.04)
    resumed = GBRegressor(loss=loss, max_depth=5, n_estimators=50, warm_start=True)
    resumed.fit(X, X[:, 0] + NOISE).set_params(n_estimators=100).fit(X, X[:, 0] + NOISE)
    np.testing.assert_allclose(resumed.predict(X), model.predict(X))


@pytest.mark.parametrize("penalty", [0, 1])
def test_a_users_quantiles_are_recognised_unless_they_are_tied_together(penalty):
    class Quantiles(Loss):
        n_outputs = 3

        def value(self, y, raw):
            miss, levels = y[:, None] - raw, np.array([0.1, 0.5, 0.9])
            crossing = np.maximum(raw[:, 0] - raw[:, 1], 0)
            return np.maximum(levels * miss, (levels - 1) * miss).mean(axis=1) + penalty * crossing

    objective = objective_for(Quantiles(), Rows(None, NOISE[:101]), 0)
    assert isinstance(objective, PinballObjective) == (penalty == 0)
    np.testing.assert_allclose(objective.start(), stats.norm.ppf([0.1, 0.5, 0.9]), atol=0.4)
