"""The Hessian of the objective, and solving with it: whole, as a square root, or by products."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv

from arraywood._logistic import tuning
from arraywood._logistic.design import DesignMatrix
from arraywood._logistic.objective import Objective, Point
from arraywood._utils.arrays import Array, Matrix, dense

#: Added to the diagonal, relative to it, so that collinear columns leave a matrix invertible.
JITTER = 1e-12


@dataclass(frozen=True, eq=False)
class Curvature:
    """The Hessian at a point, kept as the rows that make it up.

    Row i adds ``weight[i] * (diag(p) - p p') ⊗ z z'``, where p is its probabilities.
    `proba` is (scores, rows), `weight` (rows,) and `ridge` (columns,). `row` says which of the
    objective's rows these are; None is all.
    """

    Z: DesignMatrix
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
        # Every row keeps a chance, since one that hardly bends now may do so after the step.
        importance += 1e-3 * importance.mean() + 1e-300
        chance = np.minimum(importance / importance.sum() * n_sampled, 1)
        # An integer running sum is several times faster than a float one.
        passed = (chance * 2.0**30).astype(np.int64).cumsum() >> 30
        row = (passed[1:] != passed[:-1]).nonzero()[0] + 1
        row = np.append(0, row) if passed[0] else row
        Z = objective.Z.of_rows(row)
        return cls(Z, proba.take(row, axis=1), weight[row] / chance[row], objective.ridge, row)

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
        for rows, Z in self.Z.blocks(max(len(root), tuning.HESSIAN_BLOCK_CELLS // free.size)):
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
        if Z.is_sparse and Z.density < tuning.DENSE_SHARE:
            yield slice(None), Z.stored
            return
        for rows, block in Z.blocks(max(512, size, tuning.HESSIAN_BLOCK_CELLS // max(size, 1))):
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


def without_zeros(diagonal: Array) -> Array:
    """Give weights with no curvature a little, so that any gradient that they have moves them."""
    return np.where(diagonal > 1e-290, diagonal, 1e-10)


class Cholesky:
    """A positive semi-definite matrix, ready to solve with.

    NumPy and SciPy each bring a pool of threads, and the idle pool spins while the other works.
    So NumPy does the factoring, like all large products, and SciPy only the triangular solves,
    which use no threads.
    """

    def __init__(self, matrix: Array, jitter: float = JITTER, damping: Array | float = 0.0) -> None:
        self._diagonal = matrix.diagonal() + damping
        self._scale = 1 / np.sqrt(without_zeros(self._diagonal))
        unit = matrix * self._scale
        unit *= self._scale[:, None]
        self._upper = None
        # Rounding can leave the matrix indefinite. At worst, its diagonal is used alone.
        while self._upper is None and jitter < 1e6:
            np.fill_diagonal(unit, 1 + jitter)
            try:
                self._upper = np.linalg.cholesky(unit.T).T
            except np.linalg.LinAlgError:
                jitter *= 100

    @property
    def is_singular(self) -> bool:
        """Whether some column is so nearly made of others that a solution has few true digits."""
        if self._upper is None or not self._diagonal.min() > 1e-290:
            return True
        return not self._upper.diagonal().min() ** 2 > 1e3 * JITTER

    def solve(self, vector: Array) -> Array:
        """Return the matrix's inverse times `vector`, flattened and shaped back like it."""
        solution = vector.ravel() * self._scale
        if self._upper is not None:
            solution = dtrsv(self._upper, dtrsv(self._upper, solution, trans=1))
        return (solution * self._scale).reshape(vector.shape)


class SingularValues:
    """Does as `Cholesky` for ``root.T @ root``, on columns that are nearly dependent.

    `rounding` is the (size,) error of the vectors to solve for. Along a flat direction, a part
    that small is ignored: it would be blown up into a huge step, and it may be exactly zero.
    """

    is_singular = True

    def __init__(self, root: Array, rounding: Array) -> None:
        self._scale = 1 / np.sqrt(without_zeros(np.einsum("ij,ij->j", root, root)))
        _, values, self._directions = np.linalg.svd(root * self._scale, full_matrices=False)
        self._curvature = np.maximum(values, 1e-15) ** 2
        self._rounding = rounding * self._scale
        error = np.linalg.norm(self._directions * self._rounding, axis=1)
        self._negligible = np.where(values < 1e-6, error / 4, 0)

    def solve(self, vector: Array) -> Array:
        """Return the inverse times `vector`, without the parts that are only rounding."""
        target = vector.ravel() * self._scale
        parts = self._directions @ target
        if (is_ignored := np.abs(parts) <= self._negligible).any():
            # What is ignored is taken from the elements that have the rounding to account for it.
            blurred = self._directions[is_ignored] * self._rounding
            target = target - self._rounding * np.linalg.lstsq(blurred, parts[is_ignored])[0]
            parts = self._directions @ target * ~is_ignored
        return (parts / self._curvature @ self._directions * self._scale).reshape(vector.shape)


class History:
    """The last few steps, which correct a rough Hessian, as in L-BFGS."""

    def __init__(self) -> None:
        self.steps: deque[tuple[Array, Array, float]] = deque(maxlen=tuning.HISTORY)

    def add(self, moved: Array, change: Array) -> None:
        """Remember a move of the weights, and the like-shaped change of the gradient."""
        if (moved_change := float(np.vdot(moved, change))) > 0:
            self.steps.append((moved, change, moved_change))

    def corrected(self, target: Array, solve: Callable[[Array], Array]) -> Array:
        """Solve for a target shaped like the weights, with the two-loop recursion around it."""
        shares = []
        for moved, change, moved_change in reversed(self.steps):
            shares.append(np.vdot(moved, target) / moved_change)
            target = target - shares[-1] * change
        step = solve(target)
        for moved, change, moved_change in self.steps:
            step += (shares.pop() - np.vdot(change, step) / moved_change) * moved
        return step


def class_sum_anchors(diagonal: Array, ridge: Array) -> Array:
    """Return (scores, columns) vectors a, one for each column, to add to a softmax Hessian as a a'.

    Adding the same to every class's weight changes no probability, so the Hessian is singular, or
    nearly. Under a ridge the best weights sum to zero, and the anchor holds that sum. Otherwise it
    holds the one weight with the most curvature, whose rounding then stays out of the others.
    Neither changes the scores that a step gives. `diagonal` is (scores, columns).
    """
    n_scores = len(diagonal)
    is_held = np.arange(n_scores)[:, None] == diagonal.argmax(axis=0)
    return np.sqrt(np.where(ridge > 0, diagonal.sum(axis=0) / n_scores**2, diagonal * is_held))


def anchor_class_sums(hessian: Array, ridge: Array) -> Array:
    """Add the `class_sum_anchors` to a whole Hessian with a (columns,) ridge, and return them."""
    n_columns, column = len(ridge), np.arange(len(ridge))
    anchors = class_sum_anchors(hessian.diagonal().reshape(-1, n_columns), ridge)
    blocks = hessian.reshape(len(anchors), n_columns, len(anchors), n_columns)
    blocks[:, column, :, column] += anchors.T[:, :, None] * anchors.T[:, None, :]
    return anchors
