"""The Python side of the grower: it owns the arrays in which one tree after another grows."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import NamedTuple

import numpy as np

from gbbench.criteria.base import PLUG_IN, Criterion
from gbbench.engine.growing.allocation import ONE_OUTPUT, empty_state
from gbbench.engine.growing.bound_grower import BoundGrower
from gbbench.engine.growing.constraints import Constraints
from gbbench.engine.growing.growth import grow, uncompiled_grow
from gbbench.engine.growing.parallel import Helpers
from gbbench.engine.growing.plug_in_gain import CompiledGain, PythonGain
from gbbench.engine.growing.rules import most_leaves, rules_for
from gbbench.engine.growing.split_finder import TrainingTable
from gbbench.engine.growing.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    BY_LAYER,
    DEPTH_FIRST,
    GRADIENT,
    HAS_LEAVES,
    LARGEST_FIRST,
    N_FINISHED,
    N_FINISHED_WORDS,
    N_SET_WORDS,
    Candidate,
    GrowingTree,
)
from gbbench.engine.growing.symmetric import grow_symmetric
from gbbench.errors import InputError
from gbbench.jit import address_for, resolved
from gbbench.jit.references import addresses, pinned
from gbbench.settings import Settings
from gbbench.trees.predict import find_leaves
from gbbench.trees.tree import Tree, copied

MAX_ROWS = 2**30 - 1
# In steps of a histogram. Below this, waking a helper costs more than it saves.
_LEAST_WORK_TO_SHARE = 30_000
_MOST_BYTES_FOR_SUBTREES = 64 << 20  # a wider table has enough to share in every node
_NO_WORDS, _NO_VALUES = np.zeros(0, np.uint32), np.zeros((0, 1))


class TreeTarget(NamedTuple):
    """What one tree is grown on."""

    # Rows x (gradient, weight). For several outputs that is repeated, in planes that have the same
    # weights; the first orders the levels of categories. Or one plane comes with `outputs`.
    statistics: np.ndarray
    penalties: tuple[float, float, float]  # λ, `light_weight` and `light_gain`: see TreeParameters
    # The sum of |gradient|, in the plane where it is largest, and that of weight.
    # Without them all sums are float64.
    scale: tuple[float, float] | np.ndarray | None = None
    output: int = 0  # the model's first output that the tree is for
    outputs: np.ndarray | None = None  # the output of each row's gradient
    sampled: np.ndarray | None = None
    leaves: np.ndarray | None = None  # where each row's leaf goes; by default, into scratch


class _Call(NamedTuple):
    """`grow` with its arguments bound, for trees on the same arrays."""

    statistics: np.ndarray
    leaves: np.ndarray
    workers: list[Callable[[int], None]]


class TreeGrower:
    def __init__(
        self,
        table: TrainingTable,
        settings: Settings,
        constraints: Constraints,
        criterion: Criterion,
        gain: CompiledGain | None,
        copies: np.ndarray,
        cancelled: np.ndarray,
        n_outputs: int,
        threads: int,
        cart: bool,
    ) -> None:
        n_rows, n_features = table.routing.shape
        if n_rows > MAX_ROWS:
            raise InputError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        self._source = table
        rules = rules_for(
            settings, constraints, criterion, copies, n_rows, n_outputs, cart, table.at_random
        )
        self._plug_in = PythonGain(criterion) if criterion.code == PLUG_IN and not gain else None
        if gain:
            rules = rules._replace(callback=gain.address, constants=gain.constants)
        elif self._plug_in:
            rules = rules._replace(callback=self._plug_in.address)
        shares = table.compiled and not self._plug_in and table.cost >= _LEAST_WORK_TO_SHARE
        threads, n_leaves = int(threads) if shares else 1, rules.max_leaves
        # With no limit on leaves the order changes nothing. Depth first, only the larger children
        # of the nodes on one path wait with a histogram.
        order, waiting = DEPTH_FIRST, min(n_rows.bit_length(), rules.max_depth)
        own_bytes = table.scratch_bytes + n_features * Candidate.dtype.itemsize
        if settings.grow_policy == "symmetric":
            if not table.has_histograms:
                raise InputError(
                    "A symmetric tree adds up its nodes' gains bin by bin, so it needs a splitter "
                    "that makes bins, such as hist."
                )
            order, waiting = BY_LAYER, n_leaves // 2
        elif n_leaves < most_leaves(n_rows, rules.max_depth):
            order = BEST_FIRST if settings.grow_policy == "lossguide" else BREADTH_FIRST
            waiting = n_leaves
        elif threads > 1 and threads * own_bytes <= _MOST_BYTES_FOR_SUBTREES:
            order, waiting = LARGEST_FIRST, max(waiting, 4 * threads)
        self._most_slots = min(waiting, n_leaves) + 3

        self._state = state = empty_state(
            rules, n_rows, threads, order, self._most_slots, cancelled
        )
        state.parameters[0].reg_lambda = float(settings.reg_lambda)
        # Partitioning is over before leaves are written, so one buffer can serve both.
        self.spare_rows, self.most_nodes = (
            np.asarray(state.scratch.spare_rows),
            len(state.tree.nodes),
        )
        self._parameters, self._sampled, self._counts, self._nodes = map(
            np.asarray,
            (state.parameters, state.tree.sampled, state.tree.counts, state.finished.nodes),
        )
        self._table: TrainingTable | None = None  # that the finder was made for
        self._mode: tuple[bool, int] | None = None
        self._calls: dict[int, _Call] = {}  # by output
        self._helpers = Helpers(threads, state.scratch.jobs)
        self._kernel: Callable[..., None] = grow_symmetric if order == BY_LAYER else grow

    def grow(self, target: TreeTarget, seed: int) -> tuple[Tree, np.ndarray]:
        """A tree's splits, with no values yet, and every training row's leaf."""
        statistics, penalties, scale, output, _, sampled, leaves = target
        leaves = self.spare_rows if leaves is None else leaves
        table = self._source.for_tree(statistics)
        if table is not self._table or (scale is None, len(statistics)) != self._mode:
            self._use(table, scale is None, len(statistics))
        if sampled is not None:
            self._sampled[:] = sampled
        sums = (0.0, statistics[: len(leaves), 1].sum()) if scale is None else scale
        self._parameters[0] = seed, sampled is not None, *sums, *penalties
        while True:
            call = self._calls.get(output)
            if call is None or call.statistics is not statistics or call.leaves is not leaves:
                call = self._calls[output] = self._call_for(target, leaves)
            self._run(call)
            counts = self._counts.tolist()
            if counts[N_FINISHED]:
                break
            self.make_room()
        nodes, n_words = copied(self._nodes[: counts[N_FINISHED]]), counts[N_FINISHED_WORDS]
        words = np.array(self._state.finished.categories[:n_words]) if n_words else _NO_WORDS
        tree = Tree(nodes, words, _NO_VALUES, output)
        if not counts[HAS_LEAVES]:
            find_leaves(tree, table.routing, self._state.scratch.threads, leaves)
        if self._source.columns is not None:
            nodes["feature"] = self._source.columns[nodes["feature"]]
        return tree, leaves

    def bound(
        self, pairs: np.ndarray, leaves: np.ndarray, sampled: np.ndarray
    ) -> list[BoundGrower]:
        """For each of its threads, to grow any output's tree on these, in fixed point."""
        if self._table is None:
            self._use(self._source, False, len(sampled))
        state = self._state
        self._bound = [
            self._arguments(state.tree._replace(statistics=own, sampled=sampled), room)
            for own, room in zip(pairs, leaves, strict=True)
        ]
        function, finished = address_for(self._kernel, *self._bound[0][0], 0), state.finished
        shared = self._parameters, self._counts, finished.nodes, finished.categories
        return [
            BoundGrower(function, addresses(own), worker, *shared, state.scratch.jobs)
            for worker, own in enumerate(zip(*self._bound, strict=True))
        ]

    def make_room(self) -> None:
        """After a tree whose sets of levels did not fit. It must be grown again."""
        state, n_words = self._state, max(self._counts[N_SET_WORDS], len(self._state.tree.sets))
        sets, categories = np.empty((2, 2 * n_words), np.uint32)
        finished = state.finished._replace(categories=categories)
        self._state = state._replace(tree=state.tree._replace(sets=sets), finished=finished)
        self._calls.clear()

    def _use(self, table: TrainingTable, unscaled: bool, n_pairs: int) -> None:
        rules, scratch, groups = (
            self._state.rules,
            self._state.scratch,
            max(table.most_groups, 512) // 8 * 8 + 24,
        )
        rules = rules._replace(float_sums=unscaled, n_planes=n_pairs // len(self.spare_rows))
        scratch = scratch._replace(
            keys=np.empty((scratch.threads, groups), np.int64),
            sums=np.empty((scratch.threads, GRADIENT + rules.n_outputs, groups)),
            gains=np.empty((scratch.threads, groups)),
        )
        self._state = self._state._replace(rules=rules, scratch=scratch)
        self._table, self._mode, self._calls = table, (unscaled, n_pairs), {}
        if self._plug_in:
            self._plug_in.scratch = scratch
        self._pin = pinned if table.compiled else lambda fields: fields
        finder = table.finder(self._state, self._most_slots)
        self._finder = self._pin(finder)
        self._own = [
            (self._pin(finder.for_worker(worker)), scratch.for_worker(worker))
            for worker in range(scratch.threads if scratch.order == LARGEST_FIRST else 0)
        ]

    def _arguments(self, tree: GrowingTree, leaves: np.ndarray) -> list[tuple[object, ...]]:
        """Each worker's finders and states."""
        finished = self._state.finished._replace(leaf_of_row=leaves)
        state = self._state._replace(tree=tree, finished=finished)
        shared = self._finder, self._pin(state)
        own = [(finder, self._pin(state._replace(scratch=room))) for finder, room in self._own]
        return [(*shared, *each) for each in own or [shared] * state.scratch.threads]

    def _call_for(self, target: TreeTarget, leaves: np.ndarray) -> _Call:
        self._helpers.dismiss()  # they hold the last one's arguments
        outputs = ONE_OUTPUT if target.outputs is None else target.outputs
        tree = self._state.tree._replace(statistics=target.statistics, outputs=outputs)
        arguments = self._arguments(tree, leaves)
        run: Callable[..., None] = uncompiled_grow
        if self._source.compiled:
            run = resolved(self._kernel, *arguments[0], 0)
        return _Call(target.statistics, leaves, [partial(run, *each) for each in arguments])

    def _run(self, call: _Call) -> None:
        self._helpers.run(lambda worker: call.workers[worker](worker), len(call.leaves))
        if self._plug_in and self._plug_in.failure:
            raise self._plug_in.failure
        if self._state.tree.cancelled[0]:
            raise CancelledError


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
