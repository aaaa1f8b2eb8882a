"""Split finding on entries that are sorted once and then kept in order.

An entry is one int64: a key that orders (feature, value) in its high half, and a row in its low
half. A node's entries are one sorted range, which a stable partition hands on to its children.
A sparse table has no entries for its zeros; their sums are what is left of the node's.
"""

from typing import NamedTuple, Self

import numpy as np

from gbbench.engine.growing import partition
from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.best_split import offer
from gbbench.engine.growing.parallel import WHOLE, part_of, parts_for, run_job
from gbbench.engine.growing.partition import JOIN, ROW_MASK, SEPARATE, key_goes_left, seek
from gbbench.engine.growing.rules import count_of
from gbbench.engine.growing.split_finder import Task
from gbbench.engine.growing.state import (
    COUNT,
    GRADIENT,
    N_FEATURES,
    ROOT,
    WEIGHT,
    GrowerState,
    GrowingNode,
    GrowingTree,
)
from gbbench.jit import inlined, routine
from gbbench.jit.arrays import Array, Pointer, int64
from gbbench.jit.intrinsics import flat, prefetch
from gbbench.trees.bins import midpoint

COPY, BY_FEATURE = JOIN + 1, JOIN + 2
_ROWS_IN_CACHE = 32_768


class PresortedFinder(NamedTuple):
    source: Array[int]  # every entry
    source_starts: Array[int]  # by feature
    key_starts: Array[int]  # by feature: its key for missing values, which its others follow
    values: Array[float]  # by key: the value, or with `binned` the threshold above the bin
    zero_keys: Array[int]  # by feature; none in a dense table
    binned: bool
    sparse: bool
    identity: Array[int]  # 0 and 1: `separate` looks a key up, and here a row's key is its side
    # Scratch.
    sampled: Array[int]  # by row
    entries: Array[int]  # those of the tree's rows and features, node by node
    spare: Array[int]
    goes_left: Array[int]  # by row
    totals: Array[float]  # the sums of the node in hand
    n_slots: int = 4  # it keeps no histograms, and the grower needs no more

    def start_tree(self, state: GrowerState) -> None:
        tree, root, n_features = state.tree, state.tree.nodes[ROOT], state.tree.counts[N_FEATURES]
        sampled = flat(self.sampled, 0)
        for row in range(len(tree.rows)):
            sampled[row] = 0
        for row in tree.rows[: root.stop]:
            sampled[int64(row)] = 1
        root.entry_start = root.entry_stop = 0
        if self.sparse:  # how many entries a feature keeps is known only once it is copied
            for k in range(n_features):
                root.entry_stop = _copy_feature(self, tree, tree.features[k], root.entry_stop)
        else:
            root.entry_stop = root.stop * n_features
            run_job(self, state, COPY, ROOT, parts_for(state, root.entry_stop, n_features))

    def sum_node(self, state: GrowerState, index: int) -> None:
        if self.sparse:
            node, totals = state.tree.nodes[index], flat(self.totals, 0)
            for k in range(len(self.totals)):
                totals[k] = 0.0
            for row in state.tree.rows[node.start : node.stop]:
                _add_row(state, totals, 1, int64(row))

    def find_cuts(self, state: GrowerState, index: int) -> None:
        node, cursors = state.tree.nodes[index], state.scratch.cursors[0]
        n_chosen = cursors.last_chosen - cursors.first_chosen
        n_entries = node.entry_stop - node.entry_start
        steps = 8 * n_entries * n_chosen // state.tree.counts[N_FEATURES]
        run_job(self, state, BY_FEATURE, index, parts_for(state, steps, n_chosen))

    def set_threshold(self, state: GrowerState, index: int) -> None:
        node = state.tree.nodes[index]
        values = flat(self.values, self.key_starts[node.feature])
        if node.next_key == 0:
            node.threshold = np.inf
        elif self.binned:
            node.threshold = values[(node.cut + node.next_key - 1) // 2]
        else:
            node.threshold = midpoint(values[node.cut], values[node.next_key])

    def partition(self, state: GrowerState, index: int) -> int:
        tree, node = state.tree, state.tree.nodes[index]
        entries, goes_left = flat(self.entries, 0), flat(self.goes_left, 0)
        rows, spare = tree.rows[node.start : node.stop], flat(state.scratch.spare_rows, node.start)
        sets, base = flat(tree.sets, 0), self.key_starts[node.feature]
        if self.sparse:
            zeros_left = key_goes_left(node, sets, self.zero_keys[node.feature])
            for row in rows:
                goes_left[int64(row)] = zeros_left
        first, last = _run_of(self, node, int64(node.feature), node.entry_start)
        for k in range(first, last):
            goes_left[entries[k] & ROW_MASK] = key_goes_left(node, sets, (entries[k] >> 32) - base)
        partition.separate(
            state, rows, spare, goes_left, flat(self.identity, 0), partition.NOT_A_RUN, WHOLE
        )
        partition.join(state, rows, spare, WHOLE)
        middle = node.start + state.scratch.n_left[0]
        n_left = partition.run_jobs(self, state, index, node.entry_stop - node.entry_start)
        left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
        left.entry_start, right.entry_stop = node.entry_start, node.entry_stop
        left.entry_stop = right.entry_start = node.entry_start + n_left
        return middle

    def assign_leaves(self, state: GrowerState) -> bool:
        return False

    def perform(self, state: GrowerState, task: Task) -> None:
        node, scratch = state.tree.nodes[task.node], state.scratch
        entries = self.entries[node.entry_start : node.entry_stop]
        spare = flat(self.spare, node.entry_start)
        if task.job == SEPARATE:
            sides, same = flat(self.goes_left, 0), flat(self.identity, 0)
            partition.separate(state, entries, spare, sides, same, partition.NOT_A_RUN, task)
        elif task.job == JOIN:
            partition.join(state, entries, spare, task)
        elif task.job == COPY:
            first, last = part_of(0, state.tree.counts[N_FEATURES], task)
            for k in range(first, last):
                _copy_feature(self, state.tree, state.tree.features[k], k * node.stop)
        else:
            cursors = scratch.cursors[0]
            first, last = part_of(cursors.first_chosen, cursors.last_chosen, task)
            stop = node.entry_start
            for k in range(first, last):
                f = int64(scratch.chosen[k])
                start, stop = _run_of(self, node, f, stop)
                if stop - start >= state.rules.min_rows:
                    m = _sum_run(state, self.entries[start:stop], self.key_starts[f], task.worker)
                    if stop - start < node.stop - node.start:
                        m = _add_zeros(state, self.totals, self.zero_keys[f], m, task.worker)
                    offer(state, f, best_cut(state, node, f, m, task.worker))

    def for_worker(self, worker: int) -> Self:
        goes_left, totals = np.empty_like(self.goes_left), np.empty_like(self.totals)
        return self._replace(goes_left=goes_left, totals=totals)


@inlined
def _copy_feature(finder: PresortedFinder, tree: GrowingTree, f: int, at: int) -> int:
    """Copy the entries of the tree's rows, and return where they end."""
    source, entries = flat(finder.source, 0), flat(finder.entries, 0)
    first, stop = finder.source_starts[f], finder.source_starts[f + 1]
    wanted = flat(finder.sampled, 0)
    # Ending on a wanted entry keeps the loop below from writing into the next feature's place.
    while stop > first and not wanted[source[stop - 1] & ROW_MASK]:
        stop -= 1
    if tree.nodes[ROOT].stop == len(tree.rows):
        for k in range(stop - first):
            entries[at + k] = source[first + k]
        return at + stop - first
    for k in range(first, stop):
        entries[at] = source[k]
        at += int64(wanted[source[k] & ROW_MASK])
    return at


@routine
def _seek(entries: Pointer[int], first: int, last: int, key: int, guess: int) -> int:
    """The place of the first entry with at least this key."""
    bound = key << 32
    if guess > first and entries[guess - 1] >= bound:
        last = guess
    else:
        first, reach = guess, 1
        while first < last and entries[min(first + reach, last) - 1] < bound:
            first, reach = min(first + reach, last), 4 * reach
        last = min(first + reach - 1, last)
    return seek(entries, first, last, bound)


@inlined
def _run_of(finder: PresortedFinder, node: GrowingNode, f: int, guess: int) -> tuple[int, int]:
    """The range of a node's entries that belong to one feature."""
    entries = flat(finder.entries, 0)
    start = _seek(entries, node.entry_start, node.entry_stop, finder.key_starts[f], guess)
    if finder.sparse:
        return start, _seek(entries, start, node.entry_stop, finder.key_starts[f + 1], start)
    return start, start + node.stop - node.start


@inlined
def _add_row(state: GrowerState, sums: Pointer[float], stride: int, row: int) -> None:
    tree = state.tree
    output = int64(tree.outputs[row]) if len(tree.outputs) else 0
    sums[WEIGHT * stride] += tree.statistics[row, 1]
    sums[COUNT * stride] += count_of(state.rules.copies, row)
    for plane in range(state.rules.n_planes):
        sums[(GRADIENT + output + plane) * stride] += tree.statistics[
            plane * len(tree.rows) + row, 0
        ]


@inlined
def _sum_run(state: GrowerState, run: Array[int], base: int, worker: int) -> int:
    """Running totals over one feature's entries. Returns the number of groups."""
    tree, entries, sums = state.tree, flat(run, 0), state.scratch.sums[worker]
    (n_sums, stride), cells, keys = sums.shape, flat(sums, 0), flat(state.scratch.keys[worker], 0)
    for row in range(n_sums):
        cells[row * stride] = 0.0
    m = previous = 0
    if state.rules.n_outputs > 1:
        for k in range(len(run)):
            key = (entries[k] >> 32) - base
            if key != previous:
                m += 1
                previous = keys[m] = key
                for row in range(n_sums):
                    cells[row * stride + m] = cells[row * stride + m - 1]
            _add_row(state, flat(cells, m), stride, entries[k] & ROW_MASK)
        return m + 1
    statistics, g, h, n = flat(tree.statistics, 0), 0.0, 0.0, 0.0
    counts, gradients = flat(cells, COUNT * stride), flat(cells, GRADIENT * stride)
    far, copies = len(tree.rows) > _ROWS_IN_CACHE, state.rules.copies
    for k in range(len(run)):
        if far:
            prefetch(statistics, 2 * (entries[min(k + 32, len(run) - 1)] & ROW_MASK))
        key, row = (entries[k] >> 32) - base, entries[k] & ROW_MASK
        m, previous = m + (key != previous), key
        g, h = g + statistics[2 * row], h + statistics[2 * row + 1]
        n += count_of(copies, row)
        gradients[m], cells[m], counts[m], keys[m] = g, h, n, key
    return m + 1


@inlined
def _add_zeros(state: GrowerState, totals: Array[float], zero_key: int, m: int, worker: int) -> int:
    """Insert the group of the rows that have no entry."""
    sums, keys, at = state.scratch.sums[worker], state.scratch.keys[worker], m
    while at > 1 and keys[at - 1] > zero_key:
        keys[at] = keys[at - 1]
        at -= 1
    keys[at] = zero_key
    for row in range(len(totals)):
        running = flat(sums, row * sums.shape[1])
        zeros = totals[row] - running[m - 1]
        for i in range(m, at - 1, -1):
            running[i] = running[i - 1] + zeros
    return m + 1
