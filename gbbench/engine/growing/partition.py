"""A stable partition in two steps, `separate` and `join`, each of which threads can share."""

from gbbench.engine.growing.parallel import part_of
from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import GrowingNode
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, int64
from gbbench.jit.intrinsics import flat
from gbbench.trees.tree import in_set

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


@routine
def separate(
    items: Pointer[int], spare: Pointer[int], n: int, keys: Pointer[int], goes_left: Pointer[int]
) -> int:
    """Put left items at the front of `spare[:n]` and right ones, reversed, at its back.

    An item's low 32 bits are a row. Returns how many went left.
    """
    left = 0
    for k in range(n):
        item = items[k]
        is_left = int64(goes_left[int64(keys[item & ROW_MASK])])
        spare[left + ((n - 1 - k) & (is_left - 1))] = item  # one store, and no branch
        left += is_left
    return left


@inlined
def count_left(n_left: Pointer[int], parts: int) -> int:
    total = 0
    for part in range(parts):
        total += n_left[part]
    return total


@routine
def join(
    items: Pointer[int], spare: Pointer[int], n: int, n_left: Pointer[int], task: Task
) -> None:
    """Move one separated part of `n` items to its final places."""
    first, last = part_of(0, n, task)
    before, own = count_left(n_left, task.part), n_left[task.part]
    source, target = flat(spare, first), flat(items, before)
    for k in range(own):
        target[k] = source[k]
    target = flat(items, first + count_left(n_left, task.parts) - before)
    for k in range(last - first - own):
        target[k] = spare[last - 1 - k]
