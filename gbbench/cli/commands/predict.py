from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import FILES, with_format_options
from gbbench.cli.options import Plugins
from gbbench.files import is_stream


@with_format_options
def command(
    data_options: dict[str, Any],
    model: Annotated[Path, typer.Argument(help="A saved model.")],
    data: Annotated[str, typer.Argument(help=f"{FILES}, or a built-in table.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .csv.gz or .parquet file.")],
    force: Annotated[
        bool, typer.Option("--force", help="Replace FILE even if it holds no predictions.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Write a prediction, and any probabilities, for each row of a table."""
    from gbbench.data.readers.spec import DataSpec
    from gbbench.studies.predict import predict_file

    written, unseen = predict_file(model, DataSpec.of(data, **data_options), out, force)
    for name, rows in unseen.items():
        what = "a category that was absent or too rare in training, taken as missing"
        typer.echo(f"{name!r}: {rows:,} rows have {what}.", err=True)
    typer.echo(f"Wrote {written:,} predictions to {out}", err=is_stream(out))
