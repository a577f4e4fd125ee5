"""What a kernel can use besides Python's arithmetic. `compiler` turns each into instructions.

A `Vector` is 64 bytes of numbers that one instruction works on together: 16 *lanes* of 32 bits, or
8 of 64. LLVM uses whatever registers the processor has. Loops that it vectorises by itself need
dozens of elements to repay their set-up, and most nodes of a tree are smaller than that.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

from arraywood._jit.structs import Buffer

Function = TypeVar("Function", bound=Callable[..., Any])
Number = TypeVar("Number", int, float)


def inline(function: Function) -> Function:
    """Mark a function that is so hot that every caller should get a copy of it."""
    vars(function)["forceinline"] = True
    return function


def fastmath(function: Function) -> Function:
    """Let a function's arithmetic be reordered. Only for estimates that have a margin."""
    vars(function)["fastmath"] = True
    return function


class Mask(Protocol):
    """A flag for each lane of a vector."""

    def __and__(self, other: Self) -> Self: ...
    def __or__(self, other: Self) -> Self: ...


class Vector(Protocol[Number]):  # type: ignore[misc]
    """Operators work lane by lane, as in NumPy. A number on the right stands for every lane."""

    def __add__(self, other: Self | Number) -> Self: ...
    def __sub__(self, other: Self | Number) -> Self: ...
    def __mul__(self, other: Self | Number) -> Self: ...
    def __truediv__(self, other: Self | Number) -> Self: ...
    def __and__(self, other: Self | Number) -> Self: ...
    def __rshift__(self, other: Self | Number) -> Self: ...
    def __lt__(self, other: Self | Number) -> Mask: ...
    def __le__(self, other: Self | Number) -> Mask: ...
    def __gt__(self, other: Self | Number) -> Mask: ...
    def __ge__(self, other: Self | Number) -> Mask: ...
    def __eq__(self, other: Self | Number) -> Mask: ...  # type: ignore[override]


def int32s(number: int) -> Vector[int]:
    """Return 16 copies of a number."""


def int64s(number: int) -> Vector[int]:
    """Return 8 copies of a number."""


def float32s(number: float) -> Vector[float]:
    """Return 16 copies of a number."""


def float64s(number: float) -> Vector[float]:
    """Return 8 copies of a number."""


def load(buffer: Buffer[Number], start: int) -> Vector[Number]:
    """Return the vector that begins at ``buffer[start]``."""


def load_eight(buffer: Buffer[Number], start: int) -> Vector[Number]:
    """Return only eight numbers of 32 bits, to go with vectors of 64-bit numbers."""


def store(buffer: Buffer[Number], start: int, vector: Vector[Number] | Number) -> None:
    """Write a vector, or as many copies of a number, from ``buffer[start]`` on."""


def first_lanes(count: int) -> Mask:
    """Flag the first `count` of eight lanes."""


def where(
    mask: Mask, if_true: Vector[Number] | Number, if_false: Vector[Number] | Number
) -> Vector[Number]:
    """Choose lane by lane, as `numpy.where` does."""


def minimum(vector: Vector[Number], other: Vector[Number]) -> Vector[Number]:
    """Return the lower number in each lane; `other`'s where either is NaN."""


def maximum(vector: Vector[Number], other: Vector[Number]) -> Vector[Number]:
    """Return the higher number in each lane; `other`'s where either is NaN."""


def to_floats(vector: Vector[Any]) -> Vector[float]:
    """Convert eight numbers to float64."""


def to_float32s(vector: Vector[float]) -> Vector[float]:
    """Round eight float64 to float32. The other eight lanes repeat them."""


def to_integers(vector: Vector[float]) -> Vector[int]:
    """Round eight float64 as `rint` does, and convert them to int64."""


def max_lane(vector: Vector[Number]) -> Number:
    """Return the highest of a vector's numbers."""


def min_lane(vector: Vector[Number]) -> Number:
    """Return the lowest of a vector's numbers."""


def sum_lanes(vector: Vector[Number]) -> Number:
    """Return the sum of a vector's numbers, added in pairs."""


def mask_bits(mask: Mask) -> int:
    """Return flags as the bits of an integer, the first lane lowest."""


def count_bits(integer: int) -> int:
    """Return how many bits are set."""


def lowest_bit(integer: int) -> int:
    """Return the place of the lowest bit that is set."""


def shift_right(integer: int, n_bits: int) -> int:
    """Shift an integer's 64 bits, filling with zeros whatever its sign."""


def select(condition: bool, if_true: Number, if_false: Number) -> Number:
    """Return one of two numbers without a branch, for a condition that cannot be predicted."""


def float_bits(number: float) -> int:
    """Return the 64 bits of a float as an integer."""


def float_from_bits(integer: int) -> float:
    """Return the float that has these 64 bits."""


def rint(number: float) -> float:
    """Round to the nearest whole number, and a half to the even one."""
