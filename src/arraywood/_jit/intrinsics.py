"""What a kernel can use besides Python's arithmetic.

`compiler` turns each call into an instruction or a few. The bodies here say what those compute, and
run when a kernel is `uncompiled`.

A `Vector` is 64 bytes of numbers that one instruction works on together: 16 *lanes* of 32 bits, or
8 of 64. LLVM uses whatever registers the processor has. Loops that it vectorises by itself need
dozens of elements to repay their set-up, and most nodes of a tree are smaller than that.
"""

import operator
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import numpy as np

from arraywood._jit.structs import Buffer
from arraywood._utils.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])
Number = TypeVar("Number", int, float)
Lane = TypeVar("Lane")
# As in machine code, these wrap around or give infinity where Python's own numbers would not.
_int64: Any = np.int64
_float64: Any = np.float64


def inline(function: Function) -> Function:
    """Mark a function that is so hot that every caller should get a copy of it."""
    vars(function)["forceinline"] = True
    return function


def fastmath(function: Function) -> Function:
    """Let a function's arithmetic be reordered. Only for estimates that have a margin."""
    vars(function)["fastmath"] = True
    return function


class Vector(Generic[Lane]):
    """Operators work lane by lane, as in NumPy. A number on the right stands for every lane."""

    __array_ufunc__ = None

    def __init__(self, lanes: Array) -> None:
        self.lanes = lanes

    def __repr__(self) -> str:
        return f"Vector({self.lanes})"

    def _with(self, operation: Any, other: Any) -> Any:
        return Vector(operation(self.lanes, _as_lanes(other, self.lanes)))

    def __add__(self, other: Self | Lane) -> Self:
        return self._with(operator.add, other)

    def __sub__(self, other: Self | Lane) -> Self:
        return self._with(operator.sub, other)

    def __mul__(self, other: Self | Lane) -> Self:
        return self._with(operator.mul, other)

    def __truediv__(self, other: Self | Lane) -> Self:
        return self._with(operator.truediv, other)

    def __and__(self, other: Self | Lane) -> Self:
        return self._with(operator.and_, other)

    def __or__(self, other: Self | Lane) -> Self:
        return self._with(operator.or_, other)

    def __rshift__(self, other: Self | Lane) -> Self:
        return self._with(operator.rshift, other)

    def __lt__(self, other: Self | Lane) -> "Mask":
        return self._with(operator.lt, other)

    def __le__(self, other: Self | Lane) -> "Mask":
        return self._with(operator.le, other)

    def __gt__(self, other: Self | Lane) -> "Mask":
        return self._with(operator.gt, other)

    def __ge__(self, other: Self | Lane) -> "Mask":
        return self._with(operator.ge, other)

    def __eq__(self, other: Self | Lane) -> "Mask":  # type: ignore[override]
        return self._with(operator.eq, other)


#: A flag for each lane of a vector.
Mask = Vector[bool]


def _as_lanes(value: Any, like: Array) -> Array:
    return value.lanes if isinstance(value, Vector) else np.full_like(like, value)


def _lanes_at(buffer: Buffer[Number], start: int, n_lanes: int = 0) -> Array:
    array = np.asarray(buffer)
    end = start + (n_lanes or 64 // array.itemsize)
    if start < 0 or end > len(array):
        raise IndexError(f"The lanes {start} to {end - 1} are not in a buffer of {len(array)}.")
    return array[start:end]


def int32s(number: int) -> Vector[int]:
    """Return 16 copies of a number."""
    return Vector(np.full(16, number, np.int32))


def int64s(number: int) -> Vector[int]:
    """Return 8 copies of a number."""
    return Vector(np.full(8, number, np.int64))


def float32s(number: float) -> Vector[float]:
    """Return 16 copies of a number."""
    return Vector(np.full(16, number, np.float32))


def float64s(number: float) -> Vector[float]:
    """Return 8 copies of a number."""
    return Vector(np.full(8, number, np.float64))


def load(buffer: Buffer[Number], start: int) -> Vector[Number]:
    """Return the vector that begins at ``buffer[start]``."""
    return Vector(_lanes_at(buffer, start).copy())


def load_eight(buffer: Buffer[Number], start: int) -> Vector[Number]:
    """Return only eight numbers of 32 bits, to go with vectors of 64-bit numbers."""
    return Vector(_lanes_at(buffer, start, 8).copy())


def store(buffer: Buffer[Number], start: int, vector: Vector[Number] | Number) -> None:
    """Write a vector, or as many copies of a number, from ``buffer[start]`` on."""
    lanes = _lanes_at(buffer, start)
    lanes[:] = _as_lanes(vector, lanes)


def first_lanes(count: int) -> Mask:
    """Flag the first `count` of eight lanes."""
    return Vector(np.arange(8) < count)


def where(
    mask: Mask, if_true: Vector[Number] | Number, if_false: Vector[Number] | Number
) -> Vector[Number]:
    """Choose lane by lane, as `numpy.where` does. Two plain numbers fill a whole vector."""
    vectors = [each.lanes for each in (if_true, if_false) if isinstance(each, Vector)]
    dtype = f"{'f' if isinstance(if_true, float) else 'i'}{64 // len(mask.lanes)}"
    like = vectors[0] if vectors else np.empty(len(mask.lanes), dtype)
    return Vector(np.where(mask.lanes, _as_lanes(if_true, like), _as_lanes(if_false, like)))


def minimum(vector: Vector[Number], other: Vector[Number]) -> Vector[Number]:
    """Return the lower number in each lane; `other`'s where either is NaN."""
    return where(vector < other, vector, other)


def maximum(vector: Vector[Number], other: Vector[Number]) -> Vector[Number]:
    """Return the higher number in each lane; `other`'s where either is NaN."""
    return where(vector > other, vector, other)


def to_floats(vector: Vector[Any]) -> Vector[float]:
    """Convert eight numbers to float64."""
    return Vector(vector.lanes.astype(np.float64))


def to_float32s(vector: Vector[float]) -> Vector[float]:
    """Round eight float64 to float32. The other eight lanes repeat them."""
    return Vector(np.tile(vector.lanes.astype(np.float32), 2))


def to_integers(vector: Vector[float]) -> Vector[int]:
    """Round eight float64 as `rint` does, and convert them to int64."""
    return Vector(np.rint(vector.lanes).astype(np.int64))


def _reduce(vector: Vector[Number], join: Any) -> Any:
    """Join the upper half of the lanes with the lower half, until one lane is left."""
    while half := len(vector.lanes) // 2:
        vector = join(Vector(vector.lanes[half:]), Vector(vector.lanes[:half]))
    return (_float64 if vector.lanes.dtype.kind == "f" else _int64)(vector.lanes[0])


def max_lane(vector: Vector[Number]) -> Number:
    """Return the highest of a vector's numbers."""
    return _reduce(vector, maximum)


def min_lane(vector: Vector[Number]) -> Number:
    """Return the lowest of a vector's numbers."""
    return _reduce(vector, minimum)


def sum_lanes(vector: Vector[Number]) -> Number:
    """Return the sum of a vector's numbers, added in pairs."""
    return _reduce(vector, operator.add)


def mask_bits(mask: Mask) -> int:
    """Return flags as the bits of an integer, the first lane lowest."""
    return (1 << mask.lanes.nonzero()[0]).sum()


def count_bits(integer: int) -> int:
    """Return how many of 64 bits are set."""
    return _int64((int(integer) % 2**64).bit_count())


def lowest_bit(integer: int) -> int:
    """Return the place of the lowest bit that is set. There must be one."""
    return count_bits((integer & -integer) - 1)


def shift_right(integer: int, n_bits: int) -> int:
    """Shift an integer's 64 bits, filling with zeros whatever its sign."""
    return (_int64(integer).view(np.uint64) >> int(n_bits)).view(np.int64)


def wrapping_product(integer: int, other: int) -> int:
    """Return the low 64 bits of a product."""
    return _int64(integer) * _int64(other)


def select(condition: bool, if_true: Number, if_false: Number) -> Number:
    """Return one of two numbers without a branch, for a condition that cannot be predicted."""
    return if_true if condition else if_false


def float_bits(number: float) -> int:
    """Return the 64 bits of a float as an integer."""
    return _float64(number).view(np.int64)


def float_from_bits(integer: int) -> float:
    """Return the float that has these 64 bits."""
    return _int64(integer).view(np.float64)


def float32_bits(number: float) -> int:
    """Return the 32 bits of the nearest float32, as a signed integer."""
    return _int64(np.float32(number).view(np.int32))


def float32_from_bits(integer: int) -> float:
    """Return the float32 that has the low 32 of these bits."""
    return _float64(_int64(integer).astype(np.int32).view(np.float32))


def nearest_float32(number: float) -> float:
    """Round to the digits of a float32."""
    return _float64(np.float32(number))


def rint(number: float) -> float:
    """Round to the nearest whole number, and a half to the even one."""
    return np.rint(number)


def square(number: float) -> float:
    """Return a number times itself, from which Python's ``** 2`` can differ in the last bit."""
    return _float64(number) * number


def sqrt(number: float) -> float:
    """Return the square root; NaN below zero."""
    return np.sqrt(number)


def log2(number: float) -> float:
    """Return the logarithm. Its last bit depends on the platform, so it is only for estimates."""
    return np.log2(number)


def is_raised(flag: Buffer[bool]) -> bool:
    """Return ``flag[0]``, read afresh each time, since another thread sets it."""
    return flag[0]
