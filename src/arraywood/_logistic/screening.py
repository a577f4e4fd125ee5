"""Solving a lasso of many columns on the few that matter.

A weight stays at zero while its gradient is within its lasso. So most columns can be left out, and
checked afterwards with one product (Tibshirani and others, 2012). If the proof's probabilities keep
all their gradients within the lasso, they add nothing to the duality gap, and the proof holds.
"""

from dataclasses import replace

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.lasso import largest_violators
from arraywood._logistic.newton import Run, Solution, minimise
from arraywood._logistic.objective import Objective
from arraywood._logistic.stored import StoredSteps
from arraywood._utils.arrays import Array


def is_screened(objective: Objective) -> bool:
    """Whether leaving columns out can pay."""
    return objective.has_lasso and objective.Z.shape[0] >= tuning.SCREENED_FROM


def narrowed(objective: Objective, W: Array, least_factor: float = 1) -> tuple[Objective, Array]:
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
    objective: Objective, W: Array, run: Run, gradient: Array, least_share: float
) -> tuple[Solution, Array]:
    """Minimise at one point of a path, from (scores, columns) weights.

    It begins with the columns in use, and those whose `gradient` is over `least_share` of their
    lasso. Any others that then pass their lasso are added, for another round. `gradient` has the
    (columns,) largest sizes in any score; the new ones are returned too.
    """
    n_iter, is_kept = 0, W.any(axis=0) | (objective.lasso == 0)
    while True:
        column = kept_columns(objective, is_kept, gradient, least_share)
        part, rest = objective.of_columns(column), replace(run, max_iter=run.max_iter - n_iter)
        steps = StoredSteps(part)
        steps.move_to(part)
        solution = minimise(part, W.take(column, axis=1), rest, steps)
        solution = widened(solution, column, W)
        W, n_iter = solution.W, n_iter + solution.n_iter
        if solution.proof is None or solution.is_hard:
            solution = minimise(objective, W, replace(run, max_iter=run.max_iter - n_iter))
            n_iter += solution.n_iter
            break
        gradient = np.abs(objective.Z.sums(solution.proof.residuals(part))).max(axis=0)
        least_share = tuning.ADMITTED_SHARE
        if not ((gradient > objective.lasso) & ~is_kept).any():
            break
    return solution._replace(n_iter=n_iter), gradient


def kept_columns(
    objective: Objective, is_kept: Array, gradient: Array, least_share: float
) -> Array:
    """Flag more of the (columns,) with large gradients, and return all (n,) that are flagged."""
    waiting = ((gradient > least_share * objective.lasso) & ~is_kept).nonzero()[0]
    shares = gradient.take(waiting) / objective.lasso.take(waiting)
    is_kept[largest_violators(objective, waiting, shares, int(is_kept.sum()))] = True
    is_kept[-1] = True  # As in `narrowed`.
    return is_kept.nonzero()[0]


def on_columns(run: Run, column: Array, like: Array) -> Run:
    """Return a run on (n,) columns that reports weights shaped `like` those of all columns."""
    if run.report is None:
        return run
    report = run.report
    return replace(run, report=lambda value, W: report(value, spread(W, column, like)))


def widened(solution: Solution, column: Array, like: Array) -> Solution:
    """Return a solution on (n,) columns with weights shaped `like` those of all columns."""
    return solution._replace(W=spread(solution.W, column, like))


def spread(W: Array, column: Array, like: Array) -> Array:
    """Return (scores, columns) weights that are W in the (n,) given columns, and zero elsewhere."""
    whole = np.zeros(like.shape)
    whole[:, column] = W
    return whole
