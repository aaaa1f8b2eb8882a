"""Sweeps as users run them, with real workers, servers and signals."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import gbbench
from gbbench.data.loading import load_dataset
from gbbench.tracking.store import Store, sqlite_uri

# While the file `hold` exists, every trial after the first few waits in this loss.
PLUGIN = """
import os, time
from pathlib import Path
from gbbench import Loss, register

@register("loss", "gated")
class Gated(Loss):
    task = "regression"
    scale: float = 1.0

    def value(self, y, raw):
        if Path("hold").exists() and not Path(f"seen-{self.scale}").exists():
            while Path("hold").exists() and len(list(Path().glob("seen-*"))) >= 6:
                Path(f"waiting-{os.getpid()}").touch()
                time.sleep(0.05)
            Path(f"seen-{self.scale}").touch()
        return self.scale * (raw - y) ** 2
"""
WITH_A_NEIGHBOUR = "from gated_power import POWER" + PLUGIN.replace("** 2", "** POWER")
CONFIG = """
auto: false
dataset: diabetes
model: {loss: gated, n_estimators: 5}
space: {loss.scale: {low: 1e-2, high: 1, log: true}}
folds: 2
trials: 18
parallel: 3
plugins: [gated.py]
"""
PATIENCE = 120  # only so that a fault fails the test and does not hang it
GBBENCH = ("-m", "gbbench")
SWEEP = (*GBBENCH, "sweep", "tune.yaml")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write_sweep(folder):
    (folder / "gated.py").write_text(PLUGIN)
    (folder / "tune.yaml").write_text(CONFIG)
    return folder / "tune.yaml"


def held_worker(folder):
    return int(until(lambda: next(folder.glob("waiting-*"), None)).name.removeprefix("waiting-"))


def logged_runs(folder, experiment="sweep tune"):
    client = Store(sqlite_uri(folder / "mlflow.db")).connect()
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def count_runs(folder):
    if (folder / "mlflow.db").exists():
        with suppress(AttributeError):  # there is no experiment yet
            return len(logged_runs(folder)[1])
    return 0


def assert_logged_once(runs, name="tune", trials=18):
    names = sorted(run.info.run_name for run in runs)
    assert names == sorted([name, *(f"trial {number}" for number in range(trials))])
    assert {run.info.status for run in runs} == {"FINISHED"}


def assert_same_trials(table, expected):
    columns = ["trial", "state", "score", "loss.scale"]
    assert_frame_equal(table.select(columns), expected.select(columns), check_exact=True)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    config = write_sweep(tmp_path_factory.mktemp("serial"))
    return gbbench.sweep(config, out=None, workers=1, track=False, progress=False).trials


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts Python in a folder with the sweep, and ends whatever a test leaves running."""
    write_sweep(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(Path(gbbench.__file__).parents[1]))
    started = []

    def start(*arguments, **options):
        started.append(psutil.Popen([sys.executable, *map(str, arguments)], text=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(psutil.NoSuchProcess), process:
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def test_nothing_is_lost_to_ctrl_c_a_killed_driver_or_a_killed_worker(start, expected, tmp_path):
    (tmp_path / "hold").touch()
    for ending in (signal.SIGINT, signal.SIGKILL):
        driver = start(*SWEEP, "--workers", 2 if ending == signal.SIGINT else 1)
        held_worker(tmp_path)
        children = driver.children(recursive=True)
        driver.send_signal(ending)
        assert driver.wait(PATIENCE) != 0
        until(lambda children=children: not any(map(is_alive, children)))
        for marker in tmp_path.glob("waiting-*"):
            marker.unlink()
    driver = start(*SWEEP, "--workers", 2)
    (worker,) = [
        child for child in [psutil.Process(held_worker(tmp_path))] if child in driver.children()
    ]
    worker.kill()
    (tmp_path / "hold").unlink()
    assert driver.wait(PATIENCE) == 0
    assert_same_trials(pl.read_csv("results/sweeps/tune/trials.csv"), expected)

    client, runs = logged_runs(tmp_path)
    assert_logged_once(runs)
    by_name = {run.info.run_name: run for run in runs}
    parent, child = by_name["tune"], by_name["trial 7"]
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert child.data.metrics["score"] == expected["score"][7]
    assert child.data.metrics["loss.scale"] == expected["loss.scale"][7]
    assert len(client.get_metric_history(child.info.run_id, "valid_rmse")) == 5
    assert parent.data.metrics["best_score"] == expected["score"].min()
    assert "history.png" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    assert gbbench.replay(child.info.run_id).outcome.score == expected["score"][7]

    import mlflow.pyfunc

    X = load_dataset("diabetes").X
    (model,) = client.search_logged_models([parent.info.experiment_id])
    assert {metric.dataset_name for metric in model.metrics} == {"diabetes"}
    served = mlflow.pyfunc.load_model(model.artifact_location).predict(X.to_pandas())
    np.testing.assert_array_equal(
        np.ravel(served), gbbench.load("results/sweeps/tune/model.gbb").predict(X)
    )


@pytest.mark.parametrize("more", ["pruner: hyperband", "objectives: [rmse, n_leaves]"])
def test_a_killed_sweep_resumes_with_each_trial_in_mlflow_once(more, start, tmp_path):
    wider = CONFIG.replace(
        "space: {", "space: {max_depth: [1, 2, 3, 4], learning_rate: [0.1, 0.5], "
    )
    (tmp_path / "tune.yaml").write_text(f"{wider}sampler: qmc\n{more}\n")
    whole = gbbench.sweep("tune.yaml", out=None, workers=1, track=False, progress=False).trials
    (tmp_path / "hold").touch()
    driver = start(*SWEEP, "--workers", 1)
    held_worker(tmp_path)
    until(lambda: count_runs(tmp_path) > 2)
    children = driver.children(recursive=True)
    driver.kill()
    until(lambda: not any(map(is_alive, children)))
    (tmp_path / "hold").unlink()
    assert start(*SWEEP, "--workers", 2).wait(PATIENCE) == 0
    assert_same_trials(pl.read_csv("results/sweeps/tune/trials.csv"), whole)
    assert ("PRUNED" in whole["state"]) == ("pruner" in more)
    assert_logged_once(logged_runs(tmp_path)[1])


def test_a_dask_cluster_gives_the_same_trials_though_a_worker_dies(
    start, expected, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    address, remote = f"tcp://127.0.0.1:{(port := free_port())}", tmp_path / "remote"
    remote.mkdir()
    (remote / "hold").touch()
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    start("-m", "dask", "scheduler", "--port", port, *local)
    worker = ("-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *local)
    workers = {process.pid: process for process in (start(*worker, cwd=remote) for _ in range(2))}
    # The loss is defined in the driver's __main__, and its file is gone.
    (tmp_path / "gated.py").unlink()
    call = f"sweep('tune.yaml', plugins=[], scheduler={address!r}, out=None, track=False)"
    (tmp_path / "tune.yaml").write_text(CONFIG.replace("gated.py", ""))
    driver = start("-c", f"{PLUGIN}\nfrom gbbench import sweep\n{call}.trials.write_csv('out.csv')")
    workers[held_worker(remote)].kill()
    (remote / "hold").unlink()
    assert driver.wait(PATIENCE) == 0
    assert_same_trials(pl.read_csv("out.csv"), expected)

    # A worker gets the file that a plug-in imports, which is gone, and later its edited text.
    (tmp_path / "gated.py").write_text(WITH_A_NEIGHBOUR)
    study = {"plugins": ["gated.py"], "trials": 8, "pruner": "hyperband", "out": None}
    study |= {"track": False, "progress": False, "config": "tune.yaml"}
    for power in ("2", "4.0"):
        (tmp_path / "gated_power.py").write_text(f"POWER = {power}")
        here = gbbench.sweep(**study, workers=1).trials
        with monkeypatch.context() as patch:
            patch.setattr("gbbench.studies.tuning.settings.load_plugin", lambda _: None)
            (tmp_path / "gated_power.py").unlink()
            assert_same_trials(gbbench.sweep(**study, scheduler=address).trials, here)


def test_runs_arrive_after_the_tracking_server_is_stopped_and_restarted(start, tmp_path):
    port = free_port()

    def serve():
        server = start(*GBBENCH, "ui", "--port", port, stdout=subprocess.PIPE)
        return server, "".join(takewhile(lambda line: "Ctrl-C" not in line, server.stdout))

    server, _ = serve()
    (tmp_path / "hold").touch()
    environment = {**os.environ, "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    driver = start(*SWEEP, "--workers", 1, env=environment, stderr=subprocess.PIPE)
    held_worker(tmp_path)
    until(lambda: count_runs(tmp_path) == 7)
    family = server.children(recursive=True)
    server.send_signal(signal.SIGINT)
    until(lambda: not any(map(is_alive, [server, *family])))

    for marker in [*tmp_path.glob("seen-*"), *tmp_path.glob("waiting-*")]:
        marker.unlink()  # six more trials, with the server down
    assert any("the work goes on" in line for line in driver.stderr)
    until(lambda: len(list(tmp_path.glob("seen-*"))) == 6)
    assert count_runs(tmp_path) == 7
    _, links = serve()
    until(lambda: count_runs(tmp_path) >= 12)
    (tmp_path / "hold").unlink()
    driver.communicate(timeout=PATIENCE)
    assert driver.returncode == 0
    assert_logged_once(logged_runs(tmp_path)[1])

    link = re.search(r"http://127\.0\.0\.1:\d+/#/experiments/\d+/runs\S*viewStateShareKey", links)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link[0]) as page:
        assert b"MLflow" in page.read()


def test_two_sweeps_start_at_once_in_a_new_folder(start, tmp_path):
    table = load_dataset("diabetes")
    table.X.with_columns(outcome=table.y).write_csv("mine.csv")
    quick = ("--workers", 1, "--trials", 2)
    drivers = [
        start(*SWEEP, *quick),
        start(*GBBENCH, "sweep", "--data", "mine.csv", "--target", "outcome", *quick),
    ]
    assert [driver.wait(PATIENCE) for driver in drivers] == [0, 0]
    for name in ("tune", "mine"):
        assert_logged_once(logged_runs(tmp_path, f"sweep {name}")[1], name, trials=2)
    assert gbbench.replay("mine", 1).matches
