from functools import partial
from typing import Annotated

import typer

from gbbench.cli.options import Plugins


def command(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, show_default="5000, or else a free one")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Browse the logged runs in MLflow, on this machine only."""
    from gbbench.tracking.ui import serve

    serve(port, partial(print, flush=True))
