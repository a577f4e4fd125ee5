"""What the growing kernel works on. Each field is declared once, with its type, size and meaning.

A *sample* is a row of one tree. The samples of a node lie side by side, in row order, and ``i``
counts them from the node's first. A *draw* is an index into the features that the node has drawn.

The *sums* of some samples are their weight in each class; or for numbers, their weight and the sum
of their weighted targets. Several outputs make more sums. All are integers; see `rules`.
"""

from typing import NamedTuple

from arraywood._cart.trees import LEVEL_BITS
from arraywood._jit.intrinsics import inline
from arraywood._jit.structs import EMPTY, Buffer, Float32, Int32, Struct, sized

#: A sample is one integer: its row, then 16 bits for its class and 16 for its weight.
ROW_SHIFT, CLASS_SHIFT, LOW_16 = 32, 16, 0xFFFF
#: A sort key is a rank, shifted by this, plus the sample's ``i``.
RANK_SHIFT, LOW_32 = 32, 0xFFFFFFFF
ABOVE_ALL_RANKS, ABOVE_ALL_KEYS = 2**31 - 1, 2**63 - 1
#: Tied costs lie within 1e-12 of each other, and fewer floats than this do.
MAX_CANDIDATES = 1 << 15
#: A level of a split is one integer: its node, shifted by this, its code, and a bit for its side.
NODE_SHIFT = LEVEL_BITS + 1
#: The most samples in a node that compares pairs.
MAX_PAIRED = 64
#: Above this many columns of residuals, times vectors of cuts, sorting is faster than pairs.
MAX_PAIRED_COLUMNS = 128


class Sizes(NamedTuple):
    """The most of each thing that the buffers must hold."""

    rows: int
    features: int
    #: Non-zero values of a sparse X.
    stored: int
    #: Samples in one tree.
    samples: int
    draws: int
    #: Ranks that a node keeps, over all its draws.
    kept_ranks: int
    outputs: int
    sums: int
    #: The bins of a histogram, and the sums in each.
    bins: int
    bin_sums: int
    #: Levels in one feature.
    levels: int


class Settings(Struct):
    """What stays the same throughout a batch. `Rules` and `tuning` describe their namesakes."""

    n_rows: int
    n_features: int
    n_trees: int = 0
    max_features: int
    draws_for_node: bool
    draws_for_tree: bool
    draws_by_sorting: bool
    random_cuts: bool
    restricts_cuts: bool
    is_monotonic: bool
    has_levels: bool
    first_seen: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    #: ``max_leaf_nodes - 1``, or 0 for no limit.
    max_splits: int
    #: Whether a split's gain must be compared with `min_gain`, or with those of other nodes.
    compares_gains: bool
    #: ``min_impurity_decrease``, in units of ``2**gain_exponent``.
    min_gain: float
    gain_exponent: int
    cells_per_call: int
    few_classes: int


class Node(Struct):
    """The node that is being searched."""

    tree: int = -1
    #: The total weight of the tree, in the user's units.
    tree_weight: float = 0.0
    #: Where its samples begin, and how many there are.
    start: int = 0
    size: int = 0
    seed: int = 0
    #: The weight of all samples, and of the lightest, after scaling by ``2**weight_exponent``.
    weight: int = 0
    lightest: int = 0
    weight_exponent: int = 0
    #: The least weight of a child.
    min_weight: float = 0.0
    n_sums: int = 0
    #: The cost without a split. For classes it is rough, and used for estimates only.
    cost: float = 0.0
    #: A gain that some allowed cut reaches, and how far an estimated gain may be off.
    best_gain: float = 0.0
    margin: float = 0.0
    #: Whether a drawn feature could divide the samples, be the cut allowed or not.
    can_divide: bool = False
    #: No feature that comes after this in `Draws.tie_order` can win.
    last_tie_order: int = 0
    #: Under monotonic constraints: the bounds on its children's first values, in the units of its
    #: sums, and what rounding may add to a value.
    low_bound: float = 0.0
    high_bound: float = 0.0
    slack: float = 0.0

    @inline
    def min_gain(self) -> float:
        """Return the least estimate with which a cut could still win."""
        # Rounded targets can make a gain seem larger than the whole cost. All such gains tie.
        return min(self.best_gain, self.cost) - self.margin


class Samples(Struct):
    """The samples of the current tree."""

    #: The (trees, rows) weights, in the buffer of their type. Rows of zero weight are no samples.
    whole_row_weight: Buffer[Int32] = EMPTY
    row_weight: Buffer[float] = EMPTY
    are_whole: bool
    #: Whether every weight fits its 16 bits of a sample.
    hold_weights: bool = False
    packed: Buffer[int] = sized(lambda n: n.samples)
    #: For each ``i``: its weight as given, and as an integer. Zeros fill the last vector.
    given_weight: Buffer[float] = sized(lambda n: n.samples)
    weight: Buffer[int] = sized(lambda n: n.samples)
    #: For each ``i``: 1 if the chosen split sends it left.
    goes_left: Buffer[Int32] = sized(lambda n: n.samples)
    #: The samples of the right child, while those of the left one move forward.
    moving_right: Buffer[int] = sized(lambda n: n.samples)

    @inline
    def weight_at(self, cell: int) -> float:
        """Return one of the (trees, rows) weights."""
        return float(self.whole_row_weight[cell]) if self.are_whole else self.row_weight[cell]


class Draws(Struct):
    """The features, and those that the node has drawn."""

    #: For each feature: the rank of missing values, or -1.
    missing_rank: Buffer[int]
    #: For each feature: the direction of its monotonic constraint, or 0.
    direction: Buffer[int]
    #: The features that are not constant in X.
    not_constant: Buffer[int]
    #: For each draw: its feature, and a number that is lower for the winner of a tie.
    feature: Buffer[int] = sized(lambda n: n.features)
    tie_order: Buffer[int] = sized(lambda n: n.features)
    #: The features that vary in the node, once `Splitter.list_varying` has run.
    varying: Buffer[int] = sized(lambda n: n.features)


class Sorter(Struct):
    """Integers to sort, and the result."""

    few_keys: int
    keys: Buffer[int] = sized(lambda n: n.samples)
    sorted_keys: Buffer[int] = sized(lambda n: n.samples)
    #: The radix sort's count of each byte.
    byte_counts: Buffer[Int32] = sized(lambda _: 257)


class Scan(Struct):
    """A pass over the sorted samples in a *window*, which is a range of one feature's ranks."""

    #: The sums of the samples below the window, and of those whose value is missing.
    below: Buffer[int] = sized(lambda n: n.sums)
    missing: Buffer[int] = sized(lambda n: n.sums)
    #: The estimated gain of the cut that has so many of the sorted samples on its left.
    gain: Buffer[float] = sized(lambda n: n.samples)


class Histogram(Struct):
    """One feature's samples, counted in bins of ranks.

    A rank is in bin ``(rank - base) >> shift``. Missing values are in one more bin after the last.
    """

    max_bins: int
    bins_per_root: float
    base: int = 0
    shift: int = 0
    n_bins: int = 0
    #: The highest rank that is not the missing one.
    last_rank: int = 0
    #: For each ``i``: its rank, with a missing value moved into its bin.
    binned_rank: Buffer[Int32] = sized(lambda n: n.samples)
    #: How far apart two sums of a bin lie in `sums`, and two bins. The criterion chooses.
    sum_step: int = 0
    bin_step: int = 0
    #: What lies before each of ``n_bins + 2`` bins: the sums, their weight, and their rows.
    sums: Buffer[int] = sized(lambda n: n.bin_sums * n.bins)
    weight: Buffer[int] = sized(lambda n: n.bins)
    rows: Buffer[Int32] = sized(lambda n: n.bins)
    #: For numbers: the sum of the absolute residuals in the bin before each.
    abs_residual: Buffer[float] = sized(lambda n: n.bins)
    #: The gain of the cut after each bin, and an upper bound on that of any cut inside it.
    gain_after: Buffer[float] = sized(lambda n: n.bins)
    gain_inside: Buffer[float] = sized(lambda n: n.bins)
    #: The higher of those two, as far as the cuts are allowed, for either side of missing values.
    gain_bound: Buffer[float] = sized(lambda n: n.bins)

    @inline
    def sum_before(self, b: int, k: int) -> int:
        """Return one of the sums of the samples before a bin."""
        return self.sums[k * self.sum_step + b * self.bin_step]


class Pairs(Struct):
    """A small node whose cuts are estimated by comparing all pairs of samples."""

    #: The gain that an estimate of 1 stands for, and the highest that an estimate can be.
    gain_unit: float = 0.0
    most_gain: float = 1.0
    #: A side's first value is ``mean + value_unit * residual / share``.
    mean: float = 0.0
    value_unit: float = 0.0
    #: For each ``i``: its share of the node's weight, and its weighted residual.
    share: Buffer[Float32] = sized(lambda _: MAX_PAIRED)
    residual: Buffer[Float32] = sized(lambda _: MAX_PAIRED)
    #: With several outputs: the (samples, columns) weighted residuals. Columns come in fours.
    n_columns: int = 0
    residuals: Buffer[Float32] = sized(lambda _: MAX_PAIRED * (MAX_PAIRED_COLUMNS + 8))
    #: With more than two classes: the samples class by class, where each class ends, and its share.
    by_class: Buffer[Int32] = sized(lambda _: MAX_PAIRED)
    class_end: Buffer[Int32] = sized(lambda _: MAX_PAIRED)
    class_share: Buffer[Float32] = sized(lambda _: MAX_PAIRED)
    #: For each ``i``: its rank, or -1 if its value is missing.
    missing_first: Buffer[Int32] = sized(lambda _: MAX_PAIRED)
    #: For each draw, side of missing values and ``i``: the gain of the cut at that sample's rank.
    gain: Buffer[Float32] = sized(lambda n: 2 * min(n.kept_ranks, MAX_PAIRED * n.draws))


class RandomCuts(Struct):
    """Eight features with one drawn cut each. Every vector here has a lane for each feature."""

    feature: Buffer[int] = sized(lambda _: 8)
    #: For each ``i``, a vector of its values.
    values: Buffer[float] = sized(lambda n: 8 * n.samples)
    #: The lowest and the highest value that is not missing.
    lowest: Buffer[float] = sized(lambda _: 8)
    highest: Buffer[float] = sized(lambda _: 8)
    #: NaN for a feature that cannot win.
    threshold: Buffer[float] = sized(lambda _: 8)
    #: What a missing value counts as: minus infinity sends it left, and infinity right.
    missing_as: Buffer[float] = sized(lambda _: 8)
    #: What lies on the left: the rows, and a vector for each sum.
    n_left: Buffer[int] = sized(lambda _: 8)
    sums: Buffer[int] = sized(lambda n: 8 * n.sums)
    #: The values just below and just above the chosen threshold.
    below: Buffer[float] = sized(lambda _: 8)
    above: Buffer[float] = sized(lambda _: 8)


class Candidate(Struct):
    """A split with its exact cost."""

    cost: float
    draw: int
    #: The highest rank on the left, or the number of groups there; see `candidates`.
    cut: int
    #: The threshold of a random cut.
    threshold: float
    #: For a guarded feature, the share of the gain that is put down to chance.
    chance: float


class Candidates(Struct):
    """The splits of the node that could still win."""

    count: int = 0
    lowest_cost: float = 0.0
    items: Buffer[Candidate] = sized(lambda _: MAX_CANDIDATES)


class LevelWorkspace(Struct):
    """Which features are categorical; and for one of them, the node's samples by level.

    A *group* is one level, or the pool of rare levels; see `levels`.
    """

    is_categorical: Buffer[bool]
    is_guarded: Buffer[bool]
    #: The (trees, rows) whose guarded levels are hidden, or nothing. Such a cell gets its feature's
    #: `hidden_rank`, which is one above all others.
    hidden_rows: Buffer[bool] = EMPTY
    hidden_rank: Buffer[int]
    #: For each level: its rows, which are zero between uses; its last ``i``; and its group.
    level_rows: Buffer[Int32] = sized(lambda n: n.levels, zeros=True)
    level_sample: Buffer[Int32] = sized(lambda n: n.levels)
    level_group: Buffer[Int32] = sized(lambda n: n.levels)
    #: For each group: its level, its rows, its sums, its weight and its side.
    group_level: Buffer[int] = sized(lambda n: n.levels)
    group_rows: Buffer[int] = sized(lambda n: n.levels)
    group_sums: Buffer[int] = sized(lambda n: n.levels * n.sums)
    group_weight: Buffer[float] = sized(lambda n: n.levels)
    group_goes_left: Buffer[bool] = sized(lambda n: n.levels)
    #: With every row counting once: each group's sums and sum of squares, and the node's sums.
    unweighted_sums: Buffer[float] = sized(lambda n: n.levels * n.sums)
    unweighted_squares: Buffer[float] = sized(lambda n: n.levels)
    unweighted_totals: Buffer[float] = sized(lambda n: n.sums)
    #: For each class or output, how much its mean varies between the groups.
    variance: Buffer[float] = sized(lambda n: n.sums)
    #: The groups in the order in which they are cut, and the sums of those before a cut.
    order: Buffer[Int32] = sized(lambda n: n.levels)
    sums_before: Buffer[int] = sized(lambda n: n.sums)
    #: Under Poisson: how many of the first groups have only zeros, and their rows and weight.
    n_zero_groups: int = 0
    zero_rows: int = 0
    zero_weight: int = 0


class GrownNode(Struct):
    """A node of the output. `FoundSplits` describes the fields of its split."""

    seed: int
    #: Where its values begin in `Output.value`.
    first_value: int
    drawn: float
    #: The values on both sides of the cut. `BestSplitter` leaves a row of each instead.
    low: float
    high: float
    start: Int32
    size: Int32
    depth: Int32
    #: The left child, which the right one follows; 0 for a leaf.
    left: Int32
    feature: Int32
    n_values: Int32
    chance: Float32
    saw_missing: bool
    missing_left: bool


class Output(Struct):
    """All nodes in the order of their making, the roots first. Python enlarges these buffers."""

    n_nodes: int = 0
    nodes: Buffer[GrownNode]
    #: Under monotonic constraints, each node's lower and upper bound; otherwise empty.
    value_bounds: Buffer[float]
    #: Each node's weight in the classes that it has, and perhaps its first-seen classes; or its
    #: weight, deviation and predictions.
    n_values: int = 0
    value: Buffer[float]
    #: Which of those each value is, counting the absent classes too.
    value_index: Buffer[Int32]
    #: The levels of the splits, as `LevelSets.unpack` takes them.
    n_level_keys: int = 0
    level_keys: Buffer[int]
    #: The most values and keys that one node adds.
    values_per_node: int
    keys_per_node: int

    @inline
    def add_value(self, index: int, value: float) -> None:
        """Append one of the current node's values."""
        self.value_index[self.n_values], self.value[self.n_values] = index, value
        self.n_values += 1


class Queue(Struct):
    """The nodes that wait to be searched, each with the least gain on the path down to it."""

    count: int = 0
    node: Buffer[Int32] = sized(lambda n: n.samples)
    path_gain: Buffer[float] = sized(lambda n: n.samples)
    #: Under ``max_leaf_nodes``: the splits reached so far, and the path gain that can still be.
    n_splits: int = 0
    min_path_gain: float = 0.0
