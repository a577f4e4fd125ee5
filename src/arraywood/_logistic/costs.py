"""Rough times of the solvers' operations, in seconds. They choose a method, never an answer."""

from arraywood._logistic.columns import Columns
from arraywood._logistic.curvature import DENSE_SHARE

#: Most weights whose Hessian is ever stored.
MAX_STORED = 3000


def product(Z: Columns, n_scores: int) -> float:
    """Return the time of one product of the Hessian with a direction."""
    per_value = 1 + n_scores if Z.is_sparse else 0.5 + 0.15 * n_scores
    return 1e-9 * (Z.stored.size * per_value + 4 * n_scores * sum(Z.shape)) + 3e-5


def hessian(Z: Columns, n_rows: int, size: int) -> float:
    """Return the time of summing a Hessian of `size` weights over `n_rows` rows."""
    share = Z.stored.size / (Z.shape[0] * Z.shape[1])
    per_pair = 1 / 30 if share >= DENSE_SHARE else 10 * share**2
    return 1e-9 * (n_rows * size * (size * per_pair + 3 * share) + 3 * size**2) + 5e-5


def factoring(size: int) -> float:
    """Return the time of one Cholesky factor."""
    return 1e-9 * size**2 * (size / 70 + 8) + 2e-5
