"""The quadratic that a step minimises, with its unpenalised weights eliminated.

Those weights then stay at their minimum whatever the others do, which a proof needs. For a lone
intercept, that is the same as centring the columns, but sparse ones stay sparse.
"""

from typing import NamedTuple

from arraywood._jit.intrinsics import inline, select, sqrt
from arraywood._jit.structs import Buffer, Struct, sized
from arraywood._logistic.compiled.updates import Updates, add, dot

#: What elimination leaves of a curvature is only rounding below this share.
ROUNDING = 1e-11


class Sizes(NamedTuple):
    """The numbers of all weights, and of the unpenalised ones."""

    weights: int
    unpenalised: int


class Quadratic(Struct):
    """A working set's quadratic and penalty. Most buffers have an entry for each of its places."""

    updates: Updates
    #: The weights, on their way from the point to the step's end.
    weights: Buffer[float]
    #: Each weight gets this much more curvature for each unit of its slope at the point. So one
    #: whose rows are all but flat moves by less than ``1 / damping``.
    damping: float = 0.0

    #: The damping is a ridge about the point. It is a part of `ridge`, and `recentring` takes its
    #: slope at the point away again.
    ridge: Buffer[float] = sized(lambda n: n.weights)
    recentring: Buffer[float] = sized(lambda n: n.weights)
    lasso: Buffer[float] = sized(lambda n: n.weights)
    #: What the elimination leaves of the loss's curvature.
    curvature: Buffer[float] = sized(lambda n: n.weights)

    #: The places of the unpenalised weights. Their (unpenalised, size) columns of the Hessian's
    #: Cholesky factor, and the inverses of their pivots. And their slopes, divided by that factor.
    n_unpenalised: int = 0
    unpenalised: Buffer[int] = sized(lambda n: n.unpenalised)
    cholesky: Buffer[float] = sized(lambda n: n.unpenalised * n.weights)
    inverse_pivot: Buffer[float] = sized(lambda n: n.unpenalised)
    reduced: Buffer[float] = sized(lambda n: n.unpenalised)

    @inline
    def cholesky_column(self, number: int) -> Buffer[float]:
        """Return the column of `cholesky` for an unpenalised weight, by its number among those."""
        return self.cholesky[number * self.updates.working.size :]

    @inline
    def slope(self, place: int) -> float:
        """Return the slope in a weight, of all but the lasso."""
        slope = self.ridge[place] * self.weights[place] - self.recentring[place]
        for number in range(self.n_unpenalised):
            slope -= self.cholesky_column(number)[place] * self.reduced[number]
        return self.updates.slope(place) + slope

    @inline
    def move(self, place: int, slope: float, change: float) -> float:
        """Add to a weight that has this `slope`, and return how much that gains."""
        weight, curvature = self.weights[place], self.curvature[place] + self.ridge[place]
        self.weights[place] += change
        self.updates.move(place, change)
        for number in range(self.n_unpenalised):
            self.reduced[number] += self.cholesky_column(number)[place] * change
        lasso_rise = self.lasso[place] * (abs(weight + change) - abs(weight))
        return -(slope + curvature * change / 2) * change - lasso_rise


@inline
def steepest(weight: float, slope: float, lasso: float) -> float:
    """Return a weight's slope with the lasso's. At zero, the lasso takes up as much as it can."""
    at_zero = -min(max(slope, -lasso), lasso)
    return slope + select(weight == 0, at_zero, select(weight > 0, lasso, -lasso))


def gather(quadratic: Quadratic) -> None:
    """Take the working set's weights and penalties."""
    working, data = quadratic.updates.working, quadratic.updates.working.point.data
    quadratic.n_unpenalised = 0
    for place in range(working.size):
        at, column = working.index[place], working.column[place]
        weight, damping = working.point.W[at], 0.0
        ridge, lasso = data.factor * data.ridge[column], data.factor * data.lasso[column]
        if data.ridge[column] or data.lasso[column]:
            slope = steepest(weight, working.gradient[at] + ridge * weight, lasso)
            damping = quadratic.damping * abs(slope)
        else:
            quadratic.unpenalised[quadratic.n_unpenalised] = place
            quadratic.n_unpenalised += 1
        quadratic.weights[place], quadratic.lasso[place] = weight, lasso
        quadratic.ridge[place], quadratic.recentring[place] = ridge + damping, damping * weight


def eliminate(quadratic: Quadratic) -> float:
    """Take the steps of Cholesky's method for the unpenalised weights; return what those gain."""
    updates, size = quadratic.updates, quadratic.updates.working.size
    for number in range(quadratic.n_unpenalised):
        own_place, column = quadratic.unpenalised[number], quadratic.cholesky_column(number)
        # From slopes of zero, a move of 1 leaves that weight's column of the Hessian as the slopes.
        updates.restart(0.0)
        updates.move(own_place, 1.0)
        updates.write_slopes(column)
        whole = column[own_place]
        for earlier in range(number):
            other = quadratic.cholesky_column(earlier)
            add(column, -other[own_place], other, size)
        # The last intercept of a softmax adds nothing to the others, so it stays where it is.
        inverse = select(column[own_place] > ROUNDING * whole, 1 / sqrt(column[own_place]), 0.0)
        quadratic.inverse_pivot[number] = inverse
        for place in range(size):
            column[place] *= inverse
    updates.restart(1.0)
    for number in range(quadratic.n_unpenalised):
        own_place = quadratic.unpenalised[number]
        slope = updates.slope(own_place)
        for earlier in range(number):
            slope -= quadratic.cholesky_column(earlier)[own_place] * quadratic.reduced[earlier]
        quadratic.reduced[number] = slope * quadratic.inverse_pivot[number]
    for place in range(size):
        left = whole = updates.curvature(place)
        for number in range(quadratic.n_unpenalised):
            entry = quadratic.cholesky_column(number)[place]
            left -= entry * entry
        quadratic.curvature[place] = max(left, ROUNDING * whole + 1e-300)
    return dot(quadratic.reduced, quadratic.reduced, quadratic.n_unpenalised) / 2


def substitute_back(quadratic: Quadratic) -> None:
    """Move the unpenalised weights to their minimum. Their changes take the place of `reduced`."""
    changes = quadratic.reduced
    for number in range(quadratic.n_unpenalised - 1, -1, -1):
        column, total = quadratic.cholesky_column(number), quadratic.reduced[number]
        for later in range(number + 1, quadratic.n_unpenalised):
            total += column[quadratic.unpenalised[later]] * changes[later]
        changes[number] = -total * quadratic.inverse_pivot[number]
        quadratic.weights[quadratic.unpenalised[number]] += changes[number]
