"""Solving a lasso of many columns on the few that matter.

A weight stays at zero while its gradient is within its lasso. So most columns can be left out, and
checked afterwards with one product (Tibshirani and others, 2012). If the proof's probabilities keep
all their gradients within the lasso, they add nothing to the duality gap, and the proof holds.
"""

from dataclasses import replace

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.lasso import working_set
from arraywood._logistic.newton import Run, Solution, minimise
from arraywood._logistic.objective import Objective
from arraywood._logistic.stored import StoredSteps
from arraywood._utils.arrays import Array


def narrowed(objective: Objective, W: Array, least_factor: float) -> tuple[Objective, Array]:
    """Return a sparse objective in the columns that can matter, and those (n,) columns.

    No residual exceeds its row's weight. So a lasso holds most words of a text at zero, since they
    are rare, unless (scores, columns) W uses them. The rest are put in order of their number of
    values: a product then takes half the time, as the processor foresees where each one ends.
    The columns suffice for any multiple of the penalty down to `least_factor`.
    """
    Z, lasso = objective.Z, objective.lasso * least_factor
    is_penalised = objective.is_penalised and least_factor > 0
    if not (Z.is_sparse and is_penalised and Z.shape[0] >= tuning.SCREENED_FROM):
        return objective, np.arange(Z.shape[0])
    is_possible = W.any(axis=0) | (lasso == 0)
    if not is_possible.all():
        is_possible |= Z.sums_of_magnitudes(objective.weight[None])[0] > lasso
    # A solver needs some column, and takes the last for any intercept.
    column = is_possible[:-1].nonzero()[0]
    sizes = np.diff(Z.stored.indptr).take(column).clip(max=255).astype(np.uint8)
    column = np.append(column.take(sizes.argsort(kind="stable")), Z.shape[0] - 1)
    return objective.of_columns(column), column


def minimise_screened(
    objective: Objective, W: Array, run: Run, gradient: Array
) -> tuple[Solution, Array]:
    """Minimise at one point of a path, from (scores, columns) weights.

    It begins with the columns of their working set. Any others that then pass their lasso are
    added, for another round. `gradient` has the (columns,) largest sizes in any score; the new
    ones are returned too.
    """
    n_iter, is_kept = 0, np.asarray(W.any(axis=0))
    while True:
        is_kept = working_set(is_kept, gradient, objective.lasso, objective.Z.is_sparse)
        is_kept[-1] = True  # As in `narrowed`.
        column = is_kept.nonzero()[0]
        part, rest = objective.of_columns(column), replace(run, max_iter=run.max_iter - n_iter)
        solution = minimise(part, W.take(column, axis=1), rest, StoredSteps(part, is_on_path=True))
        solution = widened(solution, column, W)
        W, n_iter = solution.W, n_iter + solution.n_iter
        if solution.proof is None or solution.is_hard:
            solution = minimise(objective, W, replace(run, max_iter=run.max_iter - n_iter))
            n_iter += solution.n_iter
            break
        gradient = np.abs(objective.Z.sums(solution.proof.residuals(part))).max(axis=0)
        if not ((gradient > objective.lasso) & ~is_kept).any():
            break
    return solution._replace(n_iter=n_iter), gradient


def widened(solution: Solution, column: Array, like: Array) -> Solution:
    """Return a solution on (n,) columns as one on all, whose weights are shaped `like` these."""
    W = np.zeros(like.shape)
    W[:, column] = solution.W
    separating = None if solution.separating is None else column.take(solution.separating)
    return solution._replace(W=W, separating=separating)
