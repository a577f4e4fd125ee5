"""The inverse of a stored Hessian in the weights that are moving, as a preconditioner.

One step of Gauss and Jordan's elimination takes a weight into the inverse, and the same step takes
it out again (Goodnight, 1979). So a weight that reaches zero costs no new factoring.
"""

from typing import Self

import numpy as np

from arraywood._jit.intrinsics import fastmath, select
from arraywood._jit.structs import EMPTY, Buffer, Struct
from arraywood._logistic.compiled.updates import add, dot

#: Added to the diagonal, relative to it. With less, taking a weight out would leave no digits.
_JITTER = 1e-7


class Inverse(Struct):
    """The lower triangle of a symmetric (size, size) matrix. Among the flagged, it is -inverse."""

    matrix: Buffer[float] = EMPTY
    #: These two are (size,). The second is room for a column.
    is_inverted: Buffer[bool] = EMPTY
    column: Buffer[float] = EMPTY
    is_ready: bool = False

    @classmethod
    def room_for(cls, size: int) -> Self:
        """Return an inverse that is yet to `begin`."""
        return cls(
            matrix=np.empty(size * size), is_inverted=np.empty(size, bool), column=np.empty(size)
        )

    def begin(self, hessian: Buffer[float], ridge: Buffer[float]) -> None:
        """Begin with a (size, size) Hessian and a (size,) ridge, and no weight inverted."""
        size = len(self.column)
        for cell in range(size * size):
            self.matrix[cell] = hessian[cell]
        for place in range(size):
            on_diagonal = place * (size + 1)
            self.matrix[on_diagonal] += _JITTER * hessian[on_diagonal] + ridge[place] + 1e-300
            self.is_inverted[place] = False
        self.is_ready = True

    @fastmath
    def exchange(self, place: int) -> None:
        """Take a weight into the inverse, or out of it."""
        size, column = len(self.column), self.column
        for other in range(size):
            column[other] = self.matrix[max(other, place) * size + min(other, place)]
        inverse, sign = 1 / column[place], select(self.is_inverted[place], -1.0, 1.0)
        for other in range(size):
            add(self.matrix[other * size :], -column[other] * inverse, column, other + 1)
        for other in range(size):
            cell = max(other, place) * size + min(other, place)
            self.matrix[cell] = sign * column[other] * inverse
        self.matrix[place * (size + 1)] = -inverse
        self.is_inverted[place] = not self.is_inverted[place]

    @fastmath
    def solve(self, vector: Buffer[float], solution: Buffer[float]) -> None:
        """Write the inverse times a (size,) vector, which is zero outside the inverted weights."""
        size = len(self.column)
        for place in range(size):
            solution[place] = 0.0
            if self.is_inverted[place]:
                row = self.matrix[place * size :]
                solution[place] = -dot(row, vector, place + 1)
                add(solution, -vector[place], row, place)
        for place in range(size):
            solution[place] = select(self.is_inverted[place], solution[place], 0.0)
