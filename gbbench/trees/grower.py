"""The one tree grower.

A splitter is a named tuple of arrays with the four methods below, and `team.perform` for work that
it shares between threads. `grow` is compiled once for each kind of splitter, and `grow.py_func`
runs a plain NumPy one.
"""

from typing import Any

import numpy as np

from gbbench.jit import inlined, kernel, method, routine
from gbbench.trees.gain import leaf_value
from gbbench.trees.machine import by_reference, flat, wide
from gbbench.trees.sampling import draw, keep_interacting, mix, sample_size
from gbbench.trees.team import share
from gbbench.trees.work import BEST_FIRST, BREADTH_FIRST

_TIE = 1e-6  # features whose merits are this close are equal
_LONGEST_LIST = 16
_SAMPLE = 4096  # rows that tell a node's variance


@method
def begin(splitter: Any, work: Any) -> None:
    """Get ready for a tree on `work.rows` and `work.in_tree`."""
    splitter.begin(work)


@method
def search(splitter: Any, work: Any, index: Any) -> None:
    """Note each chosen feature's best cut of a node in `work.features`."""
    splitter.search(work, index)


@method
def settle(splitter: Any, work: Any, index: Any) -> None:
    """Turn the keys of a node's winning cut into a threshold."""
    splitter.settle(work, index)


@method
def divide(splitter: Any, work: Any, index: Any) -> Any:
    """Reorder a node's rows, left child first, and return where they part."""
    return splitter.divide(work, index)


@inlined
def _has_room(rules: Any, branch: Any) -> Any:
    return branch.depth < rules.max_depth and branch.weight >= 1.999999 * rules.min_weight


@inlined
def _worth_searching(work: Any, branch: Any) -> Any:
    """False for a node that is too small, or whose rows all want the same value."""
    rules = work.rules[0]
    if not _has_room(rules, branch) or branch.stop - branch.start < 2 * rules.min_rows:
        return False
    statistics, rows = flat(work.statistics, 0), flat(work.rows, 0)
    first = wide(rows[branch.start])
    for k in range(branch.start + 1, branch.stop):
        row = wide(rows[k])
        ours, theirs = statistics[2 * row], statistics[2 * first]
        if statistics[2 * row + 1] > 0 and statistics[2 * first + 1] > 0:
            ours, theirs = ours / statistics[2 * row + 1], theirs / statistics[2 * first + 1]
        if abs(ours - theirs) > 1e-15 * abs(ours):
            return True
        if rules.n_outputs > 1 and work.outputs[row] != work.outputs[first]:
            return True
    return False


@inlined
def _chance_gain(work: Any, branch: Any) -> Any:
    """σ²/π: what sorting a category's levels and halving them gains, a level, from pure noise."""
    n_outputs, means = work.rules[0].n_outputs, flat(work.sums, 0)
    step, weight, squares, mean_squares = 1 + (branch.stop - branch.start) // _SAMPLE, 0.0, 0.0, 0.0
    for output in range(n_outputs):
        means[output] = 0.0
    for k in range(branch.start, branch.stop, step):
        row = work.rows[k]
        means[work.outputs[row] if n_outputs > 1 else 0] += work.statistics[row, 0]
        weight += work.statistics[row, 1]
    for output in range(n_outputs):
        means[output] /= weight
        mean_squares += means[output] * means[output]
    for k in range(branch.start, branch.stop, step):
        row = work.rows[k]
        g, h = work.statistics[row, 0], work.statistics[row, 1]
        mean = means[work.outputs[row] if n_outputs > 1 else 0]
        squares += (g - mean * h) * (g - mean * h) + (mean_squares - mean * mean) * h * h
    return squares / weight / np.pi if weight > 0 else 0.0


@inlined
def _best_feature(rules: Any, branch: Any, features: Any, chosen: Any) -> Any:
    top, winner, first_place = 0.0, -1, 1 << 62
    floor = 0.0 if rules.post_prune else rules.gamma
    for k in range(rules.first_chosen, rules.last_chosen):
        feature = features[chosen[k]]
        feature.merit *= feature.gain_weight * (feature.gain > floor)
        top = max(top, feature.merit)
    for k in range(rules.first_chosen, rules.last_chosen if top > 0 else 0):
        if features[chosen[k]].merit >= top * (1 - _TIE):
            # Deep trees tie all the time, and would favour their first columns.
            place = mix(branch.path, -1 - chosen[k]) if rules.classic else wide(chosen[k])
            if place < first_place:
                winner, first_place = wide(chosen[k]), place
    return winner


@inlined
def _store_set(rules: Any, branch: Any, feature: Any, levels: Any, categories: Any) -> None:
    """Past the end of `categories` nothing is written, and the caller grows the tree again."""
    n_words = (feature.n_levels + 31) >> 5
    listed = feature.cut <= _LONGEST_LIST and 4 * feature.cut < n_words
    start, size = rules.n_category_words, feature.cut if listed else n_words
    rules.n_category_words += size
    if rules.n_category_words > len(categories):
        return
    branch.set_start, branch.set_size = start, -size if listed else size
    for k in range(size):
        categories[start + k] = levels[feature.first_level + k] if listed else 0
    for k in range(0 if listed else feature.cut):
        level = wide(levels[feature.first_level + k])
        categories[start + (level >> 5)] |= np.uint32(1 << (level & 31))


@inlined
def _find_split(splitter: Any, work: Any, index: Any) -> Any:
    """Give a node its best split, and say whether it has one."""
    rules, branch, chosen, features = (
        work.rules[0],
        work.branches[index],
        work.chosen,
        work.features,
    )
    for k in range(rules.n_features):
        chosen[k] = work.in_tree[k]
    n = sample_size(rules.level_share, rules.n_features)
    draw(rules, features, chosen, 0, n, rules.n_features, mix(rules.seed, branch.depth))
    if len(work.interactions) and index:
        n = keep_interacting(work.branches, index, work.interactions, chosen, n)
    # A deep tree's variance falls from node to node; a boosted tree's is better told at its root.
    if len(work.levels) and (rules.classic or index == 0):
        rules.chance_gain = _chance_gain(work, branch)
    size, winner, rules.last_chosen = sample_size(rules.node_share, n), -1, 0
    while winner < 0 and rules.last_chosen < n and (rules.classic or rules.last_chosen == 0):
        rules.first_chosen, rules.last_chosen = rules.last_chosen, min(n, rules.last_chosen + size)
        draw(rules, features, chosen, rules.first_chosen, rules.last_chosen, n, branch.path)
        search(splitter, work, index)
        winner = _best_feature(rules, branch, features, chosen)
    if winner < 0:
        return False
    feature = features[winner]
    branch.feature, branch.cut, branch.beyond = winner, feature.cut, feature.beyond
    branch.gain, branch.priority = feature.gain, feature.merit
    branch.missing_left, branch.set_start, branch.set_size = feature.missing_left, 0, 0
    branch.left_gradient, branch.right_gradient = feature.left_gradient, feature.right_gradient
    branch.left_weight, branch.right_weight = feature.left_weight, feature.right_weight
    if feature.n_levels:
        branch.threshold = 0.0
        _store_set(rules, branch, feature, work.levels, work.categories)
    else:
        settle(splitter, work, index)
    return True


@inlined
def _enqueue(rules: Any, branches: Any, queue: Any, index: Any) -> None:
    """The queue is sorted with the next node last. Depth first, it is a stack."""
    branch, at = branches[index], rules.n_queued
    if rules.order != BEST_FIRST:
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


@routine
def _write_tree(rules: Any, branches: Any, n_branches: Any, order: Any, nodes: Any) -> Any:
    """Prune from the bottom up, then write the nodes breadth first. Returns their number."""
    for index in range(n_branches - 1, -1, -1):
        branch = branches[index]
        if branch.left:
            left, right = branches[branch.left], branches[branch.left + 1]
            branch.weight = left.weight + right.weight
            if branch.gain <= rules.gamma and left.left == 0 and right.left == 0:
                branch.left = 0
    order[0], n_nodes, index = 0, 1, 0
    while index < n_nodes:
        branch, node = branches[order[index]], nodes[index]
        node.cover = branch.weight
        if branch.left:
            node.left, node.feature, node.gain = n_nodes, branch.feature, branch.gain
            node.threshold, node.cut = branch.threshold, branch.cut
            node.set_start, node.set_size = branch.set_start, branch.set_size
            node.missing_left = branch.missing_left
            order[n_nodes], order[n_nodes + 1] = branch.left, branch.left + 1
            n_nodes += 2
        else:
            node.left = node.feature = node.cut = node.set_start = node.set_size = 0
            node.gain, node.threshold, node.missing_left = 0.0, 0.0, False
        index += 1
    return n_nodes


@kernel
def grow(state: Any, arrays: Any, worker: int) -> int:
    """Grow a tree into `arrays.nodes` and return its size. Workers other than 0 only help."""
    splitter, work = by_reference(state), by_reference(arrays)
    if worker:
        share(splitter, work, 0, 0, 0, worker)
        return 0
    rules, branches, free_slots = work.rules[0], work.branches, work.free_slots
    rules.n_free_slots, rules.n_queued, rules.n_category_words = len(free_slots), 0, 0
    for slot in range(len(free_slots)):
        free_slots[slot] = len(free_slots) - 1 - slot
    root = branches[0]
    _start_branch(root, -1, 0, mix(rules.seed, -1), rules.weight_sum)
    root.start, root.stop, root.direct = 0, rules.n_rows, rules.direct
    root.lower, root.upper = -np.inf, np.inf
    _take_slot(rules, free_slots, root)
    begin(splitter, work)
    # The larger child is searched first, while its sibling's histogram is there to subtract, and
    # the smaller is split first, which keeps few histograms alive.
    n_branches, n_new, larger, smaller = 1, 1, 0, 0
    while True:
        for new in range(n_new):
            index = smaller if new else larger
            queued = _worth_searching(work, branches[index]) and _find_split(splitter, work, index)
            if queued:
                _enqueue(rules, branches, work.queue, index)
            if not queued or rules.n_free_slots < 2:
                _free_slot(rules, free_slots, branches[index])
        if rules.n_queued == 0 or n_branches + 1 >= 2 * rules.max_leaves:
            return _write_tree(rules, branches, n_branches, work.queue, work.nodes)
        rules.n_queued -= 1
        index = wide(work.queue[rules.n_queued])
        branch, left, right = branches[index], branches[n_branches], branches[n_branches + 1]
        _add_children(rules, branches, index, n_branches, work.features[branch.feature].direction)
        n_branches, n_new = n_branches + 2, 0
        if n_branches + 1 >= 2 * rules.max_leaves or not (
            _has_room(rules, left) or _has_room(rules, right)
        ):
            _free_slot(rules, free_slots, branch)
            continue
        left.start, right.stop = branch.start, branch.stop
        left.stop = right.start = divide(splitter, work, index)
        right_is_larger = right.stop - right.start > left.stop - left.start
        n_new, larger, smaller = 2, branch.left + right_is_larger, branch.left + 1 - right_is_larger
        _take_slot(rules, free_slots, branches[smaller])
        if branch.slot >= 0:
            branches[larger].slot, branches[larger].sibling = branch.slot, smaller
        else:
            _take_slot(rules, free_slots, branches[larger])
