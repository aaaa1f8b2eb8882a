"""Workers on a Dask cluster."""

import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin
from distributed.comm import resolve_address

from gbbench import threads
from gbbench.environment import code_version
from gbbench.errors import InputError
from gbbench.workers import shipping
from gbbench.workers.executor import Call, Executor, Result, WorkerDied

CONNECT_SECONDS = 10


class _Parcel(WorkerPlugin):
    """Unlike scattered data, a plugin survives a worker's death and reaches those that join."""

    def __init__(self, key: str, packed: bytes) -> None:
        self.key, self.packed = key, packed

    def setup(self, worker: Any) -> None:
        shipping.keep(self.key, self.packed)

    def teardown(self, worker: Any) -> None:
        shipping.forget(self.key)


def _run(packed_call: bytes, version: str, cores: int) -> bytes:
    if version != code_version():
        raise InputError(f"A Dask worker has gbbench {code_version()}, but the driver {version}.")
    threads.CORES = cores
    return shipping.run(packed_call)


class Cluster(Executor):
    def __init__(self, address: str, threads: int) -> None:
        self._threads = threads
        try:
            resolve_address(address)  # a client given a malformed address hangs the exit
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
        self._luggage = shipping.Luggage()
        self._delivered: list[str] = []
        self._tasks: set[Any] = set()  # Dask drops a task that nobody holds
        if not self._client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
            self._client.wait_for_workers(1)

    @property
    def capacity(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def share(self, value: Any) -> Any:
        return self._luggage.add(value)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        self._luggage.add_new_plug_ins()
        while self._luggage.parcels:
            key, packed = self._luggage.parcels.pop(0)
            self._delivered.append(f"gbbench-{key}")
            try:
                self._client.register_plugin(_Parcel(key, packed), name=self._delivered[-1])
            except ImportError as error:
                raise InputError(f"The Dask cluster lacks a package: {error}") from error
        call = shipping.pack((function, arguments))
        task = self._client.submit(_run, call, code_version(), self._threads, pure=False)
        future: Future[Result] = Call()
        self._tasks.add(task)
        future.add_done_callback(lambda _: self._tasks.discard(task))
        task.add_done_callback(partial(_settle, future))
        return future

    def close(self) -> None:
        self._tasks.clear()
        if self._client.status == "running":
            for name in self._delivered:
                with suppress(OSError, ValueError, KeyError):  # a worker may be on its way out
                    self._client.unregister_worker_plugin(name)
        self._client.close()


def _settle(future: Future[Any], task: Any) -> None:
    with suppress(InvalidStateError):  # the caller has cancelled it
        try:
            future.set_result(pickle.loads(task.result()))
        except KilledWorker:
            future.set_exception(WorkerDied("Every Dask worker that took this task died."))
        except BaseException as error:
            lost = ConnectionError("The Dask scheduler went away. Run the command again to resume.")
            future.set_exception(lost if task.cancelled() else error)
