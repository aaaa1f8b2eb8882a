"""`gbbench check`. The tests of one kind of part are the `CHECK` of the file named after it."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from gbbench.errors import InputError, unknown
from gbbench.registry import KINDS, components
from gbbench.studies.checks.base import Check


def check_of(name: str, parameters: Mapping[str, Any], data: object = None) -> Check:
    """The tests of the part `name`, or `KIND.name`, on made-up rows or on those of `data`."""
    kinds = [module.name for module in pkgutil.iter_modules(__path__) if module.name in KINDS]
    parts = [(kind, own) for kind in kinds for own in components(kind)]
    found = [(kind, own) for kind, own in parts if name in (own, f"{kind}.{own}")]
    if not found:
        raise unknown(" or ".join(kinds), name, [own for _, own in parts])
    if len(found) > 1:
        raise InputError(f"Say which {name} to check: {' or '.join(map('.'.join, found))}.")
    kind, own = found[0]
    given = {key.removeprefix(f"{kind}."): value for key, value in parameters.items()}
    return import_module(f"{__name__}.{kind}").CHECK(components(kind)[own](**given), data)
