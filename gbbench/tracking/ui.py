"""MLflow's web interface on the current store, with a link for each study in it."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from gbbench.errors import InputError
from gbbench.tracking.links import HOST, USUAL_PORT, address, runs_page, served_on
from gbbench.tracking.moves import ARTIFACTS
from gbbench.tracking.store import MLFLOW_DEFAULTS, Store
from gbbench.tracking.views import VIEW_NAME, VIEW_TAG

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

_GUIDE = """
Open a link above. Click a run's name for its description and artifacts, or
the chart button above the table for the curves. If an experiment looks empty,
it is in MLflow's GenAI view: click "Model training" at the top left."""


def serve(port: int | None = None, say: Callable[[str], None] = print) -> None:
    """Serve until interrupted. A store that is a server already only gets its links."""
    store = Store.current()
    if store.is_server:
        say(_contents(store, address(store)))
        return
    port = _free_port(port)
    contents = _contents(store, f"http://{HOST}:{port}")  # also creates the store, safely
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    command += ["--default-artifact-root", store.artifacts or ARTIFACTS]
    environment = {
        **MLFLOW_DEFAULTS,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen more processes, for LLM features
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": store.uri,
    }
    for ending in (signal.SIGINT, signal.SIGTERM):  # under Polars' handler, a wait would go on
        signal.signal(ending, signal.default_int_handler)
    with (
        TemporaryFile() as log,  # the interface's own requests fill it with tracebacks
        served_on(store, port),
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            with suppress(KeyboardInterrupt):
                while server.poll() is None and not _is_listening(port):
                    time.sleep(0.1)
                if server.poll() is None:
                    say(f"{contents}\nPress Ctrl-C to stop.")
                if status := server.wait():
                    log.seek(0)
                    last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise InputError(f"MLflow's server ended with status {status}. {last}")
        finally:
            server.terminate()


def _contents(store: Store, server: str) -> str:
    """Each experiment's links, the latest first."""
    with store.reading() as client:
        latest = [
            (runs[0].info.end_time or runs[0].info.start_time, experiment)
            for experiment in _experiments(client)
            if (runs := client.search_runs([experiment.experiment_id], max_results=1))
        ]
    lines = [
        f"{title}\n  {server}{runs_page(experiment.experiment_id, view)}"
        for _, experiment in sorted(latest, key=lambda pair: -pair[0])
        for title, view in _views(experiment).items()
    ]
    if not lines:
        return f"There are no runs yet; try `gbbench sweep`. The interface is at {server}"
    return "\n".join([*lines, _GUIDE])


def _experiments(client: "MlflowClient") -> Iterator["Experiment"]:
    yield from (page := client.search_experiments())
    while page.token:
        yield from (page := client.search_experiments(page_token=page.token))


def _views(experiment: "Experiment") -> dict[str, str | None]:
    """By title. An experiment of the user's choice has one for each study."""
    ours = [tag for tag in sorted(experiment.tags) if tag.startswith(VIEW_TAG + VIEW_NAME)]
    names = [tag.removeprefix(VIEW_TAG) for tag in ours]
    titles = [f"{experiment.name}:{name.removeprefix(VIEW_NAME)}".rstrip(":") for name in names]
    return dict(zip(titles, names, strict=True)) or {experiment.name: None}


def _free_port(asked: int | None) -> int:
    for port in (USUAL_PORT, 0) if asked is None else (asked,):
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {asked} is in use or not allowed. Choose another with --port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
