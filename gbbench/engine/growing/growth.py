"""The one tree grower.

`grow` is compiled once for each kind of split finder, and `uncompiled_grow` runs a plain NumPy one.
With several threads, they share the work of each node near the root, and then take whole subtrees.
"""

import numpy as np

from gbbench.engine.growing.best_split import find_split, has_room, worth_searching
from gbbench.engine.growing.gain import Limits, leaf_value
from gbbench.engine.growing.parallel import OWN_WORK, OWN_WORK_DONE, help_with_jobs, wait_for
from gbbench.engine.growing.sampling import list_rows, mix, sample_features
from gbbench.engine.growing.split_finder import SplitFinder
from gbbench.engine.growing.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    BY_LAYER,
    HAS_LEAVES,
    LARGEST_FIRST,
    N_FEATURES,
    N_FINISHED,
    N_FINISHED_WORDS,
    N_NODES,
    N_SET_WORDS,
    ROOT,
    GrowerState,
    GrowingNode,
    Scratch,
)
from gbbench.jit import addressable, inlined, routine
from gbbench.jit.arrays import int64
from gbbench.jit.intrinsics import atomic_add, atomic_read, atomic_write

_SUBTREES_A_THREAD = 1.5  # the largest subtree has at most 1/1.5 of a thread's share of the rows
_MOST_SUBTREE_ROWS = 40_000  # a larger node is shared well, and alone could keep the others waiting


@addressable
def grow(
    together: SplitFinder,
    shared: GrowerState,
    apart: SplitFinder,
    alone: GrowerState,
    worker: int,
) -> None:
    """Grow a tree into `finished`.

    All threads use the first finder and state, and grow subtrees in their own. Workers other than
    0 only help, until they are dismissed.
    """
    scratch = shared.scratch
    if worker:
        while help_with_jobs(together, shared, worker):
            _take_subtrees(scratch, apart, alone, worker)
        return
    n_rows = start(together, shared)
    _consider(together, shared, ROOT)
    subtree_rows = min(int(n_rows / (_SUBTREES_A_THREAD * scratch.threads)), _MOST_SUBTREE_ROWS)
    _expand(together, shared, subtree_rows if scratch.order == LARGEST_FIRST else 0)
    n_subtrees = scratch.cursors[0].n_queued
    if n_subtrees and scratch.order == LARGEST_FIRST:
        scratch.jobs[OWN_WORK_DONE] = 0
        atomic_write(scratch.jobs, OWN_WORK, n_subtrees)
        _take_subtrees(scratch, apart, alone, worker)
        wait_for(scratch.jobs, OWN_WORK_DONE, n_subtrees)
    finish(together, shared)


uncompiled_grow = np.errstate(all="ignore")(getattr(grow, "py_func", grow))


@routine
def _consider(finder: SplitFinder, state: GrowerState, index: int) -> None:
    """Queue a node if it has a split."""
    node = state.tree.nodes[index]
    queued = worth_searching(state, node) and find_split(finder, state, index)
    if queued:
        _enqueue(state, index)
    if not queued or state.scratch.cursors[0].n_free_slots < 2:
        _free_slot(state.scratch, node)


@routine
def _expand(finder: SplitFinder, state: GrowerState, fewest_rows: int) -> None:
    """Split queued nodes until the tree is full, or the next has too few rows."""
    rules, tree, scratch = state.rules, state.tree, state.scratch
    nodes, cursors = tree.nodes, scratch.cursors[0]
    while cursors.n_queued and rules.max_leaves > 1:
        index = int64(scratch.queue[cursors.n_queued - 1])
        node = nodes[index]
        if node.stop - node.start < fewest_rows:
            return
        cursors.n_queued -= 1
        first = atomic_add(tree.counts, N_NODES, 2)
        left, right = nodes[first], nodes[first + 1]
        add_children(state, index, first)
        if first + 3 >= 2 * rules.max_leaves or atomic_read(tree.cancelled, 0):
            cursors.n_queued = 0
            return
        if not (has_room(rules, left) or has_room(rules, right)):
            _free_slot(scratch, node)
            continue
        larger, smaller = hand_down(finder, state, index)
        # The larger child is searched first, while its sibling is there to subtract, and the
        # smaller is split first, which keeps few histograms alive.
        _consider(finder, state, larger)
        _consider(finder, state, smaller)


@inlined
def hand_down(finder: SplitFinder, state: GrowerState, index: int) -> tuple[int, int]:
    """Give a node's rows and its slot to its children. Returns the larger and the smaller."""
    nodes, node, first = (
        state.tree.nodes,
        state.tree.nodes[index],
        int64(state.tree.nodes[index].left),
    )
    left, right = nodes[first], nodes[first + 1]
    left.start, right.stop = node.start, node.stop
    left.stop = right.start = finder.partition(state, index)
    right_is_larger = right.stop - right.start > left.stop - left.start
    larger, smaller = first + right_is_larger, first + 1 - right_is_larger
    _take_slot(state.scratch, nodes[smaller])
    if node.slot >= 0:
        nodes[larger].slot, nodes[larger].sibling = node.slot, smaller
    else:
        _take_slot(state.scratch, nodes[larger])
    return larger, smaller


@routine
def _take_subtrees(shared: Scratch, finder: SplitFinder, state: GrowerState, worker: int) -> None:
    """Grow the subtrees in the shared queue, largest first, in this worker's own scratch."""
    while True:
        place = atomic_add(shared.jobs, OWN_WORK, -1)
        if place <= 0:
            return
        _clear(state.scratch, finder.n_slots, (worker + 1) * finder.n_slots)
        _enqueue(state, int64(shared.queue[place - 1]))
        _expand(finder, state, 0)
        atomic_add(shared.jobs, OWN_WORK_DONE, 1)


@inlined
def start(finder: SplitFinder, state: GrowerState) -> int:
    """Make the root, and count its rows."""
    tree, root, parameters = state.tree, state.tree.nodes[ROOT], state.parameters[0]
    tree.counts[N_NODES], tree.counts[N_SET_WORDS] = 1, 0
    _start_node(root, -1, 0, mix(parameters.seed, -1), parameters.weight_sum)
    rules, marks = state.rules, state.scratch.offered
    tree.counts[N_FEATURES] = sample_features(rules, parameters.seed, tree.features, marks)
    root.stop = list_rows(tree.sampled, parameters.is_sampled, tree.rows)
    root.lower, root.upper, root.float_sums = -np.inf, np.inf, rules.float_sums
    _clear(state.scratch, finder.n_slots, 0)
    _take_slot(state.scratch, root)
    finder.start_tree(state)
    return root.stop


@inlined
def finish(finder: SplitFinder, state: GrowerState) -> None:
    counts = state.tree.counts
    counts[N_FINISHED] = 0
    if counts[N_SET_WORDS] <= len(state.tree.sets):
        _finish_tree(state)
        counts[HAS_LEAVES] = finder.assign_leaves(state)


@inlined
def _start_node(node: GrowingNode, parent: int, depth: int, seed: int, cover: float) -> None:
    node.parent, node.depth, node.seed, node.cover = parent, depth, seed, cover
    node.left, node.slot, node.sibling, node.filled = 0, -1, -1, False
    node.start = node.stop = node.lightest = node.heaviest = 0


@inlined
def add_children(state: GrowerState, index: int, left: int) -> None:
    nodes, node = state.tree.nodes, state.tree.nodes[index]
    node.left = left
    for side in range(2):
        child, weight = nodes[left + side], node.right_weight if side else node.left_weight
        _start_node(child, index, node.depth + 1, mix(node.seed, side), weight)
        child.lower, child.upper, child.float_sums = node.lower, node.upper, node.float_sums
        child.gradient_scale, child.weight_scale = node.gradient_scale, node.weight_scale
    direction = state.rules.features[node.feature].direction
    reg_lambda = state.parameters[0].reg_lambda
    if direction != 0 and min(node.left_weight, node.right_weight) > 0:
        limits = Limits(state.rules.reg_alpha, node.lower, node.upper)
        middle = 0.5 * (
            leaf_value(node.left_gradient, node.left_weight + reg_lambda, limits)
            + leaf_value(node.right_gradient, node.right_weight + reg_lambda, limits)
        )
        nodes[left + (direction < 0)].upper = nodes[left + (direction > 0)].lower = middle


@inlined
def _finish_tree(state: GrowerState) -> None:
    """Prune from the bottom up, then write the nodes breadth first."""
    tree, finished, nodes = state.tree, state.finished, state.tree.nodes
    for index in range(tree.counts[N_NODES] - 1, -1, -1):
        node = nodes[index]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            node.cover = left.cover + right.cover
            is_twig = left.left == 0 and right.left == 0 and state.scratch.order != BY_LAYER
            if is_twig and node.gain <= state.rules.gamma:
                node.left = 0
    finished.origins[0], n_nodes, n_words, index = ROOT, 1, 0, 0
    while index < n_nodes:
        node, kept = nodes[finished.origins[index]], finished.nodes[index]
        kept.cover = node.cover
        if node.left:
            kept.left, kept.feature, kept.gain = n_nodes, node.feature, node.gain
            kept.threshold, kept.cut = node.threshold, node.cut
            kept.missing_left = node.missing_left
            kept.set_start, kept.set_size = n_words if node.set_size else 0, node.set_size
            for k in range(abs(node.set_size)):
                finished.categories[n_words] = tree.sets[node.set_start + k]
                n_words += 1
            finished.origins[n_nodes], finished.origins[n_nodes + 1] = node.left, node.left + 1
            n_nodes += 2
        else:
            kept.left = kept.feature = kept.cut = kept.set_start = kept.set_size = 0
            kept.gain, kept.threshold, kept.missing_left = 0.0, 0.0, False
        index += 1
    tree.counts[N_FINISHED], tree.counts[N_FINISHED_WORDS] = n_nodes, n_words


@inlined
def _enqueue(state: GrowerState, index: int) -> None:
    """Keep the queue sorted by priority. Depth first, it is a stack."""
    nodes, queue, order = state.tree.nodes, state.scratch.queue, state.scratch.order
    node, at = nodes[index], state.scratch.cursors[0].n_queued
    if order == LARGEST_FIRST:
        node.priority = node.stop - node.start
    elif order == BEST_FIRST:
        node.priority = node.weighted_gain
    else:
        node.priority = -index if order == BREADTH_FIRST else 0
    while at and nodes[queue[at - 1]].priority > node.priority:
        queue[at] = queue[at - 1]
        at -= 1
    queue[at] = index
    state.scratch.cursors[0].n_queued += 1


@inlined
def _clear(scratch: Scratch, n_slots: int, first_slot: int) -> None:
    scratch.cursors[0].n_queued, scratch.cursors[0].n_free_slots = 0, n_slots
    scratch.cursors[0].all_chosen = False
    for k in range(n_slots):
        scratch.free_slots[k] = first_slot + n_slots - 1 - k


@inlined
def _take_slot(scratch: Scratch, node: GrowingNode) -> None:
    cursors = scratch.cursors[0]
    cursors.n_free_slots -= 1
    node.slot = scratch.free_slots[cursors.n_free_slots]


@inlined
def _free_slot(scratch: Scratch, node: GrowingNode) -> None:
    if node.slot >= 0:
        scratch.free_slots[scratch.cursors[0].n_free_slots], node.slot = node.slot, -1
        scratch.cursors[0].n_free_slots += 1
