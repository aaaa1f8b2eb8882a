import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression

from gbbench.data import generators
from gbbench.errors import InputError

ALL = [
    generators.Binary,
    generators.Regression,
    generators.Multiclass,
    generators.Ranking,
    generators.BagOfWords,
    generators.Moons,
    generators.Friedman,
    generators.Linear,
]


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize("generator", ALL)
def test_the_seed_decides_the_rows(generator):
    first, again, other = (generator(rows=101, seed=seed).load() for seed in (1, 1, 2))
    assert first.X.shape[0] == len(first.y) == 101
    assert np.array_equal(dense(first.X), dense(again.X)) and np.array_equal(first.y, again.y)
    assert not np.array_equal(dense(first.X), dense(other.X))


@pytest.mark.parametrize("columns", [1, 5, 8, 50])
def test_pair_effects_are_standardised_at_any_width(columns):
    data = generators.Regression(rows=20_000, columns=columns, noise=0).load()
    assert data.X.shape == (20_000, columns)
    assert data.y.mean() == pytest.approx(0, abs=0.06)
    assert data.y.std() == pytest.approx(1, abs=0.06)


def test_binary_labels_follow_their_log_odds():
    data = generators.Binary(rows=20_000).load()
    fit = LogisticRegression(C=1e6).fit(generators.pair_effects(data.X)[:, None], data.y)
    assert fit.coef_.item() == pytest.approx(2, abs=0.1)


def test_every_class_and_grade_occurs():
    assert set(generators.Multiclass(rows=3000, classes=32).load().y) == set(range(32))
    ranking = generators.Ranking(rows=2000, query_size=25).load()
    assert set(ranking.y) == {0, 1, 2, 3, 4}
    assert set(np.bincount(ranking.groups)) == {25}


def test_what_is_learnt_from_one_seed_holds_for_another():
    train, test = (generators.BagOfWords(rows=1000, seed=seed).load() for seed in (0, 1))
    assert train.X.has_canonical_format and set(train.X.sum(axis=1)) == {60}
    assert LogisticRegression().fit(train.X, train.y).score(test.X, test.y) > 0.8
    near, far = generators.Linear(noise=0).load(), generators.Linear(noise=0, spread=3).load()
    assert LinearRegression().fit(near.X, near.y).score(far.X, far.y) > 0.9999


def test_a_bad_size_is_named():
    with pytest.raises(InputError, match="rows"):
        generators.Binary(rows=0)
