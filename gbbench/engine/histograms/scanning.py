"""Fixed-point histograms of sixteen features at a time.

A cell is one int64: the gradient sum in its high half and the Hessian sum in its low half, so one
addition serves both. Integer sums are exact, which makes a sibling's subtraction exact and the
result independent of how rows are shared out. Cells are laid out [block, bin, lane], so that the
scan for the best cut reads sixteen features with each load.
"""

import math
from typing import Any

import numpy as np

from gbbench.engine.growing.best_cut import note_cut, weight_floor
from gbbench.engine.growing.gain import bounded_reduction, parent_reduction, plain_terms, separation
from gbbench.jit import inlined
from gbbench.jit.arrays import float32, int32
from gbbench.jit.intrinsics import flat, wide
from gbbench.jit.simd import (
    WIDTH,
    all_zero,
    lane,
    load,
    load_halves,
    repeat,
    to_float,
    where,
)

PANEL = 64  # dense lanes filled in one pass over the rows: a cache line of bins
# A histogram starts with the sum of its rows' cells, and the sum of their absolute gradients.
TOTAL, MAGNITUDE, HEADER = 0, 1, WIDTH
LOW = 0xFFFFFFFF
_BINS_A_ROW = 6  # with fewer rows than this allows, most bins are empty in every lane
_TIE = float32(1 + 1e-6)


@inlined
def scale_for(total: Any) -> Any:
    """The power of two that brings a sum just under 2^30. It keeps a Hessian of 1 exact."""
    return math.ldexp(1.0, min(30 - math.frexp(total)[1], 900))


@inlined
def quantise(statistics: Any, row: Any, gradient_scale: Any, weight_scale: Any) -> Any:
    """One row's cell. Its weight is at least one unit, so that a cell with rows is never empty."""
    gradient = int32(np.rint(statistics[2 * row] * gradient_scale))
    weight = int32(np.rint(statistics[2 * row + 1] * weight_scale))
    return (wide(gradient) << 32) + max(1, wide(weight))


@inlined
def _list_bins(cells: Any, n_bins: Any, n_rows: Any, listed: Any) -> Any:
    """The bins to scan."""
    if n_rows * _BINS_A_ROW > n_bins:
        for k in range(n_bins):
            listed[k] = k + 1
        return n_bins
    n = 0
    for b in range(1, n_bins + 1):
        listed[n] = b
        n += not all_zero(load(cells, b * WIDTH))
    return n


@inlined
def _scan_lanes(
    cells: Any, plane: Any, bins: Any, node: Any, limits: Any, direction: Any, general: Any
) -> Any:
    """Each lane's best (bin, left gradient, left weight); a negative bin sends missing left.

    Only `general` scans know of bounded leaves and row counts.
    """
    listed, n_listed, sides = bins
    g, h, floor, penalty, n, fewest = node
    counts = flat(cells, plane)
    zero = repeat(int32(0))
    top, best_bin, best_g, best_h = repeat(float32(0)), zero, zero, zero
    for side in range(sides):
        left_g, left_h = load_halves(cells, 0)
        left_g, left_h, left_n = left_g * side, left_h * side, load_halves(counts, 0)[1] * side
        for k in range(n_listed):
            b = listed[k]
            bin_g, bin_h = load_halves(cells, b * WIDTH)
            left_g, left_h = left_g + bin_g, left_h + bin_h
            allowed = (left_h >= floor) & (h - left_h >= floor)
            sums = (
                to_float(left_g),
                to_float(left_h) + penalty,
                to_float(g - left_g),
                to_float(h - left_h) + penalty,
            )
            if general:
                left_n = left_n + load_halves(counts, b * WIDTH)[1]
                allowed = allowed & (left_n >= fewest) & (n - left_n >= fewest)
            if general and limits[0] >= 0:
                score = bounded_reduction(sums[0], sums[1], sums[2], sums[3], limits, direction)
            else:
                score = separation(sums[0], sums[1], sums[2], sums[3])
            better = allowed & (score > top)
            top = where(better, score * _TIE, top)
            best_bin = where(better, -b if side else b, best_bin)
            best_g, best_h = where(better, left_g, best_g), where(better, left_h, best_h)
    return best_bin, best_g, best_h


@inlined
def node_terms(rules: Any, branch: Any, total: Any) -> Any:
    """What all blocks of a node share: for the scan, in fixed-point units, and for the gains."""
    units = 1 / branch.gradient_scale, 1 / branch.weight_scale
    g, h, penalty = (total >> 32) * units[0], (total & LOW) * units[1], rules.reg_lambda
    # A penalty past 2^60 units hides the weights as it is.
    scaled_penalty = min(penalty * branch.weight_scale, 2.0**60)
    value_unit = branch.gradient_scale * (h + penalty) / ((total & LOW) + scaled_penalty)
    node = (
        int32(total >> 32),
        int32(total & LOW),
        int32(min(max(1.0, math.ceil(weight_floor(rules, h) / units[1])), 2.0**31 - 1)),
        float32(scaled_penalty),
        int32(branch.stop - branch.start if rules.min_rows > 1 else total & LOW),
        int32(rules.min_rows),
    )
    scaled_limits = (
        float32(rules.reg_alpha * branch.gradient_scale if rules.bounded else -1),
        float32(branch.lower * value_unit),
        float32(branch.upper * value_unit),
    )
    factor, offset = plain_terms(g, h, penalty)
    if rules.bounded:
        offset = -parent_reduction(g, h + penalty, (rules.reg_alpha, branch.lower, branch.upper))
    return node, scaled_limits, units, (g, h, factor, offset)


@inlined
def scan(work: Any, branch: Any, terms: Any, block: Any, scratch: Any) -> None:
    """Note the best cut of each numeric feature in one block.

    Single precision picks each feature's bin; the gain is then worked out in double precision.
    """
    node, scaled_limits, (gradient_unit, weight_unit), (g, h, factor, offset) = terms
    (cells, plane, n_bins, owners, directions), rules = block, work.rules[0]
    sides = 1 if all_zero(load(cells, 0)) else 2
    bins = scratch, _list_bins(cells, n_bins, branch.stop - branch.start, scratch), sides
    if rules.bounded or plane:
        found = _scan_lanes(cells, plane, bins, node, scaled_limits, load(directions, 0), True)
    else:
        found = _scan_lanes(cells, plane, bins, node, scaled_limits, load(directions, 0), False)
    limits, penalty = (rules.reg_alpha, branch.lower, branch.upper), rules.reg_lambda
    for j in range(min(WIDTH, len(owners))):
        feature, cut, gain = work.features[owners[j]], lane(found[0], j), 0.0
        if cut:
            left_g, left_h = lane(found[1], j) * gradient_unit, lane(found[2], j) * weight_unit
            sums = left_g, left_h + penalty, g - left_g, h - left_h + penalty
            if rules.bounded:
                gain = bounded_reduction(*sums, limits, feature.direction) + offset
            else:
                gain = factor * separation(*sums) + offset
            note_cut(feature, gain, left_g, left_h, g, h)
            feature.cut = abs(cut)
            feature.missing_left = cut < 0 if cells[j] else 2 * left_h >= h
        work.merits[owners[j]] = gain
