"""A comparison folder of format 1, as gbbench 0.1.0 wrote it, less its figures."""

import json
import shutil
from pathlib import Path

import optuna
from polars.testing import assert_frame_equal

from gbbench import compare

QUIET = {"workers": 1, "track": False, "progress": False}


def test_an_old_comparison_is_kept_whole_and_apart_from_the_new_results(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1") / "depths.zip", tmp_path)
    config, folder = (
        json.loads((tmp_path / "depths.json").read_text())["config"],
        tmp_path / "depths",
    )
    report = {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".db"}
    storage = optuna.storages.RDBStorage(f"sqlite:///{folder}/study.db")

    def record(names):
        studies = [optuna.load_study(study_name=name, storage=storage) for name in names]
        return [(study.user_attrs, study.trials) for study in studies]

    cells = [name for name in optuna.get_all_study_names(storage) if name != "comparison"]
    stored = record(cells)
    scores = compare(config, out=tmp_path, **QUIET).scores
    fresh = compare(config, out=None, **QUIET).scores
    assert_frame_equal(scores.drop("seconds"), fresh.drop("seconds"))
    assert len(stored) == 4
    assert record(cells) == stored
    assert {file.name: file.read_bytes() for file in (folder / "earlier/1").iterdir()} == report
