"""Steps by conjugate gradients, which need only products with the Hessian: for many weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.curvature import JITTER, Cholesky, Curvature, gram, without_zeros
from arraywood._logistic.lasso import lasso_step
from arraywood._logistic.objective import Objective, Point
from arraywood._utils.arrays import Array, inner

Operator = Callable[[Array], Array]

#: A block only has to be near the Hessian, so it can afford to be safely invertible.
_BLOCK_JITTER = 1e-8


def conjugate_gradients(
    times: Operator, precondition: Operator, target: Array, accuracy: float
) -> Array:
    """Solve ``times(x) = target`` until the residual has shrunk by the factor `accuracy`."""
    solution = np.zeros_like(target)
    residual = target.copy()
    direction = precondition(residual)
    size = first_size = inner(residual, direction)
    for _ in range(tuning.MAX_PRODUCTS):
        if not size > accuracy**2 * first_size:
            break
        product = times(direction)
        if not (along := inner(direction, product)) > 0:
            return solution if solution.any() else direction
        solution += size / along * direction
        residual -= size / along * product
        guess = precondition(residual)
        size, previous = inner(residual, guess), size
        direction = guess + size / previous * direction
    return solution


class _Products:
    """The Hessian of the weights flagged in (scores, columns) `free`; a `lasso.Quadratic`.

    Solves raise its diagonal by the share `jitter`, and are preconditioned by that diagonal.
    """

    def __init__(self, curvature: Curvature, free: Array, jitter: float, is_centred: bool) -> None:
        self._curvature = curvature
        self._free = free
        self._place = free.ravel().nonzero()[0]
        self.diagonal = without_zeros(curvature.diagonal()[free])
        self._raised = jitter * self.diagonal
        self._means = _means(curvature)[free] if is_centred else np.zeros(len(self.diagonal))
        self.n_products = 0

    def times(self, vector: Array) -> Array:
        self.n_products += 1
        direction = np.zeros(self._free.shape)
        direction.ravel()[self._place] = vector
        return self._curvature.times(direction).take(self._place)

    def solve(self, target: Array, moving: Array, accuracy: float) -> Array:
        def times(vector: Array) -> Array:
            return self.times(vector) + self._raised * vector

        means = self._means * moving
        precondition = _centred(moving / _centred_diagonal(self.diagonal, means), means)
        return conjugate_gradients(
            times, precondition, target, max(accuracy, tuning.ROUND_ACCURACY)
        )


class ConjugateSteps:
    """Finds steps, and adds up in `seconds` an estimate of the time that they have taken."""

    curvature: Curvature
    is_singular = True

    def __init__(self, objective: Objective) -> None:
        self._objective, self._jitter = objective, 1e-2
        self._longest_step = self.seconds = 0.0
        self._is_centred = objective.has_free_intercept and objective.n_scores == 1

    def step(
        self, point: Point, free: Array, fallback: int, accuracy: float, damping: Array
    ) -> Array:
        """Return a (scores, columns) step of the `free` weights, solved to an `accuracy`."""
        objective = self._objective
        curvature = Curvature.at(self._objective, point)
        self.curvature = curvature = replace(curvature, ridge=curvature.ridge + damping)
        if objective.has_lasso:
            return self._lasso_step(point, free, accuracy)
        if objective.n_scores == 1:
            is_centred = self._is_centred and curvature.Z.is_sparse
            precondition = _by_diagonal(curvature, is_fallback=fallback > 0, is_centred=is_centred)
        else:
            precondition = _for_classes(curvature, self._longest_step, is_fallback=fallback > 0)
        before = self.seconds
        cost = curvature.Z.product_seconds(len(free))

        def times(direction: Array) -> Array:
            self.seconds += cost
            return curvature.times(direction)

        step = conjugate_gradients(times, precondition, -point.gradient, accuracy)
        self._longest_step = max(self._longest_step, self.seconds - before)
        return step

    def plain_step(self, point: Point, step: Array) -> Array:
        """Return the step as it is: no history has gone into it."""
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
        model = _Products(curvature, free[:, column], self._jitter, self._is_centred)
        W, gradient = point.W[free], point.gradient[free]
        step[free] = lasso_step(model, W, gradient, lasso, accuracy, tuning.CONJUGATE_ROUNDS)
        self.seconds += model.n_products * curvature.Z.product_seconds(len(free))
        return step


def _for_classes(curvature: Curvature, step_seconds: float, *, is_fallback: bool) -> Operator:
    """Return the best softmax preconditioner that is cheap beside steps of so many seconds."""
    n_scores = len(curvature.proba)
    n_columns, n_rows = curvature.Z.shape
    block_seconds = tuning.hessian_seconds(
        curvature.Z.density, n_rows // 2, n_columns
    ) + tuning.factoring_seconds(n_columns)
    fits_memory = n_scores * n_columns**2 <= 4 * tuning.MAX_STORED**2
    if fits_memory and 2 * step_seconds > n_scores * block_seconds:
        solve = _by_blocks(
            [_block(curvature, row_curvature) for row_curvature in curvature.row_curvature]
        )
    elif fits_memory and n_columns <= n_rows and step_seconds + 1e-3 > block_seconds:
        solve = _by_blocks([_block(curvature, curvature.row_curvature.mean(axis=0))] * n_scores)
    else:
        solve = _by_diagonal(curvature, is_fallback=is_fallback)

    # Solutions must not add the same to each class, which only the ridge would undo.
    def balanced(vector: Array) -> Array:
        solution = solve(vector - vector.mean(axis=0))
        return solution - solution.mean(axis=0)

    return balanced


def _by_diagonal(curvature: Curvature, *, is_fallback: bool, is_centred: bool = False) -> Operator:
    Z, ridge = curvature.Z, curvature.ridge
    if Z.adds_ones and not is_fallback:
        # Columns that were not copied are alike, so the rows' curvature is all that matters.
        diagonal = curvature.row_curvature.sum(axis=1, keepdims=True) + ridge
    else:
        diagonal = curvature.diagonal()
    if is_centred:
        means = _means(curvature)
        diagonal = _centred_diagonal(diagonal, means)
    if Z.is_sparse and Z.shape[1] < diagonal.size and not is_fallback:
        # Evening out the curvature would favour rare columns. Early steps would fit single rows
        # with them, and later ones take long to undo that.
        diagonal = np.where(diagonal < 1e6 * ridge, 0.03 * diagonal + ridge, diagonal)
    inverse = 1 / without_zeros(diagonal)
    return _centred(inverse, means) if is_centred else partial(np.multiply, inverse)


def _centred(inverse: Array, means: Array) -> Operator:
    """Return the preconditioner that is a diagonal's `inverse` for columns less their `means`.

    A sparse matrix cannot be centred itself, so its common words go with the intercept, which a
    plain diagonal does not see. Both arrays are shaped like the weights, with the intercept last.
    """

    def solve(vector: Array) -> Array:
        solution = (vector - means * vector.flat[-1]) * inverse
        solution.flat[-1] -= inner(means, solution)
        return solution

    return solve


def _means(curvature: Curvature) -> Array:
    """Return the (1, columns) means under the rows' curvature, with 0 for the intercept."""
    sums = curvature.Z.sums(curvature.row_curvature)
    total, sums[0, -1] = max(sums[0, -1], 1e-300), 0
    return sums / total


def _centred_diagonal(diagonal: Array, means: Array) -> Array:
    """Return the Hessian's diagonal for centred columns. A constant one keeps a little."""
    return diagonal - 0.999 * means**2 * diagonal.flat[-1]


def _block(curvature: Curvature, row_curvature: Array) -> Cholesky:
    """Factor one class's (columns, columns) part of the Hessian, from its (rows,) curvature."""
    row = (row_curvature > 0.01 * row_curvature.mean()).nonzero()[0]
    return Cholesky(
        gram(curvature.Z.of_rows(row).whole(), row_curvature[row]), _BLOCK_JITTER, curvature.ridge
    )


def _by_blocks(factors: list[Cholesky]) -> Operator:
    return lambda vector: np.array(list(map(Cholesky.solve, factors, vector)))
