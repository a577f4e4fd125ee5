"""Newton's method on a working set: for lasso penalties, and for many weights.

While no weight changes sign the lasso term is linear. So each step minimises a quadratic with
every penalised weight kept on its side of zero, and those that reach zero stay exactly there.
"""

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import JITTER, Curvature
from arraywood._logistic.descent import Run, Solution, finish, line_search
from arraywood._logistic.objective import Objective
from arraywood._logistic.quadratic import Quadratic

#: Most times that one step's quadratic is solved again after weights have reached zero.
_MAX_FACES, _MAX_FACTORED_FACES = 10, 50
#: Above this damping, a step says too little about the gap that is left.
_TRUSTED_DAMPING = 1e-8


def minimise(objective: Objective, W: Array, run: Run) -> Solution:
    """Minimise from (scores, columns) weights."""
    point = objective.at(W)
    damping, accuracy = 1e-2 if objective.has_lasso else JITTER, 0.3
    for iteration in range(run.max_iter):
        steepest = objective.steepest(point)
        free, has_all = _working_set(objective, point.W, steepest)
        side = np.sign(np.where(point.W == 0, -steepest, point.W)) * (objective.lasso > 0)
        column = np.flatnonzero(free.any(axis=0))
        model = Quadratic(
            Curvature.at(objective, point).on_columns(column), free[:, column], damping
        )
        step = np.zeros_like(W)
        used = np.s_[:, column]
        step[used] = _bounded_step(
            model, point.W[used], steepest[used], side[used], free[used], accuracy
        )

        slope = float(np.vdot(step, steepest))
        looks_over = run.is_over(objective, point, -slope)
        if looks_over and has_all and damping <= _TRUSTED_DAMPING:
            return finish(objective, point, step, run, iteration + 1)
        better, length = line_search(objective, point, step, slope, may_extend=not side.any())
        if better is None:
            return Solution(point.W, iteration + 1, "stalled")
        point = better
        gap = min(1.0, max(-slope, 0) / max(point.value, 1e-300))
        accuracy = float(np.clip(gap**0.25, 0.01, 0.3))
        # Far from the optimum the working set is often singular, which conjugate gradients
        # cannot bear undamped.
        least = max(JITTER, 0.1 * gap if objective.has_lasso and not model.is_factored else 0)
        if looks_over:
            damping = JITTER
        elif length >= 1:
            damping = max(least, damping / 10)
        else:
            damping = min(1.0, max(damping * 10, 1e-6))
        if run.report(point.value, point.W):
            return Solution(point.W, iteration + 1, "interrupted")
    return Solution(point.W, run.max_iter, "max_iter")


def _working_set(objective: Objective, W: Array, steepest: Array) -> tuple[Array, bool]:
    """Flag the (scores, columns) weights that may move, and say if that is all that want to.

    Of the zero weights, the steepest enter, at most doubling the set.
    """
    free = (W != 0) | (objective.lasso == 0)
    waiting = (~free & (steepest != 0)).ravel().nonzero()[0]
    room = max(50, int(free.sum()))
    urge = np.abs(steepest.take(waiting)) / objective.lasso.take(waiting % W.shape[1])
    free.flat[waiting[np.argsort(-urge, kind="stable")[:room]]] = True
    return free, len(waiting) <= room


def _bounded_step(
    model: Quadratic, W: Array, slope: Array, side: Array, free: Array, accuracy: float
) -> Array:
    """Lower the model as far as weights can go without leaving their `side` of zero.

    All arrays are (scores, columns); a side of 0 means no bound.
    """
    step, moving, slope = np.zeros_like(W), free.copy(), slope * free
    for _ in range(_MAX_FACTORED_FACES if model.is_factored else _MAX_FACES):
        move = model.solve(-slope, moving, accuracy)
        here = W + step
        crossing = (here + move) * side < 0
        if not crossing.any():
            return step + move
        # Try to stop many weights at zero at once. Going only as far as the first that reaches
        # zero always lowers the model.
        reach = np.full(W.shape, np.inf)
        reach[crossing] = -here[crossing] / move[crossing]
        for length in (
            *(each for each in (1, 1 / 2, 1 / 4, 1 / 16) if each > reach.min()),
            reach.min(),
        ):
            stopped = reach <= length
            change = np.where(stopped, -here, length * move)
            product = model.times(change)
            if np.vdot(slope + product / 2, change) < 0:
                break
        step = np.where(stopped, -W, step + change)
        slope = slope + product
        moving &= ~stopped
    return step
