"""Options of the commands that spread work over workers."""

from typing import Annotated

import typer

Workers = Annotated[
    int | None, typer.Option(min=1, help="Local worker processes.", show_default="one a core")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
