"""Absolute error, for any number of outputs. Exact costs follow NumPy's `MedianScores`.

A median does not follow from a weight and a sum. So here the sums go on with a bit for each sample,
and adding or subtracting sums also joins or parts sets of samples.

For each output, a *sum tree* holds the samples on the left. Its leaves are all samples in order of
their target. Cell j holds the weight and the weighted targets below its children, 2j and 2j + 1.
A sample changes sides, and a median is found, in one step for each level. With the weights 2 0 1 4
in the leaves, the two cells above them hold 2 and 5. To reach a weight of 4 from below, skip the 2,
then skip the 1: the median is the last leaf. The right side is the whole node less the left.
"""

from typing import Any, Self

from arraywood._cart.compiled.arithmetic import exponent_of
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.random_cuts import goes_left_of_cuts
from arraywood._cart.compiled.several_numbers import SeveralNumbers
from arraywood._cart.compiled.state import LOW_32, RANK_SHIFT, Node, RandomCuts
from arraywood._cart.compiled.thresholds import sort_keys
from arraywood._cart.criteria import Numbers, Target
from arraywood._cart.rules import SUM_BITS, TIE_TOLERANCE
from arraywood._jit.intrinsics import count_bits, inline, load, lowest_bit, select, store, where
from arraywood._jit.structs import Buffer, Int32, UInt32, sized
from arraywood._utils.arrays import Array

#: How far a gain may be off, as a share of the node's cost and of the largest possible sum.
_MARGIN, _ROUNDING = 1e-9, 1e-11


class AbsoluteError(SeveralNumbers):
    """The absolute distance from the weighted median."""

    power = 1

    #: `Numbers.ranks`.
    rank: Buffer[UInt32]
    #: The levels below the root of a sum tree, which has 2 to this power leaves.
    depth: int = 0
    #: For each output and ``i``, its leaf; and for each output and leaf, its target.
    leaf: Buffer[Int32] = sized(lambda n: n.outputs * n.samples)
    sorted_y: Buffer[float] = sized(lambda n: n.outputs * n.samples)
    #: The (outputs, cells, 2) sum trees of all samples, and of those on the left.
    whole_tree: Buffer[int] = sized(lambda n: n.outputs << n.samples.bit_length() + 2)
    left_tree: Buffer[int] = sized(lambda n: n.outputs << n.samples.bit_length() + 2)
    #: The bits of the samples that `left_tree` holds, 32 to a word.
    held: Buffer[int] = sized(lambda n: n.sums)

    @classmethod
    def of(cls, target: Numbers, weights: Array, **more: Any) -> Self:
        """Also pass the targets' ranks."""
        return super().of(target, weights, rank=target.ranks)

    @classmethod
    def most_sums(cls, target: Target, n_samples: int) -> int:
        """Add the words of bits."""
        return super().most_sums(target, n_samples) + (n_samples + 31) // 32

    def measure_loss(self, grower: Grower) -> None:
        """Sort the samples by each target, and add up their distances from its median."""
        node, sorter, n_words = grower.node, grower.sorter, (grower.node.size + 31) // 32
        node.n_sums, self.depth = self.n_lanes + n_words, exponent_of(float(node.size - 1))
        for word in range(n_words):
            self.total[self.n_lanes + word] = (1 << min(node.size - 32 * word, 32)) - 1
        for output in range(self.n_outputs):
            rank, first = self.rank[output * grower.settings.n_rows :], output * node.size
            for i in range(node.size):
                row = grower.row_of(i)
                sorter.keys[i] = rank[row] << RANK_SHIFT | i
            sort_keys(sorter, node.size, RANK_SHIFT)
            for place in range(node.size):
                i = sorter.sorted_keys[place] & LOW_32
                self.leaf[first + i] = (1 << self.depth) + place
                self.sorted_y[first + place] = self.targets(grower, i)[output + 1]
        self._fill(node, self.whole_tree, self.total[self.n_lanes :])
        for word in range(n_words):
            self.held[word] = 0
        for cell in range(self.n_outputs << self.depth + 2):
            self.left_tree[cell] = 0

        for output in range(self.n_outputs):
            # With nothing on the left, the right side is the whole node.
            median, cost = self._median(node, output, node.weight, True), 0.0
            for i in range(node.size):
                cost += abs(self.shifted(grower, i, output + 1) - median) * grower.samples.weight[i]
            node.cost += cost
        node.cost /= self.n_outputs
        node.margin = _MARGIN * node.cost + _ROUNDING * (1 << SUM_BITS)

    def predict(self, grower: Grower) -> None:
        """Take the medians of the targets as they were given, which an outlier cannot round."""
        for output in range(self.n_outputs):
            lower, upper = self._middle_targets(grower.node, output, grower.node.weight, True)
            self.prediction_of[output + 1] = (lower + upper) / 2 + 0.0

    def _fill(self, node: Node, trees: Buffer[int], bits: Buffer[int]) -> None:
        """Make each output's sum tree hold the samples whose bits are set."""
        for output in range(self.n_outputs):
            tree = trees[output << self.depth + 2 :]
            for cell in range(2 * ((1 << self.depth) + node.size), 4 << self.depth):
                tree[cell] = 0
            for i in range(node.size):
                is_held, addends = bits[i >> 5] >> (i & 31) & 1, self.addends[i * self.n_lanes :]
                j = self.leaf[output * node.size + i]
                tree[2 * j], tree[2 * j + 1] = is_held * addends[0], is_held * addends[output + 1]
            for j in range((1 << self.depth) - 1, 1, -1):
                tree[2 * j] = tree[4 * j] + tree[4 * j + 2]
                tree[2 * j + 1] = tree[4 * j + 1] + tree[4 * j + 3]

    @inline
    def _flip(self, node: Node, i: int, sign: int) -> None:
        """Put a sample into `left_tree`; or with a sign of -1, take it out."""
        self.held[i >> 5] ^= 1 << (i & 31)
        addends = self.addends[i * self.n_lanes :]
        for output in range(self.n_outputs):
            tree, j = self.left_tree[output << self.depth + 2 :], self.leaf[output * node.size + i]
            weight, weighted_y = sign * addends[0], sign * addends[output + 1]
            for _ in range(self.depth):
                tree[2 * j] += weight
                tree[2 * j + 1] += weighted_y
                j >>= 1

    @inline
    def _find(self, node: Node, output: int, goal: int, on_right: bool) -> tuple[float, int, int]:
        """Return the target at which a side reaches a weight, and the weight and sum below it."""
        first = output << self.depth + 2
        whole, left = self.whole_tree[first:], self.left_tree[first:]
        j, to_go, sum_below = 1, goal, 0
        for _ in range(self.depth):
            weight = whole[4 * j] - left[4 * j] if on_right else left[4 * j]
            weighted_y = whole[4 * j + 1] - left[4 * j + 1] if on_right else left[4 * j + 1]
            is_skipped = weight < to_go
            sum_below += select(is_skipped, weighted_y, 0)
            to_go, j = select(is_skipped, to_go - weight, to_go), 2 * j + is_skipped
        return self.sorted_y[output * node.size + j - (1 << self.depth)], goal - to_go, sum_below

    def _middle_targets(
        self, node: Node, output: int, weight: int, on_right: bool
    ) -> tuple[float, float]:
        """Return a side's lower and upper median, given its weight."""
        lower, upper = _median_weights(weight)
        lower_median = self._find(node, output, lower, on_right)[0]
        return lower_median, self._find(node, output, upper, on_right)[0]

    def _median(self, node: Node, output: int, weight: int, on_right: bool) -> float:
        """Return the middle of those two, shifted."""
        lower, upper = self._middle_targets(node, output, weight, on_right)
        return (self.shift(lower, output + 1) + self.shift(upper, output + 1)) / 2

    @inline
    def _side_cost(self, node: Node, output: int, weight: int, total: int, on_right: bool) -> float:
        goal = _median_weights(weight)[0]
        median, weight_below, sum_below = self._find(node, output, goal, on_right)
        # Rows above the median add their target less the median, and those below subtract it.
        return (total - 2 * sum_below) - self.shift(median, output + 1) * (
            weight - 2 * weight_below
        )

    @inline
    def add_sample(self, grower: Grower, sums: Buffer[int], i: int) -> None:
        """Also set the sample's bit."""
        self.add_lanes(sums, i)
        sums[self.n_lanes + (i >> 5)] += 1 << (i & 31)

    @inline
    def move_left(self, grower: Grower, i: int) -> None:
        """Also put the sample into the sum trees."""
        self.add_sample(grower, self.left, i)
        self._flip(grower.node, i, 1)

    def note_left(self, grower: Grower) -> None:
        """Flip the samples that have changed sides; or if they are many, fill the trees anew."""
        node, bits, n_changed = grower.node, self.left[self.n_lanes :], 0
        for word in range(node.n_sums - self.n_lanes):
            n_changed += count_bits(bits[word] ^ self.held[word])
        is_filled = n_changed * self.depth > 2 * node.size
        if is_filled:
            self._fill(node, self.left_tree, bits)
        for word in range(node.n_sums - self.n_lanes):
            while not is_filled and bits[word] != self.held[word]:
                bit = lowest_bit(bits[word] ^ self.held[word])
                self._flip(node, 32 * word + bit, 2 * (bits[word] >> bit & 1) - 1)
            self.held[word] = bits[word]

    @inline
    def split_cost(self, grower: Grower) -> float:
        """Add up both sides' distances from their lower medians."""
        node, left, right, cost = grower.node, self.left[0], self.total[0] - self.left[0], 0.0
        for output in range(self.n_outputs):
            left_sum, total = self.left[output + 1], self.total[output + 1]
            left_cost = self._side_cost(node, output, left, left_sum, False)
            cost += left_cost + self._side_cost(node, output, right, total - left_sum, True)
        return cost / self.n_outputs

    @inline
    def estimate_gain(self, grower: Grower) -> float:
        """The exact gain is as cheap as any estimate."""
        return grower.node.cost - self.split_cost(grower)

    def sum_random_cuts(self, grower: Grower, cuts: RandomCuts) -> None:
        """Also set the samples' bits."""
        self.sum_lanes_of_cuts(grower, cuts)
        for i in range(grower.node.size):
            word, bit = 8 * (self.n_lanes + (i >> 5)), 1 << (i & 31)
            store(
                cuts.sums, word, load(cuts.sums, word) + where(goes_left_of_cuts(cuts, i), bit, 0)
            )

    def first_values(self, grower: Grower) -> tuple[float, float]:
        """Return the median shifted target of both sides."""
        node, left = grower.node, self.left[0]
        return self._median(node, 0, left, False), self._median(node, 0, node.weight - left, True)


@inline
def _median_weights(weight: int) -> tuple[int, int]:
    """Return the running weights at which the lower and the upper median are reached."""
    slack = int(weight * TIE_TOLERANCE)
    return (weight - slack + 1) >> 1, ((weight + slack) >> 1) + 1
