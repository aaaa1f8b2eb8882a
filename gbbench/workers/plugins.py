"""Plug-in files, with the modules beside them that they import."""

import ast
import importlib
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from gbbench import registry

Files = dict[str, bytes]  # by path from the plug-in's folder

_folders: list[str] = []  # that were added to the end of sys.path, latest first
_modules: dict[str, Files] = {}  # the top-level modules beside plug-ins, as they were loaded
_neighbours: dict[str, Files] = {}  # by plug-in module


def load_plugin(path: str | os.PathLike[str]) -> None:
    """`registry.load_plugin`, for a file that may import those beside it.

    The plug-in runs again if one of those has changed, as on a Dask worker that outlives a study.
    """
    if (file := Path(path)).is_file():
        _search_last(str(file.resolve().parent))
        found, name = _imports_beside(file.resolve()), registry.plugin_name(file.read_bytes())
        for module, files in found.items():
            if _modules.setdefault(module, files) != files:
                _modules[module] = files
                for loaded in [each for each in sys.modules if each.partition(".")[0] == module]:
                    del sys.modules[loaded]
        everything = {path: text for files in found.values() for path, text in files.items()}
        if _neighbours.get(name, everything) != everything:
            sys.modules.pop(name, None)
        _neighbours[name] = everything
    registry.load_plugin(path)


def neighbours(plugin_module: str) -> Files:
    """What a loaded plug-in imports from beside it, directly or not."""
    return _neighbours.get(plugin_module, {})


def is_neighbour(module: str) -> bool:
    return module.partition(".")[0] in _modules


def _search_last(folder: str) -> None:
    """Last, so that a user's random.py cannot stand in for Python's."""
    others = [entry for entry in sys.path if entry not in _folders]
    _folders[:] = [each for each in dict.fromkeys([folder, *_folders]) if each not in others]
    sys.path[:] = [*others, *_folders]
    importlib.invalidate_caches()


def _imports_beside(plugin: Path) -> dict[str, Files]:
    """By reading the text, which also finds imports inside functions that have yet to run."""
    folder, unread, found = plugin.parent, [plugin], dict[str, Files]()
    while unread:
        for module in _imported_by(unread.pop()) - found.keys():
            spec = PathFinder.find_spec(module)
            places = spec and (spec.submodule_search_locations or [str(spec.origin)])
            if places and (home := Path(next(iter(places))).resolve()).parent == folder:
                files = sorted(home.rglob("*.py")) if home.is_dir() else [home]
                found[module] = {str(f.relative_to(folder)): f.read_bytes() for f in files}
                unread += files
    return found


def _imported_by(file: Path) -> set[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # running it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names} - {"gbbench", *sys.stdlib_module_names}
