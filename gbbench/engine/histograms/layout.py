"""Fixed-point histograms of sixteen features at a time.

A cell is one int64: the gradient sum in its high half and the Hessian sum in its low half, so one
addition serves both. Integer sums are exact, which makes a sibling's subtraction exact and the
result independent of how rows are shared out. Each feature has a lane of a vector, and sixteen make
a block. Cells are laid out [block, bin, lane], so that a scan reads a whole block with each load.
"""

import math
from typing import NamedTuple

import numpy as np

from gbbench.engine.growing.state import GrowerState, GrowingNode
from gbbench.jit import inlined
from gbbench.jit.arrays import Array, Array2D, Pointer, Record, int32, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH

# A histogram starts with the sum of its rows' cells, and the sum of their absolute gradients.
TOTAL, MAGNITUDE, HEADER = 0, 1, WIDTH
LOW = 0xFFFFFFFF
_NO_LANE, _WANTS_A_LANE = -1, -2


class Extent(Record):
    """How much of a histogram this tree uses."""

    n_lanes: int  # a feature in each
    n_numeric: int  # the first lanes, which hold no category
    n_cells: int  # that can be other than zero


class Histograms(NamedTuple):
    features: Array[int]  # those that can have a lane: numbers first, most bins first
    n_bins: Array[int]  # by feature
    block_starts: Array[int]  # in a histogram
    count_offset: int  # from a cell to its count of rows; 0 if no rule needs counts
    panel: int  # how many lanes one pass over the rows fills
    steps_a_row: int
    fixed_lanes: bool  # features keep their lanes even in trees that do not use them
    # This tree's lanes.
    extent: Array[Extent]  # one
    lane_of: Array[int]  # by feature; negative if it has none
    lane_features: Array[int]
    lane_places: Array[int]  # in `features`
    directions: Array[float]  # by lane: of its monotone constraint
    block_bins: Array[int]  # the most that a lane of each block has
    # Sums.
    quantised: Array[int]  # each row's cell, in the units of the node that holds it
    cells: Array2D[int]  # a histogram for each slot, and from the end one for each helper
    took_rows: Array[int]  # by worker: whether it has added any to the histogram in hand


@inlined
def assign_lanes(histograms: Histograms, state: GrowerState) -> None:
    lane_of, block_bins, extent = histograms.lane_of, histograms.block_bins, histograms.extent[0]
    for f in range(len(lane_of)):
        lane_of[f] = _NO_LANE
    for k in range(state.parameters[0].n_features):
        lane_of[state.tree.features[k]] = _WANTS_A_LANE
    lane = extent.n_numeric = extent.n_cells = 0
    for place in range(len(histograms.features)):
        f, block = histograms.features[place], lane // WIDTH
        if lane_of[f] == _WANTS_A_LANE or histograms.fixed_lanes:
            lane_of[f], histograms.directions[lane] = lane, state.rules.features[f].direction
            histograms.lane_features[lane], histograms.lane_places[lane] = f, place
            block_bins[block] = max(block_bins[block] * (lane % WIDTH > 0), histograms.n_bins[f])
            extent.n_numeric += state.rules.features[f].n_levels == 0
            lane += 1
    extent.n_lanes = lane
    for block in range(blocks_for(lane)):
        extent.n_cells += (block_bins[block] + 1) * WIDTH


@inlined
def blocks_for(n_lanes: int) -> int:
    return (n_lanes + WIDTH - 1) // WIDTH


@inlined
def lane_cells(histograms: Histograms, node: GrowingNode, lane: int) -> Pointer[int]:
    """A lane of a node's histogram: bin b is at `b * WIDTH`."""
    start = node.slot * histograms.cells.shape[1] + HEADER
    return flat(histograms.cells, start + histograms.block_starts[lane // WIDTH] + lane % WIDTH)


@inlined
def set_scales(node: GrowingNode, gradient_sum: float, weight_sum: float) -> None:
    """The powers of two that bring the sums just under 2^30. They keep a Hessian of 1 exact."""
    node.gradient_scale = math.ldexp(1.0, min(30 - math.frexp(gradient_sum)[1], 900))
    node.weight_scale = math.ldexp(1.0, min(30 - math.frexp(weight_sum)[1], 900))


@inlined
def quantise(statistics: Pointer[float], row: int, g_scale: float, h_scale: float) -> int:
    """One row's cell. Its weight is at least one unit, so that a cell with rows is never empty."""
    gradient = int32(np.rint(statistics[2 * row] * g_scale))
    weight = int32(np.rint(statistics[2 * row + 1] * h_scale))
    return (int64(gradient) << 32) + max(1, int64(weight))
