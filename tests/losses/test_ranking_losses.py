from itertools import permutations

import lightgbm
import numpy as np
import pytest
from scipy.special import expit

from gbbench import InputError, RankingLoss
from gbbench.data.rows import Rows
from gbbench.engine.objective.base import Leaves
from gbbench.engine.objective.choice import objective_for
from gbbench.engine.objective.leaf_values import take_steps
from gbbench.registry import resolve

rng = np.random.default_rng(0)
SIZES = [1, 2, 7, 45, 130, 12]
GROUPS = np.repeat(np.arange(len(SIZES)), SIZES)
Y = rng.integers(0, 4, len(GROUPS)).astype(float)
RAW = rng.normal(size=len(GROUPS))


def test_lambdamart_leaves_match_lightgbm():
    X = rng.normal(size=(len(Y), 3))
    settings = {"objective": "lambdarank", "learning_rate": 1, "min_data_in_leaf": 5}
    data = lightgbm.Dataset(X, Y, group=SIZES, init_score=RAW)
    peer = lightgbm.train({**settings, "verbose": -1, "num_threads": 1}, data, 1)
    leaves = Leaves(0, peer.predict(X, pred_leaf=True).ravel().astype(np.uint16), 31)
    objective, raw = (
        objective_for(resolve("loss", "lambdamart"), Rows(None, Y, None, GROUPS), 0),
        RAW[None] + 0,
    )
    objective.gradients(raw)
    take_steps(objective, raw, [leaves], 1.0)
    np.testing.assert_allclose(raw[0] - RAW, peer.predict(X), atol=1e-3)


def test_plain_pairwise_is_ranknet():
    pairs = (GROUPS[:, None] == GROUPS) & (Y[:, None] > Y)
    p = expit(RAW[:, None] - RAW)
    pull, bend = pairs * (p - 1), pairs * p * (1 - p)
    loss = resolve("loss", {"name": "pairwise", "top": None, "normalize": False})
    np.testing.assert_allclose(
        loss.gradient_hessian(Y, RAW, GROUPS),
        [pull.sum(1) - pull.sum(0), bend.sum(1) + bend.sum(0)],
        atol=1e-12,
    )


def test_tied_scores_get_the_mean_over_their_orders():
    loss = resolve("loss", {"name": "lambdamart", "normalize": False})
    y, raw, groups = np.array([0.0, 3, 1, 2, 0]), np.array([1.0, 0, 0, 0, 1]), np.zeros(5, int)
    orders = [raw + 1e-10 * np.array(order) for order in permutations(range(5))]
    expected = np.mean([loss.gradient_hessian(y, order, groups) for order in orders], axis=0)
    np.testing.assert_allclose(loss.gradient_hessian(y, raw, groups), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["pairwise", "lambdamart"])
def test_row_order_and_threads_do_not_matter(name):
    groups = np.sort(rng.integers(0, 300, 10_000))
    y, raw = rng.integers(0, 3, 10_000) * 1.0, rng.normal(size=(1, 10_000)).round(1)
    weight, shuffle, loss = 1.0 + groups % 3, rng.permutation(10_000), resolve("loss", name)
    objective = objective_for(
        loss, Rows(None, y[shuffle], weight[shuffle], groups[shuffle]), 0, threads=2
    )
    expected = (weight * np.array(loss.gradient_hessian(y, raw[0], groups))).T[shuffle]
    np.testing.assert_allclose(objective.gradients(raw[:, shuffle]).pairs[0], expected, atol=1e-12)


def test_a_ranking_loss_without_curvature_takes_gradient_steps():
    class Centred(RankingLoss):
        def gradient_hessian(self, y, raw, groups):
            return (np.bincount(groups, y) / np.bincount(groups))[groups] - y, np.zeros(len(y))

    objective = objective_for(
        Centred(), Rows(None, np.array([0.0, 5, 2, 7]), None, np.array([1, 0, 1, 0])), 0
    )
    raw = np.zeros((1, 4))
    objective.gradients(raw)
    take_steps(objective, raw, [Leaves(0, np.array([1, 1, 2, 2], np.uint16), 3)], 1.0)
    assert raw[0].tolist() == [-1, -1, 1, 1]


def test_limits_are_named():
    loss, zeros = resolve("loss", "lambdamart"), np.zeros(10_001)
    with pytest.raises(InputError, match="10,001"):
        loss.gradient_hessian(zeros, zeros, zeros)
    with pytest.raises(InputError, match="-2"):
        objective_for(loss, Rows(None, np.array([1.0, -2]), None, np.zeros(2, int)), 0)
    with pytest.raises(InputError, match="qid"):
        objective_for(loss, Rows(None, Y, None, None), 0)
