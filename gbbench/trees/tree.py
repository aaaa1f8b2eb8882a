"""A fitted tree, as arrays."""

from dataclasses import dataclass

import numpy as np

from gbbench.jit import inlined
from gbbench.jit.arrays import Int32, Pointer, Record, int64


class Node(Record):
    left: Int32  # the right child is left + 1; 0 at a leaf
    feature: Int32  # that it splits on
    threshold: float  # x <= threshold goes left
    cut: Int32  # the threshold as a bin of the training table; not stored
    set_start: Int32  # where this node's set of levels starts in Tree.categories
    set_size: Int32  # 0: numeric. n > 0: a bit set of n words. n < 0: a list of -n levels
    missing_left: bool  # the side that missing values take
    gain: float  # before γ is subtracted
    cover: float  # the sum of the Hessians or weights; exactly its children's sum


class Term(Record):
    """A linear leaf adds slope x (the feature, kept from `low` to `high`, less `centre`)."""

    feature: int  # one that the tree splits on
    slope: float  # 0 for a term that only fills its row
    centre: float  # which stands in for a missing value
    low: float
    high: float


NODE, TERM = Node.dtype, Term.dtype


def copied(nodes: np.ndarray) -> np.ndarray:
    """As bytes, which is several times quicker than field by field."""
    return np.frombuffer(bytearray(nodes.view(np.uint8)), NODE)


@dataclass(slots=True)
class Tree:
    """Nodes are in breadth-first order, so that a child comes after its parent.

    At a categorical split, the levels in the node's set go against the missing direction. All
    others, unseen ones included, go with it.
    """

    nodes: np.ndarray
    categories: np.ndarray  # uint32
    values: np.ndarray  # nodes x outputs; only those of leaves count
    output: int = 0  # the first model output that the values add to
    terms: np.ndarray | None = None  # of linear leaves: nodes x outputs x the most in a leaf

    def depths(self) -> np.ndarray:
        depths = np.zeros(len(self.nodes), np.int32)
        for depth, parents in enumerate(self.levels(), start=1):
            left = self.nodes["left"][parents]
            depths[left] = depths[left + 1] = depth
        return depths

    def levels(self) -> list[np.ndarray]:
        """The inner nodes of each depth."""
        left, levels = self.nodes["left"], []
        level = np.zeros(1, np.intp)
        while len(level := level[left[level] > 0]):
            levels.append(level)
            level = np.concatenate([left[level], left[level] + 1])
        return levels

    def node_means(self, values: np.ndarray) -> np.ndarray:
        """The leaves' values (nodes x outputs), with their cover-weighted means at inner nodes."""
        means, cover = values.copy(), self.nodes["cover"][:, None]
        for parents in reversed(self.levels()):
            left = self.nodes["left"][parents]
            share = cover[left] / np.where(cover[parents] > 0, cover[parents], 1)
            means[parents] = share * means[left] + (1 - share) * means[left + 1]
        return means

    def levels_in_set(self, node: int) -> np.ndarray:
        start, size = self.nodes["set_start"][node], self.nodes["set_size"][node]
        words = self.categories[start : start + abs(size)]
        if size < 0:
            return np.sort(words)
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


@inlined
def in_set(node: Node, categories: Pointer[int], level: int) -> bool:
    if node.set_size > 0:
        inside = (level >= 0) & (level >> 5 < node.set_size)
        word = int64(categories[node.set_start + (level >> 5) * inside])
        return inside & ((word >> (level & 31)) & 1 == 1)
    found = False
    for at in range(node.set_start, node.set_start - node.set_size):
        found |= categories[at] == level
    return found
