import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

from gbbench import Criterion, GBClassifier, load_dataset
from gbbench.engine.growing import plug_in_gain
from gbbench.engine.growing.plug_in_gain import compiled_gain

DATA = load_dataset("credit")


class Capped(Criterion):
    cap: float = 0.5

    def step(self, G, H):
        return np.clip(-G / (H + 1), -self.cap, self.cap)

    def score(self, G, H):
        value = self.step(G, H)
        total = -G * value
        total -= (H + 1) * value**2 / 2
        return np.where((H > 2) & ~(abs(G) < 0.1), total, np.zeros_like(G)) + np.log1p(H) / 100


class OneByOne(Capped):
    def score(self, G, H):
        return super().score(np.array(G), np.array(H))


def raw(criterion, **how):
    model = GBClassifier(criterion=criterion, n_estimators=3, max_depth=3, **how)
    return model.fit(DATA.X, DATA.y).predict_raw(DATA.X)


@pytest.mark.parametrize("how", [{}, {"splitter": "exact"}, {"grow_policy": "symmetric"}])
def test_the_compiled_score_is_the_python_one(how):
    with warnings.catch_warnings(action="error"):
        compiled = raw(Capped(), **how)
    with pytest.warns(UserWarning, match="OneByOne cannot be compiled.*whole array"):
        assert_allclose(compiled, raw(OneByOne(), **how), atol=1e-9)
    assert not np.allclose(compiled, raw(Capped(cap=0.01), **how))


def test_a_new_value_of_a_parameter_compiles_nothing():
    assert compiled_gain(Capped(cap=1)).address == compiled_gain(Capped(cap=2)).address


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda self, G, H: xlogy(G**2, H), "xlogy"),
        (lambda self, G, H: G**2 / H.mean(), "true arrays"),
        (lambda self, G, H: G**2 / H * np.random.default_rng().random(), "one fixed"),
    ],
)
def test_what_cannot_be_compiled_says_why(score, cause):
    with pytest.warns(UserWarning, match=cause):
        assert compiled_gain(type("Mine", (Criterion,), {"score": score})()) is None


def test_each_formula_has_its_own_code_in_the_cache_of_kernels():
    def fit(power):
        score = {1: lambda self, G, H: abs(G), 2: lambda self, G, H: G * G / (H + 1)}[power]
        return raw(type("Mine", (Criterion,), {"score": score})())

    first = fit(1), fit(2)
    plug_in_gain._address.cache_clear()  # as in a new process
    assert_allclose((fit(1), fit(2)), first)
    assert not np.allclose(*first)
