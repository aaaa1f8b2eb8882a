from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import with_data_options
from gbbench.cli.options import Assignments, Plugins, parse_settings


@with_data_options
def command(
    data_options: dict[str, Any],
    data: Annotated[
        str, typer.Argument(help="CSV, TSV, Parquet, LibSVM, a built-in table or openml:ID.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    settings: Assignments = None,
    valid: Annotated[
        str | None, typer.Option(metavar="DATA", help="Validate on this, not on held-out rows.")
    ] = None,
    holdout: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share of rows to validate on. 0 for none.")
    ] = 0.2,
    stream: Annotated[
        bool | None, typer.Option(help="Read the file in batches.", show_default="if it is large")
    ] = None,
    track: Annotated[bool, typer.Option(help="Log the run to MLflow.")] = True,
    plugin: Plugins = None,
) -> None:
    """Fit a model to a table, score it and save it."""
    from gbbench.data.spec import DataSpec
    from gbbench.studies.train import train
    from gbbench.studies.train_log import log_training
    from gbbench.tracking import TrackingError

    spec = DataSpec.of(data, **data_options)
    trained = train(spec, out, parse_settings(settings), valid, holdout, stream)
    typer.echo(f"Saved {out}: {trained.model.n_rounds_:,} rounds on {trained.rows:,} rows")
    if track:
        try:
            log_training(trained, out, plugin or [])
        except TrackingError as error:
            typer.echo(f"The model is saved, but the run is not logged. {error}", err=True)
        else:
            typer.echo("Browse the run with: gbbench ui")
