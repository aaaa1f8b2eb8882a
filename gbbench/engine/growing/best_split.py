"""Choosing one node's split: which features it may look at, and which of their cuts wins."""

from typing import Any

import numpy as np

from gbbench.engine.growing.sampling import draw, keep_interacting, mix, sample_size
from gbbench.engine.growing.split_finder import search, settle
from gbbench.engine.growing.state import N_SET_WORDS
from gbbench.jit import inlined
from gbbench.jit.intrinsics import atomic_add, flat, wide

_TIE = 1e-6  # features whose merits are this close are equal
_LONGEST_LIST = 16
_SAMPLE = 4096  # rows that tell a node's variance


@inlined
def has_room(rules: Any, branch: Any) -> Any:
    return branch.depth < rules.max_depth and branch.weight >= 1.999999 * rules.min_weight


@inlined
def worth_searching(work: Any, branch: Any) -> Any:
    """False for a node that is too small, or whose rows all want the same value."""
    rules = work.rules[0]
    if not has_room(rules, branch) or branch.stop - branch.start < 2 * rules.min_rows:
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
        square = (g - mean * h) * (g - mean * h) + (mean_squares - mean * mean) * h * h
        squares += square / work.copies[row] if len(work.copies) else square
    return squares / weight / np.pi if weight > 0 else 0.0


@inlined
def _count_copies(work: Any, branch: Any) -> Any:
    if len(work.copies) == 0:
        return np.float64(branch.stop - branch.start)
    total = 0.0
    for k in range(branch.start, branch.stop):
        total += work.copies[work.rows[k]]
    return total


@inlined
def _best_feature(work: Any, branch: Any) -> Any:
    rules, chosen, merits = work.rules[0], flat(work.chosen, 0), flat(work.merits, 0)
    top, winner, first_place = 0.0, -1, 1 << 62
    floor = 0.0 if rules.post_prune else rules.gamma
    for k in range(rules.first_chosen, rules.last_chosen):
        if merits[chosen[k]] > 0:
            feature = work.features[chosen[k]]
            light = min(feature.left_weight, feature.right_weight) < rules.light_weight
            allowed = feature.gain > floor and merits[chosen[k]] > light * rules.light_gain
            merits[chosen[k]] *= feature.gain_weight * allowed
            top = max(top, merits[chosen[k]])
    for k in range(rules.first_chosen, rules.last_chosen if top > 0 else 0):
        if merits[chosen[k]] >= top * (1 - _TIE):
            # Deep trees tie all the time, and would favour their first columns.
            place = mix(branch.path, -1 - chosen[k]) if rules.classic else wide(chosen[k])
            if place < first_place:
                winner, first_place = wide(chosen[k]), place
    return winner


@inlined
def _store_set(work: Any, branch: Any, feature: Any) -> Any:
    """False if `work.sets` is full. The tree is then grown again, with more room."""
    n_words, levels = (feature.n_levels + 31) >> 5, flat(work.levels, feature.first_level)
    listed = feature.cut <= _LONGEST_LIST and 4 * feature.cut < n_words
    size = feature.cut if listed else n_words
    start = atomic_add(work.counts, N_SET_WORDS, size)
    if start + size > len(work.sets):
        return False
    branch.set_start, branch.set_size = start, -size if listed else size
    for k in range(size):
        work.sets[start + k] = levels[k] if listed else 0
    for k in range(0 if listed else feature.cut):
        level = wide(levels[k])
        work.sets[start + (level >> 5)] |= np.uint32(1 << (level & 31))
    return True


@inlined
def find_split(splitter: Any, work: Any, index: Any) -> Any:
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
    if len(work.levels):
        branch.copies = _count_copies(work, branch)
        rules.n_copies = work.branches[0].copies
        # A deep tree's variance falls from node to node; a boosted tree's is best told at its root.
        if rules.classic or index == 0:
            rules.chance_gain = _chance_gain(work, branch)
    size, winner, rules.last_chosen = sample_size(rules.node_share, n), -1, 0
    while winner < 0 and rules.last_chosen < n and (rules.classic or rules.last_chosen == 0):
        rules.first_chosen, rules.last_chosen = rules.last_chosen, min(n, rules.last_chosen + size)
        draw(rules, features, chosen, rules.first_chosen, rules.last_chosen, n, branch.path)
        search(splitter, work, index)
        winner = _best_feature(work, branch)
    if winner < 0:
        return False
    feature = features[winner]
    branch.feature, branch.cut, branch.beyond = winner, feature.cut, feature.beyond
    branch.gain, branch.priority = feature.gain, work.merits[winner]
    branch.missing_left, branch.set_start, branch.set_size = feature.missing_left, 0, 0
    branch.left_gradient, branch.right_gradient = feature.left_gradient, feature.right_gradient
    branch.left_weight, branch.right_weight = feature.left_weight, feature.right_weight
    if feature.n_levels:
        branch.threshold = 0.0
        return _store_set(work, branch, feature)
    settle(splitter, work, index)
    return True
