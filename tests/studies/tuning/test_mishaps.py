"""A full disk, and a study that is ended from outside."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sqlalchemy import Engine, event

from gbbench import InputError, compare, load_dataset, sweep
from gbbench.studies.comparisons import run as comparison_run
from gbbench.studies.sweeps import result as sweep_result

DATA = load_dataset({"name": "friedman", "rows": 60, "columns": 5})
METHOD = {"model": {"n_estimators": 60}, "space": {"learning_rate": {"low": 0.1, "high": 1}}}
QUIET = {"name": "study", "folds": 1, "sampler": "random", "trials": 6}
QUIET |= {"workers": 1, "track": False, "progress": False}
STUDIES = {
    "sweep": lambda out: sweep(METHOD, data=DATA, out=out, auto=False, **QUIET).trials,
    "compare": lambda out: (
        compare(methods={"a": METHOD}, data=[DATA], out=out, repeats=1, **QUIET).scores
    ),
}


@pytest.fixture(autouse=True, scope="module")
def no_reports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep_result.Writer, "_write_up", lambda *_: None)
        patch.setattr(comparison_run, "write_comparison_report", lambda *_: None)
        yield


@settings(derandomize=True, deadline=None, max_examples=2)
@given(pages=st.integers(5, 29))
@example(pages=29)
@pytest.mark.parametrize("kind", STUDIES)
def test_a_disk_that_fills_is_named_in_one_line_and_the_study_resumes(
    kind, pages, tmp_path_factory
):
    def limit(connection, _):
        connection.execute(f"PRAGMA max_page_count = {pages}")

    out = tmp_path_factory.mktemp(kind)
    event.listen(Engine, "connect", limit)
    try:
        with pytest.raises(OSError, match=r"^Cannot write .*study.db: .*disk is full[^\n]*$"):
            STUDIES[kind](out)
    finally:
        event.remove(Engine, "connect", limit)
    assert STUDIES[kind](out)["score"].equals(STUDIES[kind](None)["score"])


@pytest.mark.parametrize("kind", STUDIES)
def test_a_disk_that_is_full_is_found_before_any_fit(kind, tmp_path, monkeypatch):
    usage = psutil.disk_usage(tmp_path.as_posix())._replace(free=4096)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"No space left for .*study"):
        STUDIES[kind](tmp_path)
    assert not list(tmp_path.glob("study/*"))


def test_the_drafts_of_a_killed_study_go_at_its_next_run(tmp_path):
    (folder := tmp_path / "study").mkdir()
    for name in (".0123456789ab.scores.csv", ".notes.txt"):
        (folder / name).touch()
    STUDIES["compare"](tmp_path)
    assert {file.name for file in folder.glob(".*")} - {".lock"} == {".notes.txt"}


WRITING = """
import os, time
from gbbench.files import replacing

def write():
    with replacing("table.csv") as draft:
        draft.write_text("half")
        os.write(2, b"writing\\n")
        time.sleep(600)
"""
IN_A_WORKER = """
from gbbench.workers.local import LocalProcesses
LocalProcesses(1, threads=1, preload="gbbench", plug_ins=False).submit(write).result()
"""
IN_A_COMMAND = """
from gbbench import cli
cli.build_app = lambda: lambda prog_name: write()
cli.main()
"""
IN_A_DEAF_COMMAND = """
from gbbench import cli
def deaf(prog_name):
    try:
        write()
    except KeyboardInterrupt:
        time.sleep(600)
cli.build_app, cli.TIDYING_SECONDS = lambda: deaf, 1
cli.main()
"""


@pytest.mark.parametrize(
    ("program", "ending"),
    [
        (IN_A_WORKER, signal.SIGKILL),
        (IN_A_COMMAND, signal.SIGTERM),
        (IN_A_DEAF_COMMAND, signal.SIGTERM),
    ],
    ids=["a worker whose driver is killed", "a command that is terminated", "one that goes on"],
)
def test_no_draft_is_left_by(program, ending, tmp_path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", WRITING + program]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE) as driver:
        try:
            assert driver.stderr.readline() == b"writing\n"
            driver.send_signal(ending)
            driver.communicate(timeout=60)  # returns when no process holds the pipe any more
        finally:
            driver.kill()
    assert not list(tmp_path.iterdir())
