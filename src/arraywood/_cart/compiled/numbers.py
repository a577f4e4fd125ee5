"""The criteria for the mean of one number. Exact costs follow `criteria`, operation by operation.

A node's two sums are its weight and the sum of its weighted targets.
"""

from math import inf
from typing import ClassVar, Self

import numpy as np

from arraywood._cart.compiled.arithmetic import exponent_for, exponent_of, ldexp, log1p, two_factors
from arraywood._cart.compiled.grower import Criterion, Grower
from arraywood._cart.compiled.histogram import residuals_to_gains
from arraywood._cart.compiled.pairs import add_up_pairs
from arraywood._cart.compiled.random_cuts import goes_left_of_cuts
from arraywood._cart.compiled.state import LOW_32, Histogram, Node, Pairs, RandomCuts
from arraywood._cart.criteria import (
    HIGHEST_FLOOR,
    LEAST_CHANGE,
    SMALL_CHANGE,
    Numbers,
    squared_gain,
)
from arraywood._cart.rules import SUM_BITS, TIE_TOLERANCE
from arraywood._jit.intrinsics import (
    Vector,
    count_bits,
    fastmath,
    first_lanes,
    float32s,
    inline,
    int64s,
    load,
    load_eight,
    mask_bits,
    rint,
    select,
    sqrt,
    square,
    store,
    sum_lanes,
    where,
)
from arraywood._jit.structs import Buffer, sized
from arraywood._utils.arrays import Array

#: How far an estimated gain may be off, as a share of the node's cost; and a bound on the relative
#: rounding of a sum of targets.
_MARGIN, _ROUNDING = 1e-9, 1e-13


class ShiftedTargets(Criterion):
    """What all criteria for numbers share. A node shifts its targets to begin at 0."""

    costs_cancel = True
    #: The loss has the target's units to this power.
    power: ClassVar[int]
    #: Whether a target above the lowest adds at least 1 to a sum; see `rules`.
    keeps_positive: ClassVar[bool] = False

    #: A shifted target is ``(y - lowest) * 2**exponent``.
    lowest: float = 0.0
    exponent: int = 0
    #: The node's first value, in the user's units.
    prediction: float = 0.0

    def in_shared_units(self, grower: Grower, gain: float) -> float:
        """Undo the node's scaling of its targets."""
        return ldexp(gain, -self.power * self.exponent - grower.settings.gain_exponent)

    @inline
    def record(self, grower: Grower, cost: float) -> None:
        """Append the node's weight and its deviation, given its cost."""
        node, impurity = grower.node, max(cost / grower.node.weight, 0.0)
        deviation = sqrt(impurity) if self.power == 2 else impurity
        grower.output.add_value(0, ldexp(float(node.weight), -node.weight_exponent))
        grower.output.add_value(1, ldexp(deviation, -self.exponent))

    def first_value(self, grower: Grower) -> float:
        """Return the node's prediction."""
        return self.prediction

    def scale_bounds(self, node: Node) -> None:
        """Shift the bounds as the targets are."""
        node.low_bound = ldexp(node.low_bound - self.lowest, self.exponent)
        node.high_bound = ldexp(node.high_bound - self.lowest, self.exponent)
        node.slack = ldexp(TIE_TOLERANCE, SUM_BITS - exponent_of(float(node.weight)))


class NumberCriterion(ShiftedTargets):
    """What squared error and Poisson share, for one output."""

    compares_pairs = bounds_bins = True

    #: Each row's target.
    y: Buffer[float]
    #: The weighted mean of the shifted targets, and their squared error around it.
    mean: float = 0.0
    squared_error: float = 0.0
    #: For each ``i``: its shifted target; that times its weight, rounded; and how far this is from
    #: what the mean would give.
    shifted_y: Buffer[float] = sized(lambda n: n.samples)
    weighted_y: Buffer[int] = sized(lambda n: n.samples)
    abs_residual: Buffer[float] = sized(lambda n: n.samples)

    @classmethod
    def of(cls, target: Numbers, weights: Array) -> Self:
        """Return the criterion for a target, and (trees, rows) weights."""
        return cls(n_classes=0, n_outputs=1, y=np.ascontiguousarray(target.y, np.float64))

    def measure_loss(self, grower: Grower) -> None:
        """Set the node's cost and margin."""
        raise NotImplementedError

    def gain(self, left: int, left_sum: int, right: int, right_sum: int) -> float:
        """Return the exact cost that a split saves, given each side's weight and sum."""
        raise NotImplementedError

    def saved(self, residual: float, weight: float) -> float:
        """Estimate the cost that one side saves, given its residual sum and its weight."""
        raise NotImplementedError

    def variance(self) -> float:
        """Return what the loss divides small squared errors by, up to a constant."""
        raise NotImplementedError

    def sum_node(self, grower: Grower) -> bool:
        """Shift and scale the targets, and add them up."""
        node, shifted_y, weight = grower.node, self.shifted_y, grower.samples.weight
        lowest, highest = inf, -inf
        for i in range(node.size):
            y = shifted_y[i] = self.y[grower.row_of(i)]
            lowest, highest = y if y < lowest else lowest, y if y > highest else highest
        self.lowest, self.prediction = lowest, lowest + 0.0
        if lowest == highest:
            self.record(grower, 0.0)
            grower.output.add_value(2, self.prediction)
            return False

        self.exponent = exponent_for(highest - lowest, node.weight)
        first, second = two_factors(self.exponent)
        total = 0
        for i in range(node.size):
            least = self.keeps_positive and shifted_y[i] > lowest
            shifted_y[i] = (shifted_y[i] - lowest) * first * second
            self.weighted_y[i] = int(rint(shifted_y[i] * weight[i]))
            if least and not self.weighted_y[i]:
                self.weighted_y[i] = 1
            total += self.weighted_y[i]
        self.total[0], self.total[1], node.n_sums = node.weight, total, 2
        mean, squared_error = total / node.weight, 0.0
        for i in range(node.size):
            squared_error += square(shifted_y[i] - mean) * weight[i]
            self.abs_residual[i] = abs(self.weighted_y[i] - mean * weight[i])
        self.mean, self.squared_error = mean, squared_error
        self.prediction = lowest + ldexp(mean, -self.exponent)
        self.measure_loss(grower)
        self.record(grower, node.cost)
        grower.output.add_value(2, self.prediction)
        return True

    @inline
    def add_sample(self, grower: Grower, sums: Buffer[int], i: int) -> None:
        """Add a sample's weight and its weighted target."""
        sums[0] += grower.samples.weight[i]
        sums[1] += self.weighted_y[i]

    def split_cost(self, grower: Grower) -> float:
        """Subtract the gain from the node's cost."""
        left, left_sum = self.left[0], self.left[1]
        gain = self.gain(left, left_sum, self.total[0] - left, self.total[1] - left_sum)
        return max(grower.node.cost - gain, 0.0)

    def sum_left(self, grower: Grower, rank: Buffer[int], cut: int, moved_rank: int) -> int:
        """Add up the left side, eight samples at a time."""
        size, n_left = grower.node.size, 0
        weight = total = int64s(0)
        for first in range(0, size, 8):
            ranks = load_eight(rank, first)
            goes_left = ((ranks <= cut) | (ranks == moved_rank)) & first_lanes(size - first)
            weight = where(goes_left, weight + load(grower.samples.weight, first), weight)
            total = where(goes_left, total + load(self.weighted_y, first), total)
            n_left += count_bits(mask_bits(goes_left))
        self.left[0], self.left[1] = sum_lanes(weight), sum_lanes(total)
        return n_left

    @inline
    def sum_random_cuts(self, grower: Grower, cuts: RandomCuts) -> None:
        """Add each sample to the lanes that send it left."""
        n_left = weight = total = int64s(0)
        for i in range(grower.node.size):
            goes_left = goes_left_of_cuts(cuts, i)
            n_left = where(goes_left, n_left + 1, n_left)
            weight = where(goes_left, weight + grower.samples.weight[i], weight)
            total = where(goes_left, total + self.weighted_y[i], total)
        store(cuts.n_left, 0, n_left)
        store(cuts.sums, 0, weight)
        store(cuts.sums, 8, total)

    @inline
    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """Add up what both sides of each cut save."""
        left, left_sum = self.left[0], self.left[1]
        weight, total = self.total[0], self.total[1]
        for cut in range(n_keys + 1):
            right, right_sum = weight - left, total - left_sum
            saved = self.saved(left_sum - self.mean * left, max(left, 1))
            grower.scan.gain[cut] = saved + self.saved(right_sum - self.mean * right, max(right, 1))
            if cut < n_keys:
                i = grower.sorter.sorted_keys[cut] & LOW_32
                left, left_sum = left + grower.samples.weight[i], left_sum + self.weighted_y[i]

    @inline
    def first_values(self, grower: Grower) -> tuple[float, float]:
        """Return the mean shifted target of both sides."""
        left, left_sum = self.left[0], self.left[1]
        return left_sum / left, (self.total[1] - left_sum) / (self.total[0] - left)

    @inline
    def order_holds_the_best(self) -> bool:
        """It does for one mean."""
        return True

    @inline
    def add_unweighted(self, grower: Grower, sums: Buffer[float], i: int) -> float:
        """A sample adds its shifted target."""
        sums[0] += self.shifted_y[i]
        return self.shifted_y[i] * self.shifted_y[i]

    @inline
    def prepare_pairs(self, grower: Grower, pairs: Pairs) -> None:
        """Write each sample's weighted residual, scaled so that their squared error counts as 1."""
        node = grower.node
        scale = 1 / sqrt(self.squared_error * node.weight)
        for i in range(node.size):
            pairs.residual[i] = (self.weighted_y[i] - self.mean * grower.samples.weight[i]) * scale
        pairs.mean, pairs.value_unit = self.mean, self.squared_error * scale
        pairs.gain_unit = self.squared_error / self.variance()

    def fill_histogram(self, grower: Grower, bins: Histogram, rank: Buffer[int]) -> None:
        """Add up each bin's weight, weighted targets and absolute residuals; take running sums."""
        bins.sum_step, bins.bin_step = bins.n_bins + 2, 1
        weight, total = bins.sums, bins.sums[bins.sum_step :]
        for b in range(bins.n_bins + 2):
            weight[b], total[b], bins.abs_residual[b] = 0, 0, 0.0
        for i in range(grower.node.size):
            b = ((rank[i] - bins.base) >> bins.shift) + 1
            weight[b] += grower.samples.weight[i]
            total[b] += self.weighted_y[i]
            if bins.shift:
                bins.abs_residual[b] += self.abs_residual[i]
        weight_before = total_before = 0
        for b in range(bins.n_bins + 1):
            weight_before, total_before = weight_before + weight[b], total_before + total[b]
            weight[b] = bins.weight[b] = weight_before
            total[b] = total_before

    @inline
    def residuals_at(
        self, node: Node, bins: Histogram, b: int, missing_left: int
    ) -> tuple[float, float, float]:
        """Return the left side's residual sum after a bin, and the range that it has inside."""
        weight, total, mean = bins.weight, bins.sums[bins.n_bins + 2 :], self.mean
        left = weight[b + 1] + missing_left * (node.weight - weight[bins.n_bins])
        left_total = total[b + 1] + missing_left * (self.total[1] - total[bins.n_bins])
        # The lighter side gives the residual sum with more digits.
        from_right = mean * (node.weight - left) - (self.total[1] - left_total)
        residual = left_total - mean * left if left < node.weight - left else from_right
        middle = residual - ((total[b + 1] - total[b]) - mean * (weight[b + 1] - weight[b])) / 2
        return (
            residual,
            middle - bins.abs_residual[b + 1] / 2,
            middle + bins.abs_residual[b + 1] / 2,
        )


class SquaredError(NumberCriterion):
    """Squared error around the mean."""

    power = 2

    @inline
    def measure_loss(self, grower: Grower) -> None:
        """The squared error is at hand."""
        node = grower.node
        node.cost, node.margin = (
            self.squared_error,
            squared_margin(node, self.squared_error, self.mean),
        )

    @inline
    def variance(self) -> float:
        """The loss does not depend on the mean."""
        return 1.0

    @inline
    def gain(self, left: int, left_sum: int, right: int, right_sum: int) -> float:
        """Return the squared error that a split saves."""
        return float(
            squared_gain(float(left), float(left_sum), float(right), float(right_sum), 0.0)
        )

    @inline
    def saved(self, residual: float, weight: float) -> float:
        """A side saves its squared residual sum, divided by its weight."""
        return square(residual) / weight

    @inline
    def pair_gains(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float], Vector[float]]:
        """Add up the weights and residuals on the left of 16 cuts."""
        left, residual = add_up_pairs(node, pairs, rank, cuts)
        return left, residual, residual * residual / (left - left * left)

    @fastmath
    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Find the residual sum after each bin, and the furthest that it gets inside."""
        for b in range(bins.n_bins):
            after, lowest, highest = self.residuals_at(node, bins, b, missing_left)
            bins.gain_after[b], bins.gain_inside[b] = square(after), square(max(-lowest, highest))
        residuals_to_gains(node, bins, missing_left * (node.weight - bins.weight[bins.n_bins]))


class Poisson(NumberCriterion):
    """Half the Poisson deviance. Estimates are upper bounds, which need no logarithm."""

    overestimates = keeps_positive = True
    power = 1

    #: The node's lowest target, on the scale of the shifted ones.
    floor: float = 0.0
    #: For each ``i``: its weighted loss.
    loss: Buffer[float] = sized(lambda n: n.samples)

    @inline
    def measure_loss(self, grower: Grower) -> None:
        """Add up the samples' losses."""
        node, mean, cost = grower.node, self.mean, 0.0
        floor = self.floor = min(ldexp(self.lowest, self.exponent), HIGHEST_FLOOR)
        # Apart from the sum, whose order matters, the logarithms are taken in vectors.
        for i in range(node.size):
            self.loss[i] = poisson_loss(self.shifted_y[i], mean, floor) * grower.samples.weight[i]
        for i in range(node.size):
            cost += self.loss[i]
        node.cost, node.margin = cost, poisson_margin(node, cost, mean, floor)

    @inline
    def variance(self) -> float:
        """A count's variance is its mean."""
        return self.floor + self.mean

    def refuses_zeros(self) -> bool:
        """Whether the node's lowest target is zero."""
        return self.floor == 0

    @inline
    def gain(self, left: int, left_sum: int, right: int, right_sum: int) -> float:
        """Return the loss that a split saves."""
        return poisson_gain(left, left_sum, right, right_sum, self.floor)

    @inline
    def saved(self, residual: float, weight: float) -> float:
        """Return the most that a side saves."""
        return poisson_saved(residual, weight * self.variance())

    @inline
    def pair_gains(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float], Vector[float]]:
        """Bound both sides as `poisson_saved` does. A side of zeros is not allowed."""
        left, residual = add_up_pairs(node, pairs, rank, cuts)
        right, change = float32s(1.0) - left, residual * (pairs.value_unit / self.variance())
        on_left = (left * 3 + change) / (left * (left * 6 + change * 4))
        on_right = (right * 3 - change) / (right * (right * 6 - change * 4))
        return left, residual, residual * residual * (on_left + on_right)

    @fastmath
    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Inside a bin, take either end of the residual's range, and each side's least weight."""
        moved = missing_left * (node.weight - bins.weight[bins.n_bins])
        for b in range(bins.n_bins):
            after, lowest, highest = self.residuals_at(node, bins, b, missing_left)
            left = bins.weight[b + 1] + moved
            right = max(node.weight - left, node.lightest)
            bins.gain_after[b] = self.saved(after, left) + self.saved(-after, right)
            left = bins.weight[b] + moved + node.lightest
            bins.gain_inside[b] = max(
                self.saved(lowest, left) + self.saved(-lowest, right),
                self.saved(highest, left) + self.saved(-highest, right),
            )


@inline
def squared_margin(node: Node, cost: float, mean: float) -> float:
    """Return how far an estimate of one output's gain may be off."""
    # A row far lighter than the rest can set the range, and leave the others few digits.
    return _MARGIN * cost + _ROUNDING * sqrt(cost * node.weight) * mean + node.size * mean


@inline
def poisson_margin(node: Node, cost: float, mean: float, floor: float) -> float:
    """Return how far an estimate of one output's gain may be off."""
    rounding = _ROUNDING * sqrt(abs(cost) * node.weight / (floor + mean)) * mean if mean else 0.0
    return _MARGIN * abs(cost) + rounding


@inline
def poisson_loss(shifted_y: float, mean: float, floor: float) -> float:
    """Return the loss of one row of unit weight."""
    scale = floor + mean
    change = (shifted_y - mean) / scale
    change = change if change > LEAST_CHANGE else LEAST_CHANGE
    series = change * change * (1 / 2 - change * (1 / 6 - change * (1 / 12)))
    return scale * select(abs(change) < SMALL_CHANGE, series, (1 + change) * log1p(change) - change)


def poisson_gain(left: int, left_sum: int, right: int, right_sum: int, floor: float) -> float:
    """Return the loss that a split saves; minus infinity if a side would predict zero."""
    if floor == 0 and not (left_sum and right_sum):
        return -inf
    mean = (float(left_sum) + right_sum) / (float(left) + right)
    gain = left * poisson_loss(left_sum / left, mean, floor)
    return gain + right * poisson_loss(right_sum / right, mean, floor)


@inline
def poisson_saved(residual: float, expected: float) -> float:
    """Bound the loss that a side saves, if its sum is `residual` above what the mean gives.

    For the relative change c, that is ``expected * ((1 + c) log(1 + c) - c)``. The logarithm is at
    most ``c (6 + c) / (6 + 4c)``, which leaves ``c**2 (3 + c) / (6 + 4c)``: 0.4 for 0.386 at c = 1.
    """
    change = max(residual, -expected)
    return square(residual) * (3 * expected + change) / (expected * (6 * expected + 4 * change))
