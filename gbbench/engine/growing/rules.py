"""A fit's settings, in the form that the grower reads."""

from typing import NamedTuple

import numpy as np

from gbbench.criteria.base import Criterion
from gbbench.engine.growing.constraints import Constraints, FeatureRules
from gbbench.errors import InputError
from gbbench.jit import inlined
from gbbench.jit.arrays import Array, Array2D
from gbbench.settings import Settings

DEEPEST_SYMMETRIC = 16


class Rules(NamedTuple):
    """What stays the same from tree to tree."""

    reg_alpha: float
    gamma: float
    max_depth: int
    max_leaves: int
    post_prune: bool
    bounded: bool  # α or a monotone constraint limits the leaves' values
    cart: bool  # draw more features while a node has no split, and break ties at random
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    weighted_features: bool
    features_by_node: bool  # nodes differ in the features that they may use
    features_alike: bool  # none has a direction, or a weight on its gain
    criterion: int  # its code
    min_weight: float  # of a child
    min_rows: int
    n_outputs: int
    features: Array[FeatureRules]
    interactions: Array2D[bool]  # groups x features
    copies: Array[float]  # how many rows each one stands for; empty if each is one
    at_random: bool  # see Splitter
    callback: int = 0  # the address of a plug-in criterion's gains
    constants: Array[float] = np.zeros(1)  # that it reads
    n_planes: int = 1  # of `GrowingTree.statistics`: each output's, or one for all
    float_sums: bool = False  # sum in float64, one feature at a time, never in fixed point


def rules_for(
    settings: Settings,
    constraints: Constraints,
    criterion: Criterion,
    copies: np.ndarray,
    n_rows: int,
    n_outputs: int,
    cart: bool,
    at_random: bool,
) -> Rules:
    """Each field is converted to its type, since any other would compile the grower again."""
    depth = min(settings.max_depth or n_rows, n_rows)
    n_leaves = min(settings.max_leaves or n_rows, most_leaves(n_rows, depth))
    if settings.grow_policy == "symmetric":
        n_leaves = 2 ** (depth := _symmetric_depth(settings))
    by_node = settings.colsample_bynode
    n_features = np.count_nonzero(constraints.features["sampling_weight"])
    interacting = len(constraints.interactions) > 0
    return Rules(
        reg_alpha=float(settings.reg_alpha),
        gamma=float(settings.gamma),
        max_depth=int(depth),
        max_leaves=int(n_leaves),
        post_prune=settings.prune == "post",
        bounded=bool(settings.reg_alpha > 0 or constraints.monotone),
        cart=bool(cart),
        at_random=bool(at_random),
        colsample_bytree=float(settings.colsample_bytree),
        colsample_bylevel=float(settings.colsample_bylevel),
        colsample_bynode=float(n_features**-0.5 if by_node == "sqrt" else by_node),
        weighted_features=settings.feature_weights is not None,
        features_by_node=settings.colsample_bylevel < 1 or by_node != 1 or interacting,
        features_alike=not constraints.monotone and settings.gain_weights is None,
        criterion=criterion.code,
        min_weight=float(settings.min_child_weight),
        min_rows=int(settings.min_samples_leaf),
        n_outputs=int(n_outputs),
        features=constraints.features,
        interactions=constraints.interactions,
        copies=copies if settings.min_samples_leaf == 1 else copies[:0],  # which counts true rows
    )


def _symmetric_depth(settings: Settings) -> int:
    if settings.min_samples_leaf > 1 or settings.prune == "post":
        raise InputError(
            "A symmetric tree splits every node of a depth, however few rows it has or little it "
            "gains, so it cannot follow min_samples_leaf or prune='post'."
        )
    limits = [settings.max_depth] * (settings.max_depth > 0)
    limits += [settings.max_leaves.bit_length() - 1] * (settings.max_leaves > 0)
    if (depth := min(limits, default=DEEPEST_SYMMETRIC + 1)) > DEEPEST_SYMMETRIC:
        raise InputError(
            f"A symmetric tree doubles with each depth: give max_depth, up to {DEEPEST_SYMMETRIC}."
        )
    return depth


@inlined
def count_of(copies: Array[float], row: int) -> float:
    return copies[row] if len(copies) else 1.0


def most_leaves(n_rows: int, depth: int) -> int:
    return min(n_rows, 2 ** min(depth, 31))
