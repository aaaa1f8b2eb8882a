"""Sweep folders of format 1, as gbbench 0.1.0 wrote them, less their figures."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from gbbench import InputError, load, load_dataset, sweep
from gbbench.boosters.gbtree import GBTree

QUIET = {"workers": 1, "track": False, "progress": False}


def unpacked(name, out):
    shutil.unpack_archive(Path(__file__).with_name("version_1") / f"{name}.zip", out)
    return json.loads((out / f"{name}.json").read_text()), out / name


def record(folder):
    study = optuna.load_study(study_name=folder.name, storage=f"sqlite:///{folder}/study.db")
    return [(trial.params, trial.value, trial.user_attrs) for trial in study.trials]


@pytest.mark.parametrize("name", ["plain", "gaussian"])
def test_an_old_sweep_opens_whole(name, tmp_path):
    about, folder = unpacked(name, tmp_path)
    trials, stored = pl.read_csv(folder / "trials.csv"), record(folder)
    best, model = yaml.safe_load((folder / "best.yaml").read_text()), folder / "model.gbb"
    content = model.read_bytes()
    (folder / "README.md").unlink()

    result = sweep(about["config"], out=tmp_path, **QUIET)
    assert_frame_equal(pl.read_csv(folder / "trials.csv"), trials)
    assert yaml.safe_load((folder / "best.yaml").read_text()).items() >= best.items()
    assert (result.metric, result.test_score) == ("rmse", best["test_score"])
    assert "history.png" in (folder / "README.md").read_text()
    assert (record(folder), model.read_bytes()) == (stored, content)
    predicted = load(model).predict(load_dataset("diabetes").X[:5])
    np.testing.assert_allclose(predicted, about["predictions"], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "spelt_out", "reason"),
    [
        ("plain", ["model", "space"], "scored .* and now"),
        ("plain", [], "scored .* and now"),
        ("gaussian", [], "another metric"),
    ],
)
def test_an_old_sweep_takes_no_trials_of_other_code(name, spelt_out, reason, tmp_path, monkeypatch):
    about, folder = unpacked(name, tmp_path)
    then = yaml.safe_load((folder / "config.yaml").read_text())
    about["config"] |= {key: then[key] for key in spelt_out}
    stored = record(folder)
    monkeypatch.setattr(GBTree, "defaults", GBTree.defaults | {"max_depth": 2})
    with pytest.raises(InputError, match=f"changed: gbbench.*{reason}"):
        sweep(about["config"], out=tmp_path, trials=5, **QUIET)
    with pytest.raises(InputError, match="changed: seed"):
        sweep(about["config"], out=tmp_path, seed=1, **QUIET)
    assert record(folder) == stored


def test_an_old_sweep_opens_when_other_features_are_read_from_its_data(tmp_path, capsys):
    about, folder = unpacked("plain", tmp_path)
    best, data = yaml.safe_load((folder / "best.yaml").read_text()), load_dataset("diabetes")
    with pytest.raises(InputError, match="changed: data"):
        sweep(about["config"], data=replace(data, y=2 * data.y), out=tmp_path, **QUIET)
    fewer = replace(data, X=data.X[:, 1:])
    assert (
        sweep(about["config"], data=fewer, out=tmp_path, **QUIET).test_score == best["test_score"]
    )
    assert "other features are now read" in capsys.readouterr().err
    with pytest.raises(InputError, match="takes no new trials"):
        sweep(about["config"], data=fewer, out=tmp_path, trials=5, **QUIET)


def test_an_old_sweep_whose_scores_come_out_goes_on_in_its_own_space(tmp_path):
    about, folder = unpacked("plain", tmp_path)
    result = sweep(about["config"], out=tmp_path, trials=len(record(folder)) + 1, **QUIET)
    assert result.trials["reg_lambda"].is_not_null().all()
