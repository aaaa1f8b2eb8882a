"""The best cut of each numeric feature in a filled histogram, sixteen features at a time.

Single precision picks each feature's bin; its gain is then worked out in double precision.
"""

import math
from typing import NamedTuple

from gbbench.engine.growing.best_cut import note_sums, weight_floor
from gbbench.engine.growing.gain import (
    Limits,
    Parent,
    as_parent,
    bounded_score,
    separation,
    split_gain,
)
from gbbench.engine.growing.parallel import part_of
from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import GrowerState, GrowingNode
from gbbench.engine.histograms.layout import LOW, TOTAL, Histograms, blocks_for, lane_cells
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Pointer, float32, int32
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import (
    WIDTH,
    Vector,
    all_zero,
    lane,
    load,
    load_halves,
    repeat,
    to_float,
    where,
)

_BINS_A_ROW = 6  # with fewer rows than this allows, most bins are empty in every lane
_TIE = float32(1 + 1e-6)


class _FixedPointNode(NamedTuple):
    """A node and its rules in the histogram's units, as int32 and float32."""

    g: int
    h: int
    n: int
    min_h: int
    min_n: int
    reg_lambda: float
    bounded: bool
    limits: Limits


class _LaneBlock(NamedTuple):
    cells: Pointer[int]
    counts: Pointer[int]  # of rows; or, if no rule needs them, the cells again
    keys: Pointer[int]  # of the bins to scan
    n_keys: int
    has_missing: bool
    directions: Vector[float]


@routine
def scan(histograms: Histograms, state: GrowerState, task: Task) -> None:
    """Note the candidates of one part of the numeric lanes."""
    node, scratch, bounded = state.tree.nodes[task.node], state.scratch, state.rules.bounded
    total, n_numeric = histograms.cells[node.slot, TOTAL], histograms.extent[0].n_numeric
    g_unit, h_unit = 1 / node.gradient_scale, 1 / node.weight_scale
    parent = as_parent(state, node, (total >> 32) * g_unit, (total & LOW) * h_unit)
    fixed, keys = _in_fixed_point(state, node, parent, total), flat(scratch.keys[task.worker], 0)
    first, last = part_of(0, blocks_for(n_numeric), task)
    for start in range(first * WIDTH, last * WIDTH, WIDTH):
        features, cells = flat(histograms.lane_features, start), lane_cells(histograms, node, start)
        n_bins = histograms.n_bins[features[0]]  # numbers come in order of falling bin count
        block = _LaneBlock(
            cells=cells,
            counts=flat(cells, histograms.count_offset),
            keys=keys,
            n_keys=_list_keys(cells, n_bins, node.stop - node.start, keys),
            has_missing=not all_zero(load(cells, 0)),
            directions=load(histograms.directions, start),
        )
        if bounded or histograms.count_offset:  # compiled twice, so that the usual case is lean
            cuts, left_gs, left_hs = _best_bins(block, fixed, True)
        else:
            cuts, left_gs, left_hs = _best_bins(block, fixed, False)
        for j in range(min(WIDTH, n_numeric - start)):
            f, cut, gain = features[j], lane(cuts, j), 0.0
            if cut:
                left_g, left_h = lane(left_gs, j) * g_unit, lane(left_hs, j) * h_unit
                gain = split_gain(
                    parent, left_g, left_h, bounded, state.rules.features[f].direction
                )
                candidate = scratch.candidates[f]
                note_sums(candidate, left_g, left_h, parent.g, parent.h)
                candidate.gain, candidate.cut = gain, abs(cut)
                candidate.missing_left = cut < 0 if cells[j] else 2 * left_h >= parent.h
            scratch.net_gains[f] = gain


@inlined
def _best_bins(
    block: _LaneBlock, node: _FixedPointNode, general: bool
) -> tuple[Vector[int], Vector[int], Vector[int]]:
    """Each lane's best (bin, left gradient, left weight); a negative bin sends missing left.

    Only `general` scans know of bounded leaves and row counts.
    """
    zero = repeat(int32(0))
    top, best_bin, best_g, best_h = repeat(float32(0)), zero, zero, zero
    for missing_left in range(1 + block.has_missing):
        left_g, left_h = load_halves(block.cells, 0)
        left_g, left_h = left_g * missing_left, left_h * missing_left
        left_n = load_halves(block.counts, 0)[1] * missing_left
        for k in range(block.n_keys):
            b = block.keys[k]
            bin_g, bin_h = load_halves(block.cells, b * WIDTH)
            left_g, left_h = left_g + bin_g, left_h + bin_h
            allowed = (left_h >= node.min_h) & (node.h - left_h >= node.min_h)
            left = to_float(left_g), to_float(left_h) + node.reg_lambda
            right = to_float(node.g - left_g), to_float(node.h - left_h) + node.reg_lambda
            if general:
                left_n = left_n + load_halves(block.counts, b * WIDTH)[1]
                allowed = allowed & (left_n >= node.min_n) & (node.n - left_n >= node.min_n)
            if general and node.bounded:
                score = bounded_score(*left, *right, node.limits, block.directions)
            else:
                score = separation(*left, *right)
            better = allowed & (score > top)
            top = where(better, score * _TIE, top)
            best_bin = where(better, -b if missing_left else b, best_bin)
            best_g, best_h = where(better, left_g, best_g), where(better, left_h, best_h)
    return best_bin, best_g, best_h


@inlined
def _list_keys(cells: Pointer[int], n_bins: int, n_rows: int, keys: Pointer[int]) -> int:
    """List the bins to scan, and count them."""
    if n_rows * _BINS_A_ROW > n_bins:
        for k in range(n_bins):
            keys[k] = k + 1
        return n_bins
    n = 0
    for b in range(1, n_bins + 1):
        keys[n] = b
        n += not all_zero(load(cells, b * WIDTH))
    return n


@inlined
def _in_fixed_point(
    state: GrowerState, node: GrowingNode, parent: Parent, total: int
) -> _FixedPointNode:
    rules, h = state.rules, total & LOW
    # A larger λ would hide the weights anyway.
    reg_lambda = min(parent.reg_lambda * node.weight_scale, 2.0**60)
    value_unit = node.gradient_scale * (parent.h + parent.reg_lambda) / (h + reg_lambda)
    min_h = math.ceil(weight_floor(state, parent.h) * node.weight_scale)
    return _FixedPointNode(
        g=int32(total >> 32),
        h=int32(h),
        n=int32(node.stop - node.start if rules.min_rows > 1 else h),
        min_h=int32(min(max(1.0, min_h), 2.0**31 - 1)),
        min_n=int32(rules.min_rows),
        reg_lambda=float32(reg_lambda),
        bounded=rules.bounded,
        limits=Limits(
            float32(rules.reg_alpha * node.gradient_scale),
            float32(node.lower * value_unit),
            float32(node.upper * value_unit),
        ),
    )
