"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006)."""

from gbbench.registry import register
from gbbench.splitters.hist import Hist


@register("splitter", "random")
class Random(Hist):
    """Bins as hist does, but each node tries one cut of each number, drawn at random."""

    at_random = keeps_few_values = True
