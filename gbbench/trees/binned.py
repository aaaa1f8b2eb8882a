"""Prediction on a batch that is first binned by the trees' own thresholds.

Sweeps are then over bytes, and below them every kind of node is one look-up in a table of bits.
"""

from typing import NamedTuple

import numpy as np

from gbbench.jit import inlined, kernel
from gbbench.jit.arrays import Array, Array2D, Int32, Pointer, Record, int64, uint32
from gbbench.jit.intrinsics import LINE, flat, on_a_line
from gbbench.trees.bins import Cuts, Ragged
from gbbench.trees.blocks import BLOCK_ROWS, aligned
from gbbench.trees.routing import PackedTrees, add_values, sweep_top
from gbbench.trees.tree import Node

_STRIDE = BLOCK_ROWS + LINE  # from one column of bins to the next
_BIN_BITS = 16
_MOST_BINS = 1 << _BIN_BITS
_MOST_WORDS = 1 << 24  # for the sets of levels, each of which is spelt out in full
_REACH = 128  # nodes: a seventh level is walked sooner than swept
_ABREAST = 64  # rows that walk together, so that their reads overlap
_STEPS_UNCHECKED = 6  # before they are asked again how far they have to go


class Step(Record):
    """A node. A leaf leads to itself."""

    column: Int32  # where its bins start in a block
    first_bit: Int32  # bin b goes right if bit `first_bit + b` is set
    left: Int32
    height: Int32  # the most steps to a leaf, or minus that at the root of a symmetric tree


class BinnedTrees(NamedTuple):
    cuts: Cuts
    nodes: np.ndarray  # with their `cut`
    steps: np.ndarray
    bits: np.ndarray

    def add_to(self, raw: np.ndarray, trees: PackedTrees, x: np.ndarray, at: int, n: int) -> None:
        """Add the trees' values for the first `n` rows of a block of columns."""
        width = len(self.cuts.n_bins)
        block = aligned((2 * width, _STRIDE), self.cuts.dtype)
        self.cuts.assign(x, n, block, 0)
        near, leaves = np.empty(_STRIDE + 256, np.uint8), np.empty(_STRIDE, np.uint32)
        _add_trees(block, n, self.nodes, self.steps, self.bits, trees, raw, at, near, leaves)


def binned_trees(nodes: np.ndarray, trees: PackedTrees, n_features: int) -> BinnedTrees | None:
    """None if the bins or the sets of levels would be too many. Sets each node's `cut`."""
    categories, _, layout, _ = trees
    inner = np.flatnonzero(nodes["left"])
    numeric = inner[nodes["set_size"][inner] == 0]
    numeric = numeric[np.argsort(nodes["feature"][numeric], kind="stable")]
    starts = np.searchsorted(nodes["feature"][numeric], np.arange(n_features + 1)).tolist()
    limits, thresholds, cuts = nodes["threshold"][numeric], [], []
    for f in range(n_features):
        own = limits[starts[f] : starts[f + 1]]
        thresholds.append(np.unique(own[own < np.inf]))
        cuts.append(np.searchsorted(thresholds[f], own) + 1)
    nodes["cut"][numeric], n_levels = np.concatenate(cuts), np.zeros(n_features, np.int64)
    _count_levels(nodes, categories, layout, n_levels)
    n_words = int(((n_levels[nodes["feature"][inner]] + 32) >> 5).sum()) * bool(n_levels.any())
    bins = Cuts(Ragged.of(thresholds), n_levels)
    if bins.n_bins.max() >= _MOST_BINS or n_words > _MOST_WORDS:
        return None
    steps, bits = np.zeros(len(nodes), Step.dtype), np.zeros(_MOST_BINS // 16 + n_words, np.uint32)
    bits[_MOST_BINS // 32 : _MOST_BINS // 16] = 0xFFFFFFFF  # all thresholds share this one step up
    _write_steps(nodes, categories, layout, n_levels, steps, bits)
    return BinnedTrees(bins, nodes, steps, bits)


@inlined
def _span(nodes: Array[Node], layout: Array2D[int], t: int) -> tuple[int, int]:
    return layout[t, 0], layout[t + 1, 0] if t + 1 < len(layout) else len(nodes)


@kernel
def _count_levels(
    nodes: Array[Node], categories: Array[int], layout: Array2D[int], n_levels: Array[int]
) -> None:
    """As many as the sets can name. Any later level goes with the missing values."""
    for t in range(len(layout)):
        first, last = _span(nodes, layout, t)
        for node in nodes[first:last]:
            most, start = 32 * int64(node.set_size), layout[t, 1] + node.set_start
            for k in range(start, start - node.set_size):
                most = max(most, int64(categories[k]) + 1)
            if node.left:
                n_levels[node.feature] = max(n_levels[node.feature], most)


@kernel
def _write_steps(
    nodes: Array[Node],
    categories: Array[int],
    layout: Array2D[int],
    n_levels: Array[int],
    steps: Array[Step],
    bits: Array[int],
) -> None:
    word = _MOST_BINS // 16
    for t in range(len(layout)):
        (root, stop), sets, is_symmetric = (
            _span(nodes, layout, t),
            flat(categories, layout[t, 1]),
            True,
        )
        for index in range(stop - root - 1, -1, -1):
            node, step = nodes[root + index], steps[root + index]
            step.left = node.left if node.left else index
            if node.left:
                heights = steps[root + node.left].height, steps[root + node.left + 1].height
                step.height = 1 + max(heights)
                is_symmetric &= heights[0] == heights[1] and node.left == 2 * index + 1
                if index & (index + 1):  # not the first of its level
                    is_symmetric &= _same_test(node, nodes[root + index - 1], sets)
            if node.left and node.set_size:
                step.column, step.first_bit = node.feature * _STRIDE, 32 * word
                word += _spell_out(node, sets, n_levels[node.feature], flat(bits, word))
            elif node.left:
                # In a block's second half all bins are one lower, and missing values wrap round.
                lowered = int64(not node.missing_left)
                step.column = (node.feature + lowered * len(n_levels)) * _STRIDE
                step.first_bit = _MOST_BINS - 1 - node.cut + lowered
        steps[root].height *= -1 if is_symmetric else 1


@inlined
def _same_test(one: Node, other: Node, sets: Pointer[int]) -> bool:
    same = one.feature == other.feature and one.threshold == other.threshold
    same = same and one.missing_left == other.missing_left and one.set_size == other.set_size
    for k in range(abs(one.set_size) if same else 0):
        same &= sets[one.set_start + k] == sets[other.set_start + k]
    return same


@inlined
def _spell_out(node: Node, sets: Pointer[int], n_levels: int, words: Pointer[int]) -> int:
    """Write a bit for each bin of a category, 1 if it goes right. Returns how many words."""
    n_words, carried = (n_levels + 32) >> 5, 0
    for k in range(n_words):
        members = int64(sets[node.set_start + k]) if k < node.set_size else 0
        words[k], carried = uint32((members << 1 | carried) & 0xFFFFFFFF), members >> 31
    for k in range(-node.set_size):
        key = int64(sets[node.set_start + k]) + 1
        words[key >> 5] |= uint32(1 << (key & 31))
    for k in range(0 if node.missing_left else n_words):
        words[k] ^= uint32(0xFFFFFFFF)
    return n_words


@inlined
def _goes_right(step: Step, bits: Pointer[int], bins: Pointer[int], i: int) -> int:
    bit = int64(step.first_bit) + bins[int64(step.column) + i]
    return (int64(bits[bit >> 5]) >> (bit & 31)) & 1


@kernel
def _add_trees(
    block: Array2D[int],
    n: int,
    nodes: Array[Node],
    steps: Array[Step],
    bits: Array[int],
    trees: PackedTrees,
    raw: Array2D[float],
    offset: int,
    near_bytes: Array[int],
    leaves: Array[int],
) -> None:
    (categories, _, layout, weights), n_features = trees, len(block) // 2
    bins, table, near, at = flat(block, 0), flat(bits, 0), on_a_line(near_bytes), flat(leaves, 0)
    for f in range(n_features):
        column, lowered = flat(bins, f * _STRIDE), flat(bins, (f + n_features) * _STRIDE)
        for i in range(n):
            lowered[i] = column[i] - 1
    for t in range(len(weights)):
        own, height = steps[layout[t, 0] :], int64(steps[layout[t, 0]].height)
        if height < 0:
            _descend_levels(own, -height, table, bins, n, at)
        else:
            sets, reach = flat(categories, layout[t, 1]), min(_REACH, n // 2)
            if not sweep_top(nodes[layout[t, 0] :], sets, bins, _STRIDE, n, reach, near, at):
                _walk(own, table, len(categories) > 0, reach == _REACH, bins, n, at)
        add_values(trees, t, at, n, raw, offset)


@inlined
def _walk(
    steps: Array[Step],
    bits: Pointer[int],
    has_sets: bool,
    swept_six: bool,
    bins: Pointer[int],
    n: int,
    at: Pointer[int],
) -> None:
    is_known = swept_six and not has_sets and steps[0].height <= 6 + _STEPS_UNCHECKED
    known = steps[0].height - 6 if is_known else 0  # how far the rows have to go, at most
    for first in range(0, n, _ABREAST):
        size, own, mine, height = min(_ABREAST, n - first), flat(bins, first), flat(at, first), 1
        while height > 0:
            height = known
            for i in range(0 if known else size):
                height = max(height, steps[mine[i]].height)
            for _ in range(min(height, _STEPS_UNCHECKED)):
                for i in range(size if has_sets else 0):
                    mine[i] = steps[mine[i]].left + _goes_right(steps[mine[i]], bits, own, i)
                for i in range(0 if has_sets else size):
                    step = steps[mine[i]]
                    mine[i] = step.left + (
                        (step.first_bit + own[int64(step.column) + i]) >> _BIN_BITS
                    )
            height -= _STEPS_UNCHECKED


@inlined
def _descend_levels(
    steps: Array[Step],
    depth: int,
    bits: Pointer[int],
    bins: Pointer[int],
    n: int,
    at: Pointer[int],
) -> None:
    """All nodes of a symmetric tree's level ask one question, which is put to the whole block."""
    for i in range(n):
        at[i] = 0
    for level in range(depth):
        step = steps[(1 << level) - 1]
        if step.first_bit < _MOST_BINS:
            column, cut = flat(bins, step.column), uint32(_MOST_BINS - 1 - step.first_bit)
            for i in range(n):
                at[i] = 2 * at[i] + 1 + (column[i] > cut)
        else:
            for i in range(n):
                at[i] = 2 * at[i] + 1 + _goes_right(step, bits, bins, i)
