"""The Python side of the grower: it owns the arrays in which one tree after another grows."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from gbbench.criteria.base import PLUG_IN, SQUARES, Criterion
from gbbench.engine.growing.constraints import Constraints
from gbbench.engine.growing.growth import grow, uncompiled_grow
from gbbench.engine.growing.parallel import JOBS_SIZE, MAX_PARTS, Helpers
from gbbench.engine.growing.plug_in_gain import PlugInGain
from gbbench.engine.growing.rules import most_leaves, rules_for
from gbbench.engine.growing.sampling import sample_features
from gbbench.engine.growing.split_finder import SplitFinder, TrainingTable
from gbbench.engine.growing.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    DEPTH_FIRST,
    GRADIENT,
    LARGEST_FIRST,
    Candidate,
    Cursors,
    FinishedTree,
    GrowerState,
    GrowingNode,
    GrowingTree,
    Scratch,
    TreeParameters,
)
from gbbench.errors import InputError
from gbbench.jit import JIT_IS_OFF, resolved
from gbbench.settings import Settings
from gbbench.threads import ROWS_TO_SHARE
from gbbench.trees.predict import find_leaves
from gbbench.trees.sorting import SPARE_WORDS
from gbbench.trees.tree import NODE, Tree

MAX_ROWS = 2**30 - 1
# In steps of a histogram. Below this, waking a helper costs more than it saves.
_LEAST_WORK_TO_SHARE = 100_000
_MOST_BYTES_FOR_SUBTREES = 64 << 20  # a wider table has enough to share in every node
_FIRST_SET_WORDS = 4096
_ALL_ROWS, _ONE_OUTPUT = np.zeros(0, bool), np.zeros(0, np.uint16)
_NO_WORDS, _NO_VALUES = np.zeros(0, np.uint32), np.zeros((0, 1))


class TreeTarget(NamedTuple):
    """What one tree is grown on."""

    statistics: np.ndarray  # rows x (gradient, weight)
    penalties: tuple[float, float, float]  # λ, `light_weight` and `light_gain`: see TreeParameters
    # The sum of |gradient| and that of weight. Without them all sums are float64.
    scale: tuple[float, float] | np.ndarray | None = None
    unit_weights: bool = False
    outputs: np.ndarray | None = None  # the output of each row's gradient, if there are several
    sampled: np.ndarray | None = None
    leaves: np.ndarray | None = None  # where each row's leaf goes; by default, into scratch


class TreeGrower:
    def __init__(
        self,
        table: TrainingTable,
        settings: Settings,
        constraints: Constraints,
        criterion: Criterion,
        copies: np.ndarray,
        cancelled: np.ndarray,
        n_outputs: int,
        threads: int,
        cart: bool,
    ) -> None:
        n_rows, n_features = table.routing.shape
        if n_rows > MAX_ROWS:
            raise InputError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        self._source, self._settings = table, settings
        rules = rules_for(settings, constraints, criterion, copies, n_rows, n_outputs, cart)
        self._plug_in = PlugInGain(criterion) if criterion.code == PLUG_IN else None
        if self._plug_in:
            rules = rules._replace(callback=self._plug_in.address)
        shares = table.compiled and not self._plug_in and table.cost >= _LEAST_WORK_TO_SHARE
        threads, n_leaves = int(threads) if shares else 1, rules.max_leaves
        # With no limit on leaves the order changes nothing. Depth first, only the larger children
        # of the nodes on one path wait with a histogram.
        order, waiting = DEPTH_FIRST, min(n_rows.bit_length(), rules.max_depth)
        own_bytes = table.scratch_bytes + n_features * Candidate.dtype.itemsize
        if n_leaves < most_leaves(n_rows, rules.max_depth):
            order = BEST_FIRST if settings.grow_policy == "lossguide" else BREADTH_FIRST
            waiting = n_leaves
        elif threads > 1 and threads * own_bytes <= _MOST_BYTES_FOR_SUBTREES:
            order, waiting = LARGEST_FIRST, max(waiting, 4 * threads)
        self._most_slots = min(waiting, n_leaves) + 3

        self._parameters = np.zeros(1, TreeParameters.dtype)
        self._parameters["reg_lambda"] = settings.reg_lambda
        self._features = np.empty(n_features, np.int32)
        # Partitioning is over before leaves are written, so by default one buffer serves both.
        self._spare_rows = np.empty(n_rows, np.uint32)
        nodes, n_levels = np.zeros(2 * n_leaves, NODE), constraints.features["n_levels"]
        self._node_bytes, n_sums = nodes.view(np.uint8).data, GRADIENT + n_outputs
        tree = GrowingTree(
            statistics=np.empty((0, 2)),
            outputs=_ONE_OUTPUT,
            features=self._features,
            rows=np.empty(n_rows, np.uint32),
            nodes=np.empty(2 * n_leaves, GrowingNode.dtype),
            sets=np.empty(_FIRST_SET_WORDS, np.uint32),
            counts=np.zeros(3, np.int64),
            cancelled=cancelled,
        )
        scratch = Scratch(
            threads=threads,
            order=order,
            cursors=np.zeros(1, Cursors.dtype),
            queue=np.empty(2 * n_leaves, np.int32),
            free_slots=np.empty(self._most_slots + 1, np.int32),  # a subtree brings its root's
            jobs=np.zeros(JOBS_SIZE, np.int64),
            chosen=np.empty(n_features, np.int32),
            weighted_gains=np.empty(n_features),
            candidates=np.zeros(n_features, Candidate.dtype),
            net_gains=np.zeros(n_features),
            levels=np.empty(n_levels.sum(), np.uint32),
            means=np.empty(n_outputs),
            spare_rows=self._spare_rows,
            n_left=np.empty(MAX_PARTS, np.int64),
            keys=np.empty((threads, 0), np.int64),
            sums=np.empty((threads, n_sums, 0)),
            gains=np.empty((threads, 0)),
            level_sums=np.empty((threads, n_sums, n_levels.max() + 8)),
            level_order=np.empty((threads, 2 * (n_levels.max() + 8 + SPARE_WORDS)), np.int64),
        )
        origins = np.empty(2 * n_leaves, np.int32)
        finished = FinishedTree(nodes, np.empty_like(tree.sets), origins, self._spare_rows)
        self._state = GrowerState(rules, self._parameters, tree, finished, scratch)
        self._table: TrainingTable | None = None  # that the finder was made for
        self._mode: tuple[bool, bool] | None = None
        self._own: list[tuple[SplitFinder, Scratch]] = []  # by worker
        self._helpers = Helpers(threads, scratch.jobs)
        self._sample_features(0)

    def grow(self, target: TreeTarget, seed: int) -> tuple[Tree, np.ndarray]:
        """A tree's splits, with no values yet, and every training row's leaf."""
        statistics, penalties, scale, unit_weights, outputs, sampled, leaves = target
        leaves, state = self._spare_rows if leaves is None else leaves, self._state
        if state.tree.statistics is not statistics or state.finished.leaf_of_row is not leaves:
            outputs = _ONE_OUTPUT if outputs is None else outputs
            growing = state.tree._replace(statistics=statistics, outputs=outputs)
            finished = state.finished._replace(leaf_of_row=leaves)
            self._change(state._replace(tree=growing, finished=finished))
        if (mode := (scale is None, unit_weights)) != self._mode:
            self._set_mode(*mode)
        if self._settings.colsample_bytree < 1:
            self._sample_features(seed)
        if (table := self._source.for_tree(statistics)) is not self._table:
            self._use(table)
        sums = (0.0, statistics[:, 1].sum()) if scale is None else scale
        self._parameters[0] = seed, self._n_features, *sums, *penalties
        rows = _ALL_ROWS if sampled is None else sampled
        n_nodes, n_words, assigned = self._run(rows)
        while n_nodes == 0:  # its sets of levels did not fit
            state, (sets, categories) = self._state, np.empty((2, 2 * n_words), np.uint32)
            finished = state.finished._replace(categories=categories)
            self._change(state._replace(tree=state.tree._replace(sets=sets), finished=finished))
            n_nodes, n_words, assigned = self._run(rows)
        # Copying the records as bytes is several times quicker than field by field.
        nodes = np.frombuffer(bytearray(self._node_bytes[: n_nodes * NODE.itemsize]), NODE)
        words = np.array(self._state.finished.categories[:n_words]) if n_words else _NO_WORDS
        tree = Tree(nodes, words, _NO_VALUES)
        if not assigned:
            find_leaves(tree, table.routing, state.scratch.threads, leaves)
        return tree, leaves

    def _change(self, state: GrowerState) -> None:
        self._helpers.dismiss()  # they hold the old one
        self._state, self._own = state, []

    def _set_mode(self, unscaled: bool, unit_weights: bool) -> None:
        rules, fewest = self._state.rules, int(self._settings.min_samples_leaf)
        rules = rules._replace(
            float_sums=unscaled or rules.criterion != SQUARES,
            # Where weights count the rows, a floor on weight saves counting them.
            min_weight=max(float(self._settings.min_child_weight), float(fewest * unit_weights)),
            min_rows=1 if unit_weights else fewest,
        )
        self._change(self._state._replace(rules=rules))
        self._mode, self._table = (unscaled, unit_weights), None

    def _sample_features(self, seed: int) -> None:
        rules, share = self._state.rules, self._settings.colsample_bytree
        n = sample_features(rules.features, rules.weighted_features, share, seed, self._features)
        self._features[:n].sort()
        self._n_features = n

    def _use(self, table: TrainingTable) -> None:
        threads, groups = self._state.scratch.threads, table.most_groups // 8 * 8 + 24
        scratch = self._state.scratch._replace(
            keys=np.empty((threads, groups), np.int64),
            sums=np.empty((threads, GRADIENT + self._state.rules.n_outputs, groups)),
            gains=np.empty((threads, groups)),
        )
        self._change(state := self._state._replace(scratch=scratch))
        self._table, self._finder = table, table.finder(state, self._most_slots)
        if self._plug_in:
            self._plug_in.scratch = scratch
        example = self._finder, state, self._finder, scratch, _ALL_ROWS, 0
        self._grow = resolved(grow, *example) if table.compiled else uncompiled_grow

    def _run(self, rows: np.ndarray) -> tuple[int, int, bool]:
        finder, state, scratch = self._finder, self._state, self._state.scratch
        if scratch.threads == 1:
            sizes = self._grow(finder, state, finder, scratch, rows, 0)
        else:
            own = self._own = self._own or [
                (finder.for_worker(worker), scratch.for_worker(worker))
                if scratch.order == LARGEST_FIRST
                else (finder, scratch)
                for worker in range(scratch.threads)
            ]
            self._helpers.call(lambda worker: self._grow(finder, state, *own[worker], rows, worker))
            sizes = self._grow(finder, state, *own[0], rows, 0)
            # The gradients need the cores or, with the JIT off, the interpreter.
            if len(state.tree.rows) > ROWS_TO_SHARE or JIT_IS_OFF:
                self._helpers.dismiss()
        if self._plug_in and self._plug_in.failure:
            raise self._plug_in.failure
        if state.tree.cancelled[0]:
            raise CancelledError
        return sizes


class TreeGrowers:
    """Lends each thread that grows a tree a grower that no other is using."""

    def __init__(self, make: Callable[[], TreeGrower]) -> None:
        self._make = make
        self._idle: list[TreeGrower] = []

    def grow(self, target: TreeTarget, seed: int) -> tuple[Tree, np.ndarray]:
        try:
            grower = self._idle.pop()
        except IndexError:
            grower = self._make()
        grown = grower.grow(target, seed)
        self._idle.append(grower)
        return grown
