"""Whole rounds of Newton boosting in one compiled call, from the routines that any round uses.

Threads take parts of each pass over the rows, and whole trees if there are several outputs. Parts
depend on the table alone, so sums are the same on any number of threads.
"""

import math
from typing import NamedTuple

import numpy as np

from gbbench.engine.growing.bound_grower import BoundGrower
from gbbench.engine.growing.parallel import OWN_WORK, help_with_jobs, run_job
from gbbench.engine.growing.sampling import sample_rows
from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import HAS_LEAVES, N_FINISHED, N_FINISHED_WORDS
from gbbench.engine.objective.base import Totals
from gbbench.engine.objective.leaf_rules import LeafRules
from gbbench.engine.objective.passes import add_steps, n_banks, newton_steps, store, sum_by_leaf
from gbbench.engine.objective.safeguard import proven_safe
from gbbench.jit import addressable, inlined, kernel
from gbbench.jit.arrays import Array, Array2D, Record
from gbbench.jit.intrinsics import atomic_add, atomic_write, call_back, flat
from gbbench.trees.routing import write_leaves
from gbbench.trees.tree import Node

GRADIENTS, TREES, LEAF_SUMS, ADD = range(4)  # jobs
# How a round ends. After any but the first, it has added nothing to the raw scores.
DONE, STEPS_IN_DOUBT, OUT_OF_ROOM, DECLINED = range(4)
N_NODES, N_WORDS = range(2)  # places in `Rounds.used`
_FEWEST_ROWS_TO_SUM, _MOST_PARTS_TO_SUM = 4096, 64


class Place(Record):
    """Where a tree is in `Rounds`."""

    first_node: int
    n_nodes: int  # 0 if it did not fit
    first_word: int
    n_words: int
    has_leaves: int  # the grower has found its rows' leaves
    leaf_lambda: float


class Current(Record):
    """What the threads must know of the round in hand."""

    seed: int
    is_sampled: bool
    rows_a_sum: int  # in one part of LEAF_SUMS
    banks: int  # see passes.py
    cells_a_sum: int


class Rounds(NamedTuple):
    """What all threads share. Arrays of rows are by output."""

    derivatives: int  # the address of the loss's: see derivatives/compiled.py
    route: int  # and that of `route`, or 0
    rules: LeafRules
    reg_alpha: float
    curvature_growth: float
    overlap: float
    longest_step: float
    y: np.ndarray
    weight: np.ndarray  # of all rows, or the ones of a chunk
    groups: np.ndarray
    raw: np.ndarray
    rows_a_chunk: int
    # The round in hand.
    current: Array[Current]  # one
    pairs: np.ndarray
    totals: np.ndarray  # by chunk, and at last of all in the first
    sampled: np.ndarray
    leaves: np.ndarray
    sums: np.ndarray
    # The trees of this call.
    places: Array2D[Place]  # rounds x outputs
    used: np.ndarray
    nodes: Array[Node]
    values: np.ndarray
    categories: Array[int]

    def perform(self, worker: "Worker", task: Task) -> None:
        n_rows, n_outputs = len(self.y), len(self.raw)
        if task.job == GRADIENTS:
            _take_gradients(self, worker, task.part)
        elif task.job == TREES:
            _grow(self, worker, self.places[task.node], task.part)
        else:
            size, parts = self.current[0].rows_a_sum, task.parts // n_outputs
            k, part = task.part // parts, task.part % parts
            start, stop = part * size, min(n_rows, (part + 1) * size)
            place = self.places[task.node, k]
            if task.job == LEAF_SUMS:
                _sum_leaves(self, worker, place, k, part, start, stop)
            else:
                raw, steps = self.raw[k][start:stop], self.values[place.first_node :]
                add_steps(raw, self.leaves[k][start:stop], steps, raw)


class Scratch(NamedTuple):
    threads: int
    jobs: Array[int]  # see growing/parallel.py
    gradient: np.ndarray  # of one chunk
    hessian: np.ndarray
    ones: np.ndarray  # by output
    zeros: np.ndarray
    never: np.ndarray


class Worker(NamedTuple):
    """What one thread has to itself."""

    scratch: Scratch
    grower: BoundGrower
    router: int  # the address of its `Router`


class Router(NamedTuple):
    columns: Array2D[float]
    nodes: Array[Node]
    categories: Array[int]
    leaves: np.ndarray
    near: Array[int]
    words: Array[int]


@addressable
def route(router: Router, output: int, node: int, word: int, start: int, stop: int) -> None:
    """Find the leaves of rows that a tree was not grown on. Only such fits compile this."""
    tree, leaves = (router.nodes[node:], router.categories[word:]), router.leaves[output]
    write_leaves(router.columns, start, *tree, leaves[start:stop], router.near, router.words)


@kernel
def run_rounds(
    rounds: Rounds, worker: Worker, seeds: Array2D[int], share: float, rate: float, number: int
) -> tuple[int, int]:
    """A round for each pair of seeds, while there is room. Returns how many began, and the last's
    end. Workers other than number 0 only help, until they are dismissed."""
    if number:
        while help_with_jobs(rounds, worker, number):
            worker.grower.run(0)
        return 0, DONE
    used, current = rounds.used, rounds.current[0]
    used[N_NODES] = used[N_WORDS] = 0
    for index in range(len(seeds)):
        current.seed, current.is_sampled = seeds[index, 0], share < 1
        if current.is_sampled:
            sample_rows(rounds.sampled, rounds.groups, share, seeds[index, 1])
        end = _round(rounds, worker, index, rate)
        fullest = max(used[N_NODES] / len(rounds.nodes), used[N_WORDS] / len(rounds.categories))
        if end != DONE or fullest * (index + 3) > index + 1:
            return index + 1, end
    return len(seeds), DONE


@inlined
def _round(rounds: Rounds, worker: Worker, index: int, rate: float) -> int:
    (n_outputs, n_rows), totals, current = rounds.raw.shape, rounds.totals, rounds.current[0]
    run_job(rounds, worker, GRADIENTS, index, len(totals))
    total, width = flat(totals, 0), totals[0].size
    for cell in range(width):
        for chunk in range(1, len(totals)):
            total[cell] += total[chunk * width + cell]
        if not math.isfinite(total[cell]):
            return DECLINED

    run_job(rounds, worker, TREES, index, n_outputs)
    places, n_nodes = rounds.places[index], 0
    for place in places:
        if place.n_nodes == 0:
            return OUT_OF_ROOM
        if not (place.has_leaves or rounds.route):
            return DECLINED
        n_nodes = max(n_nodes, place.n_nodes)

    size = min(n_rows, max(_FEWEST_ROWS_TO_SUM, 64 * n_nodes, n_rows // _MOST_PARTS_TO_SUM))
    current.rows_a_sum, current.banks = size, n_banks(size, n_nodes)
    current.cells_a_sum = 2 * n_nodes * current.banks
    parts = (n_rows + size - 1) // size
    run_job(rounds, worker, LEAF_SUMS, index, n_outputs * parts)
    for k in range(n_outputs):
        if not _set_steps(rounds, places[k], k, parts, rate):
            return STEPS_IN_DOUBT
    run_job(rounds, worker, ADD, index, n_outputs * parts)
    return DONE


@inlined
def _take_gradients(rounds: Rounds, worker: Worker, chunk: int) -> None:
    (n_outputs, n_rows), own, start = rounds.raw.shape, worker.scratch, chunk * rounds.rows_a_chunk
    n, results = min(rounds.rows_a_chunk, n_rows - start), (own.gradient, own.hessian)
    given = flat(rounds.y, start), flat(rounds.raw, start), n_rows, n_outputs, n
    rooms = flat(own.gradient, 0), flat(own.hessian, 0), rounds.rows_a_chunk
    call_back(rounds.derivatives, (*given, *rooms))
    terms = rounds.weight[start % len(rounds.weight) :], own.ones, own.zeros, own.never
    store(*results, *terms, start, n, rounds.pairs, rounds.totals[chunk])


@inlined
def _grow(rounds: Rounds, worker: Worker, places: Array[Place], k: int) -> None:
    grower, place, sums = worker.grower, places[k], rounds.totals[0][k]
    totals, parameters = Totals(sums[0], sums[1], sums[2], sums[3]), grower.parameters[0]
    rule = rounds.rules.for_tree(k, totals, False)
    parameters.seed, parameters.is_sampled = (
        rounds.current[0].seed + k,
        rounds.current[0].is_sampled,
    )
    parameters.gradient_sum, parameters.weight_sum = totals.gradient, totals.curvature
    parameters.reg_lambda, parameters.light_weight, parameters.light_gain, place.leaf_lambda = rule
    is_shared = len(places) == 1
    grower.admit_helpers(True)
    atomic_write(worker.scratch.jobs, OWN_WORK, 1 if is_shared else 0)
    grower.run(k)
    atomic_write(worker.scratch.jobs, OWN_WORK, 0)
    grower.admit_helpers(False)
    _keep(rounds, grower, place)


@inlined
def _keep(rounds: Rounds, grower: BoundGrower, place: Place) -> None:
    n_nodes, n_words = grower.counts[N_FINISHED], grower.counts[N_FINISHED_WORDS]
    place.first_node = node = atomic_add(rounds.used, N_NODES, n_nodes)
    place.first_word = word = atomic_add(rounds.used, N_WORDS, n_words)
    fits = node + n_nodes <= len(rounds.nodes) and word + n_words <= len(rounds.categories)
    place.n_nodes, place.n_words, place.has_leaves = (
        n_nodes * fits,
        n_words,
        grower.counts[HAS_LEAVES],
    )
    for at in range(n_nodes * fits):
        rounds.nodes[node + at] = grower.nodes[at]
    for at in range(n_words * fits):
        rounds.categories[word + at] = grower.categories[at]


@inlined
def _sum_leaves(
    rounds: Rounds, worker: Worker, place: Place, k: int, part: int, start: int, stop: int
) -> None:
    if not place.has_leaves:
        call_back(rounds.route, (worker.router, k, place.first_node, place.first_word, start, stop))
    current, pairs, leaves = (
        rounds.current[0],
        rounds.pairs[k][start:],
        rounds.leaves[k][start:stop],
    )
    sums = rounds.sums[k][part * current.cells_a_sum :]
    if current.is_sampled:
        sum_by_leaf(pairs, leaves, rounds.sampled[start:], place.n_nodes, current.banks, sums)
    else:
        sum_by_leaf(pairs, leaves, None, place.n_nodes, current.banks, sums)


@inlined
def _set_steps(rounds: Rounds, place: Place, k: int, parts: int, rate: float) -> bool:
    """False if they need the closer look of `take_steps`."""
    sums, rules, span = flat(rounds.sums[k], 0), rounds.rules, rounds.current[0].cells_a_sum
    for part in range(1, parts):
        for cell in range(2 * place.n_nodes):
            sums[cell] += sums[part * span + cell]
    steps = rounds.values[place.first_node : place.first_node + place.n_nodes]
    longest = min(rate * rules.longest[k], rounds.longest_step)
    largest = newton_steps(
        rounds.sums[k], place.leaf_lambda, rounds.reg_alpha, rate, longest, steps
    )
    is_safe = proven_safe(rounds.curvature_growth, rate * rounds.overlap, largest)
    return is_safe and largest < rate * rules.trusted[k]
