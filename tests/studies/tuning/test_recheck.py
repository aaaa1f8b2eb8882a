"""Stored results are reused if, and only if, the code still computes them."""

import importlib
import sys

import numpy as np
import optuna
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import gbbench
from gbbench import InputError, Loss, Metric, load_dataset, register, registry
from gbbench.boosters.gbtree import GBTree
from gbbench.studies.comparisons import run as comparison_run
from gbbench.studies.sweeps import result as sweep_result

DATA = load_dataset({"name": "friedman", "rows": 120, "columns": 5})
QUIET = {"name": "study", "workers": 1, "track": False, "progress": False}
GRID = {"folds": 2, "sampler": "grid"}
DEPTHS = {"max_depth": [1, 2, 3]}


def sweep(out, model, space=DEPTHS, data=DATA, trials=3, **more):
    model = {"n_estimators": 6, **model}
    config = {"model": model, "space": space, "trials": trials, **GRID, **more}
    return gbbench.sweep(config, data=data, out=out and out / "sweep", auto=False, **QUIET)


def compare(out, model, space=DEPTHS, data=DATA, trials=3, **more):
    methods = {"mine": {"model": {"n_estimators": 6, **model}, "space": space}}
    config = {"methods": methods, "trials": trials, "repeats": 1, **GRID, **more}
    return gbbench.compare(config, data=[data], out=out and out / "compare", **QUIET).scores


@pytest.fixture(autouse=True)
def bare(monkeypatch):
    """No reports, which are slow, and no plug-ins left behind."""
    monkeypatch.setattr(sweep_result.Writer, "_write_up", lambda *_: None)
    monkeypatch.setattr(comparison_run, "write_comparison_report", lambda *_: None)
    before = set(registry._table)
    yield
    for key in registry._table.keys() - before:
        if not registry.is_built_in(registry._table[key]):
            del registry._table[key]


def assert_noticed(out, edit, *study, **more):
    stored = sweep(out, *study, **more).trials
    compare(out, *study, **more)
    edit()
    with pytest.raises(InputError, match=r"changed: plug-ins.*takes no new trials"):
        sweep(out, *study, **more)
    kept = pl.read_csv(out / "sweep/study/trials.csv", schema=stored.schema)
    assert_frame_equal(kept, stored)
    after, fresh = compare(out, *study, **more), compare(None, *study, **more)
    assert_frame_equal(after.drop("seconds"), fresh.drop("seconds"))
    assert compare(out, *study, **more).equals(after)
    names = optuna.get_all_study_names(f"sqlite:///{out}/compare/study/study.db")
    assert sum(name.startswith("mine") for name in names) == 2  # the old results and the new


HELPERS = {
    "function": "def shift(y): return y + {0}",
    "array": "import numpy\nTABLE = numpy.array([{0}])\ndef shift(y): return y + TABLE[0]",
    "partial": "import functools, operator\nshift = functools.partial(operator.add, {0})",
    "numba": "import numba\n@numba.njit\ndef add(): return {0}\ndef shift(y): return y + add()",
}


@pytest.mark.parametrize("kind", HELPERS)
def test_an_edit_to_what_a_plug_in_imports_is_noticed(kind, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (helper := tmp_path / f"shift_by_{kind}.py").write_text(HELPERS[kind].format(0.0))
    (plugin := tmp_path / "plugin.py").write_text(
        f"import gbbench, {helper.stem}\n"
        "@gbbench.register('loss', 'shifted')\n"
        "class Shifted(gbbench.Loss):\n"
        f"    def value(self, y, raw): return (raw - {helper.stem}.shift(y)) ** 2\n"
    )

    def edit():
        helper.write_text(HELPERS[kind].format(30.0))
        importlib.reload(sys.modules[helper.stem])

    assert_noticed(tmp_path, edit, {"loss": "shifted"}, plugins=[plugin])


def test_an_edit_that_only_late_rounds_of_a_losing_booster_reach_is_noticed(tmp_path):
    last = np.array([6])

    @register("booster", "hasty")
    class Hasty(GBTree):
        defaults = GBTree.defaults | {"learning_rate": 0.001}

        def round(self, fit, index):
            return super().round(fit, index) if index < last[0] else None

    space = {"booster": ["gbtree", "hasty"]}
    assert sweep(None, {}, space).best_params == {"booster": "gbtree"}
    assert_noticed(tmp_path, lambda: last.fill(5), {}, space)


def test_an_edit_to_a_splitter_is_noticed(tmp_path):
    cuts = np.array([0.25, 0.5, 0.75])
    register("splitter", "fixed_cuts")(lambda *_: cuts.copy())
    assert_noticed(tmp_path, lambda: cuts.put(1, 0.6), {"splitter": "fixed_cuts"})


@pytest.mark.parametrize("edit", ["test rows", "direction"])
def test_an_edit_to_a_metric_is_noticed(edit, tmp_path):
    on_test_rows = np.ones(1)

    @register("metric", "mine")
    class Mine(Metric):
        def per_row(self, y, prediction):
            return np.abs(y - prediction) * (on_test_rows if len(y) == 24 else 1)

    edits = {
        "test rows": lambda: on_test_rows.fill(2),
        "direction": lambda: setattr(Mine, "greater_is_better", True),
    }
    assert_noticed(tmp_path, edits[edit], {}, metric="mine")


def test_an_edit_that_mends_a_failed_trial_is_noticed(tmp_path):
    limit = np.array([2.5])

    @register("loss", "limited")
    class Limited(Loss):
        size: float = 1.0

        def value(self, y, raw):
            assert self.size < limit[0]
            return (raw - y) ** 2

    space = {"loss.size": [1, 2, 3]}
    stored = sweep(tmp_path, {"loss": "limited"}, space).trials
    assert sweep(tmp_path, {"loss": "limited"}, space).trials.equals(stored)
    assert_noticed(tmp_path, lambda: limit.fill(9), {"loss": "limited"}, space)


@settings(derandomize=True, deadline=None, max_examples=6, suppress_health_check=list(HealthCheck))
@given(row=st.integers(0, 119), size=st.sampled_from([1, 2, 3, 4]))
def test_a_sweep_goes_on_exactly_if_an_edit_of_one_row_at_one_setting_changes_nothing(
    row, size, tmp_path_factory
):
    out, pull = tmp_path_factory.mktemp("sweep"), np.zeros(1)

    @register("loss", "picky")
    class Picky(Loss):
        size: int = 0

        def value(self, y, raw):
            return (raw - y - pull * (y == DATA.y[row]) * (self.size == size)) ** 2

    study = {"loss": "picky"}, {"loss.size": [1, 2, 3]}
    stored = sweep(out, *study).trials["score"]
    pull.fill(5)
    if sweep(None, *study).trials["score"].equals(stored):
        assert sweep(out, *study).trials["score"].equals(stored)
    else:
        with pytest.raises(InputError, match=r"trial \d scored"):
            sweep(out, *study)


def test_a_cosmetic_edit_loses_nothing(tmp_path):
    file = tmp_path / "plugin.py"
    head = "import gbbench\n@gbbench.register('loss', 'tidy')\nclass Tidy(gbbench.Loss):\n"
    study = {"model": {"loss": "tidy"}, "plugins": [file]}
    file.write_text(f"{head} def value(self, y, raw): return (raw - y) ** 2 / 3")
    trials, scores = sweep(tmp_path, trials=2, **study).trials, compare(tmp_path, **study)
    file.write_text(f"{head} def value(self, y, f):\n  r = y - f  # why\n  return r * (r / 3)")
    extended = sweep(tmp_path, **study).trials
    assert len(extended) == 3
    assert extended.head(2).equals(trials)
    assert compare(tmp_path, **study).equals(scores)


@pytest.mark.parametrize(
    "default",
    [{"reg_lambda": 77}, {"max_depth": 1}, {"n_estimators": 4}],
    ids=["of the trials", "that is swept", "that the model sets"],
)
def test_after_a_default_changes_a_sweep_opens_but_takes_no_trial(
    default, tmp_path, monkeypatch, capsys
):
    stored = sweep(tmp_path, {}, trials=2)
    model = (stored.folder / "model.gbb").read_bytes()
    monkeypatch.setattr(GBTree, "defaults", GBTree.defaults | default)
    with pytest.raises(InputError, match=r"changed: gbbench\): .* scored .* and now"):
        sweep(tmp_path, {})
    opened = sweep(tmp_path, {}, trials=2)
    assert "made by other code" in capsys.readouterr().err
    assert opened.trials.equals(stored.trials)
    assert (opened.test_score, opened.default_score) == (stored.test_score, stored.default_score)
    assert (stored.folder / "model.gbb").read_bytes() == model


def test_after_a_default_changes_every_split_is_computed_again_and_none_deleted(
    tmp_path, monkeypatch
):
    before = compare(tmp_path, {}, repeats=3, trials=0)
    monkeypatch.setattr(GBTree, "defaults", GBTree.defaults | {"reg_lambda": 77})
    after = compare(tmp_path, {}, repeats=3, trials=0)["score"]
    assert after.equals(compare(None, {}, repeats=3, trials=0)["score"])
    assert (after != before["score"]).all()
    studies = optuna.get_all_study_summaries(f"sqlite:///{tmp_path}/compare/study/study.db")
    tests = [study.user_attrs.get("test of defaults") for study in studies]
    assert {test["scores"][0] for test in tests if test} == {*before["score"], *after}


def test_another_source_of_gbbench_that_computes_the_same_goes_on(tmp_path, monkeypatch):
    trials, scores = sweep(tmp_path, {}, trials=2).trials, compare(tmp_path, {})
    for module in ("tuning.journal", "sweeps.resuming"):
        monkeypatch.setattr(f"gbbench.studies.{module}.code_version", lambda: "9.0+other")
    assert sweep(tmp_path, {}).trials.head(2).equals(trials)
    assert compare(tmp_path, {}).equals(scores)


def test_the_checks_grow_few_of_a_sweeps_trees(tmp_path, monkeypatch):
    grown, real = [], GBTree.rounds
    monkeypatch.setattr(GBTree, "rounds", lambda *call: grown.extend(made := real(*call)) or made)
    study = {"n_estimators": 100}, {"reg_lambda": list(range(20))}, DATA, 20
    sweep(tmp_path, *study)
    whole = len(grown)
    sweep(tmp_path, *study)
    assert 0 < len(grown) - whole < whole / 10


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear", "adaboost", "random_forest"])
def test_unchanged_code_passes_with_thinned_curves(booster, tmp_path):
    study = {"booster": booster, "n_estimators": 55}, {"random_state": [1, 2, 3]}
    stored = sweep(tmp_path, *study, trials=2).trials
    assert sweep(tmp_path, *study).trials.head(2).equals(stored)
