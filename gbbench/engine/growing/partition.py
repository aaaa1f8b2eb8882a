"""A stable partition in two jobs, each of which threads can share."""

from gbbench.engine.growing.parallel import part_of, parts_for, run_job
from gbbench.engine.growing.split_finder import SplitFinder, Task
from gbbench.engine.growing.state import GrowerState, GrowingNode
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Array, Pointer, int64
from gbbench.jit.intrinsics import flat
from gbbench.trees.tree import in_set

SEPARATE, JOIN = range(2)  # a finder numbers its other jobs after these
ROW_MASK = 0xFFFFFFFF


@inlined
def key_goes_left(node: GrowingNode, sets: Pointer[int], key: int) -> bool:
    if node.set_size == 0:
        return key <= node.cut if key else node.missing_left
    return in_set(node, sets, key - 1) != node.missing_left


@routine
def seek(items: Pointer[int], first: int, last: int, bound: int) -> int:
    """The place of the first item that is at least `bound`, in a sorted range."""
    while first < last:
        middle = (first + last) >> 1
        first, last = (middle + 1, last) if items[middle] < bound else (first, middle)
    return first


@inlined
def run_jobs(finder: SplitFinder, state: GrowerState, index: int, n_items: int) -> int:
    """Post both jobs, which the finder hands to `separate` and `join`. Counts the left items."""
    parts = parts_for(state, 3 * n_items, n_items)
    run_job(finder, state, SEPARATE, index, parts)
    run_job(finder, state, JOIN, index, parts)
    return _count_left(state, parts)


@routine
def separate(
    state: GrowerState,
    items: Array[int],
    spare: Pointer[int],
    keys: Pointer[int],
    goes_left: Pointer[int],
    task: Task,
) -> None:
    """Put one part's left items at the front of its spare room, and the rest, reversed, behind.

    An item's low 32 bits are a row, which has a key.
    """
    (first, last), source = part_of(0, len(items), task), flat(items, 0)
    left = first
    for k in range(first, last):
        item = source[k]
        is_left = int64(goes_left[int64(keys[item & ROW_MASK])])
        spare[left + ((last - 1 - k) & (is_left - 1))] = item  # one store, and no branch
        left += is_left
    state.scratch.n_left[task.part] = left - first


@routine
def join(state: GrowerState, items: Array[int], spare: Pointer[int], task: Task) -> None:
    """Move one separated part to its final places."""
    first, last = part_of(0, len(items), task)
    before, n_left = _count_left(state, task.part), state.scratch.n_left[task.part]
    source, target = flat(spare, first), flat(items, before)
    for k in range(n_left):
        target[k] = source[k]
    target = flat(items, first + _count_left(state, task.parts) - before)
    for k in range(last - first - n_left):
        target[k] = spare[last - 1 - k]


@inlined
def _count_left(state: GrowerState, parts: int) -> int:
    total = 0
    for part in range(parts):
        total += state.scratch.n_left[part]
    return total
