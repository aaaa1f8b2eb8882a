"""Sweeps and comparisons that are given on the command line, with no config."""

from pathlib import Path

import polars as pl
import pytest
import yaml
from typer.testing import CliRunner

from gbbench import InputError, load_dataset
from gbbench.cli import build_app
from gbbench.studies.tuning.mirror import Mirror

QUICK = "--data mine.csv --target y --metric mae --workers 1 --threads 1"


@pytest.fixture
def gbbench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A process that logs to MLflow would take longer to start than these studies take to run.
    for study in ("sweeps", "comparisons"):
        monkeypatch.setattr(f"gbbench.studies.{study}.Mirror", lambda name, *_: Mirror(name, False))
    data = load_dataset({"name": "friedman", "rows": 120, "columns": 5})
    pl.DataFrame(data.X).with_columns(y=data.y).write_csv("mine.csv")
    return lambda line: CliRunner().invoke(build_app(), line.split(), catch_exceptions=False).output


def test_losses_are_compared_on_a_file(gbbench):
    said = gbbench(f"compare --loss squared --loss huber --trials 0 {QUICK}")
    folder = Path("results/comparisons/squared-huber-mine")
    scores = pl.read_csv(folder / "scores.csv")
    assert set(scores.select("method", "metric").rows()) == {("squared", "mae"), ("huber", "mae")}
    assert scores["score"].n_unique() == 2 * 3
    change = pl.read_csv(folder / "per_dataset.csv")["change"].item()
    assert f"{change:+.1%} [" in said.partition("error against squared")[2]


def test_a_sweep_keeps_what_is_set_and_replays_on_a_moved_file(gbbench):
    gbbench(f"sweep --set loss=huber --set n_estimators=5 --trials 1 {QUICK}")
    best = yaml.safe_load(Path("results/sweeps/mine/best.yaml").read_text())
    assert (best["model"]["loss"], best["metric"]) == ("huber", "mae")
    assert best["model"]["n_estimators"] <= 5
    Path("mine.csv").rename("moved.csv")
    assert "has the same score" in gbbench("replay mine 0 --data moved.csv --target y")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare my_los", "Did you mean 'my_loss'"),
        ("sweep drat", "Did you mean 'dart'"),
        ("sweep gone.yaml", "gone.yaml is not a file"),
        ("sweep dart --set max_depth=2", "--set goes with"),
        ("compare --threads 9999", "9999 threads on"),
        ("sweep --threads 9999", "9999 threads on"),
        ("compare --target y", "--target goes with --data"),
        ("compare --loss huber --workers 1", "give --data"),
    ],
)
def test_a_slip_is_named(gbbench, line, message):
    with pytest.raises(InputError, match=message):
        gbbench(line)
