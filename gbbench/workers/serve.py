"""What runs inside a local worker."""

import gc
import math
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from threading import Thread

import cloudpickle

from gbbench.files import filling_temporary_folder
from gbbench.workers import shipping

WATCH_SECONDS, GRACE_SECONDS = 0.2, 1.0
ONE_WRITE = 15_000  # bytes that an empty pipe takes whole


def settle_in(driver: int, environment: Mapping[str, str]) -> None:
    os.setsid()  # so that Ctrl-C reaches only the driver
    os.dup2(2, 1)  # whatever a plug-in prints stays out of the command's output
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Thread(target=_end_with, args=(driver,), daemon=True).start()

    from joblib.externals.loky import process_executor
    from threadpoolctl import threadpool_limits

    from gbbench import threads

    # loky would take 300 MB of shared data and folds for a leak, and restart us without them.
    process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf
    # A forked worker has the driver's settings, and libraries that have read them already.
    os.environ.update(environment)
    tempfile.tempdir, threads.CORES = None, min(threads.CORES, int(environment["OMP_NUM_THREADS"]))
    threadpool_limits(threads.CORES)


def answer(parcels: Sequence[tuple[str, bytes]], call: bytes) -> tuple[bool, bytes | Path]:
    """Whether the call succeeded, and its result or error. Packed, so neither breaks the pool."""
    try:
        for parcel in parcels:
            shipping.keep(*parcel)
        return True, _short(shipping.run(call))
    except Exception as error:
        return False, _packed_error(error)
    except BaseException:  # loky would raise it in the driver
        os._exit(1)
    finally:
        sys.stdout.flush()


def load(modules: str) -> None:
    """Import, and keep the collector off the many objects made: they last as long as we do."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        for module in modules.split():
            import_module(module)
        gc.freeze()
    finally:
        if collecting:
            gc.enable()


def _end_with(driver: int) -> None:
    """loky's workers outlive a driver that is killed."""
    while os.getppid() == driver:
        time.sleep(WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)  # so that a call may remove its drafts
    time.sleep(GRACE_SECONDS)
    os._exit(0)


def _short(reply: bytes) -> bytes | Path:
    """A long reply goes by a file: loky waits for ever if a worker dies partway through sending."""
    if len(reply) <= ONE_WRITE:
        return reply
    with filling_temporary_folder(), tempfile.NamedTemporaryFile(delete=False) as file:
        file.write(reply)
    return Path(file.name)


def _packed_error(error: Exception) -> bytes:
    error.add_note(f"In a worker:\n{traceback.format_exc()}")
    try:
        return cloudpickle.dumps(error)
    except (pickle.PicklingError, TypeError):
        return cloudpickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
