"""The command line: arguments in, one call, output out.

Each module in `commands` has a `command` function, and imports what it needs inside that function
so that `--help` stays quick.
"""

import pkgutil
import signal
import sys
from importlib import import_module

import typer

from gbbench.cli import commands
from gbbench.errors import InputError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Fast, pluggable gradient boosting for research.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    return app


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up, as after Ctrl-C
    try:
        build_app()(prog_name="gbbench")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
