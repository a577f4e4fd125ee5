"""The grower, and what it asks of its two exchangeable parts: a criterion and a splitter."""

from typing import Any, ClassVar, Self

from arraywood._cart.compiled.arithmetic import random_bits
from arraywood._cart.compiled.state import (
    ROW_SHIFT,
    Candidate,
    Candidates,
    Draws,
    GrownNode,
    Histogram,
    LevelWorkspace,
    Node,
    Output,
    Pairs,
    Queue,
    RandomCuts,
    Samples,
    Scan,
    Settings,
    Sorter,
)
from arraywood._cart.criteria import Target
from arraywood._jit.intrinsics import Vector, float32s, inline, is_raised
from arraywood._jit.structs import EMPTY, Buffer, Struct, sized
from arraywood._utils.arrays import Array

#: In place of a number of draws: all features, which are too many to draw or to list.
EVERY_FEATURE = -1


class Criterion(Struct):
    """What the search asks about the target. See `classes`, `numbers` and `medians`."""

    #: Whether costs are differences, which are only as exact as the node's own cost.
    costs_cancel: ClassVar[bool] = False
    #: Whether an estimated gain is only an upper bound, which the cut may not reach.
    overestimates: ClassVar[bool] = False
    #: Whether the criterion has the methods for `pairs`, and those for `histogram`.
    compares_pairs: ClassVar[bool] = False
    bounds_bins: ClassVar[bool] = False

    #: Over all outputs; 0 for numbers.
    n_classes: int
    n_outputs: int
    #: The node's sums, and those on the left of the cut that is being scored.
    total: Buffer[int] = sized(lambda n: n.sums)
    left: Buffer[int] = sized(lambda n: n.sums)

    @classmethod
    def of(cls, target: Any, weights: Array) -> Self:
        """Return the criterion for a target, and (trees, rows) weights."""
        raise NotImplementedError

    @classmethod
    def most_sums(cls, target: Target, n_samples: int) -> int:
        """Return how many sums a node can have."""
        return max(2, target.width)

    def class_of(self, row: int) -> int:
        """Return the class index that a row's sample carries; 0 if there is not exactly one."""
        return 0

    def sum_node(self, grower: "Grower") -> bool:
        """Add up the node, and append its values to the output. Return whether it is impure."""
        raise NotImplementedError

    def add_sample(self, grower: "Grower", sums: Buffer[int], i: int) -> None:
        """Add a sample to some sums."""
        raise NotImplementedError

    @inline
    def move_left(self, grower: "Grower", i: int) -> None:
        """Add a sample to `left`."""
        self.add_sample(grower, self.left, i)

    def note_left(self, grower: "Grower") -> None:
        """Note that `left` has been changed by other means than `move_left`."""

    @inline
    def weight_of(self, node: Node, sums: Buffer[int]) -> int:
        """Return the total weight in some sums."""
        return sums[0]

    def node_cost(self, grower: "Grower") -> float:
        """Return the exact cost of leaving the node as it is."""
        return grower.node.cost

    def split_cost(self, grower: "Grower") -> float:
        """Return the exact cost of the cut that has `left` on its left."""
        raise NotImplementedError

    def in_shared_units(self, grower: "Grower", gain: float) -> float:
        """Convert a gain for each unit of weight so that it compares with those of other nodes."""
        return gain

    def sum_left(self, grower: "Grower", rank: Buffer[int], cut: int, moved_rank: int) -> int:
        """Put the samples with ranks up to `cut`, or `moved_rank`, in `left`; return how many."""
        chosen, n_left = grower.sorter.keys, 0
        for i in range(grower.node.size):
            chosen[n_left] = i
            n_left += (rank[i] <= cut) | (rank[i] == moved_rank)
        self.sum_listed(grower, chosen, n_left)
        return n_left

    @inline
    def sum_listed(self, grower: "Grower", listed: Buffer[int], n_listed: int) -> None:
        """Put the listed samples in `left`."""
        for k in range(grower.node.n_sums):
            self.left[k] = 0
        for index in range(n_listed):
            self.add_sample(grower, self.left, listed[index])

    def sum_random_cuts(self, grower: "Grower", cuts: RandomCuts) -> None:
        """Fill `cuts.sums` and `cuts.n_left`."""
        raise NotImplementedError

    def estimate_gains(self, grower: "Grower", n_keys: int) -> None:
        """Fill `Scan.gain`, given the sums before all sorted keys in `left`, which is used up."""
        raise NotImplementedError

    # For `monotonic`.

    def first_value(self, grower: "Grower") -> float:
        """Return the first value of the node that has just been added up, in the user's units."""
        raise NotImplementedError

    def scale_bounds(self, node: Node) -> None:
        """Bring the node's bounds into the units of `first_values`, and set its slack."""

    def first_values(self, grower: "Grower") -> tuple[float, float]:
        """Return the first values on both sides of the cut that has `left` on its left."""
        # Never called, but compiled for several outputs, which take no constraint.
        return 0.0, 0.0

    # For `categorical`.

    def order_holds_the_best(self) -> bool:
        """Whether no single level can beat the cuts of the levels in order of their mean."""
        return False

    def refuses_zeros(self) -> bool:
        """Whether no side may have a sum of zero, and the node has targets that are zero."""
        return False

    def add_unweighted(self, grower: "Grower", sums: Buffer[float], i: int) -> float:
        """Add a sample as if its weight were 1, and return the sum of squares of what it adds."""
        raise NotImplementedError

    # For `pairs`.

    @inline
    def n_paired_columns(self, node: Node) -> int:
        """Return the number of `Pairs.residuals` that a sample of the node has."""
        return 0

    def prepare_pairs(self, grower: "Grower", pairs: Pairs) -> None:
        """Set up `pairs` for `pair_gains`, given `pairs.share`."""

    def pair_gains(
        self, node: Node, pairs: Pairs, rank: Buffer[int], cuts: Vector[int]
    ) -> tuple[Vector[float], Vector[float], Vector[float]]:
        """For 16 cuts, return the left side's share, its first value's residual, and the gain."""
        # Never called, but compiled for a criterion that compares no pairs.
        return float32s(0.0), float32s(0.0), float32s(0.0)

    # For `histogram`.

    def fill_histogram(self, grower: "Grower", bins: Histogram, rank: Buffer[int]) -> None:
        """Fill in the sums and the weight before each bin, and before the missing values."""

    def bound_bins(self, node: Node, bins: Histogram, missing_left: int) -> None:
        """Fill in `bins.gain_after` and `bins.gain_inside`."""


class Splitter(Struct):
    """How features are read and cut. See `search`, `random_cuts` and `sparse`."""

    #: Whether `search` can be given `EVERY_FEATURE`, and then lists those that vary by itself. If
    #: not, `list_varying` lists them in order.
    lists_features: ClassVar[bool] = False

    def begin_tree(self, grower: "Grower", n_samples: int) -> None:
        """Forget the last tree, now that the next one's samples are in place."""

    def note_partition(self, grower: "Grower") -> None:
        """Note that the node's samples have been reordered."""

    def list_varying(self, grower: "Grower") -> int:
        """Fill `Draws.varying`, and return the number of those features."""
        raise NotImplementedError

    def search(self, grower: "Grower", n_draws: int) -> None:
        """Add the splits that could win, in the drawn features, to the candidates."""
        raise NotImplementedError

    def mark_sides(self, grower: "Grower", grown: GrownNode, number: int, best: Candidate) -> None:
        """Fill `Samples.goes_left`, and what the split needs besides its feature."""
        raise NotImplementedError


class Grower(Struct):
    """All of the above. The kernel is compiled for each criterion and splitter."""

    #: The seeds of the batch's trees.
    seeds: Buffer[int] = EMPTY
    #: One flag, which another thread raises to abandon the fit.
    stop: Buffer[bool] = EMPTY
    settings: Settings
    node: Node
    samples: Samples
    draws: Draws
    criterion: Criterion
    splitter: Splitter
    sorter: Sorter
    scan: Scan
    candidates: Candidates
    levels: LevelWorkspace
    queue: Queue
    output: Output

    @inline
    def root_seed(self) -> int:
        """Return the seed of the current tree's root, as `draws.root_seeds` does."""
        return random_bits(self.seeds[self.node.tree], 1)

    @inline
    def row_of(self, i: int) -> int:
        """Return the row of one of the node's samples."""
        return self.samples.packed[self.node.start + i] >> ROW_SHIFT

    @inline
    def may_search(self, draw: int) -> bool:
        """Whether a drawn feature could still win a tie, in a fit that has not been stopped."""
        return self.draws.tie_order[draw] <= self.node.last_tie_order and not is_raised(self.stop)
