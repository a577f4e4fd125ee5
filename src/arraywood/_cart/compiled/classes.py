"""The criteria for classes. Exact costs follow `criteria`, operation by operation."""

from typing import Any, Self

import numpy as np

from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.arithmetic import ldexp, log1p
from arraywood._cart.compiled.grower import Criterion, Grower
from arraywood._cart.compiled.histogram import residuals_to_gains
from arraywood._cart.compiled.pairs import add_up_pairs
from arraywood._cart.compiled.random_cuts import goes_left_of_cuts
from arraywood._cart.compiled.state import (
    CLASS_SHIFT,
    LOW_16,
    LOW_32,
    ROW_SHIFT,
    Histogram,
    Node,
    Pairs,
    RandomCuts,
)
from arraywood._cart.criteria import LN_2, Classes
from arraywood._cart.rules import TIE_TOLERANCE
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
    log2,
    mask_bits,
    sqrt,
    square,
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

    #: Each row's class in each output, among the stacked classes; and where each output's begin.
    y: Buffer[Int32]
    first_class: Buffer[int]
    #: For each ``i``: its `n_labels` numbers in the node, and its weight if it lies left of a cut.
    label: Buffer[int] = sized(lambda n: n.samples * n.outputs)
    left_weight: Buffer[int] = sized(lambda n: n.samples)
    #: Each class's number in the node.
    renumbered: Buffer[Int32] = sized(lambda n: n.sums)
    #: The sums on the right of the cut that is being scored.
    right: Buffer[int] = sized(lambda n: n.sums)

    @classmethod
    def of(cls, target: Classes, weights: Array, **more: Any) -> Self:
        """Return the criterion for a target, and (trees, rows) weights."""
        more |= {"n_classes": target.width, "n_outputs": len(target.y)}
        first_class = np.array([0, *(each.stop for each in target.outputs)], np.int64)
        return cls(y=target.by_row, first_class=first_class, **more)

    def output_cost(self, grower: Grower, counts: Buffer[int], n_classes: int) -> float:
        """Return the exact cost of samples with these weights in the classes of one output."""
        raise NotImplementedError

    def rough_cost(self, node: Node) -> float:
        """Return the node's cost, as the estimates of gains compute it."""
        raise NotImplementedError

    @inline
    def n_labels(self) -> int:
        """Return the number of outputs whose classes the node has numbered."""
        return 1

    @inline
    def output_share(self) -> float:
        """Return what each output counts for in a cost."""
        return 1.0

    @inline
    def n_first_classes(self, node: Node) -> int:
        """Return how many of the node's sums belong to its first output."""
        return node.n_sums

    @inline
    def class_of(self, row: int) -> int:
        """Return a row's class index."""
        return self.y[row]

    def sum_node(self, grower: Grower) -> bool:
        """Renumber the classes that are present, so that a deep node pays for only two or three."""
        node = grower.node
        samples = grower.samples.packed[node.start :]
        for first in range(0, node.size, 8):
            store(self.label, first, (load(samples, first) >> CLASS_SHIFT) & LOW_16)
        self._add_up(grower, grower.samples.weight, node.weight, self.n_classes, self.total)
        node.n_sums = self.keep_present(grower, 0, 0)
        if node.n_sums == 1:
            return False
        if node.n_sums < self.n_classes:
            for i in range(node.size):
                self.label[i] = self.renumbered[self.label[i]]
        self.set_cost(node)
        return True

    @inline
    def keep_present(self, grower: Grower, output: int, n_kept: int) -> int:
        """Record the classes that the node has in an output, and move them up in `total`.

        They are numbered from `n_kept` on. Return how many they are.
        """
        if grower.settings.first_seen:
            self._record_first_seen(grower, output)
        grown, n_present = grower.output, 0
        value, value_index = grown.value[grown.n_values :], grown.value_index[grown.n_values :]
        for each in range(self.first_class[output], self.first_class[output + 1]):
            count = self.total[each]
            self.renumbered[each], self.total[n_kept + n_present] = n_kept + n_present, count
            value_index[n_present], value[n_present] = each, count
            n_present += count > 0
        grown.n_values += n_present
        for k in range(0 if grower.samples.are_whole else n_present):
            value[k] = ldexp(value[k], -grower.node.weight_exponent)
        return n_present

    def _record_first_seen(self, grower: Grower, output: int) -> None:
        """Record, of an output's heaviest classes, the one with the earliest row."""
        most, samples = 0, grower.samples.packed[grower.node.start :]
        for each in range(self.first_class[output], self.first_class[output + 1]):
            most = max(most, self.total[each])
        for i in range(grower.node.size):
            own = self.y[(samples[i] >> ROW_SHIFT) * self.n_outputs + output]
            if self.total[own] >= most * (1 - TIE_TOLERANCE):
                grower.output.add_value(self.n_classes + output, own - self.first_class[output])
                return

    @inline
    def set_cost(self, node: Node) -> None:
        """Set the node's rough cost, and the margin of its estimates."""
        node.cost = self.rough_cost(node)
        # Once squares are rounded, half of their digits can cancel on a light side.
        is_exact = node.weight < 2**26 // self.n_labels()
        share = _MARGIN if is_exact else 20 * _MARGIN * sqrt(float(node.size + node.n_sums))
        node.margin = share * node.weight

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
        weight = grower.samples.weight[i]
        for output in range(self.n_labels()):
            sums[self.label[i * self.n_labels() + output]] += weight

    @inline
    def weight_of(self, node: Node, sums: Buffer[int]) -> int:
        """Add up the weights of the first output's classes."""
        weight = 0
        for k in range(self.n_first_classes(node)):
            weight += sums[k]
        return weight

    @inline
    def side_cost(self, grower: Grower, counts: Buffer[int]) -> float:
        """Return the exact cost of samples with these sums."""
        return self.output_cost(grower, counts, grower.node.n_sums)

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
            goes_left = goes_left_of_cuts(cuts, i)
            n_left = where(goes_left, n_left + 1, n_left)
            weights = where(goes_left, grower.samples.weight[i], 0)
            for output in range(self.n_labels()):
                own = 8 * self.label[i * self.n_labels() + output]
                store(cuts.sums, own, load(cuts.sums, own) + weights)
        store(cuts.n_left, 0, n_left)

    def first_value(self, grower: Grower) -> float:
        """Return the first of two classes' share, from the weights that the model keeps."""
        if grower.node.n_sums == 1:
            return 1.0 - self.label[0]
        exponent = -grower.node.weight_exponent
        first, second = ldexp(float(self.total[0]), exponent), ldexp(float(self.total[1]), exponent)
        return first / (first + second)

    def scale_bounds(self, node: Node) -> None:
        """Shares have no units."""
        node.slack = TIE_TOLERANCE

    @inline
    def first_values(self, grower: Grower) -> tuple[float, float]:
        """Return the first of two classes' share on both sides."""
        left, weight = self.left[0], self.left[0] + self.left[1]
        return left / weight, (self.total[0] - left) / (grower.node.weight - weight)

    @inline
    def order_holds_the_best(self) -> bool:
        """It does for two classes."""
        return self.n_classes <= 2

    @inline
    def add_unweighted(self, grower: Grower, sums: Buffer[float], i: int) -> float:
        """A sample adds 1 to its class in each output."""
        for output in range(self.n_labels()):
            sums[self.label[i * self.n_labels() + output]] += 1.0
        return self.n_labels()

    def fill_histogram(self, grower: Grower, bins: Histogram, rank: Buffer[int]) -> None:
        """Count each class's weight in each bin, then take running sums."""
        node, sums, stride = grower.node, bins.sums, bins.n_bins + 2
        bins.sum_step, bins.bin_step = stride, 1
        for cell in range(node.n_sums * stride):
            sums[cell] = 0
        for i in range(node.size):
            b, weight = ((rank[i] - bins.base) >> bins.shift) + 1, grower.samples.weight[i]
            for output in range(self.n_labels()):
                sums[self.label[i * self.n_labels() + output] * stride + b] += weight
        for b in range(bins.n_bins + 1):
            bins.weight[b] = 0
        for k in range(node.n_sums):
            running = 0
            for b in range(bins.n_bins + 1):
                running += sums[k * stride + b]
                sums[k * stride + b] = running
        for k in range(self.n_first_classes(node)):
            for b in range(bins.n_bins + 1):
                bins.weight[b] += sums[k * stride + b]


class Gini(ClassCriterion):
    """Gini impurity, which is squared error on each class's 0s and 1s."""

    compares_pairs = bounds_bins = True

    #: Each class's weight on both sides of a cut, as a scan moves the cut along.
    scanned_left: Buffer[float] = sized(lambda n: n.sums)
    scanned_right: Buffer[float] = sized(lambda n: n.sums)

    def output_cost(self, grower: Grower, counts: Buffer[int], n_classes: int) -> float:
        """Count the pairs of unlike classes: in integers if the weights are whole."""
        if grower.samples.are_whole:
            whole_pairs = whole_before = 0
            for k in range(n_classes):
                whole_pairs += counts[k] * whole_before
                whole_before += counts[k]
            return 2 * whole_pairs / whole_before
        pairs = before = 0.0
        for k in range(n_classes):
            pairs += counts[k] * before
            before += counts[k]
        return 2 * pairs / before

    @inline
    def rough_cost(self, node: Node) -> float:
        """Return the weight, less the classes' squared weights divided by it."""
        squares = 0.0
        for k in range(node.n_sums):
            squares += float(self.total[k]) * self.total[k]
        return (float(node.weight) * self.n_labels() - squares / node.weight) * self.output_share()

    @inline
    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """When a sample changes sides, only its own classes' squared weights change."""
        node, keys, n_labels = grower.node, grower.sorter.sorted_keys, self.n_labels()
        left, right, share = self.scanned_left, self.scanned_right, self.output_share()
        node_score = share * node.weight * n_labels - node.cost
        left_squares = right_squares = 0.0
        for k in range(node.n_sums):
            left[k], right[k] = self.left[k], self.total[k] - self.left[k]
            left_squares += square(left[k])
            right_squares += square(right[k])
        left_weight = self.weight_of(node, self.left)
        for cut in range(n_keys + 1):
            # The right side comes by subtraction, whose error must not outgrow a light side.
            right_weight = float(node.weight - left_weight)
            right_score = min(abs(right_squares / right_weight), right_weight * n_labels)
            score = left_squares / left_weight + (right_score if right_weight else 0.0)
            grower.scan.gain[cut] = score * share - node_score
            if cut < n_keys:
                i = keys[cut] & LOW_32
                moved, on_left, on_right = float(grower.samples.weight[i]), 0.0, 0.0
                for output in range(n_labels):
                    k = self.label[i * n_labels + output]
                    on_left, on_right = on_left + left[k], on_right + right[k]
                    left[k], right[k] = left[k] + moved, right[k] - moved
                left_squares += moved * (2 * on_left + moved * n_labels)
                right_squares -= moved * (2 * on_right - moved * n_labels)
                left_weight += grower.samples.weight[i]

    @inline
    def prepare_pairs(self, grower: Grower, pairs: Pairs) -> None:
        """Write each sample's residual in the first of two classes; or list them by class."""
        node = grower.node
        if node.n_sums == 2:
            second = self.total[1] / node.weight
            for i in range(node.size):
                pairs.residual[i] = (second - self.label[i]) * pairs.share[i]
            pairs.gain_unit, pairs.mean, pairs.value_unit = 2.0 * node.weight, 1 - second, 1.0
            return
        n_listed = 0
        for k in range(node.n_sums):
            for i in range(node.size):
                pairs.by_class[n_listed] = i
                n_listed += self.label[i] == k
            pairs.class_end[k], pairs.class_share[k] = n_listed, self.total[k] / node.weight
        pairs.gain_unit = node.weight

    @inline
    def pair_gains(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float], Vector[float]]:
        """A class's residual sum is ``own - share * left``. Its square is added term by term."""
        if node.n_sums == 2:
            left, residual = add_up_pairs(node, pairs, rank, cuts)
            return left, residual, residual * residual / (left - left * left)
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
        squares = squares - left * (cross * 2 - left * (1 - node.cost / node.weight))
        return left, float32s(0.0), squares / (left - left * left)

    @fastmath
    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Add up the classes' squared residual sums, and turn those into gains."""
        n_bins, weight, after, inside = bins.n_bins, bins.weight, bins.gain_after, bins.gain_inside
        weight_moved = missing_left * (node.weight - weight[n_bins])
        for b in range(n_bins):
            after[b] = inside[b] = 0.0
        # With two classes, one's residual is minus the other's.
        n_counted, times = (
            (1, 2.0) if node.n_sums == 2 and self.n_labels() == 1 else (node.n_sums, 1.0)
        )
        times *= self.output_share()
        for k in range(n_counted):
            before, share = bins.sums[k * (n_bins + 2) :], self.total[k] / node.weight
            moved = missing_left * (self.total[k] - before[n_bins]) - share * weight_moved
            if not bins.shift:
                for b in range(n_bins):
                    after[b] += times * square(before[b + 1] + moved - share * weight[b + 1])
                continue
            for b in range(n_bins):
                residual = before[b + 1] + moved - share * weight[b + 1]
                own = before[b + 1] - before[b]
                others = weight[b + 1] - weight[b] - own
                furthest = max(residual + share * others, (1 - share) * own - residual)
                after[b] += times * square(residual)
                inside[b] += times * square(furthest)
        residuals_to_gains(node, bins, weight_moved)


class Entropy(ClassCriterion):
    """Entropy. Estimates write a side's cost as sums of ``x log x``, for its weights x."""

    bounds_bins = True

    #: ``x log2 x`` for small whole weights.
    x_log_x_table: Buffer[float]
    #: For each class, the weight of the classes after it.
    weight_after: Buffer[float] = sized(lambda n: n.sums)

    @classmethod
    def of(cls, target: Classes, weights: Array, **more: Any) -> Self:
        """Also tabulate the terms of the whole weights that can occur."""
        most = weights.sum(axis=1).max() if weights.dtype.kind == "i" else 0
        x = np.arange(min(most, tuning.MAX_LOGARITHMS) + 1, dtype=np.float64)
        return super().of(target, weights, x_log_x_table=x * np.log2(np.maximum(x, 1)))

    @inline
    def _x_log_x(self, x: int) -> float:
        return self.x_log_x_table[x] if x < len(self.x_log_x_table) else x * log2(float(x))

    def output_cost(self, grower: Grower, counts: Buffer[int], n_classes: int) -> float:
        """Add ``own * log(1 + others / own)`` for each class."""
        cost = before = after = 0.0
        for k in range(n_classes - 1, -1, -1):
            self.weight_after[k] = after
            after += counts[k]
        for k in range(n_classes):
            others = before + self.weight_after[k]
            if counts[k] and others:
                cost += counts[k] * log1p(others / counts[k])
            before += counts[k]
        return cost / LN_2

    @inline
    def rough_cost(self, node: Node) -> float:
        """Return the weight's term less those of the classes."""
        cost = self._x_log_x(node.weight) * self.n_labels()
        for k in range(node.n_sums):
            cost -= self._x_log_x(self.total[k])
        return cost * self.output_share()

    def estimate_gains(self, grower: Grower, n_keys: int) -> None:
        """When a sample changes sides, only its own classes' terms change."""
        node, keys, left, terms = grower.node, grower.sorter.sorted_keys, self.left, 0.0
        weight, n_labels = self.weight_of(node, left), self.n_labels()
        for k in range(node.n_sums):
            terms += self._x_log_x(left[k]) + self._x_log_x(self.total[k] - left[k])
        for cut in range(n_keys + 1):
            sides = self._x_log_x(weight) + self._x_log_x(node.weight - weight)
            grower.scan.gain[cut] = (terms - sides * n_labels) * self.output_share() + node.cost
            if cut < n_keys:
                i = keys[cut] & LOW_32
                moved = grower.samples.weight[i]
                for output in range(n_labels):
                    k = self.label[i * n_labels + output]
                    on_left, on_right = left[k], self.total[k] - left[k]
                    change = self._x_log_x(on_left + moved) - self._x_log_x(on_left)
                    terms += change + self._x_log_x(on_right - moved) - self._x_log_x(on_right)
                    left[k] = on_left + moved
                weight += moved

    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """At best, a bin's own rows cost nothing, and those around it no more than they do now."""
        n_bins, stride = bins.n_bins, bins.n_bins + 2
        weight_moved = missing_left * (node.weight - bins.weight[n_bins])
        last_left_cost = 0.0
        for b in range(n_bins):
            left_weight = bins.weight[b + 1] + weight_moved
            left_cost = self._x_log_x(left_weight) * self.n_labels()
            right_cost = self._x_log_x(node.weight - left_weight) * self.n_labels()
            for k in range(node.n_sums):
                moved = missing_left * (self.total[k] - bins.sums[k * stride + n_bins])
                left = bins.sums[k * stride + b + 1] + moved
                left_cost -= self._x_log_x(left)
                right_cost -= self._x_log_x(self.total[k] - left)
            bins.gain_after[b] = node.cost - (left_cost + right_cost) * self.output_share()
            bins.gain_inside[b] = node.cost - (last_left_cost + right_cost) * self.output_share()
            last_left_cost = left_cost
