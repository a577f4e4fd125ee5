"""The criteria for classes. Exact costs follow `criteria`, operation by operation."""

from math import log2, sqrt

import numpy as np

from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.arithmetic import ldexp, log1p
from arraywood._cart.compiled.histogram import residuals_to_gains
from arraywood._cart.compiled.pairs import add_up_pairs
from arraywood._cart.compiled.random_cuts import goes_left_of_cuts
from arraywood._cart.compiled.state import (
    CLASS_SHIFT,
    LOW_16,
    LOW_32,
    Criterion,
    Grower,
    Histogram,
    Node,
    Pairs,
    RandomCuts,
)
from arraywood._cart.criteria import LN_2, Classes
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
    store,
    sum_lanes,
    where,
)
from arraywood._jit.structs import Buffer, Int32, sized
from arraywood._utils.arrays import Array

#: How far an estimated gain may be off, as a share of the node's weight.
_MARGIN = 1e-9


class ClassCriterion(Criterion):
    """What Gini and entropy share. A node numbers only the classes that it has, from 0."""

    #: Each row's class.
    y: Buffer[int]
    #: For each ``i``: its class's number in the node, and its weight if it lies left of a cut.
    label: Buffer[int] = sized(lambda n: n.samples)
    left_weight: Buffer[int] = sized(lambda n: n.samples)
    #: Each class's number in the node.
    renumbered: Buffer[Int32] = sized(lambda n: n.sums)
    #: The sums on the right of the cut that is being scored.
    right: Buffer[int] = sized(lambda n: n.sums)

    def side_cost(self, grower: Grower, counts: Buffer[int]) -> float:
        """Return the exact cost of samples with these class weights."""
        raise NotImplementedError

    def rough_cost(self, node: Node) -> float:
        """Return the node's cost, as the estimates of gains compute it."""
        raise NotImplementedError

    @inline
    def class_of(self, row: int) -> int:
        """Return a row's class index."""
        return self.y[row]

    def sum_node(self, grower: Grower) -> bool:
        """Renumber the classes that are present, so that a deep node pays for only two or three."""
        node, output, total = grower.node, grower.output, self.total
        samples = grower.samples.packed[node.start :]
        for first in range(0, node.size, 8):
            store(self.label, first, (load(samples, first) >> CLASS_SHIFT) & LOW_16)
        self._add_up(grower, grower.samples.weight, node.weight, self.n_classes, total)

        n_present, last_present = 0, 0
        value, value_index = output.value[output.n_values :], output.value_index[output.n_values :]
        for each in range(self.n_classes):
            count = total[each]
            self.renumbered[each], total[n_present] = n_present, count
            value_index[n_present], value[n_present] = each, count
            n_present += count > 0
            last_present = each if count else last_present
        node.n_sums = n_present
        output.n_values += n_present
        for k in range(0 if grower.samples.are_whole else n_present):
            value[k] = ldexp(value[k], -node.weight_exponent)
        if n_present == 1:
            return False
        if last_present >= n_present:
            for i in range(node.size):
                self.label[i] = self.renumbered[self.label[i]]

        node.cost = self.rough_cost(node)
        # Once squares are rounded, half of their digits can cancel on a light side.
        share = _MARGIN if node.weight < 2**26 else 20 * _MARGIN * sqrt(node.size + n_present)
        node.margin = share * node.weight
        return True

    @inline
    def _add_up(
        self,
        grower: Grower,
        weight: Buffer[int],
        all_weight: int,
        n_classes: int,
        sums: Buffer[int],
    ) -> None:
        """Add up the samples' weights by class. A few classes take a pass each, in vectors."""
        size = grower.node.size
        if n_classes > grower.settings.few_classes:
            for k in range(n_classes):
                sums[k] = 0
            for i in range(size):
                sums[self.label[i]] += weight[i]
            return
        for k in range(1, n_classes):
            own = int64s(0)
            for first in range(0, size, 8):
                own = where(load(self.label, first) == k, own + load(weight, first), own)
            sums[k] = sum_lanes(own)
            all_weight -= sums[k]
        sums[0] = all_weight

    @inline
    def add_sample(self, grower: Grower, sums: Buffer[int], i: int) -> None:
        """Add a sample's weight to its class."""
        sums[self.label[i]] += grower.samples.weight[i]

    @inline
    def weight_of(self, node: Node, sums: Buffer[int]) -> int:
        """Add up the weights of all classes."""
        weight = 0
        for k in range(node.n_sums):
            weight += sums[k]
        return weight

    def node_cost(self, grower: Grower) -> float:
        """Return the exact cost of the node's class weights."""
        return self.side_cost(grower, self.total)

    def split_cost(self, grower: Grower) -> float:
        """Add the exact costs of both sides."""
        for k in range(grower.node.n_sums):
            self.right[k] = self.total[k] - self.left[k]
        return self.side_cost(grower, self.left) + self.side_cost(grower, self.right)

    def sum_left(self, grower: Grower, rank: Buffer[int], cut: int, moved_rank: int) -> int:
        """Zero the weights on the right, and add up the rest by class."""
        node, n_left, total = grower.node, 0, int64s(0)
        for first in range(0, node.size, 8):
            ranks = load_eight(rank, first)
            goes_left = ((ranks <= cut) | (ranks == moved_rank)) & first_lanes(node.size - first)
            weights = where(goes_left, load(grower.samples.weight, first), 0)
            store(self.left_weight, first, weights)
            n_left += count_bits(mask_bits(goes_left))
            total = total + weights
        self._add_up(grower, self.left_weight, sum_lanes(total), node.n_sums, self.left)
        return n_left

    @inline
    def sum_random_cuts(self, grower: Grower, cuts: RandomCuts) -> None:
        """Add each sample's weight to its class, in the lanes that send it left."""
        n_left = int64s(0)
        for k in range(grower.node.n_sums):
            store(cuts.sums, 8 * k, 0)
        for i in range(grower.node.size):
            goes_left, own = goes_left_of_cuts(cuts, i), 8 * self.label[i]
            n_left = where(goes_left, n_left + 1, n_left)
            weights = where(goes_left, grower.samples.weight[i], 0)
            store(cuts.sums, own, load(cuts.sums, own) + weights)
        store(cuts.n_left, 0, n_left)

    @inline
    def unweighted_value(self, i: int) -> tuple[int, float]:
        """A sample adds 1 to its class."""
        return self.label[i], 1.0

    def fill_histogram(self, grower: Grower, bins: Histogram, rank: Buffer[int]) -> None:
        """Count each class's weight in each bin, then take running sums."""
        node, sums, stride = grower.node, bins.sums, bins.n_bins + 2
        for cell in range(node.n_sums * stride):
            sums[cell] = 0
        for i in range(node.size):
            b = (rank[i] - bins.base) >> bins.shift
            sums[self.label[i] * stride + b + 1] += grower.samples.weight[i]
        for b in range(bins.n_bins + 1):
            bins.weight[b] = 0
        for k in range(node.n_sums):
            running = 0
            for b in range(bins.n_bins + 1):
                running += sums[k * stride + b]
                sums[k * stride + b] = running
                bins.weight[b] += running


class Gini(ClassCriterion):
    """Gini impurity, which is squared error on each class's 0s and 1s."""

    compares_pairs = bounds_bins = True

    #: Each class's weight on both sides of a cut, as a scan moves the cut along.
    scanned_left: Buffer[float] = sized(lambda n: n.sums)
    scanned_right: Buffer[float] = sized(lambda n: n.sums)

    @classmethod
    def of(cls, target: Classes, weights: Array) -> "Gini":
        """Return the criterion for a target, and (trees, rows) weights."""
        return cls(n_classes=target.n_classes[0], y=np.ascontiguousarray(target.y, np.int64))

    def side_cost(self, grower: Grower, counts: Buffer[int]) -> float:
        """Count the pairs of unlike classes: in integers if the weights are whole."""
        if grower.samples.are_whole:
            whole_pairs = whole_before = 0
            for k in range(grower.node.n_sums):
                whole_pairs += counts[k] * whole_before
                whole_before += counts[k]
            return 2 * whole_pairs / whole_before
        pairs = before = 0.0
        for k in range(grower.node.n_sums):
            pairs += counts[k] * before
            before += counts[k]
        return 2 * pairs / before

    @inline
    def rough_cost(self, node: Node) -> float:
        """Return the weight, less the classes' squared weights divided by it."""
        squares = 0.0
        for k in range(node.n_sums):
            squares += float(self.total[k]) * self.total[k]
        return node.weight - squares / node.weight

    @inline
    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """When a sample changes sides, only its own class's squared weights change."""
        node, keys = grower.node, grower.sorter.sorted_keys
        left, right, node_score = self.scanned_left, self.scanned_right, node.weight - node.cost
        left_squares = right_squares = left_weight = right_weight = 0.0
        for k in range(node.n_sums):
            left[k], right[k] = self.left[k], self.total[k] - self.left[k]
            left_squares, right_squares = left_squares + left[k] ** 2, right_squares + right[k] ** 2
            left_weight, right_weight = left_weight + left[k], right_weight + right[k]
        for cut in range(n_keys + 1):
            # The right side comes by subtraction, whose error must not outgrow a light side.
            right_score = min(abs(right_squares / right_weight), abs(right_weight))
            score = left_squares / left_weight + (right_score if right_weight else 0.0)
            grower.scan.gain[cut] = score - node_score
            if cut < n_keys:
                i = keys[cut] & LOW_32
                k, moved = self.label[i], float(grower.samples.weight[i])
                left_squares += moved * (2 * left[k] + moved)
                right_squares -= moved * (2 * right[k] - moved)
                left[k], right[k] = left[k] + moved, right[k] - moved
                left_weight, right_weight = left_weight + moved, right_weight - moved

    @inline
    def prepare_pairs(self, grower: Grower, pairs: Pairs) -> None:
        """Write each sample's residual in the second of two classes; or list them by class."""
        node = grower.node
        if node.n_sums == 2:
            second = self.total[1] / node.weight
            for i in range(node.size):
                pairs.residual[i] = (self.label[i] - second) * pairs.share[i]
            pairs.gain_unit = 2.0 * node.weight
            return
        n_listed = 0
        for k in range(node.n_sums):
            for i in range(node.size):
                pairs.by_class[n_listed] = i
                n_listed += self.label[i] == k
            pairs.class_end[k], pairs.class_share[k] = n_listed, self.total[k] / node.weight
        pairs.gain_unit = node.weight

    @inline
    def residuals_left(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float]]:
        """A class's residual sum is ``own - share * left``. Its square is added term by term."""
        if node.n_sums == 2:
            return add_up_pairs(node, pairs, rank, cuts)
        left = squares = cross = float32s(0.0)
        first = 0
        for k in range(node.n_sums):
            own = float32s(0.0)
            for place in range(first, pairs.class_end[k]):
                i = pairs.by_class[place]
                own = where(cuts >= rank[i], own + pairs.share[i], own)
            first = pairs.class_end[k]
            left = left + own
            squares = squares + own * own
            cross = cross + own * pairs.class_share[k]
        return left, squares - left * (cross * 2 - left * (1 - node.cost / node.weight))

    @fastmath
    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Add up the classes' squared residual sums, and turn those into gains."""
        n_bins, weight, after, inside = bins.n_bins, bins.weight, bins.gain_after, bins.gain_inside
        weight_moved = missing_left * (node.weight - weight[n_bins])
        for b in range(n_bins):
            after[b] = inside[b] = 0.0
        # With two classes, one's residual is minus the other's.
        n_counted, times = (1, 2.0) if node.n_sums == 2 else (node.n_sums, 1.0)
        for k in range(n_counted):
            before, share = bins.sums[k * (n_bins + 2) :], self.total[k] / node.weight
            moved = missing_left * (self.total[k] - before[n_bins]) - share * weight_moved
            if not bins.shift:
                for b in range(n_bins):
                    after[b] += times * (before[b + 1] + moved - share * weight[b + 1]) ** 2
                continue
            for b in range(n_bins):
                residual = before[b + 1] + moved - share * weight[b + 1]
                own = before[b + 1] - before[b]
                others = weight[b + 1] - weight[b] - own
                furthest = max(residual + share * others, (1 - share) * own - residual)
                after[b] += times * residual**2
                inside[b] += times * furthest**2
        residuals_to_gains(node, bins, weight_moved)


class Entropy(ClassCriterion):
    """Entropy. Estimates write a side's cost as sums of ``x log x``, for its weights x."""

    bounds_bins = True

    #: ``x log2 x`` for small whole weights.
    x_log_x_table: Buffer[float]
    #: For each class, the weight of the classes after it.
    weight_after: Buffer[float] = sized(lambda n: n.sums)

    @classmethod
    def of(cls, target: Classes, weights: Array) -> "Entropy":
        """Return the criterion for a target, and (trees, rows) weights."""
        most = weights.sum(axis=1).max() if weights.dtype.kind == "i" else 0
        x = np.arange(min(most, tuning.MAX_LOGARITHMS) + 1, dtype=np.float64)
        return cls(
            n_classes=target.n_classes[0],
            y=np.ascontiguousarray(target.y, np.int64),
            x_log_x_table=x * np.log2(np.maximum(x, 1)),
        )

    @inline
    def _x_log_x(self, x: int) -> float:
        return self.x_log_x_table[x] if x < len(self.x_log_x_table) else x * log2(x)

    def side_cost(self, grower: Grower, counts: Buffer[int]) -> float:
        """Add ``own * log(1 + others / own)`` for each class."""
        cost = before = after = 0.0
        for k in range(grower.node.n_sums - 1, -1, -1):
            self.weight_after[k] = after
            after += counts[k]
        for k in range(grower.node.n_sums):
            others = before + self.weight_after[k]
            if counts[k] and others:
                cost += counts[k] * log1p(others / counts[k])
            before += counts[k]
        return cost / LN_2

    @inline
    def rough_cost(self, node: Node) -> float:
        """Return the weight's term less those of the classes."""
        cost = self._x_log_x(node.weight)
        for k in range(node.n_sums):
            cost -= self._x_log_x(self.total[k])
        return cost

    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """When a sample changes sides, only its own class's terms change."""
        node, keys, left, terms, weight = grower.node, grower.sorter.sorted_keys, self.left, 0.0, 0
        for k in range(node.n_sums):
            terms += self._x_log_x(left[k]) + self._x_log_x(self.total[k] - left[k])
            weight += left[k]
        for cut in range(n_keys + 1):
            sides = self._x_log_x(weight) + self._x_log_x(node.weight - weight)
            grower.scan.gain[cut] = terms - sides + node.cost
            if cut < n_keys:
                i = keys[cut] & LOW_32
                k, moved = self.label[i], grower.samples.weight[i]
                on_left, on_right = left[k], self.total[k] - left[k]
                terms += self._x_log_x(on_left + moved) - self._x_log_x(on_left)
                terms += self._x_log_x(on_right - moved) - self._x_log_x(on_right)
                left[k], weight = on_left + moved, weight + moved

    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """At best, a bin's own rows cost nothing, and those around it no more than they do now."""
        n_bins, stride = bins.n_bins, bins.n_bins + 2
        weight_moved = missing_left * (node.weight - bins.weight[n_bins])
        last_left_cost = 0.0
        for b in range(n_bins):
            left_weight = bins.weight[b + 1] + weight_moved
            left_cost = self._x_log_x(left_weight)
            right_cost = self._x_log_x(node.weight - left_weight)
            for k in range(node.n_sums):
                moved = missing_left * (self.total[k] - bins.sums[k * stride + n_bins])
                left = bins.sums[k * stride + b + 1] + moved
                left_cost -= self._x_log_x(left)
                right_cost -= self._x_log_x(self.total[k] - left)
            bins.gain_after[b] = node.cost - left_cost - right_cost
            bins.gain_inside[b] = node.cost - last_left_cost - right_cost
            last_left_cost = left_cost
