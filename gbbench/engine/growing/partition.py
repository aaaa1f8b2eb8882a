"""A stable partition in two steps, each of which threads can share."""

from typing import Any

from gbbench.engine.growing.parallel import RESULTS, part_of
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import flat, wide
from gbbench.trees.tree import in_set

ROW_MASK = 0xFFFFFFFF


@inlined
def key_goes_left(branch: Any, categories: Any, key: Any) -> Any:
    if branch.set_size == 0:
        return key <= branch.cut if key else branch.missing_left
    return in_set(branch, categories, key - 1) != branch.missing_left


@routine
def seek(items: Any, first: Any, last: Any, bound: Any) -> Any:
    """The place of the first item that is at least `bound`, in a sorted range."""
    while first < last:
        middle = (first + last) >> 1
        first, last = (middle + 1, last) if items[middle] < bound else (first, middle)
    return first


@routine
def sort_out(items: Any, spare: Any, start: Any, stop: Any, keys: Any, goes_left: Any) -> Any:
    """Put left items at the front of `spare[start:stop]` and right ones, reversed, at its back.

    An item's low 32 bits are a row. Returns how many went left.
    """
    left = start
    for k in range(start, stop):
        item = items[k]
        is_left = wide(goes_left[wide(keys[item & ROW_MASK])])
        spare[left + ((stop - 1 - k) & (is_left - 1))] = item  # one store, and no branch
        left += is_left
    return left - start


@inlined
def count_left(board: Any, parts: Any) -> Any:
    total = 0
    for part in range(parts):
        total += board[RESULTS + part]
    return total


@routine
def put_back(
    items: Any, spare: Any, start: Any, stop: Any, board: Any, part: Any, parts: Any
) -> None:
    """Move one sorted-out part to its final places."""
    first, last = part_of(start, stop, part, parts)
    before, n_left = count_left(board, part), board[RESULTS + part]
    source, target = flat(spare, first), flat(items, start + before)
    for k in range(n_left):
        target[k] = source[k]
    target = flat(items, first + count_left(board, parts) - before)
    for k in range(last - first - n_left):
        target[k] = spare[last - 1 - k]
