from typing import Annotated, Any

import typer

from gbbench.cli.options import Plugins
from gbbench.errors import unknown
from gbbench.registry import KINDS, components, is_built_in, parameter_types


def command(
    kind: Annotated[
        str | None, typer.Argument(help=f"Only one of: {', '.join(KINDS)}.", show_default=False)
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Show every component, with its parameters and their defaults."""
    if kind is not None and kind not in KINDS:
        raise unknown("kind of component", kind, KINDS)
    for each in [kind] if kind else KINDS:
        found = components(each)
        width = max(map(len, found), default=0)
        typer.secho(each, bold=True)
        for name, component in found.items():
            for index, line in enumerate(_describe(component) or [""]):
                typer.echo(f"  {'' if index else name:{width}}  {line}".rstrip())
        typer.echo()


def _describe(component: Any) -> list[str]:
    task = getattr(component, "task", None)
    notes = [task if isinstance(task, str) else "", "" if is_built_in(component) else "plug-in"]
    note = ", ".join(filter(None, notes))
    summary = (component.__doc__ or "").strip().partition("\n")[0]
    defaults = ", ".join(f"{key}={getattr(component, key)!r}" for key in parameter_types(component))
    return [line for line in (f"[{note}] {summary}" if note else summary, defaults) if line]
