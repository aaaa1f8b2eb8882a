"""Exact greedy split finding."""

from gbbench.registry import register
from gbbench.splitters.base import Splitter


@register("splitter", "exact")
class Exact(Splitter):
    """Tries every cut between two neighbouring values. Each feature is sorted once."""

    every_gap = True
