"""Criteria for numbers.

Within a node, targets are *heights*: their distance above the node's lowest, scaled by a power of
two (`rules.fixed_point`). So neither an offset nor a unit can change a tree. `floor` is that
lowest target on the same scale, which only Poisson needs.

Squared error and Poisson follow from each side's weight and sum. Absolute error does not, and has
a search of its own in `vectorised.scores.medians`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.targets.logarithm import log1p

#: Below this, the Poisson formula cancels and its series takes over.
SMALL_CHANGE = 1e-4
#: Only a constant target's floor gets this high. It has no loss, but must stay finite.
HIGHEST_FLOOR = 2.0**200
#: The lowest relative change that has a logarithm.
LEAST_CHANGE = -1 + 2.0**-53


class NumberCriterion(NamedTuple):
    """A loss, and what a split gains under it.

    Attributes
    ----------
    power : int
        The loss has the target's units to this power.
    loss : callable
        Maps (height, predicted height, floor) to the loss of a row of unit weight.
    gain : callable or None
        Maps (left weight, left sum, right weight, right sum, floor) to the cost that is saved.
        None if a node predicts its median.
    needs_floor : bool
        Whether the loss depends on more than differences; otherwise it is given a floor of 0.
    """

    power: int
    loss: Callable[[Array, Array, Any], Array]
    gain: Callable[[Array, Array, Array, Array, Any], Array] | None
    needs_floor: bool = False


def squared_gain(left: Any, left_sum: Any, right: Any, right_sum: Any, floor: Any) -> Any:
    """Return the squared error that a split saves.

    The usual ``sum(y**2) - sum(y)**2 / weight`` cancels; the gap between the two means does not.
    """
    gap = left_sum / left
    gap -= right_sum / right
    gap *= gap
    gap *= left * right
    gap /= left + right
    return gap


def poisson_loss(height: Array, mean: Array, floor: Any) -> Array:
    """Return half the Poisson deviance, ``y log(y / mean) - y + mean``, without its cancelling."""
    scale = floor + mean
    with np.errstate(invalid="ignore", divide="ignore"):
        change = np.fmax((height - mean) / scale, LEAST_CHANGE)
    series = change * change * (1 / 2 - change * (1 / 6 - change * (1 / 12)))
    direct = (1 + change) * log1p(change) - change
    return scale * np.where(np.abs(change) < SMALL_CHANGE, series, direct)


def poisson_gain(left: Array, left_sum: Array, right: Array, right_sum: Array, floor: Any) -> Array:
    """Return the Poisson loss that a split saves; minus infinity if a side would predict zero."""
    mean = (left_sum + right_sum) / (left + right)
    gain = left * poisson_loss(left_sum / left, mean, floor)
    gain += right * poisson_loss(right_sum / right, mean, floor)
    gain[(floor == 0) & ((left_sum == 0) | (right_sum == 0))] = -np.inf
    return gain


NUMBER_CRITERIA = {
    "squared_error": NumberCriterion(2, lambda height, mean, _: (height - mean) ** 2, squared_gain),
    "absolute_error": NumberCriterion(1, lambda height, median, _: np.abs(height - median), None),
    "poisson": NumberCriterion(1, poisson_loss, poisson_gain, needs_floor=True),
}
