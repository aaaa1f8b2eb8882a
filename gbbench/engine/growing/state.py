"""What the grower and a split finder work on: the rules, the tree, and scratch.

A row's weight is its Hessian, or in a CART tree its sample weight. A feature's keys number its
bins, or its distinct values, in order from 1; key 0 is for missing values.
"""

from typing import NamedTuple

import numpy as np

from gbbench.engine.growing.rules import Rules
from gbbench.jit.arrays import Array, Array2D, Int32, Record
from gbbench.trees.tree import Node

ROOT = 0
DEPTH_FIRST, BREADTH_FIRST, BEST_FIRST, LARGEST_FIRST, BY_LAYER = range(5)
# Places in `GrowingTree.counts`. With no finished nodes, `sets` was too small.
N_NODES, N_SET_WORDS, N_FINISHED, N_FINISHED_WORDS, HAS_LEAVES, N_FEATURES, N_COUNTS = range(7)
WEIGHT, COUNT, GRADIENT = range(3)  # rows of `Scratch.sums`, which has a gradient row an output


class TreeParameters(Record):
    """What changes from tree to tree. Helpers outlast a tree, so they read it from memory."""

    seed: int  # of its features
    is_sampled: bool  # it grows on `GrowingTree.sampled` alone
    gradient_sum: float  # of all rows' absolute gradients
    weight_sum: float  # of all rows
    reg_lambda: float  # λ
    light_weight: float  # a child of less weight than this is light
    light_gain: float  # what a split that makes a light child must gain


class GrowingNode(Node):
    """A node, with what is needed only while its tree grows."""

    parent: Int32  # -1 at the root
    depth: Int32  # 0 at the root
    next_key: Int32  # the first on the right of its cut, or 0 if only missing values go there
    slot: Int32  # where its histogram is kept, or -1
    sibling: Int32  # set if the slot came with the parent's histogram in it, else -1
    filled: bool  # the slot holds its own histogram
    float_sums: bool  # it and all below it are summed in float64
    start: int  # its first place in `GrowingTree.rows`
    stop: int  # past its last; 0 if its parent's rows were never partitioned
    entry_start: int  # its first place in a presorted finder's entries
    entry_stop: int  # past its last
    seed: int  # a hash of the way from the root
    weighted_gain: float  # by which its split won: the net gain times the feature's gain weight
    priority: float  # in the queue
    copies: float  # its rows, counted with their repeats; set only if there are categories
    chance_gain: float  # what each level of a meaningless category would gain; likewise
    lumpiness: float  # its gradients' variance over their mean deviation squared; likewise
    left_gradient: float  # G of the left child
    left_weight: float  # H of the left child
    right_gradient: float  # G of the right child
    right_weight: float  # H of the right child
    lower: float  # the least value that monotone constraints allow it
    upper: float  # the greatest
    gradient_scale: float  # fixed-point units in a gradient of 1
    weight_scale: float  # and in a weight of 1
    total: int  # the sum of its rows' cells, in those units
    magnitude: int  # and that of their absolute gradients
    lightest: int  # no row weighs less, likewise; set only if rows must be counted
    heaviest: int  # or more


class GrowingTree(NamedTuple):
    # Rows x (gradient, weight), plane after plane, with the same weights.
    statistics: Array2D[float]
    sampled: Array[bool]
    outputs: Array[int]  # with several outputs in one plane, the one of each row's gradient
    features: Array[int]  # those that it may use, at the front
    rows: Array[int]  # those that it grows on, node by node
    nodes: Array[GrowingNode]  # in the order in which they were made
    sets: Array[int]  # the nodes' sets of levels
    counts: Array[int]  # threads add to the first two
    cancelled: Array[int]  # one number, which another thread sets to end the tree early


class FinishedTree(NamedTuple):
    nodes: Array[Node]  # pruned, and breadth first
    categories: Array[int]  # their sets of levels
    origins: Array[int]  # each one's place in `GrowingTree.nodes`
    leaf_of_row: Array[int]


class Candidate(Record):
    """One feature's best cut of the node in hand."""

    gain: float  # before γ is subtracted
    net_gain: float  # less what chance explains
    cut: int  # the last key on the left
    next_key: int  # the first on the right, or 0 if only missing values go there
    set_length: int  # for a category, how many levels go against the missing values
    missing_left: bool  # the side that missing values take
    left_gradient: float  # G of the left child
    left_weight: float  # H of the left child
    right_gradient: float  # G of the right child
    right_weight: float  # H of the right child


class Cursors(Record):
    n_queued: int  # at the front of `Scratch.queue`
    n_free_slots: int  # at the front of `Scratch.free_slots`
    first_chosen: int  # the first place in `Scratch.chosen` that is being searched
    last_chosen: int  # past the last
    plane: int  # whose histogram is being filled
    all_chosen: bool  # `Scratch.chosen` is still the tree's own list


class Scratch(NamedTuple):
    """The room in which some threads together, or one alone, split one node after another."""

    threads: int
    order: int  # in which nodes are split
    cursors: Array[Cursors]  # one
    queue: Array[int]  # of nodes that have a split, with the next last
    free_slots: Array[int]
    jobs: Array[int]  # see parallel.py
    # For choosing the split of the node in hand.
    chosen: Array[int]  # its features
    candidates: Array[Candidate]  # by feature
    offered: Array[int]  # the features whose candidates may win
    n_offered: Array[int]  # one
    weighted_gains: Array[float]  # by place in `offered`
    levels: Array[int]  # each category's best set, from its `first_level` on
    means: Array[float]  # of the gradient, by output
    # For partitioning.
    spare_rows: Array[int]
    n_left: Array[int]  # by part of the job
    # For one feature's groups of equal key, by worker.
    keys: Array2D[int]
    sums: Array[Array2D[float]]  # running totals
    gains: Array2D[float]  # of cutting after each group
    level_sums: Array[Array2D[float]]  # a category's totals, level by level
    level_order: Array2D[int]  # room to sort its levels

    def for_worker(self, worker: int) -> "Scratch":
        """Scratch in which one thread grows a subtree alone."""
        return self._replace(
            threads=1,
            order=DEPTH_FIRST,
            cursors=np.zeros(1, Cursors.dtype),
            queue=np.empty_like(self.queue),
            free_slots=np.empty_like(self.free_slots),
            jobs=np.zeros_like(self.jobs),
            chosen=np.empty_like(self.chosen),
            weighted_gains=np.empty_like(self.weighted_gains),
            candidates=np.zeros_like(self.candidates),
            offered=np.empty_like(self.offered),
            n_offered=np.zeros_like(self.n_offered),
            levels=np.empty_like(self.levels),
            means=np.empty_like(self.means),
            n_left=np.empty_like(self.n_left),
            keys=np.asarray(self.keys)[worker:],
            sums=self.sums[worker:],
            gains=np.asarray(self.gains)[worker:],
            level_sums=self.level_sums[worker:],
            level_order=np.asarray(self.level_order)[worker:],
        )


class GrowerState(NamedTuple):
    rules: Rules
    parameters: Array[TreeParameters]  # one: a lone record takes far longer to pass to a kernel
    tree: GrowingTree
    finished: FinishedTree
    scratch: Scratch
