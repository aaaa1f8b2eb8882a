import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from scipy.special import logsumexp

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
    if is_built_in(loss)
    and loss.task != "ranking"
    and loss().defines("gradient_hessian")
    and not loss().column_names
] + [components("loss")["focal"](gamma=0.5, alpha=0.25)]
UNARY = [
    *(np.negative, np.square, np.sqrt, np.reciprocal, np.exp, np.expm1, np.log, np.log1p, np.sin),
    *(np.cos, np.arctan, np.sinh, np.cosh, np.tanh, special.erf, special.ndtr, special.expit),
    *(special.gammaln, special.log_expit, special.digamma, special.log_ndtr),
]
BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.hypot),
    *(np.logaddexp, special.xlogy, special.betaln),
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


def _imports_it_itself(y, raw):
    from scipy.special import logsumexp as total

    return total(raw, axis=1) * y


def _closes_over(total):
    return lambda y, raw: total(raw * y[:, None], -1)


class _WithHelper:
    def value(self, y, raw):
        return self.helper(raw) * y

    def helper(self, raw):
        return _imports_it_itself(2.0, raw)


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, raw: logsumexp(raw, axis=1) - raw[:, 0] * y,
        lambda y, raw: (raw - special.logsumexp(raw, axis=1, keepdims=True))[:, 1],
        lambda y, raw: scipy.special.logsumexp([raw[:, 0] * y, y, raw[:, 2] ** 2], axis=0),
        lambda y, raw: logsumexp(np.column_stack([raw[:, 0] + 900, y + 900]), 1, b=[0.3, 0.7]),
        lambda y, raw: logsumexp(np.stack([y, -y, y * y], axis=1), axis=1, b=np.exp(raw)),
        lambda y, raw: special.log_softmax(raw, axis=1)[:, 0] * special.softmax(raw, axis=1)[:, 2],
        _imports_it_itself,
        _closes_over(logsumexp),
        _WithHelper().value,
    ],
)
def test_logsumexp_however_it_is_imported(formula):
    assert_jets_match_differences(formula, raw=np.random.default_rng(1).normal(size=(200, 3)))
    assert logsumexp is special.logsumexp and logsumexp.__module__.startswith("scipy")


def test_log_ndtr_far_in_its_tails():
    x = np.array([-1e9, -2e3, -500, 50])
    slope, bend = by_jets(lambda y, raw: special.log_ndtr(raw), x, x)
    np.testing.assert_allclose(slope, [*(-x - 1 / x)[:3], 0], rtol=1e-9)
    np.testing.assert_allclose(bend, [*(1 / x**2 - 1)[:3], 0], rtol=1e-8)


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_columns_follow_their_rows(dtype):
    def value(y, raw, event):
        return event * raw + event * raw - raw * event + np.where(event, np.cos(9 * raw), y * raw)

    event = Y > 2
    expected = np.where(event, 1 - 9 * np.sin(9 * RAW), Y), -81 * np.cos(9 * RAW) * event
    np.testing.assert_allclose(by_jets(value, Y, RAW, event=event.astype(dtype)), expected)
    found = by_differences(value, Y, RAW, True, event=event.astype(dtype))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_several_targets_each_in_its_own_units():
    units = np.array([1e-6, 1e6])
    y, raw = np.column_stack([Y, Y]) * units, np.column_stack([RAW, RAW]) * units

    def value(y, raw):
        return np.cosh((raw - y) / units).sum(axis=1)

    for slope, bend in by_jets(value, y, raw), by_differences(value, y, raw, True):
        np.testing.assert_allclose((slope * units).T, [np.sinh(RAW - Y)] * 2, atol=1e-6)
        np.testing.assert_allclose((bend * units**2).T, [np.cosh(RAW - Y)] * 2, rtol=1e-4)


@pytest.mark.parametrize("loss", WITH_DERIVATIVES, ids=repr)
def test_built_in_derivatives_follow_from_their_values(loss):
    y = {"regression": Y, "binary": Y.round() % 2, "multiclass": Y.astype(int)}[loss.task]
    outputs = 3 if loss.task == "multiclass" else loss.n_outputs
    raw = 2 * np.random.default_rng(0).normal(size=(200, outputs)).squeeze()
    given = loss.gradient_hessian(y, raw)
    np.testing.assert_allclose(by_jets(loss.value, y, raw), given, rtol=1e-9, atol=1e-12)
    found = by_differences(loss.value, y, raw, loss.in_target_units())
    np.testing.assert_allclose(found, given, rtol=1e-4, atol=1e-5)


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
