"""Every part works with every other, or the pair is refused with a reason."""

import itertools
import random

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gbbench import InputError, load
from gbbench.estimators import estimator_for
from gbbench.registry import components, is_built_in, lookup


def built_in(kind):
    return [name for name, found in components(kind).items() if is_built_in(found)]


AXES = {
    "task": ["regression", "binary", "multiclass", "ranking", "targets", "many classes"],
    "booster": [name for name in built_in("booster") if name != "auto"],  # it picks its own parts
    "splitter": [None, *built_in("splitter")],
    "grow_policy": [None, "lossguide", "symmetric"],
    "row_sampler": [None, *built_in("row_sampler")],
    "leaf_model": [None, "linear"],
    "multi_strategy": [None, "multi_output_tree"],
    "encoders": [None, *((name,) for name in built_in("encoder"))],
}
TASK_OF = {"targets": "regression", "many classes": "multiclass"}


def refusal(case):
    """What the message must say, if these parts make no sense together."""
    booster, task = lookup("booster", case["booster"]), case["task"]
    unused = [key for key in list(AXES)[2:] if case[key] and key not in booster.defaults]
    reasons = [f"does not use {key}" for key in unused if key != "encoders"]
    if TASK_OF.get(task, task) not in booster.tasks:
        reasons.append(f"not for {TASK_OF.get(task, task)}")
    if (case["grow_policy"], case["splitter"]) == ("symmetric", "exact"):
        reasons.append("needs a splitter that makes bins")
    if (case["booster"], task) == ("adaboost", "targets"):
        reasons.append("takes one target")
    return "|".join(reasons)


def covering(cases, size):
    """Enough of the cases to hold every choice of so many values that any of them holds."""
    seen, chosen = set(), []
    for least_new in (12, 8, 5, 3, 2, 1):
        for case in cases:
            if len(new := set(itertools.combinations(case.items(), size)) - seen) >= least_new:
                seen |= new
                chosen.append(case)
    return chosen


EVERY = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]
random.Random(0).shuffle(EVERY)
REFUSED = {(refusal(case), case["booster"]): case for case in EVERY}
SOUND = covering([case for case in EVERY if not refusal(case)], 2)


def name_of(case):
    return "-".join(
        str(value[0] if key == "encoders" else value) for key, value in case.items() if value
    )


def set_up(case):
    rng, (task, *_), n = np.random.default_rng(0), case.values(), 300
    a, b, kind = rng.normal(size=n), rng.normal(size=n), rng.choice(list("pqrs"), n)
    X = pl.DataFrame({"a": a, "b": np.where(b > 1, np.nan, b), "kind": kind})
    signal = 2 * a + (kind == "q") + rng.normal(size=n) / 3
    y = {
        "regression": signal,
        "targets": np.column_stack([signal, b - a]),
        "binary": signal > 0,
        "many classes": np.digitize(signal, np.linspace(-2, 2.5, 6)),
    }.get(task, np.digitize(signal, [-0.5, 1.2]))
    given = {"X": X, "y": y, "sample_weight": rng.uniform(0.5, 2, n)}
    given |= {"qid": np.arange(n) // 10} if task == "ranking" else {}
    parts = {key: case[key] for key in list(AXES)[1:]}
    if case["booster"] != "gblinear":
        parts |= {"max_depth": 3, "max_leaves": 6, "subsample": 0.7}
    return estimator_for(TASK_OF.get(task, task), n_estimators=6, n_jobs=1, **parts), given, signal


@pytest.mark.parametrize("case", SOUND, ids=name_of)
def test_parts_combine(case, tmp_path, monkeypatch):
    model, given, signal = set_up(case)
    X = given["X"]
    raw = model.fit(**given).predict_raw(X)
    predicted = model.predict(X).reshape(len(X), -1)[:, 0]
    assert np.corrcoef(predicted, signal)[0, 1] > 0.5
    stages = list(model.staged_predict_raw(X))
    assert_allclose(stages[-1], raw, atol=1e-10)
    if model.model_.combine != "median":
        values = model.predict_contributions(X)
        assert values.shape[-1] == X.width + 1
        assert_allclose(values.sum(axis=-1), raw, atol=1e-9)

    # So that threads share even this small a table.
    monkeypatch.setattr("gbbench.engine.growing.tree_grower._LEAST_WORK_TO_SHARE", 0)
    monkeypatch.setattr("gbbench.engine.gradient_trees._LEAST_WORK_FOR_THREADS", 0)
    monkeypatch.setattr("gbbench.engine.linear_leaves._ROWS_TO_SHARE", 0)
    assert_array_equal(model.set_params(n_jobs=2).fit(**given).predict_raw(X), raw)

    model.set_params(n_estimators=3, n_jobs=1).fit(**given).save(tmp_path / "model.gbb")
    resumed = load(tmp_path / "model.gbb")
    assert_array_equal(resumed.predict_raw(X), model.predict_raw(X))
    resumed.set_params(warm_start=True, n_estimators=6).fit(**given)
    assert_allclose(resumed.predict_raw(X), raw, rtol=0, atol=1e-9)


def test_parts_that_make_no_sense_together_are_refused():
    for (reason, _), case in REFUSED.items():
        if reason:
            model, given, _ = set_up(case)
            with pytest.raises(InputError, match=reason):
                model.fit(**given)
