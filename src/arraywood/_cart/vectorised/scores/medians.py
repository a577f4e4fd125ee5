"""Absolute error: the weighted median of both sides of every cut, without a loop over the cuts.

Each entry's target is ranked within its node, and the median's rank is found bit by bit, for all
sides at once. At each bit the entries are moved, keeping their order, so that those with a 0 come
before those with a 1. A range of entries then becomes one range among the 0s and one among the 1s.
If the 0s bring a side to half its weight, the median is among them; otherwise it is above them.

For the ranks 2 0 3 1 and the range 2 0 3, half the weight is reached at the second row. The high
bit has one 0, which is too few, so the search goes on in 2 3 for one more row, and finds the 2.
This structure is known as a wavelet matrix. It takes n log n steps.
"""

import numpy as np

from arraywood._arrays import Array, totals_before
from arraywood._cart.targets.kinds import Numbers
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.frontier import Frontier
from arraywood._cart.vectorised.node_sums import median_weights
from arraywood._cart.vectorised.scores.base import Scores


class MedianScores(Scores):
    """Needs every entry of its segments to be listed, with its sample."""

    def __init__(self, groups: Groups, block: Frontier, target: Numbers) -> None:
        super().__init__(groups, block)
        node = np.arange(len(block)).repeat(block.size)
        self._sorted_heights, self._ranks = [], []
        for height in block.heights(target.y):
            order = np.lexsort((height, node))
            rank = np.empty(len(node), dtype=np.intp)
            rank[order] = np.arange(len(node)) - block.start.take(node)
            self._sorted_heights.append(height.take(order))
            self._ranks.append(rank.take(np.asarray(groups.entries.sample)))

    def costs(self, cuts: Cuts) -> Array:
        """See `Scores.costs`."""
        weights = np.array(self.side_weights(cuts))
        cost = np.zeros(weights.shape[1])
        for output, amount in enumerate(self.groups.entries.target):
            median, weight_below, sum_below = self._find(cuts, output, median_weights(weights)[0])
            sums = np.array(cuts.sides(self.before_groups(amount), self.block.sums.totals[output]))
            # Rows above the median add their height less the median's, and those below subtract it.
            cost += ((sums - 2 * sum_below) - median * (weights - 2 * weight_below)).sum(axis=0)
        return cost / len(self._ranks)

    def first_values(self, cuts: Cuts) -> Array:
        """See `Scores.first_values`."""
        lower, upper = median_weights(np.array(self.side_weights(cuts)))
        return (self._find(cuts, 0, lower)[0] + self._find(cuts, 0, upper)[0]) / 2

    def _find(self, cuts: Cuts, output: int, goal: Array) -> tuple[Array, Array, Array]:
        """Return the height at which each side reaches a weight, and the weight and sum below it.

        `goal` and the results are (2, candidates).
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
        amount = entries.target[output]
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
            sum_below += within(amount * is_zero) * goes_up
            zeros_before = totals_before(is_zero.astype(np.intp))
            among_zeros = zeros_before.take(edges)
            edges = np.where(goes_up, zeros_before[-1] + edges - among_zeros, among_zeros)
            order = np.concatenate([is_zero.nonzero()[0], (~is_zero).nonzero()[0]])
            rank, weight, amount = rank.take(order), weight.take(order), amount.take(order)
        sample = cuts.of_nodes(self.block.start) + found
        return self._sorted_heights[output].take(sample, mode="clip"), weight_below, sum_below
