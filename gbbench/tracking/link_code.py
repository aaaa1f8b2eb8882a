"""A plug-in file that stands in for a loss from a script or a notebook, where a model is served.

A prediction needs only the loss's link, so only that is written out, as source and not as a pickle.
"""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np

from gbbench.losses.base import Loss, by_row

_FACTS = ("task", "n_outputs", "link_name")
_HEAD = [
    "from __future__ import annotations",
    "from math import inf, nan",
    "import numpy",
    "import gbbench",
]


def stand_in(loss: Loss, start: np.ndarray) -> tuple[Loss, str] | None:
    """A loss with the same link and its file, unless they fail to agree around these raw scores."""
    probe = by_row(start[:, None] + np.linspace(-3, 3, 13 * len(start)).reshape(-1, len(start)).T)
    try:
        source = _Writer(loss).source()
        # A name of its own, so that loading the model never replaces the user's loss.
        name = f"{loss.label}_link_{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        exec(source, vars(module := ModuleType(name)))
        link = type(name, (module.Link,), {"__module__": name})()
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(link.inverse_link(probe), loss.inverse_link(probe))
    except Exception:  # the user's code, short of something that it uses
        return None
    return link, f'{source}\n\ngbbench.register("loss", {name!r})(Link)\n'


class _Writer:
    """Follows the link to the attributes, functions, modules and constants that it names."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._globals: dict[str, str] = {}
        self._members: dict[str, str] = {}

    def source(self) -> str:
        for name in (*_FACTS, *["inverse_link"] * self._loss.defines("inverse_link")):
            self._add_member(name)
        body = textwrap.indent("\n".join(self._members.values()), "    ")
        lines = [*_HEAD, *filter(None, self._globals.values()), "", "class Link(gbbench.Loss):"]
        return "\n".join([*lines, body])

    def _add_member(self, name: str) -> None:
        if name not in self._members:
            self._members[name] = ""
            value = getattr(self._loss, name)
            is_method = inspect.isfunction(getattr(value, "__func__", value))
            self._members[name] = self._function(value) if is_method else _assignment(name, value)

    def _add_global(self, name: str, value: object) -> None:
        if name in self._globals:
            return
        self._globals[name] = ""
        if inspect.ismodule(value):
            text = f"import {value.__name__} as {name}" if _is_installed(value.__name__) else ""
        elif not callable(value):
            text = _assignment(name, value)
        else:
            own = getattr(value, "__name__", name)
            if home := _library_with(own, value):
                text = f"from {home} import {own} as {name}"
            else:
                text = self._function(value) + (f"\n{name} = {own}" if own != name else "")
        del self._globals[name]  # it follows what it uses
        self._globals[name] = text

    def _function(self, given: Callable[..., object]) -> str:
        function = inspect.unwrap(getattr(given, "__func__", given))
        source = textwrap.dedent(inspect.getsource(function))
        outer = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        for node in _evaluated(ast.parse(source)):
            match node:
                case ast.Attribute(ast.Name("self"), name):
                    self._add_member(name)
                case ast.Name(name) if name in outer and name not in function.__code__.co_varnames:
                    self._add_global(name, outer[name])
        return source


def _evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """Every node but annotations."""
    yield node
    for child in ast.iter_child_nodes(node):
        if child not in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            yield from _evaluated(child)


def _assignment(name: str, value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"{name} = numpy.array({value.tolist()!r}, {value.dtype.name!r})[()]"
    return f"{name} = {value!r}"


def _library_with(name: str, value: object) -> str | None:
    """The shortest way to import it. SciPy's ufuncs do not know their module."""
    modules = {
        home: vars(each) for home, each in sys.modules.copy().items() if inspect.ismodule(each)
    }
    homes = [home for home, held in modules.items() if held.get(name) is value]
    return min(filter(_is_installed, homes), key=len, default=None)


def _is_installed(module: str) -> bool:
    root = module.partition(".")[0]
    file = Path(getattr(sys.modules.get(root), "__file__", None) or "")
    in_library = {"site-packages", "dist-packages"} & set(file.parts)
    return (
        (bool(in_library) and root != "__main__")
        or root == "gbbench"
        or root in sys.stdlib_module_names
    )
