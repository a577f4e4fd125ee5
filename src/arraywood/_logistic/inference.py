"""The covariance of an unpenalised fit's coefficients."""

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import Curvature, gram
from arraywood._logistic.design import Design
from arraywood._logistic.objective import Objective

MAX_COEFFICIENTS = 5000


def dependent_columns(objective: Objective) -> Array:
    """Return the (n,) columns that take part in an exact linear dependence."""
    product = gram(objective.Z, objective.weight)
    norm = np.sqrt(product.diagonal())
    norm = np.where(norm > 0, norm, 1)
    values, vectors = np.linalg.eigh(product / norm / norm[:, None])
    null = vectors[:, values < 1e-12 * max(values[-1], 1)]
    return (np.abs(null) > 1e-4).any(axis=1).nonzero()[0]


def standard_errors(
    objective: Objective, design: Design, W: Array, total_weight: float
) -> tuple[Array, float]:
    """Return standard errors against the first class, and how far W is from the optimum.

    The errors are (classes - 1, columns), in the user's units, with any intercept last. They
    come from the inverse of the observed information. The distance is in standard errors.
    """
    point = objective.at(W)
    free = np.ones(W.shape, dtype=bool)
    free[0] = len(W) == 1
    information = Curvature.at(objective, point).matrix(free) * total_weight
    covariance = np.linalg.inv(information)
    score = point.gradient[free] * total_weight

    # Row j says what the solver's weight j adds to each of the user's coefficients.
    n_columns = W.shape[1]
    coef, intercept = design.to_user(np.eye(n_columns))
    to_user = np.column_stack([coef, intercept]) if design.has_intercept else coef
    blocks = covariance.reshape(-1, n_columns, len(score) // n_columns, n_columns)
    variance = [(blocks[k, :, k] @ to_user * to_user).sum(axis=0) for k in range(len(blocks))]
    return np.sqrt(np.abs(variance)), float(np.sqrt(abs(score @ covariance @ score)))
