"""Costs from the weight and the sum on both sides of every cut: squared error and Poisson."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.targets.kinds import Numbers
from arraywood._cart.targets.number_criteria import NUMBER_CRITERIA
from arraywood._cart.vectorised.cuts import Cuts, Groups
from arraywood._cart.vectorised.frontier import Frontier
from arraywood._cart.vectorised.scores.base import Scores


class MeanScores(Scores):
    """Keeps running sums of the weights, and of each output's weighted heights."""

    def __init__(self, groups: Groups, block: Frontier, target: Numbers) -> None:
        super().__init__(groups, block)
        self._criterion = NUMBER_CRITERIA[target.criterion]
        self._weights = self.before_groups(groups.entries.weight)
        self._sums = [self.before_groups(output) for output in groups.entries.target]

    def costs(self, cuts: Cuts) -> Array:
        """See `Scores.costs`."""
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
        """See `Scores.side_weights`."""
        return cuts.sides(self._weights, self.block.sums.weight)

    def first_values(self, cuts: Cuts) -> Array:
        """See `Scores.first_values`."""
        with np.errstate(invalid="ignore"):
            sides = cuts.sides(self._sums[0], self.block.sums.totals[0])
            return np.divide(sides, self.side_weights(cuts))
