"""The criteria for numbers in several outputs. A cost is the mean of the outputs' costs."""

from math import inf
from typing import Any, Self

from arraywood._cart.compiled.arithmetic import exponent_for, ldexp, two_factors
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.histogram import residuals_to_gains
from arraywood._cart.compiled.numbers import (
    ShiftedTargets,
    poisson_gain,
    poisson_loss,
    poisson_margin,
    poisson_saved,
    squared_margin,
)
from arraywood._cart.compiled.pairs import gains_of_columns
from arraywood._cart.compiled.random_cuts import goes_left_of_cuts
from arraywood._cart.compiled.state import (
    LOW_32,
    RANK_SHIFT,
    Histogram,
    Node,
    Pairs,
    RandomCuts,
)
from arraywood._cart.criteria import HIGHEST_FLOOR, Numbers, Target, squared_gain
from arraywood._jit.intrinsics import (
    Vector,
    fastmath,
    first_lanes,
    float64s,
    inline,
    int64s,
    is_raised,
    load,
    max_lane,
    maximum,
    minimum,
    sqrt,
    square,
    store,
    sum_lanes,
    to_float32s,
    to_floats,
    to_integers,
    where,
)
from arraywood._jit.structs import Buffer, sized
from arraywood._utils.arrays import Array


class SeveralNumbers(ShiftedTargets):
    """Numbers in any number of outputs, which lie side by side in the lanes of vectors.

    The sums are the weight, each output's weighted targets, and zeros up to a whole vector. With
    the weight 2 and the shifted targets 5 and 7, a sample adds 2, 10, 14, 0, 0, 0, 0, 0. Index
    ``k`` counts those `n_lanes` places, so the first output is at 1.
    """

    n_lanes: int
    #: `Numbers.by_row`.
    y: Buffer[float]
    #: The two factors that scale the node's targets.
    factor: float = 0.0
    other_factor: float = 0.0
    #: For each ``k``: the node's lowest target, its range, and its prediction.
    lowest_of: Buffer[float] = sized(lambda n: n.outputs + 8)
    span_of: Buffer[float] = sized(lambda n: n.outputs + 8)
    prediction_of: Buffer[float] = sized(lambda n: n.outputs + 8)
    #: For each ``k``: the power of two that its own range allows, and that as two factors.
    own_exponent: Buffer[int] = sized(lambda n: n.outputs + 8)
    own_factor: Buffer[float] = sized(lambda n: n.outputs + 8)
    own_other_factor: Buffer[float] = sized(lambda n: n.outputs + 8)
    #: For each ``k``: the mean of the shifted targets.
    mean: Buffer[float] = sized(lambda n: n.outputs + 8)
    #: For each ``k``: its part of the cost or the gain that is being added up.
    part: Buffer[float] = sized(lambda n: n.outputs + 8)
    #: For each ``i``, what it adds to the sums.
    addends: Buffer[int] = sized(lambda n: n.samples * (n.outputs + 8 & -8))

    @classmethod
    def of(cls, target: Numbers, weights: Array, **more: Any) -> Self:
        """Return the criterion for a target, and (trees, rows) weights."""
        y = target.by_row
        return cls(n_classes=0, n_outputs=len(target.y), n_lanes=y.shape[1], y=y, **more)

    @classmethod
    def most_sums(cls, target: Target, n_samples: int) -> int:
        """The weight and the outputs fill whole vectors."""
        return target.width + 8 & -8

    def measure_loss(self, grower: Grower) -> None:
        """Set the node's cost and margin."""
        raise NotImplementedError

    def predict(self, grower: Grower) -> None:
        """Fill `prediction_of` with the means, from sums that are scaled by their own range."""
        node = grower.node
        for k in range(self.n_lanes):
            self.own_exponent[k] = exponent_for(self.span_of[k], node.weight)
            self.own_factor[k], self.own_other_factor[k] = two_factors(self.own_exponent[k])
        for k in range(0, self.n_lanes, 8):
            factor, other_factor = load(self.own_factor, k), load(self.own_other_factor, k)
            total = int64s(0)
            for i in range(node.size):
                shifted_y = self._above_lowest(grower, i, k) * factor * other_factor
                total += to_integers(shifted_y * grower.samples.weight[i])
            store(self.prediction_of, k, to_floats(total) / node.weight)
        for k in range(1, self.n_outputs + 1):
            above_lowest = ldexp(self.prediction_of[k], -self.own_exponent[k])
            self.prediction_of[k] = self.lowest_of[k] + above_lowest

    def estimate_gain(self, grower: Grower) -> float:
        """Estimate the gain of the cut that has `left` on its left."""
        raise NotImplementedError

    def sum_node(self, grower: Grower) -> bool:
        """Shift each output's targets, scale all by the widest range, and add them up."""
        node, spans = grower.node, float64s(0.0)
        for k in range(0, self.n_lanes, 8):
            lowest, highest = float64s(inf), float64s(-inf)
            for i in range(node.size):
                y = load(self.targets(grower, i), k)
                lowest, highest = minimum(y, lowest), maximum(y, highest)
            store(self.lowest_of, k, lowest)
            store(self.span_of, k, highest - lowest)
            store(self.prediction_of, k, lowest + 0.0)
            spans = maximum(highest - lowest, spans)
        span, node.cost = max_lane(spans), 0.0
        if span > 0:
            self._add_up(grower, span)
            self.measure_loss(grower)
            self.predict(grower)
        self.record(grower, node.cost)
        for k in range(1, self.n_outputs + 1):
            grower.output.add_value(k + 1, self.prediction_of[k])
        self.lowest, self.prediction = self.lowest_of[1], self.prediction_of[1]
        return span > 0

    @inline
    def _add_up(self, grower: Grower, span: float) -> None:
        node = grower.node
        self.exponent, node.n_sums = exponent_for(span, node.weight), self.n_lanes
        self.factor, self.other_factor = two_factors(self.exponent)
        for k in range(0, self.n_lanes, 8):
            total = int64s(0)
            for i in range(node.size):
                weight = grower.samples.weight[i]
                weighted_y = to_integers(self.shifted_vector(grower, i, k) * weight)
                if self.keeps_positive:
                    least = where(self._above_lowest(grower, i, k) > 0.0, 1, 0)
                    weighted_y = maximum(weighted_y, least)
                addends = where(first_lanes(1 - k), weight, weighted_y)
                store(self.addends, i * self.n_lanes + k, addends)
                total += addends
            store(self.total, k, total)
            store(self.mean, k, to_floats(total) / node.weight)

    @inline
    def targets(self, grower: Grower, i: int) -> Buffer[float]:
        """Return a sample's targets as they were given, the first at 1."""
        return self.y[grower.row_of(i) * self.n_lanes :]

    @inline
    def _above_lowest(self, grower: Grower, i: int, k: int) -> Vector[float]:
        return load(self.targets(grower, i), k) - load(self.lowest_of, k)

    @inline
    def shifted_vector(self, grower: Grower, i: int, k: int) -> Vector[float]:
        """Return eight of a sample's shifted targets."""
        return self._above_lowest(grower, i, k) * self.factor * self.other_factor

    @inline
    def shift(self, y: float, k: int) -> float:
        """Return one output's target as a shifted one."""
        return (y - self.lowest_of[k]) * self.factor * self.other_factor

    @inline
    def shifted(self, grower: Grower, i: int, k: int) -> float:
        """Return one of a sample's shifted targets."""
        return self.shift(self.targets(grower, i)[k], k)

    @inline
    def add_sample(self, grower: Grower, sums: Buffer[int], i: int) -> None:
        """Add a sample's weight and its weighted targets."""
        self.add_lanes(sums, i)

    @inline
    def add_lanes(self, sums: Buffer[int], i: int) -> None:
        """Add a sample to the first `n_lanes` sums."""
        for k in range(0, self.n_lanes, 8):
            store(sums, k, load(sums, k) + load(self.addends, i * self.n_lanes + k))

    @inline
    def less_parts(self, grower: Grower) -> float:
        """Return the node's cost, less the mean of the gains in `part`."""
        for k in range(0, self.n_lanes, 8):
            store(self.part, k, load(self.part, k) / self.n_outputs)
        cost = grower.node.cost
        for k in range(1, self.n_outputs + 1):
            cost -= self.part[k]
        return max(cost, 0.0)

    def sum_random_cuts(self, grower: Grower, cuts: RandomCuts) -> None:
        """Add each sample to the lanes that send it left."""
        self.sum_lanes_of_cuts(grower, cuts)

    @inline
    def sum_lanes_of_cuts(self, grower: Grower, cuts: RandomCuts) -> None:
        """Fill `cuts.n_left`, and the first `n_lanes` of `cuts.sums`. Zero the rest."""
        for k in range(self.n_outputs + 1, grower.node.n_sums):
            store(cuts.sums, 8 * k, 0)
        for k in range(0, self.n_outputs + 1, 4):
            a = b = c = d = n_left = int64s(0)
            for i in range(grower.node.size):
                goes_left, own = goes_left_of_cuts(cuts, i), self.addends[i * self.n_lanes + k :]
                a, b = where(goes_left, a + own[0], a), where(goes_left, b + own[1], b)
                c, d = where(goes_left, c + own[2], c), where(goes_left, d + own[3], d)
                n_left = where(goes_left, n_left + 1, n_left)
            store(cuts.n_left, 0, n_left)
            for place, sums in enumerate((a, b, c, d)):
                store(cuts.sums, 8 * (k + place), sums)

    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """Estimate each cut between distinct values, moving the samples left one by one."""
        keys, previous = grower.sorter.sorted_keys, -1
        for cut in range(n_keys + 1):
            rank = keys[cut] >> RANK_SHIFT
            grower.scan.gain[cut] = self.estimate_gain(grower) if rank != previous else 0.0
            previous = rank
            if cut < n_keys:
                self.move_left(grower, keys[cut] & LOW_32)
            # With many outputs, or medians, one feature of a large node takes seconds.
            if is_raised(grower.stop):
                return

    def add_unweighted(self, grower: Grower, sums: Buffer[float], i: int) -> float:
        """A sample adds its shifted targets."""
        squares = 0.0
        for k in range(1, self.n_outputs + 1):
            shifted_y = self.shifted(grower, i, k)
            sums[k] += shifted_y
            squares += shifted_y * shifted_y
        return squares


class SeveralSquaredErrors(SeveralNumbers):
    """Squared error in several outputs."""

    compares_pairs = bounds_bins = True
    power = 2

    #: For each ``i``: the length of its vector of weighted residuals.
    abs_residual: Buffer[float] = sized(lambda n: n.samples)
    #: Whether those are the current node's. Only a histogram needs them.
    has_lengths: bool = False

    def measure_loss(self, grower: Grower) -> None:
        """Add up each output's squared residuals."""
        node, highest_mean = grower.node, float64s(0.0)
        for k in range(0, self.n_lanes, 8):
            mean, squares = load(self.mean, k), float64s(0.0)
            for i in range(node.size):
                residual = self.shifted_vector(grower, i, k) - mean
                squares += residual * residual * grower.samples.weight[i]
            store(self.part, k, squares)
            highest_mean = maximum(mean, highest_mean)
        self.has_lengths = False
        for k in range(1, self.n_outputs + 1):
            node.cost += self.part[k]
        node.cost /= self.n_outputs
        node.margin = squared_margin(node, node.cost, max_lane(highest_mean))

    def split_cost(self, grower: Grower) -> float:
        """Subtract each output's gain from the node's cost."""
        left, right = float(self.left[0]), float(self.total[0] - self.left[0])
        for k in range(0, self.n_lanes, 8):
            left_sum = load(self.left, k)
            right_sum = to_floats(load(self.total, k) - left_sum)
            store(self.part, k, squared_gain(left, to_floats(left_sum), right, right_sum, 0.0))
        return self.less_parts(grower)

    @inline
    def sum_listed(self, grower: Grower, listed: Buffer[int], n_listed: int) -> None:
        """Add up eight sums at a time."""
        for k in range(0, self.n_lanes, 8):
            sums = int64s(0)
            for index in range(n_listed):
                sums += load(self.addends, listed[index] * self.n_lanes + k)
            store(self.left, k, sums)

    @inline
    def _squared_residuals(self, sums: Buffer[int], weight: int) -> float:
        """Return the sum of a side's squared residual sums. Both sides have the same."""
        # The lighter side gives more digits. Minus the right side is the left less the whole.
        is_heavier, squares = 2 * weight > self.total[0], float64s(0.0)
        for k in range(0, self.n_lanes, 8):
            side = load(sums, k) - load(self.total, k) if is_heavier else load(sums, k)
            residual = to_floats(side) - load(self.mean, k) * (weight - is_heavier * self.total[0])
            squares += residual * residual
        return sum_lanes(squares)

    @inline
    def estimate_gain(self, grower: Grower) -> float:
        """See `residuals_to_gains`."""
        left, weight = self.left[0], self.total[0]
        divisor = max(float(left) * (weight - left), 1.0) * self.n_outputs
        return self._squared_residuals(self.left, left) * weight / divisor

    @inline
    def _residuals(self, grower: Grower, i: int, k: int) -> Vector[float]:
        """Return eight of a sample's weighted residuals; and zero in place of its weight."""
        weighted_y = to_floats(load(self.addends, i * self.n_lanes + k))
        return weighted_y - load(self.mean, k) * grower.samples.weight[i]

    @inline
    def n_paired_columns(self, node: Node) -> int:
        """Each output has a column, and so has the weight."""
        return self.n_outputs + 1

    def prepare_pairs(self, grower: Grower, pairs: Pairs) -> None:
        """Write each sample's weighted residuals, scaled so that their squared error is 1."""
        node = grower.node
        scale = 1 / sqrt(node.cost * self.n_outputs * node.weight)
        for i in range(node.size):
            for k in range(0, pairs.n_columns, 8):
                residuals = to_float32s(self._residuals(grower, i, k) * scale)
                store(pairs.residuals, i * pairs.n_columns + k, residuals)
        pairs.gain_unit = node.cost

    @inline
    def pair_gains(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float], Vector[float]]:
        """Add up the squared residual sums of all outputs."""
        return gains_of_columns(node, pairs, rank, cuts)

    def fill_histogram(self, grower: Grower, bins: Histogram, rank: Buffer[int]) -> None:
        """Add up each bin's sums, which lie side by side, and the lengths of its residuals."""
        size, n_lanes = grower.node.size, self.n_lanes
        for i in range(0 if self.has_lengths else size):
            squares = float64s(0.0)
            for k in range(0, n_lanes, 8):
                residuals = self._residuals(grower, i, k)
                squares += residuals * residuals
            self.abs_residual[i] = sqrt(sum_lanes(squares))
        self.has_lengths, bins.sum_step, bins.bin_step = True, 1, n_lanes
        for cell in range((bins.n_bins + 2) * n_lanes):
            bins.sums[cell] = 0
        for b in range(bins.n_bins + 2):
            bins.abs_residual[b] = 0.0
        for i in range(size):
            b = ((rank[i] - bins.base) >> bins.shift) + 1
            self.add_lanes(bins.sums[b * n_lanes :], i)
            bins.abs_residual[b] += self.abs_residual[i]
        for cell in range(n_lanes, (bins.n_bins + 1) * n_lanes, 8):
            store(bins.sums, cell, load(bins.sums, cell) + load(bins.sums, cell - n_lanes))
        for b in range(bins.n_bins + 1):
            bins.weight[b] = bins.sums[b * n_lanes]

    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Treat the outputs' residual sums as one vector, which each sample moves by its length.

        Inside a bin, it is at most half of the bin's way longer than at its two ends on average.
        """
        moved, last_length = missing_left * (node.weight - bins.weight[bins.n_bins]), 0.0
        for b in range(bins.n_bins):
            sums = bins.sums[(b + 1) * self.n_lanes :]
            if missing_left:
                for k in range(self.n_lanes):
                    self.left[k] = sums[k] + self.total[k] - bins.sum_before(bins.n_bins, k)
                sums = self.left
            squares = self._squared_residuals(sums, bins.weight[b + 1] + moved)
            furthest = (last_length + sqrt(squares) + bins.abs_residual[b + 1]) / 2
            bins.gain_after[b] = squares / self.n_outputs
            bins.gain_inside[b], last_length = square(furthest) / self.n_outputs, sqrt(squares)
        residuals_to_gains(node, bins, moved)


class SeveralPoissons(SeveralNumbers):
    """Half the Poisson deviance in several outputs."""

    overestimates = keeps_positive = True
    power = 1

    #: For each ``k``: the node's lowest target, on the scale of the shifted ones.
    floor: Buffer[float] = sized(lambda n: n.outputs + 8)

    def measure_loss(self, grower: Grower) -> None:
        """Add up each output's losses."""
        node, margin = grower.node, 0.0
        for k in range(1, self.n_outputs + 1):
            floor = self.floor[k] = min(ldexp(self.lowest_of[k], self.exponent), HIGHEST_FLOOR)
            cost = 0.0
            for i in range(node.size):
                loss = poisson_loss(self.shifted(grower, i, k), self.mean[k], floor)
                cost += loss * grower.samples.weight[i]
            node.cost += cost
            margin += poisson_margin(node, cost, self.mean[k], floor)
        node.cost, node.margin = node.cost / self.n_outputs, margin / self.n_outputs

    def split_cost(self, grower: Grower) -> float:
        """Subtract each output's gain from the node's cost."""
        left, right = self.left[0], self.total[0] - self.left[0]
        for k in range(1, self.n_outputs + 1):
            right_sum = self.total[k] - self.left[k]
            self.part[k] = poisson_gain(left, self.left[k], right, right_sum, self.floor[k])
        return self.less_parts(grower)

    @fastmath
    def estimate_gain(self, grower: Grower) -> float:
        """Add up the most that both sides save in each output."""
        left, right, gain = self.left[0], self.total[0] - self.left[0], 0.0
        for k in range(1, self.n_outputs + 1):
            mean, variance = self.mean[k], max(self.floor[k] + self.mean[k], 1e-30)
            gain += poisson_saved(self.left[k] - mean * left, max(left, 1) * variance)
            right_sum = self.total[k] - self.left[k]
            gain += poisson_saved(right_sum - mean * right, max(right, 1) * variance)
        return gain / self.n_outputs
