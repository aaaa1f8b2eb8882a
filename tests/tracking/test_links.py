import re
import signal
import subprocess
import sys
import urllib.request
from itertools import takewhile

import pytest
from typer.testing import CliRunner

from gbbench.cli import build_app
from gbbench.tracking import Run, Tracker, View, links
from gbbench.tracking.store import Store


@pytest.mark.parametrize(
    ("line", "study"),
    [
        ("train diabetes --set n_estimators=2 --out m.gbb", "train"),
        ("sweep --data diabetes --set n_estimators=2 --trials 1 --workers 1", "sweep diabetes"),
    ],
)
def test_a_command_ends_with_its_link(client, line, study):
    said = CliRunner().invoke(build_app(), line.split(), catch_exceptions=False).stdout
    number = client.get_experiment_by_name(study).experiment_id
    page = f"#/experiments/{number}/runs?workflowType=machine_learning&viewStateShareKey=gbbench"
    assert said.endswith(f"{study}: http://127.0.0.1:5000/{page}\n")


def test_the_users_experiment_takes_every_study_each_with_a_view(client, linked, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "ada")
    with links.gathering() as pages:
        Tracker("train").log(Run("fit", view=View(["rounds"])))
        Tracker("sweep a").log(Run("a", key="k", view=View(["score"], family="k")))
    assert {found.name for found in client.search_experiments()} == {"Default", "ada"}
    assert linked(client, "ada", "gbbench train")[0]["selectedColumns"] == ["metrics.`rounds`"]
    assert [run.info.run_name for run in linked(client, "ada", "gbbench sweep a")[1]] == ["a"]
    assert pages["sweep a"].endswith("viewStateShareKey=gbbench%20sweep%20a")


def test_a_link_holds_no_password():
    assert links.address(Store("http://ada:p%40ss@127.0.0.1:80/ml/")) == "http://127.0.0.1:80/ml"


def test_ui_links_every_study_says_what_to_click_and_is_otherwise_quiet(client):
    for number in range(10):
        Tracker(f"sweep {number}").log(Run("run", view=View(["score"])))
    command = [sys.executable, "-m", "gbbench", "ui", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as ui:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, ui.stdout))
            address = links.address(Store.current())  # which other commands would print
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(address).close()
        finally:
            ui.send_signal(signal.SIGINT)
        assert ui.stdout.read() == ""
    assert said.startswith("sweep 9\n")  # and not with the server's own messages
    assert len(set(re.findall(rf"{address}/#/experiments/\d+/runs", said))) == 10
    assert "Model training" in said
    assert links.address(Store.current()) != address
