import re
from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import data_source, with_data_options
from gbbench.cli.options import Assignments, Plugins, parse_settings


@with_data_options
def command(
    data_options: dict[str, Any],
    name: Annotated[str, typer.Argument(help="A part of any kind, built in or from a plug-in.")],
    settings: Assignments = None,
    data: Annotated[
        str | None, typer.Option(help="A file or a built-in table, in place of made-up rows.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for a loss's plot.")] = Path("results/checks"),
    plugin: Plugins = None,
) -> None:
    """Test a loss, booster or other part against its contract."""
    from gbbench.studies.checks import check_of

    check = check_of(name, parse_settings(settings), data_source(data, data_options))
    failed = []
    for result in check.results():
        typer.echo(f"{result.status:8}{result.check:14}{result.detail}")
        if result.status == "FAILED":
            failed.append(result.check)
    if picture := check.draw(out / re.sub(r"\W", "_", name)):
        typer.echo(f"Plot: {picture}")
    typer.echo(f"{name} failed: {', '.join(failed)}." if failed else f"{name} passed.")
    raise typer.Exit(1 if failed else 0)
