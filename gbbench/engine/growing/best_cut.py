"""The best cut of one feature, given running totals over its groups of equal key.

Group 0 holds the missing values, and may be empty. Every splitter ends up here, except where the
histogram scan can do sixteen features at once.
"""

from typing import Any

from gbbench.criteria.base import ENTROPY, PLUG_IN
from gbbench.engine.growing.gain import (
    bounded_reduction,
    information,
    parent_reduction,
    plain_terms,
    separation,
)
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import bits, call_back, flat, from_bits, wide
from gbbench.jit.simd import where
from gbbench.trees.sorting import PLACE, SPARE_WORDS, sort, sortable

_TIE = 1 - 1e-9  # gains this close are equal, and the first wins
# Categories: see docs/algorithms.md.
FEW_LEVELS = 8
RARE_ROWS = 5.0
SMOOTHING_ROWS = 10.0
_HALF = 0.500001  # of a row, and a little more, so that rounding never decides


@inlined
def weight_floor(rules: Any, total: Any) -> Any:
    """The least weight of a child: inclusive despite rounding, and never nothing."""
    return max(rules.min_weight * _TIE, total * 1e-15)


@inlined
def note_cut(feature: Any, gain: Any, left_g: Any, left_h: Any, g: Any, h: Any) -> None:
    feature.gain = gain
    feature.left_gradient, feature.right_gradient = left_g, g - left_g
    feature.left_weight, feature.right_weight = left_h, h - left_h


@routine
def _score(rules: Any, branch: Any, direction: Any, sums: Any, m: Any, skip: Any) -> None:
    """The gain of cutting after each group. With `skip` 1.0, missing values go right."""
    stride, penalty = sums.shape[1], rules.reg_lambda
    weights, gains = flat(sums, 0), flat(sums, (sums.shape[0] - 1) * stride)
    h, skipped_h = weights[m - 1], skip * weights[0]
    limits = rules.reg_alpha, branch.lower, branch.upper
    for output in range(rules.n_outputs):
        gradients = flat(sums, (GRADIENT + output) * stride)
        g, skipped_g, first = gradients[m - 1], skip * gradients[0], output == 0
        if rules.criterion == ENTROPY:
            # A class's weight is minus its gradient; one output stands for two classes.
            for other in range(2 if rules.n_outputs == 1 else 1):
                whole = h + g if other else -g
                parent = information(whole, h)
                for i in range(m):
                    left_h, left = weights[i] - skipped_h, skipped_g - gradients[i]
                    left = left_h - left if other else left
                    gain = (
                        parent - information(left, left_h) - information(whole - left, h - left_h)
                    )
                    gains[i] = gain if first and not other else gain + gains[i]
        elif rules.bounded:
            parent = parent_reduction(g, h + penalty, limits)
            for i in range(m):
                left_g, left_h = gradients[i] - skipped_g, weights[i] - skipped_h
                gain = -parent + bounded_reduction(
                    left_g, left_h + penalty, g - left_g, h - left_h + penalty, limits, direction
                )
                gains[i] = gain + where(first, 0.0, gains[i])
        else:
            factor, offset = plain_terms(g, h, penalty)
            for i in range(m):
                left_g, left_h = gradients[i] - skipped_g, weights[i] - skipped_h
                apart = separation(left_g, left_h + penalty, g - left_g, h - left_h + penalty)
                gains[i] = factor * apart + offset + where(first, 0.0, gains[i])


@routine
def _order_levels(rare: Any, row_weight: Any, sums: Any, keys: Any, m: Any) -> Any:
    """Rewrite a category's groups in order of smoothed mean gradient. Returns how many remain."""
    n_sums, stride = sums.shape[0] - 1, sums.shape[1]
    cells, order, spare = flat(sums, 0), flat(keys, m), flat(keys, 2 * m + SPARE_WORDS)
    lead = GRADIENT * stride  # with several classes, the commonest one's share sets the order
    for row in range(GRADIENT + 1, n_sums):
        lead = row * stride if abs(cells[row * stride + m - 1]) > abs(cells[lead + m - 1]) else lead
    mean, many, n = cells[lead + m - 1] / cells[m - 1], m > FEW_LEVELS + 1, 0
    for row in range(n_sums):
        at = row * stride
        for i in range(1, m):
            cells[at + m + i] = cells[at + i] - cells[at + i - 1]
    for i in range(1, m):
        if many and cells[m + i] < (rare - _HALF) * row_weight:
            for row in range(n_sums):  # a rare level goes with the missing values
                cells[row * stride] += cells[row * stride + m + i]
            continue
        weight = cells[m + i]
        smoothed = weight + (SMOOTHING_ROWS if many else 1e-9) * row_weight
        order[n] = sortable(bits((cells[lead + m + i] - mean * weight) / smoothed), i, PLACE)
        n += 1
    sort(order, n, spare)
    order, spare = spare, order
    for row in range(n_sums):
        at = row * stride
        for k in range(n):
            cells[at + k + 1] = cells[at + k] + cells[at + m + (order[k] & PLACE)]
    for k in range(n):
        spare[k] = keys[order[k] & PLACE]
    for k in range(n):
        keys[k + 1] = spare[k]
    return n + 1


@routine
def best_cut(
    rules: Any, branch: Any, feature: Any, sums: Any, keys: Any, m: Any, levels: Any, worker: Any
) -> Any:
    """Note in `feature` the best cut between `m` groups, and return its merit; 0 if none."""
    feature.gain = 0.0
    if m + (sums[COUNT, 0] > 0) <= 2:  # all rows are in one group
        return 0.0
    row_weight = 0.0
    if feature.n_levels:
        # A level's rows are told from its weight, so that a row and its repeats count alike.
        row_weight = sums[WEIGHT, m - 1] / branch.copies
        # Where the typical level is small, only the smallest are rare.
        rare = min(RARE_ROWS, max(2.0, 0.5 * rules.n_copies / feature.n_levels))
        m = _order_levels(rare, row_weight, sums, keys, m)
    stride = sums.shape[1]
    weights, counts = flat(sums, WEIGHT * stride), flat(sums, COUNT * stride)
    gradients, gains = flat(sums, GRADIENT * stride), flat(sums, (sums.shape[0] - 1) * stride)
    has_missing, h, n, best = counts[0] > 0, weights[m - 1], counts[m - 1], 0
    floor, fewest = weight_floor(rules, h), (rules.min_rows - 0.5 if rules.min_rows > 1 else -1.0)
    for side in range(1 + has_missing if m + has_missing > 2 else 0):
        skip, first, stop = 1.0 - side, 1, m - 1 + (has_missing and side == 0)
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
        if first == stop:
            continue
        if rules.criterion == PLUG_IN:
            call_back(rules.callback, worker, wide(m), side)
        else:
            _score(rules, branch, feature.direction, sums, m, skip)
        for i in range(first, stop):
            top = max(top, bits(gains[i]))
        if from_bits(top) * _TIE > feature.gain:
            best, nearly = stop, from_bits(top) * _TIE
            for i in range(first, stop):
                best = min(best, i if gains[i] >= nearly else stop)
            left_g, left_h = gradients[best] - skip * gradients[0], weights[best] - skipped_h
            note_cut(feature, gains[best], left_g, left_h, gradients[m - 1], h)
            feature.missing_left = side == 1 if has_missing else 2 * left_h >= h
    if best == 0:
        return 0.0
    feature.cut, feature.beyond = keys[best], keys[best + 1] if best + 1 < m else 0
    if feature.n_levels:
        first, last = (best + 1, m) if feature.missing_left else (1, best + 1)
        for k in range(first, last):
            levels[feature.first_level + k - first] = keys[k] - 1
        feature.cut = last - first
        charged, small = m - 3, (RARE_ROWS - _HALF) * row_weight
        for k in range(1, m if m > FEW_LEVELS + 1 else 1):
            charged += weights[k] - weights[k - 1] < small  # a small level counts twice
        # Some merit remains, so that the split is still made where no other is on offer.
        return max(feature.gain - rules.chance_gain * charged, 1e-9 * feature.gain)
    return feature.gain
