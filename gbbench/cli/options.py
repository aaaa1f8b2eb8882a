"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gbbench.registry import load_plugin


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
