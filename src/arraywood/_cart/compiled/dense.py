"""Reading a node's ranks, and the values that they stand for, in dense columns."""

import numpy as np

from arraywood._cart.compiled.grower import Grower, Splitter
from arraywood._cart.compiled.state import ROW_SHIFT, Node
from arraywood._cart.ranks import DenseRanks
from arraywood._jit.intrinsics import (
    inline,
    load,
    max_lane,
    maximum,
    min_lane,
    minimum,
    select,
    store,
)
from arraywood._jit.structs import (
    Buffer,
    Float32,
    Int32,
    Struct,
    UInt8,
    UInt16,
    UInt32,
    sized,
)
from arraywood._utils.arrays import Array, flat_memory


class Ranks(Struct):
    """The (rows, features) ranks. Only the buffer of their own type is not empty."""

    small: Buffer[UInt8]
    medium: Buffer[UInt16]
    large: Buffer[UInt32]

    @classmethod
    def of(cls, table: np.ndarray) -> "Ranks":
        """Wrap a contiguous table."""
        small, medium, large = (
            table if table.dtype == dtype else np.empty(0, dtype)
            for dtype in (np.uint8, np.uint16, np.uint32)
        )
        return cls(small=small, medium=medium, large=large)

    @inline
    def gather(self, grower: Grower, feature: int, rank: Buffer[int]) -> None:
        """Write the ranks of the node's samples in a feature."""
        if len(self.small):
            _gather(grower, self.small[feature:], rank)
        elif len(self.medium):
            _gather(grower, self.medium[feature:], rank)
        else:
            _gather(grower, self.large[feature:], rank)


@inline
def _gather(grower: Grower, column: Buffer[int], rank: Buffer[int]) -> None:
    samples, n_features = grower.samples.packed[grower.node.start :], grower.settings.n_features
    for i in range(grower.node.size):
        rank[i] = column[(samples[i] >> ROW_SHIFT) * n_features]


class Values(Struct):
    """The memory of X. Only the buffer of its own type is not empty."""

    wide: Buffer[float]
    narrow: Buffer[Float32]
    #: How far apart two rows lie, and two features.
    row_step: int
    feature_step: int

    @classmethod
    def of(cls, X: Array) -> "Values":
        """Wrap a (rows, features) float matrix."""
        flat, (row_step, feature_step) = flat_memory(X)
        return cls(
            wide=flat if flat.dtype == np.float64 else np.empty(0),
            narrow=flat if flat.dtype == np.float32 else np.empty(0, np.float32),
            row_step=row_step,
            feature_step=feature_step,
        )

    @inline
    def at(self, row: int, feature: int) -> float:
        """Return a value."""
        cell = row * self.row_step + feature * self.feature_step
        return self.wide[cell] if len(self.wide) else self.narrow[cell]


class DenseReader(Struct):
    """Reads a node's ranks, and remembers which features it finds constant."""

    ranks: Ranks
    values: Values
    #: For each feature, a range of samples in which it is known to be constant.
    constant_from: Buffer[int] = sized(lambda n: n.features)
    constant_to: Buffer[int] = sized(lambda n: n.features)

    @classmethod
    def of(cls, columns: DenseRanks, X: Array) -> "DenseReader":
        """Return a reader of these columns, whose (rows, features) values are X."""
        return cls(ranks=Ranks.of(columns.by_row), values=Values.of(X))

    @inline
    def is_known_constant(self, node: Node, feature: int) -> bool:
        """Whether the node, or one above it, has found that a feature is constant."""
        is_from = self.constant_from[feature] <= node.start
        return is_from & (node.start + node.size <= self.constant_to[feature])

    @inline
    def note_constant(self, node: Node, feature: int) -> None:
        """Remember, for the nodes below, that a feature is constant in this one."""
        self.constant_from[feature], self.constant_to[feature] = node.start, node.start + node.size

    def read(self, grower: Grower, feature: int, rank: Buffer[int]) -> tuple[int, int]:
        """Write the samples' ranks in a feature, and return the lowest and the highest.

        Copies of the first rank fill the last vector.
        """
        node = grower.node
        self.ranks.gather(grower, feature, rank)
        if len(grower.levels.hidden_rows) and grower.levels.is_guarded[feature]:
            _hide_levels(grower, feature, rank)
        store(rank, node.size, rank[0])
        low = high = load(rank, 0)
        for first in range(16, node.size, 16):
            ranks = load(rank, first)
            low, high = minimum(ranks, low), maximum(ranks, high)
        lowest, highest = min_lane(low), max_lane(high)
        if lowest == highest:
            self.note_constant(node, feature)
        return lowest, highest


def _hide_levels(grower: Grower, feature: int, rank: Buffer[int]) -> None:
    """Give the samples whose level this tree hides a rank of their own."""
    node, levels = grower.node, grower.levels
    hidden_rows = levels.hidden_rows[node.tree * grower.settings.n_rows :]
    for i in range(node.size):
        row = grower.row_of(i)
        is_hidden = hidden_rows[row] & (rank[i] != grower.draws.missing_rank[feature])
        rank[i] = select(is_hidden, levels.hidden_rank[feature], rank[i])


class DenseSplitter(Splitter):
    """What the two splitters of dense columns share."""

    reader: DenseReader
    #: The samples' ranks in one feature; or, while they fit, in each drawn feature in turn.
    rank: Buffer[Int32] = sized(lambda n: max(n.samples, n.kept_ranks))

    def begin_tree(self, grower: Grower, n_samples: int) -> None:
        """Know only those features as constant that are so in all of X."""
        reader, not_constant = self.reader, grower.draws.not_constant
        for feature in range(grower.settings.n_features):
            reader.constant_from[feature], reader.constant_to[feature] = 0, n_samples
        for index in range(len(not_constant)):
            reader.constant_to[not_constant[index]] = 0

    def list_varying(self, grower: Grower) -> int:
        """Read every feature that is not known to be constant."""
        draws, n_listed = grower.draws, 0
        for index in range(len(draws.not_constant)):
            feature = draws.varying[n_listed] = draws.not_constant[index]
            if not self.reader.is_known_constant(grower.node, feature):
                lowest, highest = self.reader.read(grower, feature, self.rank)
                n_listed += lowest < highest
        return n_listed
