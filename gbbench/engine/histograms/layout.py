"""Fixed-point histograms, and where each feature lies in one.

A cell is one int64: the gradient sum in its high half and the Hessian sum in its low half, so one
addition serves both. Integer sums are exact, which makes a sibling's subtraction exact and the
result independent of how rows are shared out.

Rows are added up bin by bin in a buffer. A histogram then holds, for a number, a cell for each cut:
the sum of all that it sends left. A number with missing values has its cuts twice, first with those
on the right. A category of a few levels has a cell for each subset without the last, and any other
one for each level. Features follow each other with no gaps, so a flag costs one cell, and they are
searched in groups.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from gbbench.engine.growing.state import N_FEATURES, GrowerState, GrowingNode
from gbbench.jit import inlined
from gbbench.jit.arrays import Array, Array2D, Int32, Pointer, Record, int32, int64
from gbbench.jit.intrinsics import flat
from gbbench.jit.simd import WIDTH

LOW = 0xFFFFFFFF
# A buffer or a histogram starts with the sum of its rows' cells, and a buffer also with the sum of
# their absolute gradients.
TOTAL, MAGNITUDE, HEADER = 0, 1, WIDTH
GROUP_CELLS = 2048  # a group ends once it has so many
CUTS, SUBSETS, LEVELS = range(3)
_MOST_FOR_SUBSETS = 6  # levels, with missing values as one


class FeatureCells(Record):
    feature: Int32
    n_bins: Int32  # besides that of missing values, which comes last in a buffer
    zero_bin: Int32  # of a sparse feature, whose rows there are not listed; otherwise -1
    has_missing: bool  # in any training row
    kind: Int32  # of its cells
    n_cells: Int32  # in a histogram
    start: Int32  # there, in this tree
    source: int  # where its bins start in a buffer


class Extent(Record):
    """How much of a histogram this tree uses."""

    n_groups: int
    n_cells: int
    counted: bool  # `Histograms.level_rows` is of all rows and features


class Histograms(NamedTuple):
    features: Array[FeatureCells]  # those with LEVELS last
    # This tree's.
    extent: Array[Extent]  # one
    placed: Array[FeatureCells]  # those of `features` that it uses
    place_of: Array[int]  # by feature: its place in `placed`, or -1
    group_starts: Array[int]  # in `placed`
    quantised: Array[int]  # each row's cell in each plane, in the units of the node that holds it
    cells: Array2D[int]  # a histogram for each plane of each slot
    layer_gains: Array[float]  # by cell, in a symmetric tree
    level_orders: Array[int]  # likewise: see `layer_search.order_of`
    level_rows: Array[float]  # at the root, by level, after one spare
    row_weights: Array[float]  # likewise, with none spare: the mean weight of those rows
    # Scratch, by worker.
    buffers: Array2D[int]
    took_rows: Array[int]  # whether it has added any for the node in hand
    scores: Array2D[float]  # of one group's cuts
    level_cells: Array2D[int]  # of one category, for each plane
    level_means: Array2D[float]

    def for_worker(self, worker: int) -> Self:
        scratch, threads = ("buffers", "scores", "level_cells", "level_means"), len(self.buffers)
        return self._replace(
            **{name: np.split(getattr(self, name), threads)[worker] for name in scratch}
        )


def feature_cells(
    n_bins: np.ndarray, n_levels: np.ndarray, has_missing: np.ndarray, padded: bool
) -> np.ndarray:
    """A record for each feature, in the order of a histogram. A table fills in their sources.

    If zeros follow its bins in a buffer, a number of many gets whole vectors, which store quicker.
    Its spare cells send all rows left, and so are never chosen.
    """
    digits = n_bins + has_missing
    kinds = (n_levels > 0) * (SUBSETS + (digits > _MOST_FOR_SUBSETS))
    n_subsets = (1 << np.minimum(digits - 1, _MOST_FOR_SUBSETS)) - 1
    n_cells = np.choose(kinds, [n_bins * (1 + has_missing) - 1, n_subsets, n_bins])
    whole = padded & (kinds == CUTS) & ~has_missing & (n_bins > 128) & (n_bins <= 256)
    n_cells = np.where(whole, -(-n_bins // WIDTH) * WIDTH, n_cells)
    order = np.argsort(
        (kinds << 20) - (whole << 19) + n_cells, kind="stable"
    )  # so that loops over bins repeat
    features = np.zeros(len(order), FeatureCells.dtype)
    features["feature"], features["n_bins"], features["zero_bin"] = order, n_bins[order], -1
    features["has_missing"], features["kind"] = has_missing[order], kinds[order]
    features["n_cells"] = n_cells[order]
    return features


@inlined
def place_features(histograms: Histograms, state: GrowerState) -> None:
    place_of, placed, extent = histograms.place_of, histograms.placed, histograms.extent[0]
    for f in range(len(place_of)):
        place_of[f] = -1
    for k in range(state.tree.counts[N_FEATURES]):
        place_of[state.tree.features[k]] = 0
    n, at, group_end, extent.n_groups = 0, 0, 0, 0
    for k in range(len(histograms.features)):
        feature = histograms.features[k]
        if place_of[feature.feature] < 0:
            continue
        if at >= group_end or (feature.kind == LEVELS) != (placed[n - 1].kind == LEVELS):
            at = (at + 2 * WIDTH) // WIDTH * WIDTH  # vectors are written past a group's end
            histograms.group_starts[extent.n_groups], group_end = n, at + GROUP_CELLS
            extent.n_groups += 1
        placed[n], place_of[feature.feature] = feature, n
        placed[n].start = at
        n, at = n + 1, at + int64(feature.n_cells)
    histograms.group_starts[extent.n_groups], extent.n_cells = n, at


def histogram_size(features: np.ndarray) -> int:
    n_cells = int(features["n_cells"].sum())
    return (n_cells // WIDTH + 2 * (n_cells // GROUP_CELLS + 4)) * WIDTH


@inlined
def plane_of(
    histograms: Histograms, state: GrowerState, node: GrowingNode, plane: int
) -> Pointer[int]:
    return flat(
        histograms.cells, (node.slot * state.rules.n_planes + plane) * histograms.cells.shape[1]
    )


@inlined
def end_of(feature: FeatureCells) -> int:
    return int64(feature.start) + feature.n_cells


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
