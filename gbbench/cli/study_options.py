"""Options of the commands that spread work over workers."""

from typing import Annotated, Any

import typer

Workers = Annotated[
    int | None, typer.Option(min=1, help="Local worker processes.", show_default="one a core")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
StudyName = Annotated[str | None, typer.Option(help="In place of the config's name.")]
Trials = Annotated[int | None, typer.Option(help="In place of the config's number of trials.")]


def config_changes(**options: Any) -> dict[str, Any]:
    """The options that were given, as keys of a config."""
    return {key: value for key, value in options.items() if value is not None}
