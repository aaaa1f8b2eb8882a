"""From raw scores to `Model.response`, as ONNX operators. Both are rows x columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbbench.losses.distributions import Gaussian, StudentT
from gbbench.losses.ordinal import Ordinal
from gbbench.losses.regression import Quantile
from gbbench.model.ensemble import Model
from gbbench.model.export.common import cannot_hold, named_link
from gbbench.model.export.onnx.graph import Graph, Tensor


def _sigmoid(graph: Graph, raw: Tensor) -> Tensor:
    """onnxruntime's own Sigmoid loses the digits of small probabilities."""
    return graph("Div", 1.0, graph("Add", graph("Exp", graph("Neg", raw)), 1.0))


_NAMED: dict[str, Callable[[Graph, Tensor], Tensor]] = {
    "identity": lambda graph, raw: raw,
    "log": lambda graph, raw: graph("Exp", raw),
    "logit": _sigmoid,
    "half_logit": lambda graph, raw: _sigmoid(graph, graph("Mul", raw, 2.0)),
    "multinomial_logit": lambda graph, raw: graph("Softmax", raw, axis=1),
}


def _location_and_scale(graph: Graph, raw: Tensor, model: Model) -> Tensor:
    return graph.beside(graph.columns(raw, [0]), graph("Exp", graph.columns(raw, [1])))


def _sorted_quantiles(graph: Graph, raw: Tensor, model: Model) -> Tensor:
    ranks = np.argsort(np.argsort(model.loss.quantile_levels or ()))
    return graph.columns(graph("TopK", raw, [len(ranks)], axis=1, largest=0), ranks)


def _grades(graph: Graph, raw: Tensor, model: Model) -> Tensor:
    loss: Any = model.loss
    at_most = _sigmoid(graph, graph("Sub", np.array([-np.inf, *loss.thresholds, np.inf]), raw))
    shares = graph("MatMul", at_most, np.diff(np.eye(len(loss.grades) + 1), axis=1))
    if model.classes is None:
        return graph("MatMul", shares, loss.grades[:, None])
    return shares if loss.ranks is None else graph.columns(shares, loss.ranks)


_OWN: dict[object, Callable[[Graph, Tensor, Model], Tensor]] = {
    Gaussian.inverse_link: _location_and_scale,
    StudentT.inverse_link: _location_and_scale,
    Quantile.inverse_link: _sorted_quantiles,
    Ordinal.inverse_link: _grades,
}


def response(graph: Graph, raw: Tensor, model: Model) -> Tensor:
    if name := named_link(model.loss):
        return _NAMED[name](graph, raw)
    loss = type(model.loss)
    has_own_classes = model.loss.defines("class_probabilities") and (
        loss.class_probabilities is not Ordinal.class_probabilities
    )
    if loss.inverse_link not in _OWN or has_own_classes:
        what = f"the Python code by which the loss {model.loss.label} predicts"
        raise cannot_hold("ONNX", what, f"Give it a link_name instead: {', '.join(_NAMED)}.")
    return _OWN[loss.inverse_link](graph, raw, model)
