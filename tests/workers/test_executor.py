import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from gbbench import InputError, registry
from gbbench.workers.backends import open_executor
from gbbench.workers.executor import Executor, WorkerDied
from gbbench.workers.local import LocalProcesses


@pytest.fixture
def pool():
    with LocalProcesses(2, threads=1, preload="gbbench") as executor:
        yield executor


def square(number):
    print("noise on standard output")
    time.sleep(0.02 * (number == 0))
    return number * number


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def results(pool, function, items):
    return [future.result() for future in [pool.submit(function, item) for item in items]]


def test_workers_give_what_this_process_does(pool):
    assert results(pool, square, range(6)) == results(Executor(), square, range(6))
    assert results(pool, lambda number: -number, range(3)) == [0, -1, -2]


def test_an_error_arrives_as_itself_and_the_worker_goes_on(pool):
    with pytest.raises(ZeroDivisionError):
        results(pool, lambda number: 1 / number, [1, 0])
    assert pool.submit(square, 3).result() == 9


def test_a_killed_worker_is_replaced_and_gets_the_shared_values(pool, tmp_path):
    assert pool.submit(die_once, pool.share(tmp_path / "marker")).result() == "survived"


def test_a_call_that_kills_every_worker_fails_alone(pool):
    fatal = pool.submit(os._exit, 7)
    assert results(pool, square, range(4)) == [0, 1, 4, 9]
    with pytest.raises(WorkerDied, match="status 7"):
        fatal.result()


def test_a_call_that_exits_does_not_end_the_driver(pool):
    with pytest.raises(WorkerDied, match="status 1"):
        pool.submit(sys.exit, 1).result()


def test_a_long_result_is_never_half_in_a_pipe_when_a_worker_dies(pool):
    def long_result():
        from multiprocessing.connection import Connection

        def send(self, message, whole=Connection._send):
            whole(self, message[:65_536])  # as much as a pipe holds
            if len(message) > 65_536:
                os.kill(os.getpid(), signal.SIGKILL)

        Connection._send = send
        return bytes(1_000_000)

    assert pool.submit(long_result).result(60) == bytes(1_000_000)


def test_a_worker_that_grows_large_is_not_restarted():
    def grow():
        sys.ballast = b"x" * 400_000_000
        time.sleep(1.1)  # loky looks once a second
        return os.getpid()

    with LocalProcesses(1, threads=1, preload="gbbench") as executor:
        shared = executor.share("kept")
        worker = executor.submit(grow).result()
        assert executor.submit(lambda x: (os.getpid(), x), shared).result() == (worker, "kept")


UNGUARDED = """
import multiprocessing
from gbbench.workers.local import LocalProcesses

def study():
    with LocalProcesses(1, threads=1, preload="gbbench") as pool:
        print(pool.submit(abs, -3).result())

(daemon := multiprocessing.get_context("fork").Process(target=study, daemon=True)).start()
daemon.join()
"""


def test_workers_start_from_an_unguarded_script_in_a_daemon_beside_a_file_called_random(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong random')")
    command = [sys.executable, "-P", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("3\n", "")


def test_a_function_from_a_file_loaded_by_path_travels(pool, tmp_path):
    file = tmp_path / "seeds.py"
    file.write_text("OFFSET = 40\ndef measure(seed):\n    return OFFSET + seed\n")
    registry.load_plugin(file)
    (module,) = [m for m in list(sys.modules.values()) if vars(m).get("__file__") == str(file)]
    assert results(pool, module.measure, [1, 2]) == [41, 42]
    file.write_text("raise SystemExit")  # what was loaded travels, not what the file says now
    assert results(pool, module.measure, [3]) == [43]


def test_drive_interleaves_jobs_and_ends_them_all(pool):
    totals = {}

    def job(name):
        totals[name] = 0
        for number in range(3):
            yield (future := pool.submit(square, number + name))
            totals[name] += future.result()

    pool.drive(job(name) for name in range(6))
    assert totals == {name: sum((name + n) ** 2 for n in range(3)) for name in range(6)}


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("pause", [0, 1e-5, 1e-4, 1e-3, 0.05])
def test_closing_does_not_wait_for_a_running_call(pause):
    before = set(threading.enumerate())
    with LocalProcesses(1, threads=1, preload="gbbench") as executor:
        worker = executor.submit(os.getpid).result()
        executor.submit(time.sleep, 600)
        time.sleep(pause)
    assert not psutil.pid_exists(worker)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)  # loky tells its queue's thread to end, and does not wait for it
        assert not thread.is_alive()


DRIVER = """
import os, sys, tempfile, time
from pathlib import Path
from gbbench.workers.local import LocalProcesses
pool = LocalProcesses(2, threads=1, preload="gbbench.threads", fork=sys.argv[1] == "fork")
import polars  # its signal handler restarts untimed waits

def work():
    from gbbench.threads import thread_count
    Path(tempfile.mkdtemp(), "left by a library").touch()
    os.write(2, f"{os.getpid()} {thread_count(None)}\\n".encode())
    time.sleep(600)

with pool:
    [pool.submit(work) for _ in range(2)][0].result()
"""


@pytest.mark.parametrize("start", ["spawn", "fork"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_busy_workers_end_with_their_driver_and_leave_no_files(
    start, ending, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", DRIVER, start], stderr=subprocess.PIPE) as driver:
        try:
            reports = [driver.stderr.readline().split() for _ in range(2)]
            driver.send_signal(ending)
            driver.communicate(timeout=60)  # returns when no process holds the pipe any more
        finally:
            driver.kill()
    assert len({pid for pid, _ in reports}) == 2
    assert [threads for _, threads in reports] == [b"1", b"1"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "scheduler": "somewhere"}])
def test_senseless_options_are_refused(options):
    with pytest.raises(InputError, match="workers"):
        open_executor(**options)


def test_a_malformed_scheduler_address_is_named():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="No Dask scheduler answers at nonsense"):
        open_executor(scheduler="nonsense")
