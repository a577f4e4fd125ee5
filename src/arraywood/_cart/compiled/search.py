"""What growing asks of a search. Each of the three modules has a function of every name."""

from arraywood._cart.compiled import best_cuts, random_cuts, sparse_cuts
from arraywood._cart.compiled.jit import by_type
from arraywood._cart.compiled.state import Block, Estimates, Grower, Record, Sparse

_MODULES = {Estimates: best_cuts, Block: random_cuts, Sparse: sparse_cuts}


@by_type("room", _MODULES)
def search_features(grower: Grower, n_drawn: int) -> None:
    """Offer the splits that could win, on the features in the first `n_drawn` slots."""


@by_type("room", _MODULES, forceinline=True)
def mark_sides(grower: Grower, record: Record, slot: int, cut: int) -> None:
    """Fill `work.goes_left` for a cut, and the record's `low`, `high` and `saw_missing`."""
