"""The time and the memory that a call takes."""

import ctypes
import gc
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter, process_time, thread_time
from typing import Any

SHORTEST_TIMING = 0.05  # seconds; a quicker call is made again and again


@dataclass
class Stopwatch:
    """Sums the wall and CPU seconds of work on so many threads."""

    threads: int
    wall: float = 0.0
    cpu: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        # Off the main thread, as on a Dask worker, the process may be busy with other work too.
        alone = threading.current_thread() is threading.main_thread()
        clock = process_time if alone or self.threads > 1 else thread_time
        wall, cpu = perf_counter(), clock()
        yield
        self.wall += perf_counter() - wall
        self.cpu += clock() - cpu


def seconds(
    call: Callable[..., Any], *arguments: Any, wall: bool = False, **keywords: Any
) -> float:
    """The mean time of a call, once warm: the process's processor time, or else wall time."""
    clock = perf_counter if wall else process_time  # slow rounds run on a thread of their own
    call(*arguments, **keywords)
    start, calls = clock(), 0
    while (elapsed := clock() - start) < SHORTEST_TIMING:
        call(*arguments, **keywords)
        calls += 1
    return elapsed / calls


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    return call(), perf_counter() - start


def profiled(call: Callable[[], Any]) -> tuple[Any, float, float | None]:
    """The call's result, its seconds, and the most memory that it added, in MiB."""
    before = _reset_peak_memory()
    result, spent = timed(call)
    peak = None if before is None else _peak_memory() - before
    times = [spent]
    while spent < SHORTEST_TIMING:
        times.append(timed(call)[1])
        spent += times[-1]
    return result, median(times), peak


def _reset_peak_memory() -> float | None:
    """Return freed memory to Linux, or a fit could hide in it, and restart the high-water mark."""
    if sys.platform != "linux":
        return None
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_memory()


def _peak_memory() -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) / 1024
