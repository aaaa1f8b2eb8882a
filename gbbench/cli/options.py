"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.errors import InputError
from gbbench.workers.plugins import load_plugin


def _load_plugins(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or []:
        load_plugin(path)
    return paths


Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        help="A file that registers components. May be repeated.",
        callback=_load_plugins,
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a parameter. May be repeated."),
]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Local worker processes.", show_default="one a core")
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Threads for each fit.", show_default="cores ÷ workers")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
StudyName = Annotated[str | None, typer.Option(help="In place of the config's name.")]
Trials = Annotated[int | None, typer.Option(help="In place of the config's number of trials.")]
SamplerName = Annotated[
    str | None, typer.Option(help="One of Optuna's samplers, such as tpe, random or cmaes.")
]
PrunerName = Annotated[
    str | None, typer.Option(help="One of Optuna's pruners, such as hyperband or median.")
]
MetricName = Annotated[str | None, typer.Option(help="In place of the config's metric.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {key: value for key, value in options.items() if value not in (None, [], {})}


def parse_settings(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Each value is YAML, as in a config: `3`, `1e-2`, `dart` or `{age: 1}`."""
    from gbbench.studies.config import parse_yaml

    settings = {}
    for assignment in assignments or ():
        key, sign, value = (part.strip() for part in assignment.partition("="))
        if not (key and sign and value):
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        settings[key] = parse_yaml(value, f"--set {key}")
    return settings
