"""The Hessian of the objective: whole, as a square root, or as a product with a direction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix, dense
from arraywood._logistic.columns import Columns
from arraywood._logistic.objective import Objective, Point

#: Numbers held at once while a Hessian is summed over rows.
_BLOCK_CELLS = 1 << 18
#: Above this share of non-zero values, dense products beat sparse ones.
DENSE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Curvature:
    """The Hessian at a point, kept as the rows that make it up.

    Row i adds ``weight[i] * (diag(p) - p p') ⊗ z z'``, where p is its probabilities.
    `proba` is (scores, rows), `weight` (rows,) and `ridge` (columns,). `row` says which of the
    objective's rows these are; None is all.
    """

    Z: Columns
    proba: Array
    weight: Array
    ridge: Array
    row: Array | None = None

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
        Z = objective.Z.of_rows(row)
        return cls(Z, proba.take(row, axis=1), weight[row] / chance[row], objective.ridge, row)

    def without_flat_rows(self) -> Self:
        """Drop from all rows those that add next to nothing beside the ridge, if they are many."""
        importance = self.row_curvature.sum(axis=0)
        row = (importance > 1e-4 * importance.mean()).nonzero()[0]
        if not self.ridge.any() or not 0 < len(row) < 0.6 * len(importance):
            return self
        proba = self.proba.take(row, axis=1)
        return type(self)(self.Z.of_rows(row), proba, self.weight[row], self.ridge, row)

    def of_columns(self, column: Array) -> Self:
        """Return the curvature in only the (n,) given columns."""
        if len(column) == len(self.ridge):
            return self
        return replace(self, Z=self.Z.of_columns(column), ridge=self.ridge[column])

    @cached_property
    def likeliest_cell(self) -> Array:
        """The (rows,) flat places in `proba` of each row's largest."""
        return self.proba.argmax(axis=0) * len(self.weight) + np.arange(len(self.weight))

    @cached_property
    def _complement(self) -> Array:
        """The (scores, rows) ``1 - proba``; near 1, as the sum of the others, for its digits."""
        complement = 1 - self.proba
        if len(complement) > 1:
            is_small = self.proba < 0.9
            np.copyto(complement, (self.proba * is_small).sum(axis=0), where=~is_small)
        return complement

    @cached_property
    def row_curvature(self) -> Array:
        """The (scores, rows) second derivatives of the loss in each score."""
        return self.proba * self._complement * self.weight

    def response(self, scores: Array) -> Array:
        """Return how a (scores, rows) change of scores moves the weighted probabilities."""
        if len(scores) == 1:
            return scores * self.row_curvature
        # Only differences matter, and those from the likeliest class do not cancel.
        change = scores - scores.take(self.likeliest_cell)
        change -= np.einsum("kr,kr->r", change, self.proba)
        change *= self._weighted_proba
        return change

    @cached_property
    def _weighted_proba(self) -> Array:
        return self.proba * self.weight

    def times(self, direction: Array) -> Array:
        """Return the Hessian's product with a (scores, columns) direction."""
        return self.Z.sums(self.response(self.Z.scores(direction))) + self.ridge * direction

    def diagonal(self) -> Array:
        """Return the (scores, columns) diagonal."""
        return self.Z.sums_of_squares(self.row_curvature) + self.ridge

    def matrix(self, free: Array | None = None) -> Array:
        """Return the Hessian of the weights flagged in (scores, columns) `free`, or of all."""
        n_scores, n_columns = len(self.proba), len(self.ridge)
        if free is None or free.all():
            parts = [slice(None)] * n_scores
            ridge = np.tile(self.ridge, n_scores)
            ends = range(n_columns, n_columns * n_scores + 1, n_columns)
        else:
            parts = [mask.nonzero()[0] for mask in free]
            ridge = self.ridge[free.nonzero()[1]]
            ends = free.sum(axis=1).cumsum().tolist()
        places = list(map(slice, [0, *ends], ends))
        hessian = np.zeros((len(ridge), len(ridge)))
        for rows, Z in self._blocks(len(ridge)):
            if n_scores > 1:
                between = _outer_products(Z, parts, self.proba[:, rows] * self.weight[rows] ** 0.5)
                for own in places:
                    between[own, own] = 0
                hessian -= between
            for part, own, curvature in zip(parts, places, self.row_curvature, strict=True):
                hessian[own, own] += gram(Z[part], curvature[rows])
        hessian.ravel()[:: len(ridge) + 1] += ridge
        return hessian

    def root(self, free: Array) -> Array:
        """Return a triangular R whose ``R.T @ R`` is `matrix`, without forming that.

        The Hessian squares the columns' condition number, so R holds twice as many digits. It is
        the QR factor of the vectors ``sqrt(weight * p[k]) * (e_k - p) ⊗ z``, over rows and classes.
        """
        root = np.diag(self.ridge[free.nonzero()[1]] ** 0.5)
        n_scores = len(self.proba)
        for rows, Z in self.Z.blocks(max(len(root), _BLOCK_CELLS // free.size)):
            for k in range(n_scores):
                factor = -self.proba[:, rows]
                factor[k] = self._complement[k, rows]
                factor *= np.sqrt(self._weighted_proba[k, rows])
                if n_scores == 1:
                    factor = np.sqrt(self.row_curvature[:, rows])
                score, column = free.nonzero()
                root = with_rows(root, (factor[score] * dense(Z[column])).T)
        return root

    def _blocks(self, size: int) -> Iterator[tuple[slice, Matrix]]:
        """Yield the rows in blocks, as dense arrays unless sparse products are faster."""
        Z = self.Z
        if Z.is_sparse and Z.stored.nnz < DENSE_SHARE * Z.shape[0] * Z.shape[1]:
            yield slice(None), Z.stored
            return
        for rows, block in Z.blocks(max(512, size, _BLOCK_CELLS // max(size, 1))):
            yield rows, dense(block)


def _outer_products(Z: Matrix, parts: list[slice] | list[Array], factor: Array) -> Array:
    """Return the sum over rows of ``(f ⊗ z)(f ⊗ z)'``, with each score's part of the columns."""
    if sparse.issparse(Z):
        scaled = [Z[part] * each for part, each in zip(parts, factor, strict=True)]
        stacked = sparse.vstack(scaled, format="csr")
    elif isinstance(parts[0], slice):
        stacked = (factor[:, None] * Z).reshape(-1, Z.shape[1])
    else:
        stacked = np.concatenate([Z[part] * each for part, each in zip(parts, factor, strict=True)])
    return dense(stacked @ stacked.T)


def with_rows(root: Array, rows: Array) -> Array:
    """Return the (size, size) QR factor of a matrix with this factor and (n, size) more rows."""
    return np.asarray(np.linalg.qr(np.vstack([root, rows]), "r"))


def gram(Z: Matrix, weight: Array) -> Array:
    """Return the dense (columns, columns) ``Z diag(weight) Z'`` for non-negative weights."""
    scaled = Z * np.sqrt(weight)
    return dense(scaled @ scaled.T)
