"""The types of kernels' arguments.

At run time they are NumPy arrays and records. NumPy's own annotations lose the type of an element,
so kernels use these, in which every width of integer is an `int` and of real number a `float`.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, ClassVar, Protocol, TypeVar, cast, get_type_hints, overload

import numpy as np

T = TypeVar("T")
Int32 = Annotated[int, np.int32]

# NumPy's conversions. `int64` keeps an index from an unsigned array in plain signed arithmetic.
int32, int64, uint8, uint32, uint64 = cast(
    list[Callable[[float], int]], [np.int32, np.int64, np.uint8, np.uint32, np.uint64]
)
float32, float64 = cast(list[Callable[[float], float]], [np.float32, np.float64])


class Pointer(Protocol[T]):
    """Elements from some place on, with no length: see `intrinsics.flat`."""

    def __getitem__(self, index: int, /) -> T: ...
    def __setitem__(self, index: int, value: T, /) -> None: ...


class Array(Protocol[T]):
    @overload
    def __getitem__(self, index: int, /) -> T: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Array[T]": ...
    def __setitem__(self, index: int, value: T, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T]: ...
    def __array__(self) -> np.ndarray: ...


class Array2D(Protocol[T]):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @overload
    def __getitem__(self, index: tuple[int, int], /) -> T: ...
    @overload
    def __getitem__(self, index: int, /) -> Array[T]: ...
    def __setitem__(self, index: tuple[int, int], value: T, /) -> None: ...
    def __len__(self) -> int: ...
    def __array__(self) -> np.ndarray: ...


class Record:
    """Declares an element of a structured array. Its fields are attributes, compiled or not.

    An `int` or a `float` has 64 bits.
    """

    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        del hints["dtype"]
        fields = [(name, np.int32 if hint == Int32 else hint) for name, hint in hints.items()]
        cls.dtype = np.dtype((np.record, np.dtype(fields, align=True)))
