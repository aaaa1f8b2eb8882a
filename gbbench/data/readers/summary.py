"""What was understood of a dataset, in words."""

from collections import Counter
from collections.abc import Sequence

from gbbench.data.dataset import Dataset
from gbbench.data.encoding.schema import Schema
from gbbench.data.encoding.words import NEVER_REPEATS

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
    form = f" ({dataset.form})" if dataset.form else ""
    lines = [
        f"Data: {dataset.name}, {len(dataset.y):,} rows, {schema.n_features:,} features{form}",
        f"Task: {dataset.task} on {roles.pop('target', 'the label')}: {_outcome(dataset)}",
        *(f"{role.title()}: {name}" for role, name in roles.items()),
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


def _outcome(dataset: Dataset) -> str:
    if dataset.has_classes:
        counts = sorted(Counter(dataset.y).items())
        return _listed([f"{label} ({count:,})" for label, count in counts])
    span = f"{dataset.y.min():g} to {dataset.y.max():g}"
    return span if dataset.queries is None else f"{span}, in {len(set(dataset.queries)):,} queries"


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more
