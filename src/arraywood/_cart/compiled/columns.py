"""What growing asks of the columns. `dense` and `sparse` each have a function of every name."""

from typing import Any

from arraywood._cart.compiled import dense, sparse
from arraywood._cart.compiled.jit import by_type
from arraywood._cart.compiled.state import Dense, Grower, Sparse

_MODULES = {Dense: dense, Sparse: sparse}
_called = by_type("columns", _MODULES)
_inlined = by_type("columns", _MODULES, forceinline=True)


@_called
def begin_tree(grower: Grower, n_samples: int) -> None:
    """Forget the last tree, now that the next one's samples are in place."""


@_inlined
def note_places(grower: Grower) -> None:
    """Note that the node's samples have been reordered."""


@_inlined
def ranks_at(grower: Grower, slot: int) -> Any:
    """Return the samples' ranks in the feature that has just been searched at a slot.

    Copies of the first rank fill the last vector.
    """


@_called
def list_varying(grower: Grower) -> Any:
    """Write the features that vary in the node to `work.turn`, and return their number."""
