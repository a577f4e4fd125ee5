"""Recognising data on which an unpenalised fit has no optimum."""

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import JITTER, Curvature
from arraywood._logistic.objective import Objective
from arraywood._logistic.quadratic import Quadratic

#: A far outlier recedes for a few steps too, but then comes to rest.
_STEPS = 6


def is_separable(objective: Objective, W: Array, *, is_settled: bool) -> bool:
    """Whether some direction raises margins and lowers none, judged near (scores, columns) W.

    If all classes are separable, the weights are such a direction. If only some rows are, then
    once the rest of the fit `is_settled`, Newton's steps keep pointing along it.
    """
    margins = objective.margins(W)
    if margins.min() > 0:
        return True
    if not is_settled or margins.max() < 8:
        return False
    for _ in range(_STEPS):
        point, free = objective.at(W), np.ones(W.shape, dtype=bool)
        model = Quadratic(Curvature.at(objective, point), free, JITTER)
        step = model.solve(-point.gradient, free, accuracy=1e-6)
        gain = objective.margins(step)
        # A row that is already certain hardly steers the step, and an outlier may move far by it.
        largest = gain[margins < 100].max(initial=0)
        if largest < 1e-3:
            return False
        W = W + step / max(1, largest / 2)
    return bool(gain[margins < 30].min(initial=0) > -1e-2 * largest)
