"""Which columns make a fit too hard, and why."""

from typing import Literal, NamedTuple

import numpy as np

from arraywood._logistic.curvature import with_rows
from arraywood._logistic.objective import Objective
from arraywood._logistic.tuning import MAX_STORED
from arraywood._utils.arrays import Array, dense

#: Cells of the rows that show a column's usual values.
_SAMPLE_CELLS = 1 << 22


class Cause(NamedTuple):
    """A cause, and its (n,) columns."""

    name: Literal["extreme values", "collinear", "extreme weights", "unknown"]
    columns: Array


def diagnose(objective: Objective) -> Cause:
    """Return what makes an objective too hard."""
    n_columns, n_rows = objective.Z.shape
    row = np.arange(0, n_rows, max(1, n_rows * n_columns // _SAMPLE_CELLS))
    sample = np.abs(dense(objective.Z.of_rows(row).whole()))
    n_zeros = (sample == 0).sum(axis=1)
    # The lower quartile of the values that are not zero.
    place = np.minimum(n_zeros + (len(row) - n_zeros) // 4, len(row) - 1)
    usual = np.sort(sample, axis=1)[np.arange(n_columns), place]
    largest = dense(abs(objective.Z.whole()).max(axis=1)).ravel()
    if (is_extreme := (usual > 0) & (usual < 1e-7 * largest)).any():
        return Cause("extreme values", is_extreme.nonzero()[0])
    if n_columns <= min(MAX_STORED, n_rows) and len(columns := dependent_columns(objective, 1e-7)):
        return Cause("collinear", columns)
    is_uneven = objective.weight.min() < 1e-10 * objective.weight.max()
    return Cause("extreme weights" if is_uneven else "unknown", np.empty(0, dtype=np.intp))


def unresolved_columns(objective: Objective) -> Array:
    """Return the (n,) columns that differ from a combination of others only in their last digits.

    A proof holds up to those digits, so it takes such columns for exactly dependent. That is no
    loss if they are, or if a penalty rules out the huge weights that could tell them apart.
    """
    if objective.Z.shape[0] > min(MAX_STORED, objective.Z.shape[1]):
        return np.empty(0, dtype=np.intp)
    columns = dependent_columns(objective, 3e-12, 1e-14)
    is_free = (objective.ridge[columns] < 1e-20) & (objective.lasso[columns] < 1e-10)
    return columns if is_free.sum() > 2 else columns[:0]


def dependent_columns(objective: Objective, tolerance: float, least: float = 0.0) -> Array:
    """Return the (n,) columns in combinations of a relative size from `least` to `tolerance`."""
    n_columns = objective.Z.shape[0]
    root = np.zeros((n_columns, n_columns))
    for _, Z in objective.Z.blocks(max(4 * n_columns, (1 << 18) // n_columns)):
        root = with_rows(root, dense(Z).T)
    norm = np.linalg.norm(root, axis=0)
    _, values, directions = np.linalg.svd(root / np.where(norm > 0, norm, 1))
    combinations = directions[(values >= least) & (values < tolerance)]
    return (np.abs(combinations) > 1e-4).any(axis=0).nonzero()[0]
