"""Start values and leaves on given trees, against SciPy and NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from gbbench import InputError, Loss
from gbbench.data.rows import Rows
from gbbench.engine.objective.base import Leaves
from gbbench.engine.objective.choice import objective_for
from gbbench.engine.objective.leaf_values import take_steps
from gbbench.losses.base import as_seen
from gbbench.registry import components, is_built_in, resolve

rng = np.random.default_rng(0)
N = 3000
LEAF = rng.integers(1, 7, N).astype(np.uint16)
SIGNAL = LEAF - 3.5 + rng.normal(size=N)
WEIGHT = rng.uniform(0.2, 3, N)
POINTWISE = [
    name
    for name, loss in components("loss").items()
    if is_built_in(loss) and loss.task != "ranking" and not loss().column_names
]


def loss_of(formula, **facts):
    return type("Mine", (Loss,), {"value": staticmethod(formula), **facts})()


def target_for(loss, signal=SIGNAL):
    if loss.task == "regression":
        return np.exp(signal)
    return 1.0 * np.digitize(signal, [3.0] if loss.task == "binary" else [0.0, 3.0])


def begin(loss, y, weight=None, **options):
    objective = objective_for(
        loss, Rows(None, np.asarray(y, dtype=float), weight, None), 3, **options
    )
    return objective, np.repeat(objective.start()[:, None], len(y), axis=1)


def advance(objective, raw, leaf=LEAF, rate=1.0, sampled=None, reg_lambda=0.0, reg_alpha=0.0):
    objective.gradients(raw)
    tree = np.asarray(leaf, np.uint16), int(max(leaf)) + 1
    leaves = [Leaves(k, *tree, reg_lambda=reg_lambda) for k in range(len(raw))]
    return take_steps(objective, raw, leaves, rate, sampled, reg_alpha)


@pytest.mark.parametrize("name", POINTWISE)
def test_the_start_value_has_the_least_weighted_loss(name):
    loss = resolve("loss", name)
    y = target_for(loss)
    start = begin(loss, y, WEIGHT)[1][:, 0]

    def mean_loss(point):
        return loss.mean_value(y, as_seen(np.repeat(point[:, None], N, axis=1)), WEIGHT)

    best = optimize.minimize(mean_loss, start + 0.1, method="Powell", tol=1e-9)
    assert mean_loss(start) <= best.fun + 1e-12


@pytest.mark.parametrize("rate", [1.0, 7.0])
@pytest.mark.parametrize("name", POINTWISE)
def test_no_step_raises_the_loss(name, rate):
    loss = resolve("loss", name)
    y = target_for(loss)
    objective, raw = begin(loss, y, WEIGHT)
    history = [loss.mean_value(y, as_seen(raw), WEIGHT)]
    for shift in range(6):
        advance(objective, raw, np.digitize(SIGNAL, np.arange(-4, 6) + shift / 6), rate)
        history.append(loss.mean_value(y, as_seen(raw), WEIGHT))
    assert (np.diff(history) <= 1e-10).all()
    assert history[-1] < history[0]


@pytest.mark.parametrize("rate", [0.1, 0.5, 1.0])
@pytest.mark.parametrize("name", ["squared", "logistic", "poisson", "gamma", "softmax"])
def test_a_promise_about_curvature_changes_no_result(name, rate):
    loss = resolve("loss", name)
    silent = type("Silent", (type(loss),), {"curvature_growth": np.inf})()
    fits = [begin(each, target_for(loss)) for each in (loss, silent)]
    for shift in range(5):
        for objective, raw in fits:
            advance(objective, raw, np.digitize(SIGNAL, np.arange(-4, 6) + shift / 5), rate)
    np.testing.assert_allclose(fits[0][1], fits[1][1], atol=1e-10)


@pytest.mark.parametrize("order", [1, 2])
def test_newton_leaves_use_the_sampled_rows_and_both_penalties(order):
    y, sampled = 1.0 * (SIGNAL > 0), rng.random(N) < 0.5
    objective, raw = begin(resolve("loss", "logistic"), y, WEIGHT, order=order)
    p, start = special.expit(raw[0]), raw.copy()
    gradients = objective.gradients(raw)
    expected = WEIGHT[:, None] * np.c_[p - y, p * (1 - p) if order == 2 else np.ones(N)]
    np.testing.assert_allclose(gradients.pairs[0], expected)
    np.testing.assert_allclose(gradients.totals[0][:2], np.abs(expected).sum(axis=0))

    (steps,) = take_steps(objective, raw, [Leaves(0, LEAF, 7, reg_lambda=2.0)], 0.3, sampled, 90.0)
    G, H = (np.bincount(LEAF, WEIGHT * sampled * term) for term in (p - y, p * (1 - p)))
    np.testing.assert_allclose(steps, -0.3 * (G - G.clip(-90, 90)) / (H + 2))
    np.testing.assert_array_equal(raw, start + steps[LEAF])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 3), st.integers(0, 2)), min_size=1),
    st.sampled_from([0.1, 0.25, 0.5, 0.9]),
)
def test_quantile_leaves_are_exact_and_weights_count_as_repeats(rows, alpha):
    y, weight, leaf = np.array(rows).T
    objective, raw = begin(resolve("loss", {"name": "quantile", "alpha": alpha}), y, 1.0 * weight)

    def quantile(rows):
        return np.quantile(np.repeat(y[rows], weight[rows]), alpha, method="averaged_inverted_cdf")

    assert raw[0, 0] == quantile(leaf >= 0)
    advance(objective, raw, leaf)
    assert raw[0].tolist() == [quantile(leaf == each) for each in leaf]


SEARCHED = {
    "huber": lambda y, raw: special.huber(0.3, raw - y),
    "log_cosh": lambda y, raw: np.logaddexp(50 * (raw - y), 50 * (y - raw)),
    "cauchy": lambda y, raw: np.log1p((raw - y) ** 2),
    "tube": lambda y, raw: np.maximum(abs(raw - y) - 0.5, 0),
    "percentage": lambda y, raw: abs(raw - y) / (1 + abs(y)),
}


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize("name", SEARCHED)
def test_without_curvature_each_leaf_goes_to_its_minimum_in_any_units(name, unit):
    formula, sampled = SEARCHED[name], np.arange(N) % 4 > 0
    objective, raw = begin(
        loss_of(lambda y, raw: formula(y / unit, raw / unit)), SIGNAL * unit, WEIGHT
    )
    np.testing.assert_array_equal(objective.gradients(raw).pairs[0, :, 1], WEIGHT)
    advance(objective, raw, LEAF, 1.0, sampled)
    for leaf in range(1, 7):
        rows = sampled & (leaf == LEAF)
        best = optimize.minimize_scalar(
            lambda x, rows=rows: WEIGHT[rows] @ formula(SIGNAL[rows], x), (-3, 3), tol=1e-10
        )
        assert raw[0, rows][0] / unit == pytest.approx(best.x, abs=1e-5)


def test_a_flat_minimum_gives_its_middle():
    objective, raw = begin(resolve("loss", "huber"), [1, 2, 40, 100, 300, 500])
    assert raw[0, 0] == pytest.approx(70)
    advance(objective, raw, [0, 0, 0, 0, 1, 1])
    assert raw[0, [0, -1]] == pytest.approx([21, 400])


def test_a_minimum_with_no_far_end_gives_its_near_one():
    hinge = loss_of(lambda y, raw: np.maximum(0, 1 - (2 * y - 1) * raw), task="binary")
    objective, raw = begin(hinge, [0, 0, 1, 1])
    advance(objective, raw, [0, 0, 1, 1])
    assert raw[0] == pytest.approx([-1, -1, 1, 1])


@pytest.mark.parametrize(("name", "alpha", "expected"), [("absolute", 2, 2), ("huber", 0.2, 2)])
def test_alpha_shrinks_searched_leaves(name, alpha, expected):
    y = np.array([1.0, 2, 3, 4, 5, 1])
    objective = begin(
        resolve("loss", {"name": name} | ({"delta": 0.1} if name == "huber" else {})), y
    )[0]
    (steps,) = advance(objective, np.zeros((1, 6)), [0, 0, 0, 0, 0, 1], 1.0, None, 0.0, alpha)
    assert steps == pytest.approx([expected, 0])


def test_several_outputs_without_curvature():
    levels = np.array([0.25, 0.75])

    def quartiles(y, raw):
        residual = y[:, None] - raw
        return np.maximum(levels * residual, (levels - 1) * residual).sum(axis=1)

    objective, raw = begin(loss_of(quartiles, n_outputs=2), SIGNAL)
    advance(objective, raw)
    expected = np.quantile(SIGNAL[LEAF == 2], levels, method="averaged_inverted_cdf")
    np.testing.assert_allclose(raw[:, LEAF == 2][:, 0], expected, atol=1e-9)


def test_a_leaf_with_no_curvature_left_still_steps():
    objective = begin(resolve("loss", "logistic"), [0, 0, 0, 1])[0]
    raw = np.full((1, 4), 45.0)
    for _ in range(12):
        advance(objective, raw, [0, 0, 0, 0])
    assert special.expit(raw[0, 0]) == pytest.approx(0.25)


def test_the_authors_start_and_leaf_values_are_used_and_constraints_come_last():
    loss = loss_of(
        lambda y, raw: abs(raw - y),
        start_value=lambda self, y, weight: y.min(),
        leaf_value=lambda self, y, raw, weight: (y - raw).max(),
    )
    objective, raw = begin(loss, [1, 3, 9, 7])
    objective.gradients(raw)
    leaves = Leaves(
        0, np.array([1, 1, 2, 2], np.uint32), 3, constrain=lambda steps: steps.clip(0, 3)
    )
    take_steps(objective, raw, [leaves], 0.5)
    assert raw[0].tolist() == [2, 2, 4, 4]


def test_a_criterion_can_replace_the_newton_step():
    objective, raw = begin(resolve("loss", "squared"), [0, 0, 10, 10])
    objective.gradients(raw)
    leaves = Leaves(0, np.array([1, 1, 2, 2], np.uint16), 3, newton=lambda G, H: -G / H**2)
    assert take_steps(objective, raw, [leaves], 1.0)[0].tolist() == [0, -2.5, 2.5]


@pytest.mark.parametrize("name", ["logistic", "huber", "gaussian"])
def test_threads_and_restarts_change_no_bit(name):
    loss, signal = resolve("loss", name), rng.normal(size=70_000)
    y = target_for(loss, 2 * signal)
    (one, first), (_, second) = begin(loss, y), begin(loss, y, threads=2)
    for shift in range(2):
        leaf = np.digitize(signal, [shift - 1, 1.3])
        advance(one, first, leaf, 0.5)
        advance(begin(loss, y, threads=2)[0], second, leaf, 0.5)
    np.testing.assert_array_equal(first, second)


def test_scores_changed_between_rounds_are_noticed():
    objective, raw = begin(loss_of(lambda y, raw: (raw - y) ** 2 / 2), SIGNAL)
    advance(objective, raw)
    raw[0, -1] += 1
    gradients = objective.gradients(raw)
    np.testing.assert_allclose(gradients.pairs[0, :, 0], raw[0] - SIGNAL)


@pytest.mark.parametrize(
    ("name", "length", "expected"),
    [("squared", 1, 1), ("squared", 5, 0.25), ("absolute", 1e-6, 1e6)],
)
def test_a_step_along_a_direction(name, length, expected):
    y = np.array([-2.0, 0, 2])
    objective, raw = begin(resolve("loss", name), y)
    multiple = objective.multiple_along(raw, length * y[None], max(length, 1), lambda _: 0.0)
    assert multiple == pytest.approx(expected)


@pytest.mark.parametrize(("name", "value"), [("poisson", -1), ("gamma", 0), ("tweedie", -2.5)])
def test_a_target_outside_the_domain_is_named(name, value):
    with pytest.raises(InputError, match=f"{name} needs y . 0, but y holds {value}"):
        begin(resolve("loss", name), [1, value, 2])


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"value": lambda self, y, raw: np.mean((raw - y) ** 2)}, "one value a row"),
        ({"value": lambda self, y, raw: np.log(-y - raw * raw)}, "value of nan in round 0"),
        ({"gradient_hessian": lambda self, y, raw: raw - y}, "a pair"),
        ({"gradient_hessian": lambda self, y, raw: ((raw - y)[:, None], 1)}, "shaped like raw"),
        ({"gradient_hessian": lambda self, y, raw: (y - raw, 1)}, "wrong sign"),
        ({"start_value": lambda self, y, weight: np.nan}, "start_value"),
        ({"task": "Binary"}, "Did you mean 'binary'"),
        ({"task": "ranking"}, "RankingLoss"),
    ],
)
def test_an_authors_mistake_is_named(facts, cause):
    with pytest.raises(InputError, match=f"Mine.*{cause}"):
        begin(loss_of(lambda y, raw: (raw - y) ** 2 / 2, **facts), [1, 2, 7, 9])
