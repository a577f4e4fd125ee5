"""What growing asks of the columns. `dense` and `sparse` each have a function of every name."""

from typing import Any

from arraywood._cart.compiled import dense, sparse
from arraywood._cart.compiled.jit import by_type
from arraywood._cart.compiled.state import (
    Buckets,
    Dense,
    Levels,
    Offers,
    Record,
    Shape,
    Sparse,
    Work,
)

_MODULES: dict[type, Any] = {Dense: dense, Sparse: sparse}


@by_type(_MODULES)
def begin_tree(columns: Any, fit: Record, work: Work, n_samples: int) -> None:
    """Forget the last tree, now that the next one's samples are in place."""


@by_type(_MODULES, forceinline=True)
def note_places(columns: Any, work: Work, start: int, stop: int) -> None:
    """Note that a range of the samples has been reordered."""


@by_type(_MODULES, forceinline=True)
def searched_ranks(columns: Any, fit: Record, node: Record, work: Work, slot: int) -> Any:
    """Return the samples' ranks in the feature that has just been searched at `slot`."""


@by_type(_MODULES)
def list_varying(columns: Any, fit: Record, node: Record, shape: Shape, work: Work) -> Any:
    """Write the features that vary in the node to `work.turn`, and return their number."""


@by_type(_MODULES)
def search_features(
    columns: Any,
    fit: Record,
    node: Record,
    shape: Shape,
    target: Any,
    work: Work,
    buckets: Buckets,
    offers: Offers,
    levels: Levels | None,
    n_drawn: int,
) -> None:
    """Offer the best cuts of the first `n_drawn` features in `work.feature`."""
