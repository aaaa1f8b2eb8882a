"""What the grower asks of a splitter.

A splitter is a named tuple of arrays with these methods, `team.perform` for work that it shares
between threads, and `for_worker`, which gives a thread the same splitter with scratch of its own.
"""

from typing import Any

from gbbench.jit import inlined


@inlined
def begin(splitter: Any, work: Any) -> None:
    """Get ready for a tree on `work.rows` and `work.in_tree`."""
    splitter.begin(work)


@inlined
def search(splitter: Any, work: Any, index: Any) -> None:
    """Note each chosen feature's best cut of a node in `work.features` and `work.merits`."""
    splitter.search(work, index)


@inlined
def settle(splitter: Any, work: Any, index: Any) -> None:
    """Turn the keys of a node's winning cut into a threshold."""
    splitter.settle(work, index)


@inlined
def divide(splitter: Any, work: Any, index: Any) -> Any:
    """Reorder a node's rows, left child first, and return where they part."""
    return splitter.divide(work, index)


@inlined
def label(splitter: Any, work: Any) -> Any:
    """Fill in `work.leaves` for the finished tree, or return False to have the rows routed."""
    return splitter.label(work)
