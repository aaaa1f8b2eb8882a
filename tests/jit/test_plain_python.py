"""With the JIT off, kernels run as plain Python, which checks every index that they use."""

import os
import subprocess
import sys
import traceback
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import gbbench
from gbbench import GBClassifier, GBRegressor, threads
from gbbench.engine import compiled_rounds, round_kernel
from gbbench.engine.growing import allocation, growth, parallel, tree_grower
from gbbench.engine.histograms import bundles, filling, layout, storage
from gbbench.engine.histograms import finder as histogram
from gbbench.engine.presorted import finder as presorted
from gbbench.jit import JIT_IS_OFF
from gbbench.trees import predict

RNG = np.random.default_rng(0)
N = 330
A, FEW, SOME = RNG.normal(size=N), RNG.integers(4, size=N), RNG.integers(14, size=N)
Y = A + FEW % 2 + SOME % 3 + RNG.normal(size=N) / 2
FRAME = pl.DataFrame({"a": A.round(1), "b": np.where(A > 1, np.nan, RNG.random(N).round(1))})
FRAME = FRAME.with_columns(few=FEW.astype(str), some=SOME.astype(str))
SPARSE = sparse.random_array((N, 18), density=0.08, rng=0, format="csr").multiply(5).ceil()
SPARSE = sparse.hstack([(A * (A > 0))[:, None].round(1), SPARSE], format="csr")
# More levels than a byte holds. One stands out, for a listed set; the rest need a bit set.
LEVEL = np.append(np.arange(810) % 270, [270] * 30)
WIDE = pl.DataFrame({"x": RNG.integers(5, size=len(LEVEL)), "k": LEVEL.astype(str)})
WIDE_Y = 5.0 * (LEVEL % 2) + 99 * (LEVEL == 270)
BOUNDED = {"reg_alpha": 0.1, "min_samples_leaf": 3, "subsample": 0.9}
CASES = [
    (FRAME, {}),
    (FRAME, {"reg_lambda": 0, "feature_weights": [3, 1, 1, 1], "colsample_bylevel": 0.8}),
    (WIDE, {}),
    (WIDE, {"splitter": "exact"}),
    (WIDE, {"max_depth": 2, "subsample": 0.9}),
    (FRAME, BOUNDED | {"colsample_bytree": 0.8, "loss": "huber"}),
    (FRAME, {"max_leaves": 4, "grow_policy": "lossguide", "prune": "post", "gamma": 5}),
    (FRAME, {"splitter": "exact"} | BOUNDED),
    (FRAME, {"grow_policy": "symmetric", "subsample": 0.8, "max_depth": 5}),
    (WIDE, {"grow_policy": "symmetric"}),
    (FRAME, {"splitter": "random"}),
    (SPARSE, {"grow_policy": "symmetric", "subsample": 0.9}),
    (SPARSE, {}),
    (SPARSE, {"splitter": "approx", "max_bin": 4, "reg_lambda": 0}),
    (SPARSE, BOUNDED | {"loss": "huber"}),
    (SPARSE, {"splitter": "exact", "monotone_constraints": {0: 1}}),
    (SPARSE.toarray() + RNG.random(SPARSE.shape) / 9, {"max_depth": 4}),
    (
        SPARSE.toarray(),
        {"max_bin": 8, "interaction_constraints": [[0, 1]], "colsample_bynode": 0.9},
    ),
]


def predictions():
    found, size = [], {"n_estimators": 1, "max_depth": 3, "n_jobs": 3}
    for X, how in CASES:
        model = GBRegressor(**size | how).fit(X, WIDE_Y if X is WIDE else Y)
        found += [
            model.predict(X),
            model.predict(X[:1]),
            model.predict(X),
            model.predict_contributions(X[:9]),
        ]
    outliers = Y + 1e9 * (FEW == 0) - 1e9 * (FEW == 1) * (FEW == 0).sum() / (FEW == 1).sum()
    rescaled = GBRegressor(**size | {"max_depth": 4}).fit(FRAME, outliers)  # in finer units below
    found.append(rescaled.predict(FRAME) / 1e9)
    for how in {"criterion": "entropy"}, {"splitter": "exact"}, {"grow_policy": "symmetric"}:
        forest = GBClassifier(booster="random_forest", **size, **how)
        found.append(forest.fit(FRAME, np.digitize(Y, [1, 2])).predict_raw(FRAME))
    for labels in Y > 1, np.digitize(Y, [1, 2]):  # several rounds in one call
        model = GBClassifier(**size | {"n_estimators": 2, "subsample": 0.9})
        found.append(model.fit(FRAME, labels).predict_raw(FRAME))
    found.append(GBRegressor(**size).fit(FRAME, Y, 1 + FEW).predict(FRAME))  # rows with repeats
    found.append(GBRegressor(**size).fit(FRAME, Y, 1e3**FEW).predict(FRAME))  # summed in float64
    for X in SPARSE, SPARSE.toarray():
        found.append(GBRegressor(booster="gblinear", n_estimators=1).fit(X, Y).predict(X))
    return np.concatenate([np.ravel(each) for each in found])


def predictions_with_all_work_shared():
    """Small tables stand in for large ones, and the grower lets a helper go first in every job."""
    assert JIT_IS_OFF
    threads.CORES, tree_grower._LEAST_WORK_TO_SHARE, allocation._FIRST_SET_WORDS = 3, 0, 2
    parallel._STEPS_A_PART, storage._PANEL, layout.GROUP_CELLS = 100, 16, 200
    storage._UNROLLED, storage._TILE_ROWS = 4, 200
    bundles._ROWS_A_CODE, filling._STEPS_TO_MERGE = 4, 1
    parallel._SPINS_BEFORE_GIVING_WAY, parallel._SPINS_BEFORE_LEAVING = 0, np.inf
    predict._NODES_A_FEATURE_TO_BIN = 1  # so that each second batch is binned
    compiled_rounds._LEAST_WORK_FOR_THREADS, compiled_rounds._FEWEST = 0, 8
    compiled_rounds._CELLS_A_CHUNK, round_kernel._FEWEST_ROWS_TO_SUM = 0, 100
    helped = defaultdict(set)

    def watch(finder):
        def perform(self, state, task, perform=finder.perform):
            if task.worker:
                helped[finder].add(task.job)
            elif task.parts > 1 and state.scratch.threads > 1:
                parallel.wait_for(state.scratch.jobs, parallel.DONE, 1)
            perform(self, state, task)

        finder.perform = perform

    def take_subtrees(shared, finder, state, worker, take=growth._take_subtrees):
        if worker:
            helped[type(finder)].add("subtrees")
        else:
            parallel.wait_for(shared.jobs, parallel.OWN_WORK_DONE, 1)
        take(shared, finder, state, worker)

    def or_exit(call, *arguments):  # the waits above would outlast a thread that failed
        try:
            return call(*arguments)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    parallel.Helpers._serve = staticmethod(or_exit)
    watch(histogram.HistogramFinder)
    watch(presorted.PresortedFinder)
    watch(round_kernel.Rounds)
    growth._take_subtrees = take_subtrees
    found = or_exit(predictions)
    assert helped[histogram.HistogramFinder] == {*range(histogram.ASSIGN_LEAVES + 1), "subtrees"}, (
        helped
    )
    assert helped[presorted.PresortedFinder] == {*range(presorted.BY_FEATURE + 1), "subtrees"}
    assert helped[round_kernel.Rounds] == {*range(round_kernel.ADD + 1)}
    return found


def test_dense_sparse_categorical_and_threaded_kernels_keep_in_bounds(tmp_path):
    settings = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(gbbench.__file__).parents[1])}
    command = [sys.executable, __file__, tmp_path / "plain.npy"]
    env = os.environ | settings
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "plain.npy"), predictions(), atol=1e-12)


if __name__ == "__main__":
    np.save(sys.argv[1], predictions_with_all_work_shared())
