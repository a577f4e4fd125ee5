"""What the search asks of a target. `classes` and `numbers` each have a function of every name."""

from typing import Any

from arraywood._arrays import Array
from arraywood._cart.compiled import classes, numbers
from arraywood._cart.compiled.jit import by_type
from arraywood._cart.compiled.state import Buckets, ClassTarget, NumberTarget, Output, Record, Work

_MODULES: dict[type, Any] = {ClassTarget: classes, NumberTarget: numbers}
_called, _inlined = by_type(_MODULES), by_type(_MODULES, forceinline=True)


@_inlined
def class_of_row(target: Any, row: int) -> Any:
    """Return what a sample carries in place of a class."""


@_called
def sum_node(target: Any, fit: Record, node: Record, work: Work, output: Output) -> Any:
    """Read a node's samples into `target`, and append its values. Return whether it is mixed."""


@_inlined
def add_sample(target: Any, sums: Array, first: int, i: int) -> None:
    """Add a sample to the sums that begin at `first`."""


@_inlined
def weight_of(target: Any, node: Record, sums: Array, first: int) -> Any:
    """Return the total weight in the sums that begin at `first`."""


@_called
def node_cost(target: Any, fit: Record, node: Record) -> Any:
    """Return the exact cost of leaving the node as it is."""


@_called
def exact_cost(target: Any, fit: Record, node: Record, work: Work) -> Any:
    """Return the exact cost of the cut that has `work.left` on its left."""


@_inlined
def estimate_gains(target: Any, fit: Record, node: Record, work: Work, size: int) -> None:
    """Fill `work.gain` for the cuts before, between and after `size` sorted keys.

    `work.left` holds the sums to the left of them all, and is used up.
    """


@_called
def sum_left(target: Any, node: Record, work: Work, rank: Array, cut: int, moved_rank: int) -> Any:
    """Put the samples with ranks up to `cut`, or `moved_rank`, in `work.left`; return how many."""


@_called
def count_buckets(
    target: Any, node: Record, rank: Array, buckets: Buckets, base: int, shift: int, n_buckets: int
) -> None:
    """Fill in the sums and the weight before each bucket, and before the missing values."""


@by_type(_MODULES, fastmath=True)
def bucket_gains(
    target: Any,
    fit: Record,
    node: Record,
    buckets: Buckets,
    n_buckets: int,
    missing_left: int,
    has_insides: bool,
) -> None:
    """Fill in the gain of the cut after each bucket, and a ceiling on that of any cut inside it."""


@_inlined
def plain_value(target: Any, i: int) -> Any:
    """Return the component that a sample adds to and by how much, regardless of its weight."""
