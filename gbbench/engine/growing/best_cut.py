"""The best cut of one feature, given running totals over its `m` groups of equal key.

Group 0 holds the missing values, and may be empty. Every split finder ends up here, except where
a fixed-point histogram is scanned.
"""

from gbbench.criteria.base import ENTROPY, PLUG_IN
from gbbench.engine.growing.categories import SMALL_ROWS, net_gain, order_levels
from gbbench.engine.growing.gain import as_parent, information, split_gain
from gbbench.engine.growing.sampling import mix
from gbbench.engine.growing.state import (
    COUNT,
    GRADIENT,
    WEIGHT,
    Candidate,
    GrowerState,
    GrowingNode,
)
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import bits, call_back, flat, from_bits
from gbbench.jit.simd import where

_TIE = 1 - 1e-9  # gains this close are equal, and the first wins


@routine
def best_cut(state: GrowerState, node: GrowingNode, f: int, m: int, worker: int) -> float:
    """Note feature f's candidate, from the worker's sums. Returns its net gain, or 0 if none."""
    rules, scratch = state.rules, state.scratch
    feature, candidate, sums = rules.features[f], scratch.candidates[f], scratch.sums[worker]
    weights, counts = flat(sums[WEIGHT], 0), flat(sums[COUNT], 0)
    gradients, gains = flat(sums[GRADIENT], 0), flat(scratch.gains[worker], 0)
    candidate.gain, keys = 0.0, flat(scratch.keys[worker], 0)
    if m + (counts[0] > 0) <= 2:  # all rows are in one group
        return 0.0
    if feature.n_levels:
        m = order_levels(state, node, f, m, worker)
    has_missing, h, n, best = counts[0] > 0, weights[m - 1], counts[m - 1], 0
    floor, fewest = weight_floor(state, h), (rules.min_rows - 0.5 if rules.min_rows > 1 else -1.0)
    at_random, draw = rules.at_random and not feature.n_levels, mix(node.seed, 2 + feature.position)
    for missing_left in range(1 + has_missing if m + has_missing > 2 else 0):
        skip, first, stop = 1.0 - missing_left, 1, m - 1 + (has_missing and missing_left == 0)
        skipped_h, skipped_n, top = skip * weights[0], skip * counts[0], 0
        while first < stop and (
            weights[first] - skipped_h < floor or counts[first] - skipped_n < fewest
        ):
            first += 1
        most_h, most_n = h + skipped_h, n + skipped_n
        while first < stop and (
            most_h - weights[stop - 1] < floor or most_n - counts[stop - 1] < fewest
        ):
            stop -= 1
        if first == stop or (at_random and has_missing and m > 2 and missing_left != draw & 1):
            continue
        if at_random:
            first += (stop - first) * draw >> 31
            stop = first + 1
        write_gains(state, node, feature.direction, m, missing_left, worker)
        for i in range(first, stop):
            top = max(top, bits(gains[i]))
        if from_bits(top) * _TIE > candidate.gain:
            best, nearly = stop, from_bits(top) * _TIE
            for i in range(first, stop):
                best = min(best, i if gains[i] >= nearly else stop)
            left_g, left_h = gradients[best] - skip * gradients[0], weights[best] - skipped_h
            note_sums(candidate, left_g, left_h, gradients[m - 1], h)
            candidate.gain = gains[best]
            candidate.missing_left = missing_left == 1 if has_missing else 2 * left_h >= h
    if best == 0:
        return 0.0
    candidate.cut, candidate.next_key = keys[best], keys[best + 1] if best + 1 < m else 0
    if not feature.n_levels:
        return candidate.gain
    first, last = (best + 1, m) if candidate.missing_left else (1, best + 1)
    levels, candidate.set_length = flat(scratch.levels, feature.first_level), last - first
    for k in range(first, last):
        levels[k - first] = keys[k] - 1
    n_small = 0
    for k in range(1, m):
        n_small += counts[k] - counts[k - 1] < SMALL_ROWS
    return net_gain(state, node, candidate.gain, m - 1, n_small)


@inlined
def weight_floor(state: GrowerState, total: float) -> float:
    """The least weight of a child: inclusive despite rounding, and never nothing."""
    return max(state.rules.min_weight * _TIE, total * 1e-15)


@inlined
def note_sums(candidate: Candidate, left_g: float, left_h: float, g: float, h: float) -> None:
    candidate.left_gradient, candidate.right_gradient = left_g, g - left_g
    candidate.left_weight, candidate.right_weight = left_h, h - left_h


@routine
def write_gains(
    state: GrowerState, node: GrowingNode, direction: float, m: int, missing_left: int, worker: int
) -> None:
    """The gain of cutting after each group, with the first on the left or on the right."""
    rules, sums = state.rules, state.scratch.sums[worker]
    weights, gains = flat(sums[WEIGHT], 0), flat(state.scratch.gains[worker], 0)
    if rules.criterion == PLUG_IN:
        sizes = sums.shape[1], rules.n_outputs, m, missing_left
        call_back(rules.callback, (flat(sums, 0), *sizes, gains, flat(rules.constants, 0)))
        return
    skip = 1.0 - missing_left
    h, skipped_h = weights[m - 1], skip * weights[0]
    for output in range(rules.n_outputs):
        gradients = flat(sums, (GRADIENT + output) * sums.shape[1])
        g, skipped_g, first = gradients[m - 1], skip * gradients[0], output == 0
        if rules.criterion == ENTROPY:
            # A class's weight is minus its gradient; one output stands for two classes.
            for other in range(2 if rules.n_outputs == 1 else 1):
                whole = h + g if other else -g
                before = information(whole, h)
                for i in range(m):
                    left_h, left = weights[i] - skipped_h, skipped_g - gradients[i]
                    left = left_h - left if other else left
                    gain = before - information(left, left_h)
                    gain -= information(whole - left, h - left_h)
                    gains[i] = gain if first and not other else gain + gains[i]
            continue
        parent = as_parent(state, node, g, h)
        if rules.bounded:  # a loop for each case, so that both are vectorised
            for i in range(m):
                left_g, left_h = gradients[i] - skipped_g, weights[i] - skipped_h
                gain = split_gain(parent, left_g, left_h, True, direction)
                gains[i] = gain + where(first, 0.0, gains[i])
        else:
            for i in range(m):
                left_g, left_h = gradients[i] - skipped_g, weights[i] - skipped_h
                gain = split_gain(parent, left_g, left_h, False, direction)
                gains[i] = gain + where(first, 0.0, gains[i])
