"""Split finding on entries that are sorted once and then kept in order.

An entry is one int64: a key that orders (feature, value) in its high half, and a row in its low
half. A node's entries are one sorted range, which a stable partition hands on to its children.
A sparse table has no entries for its zeros; their sums are what is left of the node's.
"""

from typing import Any, NamedTuple

import numpy as np

from gbbench.engine.growing.best_cut import best_cut
from gbbench.engine.growing.parallel import RESULTS, part_of, parts_for, share
from gbbench.engine.growing.partition import (
    ROW_MASK,
    count_left,
    key_goes_left,
    put_back,
    seek,
    sort_out,
)
from gbbench.engine.growing.state import COUNT, GRADIENT, WEIGHT
from gbbench.jit import inlined, routine
from gbbench.jit.intrinsics import flat, prefetch, wide
from gbbench.trees.bins import midpoint

COPY, SEARCH, SORT_OUT, PUT_BACK = range(4)
_ROWS_IN_CACHE = 32_768


class Presorted(NamedTuple):
    source: np.ndarray  # every entry
    source_starts: np.ndarray  # by feature
    key_starts: np.ndarray  # by feature: its key for missing values, which its others follow
    values: np.ndarray  # by key: the value, or with `binned` the threshold above the bin
    zero_keys: np.ndarray  # by feature; none in a dense table
    binned: bool
    sparse: bool
    # Scratch.
    entries: np.ndarray
    spare: np.ndarray
    goes_left: np.ndarray  # by row; then 0 and 1, as the table that maps a side to itself
    totals: np.ndarray  # the sums of the node in hand

    def begin(self, work: Any) -> None:
        rules, root = work.rules[0], work.branches[0]
        n_all, wanted = len(work.statistics), flat(self.goes_left, 0)
        for row in range(n_all):
            wanted[row] = 0
        for k in range(rules.n_rows):
            wanted[wide(work.rows[k])] = 1
        root.first = root.last = 0
        if self.sparse:  # how many entries a feature keeps is known only once it is copied
            for k in range(rules.n_features):
                root.last = _copy_feature(self, work, work.in_tree[k], root.last)
        else:
            root.last = rules.n_rows * rules.n_features
            parts = parts_for(rules, root.last, rules.n_features)
            share(self, work, COPY, 0, parts, 0)

    def search(self, work: Any, index: int) -> None:
        rules, branch = work.rules[0], work.branches[index]
        if self.sparse:
            for row in range(len(self.totals)):
                self.totals[row] = 0.0
            for k in range(branch.start, branch.stop):
                _add_row(work, flat(self.totals, 0), 1, wide(work.rows[k]))
        n_chosen = rules.last_chosen - rules.first_chosen
        steps = 8 * (branch.last - branch.first) * n_chosen // rules.n_features
        share(self, work, SEARCH, index, parts_for(rules, steps, n_chosen), 0)

    def settle(self, work: Any, index: int) -> None:
        branch = work.branches[index]
        values = flat(self.values, self.key_starts[branch.feature])
        if branch.beyond == 0:
            branch.threshold = np.inf
        elif self.binned:
            branch.threshold = values[(branch.cut + branch.beyond - 1) // 2]
        else:
            branch.threshold = midpoint(values[branch.cut], values[branch.beyond])

    def divide(self, work: Any, index: int) -> int:
        branch, n_all = work.branches[index], len(work.statistics)
        entries, goes_left = flat(self.entries, 0), flat(self.goes_left, 0)
        categories, base = flat(work.sets, 0), self.key_starts[branch.feature]
        if self.sparse:
            zeros_left = key_goes_left(branch, categories, self.zero_keys[branch.feature])
            for k in range(branch.start, branch.stop):
                goes_left[wide(work.rows[k])] = zeros_left
        first, last = _run_of(self, branch, branch.feature, branch.first)
        for k in range(first, last):
            key = (entries[k] >> 32) - base
            goes_left[entries[k] & ROW_MASK] = key_goes_left(branch, categories, key)
        rows, spare, board = flat(work.rows, 0), flat(work.spare_rows, 0), flat(work.board, 0)
        n_left = sort_out(rows, spare, branch.start, branch.stop, goes_left, flat(goes_left, n_all))
        board[RESULTS] = n_left
        put_back(rows, spare, branch.start, branch.stop, board, 0, 1)
        n_entries = branch.last - branch.first
        parts = parts_for(work.rules[0], 3 * n_entries, n_entries)
        share(self, work, SORT_OUT, index, parts, 0)
        share(self, work, PUT_BACK, index, parts, 0)
        left, right = work.branches[branch.left], work.branches[branch.left + 1]
        left.first, right.last = branch.first, branch.last
        left.last = right.first = branch.first + count_left(board, parts)
        return branch.start + n_left

    def label(self, work: Any) -> bool:
        return False

    def for_worker(self, worker: int) -> "Presorted":
        return self._replace(goes_left=self.goes_left.copy(), totals=self.totals.copy())

    def perform(self, work: Any, job: int, index: int, part: int, parts: int, worker: int) -> None:
        rules, branch, board = work.rules[0], work.branches[index], flat(work.board, 0)
        entries, spare = flat(self.entries, 0), flat(self.spare, 0)
        if job == SORT_OUT:
            first, last = part_of(branch.first, branch.last, part, parts)
            sides, same = flat(self.goes_left, 0), flat(self.goes_left, len(work.statistics))
            board[RESULTS + part] = sort_out(entries, spare, first, last, sides, same)
        elif job == PUT_BACK:
            put_back(entries, spare, branch.first, branch.last, board, part, parts)
        elif job == COPY:
            first, last = part_of(0, rules.n_features, part, parts)
            for k in range(first, last):
                _copy_feature(self, work, work.in_tree[k], k * rules.n_rows)
        else:
            first, last = part_of(rules.first_chosen, rules.last_chosen, part, parts)
            sums, keys, stop = work.sums[worker], work.keys[worker], branch.first
            for k in range(first, last):
                f = work.chosen[k]
                feature = work.features[f]
                start, stop = _run_of(self, branch, f, stop)
                work.merits[f] = 0.0
                if stop - start >= rules.min_rows:
                    m = _sum_run(
                        work, entries, start, stop, self.key_starts[f], sums, flat(keys, 0)
                    )
                    if stop - start < branch.stop - branch.start:
                        m = _add_zeros(self.totals, self.zero_keys[f], sums, keys, m)
                    groups = sums, keys, m, flat(work.levels, 0)
                    work.merits[f] = best_cut(rules, branch, feature, *groups, worker)


@inlined
def _copy_feature(table: Any, work: Any, f: Any, at: Any) -> Any:
    """Copy the entries of the tree's rows, and return where they end."""
    source, entries, wanted = (
        flat(table.source, 0),
        flat(table.entries, 0),
        flat(table.goes_left, 0),
    )
    stop = table.source_starts[f + 1]
    # Ending on a wanted entry keeps the loop below from writing into the next feature's place.
    while stop > table.source_starts[f] and not wanted[source[stop - 1] & ROW_MASK]:
        stop -= 1
    if work.rules[0].n_rows == len(work.statistics):
        first = table.source_starts[f]
        for k in range(stop - first):
            entries[at + k] = source[first + k]
        return at + stop - first
    for k in range(table.source_starts[f], stop):
        entries[at] = source[k]
        at += wanted[source[k] & ROW_MASK]
    return at


@routine
def _seek(entries: Any, first: Any, last: Any, key: Any, guess: Any) -> Any:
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
def _run_of(table: Any, branch: Any, f: Any, guess: Any) -> Any:
    entries = flat(table.entries, 0)
    start = _seek(entries, branch.first, branch.last, table.key_starts[f], guess)
    if table.sparse:
        return start, _seek(entries, start, branch.last, table.key_starts[f + 1], start)
    return start, start + branch.stop - branch.start


@inlined
def _add_row(work: Any, sums: Any, stride: Any, row: Any) -> None:
    output = wide(work.outputs[row]) if len(work.outputs) else 0
    sums[WEIGHT * stride] += work.statistics[row, 1]
    sums[COUNT * stride] += 1
    sums[(GRADIENT + output) * stride] += work.statistics[row, 0]


@inlined
def _sum_run(
    work: Any, entries: Any, start: Any, stop: Any, base: Any, sums: Any, keys: Any
) -> Any:
    """Running totals over one feature's entries. Returns the number of groups."""
    n_sums, stride, cells = sums.shape[0] - 1, sums.shape[1], flat(sums, 0)
    for row in range(n_sums):
        cells[row * stride] = 0.0
    m = previous = 0
    if len(work.outputs):
        for k in range(start, stop):
            key = (entries[k] >> 32) - base
            if key != previous:
                m += 1
                previous = keys[m] = key
                for row in range(n_sums):
                    cells[row * stride + m] = cells[row * stride + m - 1]
            _add_row(work, flat(cells, m), stride, entries[k] & ROW_MASK)
        return m + 1
    statistics, g, h, n = flat(work.statistics, 0), 0.0, 0.0, 0.0
    counts, gradients = flat(cells, COUNT * stride), flat(cells, GRADIENT * stride)
    far = len(work.statistics) > _ROWS_IN_CACHE
    for k in range(start, stop):
        if far:
            prefetch(statistics, 2 * (entries[min(k + 32, stop - 1)] & ROW_MASK))
        key, row = (entries[k] >> 32) - base, entries[k] & ROW_MASK
        m, previous = m + (key != previous), key
        g, h, n = g + statistics[2 * row], h + statistics[2 * row + 1], n + 1
        gradients[m], cells[m], counts[m], keys[m] = g, h, n, key
    return m + 1


@inlined
def _add_zeros(totals: Any, zero_key: Any, sums: Any, keys: Any, m: Any) -> Any:
    """Insert the group of the rows that have no entry."""
    at = m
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
