"""What the search asks of a target. `classes` and `numbers` each have a function of every name."""

from typing import Any

from arraywood._arrays import Array
from arraywood._cart.compiled import classes, numbers
from arraywood._cart.compiled.jit import by_type
from arraywood._cart.compiled.state import ClassTarget, Grower, NumberTarget

_MODULES = {ClassTarget: classes, NumberTarget: numbers}
_called = by_type("target", _MODULES)
_inlined = by_type("target", _MODULES, forceinline=True)


@_inlined
def class_of_row(grower: Grower, row: int) -> Any:
    """Return what a sample carries in place of a class."""


@_called
def sum_node(grower: Grower) -> Any:
    """Read a node's samples into `target`, and append its values. Return whether it is mixed."""


@_inlined
def add_sample(grower: Grower, sums: Array, first: int, i: int) -> None:
    """Add a sample to the sums that begin at `first`."""


@_inlined
def weight_of(grower: Grower, sums: Array, first: int) -> Any:
    """Return the total weight in the sums that begin at `first`."""


@_called
def node_cost(grower: Grower) -> Any:
    """Return the exact cost of leaving the node as it is."""


@_called
def exact_cost(grower: Grower) -> Any:
    """Return the exact cost of the cut that has `work.left` on its left."""


@_inlined
def estimate_gains(grower: Grower, size: int) -> None:
    """Fill `work.gain` for the cuts before, between and after `size` sorted keys.

    `work.left` holds the sums to the left of them all, and is used up.
    """


@_inlined
def prepare_pairs(grower: Grower) -> Any:
    """Prepare for `excess_of_cuts`, given `room.share`. Return the gain that counts as 1 there."""


@_inlined
def excess_of_cuts(grower: Grower, rank: Array, cuts: Any) -> Any:
    """For a vector of cuts, return the left side's share of the weight, and its squared excess."""


@_called
def sum_left(grower: Grower, rank: Array, cut: int, moved_rank: int) -> Any:
    """Put the samples with ranks up to `cut`, or `moved_rank`, in `work.left`; return how many."""


@_inlined
def sum_lanes_left(grower: Grower) -> Any:
    """Fill `block.sums` with what lies left of each lane's threshold. Return the rows there."""


@_called
def count_buckets(grower: Grower, rank: Array, base: int, shift: int, n_buckets: int) -> None:
    """Fill in the sums and the weight before each bucket, and before the missing values."""


@by_type("target", _MODULES, fastmath=True)
def bucket_gains(grower: Grower, n_buckets: int, missing_left: int, has_insides: bool) -> None:
    """Fill in the gain of the cut after each bucket, and a ceiling on that of any cut inside it."""


@_inlined
def plain_value(grower: Grower, i: int) -> Any:
    """Return the component that a sample adds to and by how much, regardless of its weight."""
