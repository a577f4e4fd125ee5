"""One drawn cut between each feature's extremes, in dense columns.

Eight features are searched at once: each sample's values in them are copied into one vector. A
missing value is the one that is not equal to itself.
"""

from math import inf, nan

from arraywood._cart.compiled.arithmetic import cut_seed, random_threshold, uniform
from arraywood._cart.compiled.candidates import MISSING_LEFT, consider, cost_if_allowed
from arraywood._cart.compiled.categorical import mark_subset, search_subsets
from arraywood._cart.compiled.dense import DenseReader, DenseSplitter
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.state import ROW_SHIFT, Candidate, GrownNode, RandomCuts, Sizes
from arraywood._cart.draws import CUT_MISSING_SIDE
from arraywood._cart.ranks import DenseRanks
from arraywood._jit.intrinsics import (
    Mask,
    float64s,
    inline,
    load,
    mask_bits,
    maximum,
    minimum,
    store,
    where,
)
from arraywood._jit.structs import Buffer, sized


class RandomSplitter(DenseSplitter):
    """Finds the best of one random cut for each drawn feature."""

    cuts: RandomCuts
    #: The draws that are numeric and not known to be constant.
    n_listed: int = 0
    listed: Buffer[int] = sized(lambda n: n.features)

    @classmethod
    def of(cls, columns: DenseRanks, sizes: Sizes) -> "RandomSplitter":
        """Return a splitter of these columns."""
        return cls(reader=DenseReader.of(columns, columns.values_by_row), cuts=RandomCuts())

    def search(self, grower: Grower, n_draws: int) -> None:
        """Search the categorical features one by one, and the others eight at a time."""
        node, criterion, cuts = grower.node, grower.criterion, self.cuts
        self.n_listed = 0
        for draw in range(n_draws):
            feature = grower.draws.feature[draw]
            if not grower.levels.is_categorical[feature]:
                self.listed[self.n_listed] = draw
                self.n_listed += not self.reader.is_known_constant(node, feature)
            elif not self.reader.is_known_constant(node, feature):
                lowest, highest = self.reader.read(grower, feature, self.rank)
                if lowest < highest:
                    search_subsets(grower, draw, self.rank)
        for first in range(0, self.n_listed, 8):
            draws, n_lanes = self.listed[first:], min(8, self.n_listed - first)
            self._copy_values(grower, draws, n_lanes)
            if not self._draw_thresholds(grower, draws, n_lanes):
                continue
            node.can_divide = True
            criterion.sum_random_cuts(grower, cuts)
            for lane in range(n_lanes):
                for k in range(node.n_sums):
                    criterion.left[k] = cuts.sums[8 * k + lane]
                threshold = cuts.threshold[lane]
                if threshold == threshold:
                    cost = cost_if_allowed(grower, draws[lane], cuts.n_left[lane])
                    cut = (cuts.missing_as[lane] < 0) * MISSING_LEFT
                    consider(grower, cost, draws[lane], cut, threshold, 0.0)

    def _copy_values(self, grower: Grower, draws: Buffer[int], n_lanes: int) -> None:
        """Fill `RandomCuts.feature` and `RandomCuts.values`."""
        for lane in range(n_lanes):
            self.cuts.feature[lane] = grower.draws.feature[draws[lane]]
        x = self.reader.values
        if len(x.wide):
            _copy_lanes(grower, self.cuts, x.wide, n_lanes)
        else:
            _copy_lanes(grower, self.cuts, x.narrow, n_lanes)

    @inline
    def _draw_thresholds(self, grower: Grower, draws: Buffer[int], n_lanes: int) -> bool:
        """Give each lane a threshold, or NaN if it cannot win. Return whether any has one."""
        node, cuts = grower.node, self.cuts
        lowest, highest, complete_lanes = float64s(inf), float64s(-inf), 255
        for i in range(node.size):
            values = load(cuts.values, 8 * i)
            lowest, highest = minimum(values, lowest), maximum(values, highest)
            complete_lanes &= mask_bits(values == values)
        store(cuts.lowest, 0, lowest)
        store(cuts.highest, 0, highest)
        store(cuts.threshold, 0, nan)
        store(cuts.missing_as, 0, inf)
        has_cut = False
        for lane in range(n_lanes):
            low, high = cuts.lowest[lane], cuts.highest[lane]
            has_missing = not complete_lanes >> lane & 1
            if low > high or (low == high and not has_missing):
                self.reader.note_constant(node, cuts.feature[lane])
            elif grower.may_search(draws[lane]):
                seed, has_cut = cut_seed(node.seed, cuts.feature[lane]), True
                cuts.threshold[lane] = random_threshold(seed, low, high)
                if has_missing and low < high and uniform(seed, CUT_MISSING_SIDE) < 0.5:
                    cuts.missing_as[lane] = -inf
        return has_cut

    def mark_sides(self, grower: Grower, grown: GrownNode, number: int, best: Candidate) -> None:
        """Send each sample to its side. Its value is read again unless the last eight had it."""
        node, cuts, threshold = grower.node, self.cuts, best.threshold
        if grower.levels.is_categorical[grown.feature]:
            self.reader.read(grower, grown.feature, self.rank)
            mark_subset(grower, self.reader.values, grown, number, self.rank, best.cut)
            return
        place = 0
        for other in range(self.n_listed):
            place += self.listed[other] < best.draw
        lane = place & 7
        if place >> 3 != (self.n_listed - 1) >> 3:
            lane = 0
            self._copy_values(grower, self.listed[place:], 1)
        low, high, saw_missing = float64s(-inf), float64s(inf), False
        for i in range(node.size):
            values, value = load(cuts.values, 8 * i), cuts.values[8 * i + lane]
            low = maximum(where(values <= threshold, values, -inf), low)
            high = minimum(where(values > threshold, values, inf), high)
            is_missing = value != value
            saw_missing |= is_missing
            grower.samples.goes_left[i] = (value <= threshold) | (is_missing & grown.missing_left)
        store(cuts.below, 0, low)
        store(cuts.above, 0, high)
        # Only missing values can be alone on the right.
        grown.low, grown.high = (
            cuts.below[lane],
            cuts.above[lane] if cuts.above[lane] < inf else nan,
        )
        grown.saw_missing = saw_missing


@inline
def _copy_lanes(grower: Grower, cuts: RandomCuts, x: Buffer[float], n_lanes: int) -> None:
    size, n_features = grower.node.size, grower.settings.n_features
    samples, feature = grower.samples.packed[grower.node.start :], cuts.feature
    # Four features at a time share a row's trip to memory.
    for a in range(0, n_lanes, 4):
        b, c, d = min(a + 1, n_lanes - 1), min(a + 2, n_lanes - 1), min(a + 3, n_lanes - 1)
        at_a, at_b, at_c, at_d = feature[a], feature[b], feature[c], feature[d]
        for i in range(size):
            row, lanes = x[(samples[i] >> ROW_SHIFT) * n_features :], cuts.values[8 * i :]
            lanes[a], lanes[b], lanes[c], lanes[d] = row[at_a], row[at_b], row[at_c], row[at_d]


@inline
def goes_left_of_cuts(cuts: RandomCuts, i: int) -> Mask:
    """Flag the lanes whose cut sends a sample left."""
    values = load(cuts.values, 8 * i)
    return where(values == values, values, load(cuts.missing_as, 0)) <= load(cuts.threshold, 0)
