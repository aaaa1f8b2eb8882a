"""A copy of a training row must not count as held out."""

import numpy as np
import pytest

from gbbench import Dataset, GBClassifier
from gbbench.studies.validation import splits_of

RNG = np.random.default_rng(0)
ONCE, LABELS = RNG.normal(size=(200, 3)), RNG.choice(["no", "yes"], 200, p=[0.7, 0.3])


@pytest.mark.parametrize("copies", [2, 8])
def test_early_stopping_finds_nothing_in_copied_noise(copies):
    model = GBClassifier(n_estimators=200, early_stopping_rounds=20, validation_fraction=0.3)
    model.fit(np.tile(ONCE, (copies, 1)), np.tile(LABELS, copies))
    assert model.best_score_ > 0.55  # the entropy of the labels is 0.61


@pytest.mark.parametrize("holdout", [None, 0.2])
def test_trains_splits_share_no_row_and_keep_the_classes_shares(holdout):
    data = Dataset(np.tile(ONCE, (3, 1)), np.tile(LABELS, 3), "binary")
    splits = splits_of(data, {}, holdout)
    assert len(splits) == (1 if holdout else 5)
    for fitting, validation in splits:
        assert not np.isin(validation.X, fitting.X).any()
        assert np.mean(validation.y == "yes") == pytest.approx(np.mean(LABELS == "yes"), abs=0.02)
