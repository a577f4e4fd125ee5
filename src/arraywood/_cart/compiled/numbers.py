"""The criteria for numbers. Exact costs follow `criteria`, operation by operation.

A node's two sums are its weight and the sum of its weighted targets.
"""

from math import inf, sqrt
from typing import ClassVar, Self

import numpy as np

from arraywood._cart.compiled.arithmetic import exponent_for, ldexp, log1p, two_factors
from arraywood._cart.compiled.histogram import residuals_to_gains
from arraywood._cart.compiled.pairs import add_up_pairs
from arraywood._cart.compiled.random_cuts import goes_left_of_cuts
from arraywood._cart.compiled.state import (
    LOW_32,
    ROW_SHIFT,
    Criterion,
    Grower,
    Histogram,
    Node,
    Pairs,
    RandomCuts,
)
from arraywood._cart.criteria import (
    HIGHEST_FLOOR,
    LEAST_CHANGE,
    SMALL_CHANGE,
    Numbers,
    squared_gain,
)
from arraywood._jit.intrinsics import (
    Vector,
    count_bits,
    fastmath,
    first_lanes,
    inline,
    int64s,
    load,
    load_eight,
    mask_bits,
    rint,
    store,
    sum_lanes,
    where,
)
from arraywood._jit.structs import Buffer, sized
from arraywood._utils.arrays import Array

#: How far an estimated gain may be off, as a share of the node's cost; and a bound on the relative
#: rounding of a sum of targets.
_MARGIN, _ROUNDING = 1e-9, 1e-13


class NumberCriterion(Criterion):
    """What squared error and Poisson share. A node shifts its targets to begin at 0."""

    costs_cancel = True
    #: The loss has the target's units to this power.
    power: ClassVar[int]

    #: Each row's target.
    y: Buffer[float]
    #: A shifted target is ``(y - lowest) * 2**exponent``.
    lowest: float = 0.0
    exponent: int = 0
    #: The weighted mean of the shifted targets.
    mean: float = 0.0
    #: For each ``i``: its shifted target, and that times its weight, rounded.
    shifted_y: Buffer[float] = sized(lambda n: n.samples)
    weighted_y: Buffer[int] = sized(lambda n: n.samples)

    @classmethod
    def of(cls, target: Numbers, weights: Array) -> Self:
        """Return the criterion for a target, and (trees, rows) weights."""
        return cls(n_classes=0, y=np.require(target.y, np.float64, ["C", "A"]))

    def measure_loss(self, grower: Grower) -> float:
        """Set the node's cost and margin, and return its impurity in the shifted targets' units."""
        raise NotImplementedError

    def gain(self, left: int, left_sum: int, right: int, right_sum: int) -> float:
        """Return the exact cost that a split saves, given each side's weight and sum."""
        raise NotImplementedError

    def sum_node(self, grower: Grower) -> bool:
        """Shift and scale the targets. The node's values are its weight, mean and deviation."""
        node, output, shifted_y = grower.node, grower.output, self.shifted_y
        lowest, highest = inf, -inf
        for i in range(node.size):
            shifted_y[i] = self.y[grower.samples.packed[node.start + i] >> ROW_SHIFT]
            lowest, highest = min(lowest, shifted_y[i]), max(highest, shifted_y[i])
        value = output.value[output.n_values :]
        for index in range(3):
            output.value_index[output.n_values + index] = index
        output.n_values += 3
        value[0], value[1], value[2] = ldexp(node.weight, -node.weight_exponent), lowest + 0.0, 0.0
        if lowest == highest:
            return False

        self.lowest, self.exponent = lowest, exponent_for(highest - lowest, node.weight)
        first, second = two_factors(self.exponent)
        total = 0
        for i in range(node.size):
            shifted_y[i] = (shifted_y[i] - lowest) * first * second
            self.weighted_y[i] = int(rint(shifted_y[i] * grower.samples.weight[i]))
            total += self.weighted_y[i]
        self.total[0], self.total[1], node.n_sums = node.weight, total, 2
        self.mean = total / node.weight
        value[1] = lowest + ldexp(self.mean, -self.exponent)
        value[2] = ldexp(self.measure_loss(grower), -self.exponent)
        return True

    @inline
    def add_sample(self, grower: Grower, sums: Buffer[int], i: int) -> None:
        """Add a sample's weight and its weighted target."""
        sums[0] += grower.samples.weight[i]
        sums[1] += self.weighted_y[i]

    @inline
    def weight_of(self, node: Node, sums: Buffer[int]) -> int:
        """The weight is the first sum."""
        return sums[0]

    def node_cost(self, grower: Grower) -> float:
        """For numbers, `Node.cost` is exact."""
        return grower.node.cost

    def split_cost(self, grower: Grower) -> float:
        """Subtract the gain from the node's cost."""
        left, left_sum = self.left[0], self.left[1]
        gain = self.gain(left, left_sum, self.total[0] - left, self.total[1] - left_sum)
        return max(grower.node.cost - gain, 0.0)

    def in_shared_units(self, grower: Grower, gain: float) -> float:
        """Undo the node's scaling of its targets."""
        return ldexp(gain, -self.power * self.exponent - grower.settings.gain_exponent)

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
    def unweighted_value(self, i: int) -> tuple[int, float]:
        """A sample adds its shifted target."""
        return 0, self.shifted_y[i]


class SquaredError(NumberCriterion):
    """Squared error around the mean."""

    compares_pairs = bounds_bins = True
    power = 2

    #: For each ``i``: how far its weighted target is from what the mean would give.
    abs_residual: Buffer[float] = sized(lambda n: n.samples)

    @inline
    def measure_loss(self, grower: Grower) -> float:
        """Add up the squared residuals, and return the standard deviation."""
        node, weight, mean, cost = grower.node, grower.samples.weight, self.mean, 0.0
        for i in range(node.size):
            cost += (self.shifted_y[i] - mean) ** 2 * weight[i]
            self.abs_residual[i] = abs(self.weighted_y[i] - mean * weight[i])
        # A row far lighter than the rest can set the range, and leave the others few digits.
        rounding = _ROUNDING * sqrt(cost * node.weight) * mean + node.size * mean
        node.cost, node.margin = cost, _MARGIN * cost + rounding
        return sqrt(cost / node.weight)

    @inline
    def gain(self, left: int, left_sum: int, right: int, right_sum: int) -> float:
        """Return the squared error that a split saves."""
        return float(
            squared_gain(float(left), float(left_sum), float(right), float(right_sum), 0.0)
        )

    @inline
    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """Each side saves its squared residual sum, divided by its weight."""
        left, left_sum = self.left[0], self.left[1]
        weight, total = self.total[0], self.total[1]
        for cut in range(n_keys + 1):
            saved = self._saved(left, left_sum) + self._saved(weight - left, total - left_sum)
            grower.scan.gain[cut] = saved
            if cut < n_keys:
                i = grower.sorter.sorted_keys[cut] & LOW_32
                left, left_sum = left + grower.samples.weight[i], left_sum + self.weighted_y[i]

    @inline
    def _saved(self, weight: int, total: int) -> float:
        return (total - self.mean * weight) ** 2 / max(weight, 1)

    @inline
    def prepare_pairs(self, grower: Grower, pairs: Pairs) -> None:
        """Write each sample's weighted residual, scaled so that the node's cost counts as 1."""
        node = grower.node
        scale = 1 / sqrt(node.cost * node.weight)
        for i in range(node.size):
            pairs.residual[i] = (self.weighted_y[i] - self.mean * grower.samples.weight[i]) * scale
        pairs.gain_unit = node.cost

    @inline
    def residuals_left(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float]]:
        """Add up the weights and residuals on the left of 16 cuts."""
        return add_up_pairs(node, pairs, rank, cuts)

    def fill_histogram(self, grower: Grower, bins: Histogram, rank: Buffer[int]) -> None:
        """Add up each bin's weight, weighted targets and absolute residuals; take running sums."""
        weight, total = bins.sums, bins.sums[bins.n_bins + 2 :]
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

    @fastmath
    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Find the residual sum after each bin, and the furthest that it gets inside."""
        n_bins, mean, node_total = bins.n_bins, self.mean, self.total[1]
        weight, total = bins.weight, bins.sums[n_bins + 2 :]
        weight_moved = missing_left * (node.weight - weight[n_bins])
        total_moved = missing_left * (node_total - total[n_bins])
        for b in range(n_bins):
            left, left_total = weight[b + 1] + weight_moved, total[b + 1] + total_moved
            # The lighter side gives the residual sum with more digits.
            from_right = mean * (node.weight - left) - (node_total - left_total)
            residual = left_total - mean * left if left < node.weight - left else from_right
            change = (total[b + 1] - total[b]) - mean * (weight[b + 1] - weight[b])
            bins.gain_after[b] = residual**2
            bins.gain_inside[b] = (abs(residual - change / 2) + bins.abs_residual[b + 1] / 2) ** 2
        residuals_to_gains(node, bins, weight_moved)


class Poisson(NumberCriterion):
    """Half the Poisson deviance."""

    power = 1

    #: The node's lowest target, on the scale of the shifted ones.
    floor: float = 0.0

    @inline
    def measure_loss(self, grower: Grower) -> float:
        """Add up the samples' losses, and return their mean."""
        node, mean, cost = grower.node, self.mean, 0.0
        self.floor = min(ldexp(self.lowest, self.exponent), HIGHEST_FLOOR)
        for i in range(node.size):
            cost += self._loss(self.shifted_y[i], mean) * grower.samples.weight[i]
        rounding = _ROUNDING * sqrt(abs(cost) * node.weight / (self.floor + mean)) * mean
        node.cost, node.margin = cost, _MARGIN * abs(cost) + rounding
        return max(cost / node.weight, 0.0)

    def refuses_zeros(self) -> bool:
        """Whether the node's lowest target is zero."""
        return self.floor == 0

    def _loss(self, shifted_y: float, mean: float) -> float:
        """Return the loss of one row of unit weight."""
        scale = self.floor + mean
        change = (shifted_y - mean) / scale
        change = change if change > LEAST_CHANGE else LEAST_CHANGE
        if abs(change) < SMALL_CHANGE:
            return scale * (change * change * (1 / 2 - change * (1 / 6 - change * (1 / 12))))
        return scale * ((1 + change) * log1p(change) - change)

    def gain(self, left: int, left_sum: int, right: int, right_sum: int) -> float:
        """Return the loss that a split saves; minus infinity if a side would predict zero."""
        if not (left and right) or (self.floor == 0 and not (left_sum and right_sum)):
            return -inf
        mean = (float(left_sum) + right_sum) / (float(left) + right)
        return left * self._loss(left_sum / left, mean) + right * self._loss(
            right_sum / right, mean
        )

    @inline
    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """Bound each cut's gain without a logarithm, and find it exactly where that could win."""
        min_gain = grower.node.min_gain()
        left, left_sum = self.left[0], self.left[1]
        for cut in range(n_keys + 1):
            right, right_sum = self.total[0] - left, self.total[1] - left_sum
            gain = self._most_saved(left, left_sum) + self._most_saved(right, right_sum)
            if gain >= min_gain:
                gain = self.gain(left, left_sum, right, right_sum)
            grower.scan.gain[cut] = gain
            if cut < n_keys:
                i = grower.sorter.sorted_keys[cut] & LOW_32
                left, left_sum = left + grower.samples.weight[i], left_sum + self.weighted_y[i]

    @inline
    def _most_saved(self, weight: int, total: int) -> float:
        """For a relative change c, the loss is at most c**2 / 2, or c**2 * (1 - c) / 2 if c < 0."""
        scale = self.floor + self.mean
        change = (total / max(weight, 1) - self.mean) / scale
        return weight * scale * change**2 * (1 + (abs(change) - change) / 2) / 2
