from unittest.mock import patch

import numba
import numpy as np
import polars as pl
import pytest

from gbbench.peers import Unsupported, make_peer

with patch.object(numba.config, "DISABLE_JIT", True):  # it would compile for half a minute
    chimeraboost = pytest.importorskip("chimeraboost")
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # its hashes, uncompiled


def test_its_defaults_are_the_librarys():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 1))
    y = X[:, 0] + rng.normal(size=30)
    theirs = chimeraboost.ChimeraBoostRegressor(random_state=0, thread_count=1).fit(X, y)
    peer = make_peer("chimeraboost", "regression", random_state=0, n_jobs=1).fit(X, y)
    assert peer.predict(X) == pytest.approx(theirs.predict(X))


def test_categories_text_labels_and_rounds():
    rng = np.random.default_rng(0)
    colour = rng.choice(["a", "b", "c", None], 120).tolist()
    X, y = pl.DataFrame({"colour": colour}), np.where([c in ("a", None) for c in colour], "x", "y")
    peer = make_peer("chimeraboost", "binary", n_estimators=8, max_depth=2, n_jobs=1).fit(X, y)
    assert peer.n_rounds_ == 8
    assert (peer.predict(X) == y).all()
    peer.set_params(early_stopping_rounds=2).fit(X, y, eval_set=[(X, y[::-1])])
    assert peer.n_rounds_ < 8


def test_what_it_lacks_is_refused():
    with pytest.raises(Unsupported, match="gamma"):
        make_peer("chimeraboost", "regression", gamma=1)
