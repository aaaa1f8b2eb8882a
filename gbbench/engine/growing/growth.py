"""The one tree grower.

`grow` is compiled once for each kind of splitter, and `uncompiled_grow` runs a plain NumPy one.
With several threads, they share the work of each node near the root, and then take whole subtrees.
"""

from typing import Any

import numpy as np

from gbbench.engine.growing.best_split import find_split, has_room, worth_searching
from gbbench.engine.growing.gain import leaf_value
from gbbench.engine.growing.parallel import SUBTREES, SUBTREES_DONE, share, wait_for
from gbbench.engine.growing.sampling import list_rows, mix
from gbbench.engine.growing.split_finder import begin, divide, label
from gbbench.engine.growing.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    DEPTH_FIRST,
    LARGEST_FIRST,
    N_BRANCHES,
    N_SET_WORDS,
)
from gbbench.jit import inlined, kernel, routine
from gbbench.jit.intrinsics import atomic_add, atomic_read, atomic_write, wide
from gbbench.jit.references import by_reference

_SUBTREES_A_THREAD = 1.5  # the largest subtree has at most 1/1.5 of a thread's share of the rows


@inlined
def _enqueue(rules: Any, branches: Any, queue: Any, index: Any) -> None:
    """The queue is sorted with the next node last. Depth first, it is a stack."""
    branch, at = branches[index], rules.n_queued
    if rules.order == LARGEST_FIRST:
        branch.priority = branch.stop - branch.start
    elif rules.order != BEST_FIRST:
        branch.priority = -index if rules.order == BREADTH_FIRST else 0
    while at and branches[queue[at - 1]].priority > branch.priority:
        queue[at] = queue[at - 1]
        at -= 1
    queue[at] = index
    rules.n_queued += 1


@inlined
def _start_branch(branch: Any, parent: Any, depth: Any, path: Any, weight: Any) -> None:
    branch.parent, branch.depth, branch.path, branch.weight = parent, depth, path, weight
    branch.left, branch.slot, branch.sibling, branch.built = 0, -1, -1, False
    branch.start = branch.stop = 0


@inlined
def _add_children(rules: Any, branches: Any, index: Any, left: Any, direction: Any) -> None:
    branch = branches[index]
    branch.left = left
    for side in range(2):
        child, weight = branches[left + side], branch.right_weight if side else branch.left_weight
        _start_branch(child, index, branch.depth + 1, mix(branch.path, side), weight)
        child.lower, child.upper, child.direct = branch.lower, branch.upper, branch.direct
        child.gradient_scale, child.weight_scale = branch.gradient_scale, branch.weight_scale
    if direction != 0:
        limits = rules.reg_alpha, branch.lower, branch.upper
        middle = 0.5 * (
            leaf_value(branch.left_gradient, branch.left_weight + rules.reg_lambda, *limits)
            + leaf_value(branch.right_gradient, branch.right_weight + rules.reg_lambda, *limits)
        )
        branches[left + (direction < 0)].upper = branches[left + (direction > 0)].lower = middle


@inlined
def _take_slot(rules: Any, free_slots: Any, branch: Any) -> None:
    rules.n_free_slots -= 1
    branch.slot = free_slots[rules.n_free_slots]


@inlined
def _free_slot(rules: Any, free_slots: Any, branch: Any) -> None:
    if branch.slot >= 0:
        free_slots[rules.n_free_slots], branch.slot = branch.slot, -1
        rules.n_free_slots += 1


@inlined
def _clear(work: Any, first_slot: Any) -> None:
    rules = work.rules[0]
    rules.n_queued, rules.n_free_slots = 0, rules.n_slots
    for k in range(rules.n_slots):
        work.free_slots[k] = first_slot + rules.n_slots - 1 - k


@routine
def _consider(splitter: Any, work: Any, index: Any) -> None:
    """Queue a node if it has a split."""
    rules, branch = work.rules[0], work.branches[index]
    queued = worth_searching(work, branch) and find_split(splitter, work, index)
    if queued:
        _enqueue(rules, work.branches, work.queue, index)
    if not queued or rules.n_free_slots < 2:
        _free_slot(rules, work.free_slots, branch)


@routine
def _expand(splitter: Any, work: Any, fewest_rows: Any) -> None:
    """Split queued nodes until the tree is full, or the next has too few rows."""
    rules, branches, free_slots = work.rules[0], work.branches, work.free_slots
    while rules.n_queued and rules.max_leaves > 1:
        index = wide(work.queue[rules.n_queued - 1])
        branch = branches[index]
        if branch.stop - branch.start < fewest_rows:
            return
        rules.n_queued -= 1
        first = atomic_add(work.counts, N_BRANCHES, 2)
        left, right = branches[first], branches[first + 1]
        _add_children(rules, branches, index, first, work.features[branch.feature].direction)
        if first + 3 >= 2 * rules.max_leaves or atomic_read(work.cancelled, 0):
            rules.n_queued = 0
            return
        if not (has_room(rules, left) or has_room(rules, right)):
            _free_slot(rules, free_slots, branch)
            continue
        left.start, right.stop = branch.start, branch.stop
        left.stop = right.start = divide(splitter, work, index)
        right_is_larger = right.stop - right.start > left.stop - left.start
        larger, smaller = first + right_is_larger, first + 1 - right_is_larger
        _take_slot(rules, free_slots, branches[smaller])
        if branch.slot >= 0:
            branches[larger].slot, branches[larger].sibling = branch.slot, smaller
        else:
            _take_slot(rules, free_slots, branches[larger])
        # The larger child is searched first, while its sibling is there to subtract, and the
        # smaller is split first, which keeps few histograms alive.
        _consider(splitter, work, larger)
        _consider(splitter, work, smaller)


@routine
def _take_subtrees(team: Any, splitter: Any, work: Any, worker: Any) -> None:
    """Grow the subtrees in the team's queue, largest first, in this worker's own scratch."""
    while True:
        place = atomic_add(team.board, SUBTREES, -1)
        if place <= 0:
            return
        work.rules[0] = team.rules[0]
        rules = work.rules[0]
        rules.threads, rules.order = 1, DEPTH_FIRST
        _clear(work, (worker + 1) * rules.n_slots)
        _enqueue(rules, work.branches, work.queue, wide(team.queue[place - 1]))
        _expand(splitter, work, 0)
        atomic_add(team.board, SUBTREES_DONE, 1)


@inlined
def _write_tree(work: Any) -> Any:
    """Prune from the bottom up, then write the nodes breadth first. Returns their sets' size."""
    rules, branches, order = work.rules[0], work.branches, work.queue
    for index in range(work.counts[N_BRANCHES] - 1, -1, -1):
        branch = branches[index]
        if branch.left:
            left, right = branches[branch.left], branches[branch.left + 1]
            branch.weight = left.weight + right.weight
            if branch.gain <= rules.gamma and left.left == 0 and right.left == 0:
                branch.left = 0
    order[0], n_nodes, n_words, index = 0, 1, 0, 0
    while index < n_nodes:
        branch, node = branches[order[index]], work.nodes[index]
        node.cover = branch.weight
        if branch.left:
            node.left, node.feature, node.gain = n_nodes, branch.feature, branch.gain
            node.threshold, node.cut = branch.threshold, branch.cut
            node.set_start, node.set_size = n_words if branch.set_size else 0, branch.set_size
            for k in range(abs(branch.set_size)):
                work.categories[n_words] = work.sets[branch.set_start + k]
                n_words += 1
            node.missing_left = branch.missing_left
            order[n_nodes], order[n_nodes + 1] = branch.left, branch.left + 1
            n_nodes += 2
        else:
            node.left = node.feature = node.cut = node.set_start = node.set_size = 0
            node.gain, node.threshold, node.missing_left = 0.0, 0.0, False
        index += 1
    rules.n_nodes = n_nodes
    return n_words


@kernel
def grow(shared: Any, own: Any, sampled: Any, about: Any, worker: int) -> tuple[int, int, bool]:
    """Grow a tree. Returns its numbers of nodes and of category words, and if `leaves` is filled.

    `shared` is the (splitter, work) of all threads, and `own` is this one's. `about` is the
    tree's own rules. Workers other than 0 only help, until they are dismissed.
    """
    splitter, work = by_reference(shared[0]), by_reference(shared[1])
    alone = by_reference(own[0]), by_reference(own[1])
    if worker:
        while share(splitter, work, 0, 0, 0, worker):
            _take_subtrees(work, *alone, worker)
        return 0, 0, False
    rules, root = work.rules[0], work.branches[0]
    rules.seed, rules.gradient_sum, rules.weight_sum = about[:3]
    rules.reg_lambda, rules.light_weight, rules.light_gain = about[3:]
    rules.n_rows = list_rows(sampled, work.rows)
    work.counts[N_BRANCHES], work.counts[N_SET_WORDS] = 1, 0
    _clear(work, 0)
    _start_branch(root, -1, 0, mix(rules.seed, -1), rules.weight_sum)
    root.start, root.stop, root.direct = 0, rules.n_rows, rules.direct
    root.lower, root.upper = -np.inf, np.inf
    _take_slot(rules, work.free_slots, root)
    begin(splitter, work)
    _consider(splitter, work, 0)
    subtree_rows = int(rules.n_rows / (_SUBTREES_A_THREAD * rules.threads))
    _expand(splitter, work, subtree_rows if rules.order == LARGEST_FIRST else 0)
    if rules.n_queued and rules.order == LARGEST_FIRST:
        work.board[SUBTREES_DONE] = 0
        atomic_write(work.board, SUBTREES, rules.n_queued)
        _take_subtrees(work, *alone, 0)
        wait_for(work.board, SUBTREES_DONE, rules.n_queued)
    if work.counts[N_SET_WORDS] > len(work.sets):
        return 0, work.counts[N_SET_WORDS], False
    n_words = _write_tree(work)
    return rules.n_nodes, n_words, label(splitter, work)


uncompiled_grow = np.errstate(all="ignore")(getattr(grow, "py_func", grow))
