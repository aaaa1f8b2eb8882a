"""Ordinary threads for kernels that release the GIL.

Numba's own threading layers are avoided: OpenMP dies after a fork, and workqueue aborts when two
Python threads use it.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import count
from threading import current_thread, main_thread
from typing import Any, TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# Fixed, so that sums taken chunk by chunk are the same on any number of threads.
CHUNK_ROWS = 32_768
# Below this, a light pass over the rows is over before another thread would have woken.
ROWS_TO_SHARE = 4 * CHUNK_ROWS
CORES = cpu_count()


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(thread_name_prefix="gbbench", max_workers=4 * CORES)


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def thread_count(n_jobs: int | None) -> int:
    """-1 means every core, -2 all but one, and so on.

    None means every core too, unless OMP_NUM_THREADS allows fewer, as it does in joblib's workers.
    """
    if n_jobs is None:
        allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(allowed) or CORES, CORES) if allowed.isdecimal() else CORES
    return min(n_jobs, CORES) if n_jobs > 0 else max(1, CORES + 1 + n_jobs)


def row_chunks(n_rows: int) -> list[slice]:
    return [slice(at, min(at + CHUNK_ROWS, n_rows)) for at in range(0, n_rows, CHUNK_ROWS)]


def row_parts(n_rows: int, threads: int) -> list[slice]:
    """For work that sums nothing: chunks if threads will share them, and else all rows at once."""
    return row_chunks(n_rows) if threads > 1 and n_rows > ROWS_TO_SHARE else [slice(0, n_rows)]


def in_background(call: Callable[..., Result], *arguments: Any) -> Future[Result]:
    return _pool.submit(call, *arguments)


def interruptibly(call: Callable[[], Result], cancel: Callable[[], None]) -> Result:
    """`call()`, with the main thread left free to notice Ctrl-C, which it cannot do in a kernel."""
    if current_thread() is not main_thread():
        return call()
    running = in_background(copy_context().run, call)
    try:
        # Polars installs a handler under which a wait with no time limit would sleep through it.
        while not wait([running], timeout=0.1).done:
            pass
    except BaseException:
        cancel()
        raise
    return running.result()


def dismiss(helpers: Sequence[Future[Any]]) -> None:
    """Wait for the helpers that started, drop those that did not, and raise their errors."""
    started = [helper for helper in helpers if not helper.cancel()]
    wait(started)
    for helper in started:
        helper.result()


def thread_map(call: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`[call(item) for item in items]`, shared between this thread and `threads - 1` others."""
    if len(items) == 1:  # every round comes here several times
        return [call(items[0])]
    if threads == 1 or not items:
        return [call(item) for item in items]
    results: dict[int, Result] = {}
    tickets = count()
    failed = False

    def work() -> None:
        nonlocal failed
        try:
            while not failed and (index := next(tickets)) < len(items):
                results[index] = call(items[index])
        except BaseException:
            failed = True
            raise

    helpers = [in_background(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:
        dismiss(helpers)
    return [results[index] for index in range(len(items))]
