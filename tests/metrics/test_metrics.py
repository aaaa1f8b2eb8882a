from functools import partial

import numpy as np
import pytest
from sklearn import metrics as oracle

from gbbench.errors import InputError
from gbbench.registry import resolve

rng = np.random.default_rng(0)
N = 240
weights = pytest.mark.parametrize(
    "weight", [None, rng.uniform(0.1, 3, N)], ids=["even", "weighted"]
)
GROUPS = rng.permutation(np.repeat([f"q{i}" for i in range(12)], N // 12))
GRADES = rng.integers(0, 4, N).astype(float)
TIED_SCORES = rng.normal(size=N).round(1)


@weights
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("mse", oracle.mean_squared_error),
        ("rmse", oracle.root_mean_squared_error),
        ("mae", oracle.mean_absolute_error),
        ("r2", oracle.r2_score),
        ({"name": "quantile_loss", "alpha": 0.9}, partial(oracle.mean_pinball_loss, alpha=0.9)),
    ],
)
def test_regression_metrics_match_scikit_learn(name, reference, weight):
    expected = pytest.approx(reference(GRADES, TIED_SCORES, sample_weight=weight))
    metric = resolve("metric", name)
    assert metric(GRADES, TIED_SCORES, weight) == expected
    assert metric(GRADES, np.c_[TIED_SCORES, np.ones(N)], weight) == expected


@weights
@pytest.mark.parametrize("classes", [2, 4])
def test_classification_metrics_match_scikit_learn(classes, weight):
    y = GRADES % classes
    counts = np.random.default_rng(1).integers(1, 6, (N, classes))
    proba = counts / counts.sum(axis=1, keepdims=True)
    given = proba[:, 1] if classes == 2 else proba
    accuracy = oracle.accuracy_score(y, proba.argmax(axis=1), sample_weight=weight)
    expected = {
        "log_loss": oracle.log_loss(y, proba, sample_weight=weight),
        "auc": oracle.roc_auc_score(y, given, sample_weight=weight, multi_class="ovr"),
        "accuracy": accuracy,
        "error": 1 - accuracy,
        "brier": oracle.brier_score_loss(y, proba, sample_weight=weight),
        "average_precision": oracle.average_precision_score(y, given, sample_weight=weight),
        "balanced_accuracy": oracle.balanced_accuracy_score(
            y, proba.argmax(axis=1), sample_weight=weight
        ),
        "f1": oracle.f1_score(
            y, proba.argmax(1), sample_weight=weight, average="macro" if classes > 2 else "binary"
        ),
    }
    found = {name: resolve("metric", name)(y, given, weight) for name in expected}
    assert found == pytest.approx(expected)


@weights
@pytest.mark.parametrize(
    ("spec", "reference"),
    [
        ({"name": "ndcg", "k": 5}, lambda y, s: oracle.ndcg_score([2**y - 1], [s], k=5)),
        ({"name": "ndcg", "k": None}, lambda y, s: oracle.ndcg_score([2**y - 1], [s])),
        ("map", lambda y, s: oracle.average_precision_score(y > 0, s)),
    ],
)
def test_ranking_metrics_match_scikit_learn_query_by_query(spec, reference, weight):
    queries = [query == GROUPS for query in np.unique(GROUPS)]
    expected = np.average(
        [reference(GRADES[rows], TIED_SCORES[rows]) for rows in queries],
        weights=None if weight is None else [weight[rows].mean() for rows in queries],
    )
    assert resolve("metric", spec)(GRADES, TIED_SCORES, weight, GROUPS) == pytest.approx(expected)


def test_poisson_deviance():
    found = resolve("metric", "tweedie_deviance")(np.array([0, 2]), np.ones(2), np.array([1, 3]))
    assert found == pytest.approx((2 + 3 * (4 * np.log(2) - 2)) / 4)


def test_map_at_k_and_a_query_with_nothing_relevant():
    y, score = np.array([0, 1, 1, 1, 0, 0]), np.array([4, 3, 2, 1, 2, 1])
    found = resolve("metric", {"name": "map", "k": 2})(y, score, None, np.array([7, 7, 7, 7, 3, 3]))
    assert found == pytest.approx((0.5 / 2 + 1) / 2)


@pytest.mark.parametrize(
    ("name", "y", "groups", "cause"),
    [
        ("auc", [1, 1], None, "two classes"),
        ("map", [0, 1], None, "qid"),
        ("tweedie_deviance", [-1, 1], None, "non-negative y"),
        ("ndcg", [-1, 1], [0, 0], "-1"),
    ],
)
def test_unscorable_input_names_its_cause(name, y, groups, cause):
    with pytest.raises(InputError, match=cause):
        resolve("metric", name)(np.array(y), np.array([0.2, 0.7]), None, groups)


@weights
@pytest.mark.parametrize("shape", [(N,), (N, 3)])
def test_one_target_or_several_match_scikit_learn(shape, weight):
    y, said = np.random.default_rng(2).uniform(0.1, 5, (2, *shape))
    expected = {
        "rmse": oracle.root_mean_squared_error,
        "mae": oracle.mean_absolute_error,
        "r2": oracle.r2_score,
        "mape": oracle.mean_absolute_percentage_error,
        "rmsle": oracle.root_mean_squared_log_error,
    }
    for name, reference in expected.items():
        found = resolve("metric", name)(y, said, weight)
        assert found == pytest.approx(reference(y, said, sample_weight=weight)), name


@weights
def test_several_labels_match_scikit_learn(weight):
    y, said = np.random.default_rng(3).uniform(0.05, 0.95, (2, N, 3)).round(1)
    y, options = y.round(), {"sample_weight": weight}
    expected = {
        "error": oracle.hamming_loss(y, said > 0.5, **options),
        "f1": oracle.f1_score(y, said > 0.5, average="macro", **options),
        "auc": oracle.roc_auc_score(y, said, **options),
        "average_precision": oracle.average_precision_score(y, said, **options),
        "brier": oracle.mean_squared_error(y, said, **options),
        "log_loss": np.mean([oracle.log_loss(y[:, k], said[:, k], **options) for k in range(3)]),
    }
    for name, value in expected.items():
        assert resolve("metric", name)(y, said, weight) == pytest.approx(value), name


@pytest.mark.parametrize(("name", "cause"), [("mape", "holds 0"), ("rmsle", "holds -1")])
def test_targets_outside_a_metrics_domain(name, cause):
    with pytest.raises(InputError, match=cause):
        resolve("metric", name)(GRADES - 1, GRADES)
