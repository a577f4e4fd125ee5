"""Running a kernel as plain Python, under a debugger or under coverage.

The kernel works on the very memory that its machine code would get. Each number that it reads is
NumPy's int64 or float64, whose arithmetic is the machine's. Every index is checked.
"""

import ctypes
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from arraywood._jit.structs import Struct
from arraywood._utils.arrays import Array

_WIDEST = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}


def run(
    function: Callable[[Any], None],
    struct: type[Struct],
    parts: Mapping[str, type[Struct]],
    address: int,
) -> None:
    """Call a kernel's function on the struct at an address."""
    with np.errstate(all="ignore"):
        function(PlainStruct(struct, address, parts))


def _array_at(address: int, length: int, dtype: np.dtype[Any]) -> Array:
    if not length:
        return np.empty(0, dtype)
    memory = (ctypes.c_char * (length * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype)


def _widened(number: Any) -> Any:
    return _WIDEST[number.dtype.kind](number)


class PlainStruct:
    """A struct as a kernel sees it. `parts` is as for `Kernel`."""

    def __init__(
        self, struct: type[Struct], address: int, parts: Mapping[str, type[Struct]] | None = None
    ) -> None:
        record = _array_at(address, 1, np.dtype(struct.layout))[0]
        vars(self).update(_struct=struct, _record=record, _parts=parts or {})

    def __getattr__(self, name: str) -> Any:
        if name not in self._struct.fields:
            member = getattr(self._struct, name)
            return MethodType(member, self) if isinstance(member, FunctionType) else member
        (kind, dtype), stored = self._struct.fields[name], self._record[name]
        if dtype is not None:
            address, length = stored.tolist()
            vars(self)[name] = PlainBuffer(_array_at(address, length, dtype), kind)
        elif issubclass(kind, Struct):
            vars(self)[name] = PlainStruct(self._parts.get(name, kind), int(stored))
        else:
            return _widened(stored)
        return vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._record[name] = value

    def __dir__(self) -> list[str]:
        return list(self._struct.fields)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in self._struct.fields)
        return f"{self._struct.__name__}({fields})"


class PlainBuffer:
    """A buffer as a kernel sees it. `element` is its `Field.type`."""

    def __init__(self, array: Array, element: Any) -> None:
        self.array, self._element = array, element

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self.array

    def __repr__(self) -> str:
        return np.array2string(self.array, threshold=16)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start = self._checked(index.start, may_be_end=True)
            return PlainBuffer(self.array[start:], self._element)
        if issubclass(self._element, Struct):
            return PlainStruct(self._element, self.array[self._checked(index) :].ctypes.data)
        return _widened(self.array[self._checked(index)])

    def __setitem__(self, index: int, value: Any) -> None:
        self.array[self._checked(index)] = value

    def _checked(self, index: int, may_be_end: bool = False) -> int:
        if not 0 <= index < len(self.array) + may_be_end:
            raise IndexError(f"The index {index} is not in a buffer of {len(self.array)}.")
        return int(index)
