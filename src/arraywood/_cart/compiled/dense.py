"""Dense columns in the kernels: ranking them, and reading a node's ranks."""

from math import inf

import numpy as np

from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.grower import Grower, Splitter
from arraywood._cart.compiled.state import ROW_SHIFT, Node
from arraywood._cart.ranks import DenseRanks, RankedColumns, rank_by_sorting
from arraywood._jit.intrinsics import (
    inline,
    load,
    max_lane,
    maximum,
    min_lane,
    minimum,
    rint,
    select,
    store,
)
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Int32, Struct, UInt8, UInt16, UInt32, sized
from arraywood._utils.arrays import Array, bounds_of
from arraywood._utils.threads import in_threads

#: The three passes over X.
_FIND_RANGES, _MARK_VALUES, _LOOK_UP_RANKS = range(3)


class Ranks(Struct):
    """A table of ranks. Only the buffer of the narrowest type that holds them is not empty."""

    small: Buffer[UInt8]
    medium: Buffer[UInt16]
    large: Buffer[UInt32]
    #: How far apart two features lie in the table, and two rows.
    feature_step: int
    row_step: int

    @classmethod
    def of(cls, table: np.ndarray) -> "Ranks":
        """Wrap (features, rows) ranks that are contiguous in either order."""
        small, medium, large = (
            table.ravel("K") if table.dtype == dtype else np.empty(0, dtype)
            for dtype in (np.uint8, np.uint16, np.uint32)
        )
        steps = (table.shape[1], 1) if table.flags.c_contiguous else (1, table.shape[0])
        return cls(
            small=small, medium=medium, large=large, feature_step=steps[0], row_step=steps[1]
        )

    @inline
    def gather(self, feature: int, samples: Buffer[int], size: int, rank: Buffer[int]) -> None:
        """Write the ranks of some samples in a feature."""
        first = feature * self.feature_step
        if len(self.small):
            _gather(self.small[first:], self.row_step, samples, size, rank)
        elif len(self.medium):
            _gather(self.medium[first:], self.row_step, samples, size, rank)
        else:
            _gather(self.large[first:], self.row_step, samples, size, rank)


@inline
def _gather(
    column: Buffer[int], row_step: int, samples: Buffer[int], size: int, rank: Buffer[int]
) -> None:
    for i in range(size):
        rank[i] = column[(samples[i] >> ROW_SHIFT) * row_step]


class DenseReader(Struct):
    """Reads a node's ranks, and remembers which features it finds constant."""

    #: A small node finds a row's ranks side by side. From `large_node` samples on, it reads a
    #: table that may be in the other order.
    by_row: Ranks
    for_large_nodes: Ranks
    large_node: int
    #: For each feature, a range of samples in which it is known to be constant.
    constant_from: Buffer[int] = sized(lambda n: n.features)
    constant_to: Buffer[int] = sized(lambda n: n.features)

    @classmethod
    def of(cls, columns: DenseRanks) -> "DenseReader":
        """Return a reader of these columns."""
        by_row = Ranks.of(columns.by_row.T)
        is_small = columns.ranks.nbytes <= tuning.BOTH_ORDERS_BYTES
        return cls(
            by_row=by_row,
            for_large_nodes=Ranks.of(columns.by_column) if is_small else by_row,
            large_node=columns.n_rows // tuning.COLUMN_SHARE,
        )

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
        table = self.for_large_nodes if node.size >= self.large_node else self.by_row
        table.gather(feature, grower.samples.packed[node.start :], node.size, rank)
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
        row = grower.samples.packed[node.start + i] >> ROW_SHIFT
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


class _Table(Struct):
    """Some rows of X, and a table with a cell for every whole number in each feature's range."""

    stage: int
    x: Buffer[float]
    ranks: Buffer[Int32]
    #: For each feature: its range, and where its cells begin.
    lowest: Buffer[float]
    highest: Buffer[float]
    start: Buffer[int]
    #: First whether the number occurs, then its rank.
    cells: Buffer[Int32]


def rank_dense(X: Array, n_threads: int) -> DenseRanks:
    """Rank the columns of a (rows, features) float matrix.

    Whole numbers in a narrow range are ranked through a table of that range. NumPy sorts the rest.
    """
    n_rows, n_features = X.shape
    step = max(1, 8 * tuning.RANKED_CELLS // n_features)
    lowest, highest = np.full((2, n_features), [[np.inf], [-np.inf]])
    start = np.zeros(n_features, np.int64)
    cells = np.zeros(1, np.int32)

    def over_rows(stage: int, ranks: Array | None = None) -> None:
        for first in range(0, n_rows, step):
            x = np.require(X[first : first + step], np.float64, ["C", "A"])
            out = np.empty(0 if ranks is None else x.shape, np.int32)
            VISIT_CELLS(
                _Table(
                    stage=stage,
                    x=x,
                    ranks=out,
                    lowest=lowest,
                    highest=highest,
                    start=start,
                    cells=cells,
                )
            )
            if ranks is not None:
                ranks[first : first + step] = out

    over_rows(_FIND_RANGES)
    with np.errstate(over="ignore"):
        is_counted = highest - lowest < max(n_rows // 2, 256)
    lowest[~is_counted] = highest[~is_counted] = 0
    bounds = bounds_of((highest - lowest).astype(np.int64) + 1)
    start = bounds[:-1]
    cells = np.zeros(bounds[-1], np.int32)
    if is_counted.any():
        over_rows(_MARK_VALUES)
    present = cells.nonzero()[0]
    feature = bounds.searchsorted(present, "right") - 1
    present, feature = present[is_counted.take(feature)], feature[is_counted.take(feature)]
    sizes = np.bincount(feature, minlength=n_features)
    cells[present] = np.arange(len(present)) - bounds_of(sizes).take(feature)

    most = max(sizes.max(), 0 if is_counted.all() else n_rows)
    ranks = np.empty((n_rows, n_features), np.min_scalar_type(most - 1))
    if is_counted.any():
        over_rows(_LOOK_UP_RANKS, ranks)
    missing_rank = np.full(n_features, -1)

    def sort(some: Array) -> None:
        ranks.T[some], values, sizes[some] = rank_by_sorting(X.T[some])
        missing_rank[some] = RankedColumns.of(n_rows, values, sizes[some]).missing_rank

    features, width = (~is_counted).nonzero()[0], max(1, tuning.RANKED_CELLS // n_rows)
    parts = [features[first : first + width] for first in range(0, len(features), width)]
    list(map(sort, parts) if min(n_threads, len(parts)) < 2 else in_threads(sort, parts, n_threads))
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    return DenseRanks(n_rows, sizes, missing_rank, None, ranks.T, X)


def _visit_cells(table: _Table) -> None:
    """Make one of the three passes over the rows."""
    n_features = len(table.lowest)
    for first in range(0, len(table.x), n_features):
        row = table.x[first:]
        if table.stage == _FIND_RANGES:
            for feature in range(n_features):
                value = row[feature]
                # Anything but a small whole number makes the range endless.
                is_whole = (value == rint(value)) & (abs(value) < 2**31)
                table.lowest[feature] = min(table.lowest[feature], value if is_whole else 0.0)
                table.highest[feature] = max(table.highest[feature], value if is_whole else inf)
            continue
        for feature in range(n_features):
            low = table.lowest[feature]
            value = row[feature] if table.highest[feature] > low else low
            cell = table.start[feature] + int(value - low)
            if table.stage == _MARK_VALUES:
                table.cells[cell] = 1
            else:
                table.ranks[first + feature] = table.cells[cell]


VISIT_CELLS = Kernel(_visit_cells)
