"""What both formats need: trees of one output each, and refusals."""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from gbbench.errors import InputError
from gbbench.losses.base import LINK_OF_TASK, Loss
from gbbench.losses.regression import Quantile
from gbbench.model.ensemble import Model
from gbbench.trees.tree import Tree

MAX_NODES = 40_000_000  # an ONNX file ends at 2 GB


def library(name: str) -> ModuleType:
    """A format's library, which the extra of the same name installs."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(f"{name} is not installed: pip install 'gbbench[{name}]'.") from None


def cannot_hold(format_: str, what: str, remedy: str) -> InputError:
    return InputError(f"{format_} cannot hold {what}. {remedy}")


def check_common(model: Model, format_: str) -> None:
    if model.combine == "median":
        remedy = "Fit with booster='gbtree' or 'random_forest'."
        raise cannot_hold(format_, "a weighted median of trees, as AdaBoost regresses", remedy)
    trees = model.members.trees
    n_nodes = sum(a.size for tree in trees for a in (tree.values, tree.terms) if a is not None)
    if n_nodes > MAX_NODES:
        what = f"{n_nodes:,} nodes and linear terms over all outputs; the limit is {MAX_NODES:,}"
        raise cannot_hold(format_, what, "Lower n_estimators, max_depth or max_leaves.")


def named_link(loss: Loss) -> str | None:
    """The link's name in links.py, unless the loss predicts by code of its own."""
    is_one_quantile = type(loss).inverse_link is Quantile.inverse_link and loss.n_outputs == 1
    is_own = loss.defines("inverse_link") or loss.defines("class_probabilities")
    name = loss.link_name or LINK_OF_TASK.get(loss.task, "identity")
    return name if is_one_quantile or not is_own else None


def scalar_trees(model: Model) -> Iterator[Tree]:
    """Trees of one output each, whose plain sum, with the start value, is the raw score."""
    for tree, weight in zip(model.members.trees, model.members.tree_weights, strict=True):
        values = tree.values * (weight / model.divisor)
        for k in range(values.shape[1]):
            part = Tree(tree.nodes, tree.categories, values[:, k : k + 1], tree.output + k)
            if tree.terms is not None and tree.terms["slope"][:, k].any():
                part.terms = tree.terms[:, k : k + 1].copy()
                part.terms["slope"] *= weight / model.divisor
            yield part
