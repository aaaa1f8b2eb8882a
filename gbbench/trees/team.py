"""Sharing the work of one node between threads, inside a kernel.

The grower posts a job in parts and takes parts itself. Helpers take what they can. The grower waits
only for parts already taken, so a helper that is late or has no core costs nothing, and since no
result depends on who did which part, the tree is the same on any number of threads.
"""

from typing import Any

from gbbench.jit import inlined, method, routine
from gbbench.trees.machine import atomic_add, atomic_read, atomic_write, give_way

MAX_PARTS = 64
# Places on the board. The counters that threads fight over have a cache line each.
UNCLAIMED, DONE, FINISHED, JOB, BRANCH, PARTS, RESULTS = 0, 8, 16, 24, 25, 26, 32
BOARD_SIZE = RESULTS + MAX_PARTS
_STEPS_A_PART = 24_000
_SPINS_BEFORE_GIVING_WAY = 2_000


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


@method
def perform(
    splitter: Any, work: Any, job: Any, index: Any, part: Any, parts: Any, worker: Any
) -> None:
    """Do one part of a job that the splitter gave to `share`."""
    splitter.perform(work, job, index, part, parts, worker)


@routine
def share(splitter: Any, work: Any, job: Any, branch: Any, parts: Any, worker: Any) -> None:
    """Worker 0 posts a job and returns when it is done. Others serve until the tree is."""
    board = work.board
    if worker == 0:
        board[JOB], board[BRANCH], board[PARTS], board[DONE] = job, branch, parts, 0
        if parts == 1:
            perform(splitter, work, job, branch, 0, 1, 0)
            return
        atomic_write(board, UNCLAIMED, parts)
    spins = 0
    while atomic_read(board, FINISHED) == 0 if worker else atomic_read(board, DONE) < parts:
        left = atomic_add(board, UNCLAIMED, -1) if atomic_read(board, UNCLAIMED) > 0 else 0
        if left > 0:
            part = board[PARTS] - left
            perform(splitter, work, board[JOB], board[BRANCH], part, board[PARTS], worker)
            atomic_add(board, DONE, 1)
            spins = 0
        spins += 1
        if spins > _SPINS_BEFORE_GIVING_WAY:
            give_way()
