"""A sweep's runs, through what users do in MLflow and to the folder."""

import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbbench
from gbbench.studies.sweeps.replay import Replay
from gbbench.studies.tuning.fitting import TrialResult
from gbbench.tracking import Run, Tracker
from gbbench.tracking.packing import pack
from gbbench.tracking.store import MLFLOW_DEFAULTS

NOTE, PARENT = "mlflow.note.content", "mlflow.parentRunId"
PLUGIN = """
from gbbench import Loss, register

@register("loss", "travelling")
class Travelling(Loss):
    def value(self, y, raw):
        return (y - raw) ** 2 / 2
"""


def write_table(path="t.csv", names=("a", "b")):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, len(names))), columns=names)
    table.assign(y=3 * table[names[0]]).to_csv(path, index=False)
    return table


def sweep(**changes):
    config = {
        "name": "tune",
        "dataset": {"path": "t.csv", "target": "y"},
        "model": {"learning_rate": 0.1},
        "space": {"n_estimators": [2, 3, 4, 5, 6, 7]},
        "sampler": "grid",
        "folds": 2,
        "trials": 2,
        "auto": False,
    }
    return gbbench.sweep(config | changes, workers=1, progress=False)


def split(runs):
    (parent,) = [run for run in runs if PARENT not in run.data.tags]
    return parent, [run for run in runs if run is not parent]


def predictions(uri, X):
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(uri).predict(X)


def test_a_registered_model_outlasts_an_extension_and_a_move(client, enter, linked, tmp_path):
    import mlflow

    X, first = write_table(), sweep(trials=1)
    parent, _ = split(linked(client, "sweep tune")[1])
    mlflow.register_model(f"runs:/{parent.info.run_id}/model", "tuned")
    registered = gbbench.load(first.folder / "model.gbb").predict(X)

    extended = sweep(trials=6)
    best = gbbench.load(extended.folder / "model.gbb").predict(X)
    assert not np.allclose(best, registered)
    client = enter(Path.cwd().rename(tmp_path / "moved here"))
    np.testing.assert_array_equal(predictions("models:/tuned/1", X), registered)
    assert client.get_run(parent.info.run_id).data.metrics["test_score"] == first.test_score

    successor, trials = split(linked(client, "sweep tune")[1])
    assert [trial.data.tags[PARENT] for trial in trials] == [successor.info.run_id] * 6
    uri = f"runs:/{successor.info.run_id}/model"
    np.testing.assert_array_equal(predictions(uri, X), best)
    assert uri in successor.data.tags[NOTE]
    assert f"`test_score`, {extended.test_score:.5g}" in successor.data.tags[NOTE]


def test_each_best_model_is_listed_once_and_the_run_names_the_latest(client, linked):
    import mlflow

    X = write_table()
    *_, last = (sweep(trials=trials) for trials in (1, 1, 6))
    parent, _ = split(linked(client, "sweep tune")[1])
    latest, _ = client.search_logged_models([parent.info.experiment_id])
    assert {metric.key: metric.value for metric in latest.metrics}["test_score"] == last.test_score
    uri, best = f"runs:/{parent.info.run_id}/model", gbbench.load(last.folder / "model.gbb")
    assert latest.params["n_estimators"] == str(best.n_rounds_)
    np.testing.assert_array_equal(predictions(uri, X), best.predict(X))
    assert mlflow.register_model(uri, "tuned").source == latest.model_uri


def test_the_link_shows_only_the_latest_sweep_of_a_name_and_charts_it(client, linked):
    write_table()
    shutil.rmtree(sweep().folder)
    result = sweep(metric="mae")
    view, runs = linked(client, "sweep tune")
    _, trials = split(runs)
    assert [trial.data.metrics["score"] for trial in trials] == sorted(result.trials["score"])
    curve, scatter = view["compareRunCharts"]
    assert len(client.get_metric_history(trials[0].info.run_id, curve["metricKey"])) > 1
    assert (scatter["xaxis"]["key"], scatter["yaxis"]["key"]) == ("n_estimators", "score")
    assert "test_score" in client.get_experiment_by_name("sweep tune").tags[NOTE]


def test_a_long_recipe_replays_after_its_files_have_moved(
    client, enter, linked, tmp_path, monkeypatch
):
    names = [f"a measurement with a long name, number {number}" for number in range(250)]
    Path("data").mkdir()
    write_table("data/t.csv", names)
    Path("loss.py").write_text(PLUGIN)
    model = {"loss": "travelling", "monotone_constraints": dict.fromkeys(names, 1)}
    dataset = {"path": "data/t.csv", "target": "y"}
    folder = sweep(dataset=dataset, model=model, plugins=["loss.py"], trials=1).folder
    _, (trial,) = split(linked(client, "sweep tune")[1])
    enter(moved := Path.cwd().rename(tmp_path / "moved"))
    monkeypatch.chdir(tmp_path)
    assert gbbench.replay(moved / folder, 0).matches

    shutil.rmtree(moved / folder)
    for key in MLFLOW_DEFAULTS:
        monkeypatch.delenv(key, raising=False)
    environment = dict(os.environ)
    assert gbbench.replay(trial.info.run_id).matches
    with pytest.raises(gbbench.InputError, match="not found"):
        gbbench.replay("0" * 32)
    assert dict(os.environ) == environment


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.floats(1e-12, 1e12), min_size=2, max_size=5), st.integers(-100, 100))
def test_a_replay_matches_within_rounding_and_no_further(scores, last_bits):
    rounded = [score + last_bits * np.spacing(score) for score in scores]
    again = Replay("rmse", {}, TrialResult("COMPLETE", rounded), scores, "")
    assert again.matches
    assert replace(again, recorded_scores=scores[:1]).matches  # it was pruned
    assert not replace(again, recorded_scores=[*scores[:-1], scores[-1] * (1 + 1e-7)]).matches
    assert not replace(again, outcome=TrialResult("FAIL")).matches


def test_a_store_of_the_first_release_opens_whole(enter, linked, tmp_path):
    """The archive is a folder, less its figures, after a `train`, two sweeps and a registration."""
    import mlflow

    with tarfile.open(Path(__file__).with_name("store_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    client = enter(tmp_path)
    X = pd.read_csv("t.csv")
    dated = X.assign(day=pd.to_datetime(X["day"], dayfirst=True))

    (trained,) = linked(client, "train")[1]
    assert len(client.get_metric_history(trained.info.run_id, "valid/rmse")) == 3
    assert (
        "feature"
        in Path(client.download_artifacts(trained.info.run_id, "importance.csv")).read_text()
    )
    logged = predictions(f"runs:/{trained.info.run_id}/model", X)
    np.testing.assert_array_equal(logged, gbbench.load("m.gbb").predict(dated))
    tuned = gbbench.load("results/sweeps/tune/model.gbb").predict(dated)

    for name in ("wide", "tune"):  # the recipes of the first were cut short
        parent, trials = split(linked(client, f"sweep {name}")[1])
        assert [gbbench.replay(trial.info.run_id).matches for trial in trials] == [True, True]

    gbbench.sweep("tune.yaml", workers=1, progress=False)
    resumed, same_trials = split(linked(client, "sweep tune")[1])
    assert [run.info.run_id for run in (resumed, *same_trials)] == [
        run.info.run_id for run in (parent, *trials)
    ]
    assert "test_score" in resumed.data.tags[NOTE]
    np.testing.assert_array_equal(predictions("models:/tuned/1", X), tuned)

    better = Path("results/sweeps/tune/model.gbb")
    Tracker("train").log(Run("again", key=trained.data.tags["gbbench.key"], model=pack(better)))
    version = mlflow.register_model(f"runs:/{trained.info.run_id}/model", "retrained")
    np.testing.assert_array_equal(predictions(version.source, X), tuned)
