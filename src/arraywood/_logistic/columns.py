"""The matrix Z that the solvers multiply with, whether dense, sparse, or the user's own X."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix

#: Numbers in a block of rows; few enough for the cache.
_BLOCK_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class Columns:
    """Z, of shape (columns, rows).

    `stored` is an array or a CSR matrix. With `adds_ones`, Z has the intercept's ones after it;
    `stored` can then be a view of X.
    """

    stored: Matrix
    adds_ones: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of columns and of rows."""
        return self.stored.shape[0] + self.adds_ones, self.stored.shape[1]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether only non-zero values are stored."""
        return bool(sparse.issparse(self.stored))

    @cached_property
    def _transposed(self) -> Matrix:
        return self.stored.T

    @cached_property
    def _squares(self) -> Matrix:
        stored = self.stored
        return sparse.csr_array((stored.data**2, stored.indices, stored.indptr), stored.shape)

    def scores(self, W: Array) -> Array:
        """Return the (scores, rows) ``W @ Z`` of (scores, columns) weights."""
        if self.is_sparse:
            return np.ascontiguousarray((self._transposed @ W.T).T)
        return W[:, :-1] @ self.stored + W[:, -1:] if self.adds_ones else W @ self.stored

    def sums(self, factors: Array) -> Array:
        """Return the (scores, columns) ``factors @ Z.T`` of (scores, rows) factors."""
        if self.is_sparse:
            return np.ascontiguousarray((self.stored @ factors.T).T)
        sums = factors @ self._transposed
        return np.column_stack([sums, factors.sum(axis=1)]) if self.adds_ones else sums

    def sums_of_squares(self, factors: Array) -> Array:
        """Do as `sums` with each value of Z squared."""
        if self.is_sparse:
            return (self._squares @ factors.T).T
        return reduce(np.add, (factors[:, rows] @ (Z * Z).T for rows, Z in self.blocks()))

    def sums_of_magnitudes(self, factors: Array) -> Array:
        """Do as `sums` with the absolute values of Z."""
        if self.is_sparse:
            return (abs(self.stored) @ factors.T).T
        return reduce(np.add, (factors[:, rows] @ np.abs(Z).T for rows, Z in self.blocks()))

    def whole(self) -> Matrix:
        """Return Z as one array or sparse matrix."""
        if not self.adds_ones:
            return self.stored
        return np.column_stack([self._transposed, np.ones(self.shape[1])]).T

    def blocks(self, width: int | None = None) -> Iterator[tuple[slice, Matrix]]:
        """Yield slices of the rows, each with its (columns, width) part of Z."""
        width = width or max(32, _BLOCK_CELLS // self.shape[0])
        if width >= self.shape[1]:
            yield slice(None), self.whole()
            return
        stored = self.stored.tocsc() if self.is_sparse else self.stored
        for first in range(0, self.shape[1], width):
            rows = slice(first, first + width)
            yield rows, Columns(stored[:, rows], self.adds_ones).whole()

    def of_rows(self, row: Array) -> Self:
        """Return a copy of (n,) rows."""
        if self.is_sparse or not self.stored.flags.c_contiguous:
            return type(self)(self.stored[:, row], self.adds_ones)
        return type(self)(self.stored.take(row, axis=1), self.adds_ones)

    def of_columns(self, column: Array) -> Self:
        """Return (n,) ascending columns."""
        if len(column) == self.shape[0]:
            return self
        adds_ones = self.adds_ones and self.shape[0] - 1 in column[-1:]
        return type(self)(self.stored[column[: len(column) - adds_ones]], adds_ones)
