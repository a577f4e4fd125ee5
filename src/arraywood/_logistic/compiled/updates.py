"""The slopes of the loss's quadratic model, kept up to date while one weight moves at a time.

Friedman, Hastie and Tibshirani (2010) name the two ways. *Naive* updates keep a residual for each
row, so a slope and a move each visit one column of Z. *Covariance* updates keep the slopes
themselves, so a move visits one row of a stored Hessian, however many rows the data has.
"""

from typing import Self

import numpy as np

from arraywood._jit.intrinsics import fastmath, inline
from arraywood._jit.structs import EMPTY, Buffer, Struct
from arraywood._logistic.compiled.working_set import WorkingSet


@inline
@fastmath
def dot(one: Buffer[float], other: Buffer[float], size: int) -> float:
    """Return the inner product of the first `size` numbers."""
    total = 0.0
    for at in range(size):
        total += one[at] * other[at]
    return total


@inline
@fastmath
def add(total: Buffer[float], factor: float, addend: Buffer[float], size: int) -> None:
    """Add a multiple of the first `size` numbers."""
    for at in range(size):
        total[at] += factor * addend[at]


class Updates(Struct):
    """The quadratic in the weights of a working set, which are known by their `place` in it."""

    working: WorkingSet
    #: Its (size, size) Hessian, if that is stored.
    hessian: Buffer[float] = EMPTY

    def restart(self, gradient_factor: float) -> None:
        """Undo all moves. With a factor of 0 the slopes are then zero; with 1, the loss's own."""
        raise NotImplementedError

    def slope(self, place: int) -> float:
        """Return the derivative in one weight, after the moves so far."""
        raise NotImplementedError

    @fastmath
    def write_slopes(self, slopes: Buffer[float]) -> None:
        """Write the slope in each weight."""
        for place in range(self.working.size):
            slopes[place] = self.slope(place)

    def curvature(self, place: int) -> float:
        """Return the second derivative in one weight."""
        raise NotImplementedError

    def move(self, place: int, change: float) -> None:
        """Add to one weight."""
        raise NotImplementedError

    def aim(self, direction: Buffer[float]) -> float:
        """Return the second derivative along a direction, and get ready to `advance` along it."""
        raise NotImplementedError

    def advance(self, length: float) -> None:
        """Add a multiple of that direction to the weights."""
        raise NotImplementedError


class CovarianceUpdates(Updates):
    """From the working set's (size, size) Hessian."""

    slopes: Buffer[float]
    #: The Hessian times the direction.
    product: Buffer[float]

    @fastmath
    def restart(self, gradient_factor: float) -> None:
        """See `Updates`."""
        working, point = self.working, self.working.point
        for place in range(working.size):
            at, column = working.index[place], working.column[place]
            if gradient_factor and not working.renews_gradient:
                residuals = point.residuals[working.first_cell[place] :]
                working.gradient[at] = point.data.dot(column, residuals)
            self.slopes[place] = gradient_factor * working.gradient[at]

    @inline
    def slope(self, place: int) -> float:
        """See `Updates`."""
        return self.slopes[place]

    def curvature(self, place: int) -> float:
        """See `Updates`."""
        return self.hessian[place * (self.working.size + 1)]

    @fastmath
    def move(self, place: int, change: float) -> None:
        """See `Updates`."""
        size = self.working.size
        add(self.slopes, change, self.hessian[place * size :], size)

    @fastmath
    def aim(self, direction: Buffer[float]) -> float:
        """See `Updates`."""
        size = self.working.size
        for place in range(size):
            self.product[place] = dot(self.hessian[place * size :], direction, size)
        return dot(self.product, direction, size)

    @fastmath
    def advance(self, length: float) -> None:
        """See `Updates`."""
        add(self.slopes, length, self.product, self.working.size)


class NaiveUpdates(Updates):
    """From the rows.

    Under a softmax, a change d of a row's scores moves its residual for class k by
    ``weight * p[k] * (d[k] - p @ d)``. The first part is added to `residuals`, and
    ``weight * p @ d`` to `shared`. So a move in one class need not visit the others.
    """

    #: Of shapes (scores, rows) and (rows,). With one row of scores, `shared` is empty.
    residuals: Buffer[float]
    shared: Buffer[float]
    #: What the direction adds to each of those.
    residuals_change: Buffer[float]
    shared_change: Buffer[float]

    @classmethod
    def room_for(cls, working: WorkingSet) -> Self:
        """Return the updates of a working set."""
        data = working.point.data
        residuals, residuals_change = np.empty((2, data.n_scores * len(data.weight)))
        shared, shared_change = np.empty((2, len(data.weight) if data.n_scores > 1 else 0))
        return cls(
            working=working,
            residuals=residuals,
            shared=shared,
            residuals_change=residuals_change,
            shared_change=shared_change,
        )

    def restart(self, gradient_factor: float) -> None:
        """See `Updates`."""
        for cell in range(len(self.residuals)):
            self.residuals[cell] = gradient_factor * self.working.point.residuals[cell]
        for row in range(len(self.shared)):
            self.shared[row] = 0.0

    @inline
    @fastmath
    def slope(self, place: int) -> float:
        """See `Updates`."""
        point, data = self.working.point, self.working.point.data
        first, n_values = data.span(self.working.column[place])
        cell = self.working.first_cell[place]
        residuals, proba, total = self.residuals[cell:], point.proba[cell:], 0.0
        for at in range(n_values):
            row = data.row_of(first, at)
            shared = proba[row] * self.shared[row] if len(self.shared) else 0.0
            total += data.values[first + at] * (residuals[row] - shared)
        return total

    @fastmath
    def curvature(self, place: int) -> float:
        """See `Updates`."""
        point, data = self.working.point, self.working.point.data
        first, n_values = data.span(self.working.column[place])
        cell = self.working.first_cell[place]
        curvature, proba, total = point.curvature[cell:], point.proba[cell:], 0.0
        for at in range(n_values):
            row, value = data.row_of(first, at), data.values[first + at]
            total += value * value * curvature[row] * (1 - proba[row] if len(self.shared) else 1.0)
        return total

    @fastmath
    def move(self, place: int, change: float) -> None:
        """See `Updates`."""
        point, data = self.working.point, self.working.point.data
        first, n_values = data.span(self.working.column[place])
        cell = self.working.first_cell[place]
        residuals, curvature = self.residuals[cell:], point.curvature[cell:]
        for at in range(n_values):
            row = data.row_of(first, at)
            response = change * data.values[first + at] * curvature[row]
            residuals[row] += response
            if len(self.shared):
                self.shared[row] += response

    @fastmath
    def aim(self, direction: Buffer[float]) -> float:
        """See `Updates`."""
        working, point, data = self.working, self.working.point, self.working.point.data
        change, n_rows, total = self.residuals_change, len(data.weight), 0.0
        for cell in range(len(change)):
            change[cell] = 0.0
        for place in range(working.size):
            if direction[place]:
                scores = change[working.first_cell[place] :]
                data.add_column(working.column[place], direction[place], scores)
        for cell in range(len(change)):
            total += change[cell] * change[cell] * point.curvature[cell]
            change[cell] *= point.curvature[cell]
        if len(self.shared):
            for row in range(n_rows):
                self.shared_change[row] = change[row]
            for k in range(1, data.n_scores):
                add(self.shared_change, 1.0, change[k * n_rows :], n_rows)
            for row in range(n_rows):
                total -= self.shared_change[row] * self.shared_change[row] / data.weight[row]
        return total

    @fastmath
    def advance(self, length: float) -> None:
        """See `Updates`."""
        add(self.residuals, length, self.residuals_change, len(self.residuals))
        add(self.shared, length, self.shared_change, len(self.shared))
