"""The criteria for classes in several outputs. A cost is the mean of the outputs' costs."""

from arraywood._cart.compiled.classes import ClassCriterion, Entropy, Gini
from arraywood._cart.compiled.grower import Criterion, Grower
from arraywood._cart.compiled.pairs import gains_of_columns
from arraywood._cart.compiled.state import ROW_SHIFT, Node, Pairs
from arraywood._jit.intrinsics import Vector, inline
from arraywood._jit.structs import Buffer, sized


class SeveralLabels(ClassCriterion):
    """Classes in several outputs. An output that is pure in a node has no sums there."""

    #: The outputs that the node has numbered, and where the numbers of each begin.
    n_numbered: int = 0
    numbered: Buffer[int] = sized(lambda n: n.outputs)
    first_sum: Buffer[int] = sized(lambda n: n.outputs + 1)

    @inline
    def n_labels(self) -> int:
        """Return the number of outputs whose classes the node has numbered."""
        return self.n_numbered

    @inline
    def output_share(self) -> float:
        """All outputs count alike."""
        return 1 / self.n_outputs

    @inline
    def n_first_classes(self, node: Node) -> int:
        """Return how many of the node's sums belong to its first output."""
        return self.first_sum[1]

    @inline
    def class_of(self, row: int) -> int:
        """A sample carries no class."""
        return 0

    def sum_node(self, grower: Grower) -> bool:
        """Add up all outputs, and number the classes of those that are not pure."""
        node, samples = grower.node, grower.samples.packed[grower.node.start :]
        for k in range(self.n_classes):
            self.total[k] = 0
        for i in range(node.size):
            y = self.y[(samples[i] >> ROW_SHIFT) * self.n_outputs :]
            label, weight = self.label[i * self.n_outputs :], grower.samples.weight[i]
            for output in range(self.n_outputs):
                label[output] = own = y[output]
                self.total[own] += weight
        n_numbered = n_sums = self.first_sum[0] = 0
        for output in range(self.n_outputs):
            n_present = self.keep_present(grower, output, n_sums)
            # The statistics of levels round as in NumPy only if they have every output.
            is_numbered = (n_present > 1) | grower.settings.has_levels
            n_sums += is_numbered * n_present
            self.numbered[n_numbered], self.first_sum[n_numbered + 1] = output, n_sums
            n_numbered += is_numbered
        node.n_sums, self.n_numbered = n_sums, n_numbered
        if n_sums == n_numbered:
            return False
        for i in range(node.size if n_sums < self.n_classes else 0):
            label = self.label[i * self.n_outputs :]
            for index in range(n_numbered):
                self.label[i * n_numbered + index] = self.renumbered[label[self.numbered[index]]]
        self.set_cost(node)
        return True

    def side_cost(self, grower: Grower, counts: Buffer[int]) -> float:
        """Return the mean of the outputs' exact costs."""
        cost = 0.0
        for index in range(self.n_numbered):
            first, end = self.first_sum[index], self.first_sum[index + 1]
            cost += self.output_cost(grower, counts[first:], end - first)
        return cost / self.n_outputs

    sum_left = Criterion.sum_left


class SeveralGinis(SeveralLabels, Gini):
    """Gini impurity in several outputs."""

    #: For each column of `Pairs.residuals`: its class's share of the node.
    class_share: Buffer[float] = sized(lambda n: n.sums)

    @inline
    def n_paired_columns(self, node: Node) -> int:
        """Each class has a column; but where all outputs have two, the first stands for both."""
        return self.n_numbered if self._are_binary(node) else node.n_sums

    @inline
    def _are_binary(self, node: Node) -> bool:
        are_binary = True
        for index in range(self.n_numbered + 1):
            are_binary &= self.first_sum[index] == 2 * index
        return are_binary

    def prepare_pairs(self, grower: Grower, pairs: Pairs) -> None:
        """Write each sample's residuals: 1 in its own classes, less each class's share."""
        node, n_labels = grower.node, self.n_numbered
        halves = int(self._are_binary(node))
        for column in range(pairs.n_columns):
            is_used = column << halves < node.n_sums
            weight = self.total[column << halves] if is_used else 0
            self.class_share[column] = weight / node.weight
        for i in range(node.size):
            own, share = pairs.residuals[i * pairs.n_columns :], pairs.share[i]
            for column in range(pairs.n_columns):
                own[column] = -share * self.class_share[column]
            for index in range(n_labels):
                k = self.label[i * n_labels + index]
                own[k >> halves] += share * (1 - (k & halves))
        pairs.gain_unit = (1 + halves) * self.output_share() * node.weight
        pairs.most_gain = n_labels

    @inline
    def pair_gains(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float], Vector[float]]:
        """Add up the squared residual sums of all classes."""
        return gains_of_columns(node, pairs, rank, cuts)


class SeveralEntropies(SeveralLabels, Entropy):
    """Entropy in several outputs."""
