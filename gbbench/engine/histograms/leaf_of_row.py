"""Each training row's leaf, read from the way in which a binned table's rows were partitioned."""

from gbbench.engine.growing.parallel import part_of
from gbbench.engine.growing.partition import key_goes_left, seek
from gbbench.engine.growing.split_finder import SplitFinder, Task
from gbbench.engine.growing.state import N_FINISHED, ROOT, GrowerState
from gbbench.engine.histograms.storage import Bins
from gbbench.jit import inlined
from gbbench.jit.arrays import int64
from gbbench.jit.intrinsics import flat


@inlined
def partition_all_rows(finder: SplitFinder, state: GrowerState) -> None:
    """Partition the rows again by the finished tree, as if it had grown on all of them."""
    nodes, rows = state.tree.nodes, state.tree.rows
    for row in range(len(rows)):
        rows[row] = row
    nodes[ROOT].stop = len(rows)
    for index in state.finished.origins[: state.tree.counts[N_FINISHED]]:
        node = nodes[index]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            left.start = left.stop = right.start = right.stop = 0
            if left.left or right.left:
                left.start, right.stop = node.start, node.stop
                left.stop = right.start = finder.partition(state, int64(index))


@inlined
def assign_part(bins: Bins, state: GrowerState, task: Task) -> None:
    """Write the leaves of one run of rows. The last splits moved no rows, so they look them up."""
    tree, finished = state.tree, state.finished
    rows, leaves, sets = flat(tree.rows, 0), flat(finished.leaf_of_row, 0), flat(tree.sets, 0)
    first, last = part_of(0, len(finished.leaf_of_row), task)
    for index in range(tree.counts[N_FINISHED]):
        node, left = tree.nodes[finished.origins[index]], finished.nodes[index].left
        if node.stop == 0 or (left and tree.nodes[node.left].stop):
            continue
        start, stop = node.start, node.stop
        if task.parts > 1:
            start = seek(rows, start, stop, first)
            stop = seek(rows, start, stop, last)
        if left == 0 or start == stop:
            for k in range(start, stop):
                leaves[rows[k]] = index
            continue
        bins.load_column(node.feature, tree.rows[start:stop])
        keys, cut, missing_right = bins.column(node.feature), node.cut, not node.missing_left
        if node.set_size:
            for k in range(start, stop):
                leaves[rows[k]] = left + 1 - key_goes_left(node, sets, int64(keys[rows[k]]))
        else:
            for k in range(start, stop):
                key = keys[rows[k]]
                leaves[rows[k]] = left + ((key > cut) | ((key == 0) & missing_right))
