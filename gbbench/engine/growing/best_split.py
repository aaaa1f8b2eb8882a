"""Choosing one node's split: which features it may look at, and which of their cuts wins."""

import math

import numpy as np

from gbbench.engine.growing.rules import Rules, count_of
from gbbench.engine.growing.sampling import draw, keep_interacting, mix, sample_size
from gbbench.engine.growing.split_finder import SplitFinder
from gbbench.engine.growing.state import (
    N_FEATURES,
    N_SET_WORDS,
    ROOT,
    Candidate,
    GrowerState,
    GrowingNode,
)
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import float64, int64, uint32
from gbbench.jit.intrinsics import atomic_add, flat

_TIE = 1e-6  # features whose gains are this close are equal
_LONGEST_LIST = 16
_SAMPLE = 4096  # rows that tell a node's variance


@inlined
def find_split(finder: SplitFinder, state: GrowerState, index: int) -> bool:
    """Give a node its best split, and say whether it has one."""
    rules, scratch, nodes = state.rules, state.scratch, state.tree.nodes
    node, cursors, n = nodes[index], scratch.cursors[0], allowed_features(state, index)
    weigh_node(state, index)
    finder.sum_node(state, index)
    size, winner, last = sample_size(rules.colsample_bynode, n), -1, 0
    while winner < 0 and last < n and (rules.cart or last == 0):
        first, last = last, min(n, last + size)
        draw(rules.features, rules.weighted_features, scratch.chosen[:n], first, last, node.seed)
        cursors.first_chosen, cursors.last_chosen, scratch.n_offered[0] = first, last, 0
        finder.find_cuts(state, index)
        winner = best_feature(state, node)
    if winner < 0 or not adopt(state, node, winner):
        return False
    if not rules.features[winner].n_levels:
        finder.set_threshold(state, index)
    return True


@inlined
def weigh_node(state: GrowerState, index: int) -> None:
    """Note what the rules for categories need to know of a node, if there are any."""
    node, root = state.tree.nodes[index], state.tree.nodes[ROOT]
    if len(state.scratch.levels):
        node.copies = _count_copies(state, node)
        # A deep tree's variance falls from node to node; a boosted tree's is best told at its root.
        if state.rules.cart or index == ROOT:
            _measure_noise(state, node)
        else:
            node.chance_gain, node.lumpiness = root.chance_gain, root.lumpiness


@inlined
def adopt(state: GrowerState, node: GrowingNode, f: int) -> bool:
    """Make a feature's candidate a node's split. False if there is no room for its levels."""
    best = state.scratch.candidates[f]
    node.feature, node.gain, node.cut, node.next_key = f, best.gain, best.cut, best.next_key
    node.missing_left, node.set_start, node.set_size, node.threshold = best.missing_left, 0, 0, 0.0
    node.left_gradient, node.right_gradient = best.left_gradient, best.right_gradient
    node.left_weight, node.right_weight = best.left_weight, best.right_weight
    return state.rules.features[f].n_levels == 0 or _store_set(state, node, best.set_length)


@inlined
def allowed_features(state: GrowerState, index: int) -> int:
    """Put those that the node's level and path allow at the front of `chosen`, and count them."""
    rules, tree, cursors = state.rules, state.tree, state.scratch.cursors[0]
    chosen = state.scratch.chosen[: tree.counts[N_FEATURES]]
    for k in range(0 if cursors.all_chosen else len(chosen)):
        chosen[k] = tree.features[k]
    cursors.all_chosen = not rules.features_by_node
    n = sample_size(rules.colsample_bylevel, len(chosen))
    seed = mix(state.parameters[0].seed, tree.nodes[index].depth)
    draw(rules.features, rules.weighted_features, chosen, 0, n, seed)
    if len(rules.interactions) and index != ROOT:
        return keep_interacting(tree.nodes, index, rules.interactions, chosen[:n])
    return n


@inlined
def offer(state: GrowerState, f: int, net_gain: float) -> None:
    """Put forward the cut in a feature's candidate. Threads can do so side by side."""
    state.scratch.candidates[f].net_gain = net_gain
    if net_gain > 0:
        state.scratch.offered[atomic_add(state.scratch.n_offered, 0, 1)] = f


@inlined
def least_gain(rules: Rules) -> float:
    return 0.0 if rules.post_prune else rules.gamma


@inlined
def gains_enough(state: GrowerState, candidate: Candidate) -> bool:
    parameters = state.parameters[0]
    is_light = min(candidate.left_weight, candidate.right_weight) < parameters.light_weight
    beats_chance = candidate.net_gain > is_light * parameters.light_gain
    return beats_chance & (candidate.gain > least_gain(state.rules))


@routine
def best_feature(state: GrowerState, node: GrowingNode) -> int:
    """The offered feature with the highest weighted net gain, or -1 if none gains enough."""
    rules, scratch = state.rules, state.scratch
    offered, n = flat(scratch.offered, 0), scratch.n_offered[0]
    gains, top, winner, first_place = flat(scratch.weighted_gains, 0), 0.0, -1, 1 << 62
    for k in range(n):
        candidate = scratch.candidates[offered[k]]
        allowed = gains_enough(state, candidate)
        gains[k] = candidate.net_gain * rules.features[offered[k]].gain_weight * allowed
        top = max(top, gains[k])
    for k in range(n if top > 0 else 0):
        if gains[k] >= top * (1 - _TIE):
            # Deep trees tie all the time, and would favour their first columns.
            f = int64(offered[k])
            place = (mix(node.seed, -1 - rules.features[f].position) << 31 if rules.cart else 0) + f
            if place < first_place:
                winner, first_place, node.weighted_gain = f, place, gains[k]
    return winner


@inlined
def has_room(rules: Rules, node: GrowingNode) -> bool:
    return node.depth < rules.max_depth and node.cover >= 1.999999 * rules.min_weight


@inlined
def worth_searching(state: GrowerState, node: GrowingNode) -> bool:
    """False for a node that is too small, or whose rows all want the same value."""
    rules, tree = state.rules, state.tree
    if not has_room(rules, node) or node.stop - node.start < 2 * rules.min_rows:
        return False
    statistics, rows = flat(tree.statistics, 0), flat(tree.rows, 0)
    first = int64(rows[node.start])
    for k in range(node.start + 1, node.stop):
        row = int64(rows[k])
        ours, theirs = statistics[2 * row], statistics[2 * first]
        if statistics[2 * row + 1] > 0 and statistics[2 * first + 1] > 0:
            ours, theirs = ours / statistics[2 * row + 1], theirs / statistics[2 * first + 1]
        if abs(ours - theirs) > 1e-15 * abs(ours):
            return True
        if rules.n_planes > 1 or (len(tree.outputs) and tree.outputs[row] != tree.outputs[first]):
            return True
    return False


@inlined
def _measure_noise(state: GrowerState, node: GrowingNode) -> None:
    """Sorting a category's levels and halving them gains σ²/π a level from pure noise."""
    n_outputs, copies, means = (
        state.rules.n_outputs // state.rules.n_planes,
        state.rules.copies,
        state.scratch.means,
    )
    rows, statistics, outputs = flat(state.tree.rows, 0), state.tree.statistics, state.tree.outputs
    step, several, pairs = (
        1 + (node.stop - node.start) // _SAMPLE,
        n_outputs > 1,
        flat(statistics, 0),
    )
    total = weight = squares = mean_squares = sizes = n = 0.0
    for output in range(n_outputs):
        means[output] = 0.0
    for k in range(node.start, node.stop, step):
        total, weight = total + pairs[2 * int64(rows[k])], weight + pairs[2 * int64(rows[k]) + 1]
        if several:
            means[outputs[rows[k]]] += pairs[2 * int64(rows[k])]
    for output in range(n_outputs):
        means[output] = (means[output] if several else total) / weight
        mean_squares += means[output] * means[output]
    for k in range(node.start, node.stop, step):
        g, h = pairs[2 * int64(rows[k])], pairs[2 * int64(rows[k]) + 1]
        mean = means[outputs[rows[k]] if several else 0]
        square = (g - mean * h) * (g - mean * h) + (mean_squares - mean * mean) * h * h
        squares += square / copies[rows[k]] if len(copies) else square
        size = math.sqrt(square) if several else abs(g - mean * h)
        sizes, n = sizes + size, n + count_of(copies, rows[k])
    node.chance_gain = squares / weight / np.pi if weight > 0 else 0.0
    node.lumpiness = squares / sizes * n / sizes if sizes > 0 else 1.0


@inlined
def _count_copies(state: GrowerState, node: GrowingNode) -> float:
    copies, total = state.rules.copies, 0.0
    if len(copies) == 0:
        return float64(node.stop - node.start)
    for row in state.tree.rows[node.start : node.stop]:
        total += copies[row]
    return total


@inlined
def _store_set(state: GrowerState, node: GrowingNode, length: int) -> bool:
    """False if `tree.sets` is full. The tree is then grown again, with more room."""
    feature, sets = state.rules.features[node.feature], state.tree.sets
    n_words, levels = (feature.n_levels + 31) >> 5, flat(state.scratch.levels, feature.first_level)
    listed = length <= _LONGEST_LIST and 4 * length < n_words
    size = length if listed else n_words
    start = atomic_add(state.tree.counts, N_SET_WORDS, size)
    if start + size > len(sets):
        return False
    node.set_start, node.set_size = start, -size if listed else size
    for k in range(size):
        sets[start + k] = levels[k] if listed else 0
    for k in range(0 if listed else length):
        level = int64(levels[k])
        sets[start + (level >> 5)] |= uint32(1 << (level & 31))
    return True
