"""Rounds in one compiled call give the model that Python's rounds do."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from gbbench import GBClassifier, GBRegressor
from gbbench.engine import compiled_rounds, fit
from gbbench.engine.growing import allocation
from gbbench.engine.round_kernel import DECLINED, DONE, OUT_OF_ROOM, STEPS_IN_DOUBT
from gbbench.losses.classification import Logistic

RNG = np.random.default_rng(0)
N = 9000  # several parts of each pass
NUMBERS, LEVEL = RNG.normal(size=(N, 4)), RNG.integers(90, size=N)
FRAME = pl.DataFrame(NUMBERS).with_columns(level=LEVEL.astype(str))
SCORE = NUMBERS[:, 0] * NUMBERS[:, 1] + LEVEL % 3 + RNG.normal(size=N)
TARGETS = {"squared": SCORE, "logistic": SCORE > 1, "softmax": np.digitize(SCORE, [0, 1, 2])}
SPARSE = sparse.hstack([NUMBERS * (NUMBERS > 1), sparse.csr_array((N, 30))], format="csr")[:, ::-1]


@pytest.fixture
def ends(monkeypatch):
    """How the compiled calls ended."""
    seen, call = [], compiled_rounds.CompiledRounds._call

    def watched(*arguments):
        seen.append((result := call(*arguments))[1])
        return result

    monkeypatch.setattr(compiled_rounds.CompiledRounds, "_call", watched)
    return seen


def scores(loss, X=FRAME, weight=None, **parameters):
    kind = GBRegressor if loss == "squared" else GBClassifier
    return kind(n_estimators=6, **parameters).fit(X, TARGETS[loss], weight).predict_raw(X)


def check_against_python(monkeypatch, *given, **parameters):
    compiled = scores(*given, **parameters)
    monkeypatch.setattr(fit, "can_compile", lambda *_: False)
    np.testing.assert_allclose(compiled, scores(*given, **parameters), atol=1e-10)


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"weight": 1 + RNG.random(N), "reg_alpha": 0.5, "max_step": 0.7},
        {"subsample": 0.6, "colsample_bytree": 0.6, "colsample_bynode": 0.7},
        {"prune": "post", "gamma": 3.0, "max_depth": 0, "min_samples_leaf": 30},
        {"booster": "dart", "learning_rate": [0.3, 0.2, 0.2, 0.1, 0.1, 0.1]},
        {"X": SPARSE, "subsample": 0.8},
    ],
)
def test_the_model_is_the_same(monkeypatch, ends, loss, parameters):
    check_against_python(monkeypatch, loss, **parameters)
    assert DONE in ends


def test_long_steps_are_left_to_the_safeguard(monkeypatch, ends):
    check_against_python(monkeypatch, "softmax", learning_rate=1.5, reg_lambda=0.01)
    assert STEPS_IN_DOUBT in ends


def test_room_is_made_for_nodes_and_for_sets(monkeypatch, ends):
    monkeypatch.setattr(compiled_rounds, "_FEWEST", 4)
    monkeypatch.setattr(compiled_rounds, "_MOST_AT_FIRST", 4)
    monkeypatch.setattr(allocation, "_FIRST_SET_WORDS", 2)
    check_against_python(monkeypatch, "softmax")
    assert OUT_OF_ROOM in ends


def test_rows_that_no_kernel_routes_are_left_to_python(monkeypatch, ends):
    check_against_python(monkeypatch, "squared", SPARSE, splitter="exact")
    assert ends == [DECLINED]


@pytest.mark.parametrize("loss", TARGETS)
def test_neither_threads_nor_the_rounds_of_a_call_change_a_bit(loss):
    alone = scores(loss, n_jobs=1, subsample=0.8)
    assert np.array_equal(alone, scores(loss, n_jobs=2, subsample=0.8))
    assert np.array_equal(alone, scores(loss, subsample=0.8, callbacks=[lambda _: False]))


def test_a_subclass_keeps_its_own_derivatives(ends):
    class Stiff(Logistic):
        def gradient_hessian(self, y, raw):
            gradient, hessian = super().gradient_hessian(y, raw)
            return gradient, 2 * hessian

    model = GBClassifier(loss=Stiff(), n_estimators=6).fit(FRAME, TARGETS["logistic"])
    assert not ends
    assert model.predict_raw(FRAME).std() < 0.7 * scores("logistic").std()
