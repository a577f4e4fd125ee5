"""Every choice between methods, and every size of a block.

None of them can change a model or a prediction, only the time and memory that it takes.

Throughout this engine, ``take(..., mode="wrap")`` is for speed alone. The indices are in range, so
nothing wraps, but NumPy's loop for that mode is faster than the one that can raise.
"""

import numpy as np

from arraywood._utils.arrays import Array, run_bounds

#: (sample, feature) entries scanned at once. Smaller blocks stay in the cache; larger ones
#: spread NumPy's cost per call.
BLOCK_ENTRIES = 1 << 18
#: Ceiling on entries times classes in a block.
BLOCK_CELLS = 1 << 22
#: (row, tree) pairs routed at once.
ROUTE_PAIRS = 1 << 16
#: Cells of X, or of class shares, that prediction holds at once.
ROUTE_CELLS = 1 << 21
#: Routing steps between two looks for pairs that have reached a leaf.
ROUTE_STEPS = 4
#: A class and a weight ride in a sort key only if they need no more bits than this.
MAX_PACKED_BITS = 24
#: For Shapley values: the nodes of a batch of trees, and the numbers in one array.
SHAPLEY_NODES, SHAPLEY_CELLS = 1 << 14, 1 << 17
#: With more than this share of cells at their column's lowest value, those are left out of the
#: sort. Filtering costs every entry about a quarter of what sorting and counting it would.
SKIPPED_SHARE = 0.3
#: If more than this share of the drawn features vary, sorting the constant ones too costs less than
#: picking them out.
VARYING_SHARE = 0.6


def sorts_by_class(n_classes: int, n_groups: int, n_entries: int) -> bool:
    """Whether a second sort of the entries takes less time or room than counting each class."""
    return n_classes * n_groups > min(16 * n_entries, max(BLOCK_CELLS, 8 * n_entries))


def block_bounds(load: Array) -> Array:
    """Cut nodes with the given (nodes,) loads into blocks of load about 1, as (blocks + 1,).

    A node with a load of 1 or more is always a block of its own.
    """
    before = load.cumsum() - load
    return run_bounds(before.astype(np.intp) + (load >= 1).cumsum())


def route_shape(n_rows: int, n_features: int, n_classes: int) -> tuple[int, int]:
    """Return how many rows, and how many trees, to route at once.

    Many rows through few trees keep those trees' nodes in the cache.
    """
    pairs = max(1, min(ROUTE_PAIRS, ROUTE_CELLS // n_classes))
    rows = max(1, min(n_rows, pairs, ROUTE_CELLS // n_features))
    return rows, pairs // rows
