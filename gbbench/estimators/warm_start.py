"""What a fit that continues a model may change."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbbench.data.encoding.schema import Schema
from gbbench.errors import InputError
from gbbench.estimators.parameters import parts_of, storable
from gbbench.losses.base import own_copy
from gbbench.model.ensemble import Model


def resumed(
    old: Model,
    fitted_with: Mapping[str, Any],
    fresh: Model,
    asked: Mapping[str, Any],
    n_estimators: int,
) -> Model:
    """`old`, ready for the rounds that `fresh` would have got under the parameters now asked."""
    if n_estimators < len(old.rounds):
        raise InputError(
            f"With warm_start, n_estimators={n_estimators} is the total, and the model "
            f"already has {len(old.rounds)} rounds."
        )
    if fresh.loss.defines("update") and storable(asked["loss"]) == storable(fitted_with["loss"]):
        fresh.loss = own_copy(old.loss)  # with what it has learnt
    probe = old.start[:, None] + 0.5
    before, now = ((m.task, m.combine, m.n_outputs) for m in (old, fresh))
    same_link = before == now and np.array_equal(old.response(probe), fresh.response(probe))
    if not (same_link and _extends(fresh.schema, old.schema)):
        raise InputError("warm_start cannot change the features, link or kind of booster.")
    marked = asked["categorical_features"], fitted_with["categorical_features"]
    if storable(marked[0]) != storable(marked[1]):
        raise InputError("warm_start cannot change categorical_features.")
    wanted = [encoder.spec for encoder in parts_of("encoders", asked["encoders"] or [])]
    learnt = old.encoding.encoders if old.encoding else []
    if storable(wanted) != storable([fitted.encoder for fitted in learnt]):
        raise InputError("warm_start cannot change the encoders, whose columns the rounds read.")
    model = old.with_levels(fresh.schema)  # a copy, so that a failed fit loses nothing
    model.loss = fresh.loss
    return model


def _extends(new: Schema, old: Schema) -> bool:
    """Whether two schemas differ only in levels that `new` has appended."""
    cut = {
        at: replace(feature, levels=feature.levels[: len(old.feature(at).levels)])
        for at, feature in new.typed.items()
    }
    return replace(new, typed=cut) == old
