"""The covariance of an unpenalised fit's coefficients."""

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import Curvature
from arraywood._logistic.design import Design
from arraywood._logistic.objective import Objective

MAX_COEFFICIENTS = 5000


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
    root = Curvature.at(objective, point).root(free) * np.sqrt(total_weight)
    # The covariance is ``spread @ spread.T``, whose sums of squares cannot cancel.
    spread = np.linalg.inv(root)
    score = point.gradient[free] * total_weight

    # Row j says what the solver's weight j adds to each of the user's coefficients.
    n_columns = W.shape[1]
    coef, intercept = design.to_user(np.eye(n_columns))
    to_user = np.column_stack([coef, intercept]) if design.has_intercept else coef
    errors = np.linalg.norm(to_user.T @ spread.reshape(-1, n_columns, len(score)), axis=2)
    return errors, float(np.linalg.norm(score @ spread))
