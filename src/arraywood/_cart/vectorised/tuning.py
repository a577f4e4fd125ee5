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
#: Fewest segments in a block that has been shrunk to fit 32-bit keys.
NARROW_SEGMENTS = 1 << 9
#: (row, tree) pairs routed at once.
ROUTE_PAIRS = 1 << 16
#: Rows routed at once.
ROUTE_ROWS = 1 << 14
#: Cells of X, or of class shares, that prediction holds at once.
ROUTE_CELLS = 1 << 21
#: Routing steps between two looks for pairs that have reached a leaf.
ROUTE_STEPS = 4
#: A class and a weight ride in a sort key only if they need no more bits than this.
MAX_PACKED_BITS = 24
#: For Shapley values: the nodes of a batch of trees, and the numbers in one array.
SHAPLEY_NODES, SHAPLEY_CELLS = 1 << 14, 1 << 17


def skips_minimum(share_at_minimum: float) -> bool:
    """Whether to leave each column's lowest value out of the sort.

    Its class weights then come by subtraction. Filtering costs every entry about a quarter of
    what sorting and counting it would.
    """
    return share_at_minimum > 0.3


def scans_constants(share_varying: float) -> bool:
    """Whether constant features are so few that sorting them costs less than picking them out."""
    return share_varying > 0.6


def block_nodes(codes_per_node: float, sample_bits: int, n_drawn: int) -> float:
    """Return how many nodes a block should hold.

    32-bit keys sort twice as fast as 64-bit keys, so blocks shrink to fit them unless that
    would leave too few segments in a block.
    """
    fitting = 0.8 * 2.0 ** (31 - sample_bits) / codes_per_node
    return fitting if fitting * n_drawn >= NARROW_SEGMENTS else np.inf


def sums_class_by_class(n_classes: int) -> bool:
    """Whether a running sum for each class is cheaper than one scatter into all classes."""
    return n_classes <= 3


def sorts_by_class(n_classes: int, n_groups: int, n_entries: int) -> bool:
    """Whether a second sort of the entries takes less time or room than counting each class."""
    return n_classes * n_groups > min(16 * n_entries, max(BLOCK_CELLS, 8 * n_entries))


def has_long_runs(n_runs: int, n_entries: int) -> bool:
    """Whether runs of entries are long enough to be handled one by one, not entry by entry."""
    return n_runs * 12 < n_entries


def copies_columns(n_samples: int, n_rows: int) -> bool:
    """Whether copying the columns that all nodes share costs less than an index to each entry."""
    return n_samples * 8 > n_rows


def tabulates_levels(n_cells: int, n_samples: int) -> bool:
    """Whether to fill a table of every level of every node, or to search for each sample's."""
    return n_cells <= 16 * n_samples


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
    rows = max(1, min(n_rows, pairs, ROUTE_ROWS, ROUTE_CELLS // n_features))
    return rows, pairs // rows


def drops_finished(n_moving: int, n_pairs: int) -> bool:
    """Whether enough pairs have reached a leaf to repay filtering them out."""
    return n_pairs - n_moving > max(256, n_pairs // 8)
