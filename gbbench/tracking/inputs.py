"""What a logged model takes: its features, then any margin. And a few rows of that, to show."""

import datetime as dt
import math
from typing import TYPE_CHECKING

import numpy as np

from gbbench.data.encoding.columns import as_table
from gbbench.data.encoding.features import Feature
from gbbench.data.encoding.matrix import AnyTable, Batches, is_sparse
from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError

if TYPE_CHECKING:
    from gbbench.model.ensemble import Model

MARGIN = "base_margin"
EXAMPLE_ROWS, EXAMPLE_CELLS = 5, 50_000
_EPOCH = dt.datetime(1970, 1, 1)

Cell = str | float | bool | None


def margin_columns(model: "Model") -> list[str]:
    """Their names in a frame. In an array they are the last."""
    if model.offset:
        return [model.offset.column]
    width = model.n_outputs if model.needs_margin else 0
    names = [MARGIN] if width == 1 else [f"{MARGIN}_{output}" for output in range(width)]
    for name in set(names) & set(model.schema.names or ()):
        raise InputError(f"A logged model reads its margin from {name!r}, which is a feature here.")
    return names


def split_margin(model: "Model", X: object) -> tuple[AnyTable, np.ndarray | None]:
    """The features, and the values of its `margin_columns` if `X` has them."""
    table, names = as_table(X), margin_columns(model)
    if not names:
        return table, None
    if hasattr(table, "columns"):
        return table, table[names].to_numpy() if set(names) <= set(table.columns) else None
    if table.shape[1] != (width := model.schema.n_features) + len(names):
        return table, None
    if is_sparse(table):
        return table.tocsr()[:, :width], table.tocsr()[:, width:].toarray()
    return table[:, :width], table[:, width:]


def first_rows(X: object) -> AnyTable:
    table = as_table(X)
    if isinstance(table, Batches):
        return first_rows(next(table.frames()))
    if not table.shape[0]:
        raise InputError("The example has no rows.")
    if hasattr(table, "columns"):
        return table.head(EXAMPLE_ROWS)
    return (table.tocsr() if is_sparse(table) else table)[:EXAMPLE_ROWS]


def typed_rows(schema: Schema, X: "AnyTable | None") -> np.ndarray:
    """`X` as the model understands it, in Python's own types. Without one, a row is made up."""
    encoded = np.zeros((1, schema.n_features)) if X is None else schema.encode(X)
    rows = encoded.toarray() if hasattr(encoded, "toarray") else np.asarray(encoded)
    features = list(map(schema.feature, range(schema.n_features)))
    return np.array([list(map(_decoded, features, row)) for row in rows.tolist()], object)


def _decoded(feature: Feature, code: float) -> Cell | dt.datetime | dt.timedelta:
    if feature.kind == "unused" or not math.isfinite(code):
        return None
    if feature.levels:
        return feature.levels[int(code)]
    if feature.kind in ("date", "duration"):
        length = dt.timedelta(seconds=code)
        return _EPOCH + length if feature.kind == "date" else length
    return bool(code) if feature.kind == "boolean" else code


def in_json(value: Cell | dt.datetime | dt.timedelta) -> Cell:
    if isinstance(value, dt.datetime):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        hours, rest = divmod(abs(value), dt.timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours}{str(rest).removeprefix('0')}"
    return value
