"""However the work is shared, a seed gives one model, and each row's score follows its leaf."""

import queue
import signal
import threading
from concurrent.futures import CancelledError

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gbbench import GBRegressor, threads
from gbbench.boosters.gbtree import GBTree
from gbbench.engine.growing import tree_grower
from gbbench.engine.growing.state import Scratch
from gbbench.engine.growing.tree_grower import TreeGrower
from gbbench.threads import CORES, thread_count

RNG = np.random.default_rng(0)
N = 70_000
NUMBERS = np.where(RNG.random((N, 5)) < 0.1, np.nan, RNG.normal(size=(N, 5)))
FEW, MANY = RNG.integers(6, size=N), RNG.integers(3000, size=N)
Y = np.nansum(NUMBERS[:, :2], axis=1) ** 2 + FEW % 2 + MANY % 3 + RNG.normal(size=N)
TABLES = {
    "frame": pl.DataFrame(NUMBERS).with_columns(few=FEW.astype(str), many=MANY.astype(str)),
    "sparse": sparse.hstack([NUMBERS[:, :2], sparse.random_array((N, 90), density=0.02, rng=0)]),
}


class Audited(GBTree):
    def finish(self, fit):
        assert_allclose(fit.raw, fit.model.raw(fit.rows.X), atol=1e-9)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    "how",
    [
        {"max_depth": 1},
        {"max_depth": 9, "min_samples_leaf": 5},
        {"max_depth": 7, "gamma": 30, "prune": "post"},
        {"max_depth": 0, "max_leaves": 40, "grow_policy": "lossguide"},
        {"splitter": "exact"},
        {"max_bin": 1000, "subsample": 0.5},
        {"reg_lambda": 0, "subsample": 0.7, "colsample_bynode": 0.6},
        {"booster": "adaboost", "max_depth": 7},
        {"max_depth": 0, "n_estimators": 1},
    ],
)
def test_any_number_of_threads_gives_one_model(table, how, monkeypatch):
    monkeypatch.setattr(threads, "CORES", 5)
    settings = {"booster": Audited(), "n_estimators": 3} | how
    one, *others = (GBRegressor(n_jobs=n, **settings).fit(TABLES[table], Y) for n in (1, 2, 5))
    for other in others:
        assert other.nodes().equals(one.nodes())


def test_a_table_too_wide_for_subtrees_gives_the_same_model(monkeypatch):
    one = GBRegressor(n_estimators=3, n_jobs=1).fit(TABLES["frame"], Y)
    monkeypatch.setattr(threads, "CORES", 3)
    monkeypatch.setattr(tree_grower, "_MOST_BYTES_FOR_SUBTREES", 0)
    monkeypatch.delattr(Scratch, "for_worker")
    assert GBRegressor(n_estimators=3).fit(TABLES["frame"], Y).nodes().equals(one.nodes())


@pytest.mark.parametrize(
    ("allowed", "threads"), [("1", 1), ("1,4", 1), ("", CORES), ("999", CORES)]
)
def test_the_default_threads_keep_to_what_openmp_is_allowed(monkeypatch, allowed, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", allowed)
    assert (thread_count(None), thread_count(-1)) == (threads, CORES)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_ends_a_large_tree_in_the_middle(monkeypatch, n_jobs):
    grow, interrupt, ends = TreeGrower.grow, threading.Lock(), queue.Queue()

    def interrupted(self, target, key):
        if interrupt.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            grow(self, target, key)
        except CancelledError:
            ends.put("cancelled")
            raise
        ends.put("finished")

    monkeypatch.setattr(TreeGrower, "grow", interrupted)
    noise = np.random.default_rng(0).normal(size=(400_000, 6))
    with pytest.raises(KeyboardInterrupt):
        GBRegressor(booster="random_forest", n_jobs=n_jobs).fit(noise[:, 1:], noise[:, 0])
    assert ends.get(timeout=60) == "cancelled"
