"""Symmetric trees, in which all the nodes of a depth, a layer, ask the same question.

Every node of a layer is split, even if no row goes to one side. The tree is stored like any other.
"""

from gbbench.engine.growing.growth import add_children, finish, hand_down, start
from gbbench.engine.growing.parallel import help_with_jobs
from gbbench.engine.growing.split_finder import LayerFinder
from gbbench.engine.growing.state import N_NODES, ROOT, GrowerState
from gbbench.jit import addressable, inlined
from gbbench.jit.intrinsics import atomic_read


@addressable
def grow_symmetric(
    finder: LayerFinder,
    state: GrowerState,
    _finder: LayerFinder,
    _state: GrowerState,
    worker: int,
) -> None:
    """As `growth.grow`, but no subtree can be grown alone."""
    if worker:
        help_with_jobs(finder, state, worker)
        return
    tree = state.tree
    start(finder, state)
    finder.sum_node(state, ROOT)
    for depth in range(state.rules.max_depth):
        first, last = (1 << depth) - 1, (2 << depth) - 1
        if atomic_read(tree.cancelled, 0) or not finder.split_layer(state, first, last):
            break
        tree.counts[N_NODES] = 2 * last + 1
        for index in range(first, last):
            add_children(state, index, 2 * index + 1)
            if depth + 1 < state.rules.max_depth and tree.nodes[index].slot >= 0:
                _sum_children(finder, state, index)
    finish(finder, state)


@inlined
def _sum_children(finder: LayerFinder, state: GrowerState, index: int) -> None:
    """A child with no rows is left without a slot."""
    nodes, node = state.tree.nodes, state.tree.nodes[index]
    larger, smaller = hand_down(finder, state, index)
    if nodes[smaller].start < nodes[smaller].stop:
        finder.sum_node(state, larger)
        finder.sum_node(state, smaller)
    else:
        heir, nodes[smaller].slot = nodes[larger], -1
        heir.total, heir.magnitude = node.total, node.magnitude
