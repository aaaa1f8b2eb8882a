"""The stage of encoders in a model file: a description, and one member of bytes."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError
from gbbench.model.encoding import Encoding, FittedEncoder
from gbbench.registry import components, resolve

Dtype = Annotated[str, Field(pattern=r"^(\|[biu]1|<[iuf][248])$")]


class StoredEncoding(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # Each one's name and parameters, and the type and shape of each array of its state.
    encoders: list[tuple[dict[str, Any], dict[str, tuple[Dtype, list[NonNegativeInt]]]]]
    n_levels: list[NonNegativeInt]
    n_seen: NonNegativeInt


def describe_encoding(encoding: Encoding) -> tuple[StoredEncoding, bytes]:
    described, content = [], [encoding.seen.astype("<u4").tobytes()]
    for encoder, state in encoding.encoders:
        arrays = {name: a.astype(a.dtype.newbyteorder("<")) for name, a in state.items()}
        shapes = {name: (a.dtype.str, list(a.shape)) for name, a in arrays.items()}
        described.append((encoder.spec, shapes))
        content += [array.tobytes() for array in arrays.values()]
    n_levels, n_seen = encoding.n_levels.tolist(), len(encoding.seen)
    stored = StoredEncoding(encoders=described, n_levels=n_levels, n_seen=n_seen)
    return stored, b"".join(content)


def restored_encoding(stored: StoredEncoding, content: np.ndarray, schema: Schema) -> Encoding:
    """Encoders index with NumPy, which checks bounds, so a trial on a few rows is check enough."""
    at = 0

    def read(dtype: str, shape: list[int]) -> np.ndarray:
        nonlocal at
        first, at = at, at + math.prod(shape) * np.dtype(dtype).itemsize
        return content[first:at].copy().view(dtype).reshape(shape)

    seen, encoders = read("<u4", [stored.n_seen]), []
    for spec, shapes in stored.encoders:
        if spec["name"] not in components("encoder"):
            raise InputError(
                f"It needs the plug-in encoder {spec['name']!r}. "
                "Register that first, or pass --plugin FILE.py."
            )
        state = {name: read(*shape) for name, shape in shapes.items()}
        encoders.append(FittedEncoder(resolve("encoder", spec), state))
    n_levels = np.array(stored.n_levels, np.int64)
    fits = n_levels.shape == schema.n_levels.shape and (n_levels <= schema.n_levels).all()
    if not (fits and at == len(content)):
        raise ValueError("invalid encoders")
    encoding = Encoding(encoders, n_levels, seen)
    encoding.apply(np.array([0 * n_levels, n_levels - 1, np.nan * n_levels]))
    if len((columns := encoding.schema(schema)).names or ()) != columns.n_features:
        raise ValueError("invalid names of extra columns")
    return encoding
