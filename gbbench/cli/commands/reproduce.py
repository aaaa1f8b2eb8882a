from pathlib import Path
from typing import Annotated

import typer

from gbbench.cli.options import Plugins, Scheduler, Workers


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Experiments to run.", show_default="all"),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Few seeds and small data. Never replaces full results.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder to write.", show_default="results, or results/quick"),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    plugin: Plugins = None,
) -> None:
    """Run the experiments, judge their claims and write the report."""
    from gbbench.studies.reproduce import reproduce

    done = reproduce(names or (), quick, out, workers, scheduler)
    if quick:
        typer.echo("A quick run shows that everything works; its verdicts mean little.", err=True)
    if done.report:
        typer.echo(f"Report: {done.report}")
    if done.failures:
        typer.echo(f"Error: these experiments failed: {', '.join(done.failures)}.", err=True)
        raise typer.Exit(1)
