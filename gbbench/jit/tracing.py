"""Turning a user's elementwise NumPy code into a function of single numbers that kernels can call.

Numba cannot compile a method of an ordinary object, nor `np.clip` or `np.where` on one number. So
the code is run once on stand-ins for its arrays, which write down each operation.
"""

import hashlib
import linecache
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gbbench.jit.linking import Function

_FILLS = {np.zeros_like: 0.0, np.ones_like: 1.0}
_ORDERS: dict[np.ufunc, str] = {np.maximum: ">", np.minimum: "<"}
_LOGIC = {np.bitwise_and: np.logical_and, np.bitwise_or: np.logical_or, np.invert: np.logical_not}


class UntraceableError(Exception):
    """The code does something other than arithmetic on each element."""


class Trace:
    """Lines of code. Their constants are read from an array `c`, so new values compile nothing."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: list[float] = []

    def name(self, value: object) -> str:
        if isinstance(value, _Traced):
            return value.name
        if np.asarray(value).ndim:
            raise UntraceableError("it mixes in an array of its own")
        self.constants.append(float(np.asarray(value)))
        return f"c[{len(self.constants) - 1}]"

    def record(self, pattern: str, *operands: object) -> "_Traced":
        self.lines.append(f"v{len(self.lines)} = {pattern.format(*map(self.name, operands))}")
        return _Traced(self, f"v{len(self.lines) - 1}")


class _Traced(NDArrayOperatorsMixin):
    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, out: tuple = (), **options: object
    ) -> "_Traced":
        ufunc = _LOGIC.get(ufunc, ufunc)
        if method != "__call__" or options or getattr(np, ufunc.__name__, None) is not ufunc:
            raise UntraceableError(f"it calls {ufunc.__name__} in a way that Numba lacks")
        power = inputs[1] if ufunc is np.power and isinstance(inputs[1], int | float) else 0
        if power in (2, 3, 4):  # a call of pow would not be vectorised
            result = self.trace.record(" * ".join(["{0}"] * int(power)), inputs[0])
        elif ufunc in _ORDERS:  # NumPy's own care for NaN would make these several times slower
            result = self.trace.record(f"{{0}} if {{0}} {_ORDERS[ufunc]} {{1}} else {{1}}", *inputs)
        elif power == 0.5:
            result = self.trace.record("np.sqrt({})", inputs[0])
        else:
            result = self.trace.record(f"np.{ufunc.__name__}({'{}, ' * len(inputs)})", *inputs)
        for target in out:
            target.name = result.name
        return out[0] if out else result

    def __array_function__(
        self, function: Function, _: object, given: Sequence[object], named: Mapping[str, object]
    ) -> "_Traced":
        if function is np.where and len(given) == 3:
            return self.trace.record("{1} if {0} else {2}", *given)
        if function is np.clip and given[0] is self:
            return self.clip(*given[1:], **{k.removeprefix("a_"): v for k, v in named.items()})
        if function in _FILLS or function is np.full_like:
            return self.trace.record("{}", _FILLS[function] if function in _FILLS else given[1])
        raise UntraceableError(f"it calls np.{function.__name__}")

    def clip(self, min: object = None, max: object = None) -> "_Traced":
        raised = self if min is None else self.__array_ufunc__(np.maximum, "__call__", self, min)
        return raised if max is None else self.__array_ufunc__(np.minimum, "__call__", raised, max)

    def copy(self) -> "_Traced":
        return _Traced(self.trace, self.name)

    def _refuse(self, *_: object, **__: object) -> bool:
        raise UntraceableError("it looks at single elements, or at a whole array")

    __bool__ = __len__ = __iter__ = __array__ = __float__ = __getitem__ = __setitem__ = _refuse


def traced(function: Callable[..., object], *arguments: str) -> tuple[str, np.ndarray]:
    """The source of `formula(*arguments, c)`, and its constants `c`."""
    trace = Trace()
    try:
        result = trace.name(function(*(_Traced(trace, name) for name in arguments)))
    except UntraceableError:
        raise
    except Exception as error:  # on true arrays it may well work, or will raise this again
        raise UntraceableError(f"it needs true arrays ({error})") from None
    body = "".join(f"    {line}\n" for line in [*trace.lines, f"return {result}"])
    return f"def formula({', '.join(arguments)}, c):\n{body}", np.array([*trace.constants, 0.0])


def run_source(source: str, **names: object) -> dict[str, Function]:
    """What some source defines, such that the cache of kernels can read its code."""
    file = f"<traced {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    # Cached code is loaded by importing its module, and ours are cached without their source.
    namespace: dict = {"__name__": "builtins", "np": np, **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace
