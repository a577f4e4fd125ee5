"""The Hessian of the objective: whole, in parts, or as a product with a direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs

from arraywood._arrays import Array, Matrix, dense
from arraywood._logistic.objective import Objective, Point

#: Added to the diagonal, relative to it, so that collinear columns leave a matrix invertible.
JITTER = 1e-12
#: Numbers held at once while a Hessian is summed over rows.
_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Curvature:
    """The Hessian at a point, kept as the rows that make it up.

    Row i adds ``weight[i] * (diag(p) - p p') ⊗ z z'``, where p is its probabilities.
    `Z` is (columns, rows), `proba` (scores, rows), `weight` (rows,) and `ridge` (columns,).
    """

    Z: Matrix
    proba: Array
    weight: Array
    ridge: Array

    @classmethod
    def at(cls, objective: Objective, point: Point, n_sampled: int | None = None) -> Self:
        """Return the curvature of all rows, or an unbiased estimate from up to `n_sampled`.

        Rows are taken at even steps along their running curvature, so that those which matter
        are always in, and no seed is needed.
        """
        proba, weight = point.proba, objective.weight
        if n_sampled is None:
            return cls(objective.Z, proba, weight, objective.ridge)
        importance = (proba * (1 - proba)).sum(axis=0)
        importance *= weight
        importance += 1e-3 * importance.mean() + 1e-300
        chance = np.minimum(importance / importance.sum() * n_sampled, 1)
        # An integer running sum is several times faster than a float one.
        passed = (chance * 2.0**30).astype(np.int64).cumsum() >> 30
        row = (passed[1:] != passed[:-1]).nonzero()[0] + 1
        row = np.append(0, row) if passed[0] else row
        Z = objective.Z[:, row] if sparse.issparse(objective.Z) else objective.Z.take(row, axis=1)
        return cls(Z, proba.take(row, axis=1), weight[row] / chance[row], objective.ridge)

    def without_flat_rows(self) -> Self:
        """Drop the rows that add next to nothing beside the ridge, if they are many."""
        importance = self.row_curvature().sum(axis=0)
        row = (importance > 1e-4 * importance.mean()).nonzero()[0]
        if not self.ridge.any() or not 0 < len(row) < 0.8 * len(importance):
            return self
        return type(self)(self.Z[:, row], self.proba[:, row], self.weight[row], self.ridge)

    def on_columns(self, columns: Array) -> Self:
        """Return the curvature in only the (n,) given columns."""
        if len(columns) == len(self.ridge):
            return self
        return type(self)(self.Z[columns], self.proba, self.weight, self.ridge[columns])

    def row_curvature(self) -> Array:
        """Return the (scores, rows) second derivatives of the loss in each score."""
        return self.proba * (1 - self.proba) * self.weight

    def diagonal(self) -> Array:
        """Return the (scores, columns) diagonal."""
        return self.row_curvature() @ (self.Z * self.Z).T + self.ridge

    def times(self, direction: Array) -> Array:
        """Return the Hessian's product with a (scores, columns) direction."""
        change = self.proba * (direction @ self.Z)
        change -= self.proba * change.sum(axis=0)
        change *= self.weight
        return change @ self.Z.T + self.ridge * direction

    def matrix(self, free: Array | None = None) -> Array:
        """Return the Hessian of the weights flagged in (scores, columns) `free`, or of all."""
        n_scores, n_columns = len(self.proba), len(self.ridge)
        columns = [slice(None)] * n_scores if free is None else [mask.nonzero()[0] for mask in free]
        sizes = [n_columns] * n_scores if free is None else free.sum(axis=1)
        size = int(np.sum(sizes))
        hessian = np.zeros((size, size))
        if n_scores > 1:
            hessian -= self._outer_part(columns, size)
        end = 0
        for part, width, curvature in zip(columns, sizes, self.row_curvature(), strict=True):
            own, end = slice(end, end + width), end + width
            hessian[own, own] = gram(self.Z[part], curvature) + np.diag(self.ridge[part])
        return hessian

    def _outer_part(self, columns: list[slice] | list[Array], size: int) -> Array:
        """Return the (size, size) sum over rows of ``weight * (p ⊗ z)(p ⊗ z)'``."""
        factor = self.proba * np.sqrt(self.weight)
        if sparse.issparse(self.Z):
            parts = zip(columns, factor, strict=True)
            stacked = sparse.vstack([self.Z[part] * scale for part, scale in parts], format="csr")
            return (stacked @ stacked.T).toarray()
        total = np.zeros((size, size))
        width = max(256, _BLOCK_CELLS // max(size, 1))
        for first in range(0, len(self.weight), width):
            rows = slice(first, first + width)
            parts = zip(columns, factor, strict=True)
            stacked = np.concatenate([self.Z[part, rows] * scale[rows] for part, scale in parts])
            total += stacked @ stacked.T
        return total


def gram(Z: Matrix, weight: Array) -> Array:
    """Return the dense (columns, columns) ``Z diag(weight) Z'`` for non-negative weights."""
    scaled = Z * np.sqrt(weight)
    return dense(scaled @ scaled.T)


def without_zeros(diagonal: Array) -> Array:
    """Give weights with no curvature a little, so that any gradient that they have moves them."""
    return np.where(diagonal > 1e-290, diagonal, 1e-10)


class Factored:
    """A positive semi-definite matrix, ready to solve with."""

    def __init__(self, matrix: Array, jitter: float = JITTER) -> None:
        self._scale = 1 / np.sqrt(without_zeros(matrix.diagonal()))
        unit = matrix * self._scale * self._scale[:, None]
        for attempt in range(10):
            np.fill_diagonal(unit, 1 + jitter * 100.0**attempt)
            self._factor, failed = dpotrf(unit.T, lower=True, clean=False)
            if not failed:
                return
        raise ValueError("The Hessian overflowed; X holds values too large for a linear model.")

    def solve(self, vector: Array) -> Array:
        """Return the matrix's inverse times `vector`, flattened and shaped back like it."""
        solution = dpotrs(self._factor, vector.ravel() * self._scale, lower=True)[0]
        return (solution * self._scale).reshape(vector.shape)


def factored_hessian(curvature: Curvature) -> Factored:
    """Factor the whole Hessian of a smooth objective.

    Adding the same to every class's weight changes no probability. The gradient has no part in
    such directions, so giving them curvature removes the singularity and changes no step.
    """
    hessian, n_scores = curvature.matrix(), len(curvature.proba)
    if n_scores > 1:
        n_columns = len(curvature.ridge)
        typical = hessian.diagonal().reshape(n_scores, n_columns).mean(axis=0) / n_scores
        column = np.arange(n_columns)
        blocks = hessian.reshape(n_scores, n_columns, n_scores, n_columns)
        blocks[:, column, :, column] += typical[:, None, None]
    return Factored(hessian)
