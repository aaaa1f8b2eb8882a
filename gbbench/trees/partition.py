"""A stable partition in two steps, each of which threads can share."""

from typing import Any

import numpy as np

from gbbench.jit import inlined, routine
from gbbench.trees.machine import flat
from gbbench.trees.team import RESULTS, part_of
from gbbench.trees.tree import in_set

ROW_MASK = 0xFFFFFFFF


@inlined
def key_goes_left(branch: Any, categories: Any, key: Any) -> Any:
    if key == 0:
        return branch.missing_left
    if branch.set_size == 0:
        return key <= branch.cut
    return in_set(branch, categories, key - 1) != branch.missing_left


@routine
def sort_out(items: Any, spare: Any, start: Any, stop: Any, keys: Any, goes_left: Any) -> Any:
    """Put left items at the front of `spare[start:stop]` and right ones, reversed, at its back.

    An item's low 32 bits are a row. Returns how many went left.
    """
    left = start
    for k in range(start, stop):
        item = items[k]
        spare[left] = spare[stop - 1 - (k - left)] = item
        left += goes_left[np.int64(keys[item & ROW_MASK])]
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
