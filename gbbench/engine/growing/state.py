"""The records and arrays that the grower and a splitter share while one tree grows."""

from typing import NamedTuple

import numpy as np

from gbbench.trees.tree import record

DEPTH_FIRST, BREADTH_FIRST, BEST_FIRST, LARGEST_FIRST = range(4)
# The rows of `GrowerState.sums`. A gradient row an output follows GRADIENT; the last holds gains.
WEIGHT, COUNT, GRADIENT = range(3)
N_BRANCHES, N_SET_WORDS = range(2)  # places in `GrowerState.counts`

RULES = record(
    reg_lambda=np.float64,
    reg_alpha=np.float64,
    gamma=np.float64,
    min_weight=np.float64,
    min_rows=np.int64,
    light_weight=np.float64,  # a split that makes a lighter child must gain more than light_gain
    light_gain=np.float64,
    max_depth=np.int64,
    max_leaves=np.int64,
    order=np.int64,
    post_prune=np.bool_,
    bounded=np.bool_,  # α or a monotone constraint limits the leaves' values
    direct=np.bool_,  # sum in float64, one feature at a time, never in fixed point
    # As in CART: draw more features while a node has no split, and break ties at random.
    classic=np.bool_,
    weighted_features=np.bool_,
    level_share=np.float64,
    node_share=np.float64,
    criterion=np.int64,
    callback=np.int64,
    n_outputs=np.int64,
    threads=np.int64,
    n_slots=np.int64,  # for histograms: so many for the team, and as many for each thread alone
    n_features=np.int64,  # in this tree
    # Kept by the grower.
    seed=np.int64,
    gradient_sum=np.float64,  # of absolute values
    weight_sum=np.float64,
    n_rows=np.int64,
    n_copies=np.float64,  # of the root
    n_nodes=np.int64,
    n_free_slots=np.int64,
    n_queued=np.int64,
    chance_gain=np.float64,  # what each level of a meaningless category would gain
    first_chosen=np.int64,
    last_chosen=np.int64,
)

FEATURE = record(
    n_levels=np.int64,  # 0 for a number
    first_level=np.int64,  # its place in GrowerState.levels
    direction=np.float64,  # of a monotone constraint
    sampling_weight=np.float64,
    gain_weight=np.float64,
    # The best split of the node in hand. Keys number a feature's bins or values from 1.
    gain=np.float64,
    cut=np.int64,  # the last key on the left; for a category, the size of its set
    beyond=np.int64,  # the first key on the right, or 0 if only missing values go there
    missing_left=np.bool_,
    left_gradient=np.float64,
    left_weight=np.float64,
    right_gradient=np.float64,
    right_weight=np.float64,
)

BRANCH = record(
    parent=np.int32,
    left=np.int32,
    depth=np.int32,
    slot=np.int32,  # where the splitter may keep this node's histogram, or -1
    sibling=np.int32,  # set while the slot still holds the parent's histogram, else -1
    built=np.bool_,
    direct=np.bool_,
    missing_left=np.bool_,
    feature=np.int32,
    cut=np.int32,
    beyond=np.int32,
    set_start=np.int32,
    set_size=np.int32,
    start=np.int64,  # its range of GrowerState.rows; empty if its parent was never divided
    stop=np.int64,
    first=np.int64,  # its range of the splitter's own entries
    last=np.int64,
    path=np.int64,  # a hash of the way from the root, which keys its random numbers
    threshold=np.float64,
    gain=np.float64,
    priority=np.float64,
    weight=np.float64,
    copies=np.float64,  # its rows, counted with their repeats; set only if there are categories
    left_gradient=np.float64,
    left_weight=np.float64,
    right_gradient=np.float64,
    right_weight=np.float64,
    lower=np.float64,  # monotone bounds on its value
    upper=np.float64,
    gradient_scale=np.float64,  # fixed-point units
    weight_scale=np.float64,
)


class GrowerState(NamedTuple):
    rules: np.ndarray  # one RULES
    features: np.ndarray  # FEATURE
    merits: np.ndarray  # by feature: its gain less what chance explains, or 0 if it has no cut
    branches: np.ndarray  # BRANCH
    nodes: np.ndarray  # NODE: the finished tree
    categories: np.ndarray  # and its sets of levels
    sets: np.ndarray  # the branches' sets of levels, in the order in which they were found
    counts: np.ndarray  # of branches and of the sets' words
    statistics: np.ndarray  # rows x (gradient, weight)
    outputs: np.ndarray  # with several outputs, the one that each row's gradient belongs to
    copies: np.ndarray  # how many rows each one stands for; empty if each is one
    rows: np.ndarray
    spare_rows: np.ndarray
    leaves: np.ndarray  # each row's node in the finished tree
    in_tree: np.ndarray  # this tree's features
    chosen: np.ndarray  # this node's, between rules.first_chosen and rules.last_chosen
    interactions: np.ndarray  # groups x features
    queue: np.ndarray  # of branches; in the end, the branch of each node
    free_slots: np.ndarray
    board: np.ndarray  # see team.py
    cancelled: np.ndarray  # one number, which another thread sets to end the tree early
    sums: np.ndarray  # workers x rows as above x groups: running totals in order of key
    keys: np.ndarray  # workers x groups
    levels: np.ndarray  # each category's best set

    def for_worker(self, worker: int) -> "GrowerState":
        """The same tree, with scratch in which one thread can grow a subtree."""
        return self._replace(
            rules=self.rules.copy(),
            features=self.features.copy(),
            merits=np.empty_like(self.merits),
            chosen=np.empty_like(self.chosen),
            queue=np.empty_like(self.queue),
            free_slots=np.empty_like(self.free_slots),
            board=np.zeros_like(self.board),
            sums=self.sums[worker:],
            keys=self.keys[worker:],
            levels=np.empty_like(self.levels),
        )
