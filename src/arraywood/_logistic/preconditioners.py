"""Cheap stand-ins for the inverse Hessian, which shorten conjugate gradients."""

from collections.abc import Callable
from functools import partial

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic import costs
from arraywood._logistic.curvature import Curvature, gram
from arraywood._logistic.factors import Cholesky, without_zeros

Operator = Callable[[Array], Array]

_JITTER = 1e-8


def preconditioner(curvature: Curvature, step_seconds: float, *, is_careful: bool) -> Operator:
    """Return the best stand-in that is cheap beside steps that take so many seconds."""
    n_scores = len(curvature.proba)
    n_columns, n_rows = curvature.Z.shape
    if n_scores == 1:
        return _by_diagonal(curvature, is_careful=is_careful)
    block_seconds = costs.hessian(curvature.Z, n_rows // 2, n_columns) + costs.factoring(n_columns)
    fits_memory = n_scores * n_columns**2 <= 4 * costs.MAX_STORED**2
    if fits_memory and 2 * step_seconds > n_scores * block_seconds:
        solve = _by_blocks([_block(curvature, bend) for bend in curvature.row_curvature])
    elif fits_memory and n_columns <= n_rows and step_seconds + 1e-3 > block_seconds:
        solve = _by_blocks([_block(curvature, curvature.row_curvature.mean(axis=0))] * n_scores)
    else:
        solve = _by_diagonal(curvature, is_careful=is_careful)

    # Solutions must not add the same to each class, which only the ridge would undo.
    def centred(vector: Array) -> Array:
        solution = solve(vector - vector.mean(axis=0))
        return solution - solution.mean(axis=0)

    return centred


def _by_diagonal(curvature: Curvature, *, is_careful: bool) -> Operator:
    Z, ridge = curvature.Z, curvature.ridge
    if Z.adds_ones and not is_careful:
        # Columns that were not copied are alike, so the rows' curvature is all that matters.
        diagonal = curvature.row_curvature.sum(axis=1, keepdims=True) + ridge
    else:
        diagonal = curvature.diagonal()
    if Z.is_sparse and Z.shape[1] < diagonal.size and not is_careful:
        # Evening out the curvature would favour rare columns. Early steps would fit single rows
        # with them, and later ones take long to undo that.
        diagonal = np.where(diagonal < 1e6 * ridge, 0.01 * diagonal + ridge, diagonal)
    return partial(np.multiply, 1 / without_zeros(diagonal))


def _block(curvature: Curvature, bend: Array) -> Cholesky:
    """Factor one class's (columns, columns) part of the Hessian, from its (rows,) curvature."""
    row = (bend > 0.01 * bend.mean()).nonzero()[0]
    return Cholesky(gram(curvature.Z.of_rows(row).whole(), bend[row]), _JITTER, curvature.ridge)


def _by_blocks(factors: list[Cholesky]) -> Operator:
    return lambda vector: np.array(list(map(Cholesky.solve, factors, vector)))
