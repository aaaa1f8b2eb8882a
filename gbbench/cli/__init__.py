"""The command line: arguments in, one call, output out.

Each module in `commands` has a `command` function, and imports what it needs inside that function
so that `--help` stays quick.
"""

import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from threading import Timer

import typer

from gbbench.cli import commands
from gbbench.cli.links import print_links
from gbbench.errors import InputError

TIDYING_SECONDS = 10


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Fast, pluggable gradient boosting for research.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(print_links)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    return app


def _terminate(*_: object) -> None:
    """Tidy up as after Ctrl-C, but end for certain: an exception is lost in a finaliser."""
    deadline = Timer(TIDYING_SECONDS, os._exit, [128 + signal.SIGTERM])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Each warning is one line, said once however many fits raise it."""

    @cache
    def say(text: str) -> None:
        typer.echo(f"Warning: {' '.join(text.split())}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(str(message))
        yield


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    try:
        with _plain_warnings():
            build_app()(prog_name="gbbench")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
