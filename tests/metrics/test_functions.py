from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression

from gbbench import Metric
from gbbench.data.rows import Rows
from gbbench.errors import InputError
from gbbench.registry import resolve

rng = np.random.default_rng(0)
X, W = rng.normal(size=(90, 2)), rng.uniform(0.5, 2, 90)
Y = np.exp(X[:, 0] / 4 + rng.normal(size=90) / 4) + 1
CLASSES = np.array(["no", "yes"])
CODES = (np.median(Y) < Y).astype(int)
CLASSIFIER, REGRESSOR = LogisticRegression().fit(X, CODES), LinearRegression().fit(X, Y)
P = CLASSIFIER.predict_proba(X)[:, 1]
LABELLED = Rows(None, CODES.astype(float), W)


@pytest.mark.parametrize(
    "name",
    [
        *("accuracy", "f1", "f1_macro", "matthews_corrcoef", "roc_auc", "average_precision"),
        *("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "balanced_accuracy"),
        *("r2", "neg_median_absolute_error", "neg_mean_gamma_deviance", "explained_variance"),
    ],
)
def test_scorers_and_their_functions_agree_with_scikit_learn(name):
    scorer = sk.get_scorer(name)
    if scorer._score_func.__module__.endswith("regression"):
        expected = scorer(REGRESSOR, X, Y, sample_weight=W)
        arguments = Rows(None, Y, W), REGRESSOR.predict(X)
    else:
        expected = scorer(CLASSIFIER, X, CODES, sample_weight=W)
        arguments = LABELLED, P, None, CLASSES
    for given in (scorer, partial(scorer._score_func, **scorer._kwargs)):
        metric = resolve("metric", given)
        assert -metric.sign * metric.score(*arguments) == pytest.approx(expected)


def test_options_name_the_users_classes():
    recall = resolve("metric", sk.make_scorer(sk.recall_score, pos_label="no"))
    expected = sk.recall_score(CODES, P > 0.5, pos_label=0, sample_weight=W)
    assert recall.score(LABELLED, P, None, CLASSES) == pytest.approx(expected)
    precision = resolve("metric", partial(sk.average_precision_score, pos_label="no"))
    expected = sk.average_precision_score(1 - CODES, -P, sample_weight=W)
    assert precision.score(LABELLED, P, None, CLASSES) == pytest.approx(expected)


def test_a_fold_may_lack_a_class():
    said = np.column_stack([0.9 * (1 - P), 0.9 * P, np.full(90, 0.1)])
    ours, theirs = (resolve("metric", spec) for spec in ("log_loss", sk.log_loss))
    assert theirs.score(LABELLED, said, None, np.arange(3)) == pytest.approx(ours(CODES, said, W))


@pytest.mark.parametrize(
    ("function", "sign"),
    [
        (lambda y, p: np.abs(y - p).max(), 1),
        (lambda y, p: np.mean((p[:, 0] < y) & (y < p[:, 2])), -1),
        (lambda y, p: -np.log(p[np.arange(len(y)), y.astype(int)]).mean(), 1),
        (lambda y, p: np.corrcoef(y, p)[0, 1], -1),
        (lambda y, p: sk.f1_score(y, p > 0.5), -1),
        (lambda y, p: 1 - sk.roc_auc_score(y, p), 1),
        (lambda y, p: np.mean(p.argmax(axis=1) == y), -1),
        (lambda y, p: np.mean(-np.log(p[:, 1]) - ((y - p[:, 0]) / p[:, 1]) ** 2 / 2), -1),
        (lambda y, p, weight, cost: np.average(cost * (y - p) ** 2, weights=weight), 1),
    ],
)
def test_a_functions_direction_is_found_by_trying_it(function, sign):
    assert resolve("metric", function).sign == sign


def test_a_direction_that_does_not_show_must_be_declared():
    def c_index(y, hazard, event):
        return resolve("metric", "concordance")(y, -hazard, event=event)

    with pytest.raises(InputError, match=r"c_index cannot choose.*greater_is_better"):
        _ = resolve("metric", c_index).sign
    c_index.greater_is_better = True
    assert resolve("metric", c_index).sign == -1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (sk.hinge_loss, "needs raw scores"),
        (sk.make_scorer(sk.roc_auc_score), "needs probabilities"),
        (sk.confusion_matrix, "one number"),
        (sk.make_scorer(sk.f1_score, pos_label="Yes"), "'Yes', which is not a class"),
        (lambda estimator, X, y: 0, "not a model and its rows"),
        (lambda y: 0, r"must take \(y, prediction\)"),
        (lambda y, p, weight: ("name", 0.0, True), "one number"),
        (lambda y, p, weight: sk.accuracy_score(y, p), "class codes and their probabilities"),
        (lambda y, p: 0, "has no argument `weight`"),
        (lambda y, p, weight, cost: 0, "needs the column 'cost'"),
    ],
)
def test_refusals_name_the_cause(given, cause):
    with pytest.raises(InputError, match=cause):
        resolve("metric", given).score(LABELLED, P, None, CLASSES)


def test_classes_take_columns_and_keep_their_call():
    class ByRow(Metric):
        def per_row(self, y, prediction, cost, optional=0):
            return cost * y + optional

    class Whole(Metric):
        def __call__(self, y, prediction, cost, weight=None):
            return np.average(cost * y, weights=weight)

    class OwnNames(Metric):
        def __call__(self, y, prediction, w=None, qid=None):
            return np.average(qid * y, weights=w)

    rows = Rows(None, Y, W, CODES, columns={"cost": CODES, "other": Y})
    for metric in (ByRow(), Whole(), OwnNames()):
        assert metric.score(rows, P) == pytest.approx(np.average(CODES * Y, weights=W))
    with pytest.raises(InputError, match="column 'cost', but the scored rows have 'costs'"):
        ByRow().score(Rows(None, Y, columns={"costs": CODES}), P)
