"""A model as an ONNX graph: inputs, raw scores, link and labels."""

import json
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from gbbench.data.encoding.features import Feature
from gbbench.model.ensemble import Model
from gbbench.model.export.common import check_common, scalar_trees
from gbbench.model.export.onnx.encoders import encoded
from gbbench.model.export.onnx.graph import Graph, Tensor
from gbbench.model.export.onnx.links import response
from gbbench.model.export.onnx.members import linear_sums, term_sums, tree_sums

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Model) -> "ModelProto":
    check_common(model, "ONNX")
    graph = Graph()
    X, margin = _inputs(graph, model)
    raw = _raw(graph, encoded(graph, X, model.encoding) if model.encoding else X, model)
    raw = raw if margin is None else graph("Add", raw, margin)
    _outputs(graph, response(graph, raw, model), model)
    about = {"features": model.schema.names}
    about["classes"] = None if model.classes is None else model.classes.tolist()
    return graph.model({k: json.dumps(v, default=str) for k, v in about.items() if v is not None})


def _inputs(graph: Graph, model: Model) -> tuple[Tensor, Tensor | None]:
    """The matrix that `Schema.encode` would give, and any margin."""
    schema, offset = model.schema, model.offset
    if not offset and not any(feature.levels for feature in schema.typed.values()):
        X = graph.input("X", float, schema.n_features)
    else:
        names = schema.names or [f"x{at}" for at in range(schema.n_features)]
        features = list(map(schema.feature, range(schema.n_features)))
        given = {
            at: graph.input(names[at], object if feature.levels else float, 1)
            for at, feature in enumerate(features)
            if feature.kind != "unused"
        }
        column = graph.input(offset.column, float, 1) if offset else None
        numbers = {at: _numbers(graph, given[at], features[at]) for at in given}
        blank = graph("Mul", column or next(iter(numbers.values())), np.nan)
        X = graph.beside(*(numbers.get(at, blank) for at in range(len(features))))
        if offset and column:
            added = graph("Log", column) if offset.is_exposure else column
            shares = np.asarray(model.full_margin(np.ones((1, 1))))
            return X, graph("Mul", added, shares.T)
    return X, graph.input("base_margin", float, len(model.start)) if model.needs_margin else None


def _numbers(graph: Graph, column: Tensor, feature: Feature) -> Tensor:
    if not feature.levels:
        return column
    codes = np.arange(len(feature.levels), dtype=float)
    known = {"keys_strings": feature.levels, "values_tensor": codes}
    return graph("LabelEncoder", column, default_tensor=np.array([np.nan]), **known)


def _raw(graph: Graph, X: Tensor, model: Model) -> Tensor:
    members, n_levels, parts = model.members, model.columns.n_levels, []
    if trees := list(scalar_trees(model)):
        parts.append(tree_sums(graph, X, trees, len(model.start)))
        parts += term_sums(graph, X, trees, len(model.start))
    if members.coefficients is not None:
        coefficients = members.coefficients / model.divisor
        parts.append(linear_sums(graph, X, n_levels, model.means, coefficients))
    return reduce(partial(graph, "Add"), parts, graph("Identity", model.start))


def _outputs(graph: Graph, shares: Tensor, model: Model) -> None:
    """What `predict` gives and then, for classes, what `predict_proba` does."""
    start = model.start[:, None]
    if model.classes is None:
        graph.output("prediction", shares, model.response(start))
        return
    if model.n_targets > 1:
        chosen = graph.cast(graph("Greater", shares, 0.5), np.int64)
    else:
        if model.response(start).ndim == 1:
            shares = graph.beside(graph("Sub", 1.0, shares), shares)
        chosen = graph("ArgMax", shares, axis=1)
    labels = np.array(model.classes.tolist())
    if labels.dtype.kind not in "biuf":
        labels = np.array([str(label) for label in model.classes], object)
    like = np.zeros(model.predictions(start).shape, labels.dtype)
    graph.output("prediction", graph("Gather", labels, chosen), like)
    graph.output("probabilities", shares, model.probabilities(start))
