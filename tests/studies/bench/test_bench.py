import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from gbbench.cli import build_app
from gbbench.errors import InputError
from gbbench.files import bundled
from gbbench.peers import make_peer
from gbbench.studies.bench.cases import Bench
from gbbench.studies.config import read_config
from gbbench.studies.stopwatch import profiled

CONFIG = """
peers:
  lightgbm: {library: lightgbm, model: {min_samples_leaf: 1}}
default_peers: [lightgbm]
groups:
  tiny:
    shared:
      data: {name: synthetic_binary, rows: 600, columns: 4}
      held_out: 300
      model: {n_estimators: 5, max_depth: 3}
    cases:
      plain: {}
      by-level: {model: {colsample_bylevel: 0.5}}
      process: {timed: process, commands: {gbbench: -c pass, broken: -c 1/0}}
"""


def bench(folder, *arguments):
    options = ["--config", folder / "cases.yaml", "--out", folder / "out", "--threads", 1]
    return CliRunner().invoke(build_app(), ["bench", *map(str, [*arguments, *options])])


def test_a_run_is_saved_and_a_later_one_adds_to_it(tmp_path):
    (tmp_path / "cases.yaml").write_text(CONFIG)
    result = bench(tmp_path, "--repeats", 2)
    assert result.exit_code == 1
    assert "broken failed on process" in result.output

    def stored():
        table = pl.read_csv(tmp_path / "out/measurements.csv")
        return {(row["case"], row["contestant"]): row for row in table.to_dicts()}

    first = stored()
    assert "colsample_bylevel" in first["by-level", "lightgbm"]["refused"]
    assert "ZeroDivisionError" in first["process", "broken"]["failed"]
    ours, theirs = first["plain", "gbbench"], first["plain", "lightgbm"]
    assert ours["repeats"] == theirs["repeats"] == 2
    draws = read_config(tmp_path / "cases.yaml", Bench).cases[0].draws()
    peer = make_peer(
        "lightgbm", "binary", n_estimators=5, max_depth=3, min_samples_leaf=1, n_jobs=1
    )
    losses = [log_loss(b.y, peer.fit(a.X, a.y).predict_proba(b.X)) for a, b in draws]
    assert len(set(losses)) == 5 and theirs["score"] == pytest.approx(np.mean(losses))
    summary = pl.read_csv(tmp_path / "out/bench.csv").row(0, named=True)
    assert summary["ratio"] == pytest.approx(theirs["seconds"] / ours["seconds"])
    assert f"| plain | {summary['ratio']:.1f}x |" in (tmp_path / "out/bench.md").read_text()

    (tmp_path / "cases.yaml").write_text(CONFIG.replace("0.5", "0.6"))
    assert bench(tmp_path, "process", "--peers", "none").exit_code == 0
    assert stored()["plain", "lightgbm"] == theirs
    assert ("by-level", "gbbench") not in stored()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["plian"], "Did you mean 'plain'"), (["--peers", "lightgmb"], "Did you mean 'lightgbm'")],
)
def test_misspelt_names_get_a_suggestion(tmp_path, arguments, message):
    (tmp_path / "cases.yaml").write_text(CONFIG)
    error = bench(tmp_path, *arguments).exception
    assert isinstance(error, InputError)
    assert message in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_peak_memory_is_that_of_the_call_alone():
    np.ones(200 * 2**17).sum()
    _, _, peak = profiled(lambda: np.ones(50 * 2**17).sum())
    assert peak == pytest.approx(50, abs=5)


def test_held_out_rows_are_not_training_rows():
    cases = read_config(bundled("configs") / "bench.yaml", Bench).select(["rows-500", "diabetes"])
    assert len(cases) == 2
    for case in cases:
        for draw in case.draws():
            train, test = ({tuple(row) for row in np.asarray(part.X)} for part in draw)
            assert train and test and not train & test


def test_a_folder_of_tables_is_a_group_for_each_kind_of_frame(tmp_path):
    (tmp_path / "cases.yaml").write_text(CONFIG + "folders: {model: {n_estimators: 3}}\n")
    (folder := tmp_path / "mine").mkdir()
    x = np.random.default_rng(0).normal(size=200)
    pl.DataFrame({"x": x, "y": x**2}).write_csv(folder / "numbers.csv")
    table = {"k": np.where(x > 1, "a", "b"), "x": x, "y": np.where(x > 0, "up", "down")}
    pl.DataFrame(table).write_parquet(folder / "words.parquet")
    result = bench(tmp_path, folder, "--target", "y", "--frame", "pandas", "--frame", "polars")
    assert result.exit_code == 0, result.output
    rows = pl.read_csv(tmp_path / "out/bench.csv").sort("case")
    assert rows["group"].to_list() == ["mine-pandas"] * 2 + ["mine-polars"] * 2
    assert rows["categories"].to_list() == [0, 1, 0, 1]
    assert rows["metric"].to_list() == ["rmse", "log_loss"] * 2
    assert rows["score"][1] == rows["score"][3]
    assert (
        f"{np.exp(rows['ratio'][:2].log().mean()):.2f}x" in (tmp_path / "out/bench.md").read_text()
    )
