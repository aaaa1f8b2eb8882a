"""Refusing a model whose numbers are each finite, but whose predictions would not be."""

import numpy as np

from gbbench.errors import InputError
from gbbench.model.ensemble import Model
from gbbench.registry import is_built_in
from gbbench.trees.linear import reach
from gbbench.trees.tree import Tree

# Targets stop at 1e100, so a fit stays far below this. The rest of float64's range is left for
# multiplying coefficients by features, and for the sums behind SHAP values.
LARGEST_SCORE = 1e280


@np.errstate(all="ignore")
def check_range(model: Model) -> None:
    if not _bound(model) <= LARGEST_SCORE:
        raise InputError(
            "The model's start, leaf values, coefficients or weights are too large: "
            f"its scores could pass {LARGEST_SCORE:g}."
        )
    # A linear score depends on the features' range, and a plug-in's link need not rise with it.
    is_tree_sum = model.combine == "sum" and model.members.coefficients is None
    can_tell = is_tree_sum and is_built_in(type(model.loss))
    if can_tell and not np.isfinite(model.response(_surely_reached(model)[:, None])).all():
        raise InputError(
            f"The model's scores are too large for its loss, {model.loss.label}: "
            "it would predict infinity."
        )


def _bound(model: Model) -> float:
    """No score or total of weights passes this, after any round, while features are within ±1."""
    sizes, weights = np.ones((2, len(model.rounds)))
    for index, round_ in enumerate(model.rounds):
        sizes[index] += sum(np.abs(_leaves(tree)).max() for tree in round_.trees)
        sizes[index] += sum(reach(t.terms).max() for t in round_.trees if t.terms is not None)
        sizes[index] += 0 if round_.coefficients is None else np.abs(round_.coefficients).sum()
        weights[index] = max(1.0, round_.weight)
        np.multiply.at(weights, round_.dropped, np.maximum(1.0, round_.factor))
    return np.abs(model.start).max() + (sizes * weights).sum()


def _surely_reached(model: Model) -> np.ndarray:
    """For each output, the score of one tree's highest leaf with all the others' lowest."""
    lowest, widest = model.start.copy(), np.zeros(len(model.start))
    for tree, weight in zip(model.members.trees, model.members.tree_weights, strict=True):
        leaves = weight * _leaves(tree)
        outputs = slice(tree.output, tree.output + leaves.shape[1])
        lowest[outputs] += leaves.min(axis=0)
        widest[outputs] = np.maximum(widest[outputs], np.ptp(leaves, axis=0))
    return lowest + widest


def _leaves(tree: Tree) -> np.ndarray:
    return tree.values[tree.nodes["left"] == 0]
