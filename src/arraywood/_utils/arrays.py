"""Small array tricks that several modules share."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A NumPy array or a SciPy sparse matrix.
Matrix: TypeAlias = Any


def bounds_of(sizes: Array) -> Array:
    """Return the (runs + 1,) borders of consecutive runs with the given (runs,) sizes."""
    bounds = np.zeros(len(sizes) + 1, dtype=np.intp)
    sizes.cumsum(out=bounds[1:])
    return bounds


def slices(n_items: int, size: int) -> list[slice]:
    """Cut so many items into consecutive slices of a size, of which the last may be shorter."""
    size = max(size, 1)
    return [slice(first, min(first + size, n_items)) for first in range(0, n_items, size)]


def run_openings(values: Array) -> Array:
    """Flag, in (n + 1,), each of (n,) values that opens a run of equals, and the end."""
    opens = np.empty(len(values) + 1, dtype=bool)
    opens[0] = opens[-1] = True
    np.not_equal(values[1:], values[:-1], out=opens[1:-1])
    return opens


def run_bounds(values: Array) -> Array:
    """Return the (runs + 1,) borders of the runs of equal neighbours in (n,) values."""
    return run_openings(values).nonzero()[0]


def ranges(starts: Array, sizes: Array) -> Array:
    """Concatenate ``arange(start, start + size)`` for (runs,) starts and sizes.

    Within a run the result differs from its own position by a constant.
    """
    bounds = bounds_of(sizes)
    return (starts - bounds[:-1]).repeat(sizes) + np.arange(bounds[-1])


def find_sorted(haystack: Array, needles: Array) -> tuple[Array, Array]:
    """Return where each of (n,) needles is in a sorted, non-empty array, and whether it is."""
    position = np.minimum(haystack.searchsorted(needles), len(haystack) - 1)
    return position, haystack.take(position) == needles


def dense(matrix: Matrix) -> Array:
    """Return a sparse matrix as an array, and an array as it is."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def running_sums(rows: Array) -> Array:
    """Return the (k, n) cumulative sums of k rows, added strictly from the first to the last.

    ``sum`` may add in pairs, and ``cumsum`` is slow down a few long rows.
    """
    if len(rows) > rows.shape[1]:
        return np.add.accumulate(rows, axis=0, dtype=rows.dtype)
    sums = rows.copy()
    for before, row in pairwise(sums):
        row += before
    return sums


def totals_before(addend: Array) -> Array:
    """Return the (n + 1,) sums of (n,) addends before each one, and of all, in their own dtype.

    In integers a difference of two such sums is exact even if the sums have overflowed.
    """
    total = np.zeros(len(addend) + 1, dtype=addend.dtype)
    np.add.accumulate(addend, out=total[1:])
    return total


def by_row(matrix: Matrix) -> Matrix:
    """Return a sparse matrix in the format whose rows are quick to select; an array as it is."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()


def rows_at(matrix: Matrix, rows: slice) -> Matrix:
    """Return some rows. Slicing would copy a sparse matrix even if they are all of it."""
    return matrix if rows.stop - rows.start == matrix.shape[0] else matrix[rows]


def inner(one: Array, other: Array) -> Any:
    """Return the sum of the products of two arrays of one shape.

    BLAS would wake its threads for a long sum, which is too quick to repay that.
    """
    if one.size < 8192:
        return np.vdot(one, other)
    return np.einsum("i,i", one.ravel(), other.ravel())


def columns_at(array: Array, place: Array | slice) -> Array:
    """Index the last axis, and keep rows contiguous.

    ``take`` is faster than brackets, but would first copy all of an array that has gaps.
    """
    if isinstance(place, slice):
        return array[..., place]
    if array.flags.c_contiguous:
        return array.take(place, axis=-1)
    return np.ascontiguousarray(array[..., place])


def flat_memory(matrix: Array) -> tuple[Array, list[int]]:
    """Return the memory that a matrix spans as a flat array, and the step along each axis in it.

    A view such as ``table[:, :-1]`` is not copied, unless it runs backwards or is not aligned.
    """
    if min(matrix.strides) < 0 or not matrix.flags.aligned:
        matrix = matrix.copy()
    steps = [stride // matrix.itemsize for stride in matrix.strides]
    last = sum(step * (size - 1) for step, size in zip(steps, matrix.shape, strict=True))
    length = last + 1 if matrix.size else 0
    return np.lib.stride_tricks.as_strided(matrix, [length], [matrix.itemsize]), steps


def keep_freed_memory() -> None:
    """Stop the C allocator from handing each freed temporary back to the system.

    Fresh pages are faulted in one by one, which costs as much as the arithmetic on them. glibc
    keeps freed blocks up to the size of the largest it has seen, so show it one. The block is
    never touched, and other allocators ignore the hint.
    """
    np.empty(31 << 20, dtype=np.uint8)
