"""Worker processes on this machine, run by the loky that comes with joblib.

Each worker is a pool of one. In a larger pool, one death fails every call in flight, and no call
can be addressed to the worker that still lacks a shared value.
"""

import multiprocessing
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

from gbbench.environment import environment_defaults
from gbbench.workers import serve, shipping
from gbbench.workers.executor import Call, Executor, Result, WorkerDied
from gbbench.workers.scratch import ScratchFolder

ATTEMPTS = 3
# joblib's limit is the one that `threads.CORES` follows.
_THREAD_LIMITS = (
    "LOKY_MAX_CPU_COUNT",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def can_fork() -> bool:
    """Thread pools do not survive a fork. A process that has not loaded NumPy has started none."""
    return sys.platform == "linux" and "numpy" not in sys.modules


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
        # A daemon may have no children, lest they outlive it. Ours end by themselves.
        multiprocessing.current_process().daemon = False
        self._scratch = ScratchFolder()  # workers are killed, and so cannot tidy up for themselves
        paths = {"TMPDIR": str(self._scratch.path), "PYTHONPATH": os.pathsep.join(sys.path)}
        self._environment = dict.fromkeys(_THREAD_LIMITS, str(threads)) | paths
        self._preload = preload
        if fork:
            serve.load(preload)
        self._luggage, self._plug_ins = shipping.Luggage(), plug_ins
        self._calls: SimpleQueue[tuple[Future[Any], bytes] | None] = SimpleQueue()
        self._lock = Lock()
        self._closed = False
        self._latest: dict[object, Future[Any]] = {}  # by pool: the last call that it was given
        self._pools = [self._start(fork) for _ in range(count)]
        self._feeders = [Thread(target=self._feed, args=(n,), daemon=True) for n in range(count)]
        for feeder in self._feeders:
            feeder.start()

    @property
    def capacity(self) -> int:
        return len(self._pools)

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
            for pool in self._pools:
                self._kill(pool)
                self._calls.put(None)
        for feeder in self._feeders:
            feeder.join()
        self._scratch.close()

    def _start(self, fork: bool = False) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor  # it loads NumPy: see `can_fork`

        # Or a user's random.py in the working folder would be imported in place of Python's.
        with environment_defaults({"PYTHONSAFEPATH": "1"}):
            pool = ProcessPoolExecutor(
                1,
                context=multiprocessing.get_context("fork") if fork else None,
                initializer=serve.settle_in,
                initargs=(os.getpid(), self._environment),
                env=self._environment,
            )
            self._latest[pool] = pool.submit(serve.load, self._preload)
        return pool

    def _kill(self, pool: Any) -> None:
        """loky's manager thread would crash on a call that it had not yet passed on."""
        latest = self._latest.pop(pool, None)
        while latest and not (latest.running() or latest.done()):
            time.sleep(0.001)
        pool.shutdown(kill_workers=True)

    def _feed(self, slot: int) -> None:
        """Hand calls to one worker, and replace it if it dies."""
        delivered = 0
        while (call := self._calls.get()) is not None:
            future, packed = call
            if not future.set_running_or_notify_cancel():
                continue
            for _ in range(ATTEMPTS):
                parcels = self._luggage.parcels[delivered:]
                try:
                    with self._lock:
                        pool = self._pools[slot]
                        self._latest[pool] = answer = pool.submit(serve.answer, parcels, packed)
                    reply = answer.result()
                except Exception as error:  # the call's own errors come as replies
                    with self._lock:
                        if self._closed:
                            future.set_exception(WorkerDied("The executor was closed."))
                            return
                        self._kill(self._pools[slot])
                        self._pools[slot], status, delivered = self._start(), _status(error), 0
                else:
                    delivered += len(parcels)
                    _settle(future, *reply)
                    break
            else:
                message = f"{ATTEMPTS} workers died on this task, the last with status {status}."
                future.set_exception(WorkerDied(message))


def _status(death: Exception) -> str:
    """loky tells it only in words, such as "{SIGKILL(-9)}"."""
    found = re.search(r"\((-?\d+)\)\}", str(death))
    return found[1] if found else "unknown"


def _settle(future: Future[Any], succeeded: bool, reply: bytes | Path) -> None:
    try:
        value = pickle.loads(reply.read_bytes() if isinstance(reply, Path) else reply)
    except Exception as error:
        succeeded, value = False, error
    if isinstance(reply, Path):
        reply.unlink(missing_ok=True)
    (future.set_result if succeeded else future.set_exception)(value)
