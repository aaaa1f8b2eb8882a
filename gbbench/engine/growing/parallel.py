"""Sharing the work of one node between threads, inside a kernel.

The grower posts a job in parts and takes parts itself. Helpers take what they can. The grower waits
only for parts already taken, so a helper that is late or has no core costs nothing, and since no
result depends on who did which part, the tree is the same on any number of threads.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import atomic_add, atomic_read, atomic_write, give_way
from gbbench.threads import dismiss, in_background

MAX_PARTS = 64
# Places on the board. The counters that threads fight over have a cache line each.
UNCLAIMED, DONE, FINISHED, SUBTREES, SUBTREES_DONE = range(0, 40, 8)
JOB, BRANCH, PARTS, BACK, RESULTS = 40, 41, 42, 43, 48
BOARD_SIZE = RESULTS + MAX_PARTS
_STEPS_A_PART = 20_000
_SPINS_BEFORE_GIVING_WAY, _SPINS_BEFORE_LEAVING = 60_000, 75_000  # tens of µs, and a few ms


@inlined
def parts_for(rules: Any, steps: Any, most: Any) -> Any:
    """Into how many parts to cut a job of so many cheap steps."""
    if rules.threads == 1:
        return 1
    return max(1, min(steps // _STEPS_A_PART, 4 * rules.threads, MAX_PARTS, most))


@inlined
def part_of(start: Any, stop: Any, part: Any, parts: Any) -> Any:
    size = stop - start
    return start + size * part // parts, start + size * (part + 1) // parts


@inlined
def perform(
    splitter: Any, work: Any, job: Any, index: Any, part: Any, parts: Any, worker: Any
) -> None:
    """Do one part of a job that the splitter gave to `share`."""
    splitter.perform(work, job, index, part, parts, worker)


@routine
def share(splitter: Any, work: Any, job: Any, branch: Any, parts: Any, worker: Any) -> Any:
    """Worker 0 posts a job and returns when it is done.

    Others serve until they are dismissed or idle, or return True once subtrees are on offer.
    """
    board, front, spins = work.board, 0, 0
    if worker == 0:
        if parts == 1:
            perform(splitter, work, job, branch, 0, 1, 0)
            return False
        board[JOB], board[BRANCH], board[PARTS] = job, branch, parts
        board[DONE], board[BACK] = 0, parts - 1
        atomic_write(board, UNCLAIMED, parts)
    while atomic_read(board, FINISHED) == 0 if worker else atomic_read(board, DONE) < parts:
        if atomic_read(board, UNCLAIMED) > 0 and atomic_add(board, UNCLAIMED, -1) > 0:
            # From opposite ends, so that each core keeps meeting the data that it has cached.
            part = atomic_add(board, BACK, -1) if worker else front
            perform(splitter, work, board[JOB], board[BRANCH], part, board[PARTS], worker)
            atomic_add(board, DONE, 1)
            front, spins = front + 1, 0
        spins += 1
        if spins > _SPINS_BEFORE_GIVING_WAY:
            give_way()
        if worker and atomic_read(board, SUBTREES) > 0:
            return True
        if worker and spins > _SPINS_BEFORE_LEAVING:
            break
    return False


@inlined
def wait_for(board: Any, counter: Any, total: Any) -> None:
    spins = 0
    while atomic_read(board, counter) < total:
        spins += 1
        if spins > _SPINS_BEFORE_GIVING_WAY:
            give_way()


class Helpers:
    """The helpers of one grower. On a small table they stay from tree to tree.

    Waking a thread takes as long as a good part of a small tree.
    """

    def __init__(self, threads: int, board: np.ndarray) -> None:
        self._threads, self._board = threads, board
        self._helpers: dict[int, Future[Any]] = {}

    def call(self, serve: Callable[[int], Any]) -> None:
        for worker in range(1, self._threads):
            if worker not in self._helpers or self._helpers[worker].done():
                self._helpers[worker] = in_background(serve, worker)

    def dismiss(self) -> None:
        if self._helpers:
            self._board[FINISHED] = 1
            dismiss([*self._helpers.values()])
            self._board[FINISHED], self._helpers = 0, {}
