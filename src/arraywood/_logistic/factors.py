"""Solving with a stored Hessian: by Cholesky's factor, or where that fails, by its square root."""

import numpy as np
from scipy.linalg.blas import dtrsv

from arraywood._arrays import Array

#: Added to the diagonal, relative to it, so that collinear columns leave a matrix invertible.
JITTER = 1e-12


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
        """See `Cholesky.solve`."""
        target = vector.ravel() * self._scale
        parts = self._directions @ target
        if (is_ignored := np.abs(parts) <= self._negligible).any():
            # What is ignored is taken from the elements that have the rounding to account for it.
            blurred = self._directions[is_ignored] * self._rounding
            target = target - self._rounding * np.linalg.lstsq(blurred, parts[is_ignored])[0]
            parts = self._directions @ target * ~is_ignored
        return (parts / self._curvature @ self._directions * self._scale).reshape(vector.shape)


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
