"""The built-in encoders' `transform` as ONNX operators."""

from collections.abc import Callable

import numpy as np

from gbbench.encoders.base import State
from gbbench.encoders.crosses import Crosses
from gbbench.encoders.projections import Projections
from gbbench.encoders.target_statistics import _CODES, TargetStatistics
from gbbench.model.encoding import Encoding
from gbbench.model.export.common import cannot_hold
from gbbench.model.export.onnx.graph import Graph, Tensor


def _target_statistics(graph: Graph, X: Tensor, state: State) -> Tensor:
    pairs, known = state["features"], state["keys"]
    first, second = (graph.filled(graph("Add", graph.columns(X, f), 1.0), 0.0) for f in pairs.T)
    keys = graph(
        "Sum", np.arange(len(pairs)) * float(_CODES**2), graph("Mul", first, float(_CODES)), second
    )
    places = {"keys_tensor": known, "values_tensor": np.arange(len(known))}
    at = graph("LabelEncoder", graph.cast(keys, np.int64), default_tensor=np.array([-1]), **places)
    table = np.pad(state["table"], [(0, 1), (0, 0)])  # the last row is for unseen levels
    return graph("Flatten", graph.cast(graph("Gather", table, at), float))


def _crosses(graph: Graph, X: Tensor, state: State) -> Tensor:
    (a, b), factors = (graph.columns(X, f) for f in state["features"].T), state["factors"]
    return graph(
        "Where", factors == 0, graph("Mul", a, b), graph("Sub", a, graph("Mul", factors, b))
    )


def _projections(graph: Graph, X: Tensor, state: State) -> Tensor:
    numbers = graph.filled(graph.columns(X, state["features"]), state["mean"])
    centred = graph("Sub", graph.clipped(numbers, state["low"], state["high"]), state["mean"])
    return graph("MatMul", graph("Div", centred, state["scale"]), state["directions"])


_TRANSFORMS: dict[object, Callable[[Graph, Tensor, State], Tensor]] = {
    TargetStatistics.transform: _target_statistics,
    Crosses.transform: _crosses,
    Projections.transform: _projections,
}


def encoded(graph: Graph, X: Tensor, encoding: Encoding) -> Tensor:
    """As `Encoding.apply`."""
    limits = np.where(encoding.n_levels > 0, encoding.n_levels, np.nan)
    inputs = graph("Where", graph("GreaterOrEqual", X, limits), np.nan, X)
    parts = [X]
    for fitted in encoding.encoders:
        if (transform := _TRANSFORMS.get(type(fitted.encoder).transform)) is None:
            what = f"the Python code of the encoder {fitted.encoder.label}"
            raise cannot_hold("ONNX", what, "Fit with built-in encoders only.")
        if len(fitted.sources(len(limits))):
            rounded = graph.cast(transform(graph, inputs, fitted.state), np.float32)
            parts.append(
                graph("Where", graph("IsInf", rounded), np.nan, graph.cast(rounded, float))
            )
    return graph.beside(*parts)
