"""MLflow's web interface on the current store, and links that open on a table of runs."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gbbench.errors import InputError
from gbbench.tracking.store import Store
from gbbench.tracking.tracker import VIEW_NAME, VIEW_TAG

HOST = "127.0.0.1"
USUAL_PORT = 5000
LINKS_SHOWN = 8


def serve(port: int | None = None, say: Callable[[str], None] = print) -> None:
    """Serve until interrupted. A store that is a server already only gets its links."""
    store = Store.current()
    if store.uri.startswith(("http://", "https://")):
        _announce(store, store.uri.rstrip("/"), say)
        return
    port = _free_port(port)
    with store.reading() as client:  # creates the store safely, before the server would
        client.search_experiments(max_results=1)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    command += ["--default-artifact-root", store.artifacts or "mlartifacts"]
    environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen more processes, for LLM features
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "PYTHONWARNINGS": "ignore",  # MLflow's use of its own dependencies
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": store.uri,
    }
    for ending in (signal.SIGINT, signal.SIGTERM):  # under Polars' handler, a wait would go on
        signal.signal(ending, signal.default_int_handler)
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            with suppress(KeyboardInterrupt):
                while server.poll() is None and not _is_listening(port):
                    time.sleep(0.1)
                if server.poll() is None:
                    _announce(store, f"http://{HOST}:{port}", say)
                    say("Press Ctrl-C to stop.")
                if server.wait():
                    raise InputError(f"MLflow's server ended with status {server.returncode}.")
        finally:
            server.terminate()


def _announce(store: Store, address: str, say: Callable[[str], None]) -> None:
    with store.reading() as client:
        experiments = client.search_experiments(max_results=100)
        latest = [
            (runs[0].info.end_time or runs[0].info.start_time, experiment)
            for experiment in experiments
            if (runs := client.search_runs([experiment.experiment_id], max_results=1))
        ]
    if not latest:
        say(f"There are no runs yet; try `gbbench sweep`. The interface is at {address}")
    for _, experiment in sorted(latest, key=lambda pair: -pair[0])[:LINKS_SHOWN]:
        say(f"{experiment.name}\n  {runs_link(address, experiment)}")


def runs_link(address: str, experiment: Any) -> str:
    view = f"&viewStateShareKey={VIEW_NAME}" if VIEW_TAG in experiment.tags else ""
    page = f"{address}/#/experiments/{experiment.experiment_id}/runs"
    return f"{page}?workflowType=machine_learning{view}"


def _free_port(asked: int | None) -> int:
    for port in (USUAL_PORT, 0) if asked is None else (asked,):
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {asked} is in use or not allowed. Choose another with --port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
