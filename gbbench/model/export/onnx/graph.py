"""Writing an ONNX graph as a formula."""

from typing import TYPE_CHECKING, Any, NewType

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import gbbench
from gbbench.model.export.common import library

if TYPE_CHECKING:
    from onnx import ModelProto

onnx = library("onnx")
Tensor = NewType("Tensor", str)  # by its name
_OPSETS = {"": 21, "ai.onnx.ml": 5}
_OF_ML = ("LabelEncoder", "TreeEnsemble")


class Graph:
    def __init__(self) -> None:
        self._proto = onnx.GraphProto(name="gbbench")
        self._names = {""}

    def __call__(self, operator: str, *inputs: Tensor | ArrayLike, **attributes: Any) -> Tensor:
        """An operator's first output. Numbers and arrays among the inputs become constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [self._name() for _ in range(2 if operator == "TopK" else 1)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = onnx.numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in _OF_ML else ""
        node = onnx.helper.make_node(operator, names, outputs, domain=domain, **attributes)
        self._proto.node.append(node)
        return outputs[0]

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return self("Cast", tensor, to=_type(dtype))

    def columns(self, matrix: Tensor, positions: ArrayLike) -> Tensor:
        return self("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def beside(self, *matrices: Tensor) -> Tensor:
        return self("Concat", *matrices, axis=1)

    def filled(self, tensor: Tensor, fill: Tensor | ArrayLike) -> Tensor:
        """With `fill` for NaN."""
        return self("Where", self("IsNaN", tensor), fill, tensor)

    def clipped(self, tensor: Tensor, low: Tensor | ArrayLike, high: Tensor | ArrayLike) -> Tensor:
        return self("Min", self("Max", tensor, low), high)

    def input(self, name: str, dtype: DTypeLike, width: int) -> Tensor:
        self._proto.input.append(_declared(name := self._name(name), dtype, [width]))
        return name

    def output(self, name: str, tensor: Tensor, like: np.ndarray) -> None:
        """`like` has the output's type and, after its rows, its shape."""
        flat = self("Reshape", tensor, [-1, *like.shape[1:]])
        self._proto.node.append(
            onnx.helper.make_node("Identity", [flat], [name := self._name(name)])
        )
        self._proto.output.append(_declared(name, like.dtype, like.shape[1:]))

    def model(self, about: dict[str, str]) -> "ModelProto":
        model = onnx.helper.make_model_gen_version(
            self._proto,
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="gbbench",
            producer_version=gbbench.__version__,
        )
        onnx.helper.set_model_props(model, about)
        return model

    def _constant(self, values: ArrayLike) -> Tensor:
        self._proto.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(values), name := self._name())
        )
        return name

    def _name(self, wanted: str | None = None) -> Tensor:
        name = f"_{len(self._names)}" if wanted is None else wanted
        while name in self._names:
            name += "_"
        self._names.add(name)
        return Tensor(name)


def _type(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(name: str, dtype: DTypeLike, shape: Any) -> Any:
    return onnx.helper.make_tensor_value_info(name, _type(dtype), ["rows", *shape])
