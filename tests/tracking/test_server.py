"""A real `mlflow server` with accounts and proxied artifacts, and a real `mlflow models serve`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from typer.testing import CliRunner

import gbbench
from gbbench.cli import build_app
from gbbench.tracking import Run, Tracker, TrackingError
from gbbench.tracking.store import MLFLOW_DEFAULTS, Store, sqlite_uri

PASSWORD = "a password for tests"
ACCOUNTS = f"""[mlflow]
default_permission = READ
database_uri = sqlite:///accounts.db
admin_username = admin
admin_password = {PASSWORD}
auth_cache_ttl_seconds = 600
"""
PLUGIN = """
from gbbench import Loss, register
from served_margins import exponential

@register("loss", "served_exponential")
class Exponential(Loss):
    task = "binary"
    link_name = "half_logit"

    def value(self, y, raw):
        return exponential((2 * y - 1) * raw)
"""
BESIDE_IT = "import numpy as np\ndef exponential(margin): return np.exp(-margin)"


@contextmanager
def running(python, arguments, folder, environment):
    """One of MLflow's servers, on loopback. Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [python, "-m", "mlflow", *arguments, "--host", "127.0.0.1", "--port", str(port)]
    environment = MLFLOW_DEFAULTS | os.environ | environment | {"TMPDIR": str(folder)}
    with (
        (log := folder / "server.log").open("w") as file,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdout=file, stderr=file, start_new_session=True
        ) as server,
    ):
        try:
            while "Uvicorn running" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def server(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("server")
    (folder / "mlflow.db").write_bytes(empty_store.read_bytes())
    (folder / "accounts.ini").write_text(ACCOUNTS)
    arguments = ["server", "--app-name", "basic-auth", "--workers", "1"]
    arguments += ["--backend-store-uri", sqlite_uri(folder / "mlflow.db")]
    environment = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "accounts.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with running(sys.executable, arguments, folder, environment) as address:
        for name in ("ada", "bob"):
            user = {"username": name, "password": PASSWORD}
            created = f"{address}/api/2.0/mlflow/users/create"
            requests.post(created, json=user, auth=("admin", PASSWORD)).raise_for_status()
        yield address


@pytest.fixture
def sign_in(server, enter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)

    def sign_in(name):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)
        return Store.current().connect()

    return sign_in


def without_gbbench(folder):
    """A Python with every package of this one but ours, and the variables that select it."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "gbbench" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    python, uvicorn = folder / "bin/python", folder / "bin/uvicorn"
    uvicorn.write_text(f"#!{python}\nimport uvicorn\nuvicorn.main()")
    uvicorn.chmod(0o755)
    environment = {"PATH": f"{python.parent}{os.pathsep}{os.defpath}", "PYTHONPATH": ""}
    tried = subprocess.run([python, "-c", "import gbbench"], env=environment, capture_output=True)
    assert b"No module named 'gbbench'" in tried.stderr
    return python, environment


def test_a_model_is_logged_registered_loaded_and_served(sign_in, as_requests, tmp_path):
    import mlflow

    client = sign_in("ada")
    credit = gbbench.load_dataset("credit")
    credit.X.with_columns(risk=np.where(credit.y == credit.y[0], "good", "bad")).write_csv("t.csv")
    (plugins := tmp_path / "plugins").mkdir()
    (plugins / "loss.py").write_text(PLUGIN)
    (plugins / "served_margins.py").write_text(BESIDE_IT)
    sys.path.append(str(plugins))
    line = "train t.csv --target risk --out m.gbb --plugin plugins/loss.py"
    line += " --set loss=served_exponential --set n_estimators=5"
    CliRunner().invoke(build_app(), line.split(), catch_exceptions=False)

    (model,) = client.search_logged_models([client.get_experiment_by_name("train").experiment_id])
    assert model.status == "READY"
    assert model.artifact_location.startswith("mlflow-artifacts:/")
    (score,) = [metric for metric in model.metrics if metric.key == "score"]
    (used,) = client.get_run(model.source_run_id).inputs.dataset_inputs
    assert (score.dataset_name, score.dataset_digest) == ("t", used.dataset.digest)
    mlflow.register_model(f"runs:/{model.source_run_id}/model", "risk")

    X, estimator = pd.read_csv("t.csv").drop(columns="risk"), gbbench.load("m.gbb")
    sign_in("bob")
    loaded = mlflow.pyfunc.load_model("models:/risk/1")
    np.testing.assert_array_equal(loaded.predict(X), estimator.predict(X))

    shutil.rmtree(plugins)
    X = X[X.isna().any(axis=1)][:20]
    python, environment = without_gbbench(tmp_path / "bare")
    arguments = ["models", "serve", "--model-uri", "models:/risk/1", "--env-manager", "local"]
    with running(python, arguments, tmp_path, environment) as address:
        for request in as_requests(X):
            for method in ("predict", "predict_proba"):
                asked = request | {"params": {"predict_method": method}}
                answer = requests.post(f"{address}/invocations", json=asked).json()
                assert answer == {"predictions": getattr(estimator, method)(X).tolist()}


def test_two_accounts_each_log_a_run_of_one_study(sign_in, monkeypatch):
    for name in ("ada", "bob", "bob"):
        client = sign_in(name)
        Tracker("sweep shared").log(Run(name, artifacts=[Path(__file__)]))
    for experiment, users in [("sweep shared", ["ada"]), ("sweep shared (bob)", ["bob", "bob"])]:
        runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        assert [run.data.tags["mlflow.user"] for run in runs] == users
        assert [file.path for file in client.list_artifacts(runs[0].info.run_id)] == [
            "test_server.py"
        ]

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "sweep shared")
    with pytest.raises(TrackingError, match="an experiment that you may write to"):
        Tracker("train").log(Run("bob"))
