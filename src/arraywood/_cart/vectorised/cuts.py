"""Groups of entries, the cuts between them, and what it takes to score those."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from arraywood._cart.vectorised.segments import Entries, Segments
from arraywood._cart.vectorised.state import Frontier
from arraywood._utils.arrays import Array, bounds_of, ranges, totals_before


@dataclass(slots=True)
class Groups:
    """The runs of entries that no cut divides, segment by segment and in order of value."""

    segments: Segments
    entries: Entries
    #: Where each group's entries begin, as (groups + 1,).
    entry_bounds: Array
    #: Where each segment's groups begin, as (segments + 1,).
    bounds: Array
    #: Flags the (segments,) that list every sample, so that their first cut has nothing on its
    #: left.
    is_whole_node: Array
    #: Flags the (segments,) in descending order, whose cuts have their sides swapped.
    is_mirrored: Array | None = None

    @classmethod
    def of(
        cls,
        segments: Segments,
        entries: Entries,
        entry_bounds: Array,
        bounds: Array,
        block: Frontier,
    ) -> "Groups":
        """Return groups in ascending order."""
        sizes = segments.bounds[1:] - segments.bounds[:-1]
        return cls(segments, entries, entry_bounds, bounds, sizes == block.size.take(segments.node))

    def __len__(self) -> int:
        return len(self.entry_bounds) - 1


@dataclass(slots=True)
class Cuts:
    """Cuts that each send a range of groups right, and the rest of their node left.

    With the groups a, b, c and the missing values m, there are three families:

    ========================  ===================================
    In order                  abcm, bcm, cm or m go right
    Missing values left       abc, bc or c go right
    One level alone           a, b, c or m goes right
    ========================  ===================================
    """

    #: Some (n,) segments, their nodes, and how many of the cuts each has.
    segment: Array
    node: Array
    sizes: Array
    #: The (cuts,) first group on the right; None for all groups.
    group: Array | None
    #: The (n,) group after the last on the right; None for one level alone.
    stop: Array | None
    #: For one level alone: the (2, n) start and end of a range of groups that goes right with it.
    also_right: Array | None = None
    #: Where each segment's cuts begin, and their number.
    starts: Array = field(init=False)

    def __post_init__(self) -> None:
        self.starts = bounds_of(self.sizes)

    @classmethod
    def in_order(cls, groups: Groups) -> "Cuts":
        """Return the cut before each group."""
        node, stop = groups.segments.node, groups.bounds[1:]
        return cls(np.arange(len(node)), node, stop - groups.bounds[:-1], None, stop)

    @classmethod
    def with_missing_left(cls, groups: Groups, segment: Array, skipped: Array) -> "Cuts":
        """Return the cuts of (n,) segments that end in missing values, after (n,) skipped."""
        first = groups.bounds.take(segment) + skipped
        stop = groups.bounds.take(segment + 1) - 1
        segment, first, stop = (each[first < stop] for each in (segment, first, stop))
        node = groups.segments.node.take(segment)
        return cls(segment, node, stop - first, ranges(first, stop - first), stop)

    @classmethod
    def each_alone(cls, groups: Groups, n_joining: Array | None = None) -> "Cuts":
        """Return a cut of each group from the others; (segments,) first groups may join it."""
        node, first, stop = groups.segments.node, groups.bounds[:-1], groups.bounds[1:]
        also_right = None if n_joining is None else np.stack([first, first + n_joining])
        first = first if also_right is None else also_right[1]
        return cls(
            np.arange(len(node)), node, stop - first, ranges(first, stop - first), None, also_right
        )

    def locate(self, cut: Array) -> tuple[Array, Array]:
        """Return the (n,) places among `segment`, and the groups, of (n,) cuts."""
        group = cut if self.group is None else self.group.take(cut)
        return self.starts[1:].searchsorted(cut, "right"), group

    def select(self, cut: Array) -> "Cuts":
        """Return some cuts, given in ascending order; each then has a segment to itself."""
        place, group = self.locate(cut)
        return Cuts(
            self.segment.take(place),
            self.node.take(place),
            np.ones(len(place), dtype=np.intp),
            group,
            None if self.stop is None else self.stop.take(place),
            None if self.also_right is None else self.also_right.take(place, axis=1),
        )

    def of_nodes(self, per_node: Array) -> Array:
        """Turn a (..., nodes) array into (..., cuts)."""
        return per_node.take(self.node, axis=-1).repeat(self.sizes, axis=-1)

    def of_segments(self, per_segment: Array) -> Array:
        """Turn a (segments,) array into (cuts,)."""
        return per_segment.take(self.segment).repeat(self.sizes)

    def at_ends(self, before_group: Array) -> tuple[Array, Array]:
        """Read a (..., groups + 1) array at both ends of each cut's range."""
        if self.group is None:
            start = before_group[..., :-1]
        else:
            start = before_group.take(self.group, axis=-1)
        if self.stop is None:
            return start, before_group[..., 1:].take(self.group, axis=-1)  # type: ignore[arg-type]
        return start, before_group.take(self.stop, axis=-1).repeat(self.sizes, axis=-1)

    def right_sums(self, before_group: Array) -> Array:
        """Return the (..., cuts) sums on the right, from (..., groups + 1) running sums."""
        start, end = self.at_ends(before_group)
        end -= start
        if self.also_right is not None:
            first, stop = (before_group.take(each, axis=-1) for each in self.also_right)
            end += (stop - first).repeat(self.sizes, axis=-1)
        return end

    def sides(self, before_group: Array, node_totals: Array) -> tuple[Array, Array]:
        """Return the (..., cuts) sums on the left and on the right."""
        left, right = self.of_nodes(node_totals), self.right_sums(before_group)
        left -= right
        return left, right


class Scores(ABC):
    """The costs of cuts between some groups: both sides' sum, in the units of the block's sums."""

    def __init__(self, groups: Groups, block: Frontier) -> None:
        self.groups, self.block = groups, block

    @abstractmethod
    def costs(self, cuts: Cuts) -> Array:
        """Return the (cuts,) costs. One with an empty side may be NaN."""

    def estimates(self, cuts: Cuts) -> tuple[Array, Array | None]:
        """Return (cuts,) costs that may be rough, and their largest errors; None if exact.

        `costs` is then asked only about the cuts that could still win.
        """
        return self.costs(cuts), None

    def first_values(self, cuts: Cuts) -> Array:
        """Return the (2, cuts) first class's share, or shifted prediction, of both sides."""
        raise NotImplementedError

    def before_groups(self, addend: Array) -> Array:
        """Return the (groups + 1,) running sums of (entries,) integers."""
        return totals_before(addend).take(self.groups.entry_bounds, mode="wrap")

    def side_weights(self, cuts: Cuts) -> tuple[Array, Array]:
        """Return the (cuts,) weights on the left and on the right."""
        return cuts.sides(self.before_groups(self.groups.entries.weight), self.block.sums.weight)
