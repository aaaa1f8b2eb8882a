from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import FILES, with_data_options
from gbbench.cli.options import Assignments, Plugins, parse_settings
from gbbench.files import is_stream


@with_data_options
def command(
    data_options: dict[str, Any],
    data: Annotated[str, typer.Argument(help=f"{FILES}, a built-in table or openml:ID.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    settings: Assignments = None,
    valid: Annotated[
        str | None, typer.Option(metavar="DATA", help="Validate on this, not on held-out rows.")
    ] = None,
    valid_sheet: Annotated[
        str | None, typer.Option(metavar="SHEET", help="The sheet to validate on.")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=0.9,
            help="The share of rows to validate on. 0 for none.",
            show_default="five folds of a small table; else auto's trials, or 0.2",
        ),
    ] = None,
    stream: Annotated[
        bool | None, typer.Option(help="Read the file in batches.", show_default="if it is large")
    ] = None,
    track: Annotated[bool, typer.Option(help="Log the run to MLflow.")] = True,
    force: Annotated[
        bool, typer.Option("--force", help="Replace MODEL even if it is not a model.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Fit a model to a table, score it and save it. The booster is auto, unless you set trees."""
    from gbbench.data.readers.spec import DataSpec
    from gbbench.studies.train import train
    from gbbench.studies.train_log import log_training
    from gbbench.tracking import TrackingError

    spec = DataSpec.of(data, **data_options)
    valid = valid or (data if valid_sheet else None)
    held = DataSpec.of(valid, sheet=valid_sheet, **spec.format_options) if valid else None
    trained = train(spec, out, parse_settings(settings), held, holdout, stream, force)
    typer.echo(f"Saved {out}: {trained.model.n_rounds_:,} rounds on {trained.rows:,} rows")
    if track:
        try:
            with _readable(out, trained.model) as model_file:
                log_training(trained, model_file, plugin or [], spec.path)
        except TrackingError as error:
            typer.echo(f"The model is saved, but the run is not logged. {error}", err=True)


@contextmanager
def _readable(out: Path, model: Any) -> Iterator[Path]:
    """The saved model's file, or a copy if it went down a pipe."""
    if not is_stream(out):
        yield out
        return
    with TemporaryDirectory() as folder:
        model.save(copy := Path(folder, "model.gbb"))
        yield copy
