import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from gbbench import Loss
from gbbench.derivatives.autodiff import by_jets
from gbbench.derivatives.differences import by_differences
from gbbench.losses.regression import Squared
from gbbench.registry import components, is_built_in

rng = np.random.default_rng(0)
Y, RAW = rng.uniform(0.5, 3, 200), rng.uniform(0.2, 4, 200)
WITH_DERIVATIVES = [
    loss()
    for loss in components("loss").values()
    if is_built_in(loss) and loss.task != "ranking" and loss().defines("gradient_hessian")
] + [components("loss")["focal"](gamma=0.5, alpha=0.25)]
UNARY = [
    *(np.negative, np.square, np.sqrt, np.reciprocal, np.exp, np.expm1, np.log, np.log1p, np.sin),
    *(np.cos, np.arctan, np.sinh, np.cosh, np.tanh, special.erf, special.ndtr, special.expit),
    *(special.gammaln, special.log_expit),
]
BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.hypot),
    *(np.logaddexp, special.xlogy),
]


def loss_of(formula, **facts):
    return type("Mine", (Loss,), {"value": staticmethod(formula), **facts})()


def assert_jets_match_differences(formula, y=Y, raw=RAW):
    expected = by_differences(formula, y, raw, False)
    np.testing.assert_allclose(by_jets(formula, y, raw), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("function", UNARY, ids=lambda f: f.__name__)
def test_each_rule_of_one_argument(function):
    assert_jets_match_differences(lambda y, raw: function(raw * raw / 4 + y) * raw)


@pytest.mark.parametrize("function", BINARY, ids=lambda f: f.__name__)
def test_each_rule_of_two_arguments(function):
    assert_jets_match_differences(lambda y, raw: function(raw * raw, y))
    assert_jets_match_differences(lambda y, raw: function(y, raw * raw))
    assert_jets_match_differences(lambda y, raw: function(np.sqrt(raw) + y, np.sin(raw) + 2))


def test_branches_and_rows_of_outputs():
    assert_jets_match_differences(lambda y, raw: np.where(raw > y, abs(raw - 2) ** 3, y * raw))
    assert_jets_match_differences(lambda y, raw: np.clip(raw - y, -1, 1) ** 2 * np.sign(raw - 1))
    assert_jets_match_differences(
        lambda y, raw: np.mean(raw**3, axis=1) * np.max(raw, axis=1) + raw.T[1] * y,
        raw=rng.normal(size=(200, 3)),
    )


@pytest.mark.parametrize("loss", WITH_DERIVATIVES, ids=repr)
def test_built_in_derivatives_follow_from_their_values(loss):
    y = {"regression": Y, "binary": Y.round() % 2, "multiclass": Y.astype(int)}[loss.task]
    outputs = 3 if loss.task == "multiclass" else loss.n_outputs
    raw = 2 * rng.normal(size=(200, outputs)).squeeze()
    given = loss.gradient_hessian(y, raw)
    np.testing.assert_allclose(by_jets(loss.value, y, raw), given, rtol=1e-9, atol=1e-12)
    found = by_differences(loss.value, y, raw, loss.in_target_units())
    np.testing.assert_allclose(found, given, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, raw: np.maximum(raw, 0) - y * raw + np.log1p(np.exp(-np.abs(raw))),
        lambda y, raw: np.where(raw > 0, raw, 0) - y * raw + np.log(1 + np.exp(-abs(raw))),
        lambda y, raw: np.logaddexp(0, raw) - y * raw,
    ],
)
def test_kinks_that_cancel_leave_no_trace(formula):
    found = loss_of(formula, task="binary").gradient_hessian(np.array([0.0, 1]), np.zeros(2))
    np.testing.assert_allclose(found, [[0.5, -0.5], [0.25, 0.25]])


def _written_into(y, raw):
    out = np.zeros(len(y))
    out[:] = (raw - y) ** 2 / 2
    return out


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, raw: (np.asarray(raw) - y) ** 2 / 2,
        lambda y, raw: -stats.norm.logpdf(y, raw),
        lambda y, raw: special.huber(100.0, raw - y),
        lambda y, raw: np.vectorize(lambda r: r * r / 2)(raw - y),
        lambda y, raw: raw * raw / 2 - np.array([float(r) for r in raw]) * y,
        _written_into,
    ],
)
def test_unknown_calls_are_never_silently_wrong(formula):
    found = loss_of(formula).gradient_hessian(Y, RAW)
    np.testing.assert_allclose(found, [RAW - Y, np.ones(200)], atol=1e-7)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(-12, 12), st.sampled_from([0, 1e4]), st.sampled_from([1e-4, 1, 100]))
def test_differences_hold_at_any_scale(exponent, offset, spread):
    unit = 10.0**exponent
    y = unit * (offset + Y)
    raw = y + unit * spread * (RAW - 2)

    def value(y, raw):
        return np.sqrt(1 + ((raw - y) / unit) ** 2) - 1

    (slope, bend), (exact_slope, exact_bend) = (
        by_differences(value, y, raw, True),
        by_jets(value, y, raw),
    )
    np.testing.assert_allclose(slope * unit, exact_slope * unit, atol=1e-7)
    np.testing.assert_allclose(bend * unit**2, exact_bend * unit**2, atol=1e-5)


def test_differences_on_a_target_far_smaller_than_the_loss_notices():
    loss = loss_of(lambda y, raw: -stats.norm.logpdf(y, raw))
    gradient, hessian = loss.gradient_hessian(1e-9 * Y, 1e-9 * RAW)
    np.testing.assert_allclose([1e9 * gradient, hessian], [RAW - Y, np.ones(200)], atol=2e-3)


def test_a_point_where_the_chain_rule_fails():
    loss = loss_of(lambda y, raw: np.sqrt((raw - y) ** 4))
    found = loss.gradient_hessian(np.array([1.0, 2]), np.array([1.0, 3]))
    np.testing.assert_allclose(found, [[0, 2], [2, 2]], atol=1e-7)


def test_a_new_value_does_not_inherit_its_parents_derivatives():
    class Quartic(Squared):
        def value(self, y, raw):
            return (raw - y) ** 4

    np.testing.assert_allclose(Quartic().gradient_hessian(Y, RAW)[0], 4 * (RAW - Y) ** 3)
    assert Quartic.curvature_growth == np.inf
