"""Worker processes on this machine.

The standard pools rerun the user's script in each worker, lose every call in flight when one
worker dies, and outlive a driver that is killed. Here a worker is a child on two pipes: its death
costs one retry, and it exits when its input closes.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

from gbbench.workers import serve, shipping
from gbbench.workers.executor import Call, Executor, Result, WorkerDied
from gbbench.workers.forking import Forked
from gbbench.workers.scratch import Scratch

ATTEMPTS = 3
# joblib's limit is the one that `threads.CORES` follows.
_THREAD_LIMITS = (
    "LOKY_MAX_CPU_COUNT",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


class LocalProcesses(Executor):
    def __init__(
        self,
        count: int,
        threads: int,
        preload: str = "gbbench.estimators",
        plug_ins: bool = True,
        fork: bool = False,
    ) -> None:
        """Workers import `preload` while the driver gets ready or, with `fork`, inherit it."""
        self._command = [sys.executable, "-P", "-m", "gbbench.workers.serve", preload]
        self._scratch = Scratch()  # workers are killed, and so cannot tidy up for themselves
        own = dict.fromkeys(_THREAD_LIMITS, str(threads)) | {"TMPDIR": str(self._scratch.path)}
        self._environment = {**os.environ, **own, "PYTHONPATH": os.pathsep.join(sys.path)}
        if fork:
            serve.load(preload)
        self._luggage, self._plug_ins = shipping.Luggage(), plug_ins
        self._calls: SimpleQueue[tuple[Future[Any], bytes] | None] = SimpleQueue()
        self._lock = Lock()
        self._closed = False
        self._processes = [Forked(own, threads) if fork else self._start() for _ in range(count)]
        self._feeders = [Thread(target=self._feed, args=(n,), daemon=True) for n in range(count)]
        for feeder in self._feeders:
            feeder.start()

    @property
    def capacity(self) -> int:
        return len(self._processes)

    def share(self, value: Any) -> Any:
        return self._luggage.add(value)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if self._plug_ins:
            self._luggage.add_new_plug_ins()
        future: Future[Result] = Call()
        self._calls.put((future, shipping.pack((function, arguments))))
        return future

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()
                self._calls.put(None)
        for feeder in self._feeders:
            feeder.join()
        self._scratch.close()

    def _start(self) -> Any:
        # In a session of its own, so that Ctrl-C reaches only the driver.
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, env=self._environment, start_new_session=True
        )

    def _feed(self, slot: int) -> None:
        """Hand calls to one worker, and replace it if it dies."""
        delivered = 0
        while (call := self._calls.get()) is not None:
            future, packed = call
            if not future.set_running_or_notify_cancel():
                continue
            for _ in range(ATTEMPTS):
                process, parcels = self._processes[slot], self._luggage.parcels[delivered:]
                try:
                    pickle.dump((parcels, packed), process.stdin)
                    process.stdin.flush()
                    succeeded, reply = pickle.load(process.stdout)
                except (OSError, EOFError, pickle.UnpicklingError):
                    with self._lock:
                        status, delivered = _reap(process), 0
                        if not self._closed:
                            self._processes[slot] = self._start()
                            continue
                    future.set_exception(WorkerDied("The executor was closed."))
                    return
                delivered += len(parcels)
                _settle(future, succeeded, reply)
                break
            else:
                message = f"{ATTEMPTS} workers died on this task, the last with status {status}."
                future.set_exception(WorkerDied(message))
        with self._lock:
            _reap(self._processes[slot])


def _reap(process: Any) -> int:
    process.kill()
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            pipe.close()
    return process.wait()


def _settle(future: Future[Any], succeeded: bool, reply: bytes) -> None:
    try:
        value = pickle.loads(reply)
    except Exception as error:
        succeeded, value = False, error
    (future.set_result if succeeded else future.set_exception)(value)
