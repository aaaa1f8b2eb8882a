"""Default fits are right whatever the units of the target and the weights."""

import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln
from scipy.stats import norm
from sklearn.metrics import r2_score

from gbbench import GBClassifier, GBRegressor, InputError, Loss, load, load_dataset
from gbbench.estimators import estimator_for
from gbbench.registry import components, is_built_in, resolve
from gbbench.studies.checks.loss import LossCheck

seeded = settings(max_examples=4, deadline=None, derandomize=True)
BUILT_IN = [name for name, loss in components("loss").items() if is_built_in(loss)]


class NegativeBinomial(Loss):
    n_outputs = 2

    def value(self, y, raw):
        log_mean, log_size = raw[:, 0], raw[:, 1]
        size, both = np.exp(log_size), np.logaddexp(log_mean, log_size)
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return -(ways + size * (log_size - both) + y * (log_mean - both))


class ZeroInflatedPoisson(Loss):
    n_outputs = 2

    def value(self, y, raw):
        log_mean, odds, mean = raw[:, 0], raw[:, 1], np.exp(raw[:, 0])
        counted = y * log_mean - mean - gammaln(y + 1)
        return np.logaddexp(0, odds) - np.where(y == 0, np.logaddexp(odds, -mean), counted)


class Laplace(Loss):
    n_outputs = 2

    def value(self, y, raw):
        return raw[:, 1] + np.abs(y - raw[:, 0]) * np.exp(-raw[:, 1])


class ScaleFirst(Loss):
    n_outputs = 2

    def value(self, y, raw):
        return raw[:, 0] + ((y - raw[:, 1]) * np.exp(-raw[:, 0])) ** 2 / 2


def groups(*sizes):
    return np.repeat(np.arange(len(sizes), dtype=float), sizes)[:, None]


@pytest.mark.parametrize(("positives", "least"), [(40, 0.99), (3, 0.7)])
def test_a_rare_class_that_a_column_marks_is_learnt(positives, least):
    X = groups(20_000 - positives, positives)
    chances = GBClassifier().fit(X, X[:, 0]).predict_proba([[0], [1]])[:, 1]
    assert chances[0] < 1e-3 and chances[1] > least


def test_a_rare_class_among_several_is_learnt():
    X = groups(5000, 5000, 10)
    assert (np.diag(GBClassifier().fit(X, X[:, 0]).predict_proba([[0], [1], [2]])) > 0.9).all()


def test_four_rows_and_an_exclusive_or_are_learnt():
    assert GBClassifier().fit(groups(2, 2), [0, 0, 1, 1]).score(groups(2, 2), [0, 0, 1, 1]) == 1
    X = np.random.default_rng(0).integers(0, 2, (400, 2))
    assert GBClassifier().fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1


def test_weights_that_sum_to_one():
    X = np.arange(200.0)[:, None]
    y = 10 * (X[:, 0] >= 100)
    assert_allclose(GBRegressor().fit(X, y, np.full(200, 1 / 200)).predict(X), y, atol=0.01)


@pytest.mark.parametrize("size", [1e-12, 1e-6, 1e-3, 1e12])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_rates_of_any_size(loss, size):
    X = groups(500, 500)
    found = GBRegressor(loss=loss).fit(X, size * (1 + 2 * X[:, 0])).predict([[0], [1]])
    assert_allclose(found / size, [1, 3], rtol=1e-3)


@pytest.mark.parametrize("far", [3, 100, 1e6])
@pytest.mark.parametrize("loss", ["pseudo_huber", "huber"])
@pytest.mark.parametrize(("sizes", "noise"), [((90, 10), 0), ((2000, 5), 0.5)])
def test_a_far_group_under_a_robust_loss(loss, far, sizes, noise):
    X = groups(*sizes)
    y = far * X[:, 0] + noise * np.random.default_rng(0).normal(size=len(X))
    found = GBRegressor(loss=loss).fit(X, y).predict([[0], [1]])
    assert_allclose(found, [0, far], atol=0.01 * far + noise)


def problem(name, seed, rows=160):
    """Features with a category, a target that suits the loss, and what else `fit` needs."""
    rng, task = np.random.default_rng(seed), resolve("loss", name).task
    a, b, level = rng.normal(size=rows), rng.normal(size=rows), rng.integers(0, 12, rows)
    X = pl.DataFrame({"a": a, "b": b, "level": [f"k{each}" for each in level]})
    signal = a + 0.5 * (level % 2) + 0.3 * rng.normal(size=rows)
    edges = {"binary": [0.5], "multiclass": [0, 1], "ranking": [0, 1]}.get(task)
    y = np.exp(signal / 2) if edges is None else np.digitize(signal, edges)
    return (
        X,
        y,
        {"qid": np.arange(rows) // 8} if task == "ranking" else {"columns": {"event": b > -1}},
    )


def fitted(name, X, y, weight, more, **parameters):
    task = resolve("loss", name).task
    model = estimator_for(task, **{"loss": name, "n_estimators": 6, "max_depth": 3} | parameters)
    return model.fit(X, y, weight, **more)


@pytest.mark.parametrize("name", BUILT_IN)
@seeded
@given(st.integers(0, 99), st.integers(-40, 40), st.integers(-40, 0), st.booleans())
def test_no_default_model_depends_on_units(name, seed, y_power, weight_power, whole):
    """Powers of two, from 1e-12 to 1e12, so that rounding breaks no tie differently."""
    X, y, more = problem(name, seed)
    rng, loss = np.random.default_rng(seed), resolve("loss", name)
    weight = rng.integers(1, 5, len(y)) if whole else rng.lognormal(size=len(y))
    unit = 2.0**y_power if loss.task == "regression" and name != "negative_binomial" else 1
    own_unit = {"loss.delta": unit} if "delta" in loss.parameters else {}
    plain = fitted(name, X, y, weight, more)
    scaled = fitted(name, X, unit * y, weight * 2.0**weight_power, more, **own_unit)
    method = "predict_proba" if hasattr(plain, "classes_") else "predict"
    expected = getattr(plain, method)(X)
    assert np.ptp(expected, axis=0).max() > 0
    assert_allclose(
        getattr(scaled, method)(X) / (1 if name == "cox" else unit), expected, rtol=1e-4, atol=1e-6
    )


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("heavy", [1e6, 1e12])
def test_heavy_weights_take_no_wild_steps(name, heavy):
    X, y, more = problem(name, 0)
    plain, weighted = (fitted(name, X, y, w, more).predict_raw(X) for w in (None, heavy))
    first = [raw.reshape(len(y), -1)[:, 0] for raw in (plain, weighted)]
    assert np.corrcoef(first)[0, 1] > 0.8 and np.ptp(first[1]) < 4 * np.ptp(first[0])


@pytest.mark.parametrize("splitter", ["hist", "exact"])
@pytest.mark.parametrize("name", ["squared", "poisson", "logistic", "softmax", "absolute"])
@seeded
@given(st.integers(0, 99))
def test_whole_weights_are_repeated_rows(name, splitter, seed):
    X, y, _ = problem(name, seed, rows=60)
    weight = np.random.default_rng(seed).integers(1, 6, len(y))
    rows = np.repeat(np.arange(len(y)), weight)
    weighted = fitted(name, X, y, weight, {}, splitter=splitter, max_depth=2)
    repeated = fitted(name, X[rows], y[rows], None, {}, splitter=splitter, max_depth=2)
    assert_allclose(weighted.predict_raw(X), repeated.predict_raw(X), atol=1e-6)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize("levels", [12, 24, 300])
def test_levels_of_one_heavy_row_each(booster, levels):
    X, y = pl.DataFrame({"k": [f"k{at}" for at in range(levels)]}), 10.0 * (np.arange(levels) % 2)
    model = GBRegressor(booster=booster).fit(X, y, np.full(levels, 100))
    assert_allclose(model.predict(X), y, atol=0.01)


@pytest.mark.parametrize("splitter", ["hist", "exact"])
def test_a_level_of_many_rows_is_not_rare_for_having_small_hessians(splitter):
    level = np.repeat(np.arange(2000), 12)
    X, y = pl.DataFrame({"k": [f"k{each}" for each in level]}), level % 2
    sure = level % 4 > 1
    margin = np.where(sure, 4.0 * (2 * y - 1), 0.0)
    model = GBClassifier(n_estimators=1, max_depth=1, splitter=splitter)
    own = model.fit(X, y, base_margin=margin).predict_raw(X, base_margin=0)
    assert_array_equal(own[sure] > 0, y[sure])


@pytest.mark.parametrize(
    ("X", "y", "parameters", "cause"),
    [
        (groups(5, 5), np.ones(10), {}, "y has only one value"),
        (groups(10), np.arange(10), {}, "no feature has two values"),
        (groups(5, 5), np.arange(10), {"min_samples_leaf": 6}, "min_samples_leaf=6"),
        (groups(5, 5), np.arange(10), {"min_child_weight": 6}, "min_child_weight=6.* sum to 10"),
        (groups(5, 5), np.arange(10), {"gamma": 1e3}, "under gamma"),
        (groups(5, 5), np.arange(10), {"monotone_constraints": [-1]}, "under monotone"),
        (groups(2, 2), [0, 1, 0, 1], {"booster": "adaboost", "booster.resample": False}, "chance"),
    ],
)
def test_a_fit_without_a_split_says_why(X, y, parameters, cause):
    with pytest.warns(UserWarning, match=f"No tree made a split.*{cause}") as caught:
        estimator_for("regression", n_estimators=3, **parameters).fit(X, y)
    assert caught[0].filename == __file__


def test_a_linear_fit_without_a_slope_says_why():
    with pytest.warns(UserWarning, match="Every coefficient is 0.*reg_alpha"):
        GBRegressor(booster="gblinear", reg_alpha=100).fit(groups(5, 5), np.arange(10))


def test_an_ordinary_fit_gives_no_warning():
    with warnings.catch_warnings(action="error"):
        GBRegressor(n_estimators=2).fit(groups(5, 5), np.arange(10))


def test_large_counts_are_fitted_as_well_as_by_lightgbm():
    scores = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3000, 5))
        y = np.round(1000 * np.exp(X[:, 0]) * rng.gamma(20, 1 / 20, 3000))
        models = (
            GBRegressor(loss="poisson"),
            LGBMRegressor(objective="poisson", verbose=-1, n_jobs=1),
        )
        scores += [
            [r2_score(y[2000:], m.fit(X[:2000], y[:2000]).predict(X[2000:])) for m in models]
        ]
    ours, theirs = np.transpose(scores)
    assert ours.mean() > max(0.75, theirs.mean() - 0.05) and ours.min() > 0.5


@pytest.mark.parametrize("parameters", [{}, {"reg_lambda": 1, "min_child_weight": 1}])
def test_one_huge_count_moves_its_leaf_by_a_bounded_step(parameters):
    X, y = groups(999, 1), np.append(np.ones(999), 200)
    model = GBRegressor(loss="poisson", n_estimators=1, **parameters).fit(X, y)
    assert model.nodes()["value"].max() == pytest.approx(0.3)
    assert model.set_params(max_step=1).fit(X, y).nodes()["value"].max() == pytest.approx(0.1)
    assert model.set_params(max_step=0).fit(X, y).nodes()["value"].max() > 3


def held_out_losses(loss, X, y, n_train, **parameters):
    """At the start value, and after the fit."""
    model = estimator_for(loss.task, loss=loss, **parameters).fit(X[:n_train], y[:n_train])
    raw = model.predict_raw(X[n_train:])
    start = np.broadcast_to(model.model_.start.squeeze(), raw.shape)
    return [loss.mean_value(y[n_train:], scores) for scores in (start, raw)]


SAMPLES = {
    "overdispersed": lambda rng, mean: rng.negative_binomial(2, 2 / (2 + mean)),
    "poisson": lambda rng, mean: rng.poisson(mean),
    "extra zeros": lambda rng, mean: rng.poisson(mean) * (rng.random(len(mean)) < 0.7),
    "no zeros": lambda rng, mean: 1 + rng.poisson(mean),
}


def counts(kind, seed, slope):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4000, 5))
    return X, 1.0 * SAMPLES[kind](rng, np.exp(1 + slope * X[:, 0]))


@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        (NegativeBinomial, "overdispersed"),
        (NegativeBinomial, "poisson"),
        (ZeroInflatedPoisson, "extra zeros"),
        (ZeroInflatedPoisson, "no zeros"),
    ],
)
def test_a_users_count_likelihood_improves_on_its_start(loss, kind):
    start, end = held_out_losses(loss(), *counts(kind, 0, 0.3), 1000, n_estimators=10)
    assert end < start - 0.02


@pytest.mark.parametrize(
    "loss",
    ["poisson", "tweedie", "gamma", "gaussian", NegativeBinomial, ZeroInflatedPoisson, Laplace],
)
@settings(seeded, max_examples=3)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 99), st.floats(0.4, 1))
def test_no_likelihood_is_worse_than_its_start_on_new_rows(loss, kind, seed, slope):
    X, y = counts(kind, seed, slope)
    y = y + 0.5 if loss == "gamma" else y
    start, end = held_out_losses(resolve("loss", loss), X, y, 600, n_estimators=25)
    assert end < start


@pytest.mark.parametrize("loss", [ZeroInflatedPoisson, NegativeBinomial])
def test_check_passes_a_likelihood_whose_best_start_is_infinite(loss):
    failed = [result for result in LossCheck(loss()).results() if result.status == "FAILED"]
    assert not failed


@pytest.mark.parametrize("name", ["diabetes", "concrete", "ames"])
def test_a_gaussians_interval_covers_what_it_says(name):
    data = load_dataset(name)
    held = np.random.default_rng(0).random(len(data.y)) < 0.3
    train, test = data.take(~held), data.take(held)
    mean, sigma = GBRegressor(loss="gaussian").fit(train.X, train.y).predict(test.X).T
    assert 0.9 <= np.mean(np.abs(test.y - mean) < 1.96 * sigma) <= 0.98


@pytest.mark.parametrize(("loss", "location"), [("gaussian", 0), (Laplace, 0), (ScaleFirst, 1)])
def test_a_scale_does_not_absorb_a_small_group_that_a_column_marks(loss, location):
    rng = np.random.default_rng(0)
    X = np.column_stack([groups(490, 10), rng.normal(size=500)])
    model = GBRegressor(loss=loss, max_depth=3).fit(X, 100 * X[:, 0] + rng.normal(size=500))
    assert_allclose(model.predict_raw([[0, 0], [1, 0]])[:, location], [0, 100], atol=3)


def test_a_gaussians_interval_is_honest_on_a_few_rows():
    data, covered = load_dataset("concrete"), []
    for seed in range(4):
        rows = np.random.default_rng(seed).permutation(len(data.y))
        train, test = data.take(rows[:30]), data.take(rows[30:])
        mean, sigma = GBRegressor(loss="gaussian").fit(train.X, train.y).predict(test.X).T
        covered.append(np.mean(np.abs(test.y - mean) < 1.96 * sigma))
    assert np.mean(covered) > 0.88


def test_small_counts_are_told_apart_beside_large_ones():
    found = GBRegressor(loss="poisson").fit(groups(500, 500, 500), np.repeat([1, 3, 1e4], 500))
    assert_allclose(found.predict([[0], [1]]), [1, 3], atol=0.2)


def test_a_cross_fitted_model_resumes_and_reports_what_it_predicts(tmp_path):
    X, y, _ = problem("gaussian", 0, rows=400)
    parameters = {"loss": "gaussian", "subsample": 0.8}
    GBRegressor(n_estimators=4, **parameters).fit(X, y).save(tmp_path / "half.gbb")
    resumed = load(tmp_path / "half.gbb").set_params(warm_start=True, n_estimators=8).fit(X, y)
    whole = GBRegressor(n_estimators=8, **parameters).fit(X, y, eval_set=[(X, y)])
    raw = whole.predict_raw(X)
    assert_allclose(resumed.predict_raw(X), raw, atol=1e-9)
    assert_allclose(whole.predict_contributions(X).sum(axis=2), raw, atol=1e-9)
    assert whole.history_["train"]["loss"][-1] == pytest.approx(
        whole.model_.loss.mean_value(y, raw)
    )


@pytest.mark.parametrize("alpha", [0.02, 0.95])
@pytest.mark.parametrize("columns", [1, 5])
def test_a_far_quantile_of_a_strong_signal(alpha, columns):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (3000, columns))
    model = GBRegressor(loss={"name": "quantile", "alpha": alpha})
    model.fit(X, 10 * X[:, 0] + rng.normal(size=3000))
    assert np.abs(model.predict(X) - 10 * X[:, 0] - norm.ppf(alpha)).mean() < 1


class Shallow(Loss):
    defaults = {"max_depth": 1, "n_estimators": 3}

    def value(self, y, raw):
        return (raw - y) ** 2 / 2


def test_a_loss_brings_defaults_that_give_way_to_the_users():
    X, y, _ = problem("squared", 0)
    assert GBRegressor(loss=Shallow).fit(X, y).nodes()["depth"].to_list() == [0, 1, 1] * 3
    assert GBRegressor(loss=Shallow, max_depth=2).fit(X, y).nodes()["depth"].max() == 2
    assert GBRegressor(loss=Shallow, booster="gblinear").fit(X, y).n_rounds_ == 3
    with pytest.raises(InputError, match="Did you mean 'max_depth'"):
        GBRegressor(loss=type("Misspelt", (Shallow,), {"defaults": {"max_dept": 1}})).fit(X, y)
