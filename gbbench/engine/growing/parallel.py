"""Sharing the work of a node or a round between threads, inside a kernel.

The first thread posts a job in parts and takes parts itself. Helpers take what they can. It waits
only for parts already taken, so a helper that is late or has no core costs nothing, and since no
result depends on who did which part, the tree is the same on any number of threads.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import GrowerState
from gbbench.jit import JIT_IS_OFF, inlined, routine
from gbbench.jit.arrays import Array
from gbbench.jit.intrinsics import atomic_add, atomic_read, atomic_write, give_way
from gbbench.threads import ROWS_TO_SHARE, Result, dismiss, in_background

MAX_PARTS = 512
WHOLE = Task(job=0, node=0, part=0, parts=1, worker=0)
# Places in `Scratch.jobs`. The counters that threads fight over have a cache line each.
UNCLAIMED, DONE, DISMISSED, OWN_WORK, OWN_WORK_DONE = range(0, 40, 8)
JOB, NODE, PARTS, LAST_UNCLAIMED, JOBS_SIZE = range(40, 45)
_STEPS_A_PART = 10_000
_SPINS_BEFORE_GIVING_WAY, _SPINS_BEFORE_LEAVING = 60_000, 62_000  # tens of µs, and a few ms


class Board(Protocol):
    @property
    def jobs(self) -> Array[int]: ...


class Sharing(Protocol):
    @property
    def scratch(self) -> Board: ...


State = TypeVar("State", bound=Sharing, contravariant=True)


class Performer(Protocol[State]):
    def perform(self, state: State, task: Task, /) -> None: ...


@inlined
def parts_for(state: GrowerState, steps: int, most: int) -> int:
    """Into how many parts to cut a job of so many cheap steps."""
    if state.scratch.threads == 1:
        return 1
    return max(1, min(steps // _STEPS_A_PART, 32 * state.scratch.threads, MAX_PARTS, most))


@inlined
def part_of(start: int, stop: int, task: Task) -> tuple[int, int]:
    size = stop - start
    return start + size * task.part // task.parts, start + size * (task.part + 1) // task.parts


@routine
def run_job(performer: Performer[State], state: State, job: int, node: int, parts: int) -> None:
    """Have `performer.perform` do every part of a job, on this thread or on helpers."""
    if parts == 1:
        performer.perform(state, Task(job, node, 0, parts, 0))
        return
    jobs, part = state.scratch.jobs, 0
    jobs[JOB], jobs[NODE], jobs[PARTS] = job, node, parts
    jobs[DONE], jobs[LAST_UNCLAIMED] = 0, parts - 1
    atomic_write(jobs, UNCLAIMED, parts)
    while _claim(jobs):
        performer.perform(state, Task(job, node, part, parts, 0))
        part += 1
    wait_for(jobs, DONE, parts - part)


@routine
def help_with_jobs(performer: Performer[State], state: State, worker: int) -> bool:
    """Take parts until dismissed or long idle, or return True once other work is on offer."""
    jobs, spins = state.scratch.jobs, 0
    while atomic_read(jobs, DISMISSED) == 0 and spins <= _SPINS_BEFORE_LEAVING:
        if _claim(jobs):
            # From the far end, so that each core keeps meeting the data that it has cached.
            part, spins = atomic_add(jobs, LAST_UNCLAIMED, -1), 0
            performer.perform(state, Task(jobs[JOB], jobs[NODE], part, jobs[PARTS], worker))
            atomic_add(jobs, DONE, 1)
        spins = _spin(spins)
        if atomic_read(jobs, OWN_WORK) > 0:
            return True
    return False


@inlined
def _claim(jobs: Array[int]) -> bool:
    return atomic_read(jobs, UNCLAIMED) > 0 and atomic_add(jobs, UNCLAIMED, -1) > 0


@inlined
def _spin(spins: int) -> int:
    if spins >= _SPINS_BEFORE_GIVING_WAY:
        give_way()
    return spins + 1


@inlined
def wait_for(jobs: Array[int], counter: int, total: int) -> None:
    spins = 0
    while atomic_read(jobs, counter) < total:
        spins = _spin(spins)


class Helpers:
    """The helpers of one grower. On a small table they stay from tree to tree.

    Waking a thread takes as long as a good part of a small tree.
    """

    def __init__(self, threads: int, jobs: Array[int]) -> None:
        self._threads, self._jobs = threads, jobs
        self._helpers: dict[int, Future[None]] = {}

    def run(self, work: Callable[[int], Result], n_cells: int) -> Result:
        """`work(0)`, with the others helping. Python goes on to pass over so many cells."""
        for worker in range(1, self._threads):
            if worker not in self._helpers or self._helpers[worker].done():
                self._helpers[worker] = in_background(self._serve, work, worker)
        result = work(0)
        if n_cells > ROWS_TO_SHARE or JIT_IS_OFF:  # it needs the cores, or the interpreter
            self.dismiss()
        return result

    def _serve(self, serve: Callable[[int], object], worker: int) -> None:
        try:
            serve(worker)
        except BaseException:  # only with the JIT off; the grower must not wait for its part
            self._jobs[DONE] = self._jobs[OWN_WORK_DONE] = 1 << 40
            raise

    def dismiss(self) -> None:
        if self._helpers:
            self._jobs[DISMISSED] = 1
            dismiss([*self._helpers.values()])
            self._jobs[DISMISSED], self._helpers = 0, {}
