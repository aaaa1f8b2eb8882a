"""A copy of a user's function that calls stand-ins for some library functions.

SciPy's `logsumexp` is plain Python that turns its argument into an array, so unlike a ufunc it
never asks a jet for its rule. Neither SciPy nor the user's module is changed: the copy has its own
globals.
"""

import builtins
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

StandIns = Mapping[Callable[..., Any], Callable[..., Any]]
HELPERS_DEEP = 4
LIBRARIES = ("numpy", "scipy")


def with_stand_ins(thing: Any, stand_ins: StandIns, depth: int = HELPERS_DEEP) -> Any:
    """`thing`, with the stand-ins wherever it, or a helper that it calls, names the originals."""
    inner = partial(with_stand_ins, stand_ins=stand_ins, depth=depth - 1)
    if isinstance(thing, ModuleType):
        return _Module(thing, stand_ins) if thing.__name__.startswith("scipy") else thing
    if isinstance(thing, FunctionType) and thing in stand_ins:
        return stand_ins[thing]
    if depth <= 0:
        return thing
    if isinstance(thing, partial):
        return partial(with_stand_ins(thing.func, stand_ins, depth), *thing.args, **thing.keywords)
    if isinstance(thing, MethodType) and isinstance(thing.__func__, FunctionType):
        owner = copy(thing.__self__)
        for name in _names(thing.__func__.__code__) if owner is not thing.__self__ else ():
            if callable(getattr(type(owner), name, None)):
                vars(owner)[name] = inner(getattr(thing.__self__, name))
        return MethodType(with_stand_ins(thing.__func__, stand_ins, depth), owner)
    if isinstance(thing, FunctionType) and not str(thing.__module__).startswith(LIBRARIES):
        return _rebound(thing, inner)
    return thing


def _rebound(function: FunctionType, swap: Callable[[Any], Any]) -> FunctionType:
    outer = function.__globals__
    scope = outer | {name: swap(outer[name]) for name in _names(function.__code__) if name in outer}
    scope["__builtins__"] = vars(builtins) | {"__import__": lambda *a: swap(__import__(*a))}
    cells = list(function.__closure__ or ())
    for at, cell in enumerate(cells):
        with suppress(ValueError):  # a variable that is not yet assigned
            cells[at] = CellType(swap(cell.cell_contents))
    twin = FunctionType(function.__code__, scope, None, function.__defaults__, tuple(cells))
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class _Module:
    def __init__(self, module: ModuleType, stand_ins: StandIns) -> None:
        self._module, self._stand_ins = module, stand_ins

    def __getattr__(self, name: str) -> Any:
        return with_stand_ins(getattr(self._module, name), self._stand_ins, depth=0)
