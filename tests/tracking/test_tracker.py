import math
import shutil
import socket

import numpy as np
import pytest

from gbbench.tracking import Run, Tracker, TrackingError
from gbbench.tracking.store import Store


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("odd ? 100% name")


@pytest.fixture
def client(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Store.current().connect()


def runs_of(client, experiment):
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def test_a_run_arrives_whole_in_the_working_folder(client, folder, tmp_path):
    (tmp_path / "figure.png").write_bytes(b"png")
    run = Run(
        "first",
        params={"depth": 3, "loss": {"name": "huber"}},
        metrics={"ndcg@10": np.float32(0.5), "diverged": math.inf},
        curves={"plain": [3.0, 2.0], "sparse": {np.int64(9): 1.0}},
        artifacts=[tmp_path / "figure.png"],
    )
    logged = client.get_run(run_id := Tracker("whole").log(run))
    assert (folder / "mlflow.db").is_file()
    assert logged.info.status == "FINISHED"
    assert logged.data.params == {"depth": "3", "loss": '{"name": "huber"}'}
    assert logged.data.metrics == {"ndcg_10": 0.5, "plain": 2.0, "sparse": 1.0}
    assert [point.step for point in client.get_metric_history(run_id, "sparse")] == [9]
    assert [path.read_bytes() for path in folder.rglob("figure.png")] == [b"png"]


def test_sending_again_completes_a_run_and_never_repeats_it(client):
    parent = Run("parent", status="RUNNING")
    child = {"name": "child", "parent": parent.key, "key": "c", "curves": {"loss": [2, 1]}}
    for status in ("RUNNING", "FINISHED", "FINISHED"):
        tracker = Tracker("again")
        parent_id = tracker.log(parent)
        child_id = tracker.log(Run(**child, started=1.0, status=status))
    found = {run.info.run_name: run for run in runs_of(client, "again")}
    assert len(runs_of(client, "again")) == 2
    assert found["child"].info.status == "FINISHED"
    assert found["child"].data.tags["mlflow.parentRunId"] == parent_id
    assert len(client.get_metric_history(child_id, "loss")) == 2


def test_a_deleted_experiment_stays_deleted(client):
    Tracker("gone").log(Run("old"))
    client.delete_experiment(client.get_experiment_by_name("gone").experiment_id)
    Tracker("gone").log(Run("new"))
    assert [run.info.run_name for run in runs_of(client, "gone (2)")] == ["new"]


def test_artifacts_follow_a_folder_that_is_copied(client, folder, tmp_path, monkeypatch):
    (tmp_path / "table.csv").write_text("a")
    run_id = Tracker("moved").log(Run("run", artifacts=[tmp_path / "table.csv"]))
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "elsewhere"))
    moved = Store.current().connect()
    assert "elsewhere" in moved.get_run(run_id).info.artifact_uri
    assert [file.path for file in moved.list_artifacts(run_id)] == ["table.csv"]


def test_a_server_that_is_down_gives_an_error_and_not_a_wait(monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(TrackingError, match="did not take the run 'lost'"):
            Tracker("down").log(Run("lost"))
