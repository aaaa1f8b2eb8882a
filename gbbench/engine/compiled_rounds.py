"""Rounds in which nothing needs Python, which would take as long as a small table's trees.

They give the model that `GradientTrees` would, but for the rounding of sums.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import NamedTuple

import numpy as np

from gbbench.criteria.base import PLUG_IN
from gbbench.derivatives.compiled import address_of
from gbbench.engine.growing.parallel import JOBS_SIZE, Helpers
from gbbench.engine.objective.base import Objective, Totals
from gbbench.engine.objective.leaf_rules import LeafRules
from gbbench.engine.round_kernel import (
    DECLINED,
    DONE,
    OUT_OF_ROOM,
    STEPS_IN_DOUBT,
    Current,
    Place,
    Rounds,
    Router,
    Scratch,
    Worker,
    route,
    run_rounds,
)
from gbbench.engine.tree_setup import TreeSetup
from gbbench.jit import address_for, resolved
from gbbench.jit.references import addresses, pinned
from gbbench.losses.base import read_only
from gbbench.trees import routing
from gbbench.trees.blocks import Columns
from gbbench.trees.tree import NODE, Tree, copied

_MOST_ROUNDS, _WORK_A_CALL = 128, 30_000_000  # in steps of a histogram; Ctrl-C waits for a call
_LEAST_WORK_FOR_THREADS = 20_000
_CELLS_A_CHUNK, _FEWEST_ROWS_A_CHUNK = 2048, 256
_FEWEST, _MOST_AT_FIRST = 8192, 1 << 20  # nodes, or words of sets, that there is room for


class Grown(NamedTuple):
    rounds: list[list[Tree]]
    # The next round's trees and their rows' leaves, if its steps are left to `take_steps`.
    unfinished: list[tuple[Tree, np.ndarray]] | None = None


def can_compile(setup: TreeSetup, objective: Objective) -> bool:
    criterion, table = setup.criterion, setup.table
    is_plain = criterion.code != PLUG_IN or setup.gain is not None
    is_plain &= not (criterion.for_classes or criterion.defines("leaf_value"))
    return (
        objective.is_plain_newton
        and is_plain
        and table.compiled
        and table.is_fixed
        and not setup.constraints.monotone
        and setup.suits_fixed_point(objective.rows.weight)
    )


class CompiledRounds:
    def __init__(
        self,
        setup: TreeSetup,
        objective: Objective,
        rules: LeafRules,
        raw: np.ndarray,
        groups: np.ndarray,
    ) -> None:
        self.objective, self.raw, self._setup = objective, raw, setup
        (n_outputs, n_rows), rows = raw.shape, objective.rows
        work = setup.table.cost * n_outputs
        self._most_rounds = min(_MOST_ROUNDS, 1 + _WORK_A_CALL // max(work, 1))
        if n_outputs == 1:
            self._growers = [setup.grower(1, setup.threads, False)]
        else:
            threads = min(setup.threads, n_outputs) if work > _LEAST_WORK_FOR_THREADS else 1
            self._growers = [setup.grower(1, 1, False) for _ in range(threads)]
        whole_vectors = _CELLS_A_CHUNK >> (n_outputs - 1).bit_length()
        chunk, first = min(n_rows, max(whole_vectors, _FEWEST_ROWS_A_CHUNK)), self._growers[0]
        self._rounds = Rounds(
            derivatives=address_of(objective.loss.gradient_hessian),
            route=0,
            rules=rules,
            reg_alpha=float(setup.settings.reg_alpha),
            curvature_growth=float(objective.loss.curvature_growth),
            overlap=float(objective.overlap),
            longest_step=objective.longest_step,
            y=read_only(np.asarray(rows.y, float)),
            weight=rules.weight if len(rules.weight) else np.ones(chunk),
            groups=groups,
            raw=raw,
            rows_a_chunk=chunk,
            current=np.zeros(1, Current.dtype),
            pairs=objective.pairs,
            totals=np.empty((-(-n_rows // chunk), n_outputs, len(Totals._fields))),
            sampled=np.empty(n_rows, bool),
            leaves=first.spare_rows[None] if n_outputs == 1 else np.empty(raw.shape, np.uint32),
            sums=np.empty((n_outputs, n_rows + 2 * first.most_nodes)),
            places=np.empty((self._most_rounds, n_outputs), Place.dtype),
            used=np.zeros(2, np.int64),
            nodes=np.empty(0, NODE),
            values=np.empty(0),
            categories=np.empty(0, np.uint32),
        )
        self._is_usable = True
        self._bind(min(max(4 * n_outputs * first.most_nodes, _FEWEST), _MOST_AT_FIRST), _FEWEST)

    def run(self, seeds: Callable[[int], tuple[int, int]], indices: range, rate: float) -> Grown:
        """The first few of these rounds, which may be none. `seeds` gives a round's two."""
        if not self._is_usable:
            return Grown([])
        keys = np.array([*map(seeds, indices[: self._most_rounds])])
        given = keys, float(self._setup.settings.subsample), float(rate)
        while True:
            n, end = self._call(*given)
            if end != OUT_OF_ROOM or n > 1:
                break
            self._helpers.dismiss()
            for grower in self._growers:
                grower.make_room()
            self._bind(*np.maximum(4 * self._rounds.used, _FEWEST))
        self._is_usable = end != DECLINED
        if end != STEPS_IN_DOUBT:
            return Grown(self._trees(n - (end != DONE)))
        *made, last = self._trees(n)
        return Grown(made, list(zip(last, self._rounds.leaves, strict=True)))

    def _call(self, seeds: np.ndarray, share: float, rate: float) -> tuple[int, int]:
        def work(number: int) -> tuple[int, int]:  # through `self`, a helper keeps all alive
            return self._workers[number](seeds, share, rate * self.objective.damping, number)

        result = self._helpers.run(work, self.raw.size)
        if self._setup.cancelled[0]:
            raise CancelledError
        return result

    def _trees(self, n_rounds: int) -> list[list[Tree]]:
        rounds, columns = self._rounds, self._setup.table.columns
        n_nodes, n_words = rounds.used.tolist()
        nodes = copied(np.asarray(rounds.nodes[:n_nodes]))
        words, values = np.array(rounds.categories[:n_words]), rounds.values[:n_nodes, None].copy()
        if columns is not None:
            nodes["feature"] = columns.take(nodes["feature"], mode="clip")
        return [
            [
                Tree(nodes[at : at + n], words[word : word + size], values[at : at + n], output)
                for output, (at, n, word, size, _, _) in enumerate(places)
            ]
            for places in np.asarray(rounds.places)[:n_rounds].tolist()
        ]

    def _bind(self, n_nodes: int, n_words: int) -> None:
        """Make room for so many nodes and words, and hand each thread its arguments."""
        table, settings = self._setup.table, self._setup.settings
        rounds = self._rounds._replace(
            nodes=np.empty(n_nodes, NODE),
            values=np.empty(n_nodes),
            categories=np.empty(n_words, np.uint32),
        )
        targets = self.objective.pairs, rounds.leaves, rounds.sampled
        growers = [bound for grower in self._growers for bound in grower.bound(*targets)]
        routers: Sequence[object] = [0] * len(growers)
        leaves_rows_out = settings.subsample < 1 or settings.prune == "post"
        if isinstance(table.routing, Columns) and (leaves_rows_out or not table.has_histograms):
            arrays = table.routing.array, rounds.nodes, rounds.categories, rounds.leaves
            routers = [pinned(Router(*arrays, *routing.scratch())) for _ in growers]
            rounds = rounds._replace(route=address_for(route, routers[0], 0, 0, 0, 0, 0))
        jobs, n_outputs = np.zeros(JOBS_SIZE, np.int64), len(self.raw)
        constants = np.ones(n_outputs), np.zeros(n_outputs), np.zeros(n_outputs, bool)
        shared, self._workers = pinned(rounds), []
        for grower, router in zip(growers, addresses(routers), strict=True):
            gradient, hessian = np.empty((2, n_outputs, rounds.rows_a_chunk))
            scratch = Scratch(len(growers), jobs, gradient, hessian, *constants)
            worker = pinned(Worker(scratch, grower, router))
            run = resolved(run_rounds, shared, worker, np.zeros((0, 2), np.int64), 0.0, 0.0, 0)
            self._workers.append(partial(run, shared, worker))
        self._rounds, self._routers = rounds, routers
        self._helpers = Helpers(len(growers), jobs)
