import re
from pathlib import Path
from typing import Annotated

import typer

from gbbench.cli.options import Assignments, Plugins, parse_settings


def command(
    name: Annotated[str, typer.Argument(help="A loss, built in or from a plug-in.")],
    settings: Assignments = None,
    out: Annotated[Path, typer.Option(help="Folder for the plot.")] = Path("results/checks"),
    plugin: Plugins = None,
) -> None:
    """Test a loss's derivatives, start value and fit, and plot it."""
    from gbbench.registry import lookup
    from gbbench.report.loss_plot import loss_figure
    from gbbench.report.style import save_figure
    from gbbench.studies.loss_check import LossCheck

    given = {key.removeprefix("loss."): v for key, v in parse_settings(settings).items()}
    check = LossCheck(lookup("loss", name)(**given))
    failed = []
    for result in check.results():
        typer.echo(f"{result.status:8}{result.check:14}{result.detail}")
        if result.status == "FAILED":
            failed.append(result.check)
    if "shape" not in failed:
        out.mkdir(parents=True, exist_ok=True)
        drawing = loss_figure(check.loss, check.y, check.n_outputs)
        picture = save_figure(drawing, out / re.sub(r"\W", "_", name))
        typer.echo(f"Plot: {picture}")
    typer.echo(f"{name} failed: {', '.join(failed)}." if failed else f"{name} passed.")
    raise typer.Exit(1 if failed else 0)
