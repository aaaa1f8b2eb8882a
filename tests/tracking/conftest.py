import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from gbbench.studies.tuning import mirror
from gbbench.tracking.store import MLFLOW_DEFAULTS, Store, sqlite_uri


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    file = tmp_path_factory.mktemp("empty") / "mlflow.db"
    Store(sqlite_uri(file)).connect()
    return file


class InThread(ThreadPoolExecutor):
    """The mirror's process would take longer to start than these sweeps take to run."""

    def __init__(self, *_, **__):
        super().__init__(1)
        mirror._tracker.cache_clear()

    close = ThreadPoolExecutor.shutdown


@pytest.fixture
def enter(monkeypatch):
    """Works in a folder, where MLflow's own functions find the store too."""
    monkeypatch.setattr(mirror, "LocalProcesses", InThread)
    # Or that thread would change the environment while another starts a process, which can fail.
    for key, value in MLFLOW_DEFAULTS.items():
        monkeypatch.setenv(key, value)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)

    def enter(folder):
        monkeypatch.chdir(folder)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(folder / "mlflow.db"))
        return Store.current().connect()

    return enter


@pytest.fixture
def client(enter, empty_store, tmp_path):
    (folder := tmp_path / "project").mkdir()
    shutil.copy(empty_store, folder)
    return enter(folder)


@pytest.fixture
def linked():
    """An experiment's saved view, and the runs that the interface would ask for to show it."""

    def linked(client, name, view="gbbench"):
        experiment = client.get_experiment_by_name(name)
        state = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{view}"])["state"])
        order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
        query = state.get("searchFilter", "")
        return state, client.search_runs([experiment.experiment_id], query, order_by=[order])

    return linked


@pytest.fixture
def as_requests():
    """A frame in each of the JSON formats of MLflow's scoring server."""

    def as_requests(frame):
        rows = json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))
        split = {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
        return [
            {"dataframe_split": split},
            {"dataframe_records": rows},
            {"instances": rows},
            {"inputs": rows},
            {"inputs": {name: [row[name] for row in rows] for name in rows[0]}},
        ]

    return as_requests
