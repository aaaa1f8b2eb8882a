"""A stable partition in two jobs, each of which threads can share."""

from gbbench.engine.growing.parallel import part_of, parts_for, run_job
from gbbench.engine.growing.split_finder import SplitFinder, Task
from gbbench.engine.growing.state import GrowerState, GrowingNode
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Array, Pointer, int32, int64
from gbbench.jit.intrinsics import count_ones, flat
from gbbench.jit.simd import WIDTH, as_bits, can_divide, divide, load, look_up, repeat, store
from gbbench.trees.tree import in_set

SEPARATE, JOIN = range(2)  # a finder numbers its other jobs after these
ROW_MASK = 0xFFFFFFFF
NOT_A_RUN = 1, 0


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
    left_keys: tuple[int, int],
    task: Task,
) -> None:
    """Put one part's right items in its spare room, and its left ones behind them.

    An item's low 32 bits are a row, which has a key. `left_keys` are the first and last that go
    left, unless they are not a run. A job's only part keeps its left items where they belong.
    """
    first, last = part_of(0, len(items), task)
    own, rights, n, n_left = flat(items, first), flat(spare, first), last - first, 0
    lowest, highest = repeat(int32(left_keys[0])), repeat(int32(left_keys[1]))
    n_whole = n - n % WIDTH if can_divide(own) and left_keys[0] <= left_keys[1] else 0
    for k in range(0, n_whole, WIDTH):
        found = look_up(keys, flat(own, k))
        are_left = (found >= lowest) & (highest >= found)
        left, right = divide(load(own, k), are_left)
        store(own, n_left, left)
        store(rights, k - n_left, right)
        n_left += count_ones(as_bits(are_left))
    for k in range(n_whole, n):
        own[n_left] = rights[k - n_left] = item = own[k]  # no branch
        n_left += int64(goes_left[int64(keys[item & ROW_MASK])])
    _copy(own, flat(rights, n - n_left), n_left if task.parts > 1 else 0)
    state.scratch.n_left[task.part] = n_left


@routine
def join(state: GrowerState, items: Array[int], spare: Pointer[int], task: Task) -> None:
    """Move one separated part to its final places."""
    first, last = part_of(0, len(items), task)
    before, n_left = _count_left(state, task.part), state.scratch.n_left[task.part]
    rights = flat(items, first + _count_left(state, task.parts) - before)
    _copy(flat(spare, first), rights, last - first - n_left)
    _copy(flat(spare, last - n_left), flat(items, before), n_left if task.parts > 1 else 0)


@inlined
def _copy(source: Pointer[int], target: Pointer[int], n: int) -> None:
    for k in range(n):
        target[k] = source[k]


@inlined
def _count_left(state: GrowerState, parts: int) -> int:
    total = 0
    for part in range(parts):
        total += state.scratch.n_left[part]
    return total
