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
def add_sample(target: Any, sums: Array, first: int, i: int, times: int) -> None:
    """Add a sample to the sums that begin at `first`: once, not at all, or minus once."""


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
def add_scores(
    target: Any, fit: Record, node: Record, work: Work, sums: Array, size: int, step: int
) -> None:
    """Add one side's part to the estimated gain of each cut among `size` sorted keys.

    The samples join `sums` one by one: from the first if `step` is 1, from the last if it is -1.
    """


@_called
def count_buckets(
    target: Any, node: Record, rank: Array, buckets: Buckets, base: int, shift: int, n_buckets: int
) -> None:
    """Fill in the sums and the weight before each bucket, and before the missing values."""


@by_type(_MODULES, fastmath=True)
def bucket_gains(
    target: Any, fit: Record, node: Record, buckets: Buckets, n_buckets: int, missing_left: int
) -> None:
    """Fill in what each side gains by the cut before each bucket, and the loss before it."""


@_inlined
def plain_value(target: Any, i: int) -> Any:
    """Return the component that a sample adds to and by how much, regardless of its weight."""
