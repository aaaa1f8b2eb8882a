"""Which booster `gbbench train` uses when none is named, and how it tells what `auto` chose."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gbbench.boosters.auto import Auto
from gbbench.data.dataset import Dataset
from gbbench.data.encoding.matrix import Batches
from gbbench.estimators import estimator_for, used_parameters
from gbbench.registry import parameter_types, resolve
from gbbench.studies.validation import FEWEST_TO_SPLIT


def default_booster(settings: Mapping[str, Any], dataset: Dataset) -> tuple[str, str]:
    """Its name, and the reason if that is not `auto`."""
    own = {f"booster.{name}" for name in parameter_types(Auto)}
    if own & settings.keys():
        return "auto", ""
    # `auto` takes a number of rounds only as a ceiling, which is not what was asked for.
    taken = used_parameters("auto") - {"booster", "n_estimators", "warm_start"}
    others = [key for key in settings if key.partition(".")[0] not in taken]
    loss = estimator_for(dataset.task, **settings).loss
    n_rows = len(dataset.y) if dataset.weight is None else np.count_nonzero(dataset.weight)
    reasons = {
        f"{', '.join(others)} {'is' if len(others) == 1 else 'are'} set": others,
        "the table is streamed": isinstance(dataset.X, Batches),
        "the loss changes as it trains": loss and resolve("loss", loss).defines("update"),
        "the rows are too few for auto's trials": n_rows < FEWEST_TO_SPLIT,
    }
    return next(
        (("gbtree", f", as {why}") for why, holds in reasons.items() if holds), ("auto", "")
    )


def blend_in_words(model: Any) -> list[str]:
    """A line for each member that a recipe chose, and one for those that it dropped."""
    lines = []
    for member in model.blend_:
        own = member["parameters"]
        shape = "symmetric " * (own.get("grow_policy") == "symmetric")
        parts = [
            f"{own['n_estimators']:,} rounds of {shape}trees",
            *["random cuts"] * (own.get("splitter") == "random"),
            *["linear leaves"] * (own.get("leaf_model") == "linear"),
            *(name.replace("_", " ") for name in own["encoders"]),
        ]
        lines.append(f"  {member['name']}, of weight {member['weight']:.2f}: {', '.join(parts)}")
    kept = {member["name"] for member in model.blend_}
    dropped = ", ".join(dict.fromkeys(t["name"] for t in model.trials_ if t["name"] not in kept))
    return ["The model blends:", *lines, *[f"  Tried and left out: {dropped}"] * bool(dropped)]
