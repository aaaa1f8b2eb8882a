"""The values of a repeated `--set KEY=VALUE`."""

from collections.abc import Iterable
from typing import Any

from gbbench.errors import InputError
from gbbench.studies.config import parse_yaml


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Each value is YAML, as in a config: `3`, `1e-2`, `dart` or `{age: 1}`."""
    settings = {}
    for assignment in assignments:
        key, sign, value = (part.strip() for part in assignment.partition("="))
        if not (key and sign and value):
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        settings[key] = parse_yaml(value, f"--set {key}")
    return settings
