"""What a node costs: the criteria for classes and for numbers, and the targets that they judge.

A *cost* is a node's weight times its impurity, and a *gain* is the cost that a split removes.

A criterion for classes maps weights of shape (classes, n) to n costs. The weights are integers
where their products fit, and float64 otherwise. An empty column may give NaN. A criterion should
add only positive terms, class after class. Its rounding error is then small beside the cost itself,
so that ties can be recognised, and is the same in any batch.

A criterion for numbers is a `NumberCriterion`. It sees *shifted targets*: the distances above the
node's lowest target, scaled by a power of two. So neither an offset nor a unit can change a tree.
`floor` is that lowest target on the same scale, which only Poisson needs. Squared error and Poisson
follow from each side's weight and sum. Absolute error does not; each engine has its own method.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywood._cart.ranks import rank_by_sorting
from arraywood._utils.arrays import Array, running_sums

#: Below this, the Poisson formula cancels and its series takes over.
SMALL_CHANGE = 1e-4
#: Only a constant target's floor gets this high. It has no loss, but must stay finite.
HIGHEST_FLOOR = 2.0**200
#: The lowest relative change that has a logarithm.
LEAST_CHANGE = -1 + 2.0**-53
LN_2, ROOT_2 = 0.6931471805599453, 1.4142135623730951


def gini(counts: Array) -> Array:
    """Return the (n,) Gini costs of (classes, n) weights.

    Gini impurity is the chance that two draws differ in class, so it is a sum over pairs of
    classes. Each class pairs with the total of those before it: weights of 2, 1 and 3 make
    1 * 2 + 3 * 3 = 11 unlike pairs, and a cost of 2 * 11 / 6.
    """
    if len(counts) == 1:
        return 0 / counts[0]
    if len(counts) > counts.shape[1]:
        # The same sums in the same order, without a step of Python for each of many classes.
        before = running_sums(counts)
        return 2 * running_sums(counts[1:] * before[:-1])[-1] / before[-1]
    pairs = counts[0] * counts[1]
    total = counts[0] + counts[1]
    for weights in counts[2:]:
        pairs += weights * total
        total += weights
    pairs += pairs
    return pairs / total


def entropy(counts: Array) -> Array:
    """Return the (n,) entropy costs, in bits, of (classes, n) weights.

    A class adds ``own * log(1 + others / own)``. The others are added up, not subtracted from the
    total, which would lose a weight of 100 beside one of 2**60.
    """
    others = np.zeros_like(counts)
    others[1:] = running_sums(counts[:-1])
    others[:-1] += running_sums(counts[:0:-1])[::-1]
    present = counts > 0
    own, terms = counts[present], np.zeros(counts.shape)
    terms[present] = own * log1p(others[present] / own)
    return running_sums(terms)[-1] / LN_2


CLASS_CRITERIA: dict[str, Callable[[Array], Array]] = {"gini": gini, "entropy": entropy}


def class_costs(criterion: str, counts: Array, outputs: list[slice]) -> Array:
    """Return the (n,) costs of (stacked classes, n) weights, averaged over the outputs."""
    cost = CLASS_CRITERIA[criterion]
    if len(outputs) == 1:
        return cost(counts)
    costs = [cost(counts[classes]) for classes in outputs]
    return sum(costs[1:], start=costs[0]) / len(costs)


class NumberCriterion(NamedTuple):
    """A loss, and what a split gains under it."""

    #: The loss has the target's units to this power.
    power: int
    #: Maps (shifted target, its prediction, floor) to the loss of a row of unit weight.
    loss: Callable[[Array, Array, Any], Array]
    #: Maps (left weight, left sum, right weight, right sum, floor) to the cost that is saved. None
    #: if a node predicts its median.
    gain: Callable[[Array, Array, Array, Array, Any], Array] | None
    #: Whether the loss depends on more than differences; otherwise it is given a floor of 0.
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


def poisson_loss(shifted_y: Array, mean: Array, floor: Any) -> Array:
    """Return half the Poisson deviance, ``y log(y / mean) - y + mean``, without its cancelling."""
    scale = floor + mean
    with np.errstate(invalid="ignore", divide="ignore"):
        change = np.fmax((shifted_y - mean) / scale, LEAST_CHANGE)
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
    "squared_error": NumberCriterion(
        2, lambda shifted_y, mean, _: (shifted_y - mean) ** 2, squared_gain
    ),
    "absolute_error": NumberCriterion(
        1, lambda shifted_y, median, _: np.abs(shifted_y - median), None
    ),
    "poisson": NumberCriterion(1, poisson_loss, poisson_gain, needs_floor=True),
}


def output_slices(widths: tuple[int, ...]) -> list[slice]:
    """Return where each output lies on an axis that stacks outputs of these widths."""
    ends = accumulate(widths)
    return [slice(end - size, end) for size, end in zip(widths, ends, strict=True)]


@dataclass(frozen=True, eq=False)
class Classes:
    """Each row's (outputs, rows) class index, each output's number of classes, and a criterion."""

    y: Array
    n_classes: tuple[int, ...]
    criterion: str

    @cached_property
    def outputs(self) -> list[slice]:
        """Where each output's classes lie when those of all outputs are stacked."""
        return output_slices(self.n_classes)

    @property
    def width(self) -> int:
        """The number of values that a node predicts."""
        return sum(self.n_classes)

    @cached_property
    def by_row(self) -> Array:
        """The (rows, outputs) int32 place of each class among the stacked ones."""
        return np.add(self.y.T, [each.start for each in self.outputs], dtype=np.int32, order="C")

    @property
    def gain_exponent(self) -> int:
        """Gains need no scaling, since the impurity of classes has no units."""
        return 0


@dataclass(frozen=True, eq=False)
class Numbers:
    """Each row's (outputs, rows) float64 targets, and a criterion."""

    y: Array
    criterion: str

    @property
    def width(self) -> int:
        """The number of values that a node predicts."""
        return len(self.y)

    @cached_property
    def by_row(self) -> Array:
        """Each row's targets, after a zero, and with more zeros up to a multiple of eight."""
        padded = np.zeros((self.y.shape[1], self.width + 8 & -8))
        padded[:, 1 : self.width + 1] = self.y.T
        return padded

    @cached_property
    def ranks(self) -> Array:
        """The (outputs, rows) ranks of the targets."""
        return rank_by_sorting(np.ascontiguousarray(self.y))[0]

    @cached_property
    def gain_exponent(self) -> int:
        """Gains of different nodes are compared in units of 2 to this power, lest they overflow."""
        return NUMBER_CRITERIA[self.criterion].power * int(np.frexp(np.ptp(self.y))[1])


Target: TypeAlias = Classes | Numbers


def log1p(x: Array) -> Array:
    """Return ``log(1 + x)`` for x > -1, within a few units in the last place."""
    # Take out powers of two until 1 + x lies between 0.71 and 1.41.
    power = np.frexp((1 + x) * ROOT_2)[1] - 1
    return power * LN_2 + log1p_near_zero(np.where(power == 0, x, np.ldexp(1 + x, -power) - 1))


def log1p_near_zero(x: Any) -> Any:
    """Sum the series ``log(1 + x) = 2 (u + u**3 / 3 + ...)``, where ``u = x / (2 + x)``."""
    u = x / (2 + x)
    square = u * u
    series = square * (1 / 21)
    for odd in range(19, 1, -2):
        series += 1 / odd
        series *= square
    return 2 * u * (1 + series)
