"""Steps by conjugate gradients, which need only products with the Hessian: for many weights."""

from dataclasses import replace
from functools import partial

import numpy as np

from arraywood._arrays import Array, inner
from arraywood._logistic import costs
from arraywood._logistic.curvature import Curvature
from arraywood._logistic.factors import JITTER, without_zeros
from arraywood._logistic.lasso import lasso_step
from arraywood._logistic.objective import Objective, Point
from arraywood._logistic.preconditioners import Operator, preconditioner

_MOST_PRODUCTS = 1000
_MOST_ROUNDS = 10
#: The signs of the weights may still change, so one round does not solve more closely than this.
_FACE_ACCURACY = 0.03


def conjugate_gradients(
    times: Operator, precondition: Operator, target: Array, accuracy: float
) -> Array:
    """Solve ``times(x) = target`` until the residual has shrunk by the factor `accuracy`."""
    solution = np.zeros_like(target)
    residual = target.copy()
    direction = precondition(residual)
    size = first_size = inner(residual, direction)
    for _ in range(_MOST_PRODUCTS):
        if not size > accuracy**2 * first_size:
            break
        product = times(direction)
        if not (bend := inner(direction, product)) > 0:
            return solution if solution.any() else direction
        solution += size / bend * direction
        residual -= size / bend * product
        guess = precondition(residual)
        size, previous = inner(residual, guess), size
        direction = guess + size / previous * direction
    return solution


class _Products:
    """The Hessian of the weights flagged in (scores, columns) `free`; a `lasso.Quadratic`.

    Solves raise its diagonal by the share `jitter`.
    """

    def __init__(self, curvature: Curvature, free: Array, jitter: float) -> None:
        self._curvature = curvature
        self._free = free
        self._place = free.ravel().nonzero()[0]
        self.diagonal = without_zeros(curvature.diagonal()[free])
        self._raised = jitter * self.diagonal
        self.n_products = 0

    def times(self, vector: Array) -> Array:
        self.n_products += 1
        direction = np.zeros(self._free.shape)
        direction.ravel()[self._place] = vector
        return self._curvature.times(direction).take(self._place)

    def solve(self, target: Array, moving: Array, accuracy: float) -> Array:
        def times(vector: Array) -> Array:
            return self.times(vector) + self._raised * vector

        inverse = partial(np.multiply, moving / self.diagonal)
        return conjugate_gradients(times, inverse, target, max(accuracy, _FACE_ACCURACY))


class ConjugateSteps:
    """Finds steps, and keeps count of the `seconds` that they have taken, by `costs`."""

    curvature: Curvature
    is_singular = True

    def __init__(self, objective: Objective) -> None:
        self._objective, self._jitter = objective, 1e-2
        self._longest_step = self.seconds = 0.0

    def step(self, point: Point, free: Array, care: int, accuracy: float, damping: Array) -> Array:
        """See `StoredSteps.step`."""
        objective = self._objective
        curvature = Curvature.at(self._objective, point)
        if not (care or objective.has_lasso):
            curvature = curvature.without_flat_rows()
        self.curvature = curvature = replace(curvature, ridge=curvature.ridge + damping)
        if objective.has_lasso:
            return self._lasso_step(point, free, accuracy)
        precondition = preconditioner(curvature, self._longest_step, is_careful=care > 0)
        before = self.seconds
        cost = costs.product(curvature.Z, len(free))

        def times(direction: Array) -> Array:
            self.seconds += cost
            return curvature.times(direction)

        step = conjugate_gradients(times, precondition, -point.gradient, accuracy)
        self._longest_step = max(self._longest_step, self.seconds - before)
        return step

    def plain_step(self, point: Point, step: Array) -> Array:
        """See `StoredSteps.plain_step`."""
        return step

    def record(self, point: Point, better: Point, length: float) -> None:
        """Learn from a move of `length` times the last step."""
        # Far from the optimum a working set is often singular, which needs a raised diagonal.
        least = max(JITTER, 0.1 * (1 - better.value / max(point.value, 1e-300)))
        self._jitter = (
            max(least, self._jitter / 10) if length >= 1 else min(1, least + 10 * self._jitter)
        )

    def _lasso_step(self, point: Point, free: Array, accuracy: float) -> Array:
        objective = self._objective
        step = np.zeros_like(point.W)
        column = np.flatnonzero(free.any(axis=0))
        curvature = self.curvature.of_columns(column)
        lasso = objective.lasso[free.nonzero()[1]]
        model = _Products(curvature, free[:, column], self._jitter)
        W, gradient = point.W[free], point.gradient[free]
        step[free] = lasso_step(model, W, gradient, lasso, accuracy, _MOST_ROUNDS)
        self.seconds += model.n_products * costs.product(curvature.Z, len(free))
        return step
