"""Optuna's samplers and pruners, and several objectives."""

from datetime import datetime

import numpy as np
import optuna
import polars as pl
import pytest
from optuna.pruners import HyperbandPruner, MedianPruner
from optuna.samplers import GridSampler, NSGAIISampler, TPESampler
from polars.testing import assert_frame_equal
from sklearn.metrics import mean_absolute_error

from gbbench import GBRegressor, InputError, load_dataset, replay, sweep
from gbbench.data.splits import split_rows
from gbbench.studies.sweeps import result as result_module
from gbbench.studies.sweeps.config import SweepConfig

DATA = load_dataset({"name": "friedman", "rows": 200, "columns": 5})
CONFIG = {
    "auto": False,
    "name": "s",
    "model": {"n_estimators": 27, "early_stopping_rounds": 2},
    "space": {"max_depth": {"low": 1, "high": 4}, "learning_rate": {"low": 0.05, "high": 1}},
    "folds": 2,
    "trials": 14,
    "parallel": 2,
}
FOLDS = split_rows(DATA, SweepConfig(**CONFIG)).folds


def run(out=None, **changes):
    return sweep(CONFIG, data=DATA, out=out, workers=1, track=False, progress=False, **changes)


def stored(out):
    return optuna.load_study(study_name="s", storage=f"sqlite:///{out}/s/study.db")


def fitted(fold, **parameters):
    train, valid = map(DATA.take, FOLDS[fold])
    model = GBRegressor(**CONFIG["model"] | parameters, eval_metric="rmse")
    return model.fit(train.X, train.y, eval_set=[(valid.X, valid.y)]), valid


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(result_module, "write_sweep_report", lambda *_: None)
    return tmp_path


@pytest.mark.parametrize(
    "changes",
    [
        {"sampler": "qmc", "pruner": "hyperband"},
        {
            "sampler": "CMA-ES",
            "pruner": {"name": "patient", "wrapped_pruner": "median", "patience": 1},
        },
        {"sampler": TPESampler(seed=1, n_startup_trials=3), "pruner": HyperbandPruner(3)},
        {"sampler": {"name": "nsgaii", "population_size": 3}, "objectives": ["mae", "n_leaves"]},
    ],
    ids=["qmc", "cmaes", "tpe", "nsgaii"],
)
def test_a_restart_changes_no_trial(changes, out):
    run(out, trials=9, **changes)
    resumed, whole = run(out, **changes).trials, run(**changes).trials
    assert_frame_equal(resumed.drop("seconds"), whole.drop("seconds"))
    assert whole["learning_rate"].n_unique() > 4


def test_an_unseeded_sampler_keeps_its_trials_and_goes_on(out):
    first = run(out, trials=5, sampler=NSGAIISampler(population_size=2)).trials
    resumed = run(out, trials=8, sampler=NSGAIISampler(population_size=2)).trials
    assert_frame_equal(resumed.head(5), first)
    assert resumed["score"].count() == 8
    with pytest.raises(InputError, match="changed: sampler"):
        run(out, sampler=NSGAIISampler(population_size=3))


@pytest.mark.parametrize("sampler", ["brute_force", GridSampler({"max_depth": [1, 2, 3]})])
def test_a_sampler_that_runs_out_ends_the_sweep(sampler, out):
    for _ in range(2):
        trials = run(out, sampler=sampler, space={"max_depth": [1, 2, 3]}, parallel=8).trials
        assert sorted(trials["max_depth"]) == [1, 2, 3]


def test_trials_are_pruned_as_in_optunas_own_loop_and_stored_as_it_would(out):
    pruner = MedianPruner(n_startup_trials=3, n_warmup_steps=2)
    result = run(out, sampler="random", pruner=pruner, parallel=1)
    ours, theirs = stored(out).trials, optuna.create_study(pruner=pruner)
    steps = list(ours[0].intermediate_values)

    def objective(trial):
        curve = fitted(0, **ours[trial.number].params)[0].history_["valid"]["rmse"]
        for step in steps:
            trial.report(min(curve[:step]), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return result.trials["score"][trial.number]

    theirs.optimize(objective, len(ours))
    assert (steps[0], steps[-1]) == (1, 27)
    for mine, expected in zip(ours, theirs.trials, strict=True):
        assert (mine.number, mine.state) == (expected.number, expected.state)
        assert mine.intermediate_values == pytest.approx(expected.intermediate_values)
        assert mine.datetime_start == datetime.fromtimestamp(mine.user_attrs["gbbench"]["started"])
    cut_short = result.trials.filter(state="PRUNED", rounds=2)["trial"][0]
    assert replay(out / "s", cut_short, data=DATA).matches


def test_hyperband_leaves_whole_trials_alone_with_or_without_early_stopping():
    common = {"sampler": "random", "model": {"n_estimators": 108}, "trials": 8}
    full, pruned = run(**common).trials, run(pruner=HyperbandPruner(), **common).trials
    whole = pruned["state"] == "COMPLETE"
    assert pruned.filter(whole)["score"].equals(full.filter(whole)["score"])
    assert 6 <= pruned["rounds"].min() < 108


def test_the_pareto_front_is_optunas_and_the_objectives_are_a_plain_scripts(tmp_path):
    result = run(tmp_path, objectives=["n_leaves", "rmse", "mae"], trials=8)
    study = stored(tmp_path)
    assert study.metric_names == ["n_leaves", "rmse", "mae"]
    assert result.pareto["trial"].to_list() == [trial.number for trial in study.best_trials]
    assert 1 < len(result.pareto) < 8
    folds = [fitted(fold, **result.best_params) for fold in (0, 1)]
    leaves = np.mean([model.nodes()["feature"].null_count() for model, _ in folds])
    errors = np.mean([mean_absolute_error(rows.y, model.predict(rows.X)) for model, rows in folds])
    expected = [leaves, result.trials["score"].min(), errors]
    assert study.trials[result.best_trial].values == pytest.approx(expected)
    assert "pareto.png" in (tmp_path / "s/README.md").read_text("utf-8")
    assert (tmp_path / "s/pareto.png").is_file()


def test_a_higher_score_and_less_time_make_a_front():
    result = run(objectives=["r2", "seconds"], trials=6)
    assert result.pareto["score"].max() == result.trials["score"].max()
    assert result.pareto["seconds"].min() == result.trials["seconds"].min()
    assert (
        result.pareto.sort("score").select(pl.col("seconds").diff().min().fill_null(0)).item() >= 0
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sampler": "tpee"}, "Did you mean 'tpe'"),
        ({"sampler": MedianPruner()}, "one of Optuna's samplers"),
        ({"sampler": "os.getcwd"}, "one of Optuna's samplers"),
        ({"pruner": {"name": "hyperband", "min_resorce": 1}}, "Did you mean 'min_resource'"),
        ({"pruner": "percentile"}, "In pruner: .*percentile"),
        ({"pruner": "median", "objectives": ["rmse", "seconds"]}, "several objectives"),
        ({"objectives": ["n_leaves", "seconds"]}, "must be a metric"),
        ({"objectives": ["rmse", "leaves"]}, "Did you mean 'n_leaves'"),
        ({"objectives": ["rmse", "rmse"]}, "twice"),
        ({"objectives": ["rmse", "n_leaves"], "metric": "mae"}, "mae, must be one of them"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(tmp_path, **changes)
    assert not list(tmp_path.iterdir())
