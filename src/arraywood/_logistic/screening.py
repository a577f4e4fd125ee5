"""Solving a lasso of many columns on the few that matter.

A weight stays at zero while its *pull*, the size of its gradient, is within its lasso. So most
columns can be left out, and checked afterwards with one product. If the probabilities of the proof
pull on none of them too hard, they add nothing to the duality gap, and the proof holds for all.
"""

from dataclasses import replace

import numpy as np

from arraywood._logistic import tuning
from arraywood._logistic.lasso import hardest_pulled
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


def pulls(objective: Objective, residuals: Array) -> Array:
    """Return the (columns,) largest gradients of any score, for (scores, rows) residuals."""
    return np.abs(objective.Z.sums(residuals)).max(axis=0)


def minimise_screened(
    objective: Objective, W: Array, run: Run, pull: Array, least_share: float
) -> tuple[Solution, Array]:
    """Minimise at one point of a path, from (scores, columns) weights. Also return the last pulls.

    It begins with the columns in use, and those whose (columns,) `pull` is over `least_share` of
    their lasso. Any others that then prove to be pulled too hard are added, for another round.
    """
    n_iter, is_kept = 0, W.any(axis=0) | (objective.lasso == 0)
    while True:
        column = kept_columns(objective, is_kept, pull, least_share)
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
        pull, least_share = pulls(objective, solution.proof.residuals(part)), tuning.ADMITTED_PULL
        if not ((pull > objective.lasso) & ~is_kept).any():
            break
    return solution._replace(n_iter=n_iter), pull


def kept_columns(objective: Objective, is_kept: Array, pull: Array, least_share: float) -> Array:
    """Flag more of the (columns,) that are pulled hardest, and return all (n,) that are flagged."""
    waiting = ((pull > least_share * objective.lasso) & ~is_kept).nonzero()[0]
    shares = pull.take(waiting) / objective.lasso.take(waiting)
    is_kept[hardest_pulled(objective, waiting, shares, int(is_kept.sum()))] = True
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
