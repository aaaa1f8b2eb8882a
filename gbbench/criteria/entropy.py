"""Quinlan's criterion."""

from gbbench.criteria.base import ENTROPY, Criterion
from gbbench.registry import register


@register("criterion", "entropy")
class Entropy(Criterion):
    """Information gain."""

    code = ENTROPY
    for_classes = True
