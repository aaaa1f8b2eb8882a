"""The Python side of the grower: it owns the arrays in which one tree after another grows."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from gbbench.criteria.base import PLUG_IN, SQUARES, Criterion
from gbbench.engine.growing import state as codes
from gbbench.engine.growing.constraints import Constraints
from gbbench.engine.growing.growth import grow, uncompiled_grow
from gbbench.engine.growing.parallel import BOARD_SIZE, Helpers
from gbbench.engine.growing.plug_in_gain import PlugInGain
from gbbench.engine.growing.rules import rules_for
from gbbench.engine.growing.sampling import mix, sample_features
from gbbench.engine.growing.state import BRANCH, GRADIENT, GrowerState
from gbbench.engine.growing.table import Table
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
_ALL_ROWS, _ONE_OUTPUT = np.zeros(0, bool), np.zeros(0, np.uint16)
_NO_WORDS, _NO_VALUES = np.zeros(0, np.uint32), np.zeros((0, 1))


class TreeTarget(NamedTuple):
    """What one tree is grown on."""

    statistics: np.ndarray  # rows x (gradient, weight)
    penalties: tuple[float, float, float]  # λ, and the `light_weight` and `light_gain` of RULES
    scale: Any = None  # sum of |gradient| and sum of weight; without them all sums are float64
    unit_weights: bool = False
    outputs: np.ndarray | None = None  # the output of each row's gradient, if there are several
    sampled: np.ndarray | None = None
    leaves: np.ndarray | None = None  # where each row's leaf goes; by default, into scratch


class TreeGrower:
    def __init__(
        self,
        table: Table,
        settings: Settings,
        constraints: Constraints,
        criterion: Criterion,
        copies: np.ndarray,
        cancelled: np.ndarray,
        n_outputs: int,
        threads: int,
        classic: bool,
    ) -> None:
        n_rows, n_features = table.routing.shape
        if n_rows > MAX_ROWS:
            raise InputError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        self._source, self._settings, self._criterion = table, settings, criterion
        shares = table.compiled and not JIT_IS_OFF and criterion.code != PLUG_IN
        self._threads = threads if shares and table.cost >= _LEAST_WORK_TO_SHARE else 1
        self._rules = rules = rules_for(settings, constraints, n_rows, criterion)
        rules["n_outputs"], rules["threads"], rules["classic"] = n_outputs, self._threads, classic
        self._scorer = PlugInGain(criterion) if criterion.code == PLUG_IN else None
        n_leaves = int(rules["max_leaves"][0])
        # Depth first, only the larger children of the nodes on one path wait with a histogram.
        path = min(n_rows.bit_length(), int(rules["max_depth"][0]))
        waiting = path if rules["order"] == codes.DEPTH_FIRST else n_leaves
        scratch_bytes = self._threads * (table.scratch_bytes + constraints.features.nbytes)
        self._subtrees = self._threads > 1 and scratch_bytes <= _MOST_BYTES_FOR_SUBTREES
        self._subtrees &= bool(rules["order"] == codes.DEPTH_FIRST)
        if self._subtrees:
            rules["order"], waiting = codes.LARGEST_FIRST, max(waiting, 4 * self._threads)
        self._slots = min(waiting, n_leaves) + 3
        self._table: Any = None
        self._mode: Any = None
        self._own: list[tuple[Any, GrowerState]] = []  # each thread's (splitter, work)
        spare_rows = np.empty(n_rows, np.uint32)
        self._work = GrowerState(
            rules=rules,
            features=constraints.features.copy(),
            merits=np.zeros(n_features),
            branches=np.empty(2 * n_leaves, BRANCH),
            nodes=np.zeros(2 * n_leaves, NODE),
            categories=np.empty(4096, np.uint32),
            sets=np.empty(4096, np.uint32),
            counts=np.zeros(2, np.int64),
            statistics=np.empty((0, 2)),
            outputs=_ONE_OUTPUT,
            copies=copies,
            rows=np.empty(n_rows, np.uint32),
            spare_rows=spare_rows,
            leaves=spare_rows,
            in_tree=np.empty(n_features, np.int32),
            chosen=np.empty(n_features, np.int32),
            interactions=constraints.interactions,
            queue=np.empty(2 * n_leaves, np.int32),
            free_slots=np.empty(0, np.int32),
            board=np.zeros(BOARD_SIZE, np.int64),
            cancelled=cancelled,
            sums=np.empty((self._threads, GRADIENT + n_outputs + 1, 0)),
            keys=np.empty((self._threads, 0), np.int64),
            levels=np.empty(constraints.features["n_levels"].sum(), np.uint32),
        )
        self._helpers = Helpers(self._threads, self._work.board)
        self._sample_features(0)
        self._node_bytes = self._work.nodes.view(np.uint8).data

    def _use(self, table: Table) -> GrowerState:
        self._table, work = table, self._work
        self._state, n_slots = table.state(self._rules[0], self._slots)
        # Ordering a category's levels takes three times their room.
        groups = max(table.most_groups, 3 * int(work.features["n_levels"].max())) // 8 * 8 + 24
        room_to_sort = 2 * SPARE_WORDS
        self._rules["n_slots"] = n_slots
        work = self._change(
            free_slots=np.empty(n_slots + 1, np.int32),  # a subtree brings its root's
            sums=np.empty((*work.sums.shape[:2], groups)),
            keys=np.empty((self._threads, groups + room_to_sort), np.int64),
        )
        if self._scorer:
            self._scorer.sums, self._rules["callback"] = work.sums, self._scorer.address
        view, about = (self._state, work), (0, 0.0, 0.0, 0.0, 0.0, 0.0)
        self._grow = (
            resolved(grow, view, view, _ALL_ROWS, about, 0) if table.compiled else uncompiled_grow
        )
        return work

    def _change(self, **arrays: np.ndarray) -> GrowerState:
        self._helpers.dismiss()  # they hold the old ones
        self._work, self._own = self._work._replace(**arrays), []
        return self._work

    def grow(self, target: TreeTarget, key: int) -> tuple[Tree, np.ndarray]:
        """A tree's splits, with no values yet, and every training row's leaf."""
        statistics, penalties, scale, unit_weights, outputs, sampled, leaves = target
        work, table = self._work, self._source
        outputs = _ONE_OUTPUT if outputs is None else outputs
        leaves = work.spare_rows if leaves is None else leaves
        if work.statistics is not statistics or work.leaves is not leaves:
            work = self._change(statistics=statistics, outputs=outputs, leaves=leaves)
        if (mode := (scale is None, unit_weights)) != self._mode:
            self._set_mode(mode)
        if self._settings.colsample_bytree < 1:
            self._sample_features(key)
        if (table := table.for_tree(statistics)) is not self._table:
            work = self._use(table)
        rows = _ALL_ROWS if sampled is None else sampled
        about = key, *((0.0, statistics[:, 1].sum()) if scale is None else scale), *penalties
        n_nodes, n_words, labelled = self._run(work, rows, about)
        while n_nodes == 0:  # its sets of levels did not fit
            sets, categories = np.empty((2, 2 * n_words), np.uint32)
            work = self._change(sets=sets, categories=categories)
            n_nodes, n_words, labelled = self._run(work, rows, about)
        # Copying the records as bytes is several times quicker than field by field.
        nodes = np.frombuffer(bytearray(self._node_bytes[: n_nodes * NODE.itemsize]), NODE)
        tree = Tree(nodes, work.categories[:n_words].copy() if n_words else _NO_WORDS, _NO_VALUES)
        if not labelled:
            find_leaves(tree, table.routing, self._threads, leaves)
        return tree, leaves

    def _set_mode(self, mode: tuple[bool, bool]) -> None:
        (unscaled, unit_weights), settings, rules = mode, self._settings, self._rules
        rules["direct"] = unscaled or self._criterion.code != SQUARES
        # Where weights count the rows, a floor on weight saves counting them.
        fewest = settings.min_samples_leaf
        rules["min_weight"] = max(settings.min_child_weight, fewest if unit_weights else 0)
        rules["min_rows"] = 1 if unit_weights else fewest
        self._mode, self._table = mode, None

    def _sample_features(self, key: int) -> None:
        work, share = self._work, self._settings.colsample_bytree
        n = sample_features(work.rules, work.features, share, int(mix(key, -2)), work.in_tree)
        work.rules["n_features"] = n
        work.in_tree[:n].sort()

    def _run(
        self, work: GrowerState, rows: np.ndarray, about: tuple[Any, ...]
    ) -> tuple[int, int, bool]:
        shared = self._state, work
        if self._threads == 1:
            sizes = self._grow(shared, shared, rows, about, 0)
        else:
            own = self._own = self._own or [
                (self._state.for_worker(worker), work.for_worker(worker))
                if self._subtrees
                else shared
                for worker in range(self._threads)
            ]
            self._helpers.call(lambda worker: self._grow(shared, own[worker], rows, about, worker))
            sizes = self._grow(shared, own[0], rows, about, 0)
            if len(work.rows) > ROWS_TO_SHARE:  # the cores are needed for the gradients
                self._helpers.dismiss()
        if self._scorer and self._scorer.failure:
            raise self._scorer.failure
        if work.cancelled[0]:
            raise CancelledError
        return sizes


class TreeGrowers:
    """Lends each thread that grows a tree a grower that no other is using."""

    def __init__(self, make: Callable[[], TreeGrower]) -> None:
        self._make = make
        self._idle: list[TreeGrower] = []

    def grow(self, target: TreeTarget, key: int) -> tuple[Tree, np.ndarray]:
        try:
            grower = self._idle.pop()
        except IndexError:
            grower = self._make()
        grown = grower.grow(target, key)
        self._idle.append(grower)
        return grown
