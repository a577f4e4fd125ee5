"""Recognising data on which an unpenalised fit has no optimum."""

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import JITTER, Curvature
from arraywood._logistic.objective import Objective
from arraywood._logistic.quadratic import Quadratic


def is_separable(objective: Objective, W: Array, *, is_settled: bool) -> bool:
    """Whether some direction raises margins and lowers none, judged near (scores, columns) W.

    If all classes are separable, the weights are such a direction. If only some rows are, then
    once the rest of the fit `is_settled`, Newton's next step points along it.
    """
    margins = objective.margins(W)
    if margins.min() > 0:
        return True
    if not is_settled or margins.max() < 8:
        return False
    for _ in range(2):
        point, free = objective.at(W), np.ones(W.shape, dtype=bool)
        model = Quadratic(Curvature.at(objective, point), free, JITTER)
        step = model.solve(-point.gradient, free, accuracy=1e-6)
        gain = objective.margins(step)
        if gain.max() < 1e-3:
            return False
        # A row that is already certain hardly steers the step, and has margin to spare.
        uncertain = margins < 30
        if gain[uncertain].min(initial=0) > -1e-2 * gain.max():
            return True
        W = W + step
    return False
