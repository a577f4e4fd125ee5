"""The damped quadratic model of one Newton step, solved directly or by conjugate gradients."""

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import Curvature, Factored, gram

#: Most weights whose Hessian is worth factoring.
MAX_FACTORED = 1200
_MAX_PRODUCTS = 1000


class Quadratic:
    """The Hessian of the weights flagged in (scores, columns) `free`, with a raised diagonal.

    All vectors are (scores, columns), and zero where a weight is not free.
    """

    def __init__(self, curvature: Curvature, free: Array, damping: float) -> None:
        self._curvature, self._free = curvature, free
        self._matrix = curvature.matrix(free) if free.sum() <= MAX_FACTORED else None
        self._blocks: list[Factored] | None = None
        if self._matrix is not None:
            self._matrix[np.diag_indices(len(self._matrix))] *= 1 + damping
            return
        self._diagonal = np.maximum(curvature.diagonal(), 1e-290)
        self._raised = damping * self._diagonal
        if free.sum(axis=1).max() <= MAX_FACTORED:
            pairs = zip(free, curvature.row_curvature(), strict=True)
            self._blocks = [self._class_block(mask, rows, damping) for mask, rows in pairs]

    def _class_block(self, free: Array, row_curvature: Array, damping: float) -> Factored:
        """Factor one class's own part of the Hessian, from the rows that bend it."""
        column = free.nonzero()[0]
        row = (row_curvature > 1e-4 * row_curvature.mean()).nonzero()[0]
        block = gram(self._curvature.Z[:, row][column], row_curvature[row])
        return Factored(block + np.diag(self._curvature.ridge[column]), max(damping, 1e-6))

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

    def _precondition(self, vector: Array) -> Array:
        if self._blocks is None:
            return vector / self._diagonal
        guess = np.zeros_like(vector)
        for score, (block, free) in enumerate(zip(self._blocks, self._free, strict=True)):
            if free.any():
                guess[score, free] = block.solve(vector[score, free])
        return guess
