"""The options that say how to read a table, for every command that takes one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

from gbbench.cli.options import given
from gbbench.errors import InputError

Command = Callable[..., None]
FILES = "A text table, xlsx, Parquet (or a folder of it), Feather, ARFF or LibSVM, packed or not"


def _column(help: str, kind: type = str, metavar: str = "COLUMN") -> object:
    panel = "Columns, by name or by position (0 is the first, -1 the last)"
    return Annotated[kind | None, typer.Option(help=help, metavar=metavar, rich_help_panel=panel)]


def _format(kind: type, help: str, *flags: str) -> object:
    panel = "Text files and workbooks (worked out when not given)"
    return Annotated[kind | None, typer.Option(*flags, help=help, rich_help_panel=panel)]


COLUMN_OPTIONS = {
    "target": _column("What to predict. Repeat it for several targets or labels.", list[str]),
    "weight": _column("The weight of each row."),
    "query": _column("Rank the rows within each value of this column."),
    "group": _column("Keep rows with the same value on one side of a validation split."),
    "offset": _column("Add it to the raw score, in training and in predictions."),
    "exposure": _column("The time or size that a count is per. Its logarithm is the offset."),
    "column": _column(
        "Hand it to the loss and the metrics, as in event=status. May be repeated.",
        list[str],
        "NAME=COLUMN",
    ),
    "drop": _column("Leave it out. May be repeated.", list[str]),
    "categorical": _column("Treat its values as categories. May be repeated.", list[str]),
    "task": Annotated[
        str | None,
        typer.Option(
            help="regression, classification, binary, multiclass or ranking.",
            show_default="from the target",
        ),
    ],
}
FORMAT_OPTIONS = {
    "sheet": _format(str, "A workbook's sheet, by name or by position (0 is the first)."),
    "header": _format(bool, "Whether the first row names the columns.", "--header/--no-header"),
    "separator": _format(str, "One character, or 'tab'."),
    "decimal": _format(str, "The decimal mark: . or ,"),
    "day_first": _format(bool, "How to read 01/02/2024.", "--day-first/--month-first"),
    "encoding": _format(str, "Needed beyond UTF-8, UTF-16 and Windows-1252."),
}


def _gathering(options: Mapping[str, object]) -> Callable[[Command], Command]:
    """A decorator that swaps a command's `data_options` parameter for `options`.

    The command receives those that were given, ready for `DataSpec.of(data, **data_options)`.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**arguments: object) -> None:
            values = {name: arguments.pop(name, None) for name in options}
            command(**arguments, data_options=given(**values))

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(command).parameters.values()
        parameters = [p.replace(kind=keyword) for p in own if p.name != "data_options"]
        parameters += [
            inspect.Parameter(name, keyword, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {p.name: p.annotation for p in parameters}
        return gathered

    return decorate


def data_sources(data: Sequence[str], options: Mapping[str, object]) -> list[dict[str, Any]]:
    """Each `--data` with its options, as a config would give it."""
    if not data:
        if options:
            raise InputError(f"--{next(iter(options)).replace('_', '-')} goes with --data.")
        return []
    from gbbench.data.readers.spec import DataSpec

    specs = (DataSpec.of(each, **options) for each in data)
    return [spec.model_dump(mode="json", exclude_defaults=True) for spec in specs]


def data_source(data: str | None, options: Mapping[str, object]) -> dict[str, Any] | None:
    return next(iter(data_sources([data] if data else [], options)), None)


with_data_options = _gathering(COLUMN_OPTIONS | FORMAT_OPTIONS)
with_format_options = _gathering(FORMAT_OPTIONS)
