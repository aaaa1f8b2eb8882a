"""A grower as another kernel calls it: by its address, so that it is compiled only once."""

from typing import NamedTuple

from gbbench.engine.growing.parallel import DISMISSED
from gbbench.engine.growing.state import TreeParameters
from gbbench.jit.arrays import Array, Array2D
from gbbench.jit.intrinsics import atomic_write, call_back
from gbbench.trees.tree import Node


class BoundGrower(NamedTuple):
    """One thread's view of it. The arrays are those of its `GrowerState`."""

    function: int
    arguments: Array2D[int]  # by output: the addresses of the finders and states that it takes
    worker: int
    parameters: Array[TreeParameters]
    counts: Array[int]
    nodes: Array[Node]
    categories: Array[int]
    jobs: Array[int]

    def run(self, output: int) -> None:
        """Worker 0 grows an output's tree, and any other helps until that is done."""
        own = self.arguments[output]
        call_back(self.function, (own[0], own[1], own[2], own[3], self.worker))

    def admit_helpers(self, admitted: bool) -> None:
        atomic_write(self.jobs, DISMISSED, 0 if admitted else 1)
