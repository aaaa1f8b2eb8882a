"""XGBoost's JSON model, which shap and Treelite read too.

Categories are their codes, as before XGBoost 3.1: Treelite refuses a model that names its levels.
"""

import json
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

import gbbench
from gbbench.errors import InputError
from gbbench.model.ensemble import Model
from gbbench.model.export.common import cannot_hold, check_common, library, named_link, scalar_trees
from gbbench.trees.tree import NODE, Tree

if TYPE_CHECKING:
    from xgboost import Booster

_FORMAT = "XGBoost's format"
_LARGEST = float(np.finfo(np.float32).max)
_NO_PARENT = 2**31 - 1
_LEAST_SHARE = 1e-9  # of its parent's cover: XGBoost's SHAP divides by an empty node's
_MOST_MERGED = 0.25  # of a feature's thresholds; more, and float32 is too coarse for it
# For each link: an objective that has it, the base score of a zero margin, and the margin's scale.
_OBJECTIVES = {
    "identity": ("reg:squarederror", 0.0, 1.0),
    "log": ("count:poisson", 1.0, 1.0),
    "logit": ("binary:logistic", 0.5, 1.0),
    "half_logit": ("binary:logistic", 0.5, 2.0),
    "multinomial_logit": ("multi:softprob", 0.0, 1.0),
}
_OBJECTIVE_PARAMETERS = {
    "count:poisson": "poisson_regression_param",
    "multi:softprob": "softmax_multiclass_param",
}


def to_xgboost(model: Model) -> "Booster":
    return library("xgboost").Booster(model_file=bytearray(xgboost_json(model)))


def xgboost_json(model: Model) -> bytes:
    objective, base_score, scale = _OBJECTIVES[_checked_link(model)]
    schema, n_outputs = model.schema, len(model.start)
    trees = _in_rounds(model)
    n_classes = n_outputs if objective == "multi:softprob" else 0
    parameters = _OBJECTIVE_PARAMETERS.get(objective, "reg_loss_param")
    # XGBoost takes no table whose names hold these, and would then miss the names.
    names = [] if set("".join(schema.names or ())) & set("[]<") else schema.names or []
    levels = {
        names[at] if names else str(at): feature.levels
        for at, feature in schema.typed.items()
        if feature.levels
    }
    forest = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, n_outputs)),
        "tree_info": [tree.output for tree in trees],
        "trees": [_tree(at, tree, scale, schema.n_features) for at, tree in enumerate(trees)],
    }
    learner = {
        "attributes": {"gbbench": gbbench.__version__, "levels": json.dumps(levels)},
        "feature_names": names,
        "feature_types": ["c" if n else "float" for n in schema.n_levels],
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {
            "base_score": str([base_score] * n_outputs),
            "boost_from_average": "0",
            "num_class": str(n_classes),
            "num_feature": str(schema.n_features),
            "num_target": str(1 if n_classes else n_outputs),
        },
        "objective": {
            "name": objective,
            parameters: {"num_class": str(n_classes)} if n_classes else {},
        },
    }
    whole = {"learner": learner, "version": [3, 2, 0]}
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":")).encode()


def _checked_link(model: Model) -> str:
    def refusal(what: str, setting: str) -> InputError:
        return cannot_hold(_FORMAT, what, f"Export to ONNX, or fit with {setting}.")

    check_common(model, _FORMAT)
    if model.members.coefficients is not None:
        raise refusal("a linear model's means for missing values", "booster='gbtree'")
    if model.encoding:
        raise refusal("encoders", "booster='gbtree' and no encoders")
    if any(tree.terms is not None for tree in model.members.trees):
        raise refusal("linear leaves", "booster='gbtree' and leaf_model='constant'")
    if model.offset:
        raise refusal(str(model.offset), "base_margin, which XGBoost's predict takes too")
    if (link := named_link(model.loss)) is None:
        setting = "one alpha a model" if model.loss.quantile_levels else "a loss with a link_name"
        raise refusal(f"the way that the loss {model.loss.label} predicts", setting)
    if feature := _too_fine(model):
        what = f"the thresholds of {feature}, which float32 does not tell apart"
        raise refusal(what, "that column centred or scaled")
    return link


def _too_fine(model: Model) -> str | None:
    """A feature, such as a time in seconds since 1970, whose thresholds merge in float32."""
    nodes = np.concatenate([tree.nodes for tree in model.members.trees])
    nodes = nodes[(nodes["left"] > 0) & (nodes["set_size"] == 0) & np.isfinite(nodes["threshold"])]
    order = np.lexsort((nodes["threshold"], nodes["feature"]))
    features, cuts = nodes["feature"][order], nodes["threshold"][order]
    steps = (np.diff(features) == 0) & ~np.isclose(cuts[1:], cuts[:-1], rtol=1e-13, atol=0)
    merged = np.diff(cuts.clip(-_LARGEST, _LARGEST).astype(np.float32)) == 0
    totals, lost = (np.bincount(features[1:], counted) for counted in (steps, steps & merged))
    for at in np.flatnonzero(lost > _MOST_MERGED * totals)[:1]:
        return repr(model.schema.names[at]) if model.schema.names else f"feature {at}"
    return None


def _in_rounds(model: Model) -> list[Tree]:
    """One tree for each output in turn. The first hold the start value.

    A base score would not do: it is a float32 after the link, and a base_margin replaces it.
    """
    by_output: list[list[Tree]] = [[] for _ in model.start]
    for tree in scalar_trees(model):
        by_output[tree.output].append(tree)
    leaf = np.zeros(1, NODE), np.zeros(0, np.uint32)
    trees = [
        tree or Tree(*leaf, np.zeros((1, 1)), output)
        for round_ in zip_longest(*by_output)
        for output, tree in enumerate(round_)
    ]
    for tree, start in zip(trees, model.start, strict=False):
        tree.values = tree.values + start
    return trees


def _tree(index: int, tree: Tree, scale: float, n_features: int) -> dict[str, Any]:
    tree = _with_sets_on_the_right(tree)
    nodes = tree.nodes
    left, is_inner = nodes["left"], nodes["left"] > 0
    nodes["cover"] = _positive_covers(tree)
    values = tree.node_means(tree.values)[:, 0] * scale
    if not np.abs(values).max() < _LARGEST:
        raise cannot_hold(_FORMAT, "scores beyond float32", "Export to ONNX, or rescale y.")
    parents = np.full(len(nodes), _NO_PARENT)
    parents[left[is_inner]] = parents[left[is_inner] + 1] = np.flatnonzero(is_inner)
    # XGBoost asks whether float32(x) < limit, which must hold for x on the threshold.
    rounded = nodes["threshold"].clip(-_LARGEST, _LARGEST).astype(np.float32)
    limits = np.nextafter(rounded, np.float32(_LARGEST))
    is_set = is_inner & (nodes["set_size"] != 0)
    sets = [tree.levels_in_set(node).tolist() for node in np.flatnonzero(is_set).tolist()]
    sizes = np.array([len(levels) for levels in sets], int)
    arrays = {
        "left_children": np.where(is_inner, left, -1),
        "right_children": np.where(is_inner, left + 1, -1),
        "parents": parents,
        "split_indices": nodes["feature"] * is_inner,
        "split_conditions": np.where(is_inner, np.where(is_set, 0.0, limits), values),
        "split_type": is_set.astype(int),
        "default_left": (nodes["missing_left"] & is_inner).astype(int),
        "base_weights": values,
        "loss_changes": (2 * nodes["gain"] * is_inner).clip(-_LARGEST, _LARGEST),
        "sum_hessian": nodes["cover"],
        "categories_nodes": np.flatnonzero(is_set),
        "categories_segments": sizes.cumsum() - sizes,
        "categories_sizes": sizes,
    }
    shape = {"num_deleted": 0, "num_feature": n_features, "num_nodes": len(nodes)}
    return {name: array.tolist() for name, array in arrays.items()} | {
        "id": index,
        "categories": [level for levels in sets for level in levels],
        "tree_param": {name: str(n) for name, n in shape.items()} | {"size_leaf_vector": "1"},
    }


def _with_sets_on_the_right(tree: Tree) -> Tree:
    """A copy in which unseen levels go left, as XGBoost sends them, and missing values too."""
    nodes, order = tree.nodes.copy(), np.arange(len(tree.nodes))
    flipped = (nodes["left"] > 0) & (nodes["set_size"] != 0) & ~nodes["missing_left"]
    nodes["missing_left"] |= flipped
    left = nodes["left"][flipped]
    order[left], order[left + 1] = left + 1, left
    return Tree(nodes[order], tree.categories, tree.values[order], tree.output)


def _positive_covers(tree: Tree) -> np.ndarray:
    """Covers within float32's range, in the shares by which our SHAP values divide each node."""
    given, covers = tree.nodes["cover"], tree.nodes["cover"].clip(1e-15, 1e30)
    for parents in tree.levels():
        whole = given[parents]
        for children in tree.nodes["left"][parents] + np.array([[0], [1]]):
            share = np.divide(given[children], whole, np.full(len(whole), 0.5), where=whole > 0)
            covers[children] = covers[parents] * np.where(share > 0, share, _LEAST_SHARE)
    return covers
