"""The costs of cuts for numbers: from each side's weight and sum, or from its median."""

import numpy as np

from arraywood._cart.criteria import NUMBER_CRITERIA, Numbers
from arraywood._cart.vectorised.cuts import Cuts, Groups, Scores
from arraywood._cart.vectorised.state import Frontier, median_weights
from arraywood._utils.arrays import Array, totals_before


class MeanScores(Scores):
    """Keeps running sums of the weights, and of each output's weighted shifted targets."""

    def __init__(self, groups: Groups, block: Frontier, target: Numbers) -> None:
        super().__init__(groups, block)
        self._criterion = NUMBER_CRITERIA[target.criterion]
        self._weights = self.before_groups(groups.entries.weight)
        self._sums = [self.before_groups(output) for output in groups.entries.target]

    def costs(self, cuts: Cuts) -> Array:
        """Return the (cuts,) costs: the node's own, less what the two means gain."""
        sums, criterion = self.block.sums, self._criterion
        assert criterion.gain is not None and sums.cost is not None  # noqa: PT018
        left, right = (side.astype(np.float64) for side in self.side_weights(cuts))
        cost = cuts.of_nodes(sums.cost)
        for output, running in enumerate(self._sums):
            left_sum, right_sum = (
                side.astype(np.float64) for side in cuts.sides(running, sums.totals[output])
            )
            floor = cuts.of_nodes(sums.floors()[output]) if criterion.needs_floor else 0.0
            with np.errstate(invalid="ignore", divide="ignore"):
                gain = criterion.gain(left, left_sum, right, right_sum, floor)
            cost -= gain if len(self._sums) == 1 else gain / len(self._sums)
        # Rounded targets can make a gain seem larger than the whole cost.
        return np.maximum(cost, 0, out=cost)

    def side_weights(self, cuts: Cuts) -> tuple[Array, Array]:
        """Return the (cuts,) weights on the left and on the right."""
        return cuts.sides(self._weights, self.block.sums.weight)

    def first_values(self, cuts: Cuts) -> Array:
        """Return the (2, cuts) mean shifted target of both sides."""
        with np.errstate(invalid="ignore"):
            sides = cuts.sides(self._sums[0], self.block.sums.totals[0])
            return np.divide(sides, self.side_weights(cuts))


class MedianScores(Scores):
    """Absolute error: the weighted median of both sides of every cut, without a loop over the cuts.

    Each entry's target is ranked within its node, and the median's rank is found bit by bit, for
    all sides at once. At each bit the entries are moved, keeping their order, so that those with a
    0 come first. A range of entries then becomes one range among the 0s and one among the 1s. If
    the 0s bring a side to half its weight, the median is among them; otherwise it is above them.

    For the ranks 2 0 3 1 and the range 2 0 3, half the weight is reached at the second row. The
    high bit has one 0, which is too few, so the search goes on in 2 3 for one more row, and finds
    the 2. This structure is a wavelet matrix. It takes n log n steps, and needs every entry listed.
    """

    def __init__(self, groups: Groups, block: Frontier, target: Numbers) -> None:
        super().__init__(groups, block)
        node = np.arange(len(block)).repeat(block.size)
        self._sorted_y, self._ranks = [], []
        for shifted, ranks in zip(block.shifted_y(target.y), target.ranks, strict=True):
            order = (node << 32 | ranks.take(block.row)).argsort(kind="stable")
            rank = np.empty(len(node), dtype=np.intp)
            rank[order] = np.arange(len(node)) - block.start.take(node)
            self._sorted_y.append(shifted.take(order))
            self._ranks.append(rank.take(np.asarray(groups.entries.sample)))

    def costs(self, cuts: Cuts) -> Array:
        """Return the (cuts,) summed absolute distances from both sides' medians."""
        weights = np.array(self.side_weights(cuts))
        cost = np.zeros(weights.shape[1])
        for output, weighted_y in enumerate(self.groups.entries.target):
            median, weight_below, sum_below = self._find(cuts, output, median_weights(weights)[0])
            sums = np.array(
                cuts.sides(self.before_groups(weighted_y), self.block.sums.totals[output])
            )
            # Rows above the median add their target less the median, and those below subtract it.
            cost += ((sums - 2 * sum_below) - median * (weights - 2 * weight_below)).sum(axis=0)
        return cost / len(self._ranks)

    def first_values(self, cuts: Cuts) -> Array:
        """Return the (2, cuts) median shifted target of both sides."""
        lower, upper = median_weights(np.array(self.side_weights(cuts)))
        return (self._find(cuts, 0, lower)[0] + self._find(cuts, 0, upper)[0]) / 2

    def _find(self, cuts: Cuts, output: int, goal: Array) -> tuple[Array, Array, Array]:
        """Return the target at which each side reaches a weight, and the weight and sum below it.

        `goal` and the results are (2, cuts).
        """
        start, end = cuts.at_ends(self.groups.entry_bounds)
        bounds = self.groups.segments.bounds
        first = cuts.of_segments(bounds[:-1])
        last = cuts.of_segments(bounds[1:])
        # Indexed by range, its two ends, side and candidate. Only the left can have two ranges.
        edges = np.array([[[first, start], [start, end]], [[end, end], [last, end]]])
        edges = edges[: 1 + (end != last).any()]

        entries = self.groups.entries
        rank = self._ranks[output]
        weight = entries.weight
        weighted_y = entries.target[output]
        found, weight_below, sum_below = np.zeros((3, *goal.shape), dtype=np.int64)

        def within(addend: Array) -> Array:
            at_edges = totals_before(addend).take(edges)
            return (at_edges[:, 1] - at_edges[:, 0]).sum(axis=0)

        for bit in reversed(range(int(rank.max()).bit_length())):
            is_zero = rank & (1 << bit) == 0
            zeros_weight = within(weight * is_zero)
            goes_up = weight_below + zeros_weight < goal
            found += goes_up << np.int64(bit)
            weight_below += zeros_weight * goes_up
            sum_below += within(weighted_y * is_zero) * goes_up
            zeros_before = totals_before(is_zero.astype(np.intp))
            among_zeros = zeros_before.take(edges)
            edges = np.where(goes_up, zeros_before[-1] + edges - among_zeros, among_zeros)
            order = np.concatenate([is_zero.nonzero()[0], (~is_zero).nonzero()[0]])
            rank, weight, weighted_y = rank.take(order), weight.take(order), weighted_y.take(order)
        sample = cuts.of_nodes(self.block.start) + found
        return self._sorted_y[output].take(sample, mode="clip"), weight_below, sum_below
