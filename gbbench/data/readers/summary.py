"""What was understood of a dataset, in words."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.schema import Schema
from gbbench.data.encoding.words import NEVER_REPEATS
from gbbench.data.readers.spec import targets_of

_SHOWN = 30
_HEADINGS = {
    "number": "Numbers",
    "boolean": "Booleans",
    "date": "Dates",
    "duration": "Times",
    "category": "Categories (levels)",
    "ordinal": "Ordered categories (levels)",
}


def describe(dataset: Dataset, schema: Schema | None = None) -> list[str]:
    """Lines that give the size, the task, the type of each column and whatever was left out."""
    schema = schema or Schema.infer(dataset.X, dataset.weight)
    roles = dict(dataset.layout.get("roles", {}))
    targets = dataset.y.reshape(len(dataset.y), -1).T
    task = "several labels" if dataset.has_classes and len(targets) > 1 else dataset.task
    names = targets_of(roles) or ["the label"] * len(targets)
    outcomes = [
        f"{name}: {_outcome(dataset, y)}" for name, y in zip(names[:_SHOWN], targets, strict=False)
    ]
    form = f" ({dataset.form})" if dataset.form else ""
    lines = [
        f"Data: {dataset.name}, {len(dataset.y):,} rows, {schema.n_features:,} features{form}",
        f"Task: {task} on {'; '.join(outcomes)}",
        *(
            f"{r[0].upper()}{r[1:]}: {name}"
            for r, name in roles.items()
            if not r.startswith("target")
        ),
    ]
    by_kind: dict[str, list[str]] = {kind: [] for kind in _HEADINGS}
    left_out = dict(dataset.left_out)
    for position, name in enumerate(schema.names or ()):
        feature = schema.feature(position)
        if feature.kind == "unused":
            left_out[name] = f"empty, {NEVER_REPEATS}"
        else:
            levels = f" ({len(feature.levels):,})" if feature.levels else ""
            by_kind[feature.kind].append(name + levels)
    lines += [f"{_HEADINGS[kind]}: {_listed(names)}" for kind, names in by_kind.items() if names]
    if left_out:
        lines.append(f"Left out: {_listed([f'{name} ({why})' for name, why in left_out.items()])}")
    # Names come from the file, and must not be able to move the cursor or change colours.
    return ["".join(c if c.isprintable() else " " for c in line) for line in lines]


def _outcome(dataset: Dataset, y: np.ndarray) -> str:
    if dataset.has_classes:
        counts = sorted(Counter(y).items())
        return _listed([f"{label} ({count:,})" for label, count in counts])
    span = f"{y.min():g} to {y.max():g}"
    return span if dataset.queries is None else f"{span}, in {len(set(dataset.queries)):,} queries"


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more
