"""The arrays of a grower, since kernels cannot allocate."""

import numpy as np

from gbbench.engine.growing.parallel import JOBS_SIZE, MAX_PARTS
from gbbench.engine.growing.rules import Rules
from gbbench.engine.growing.state import (
    GRADIENT,
    N_COUNTS,
    Candidate,
    Cursors,
    FinishedTree,
    GrowerState,
    GrowingNode,
    GrowingTree,
    Scratch,
    TreeParameters,
)
from gbbench.trees.sorting import SPARE_WORDS
from gbbench.trees.tree import NODE

ONE_OUTPUT = np.zeros(0, np.uint16)
_FIRST_SET_WORDS = 4096


def empty_state(
    rules: Rules, n_rows: int, threads: int, order: int, n_slots: int, cancelled: np.ndarray
) -> GrowerState:
    """It has yet to be given its statistics, and room for a table's groups of equal key."""
    n_levels, n_nodes = np.asarray(rules.features)["n_levels"], 2 * rules.max_leaves
    n_features, n_sums, widest = len(n_levels), GRADIENT + rules.n_outputs, n_levels.max() + 8
    tree = GrowingTree(
        statistics=np.empty((0, 2)),
        sampled=np.empty(n_rows, bool),
        outputs=ONE_OUTPUT,
        features=np.empty(n_features, np.int32),
        rows=np.empty(n_rows, np.uint32),
        nodes=np.empty(n_nodes, GrowingNode.dtype),
        sets=np.empty(_FIRST_SET_WORDS, np.uint32),
        counts=np.zeros(N_COUNTS, np.int64),
        cancelled=cancelled,
    )
    scratch = Scratch(
        threads=threads,
        order=order,
        cursors=np.zeros(1, Cursors.dtype),
        queue=np.empty(n_nodes, np.int32),
        free_slots=np.empty(n_slots + 1, np.int32),  # a subtree brings its root's
        jobs=np.zeros(JOBS_SIZE, np.int64),
        chosen=np.empty(n_features, np.int32),
        weighted_gains=np.empty(n_features),
        candidates=np.zeros(n_features, Candidate.dtype),
        offered=np.empty(n_features, np.int32),
        n_offered=np.zeros(1, np.int64),
        levels=np.empty(n_levels.sum(), np.uint32),
        means=np.empty(rules.n_outputs),
        spare_rows=np.empty(n_rows, np.uint32),
        n_left=np.empty(MAX_PARTS, np.int64),
        keys=np.empty((threads, 0), np.int64),
        sums=np.empty((threads, n_sums, 0)),
        gains=np.empty((threads, 0)),
        level_sums=np.empty((threads, n_sums, widest)),
        level_order=np.empty((threads, 2 * (widest + SPARE_WORDS)), np.int64),
    )
    nodes, origins = np.zeros(n_nodes, NODE), np.empty(n_nodes, np.int32)
    finished = FinishedTree(nodes, np.empty_like(tree.sets), origins, scratch.spare_rows)
    return GrowerState(rules, np.zeros(1, TreeParameters.dtype), tree, finished, scratch)
