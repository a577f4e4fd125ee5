"""The damped quadratic model of one Newton step, solved directly or by conjugate gradients."""

from collections.abc import Callable

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import Curvature, Factored, gram, without_zeros

#: Most weights whose Hessian is worth factoring.
MAX_FACTORED = 1200
_MAX_PRODUCTS = 500


class Quadratic:
    """The Hessian of the weights flagged in (scores, columns) `free`, with a raised diagonal.

    All vectors are (scores, columns), and zero where a weight is not free.
    """

    def __init__(self, curvature: Curvature, free: Array, damping: float) -> None:
        self._free = free
        self._matrix = curvature.matrix(free) if free.sum() <= MAX_FACTORED else None
        if self._matrix is not None:
            self._matrix[np.diag_indices(len(self._matrix))] *= 1 + damping
            return
        self._curvature = curvature = curvature.without_flat_rows()
        diagonal = curvature.diagonal()
        self._raised = damping * diagonal + (without_zeros(diagonal) - diagonal)
        self._precondition = _preconditioner(curvature, diagonal.mean(axis=0), int(free.sum()))

    @property
    def is_factored(self) -> bool:
        """Whether solves are exact, and cheap however ill-conditioned the matrix is."""
        return self._matrix is not None

    def times(self, vector: Array) -> Array:
        """Return the product with a vector."""
        if self._matrix is None:
            return (self._curvature.times(vector) + self._raised * vector) * self._free
        product = np.zeros_like(vector)
        product[self._free] = self._matrix @ vector[self._free]
        return product

    def solve(self, target: Array, moving: Array, accuracy: float) -> Array:
        """Return the vector, zero outside `moving`, whose product there is `target`.

        An iterative solve stops when its residual has shrunk by the factor `accuracy`.
        """
        solution = np.zeros_like(target)
        if self._matrix is not None:
            if len(kept := moving[self._free].nonzero()[0]):
                solution[moving] = Factored(self._matrix[kept][:, kept]).solve(target[moving])
            return solution
        residual = target * moving
        direction = self._precondition(residual) * moving
        size = first_size = np.vdot(residual, direction)
        for _ in range(_MAX_PRODUCTS):
            product = self.times(direction) * moving
            bend = np.vdot(direction, product)
            if size <= accuracy**2 * first_size or bend <= 0:
                break
            solution += size / bend * direction
            residual -= size / bend * product
            guess = self._precondition(residual) * moving
            size, previous = np.vdot(residual, guess), size
            direction = guess + size / previous * direction
        return solution


def _preconditioner(curvature: Curvature, diagonal: Array, n_free: int) -> Callable[[Array], Array]:
    """Return a cheap stand-in for the inverse Hessian, the same for all classes.

    `diagonal` is (columns,). With fewer rows than weights, evening out the curvature would
    favour rare columns, and early steps would fit single rows with them and then take long to
    undo. So there the columns, which all span the same range, are treated nearly alike.
    """
    if len(curvature.weight) < n_free:
        diagonal = curvature.ridge + 0.1 * diagonal + (diagonal - curvature.ridge).mean()
    elif len(diagonal) <= MAX_FACTORED:
        shared = gram(curvature.Z, curvature.row_curvature().mean(axis=0))
        factored = Factored(shared + np.diag(curvature.ridge))
        return lambda vector: np.array([factored.solve(row) for row in vector])
    inverse = 1 / without_zeros(diagonal)
    return lambda vector: vector * inverse
