"""An `Objective` as the kernels read it."""

from typing import Self

import numpy as np

from arraywood._jit.intrinsics import fastmath, inline
from arraywood._jit.structs import Buffer, Struct, UInt32
from arraywood._logistic.design import as_given
from arraywood._logistic.objective import Objective


class Data(Struct):
    """The rows, and `factor` times a (columns,) ridge and lasso."""

    #: The values of Z, column after column; and the (columns + 1,) borders of the columns.
    values: Buffer[float]
    bounds: Buffer[int]
    #: Each value's row, if Z is sparse. LLVM compiles each loop twice: with these, and without.
    rows: Buffer[UInt32]
    target: Buffer[int]
    weight: Buffer[float]
    n_scores: int
    has_free_intercept: bool
    ridge: Buffer[float]
    lasso: Buffer[float]
    factor: float = 1.0
    #: Room for three numbers for each row.
    spare: Buffer[float]

    @classmethod
    def of(cls, objective: Objective) -> Self:
        """Return an objective's data. A Z that is a view of X is copied."""
        Z, stored = objective.Z, objective.Z.stored
        if Z.is_sparse:
            values, bounds, rows = stored.data, stored.indptr, stored.indices
        else:
            is_view = Z.adds_ones or not stored.flags.c_contiguous
            values = as_given(stored.T, Z.adds_ones).Z.stored if is_view else stored
            bounds, rows = np.arange(Z.shape[0] + 1) * Z.shape[1], np.empty(0)
        return cls(
            values=values,
            bounds=bounds.astype(np.int64),
            rows=rows.astype(np.uint32),
            target=np.ascontiguousarray(objective.target, np.int64),
            weight=objective.weight,
            n_scores=objective.n_scores,
            has_free_intercept=objective.has_free_intercept,
            ridge=objective.ridge,
            lasso=objective.lasso,
            spare=np.empty(3 * len(objective.weight)),
        )

    @inline
    def span(self, column: int) -> tuple[int, int]:
        """Return where a column begins in `values`, and how many it has."""
        return self.bounds[column], self.bounds[column + 1] - self.bounds[column]

    @inline
    def row_of(self, first: int, at: int) -> int:
        """Return the row of a column's value number `at`, given where the column begins."""
        return self.rows[first + at] if len(self.rows) else at

    @fastmath
    def add_column(self, column: int, weight: float, scores: Buffer[float]) -> None:
        """Add a multiple of a column to (rows,) scores."""
        first, n_values = self.span(column)
        for at in range(n_values):
            scores[self.row_of(first, at)] += weight * self.values[first + at]

    @inline
    @fastmath
    def dot(self, column: int, residuals: Buffer[float]) -> float:
        """Return a column's product with (rows,) residuals."""
        (first, n_values), total = self.span(column), 0.0
        for at in range(n_values):
            total += self.values[first + at] * residuals[self.row_of(first, at)]
        return total

    @fastmath
    def magnitude(self, column: int, residuals: Buffer[float]) -> float:
        """Return the sum of the sizes of the terms in `dot`."""
        (first, n_values), total = self.span(column), 0.0
        for at in range(n_values):
            total += abs(self.values[first + at] * residuals[self.row_of(first, at)])
        return total

    @fastmath
    def sums(self, residuals: Buffer[float], gradient: Buffer[float]) -> None:
        """Write the (scores, columns) gradient that (scores, rows) residuals make."""
        for column in range(len(self.ridge)):
            for k in range(self.n_scores):
                own = residuals[k * len(self.weight) :]
                gradient[k * len(self.ridge) + column] = self.dot(column, own)
