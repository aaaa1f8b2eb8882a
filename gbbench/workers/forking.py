"""Start a worker as a copy of the driver, which spares it a second of imports."""

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Mapping

from gbbench.workers import serve


def can_fork() -> bool:
    """Thread pools do not survive a fork. A process that has not loaded NumPy has started none."""
    return sys.platform == "linux" and "numpy" not in sys.modules


class Forked:
    """A worker, with as much of `subprocess.Popen`'s face as the pool needs."""

    def __init__(self, environment: Mapping[str, str], threads: int) -> None:
        (requests, to_worker), (from_worker, replies) = os.pipe(), os.pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.setsid()
                os.dup2(requests, 0)
                os.dup2(replies, 1)
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # or other workers' inputs never close
                os.environ.update(environment)
                tempfile.tempdir = None  # the driver's choice
                _limit_loaded_libraries(threads)
                serve.main("gbbench")
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        os.close(requests)
        os.close(replies)
        self.stdin, self.stdout = os.fdopen(to_worker, "wb"), os.fdopen(from_worker, "rb")

    def kill(self) -> None:
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


def _limit_loaded_libraries(count: int) -> None:
    from threadpoolctl import threadpool_limits

    from gbbench import threads

    threads.CORES = count
    threadpool_limits(count)
