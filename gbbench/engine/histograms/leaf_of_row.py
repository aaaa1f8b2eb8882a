"""Each training row's leaf, read from the way in which a binned table's rows were divided."""

from typing import Any

from gbbench.engine.growing.parallel import part_of
from gbbench.engine.growing.partition import key_goes_left, seek
from gbbench.engine.growing.split_finder import divide
from gbbench.engine.histograms.storage import column, load_column
from gbbench.jit import inlined
from gbbench.jit.intrinsics import flat, wide


@inlined
def divide_all_rows(table: Any, work: Any) -> None:
    """Divide the rows again by the finished tree, as if it had grown on all of them."""
    branches = work.branches
    for row in range(len(work.rows)):
        work.rows[row] = row
    branches[0].stop = len(work.rows)
    for index in range(work.rules[0].n_nodes):
        branch = branches[work.queue[index]]
        if branch.left:
            left, right = branches[branch.left], branches[branch.left + 1]
            left.start = left.stop = right.start = right.stop = 0
            if left.left or right.left:
                left.start, right.stop = branch.start, branch.stop
                left.stop = right.start = divide(table, work, wide(work.queue[index]))


@inlined
def label_part(table: Any, work: Any, part: Any, parts: Any) -> None:
    """Write the leaves of one run of rows. The last splits divided nothing, so they look it up."""
    rows, leaves, categories = flat(work.rows, 0), flat(work.leaves, 0), flat(work.sets, 0)
    first, last = part_of(0, len(work.leaves), part, parts)
    for index in range(work.rules[0].n_nodes):
        branch, left = work.branches[work.queue[index]], work.nodes[index].left
        if branch.stop == 0 or (left and work.branches[branch.left].stop):
            continue
        start, stop = branch.start, branch.stop
        if parts > 1:
            start = seek(rows, start, stop, first)
            stop = seek(rows, start, stop, last)
        if left == 0 or start == stop:
            for k in range(start, stop):
                leaves[rows[k]] = index
            continue
        load_column(table.bins, branch.feature, work.rows[start:stop])
        keys, cut, missing_right = (
            column(table.bins, branch.feature),
            branch.cut,
            not branch.missing_left,
        )
        if branch.set_size:
            for k in range(start, stop):
                leaves[rows[k]] = left + 1 - key_goes_left(branch, categories, wide(keys[rows[k]]))
        else:
            for k in range(start, stop):
                key = keys[rows[k]]
                leaves[rows[k]] = left + ((key > cut) | ((key == 0) & missing_right))
