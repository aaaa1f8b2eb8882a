import math
import shutil
import socket
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gbbench.tracking import Run, Tracker, TrackingError, literal
from gbbench.tracking.store import Store
from gbbench.tracking.values import whole_tag

NOTE = "mlflow.note.content"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("odd ? 100% name")


@pytest.fixture
def client(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for key in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
        monkeypatch.delenv(key, raising=False)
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


@settings(derandomize=True, max_examples=10, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sets(st.integers(0, 3)), st.booleans())
@example({0}, False)
def test_whatever_is_deleted_a_resumed_study_has_every_child_under_one_parent(
    client, deleted, is_running
):
    parent = Run("parent", status="RUNNING")
    children = [Run(f"child {number}", parent=parent.key) for number in range(4)]
    tracker = Tracker(parent.key)
    ids = [tracker.log(run) for run in (parent, *children[:3])]
    for number in deleted:
        client.delete_run(ids[number])
    if is_running:
        tracker.log(children[3])
    tracker = Tracker(parent.key)
    *_, parent_id = map(tracker.log, (parent, *children, replace(parent, status="FINISHED")))
    parents = [run.data.tags.get("mlflow.parentRunId") for run in runs_of(client, parent.key)]
    assert Counter(parents) == {None: 1, parent_id: 4}


def test_a_study_outlasts_the_deletion_of_its_experiment(client):
    tracker, parent = Tracker("vanishing"), Run("parent", status="RUNNING")
    tracker.log(parent)
    client.delete_experiment(client.get_experiment_by_name("vanishing").experiment_id)
    with pytest.raises(TrackingError):
        tracker.log(child := Run("child", parent=parent.key))
    tracker.log(child)
    assert {run.info.run_name for run in runs_of(client, "vanishing (2)")} == {"parent", "child"}


def test_a_description_is_renewed_unless_the_user_has_edited_it(client):
    run = Run("run", description="first")
    run_id = Tracker("notes").log(run)
    Tracker("notes").log(replace(run, description="second"))
    assert client.get_run(run_id).data.tags[NOTE] == "second"
    client.set_tag(run_id, NOTE, "mine")
    Tracker("notes").log(replace(run, description="third"))
    assert client.get_run(run_id).data.tags[NOTE] == "mine"


@settings(derandomize=True)
@given(st.text("`*_<>[]()!#&\\|a ", min_size=1).map(lambda text: " ".join(text.split())))
def test_a_users_text_stays_text_in_a_description(text):
    (line,) = MarkdownIt().parseInline(literal(text))
    assert [(part.type, part.content.strip()) for part in line.children] == [("code_inline", text)]


@pytest.mark.parametrize("length", [5999, 6000, 6001, 100_000])
def test_a_long_tag_is_kept_whole(client, length):
    run_id = Tracker("long").log(Run("run", tags={"text": "é" * length}))
    assert whole_tag(client, client.get_run(run_id), "text") == "é" * length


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


def test_an_experiment_that_has_no_artifact_yet_moves_too(enter, empty_store, tmp_path):
    enter(Path(shutil.copy(empty_store, tmp_path)).parent)
    Tracker("bare").log(run := Run("run", status="RUNNING"))
    (moved := tmp_path / "moved").mkdir()
    shutil.copy("mlflow.db", moved)
    enter(moved)
    Tracker("bare").log(replace(run, artifacts=[Path(__file__)]))
    assert [file.is_relative_to(moved) for file in tmp_path.rglob("*.py")] == [True]


def test_a_server_that_is_down_gives_an_error_and_not_a_wait(monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(TrackingError, match="did not take the run 'lost'"):
            Tracker("down").log(Run("lost"))
