"""Which side of its node's split each training sample is on."""

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart import tuning
from arraywood._cart.categories import RARE
from arraywood._cart.columns import Columns
from arraywood._cart.level import Level
from arraywood._cart.splits import Splits


def sends_right(columns: Columns, level: Level, splits: Splits) -> Array:
    """Flag the (samples,) samples that their node's split sends right."""
    rank = columns.ranks_at(level, splits.feature)
    goes_right = rank > splits.rank.astype(rank.dtype).repeat(level.size)
    n_ranks = columns.n_distinct.take(splits.feature)
    if columns.has_missing:
        goes_right &= rank != np.where(splits.missing_left, n_ranks - 1, -1).repeat(level.size)
    if len(splits.levels.keys):
        on_levels = np.isnan(splits.threshold)
        sample = on_levels.repeat(level.size).nonzero()[0]
        sizes = level.size * on_levels
        is_missing = np.isnan(columns.value_at(splits.feature, n_ranks - 1))
        missing_rank = np.where(is_missing, n_ranks - 1, -1).repeat(sizes)
        rank = rank.take(sample)
        goes_left = _levels_left(splits, sizes, n_ranks * on_levels, rank)
        goes_right[sample] = ~np.where(
            rank == missing_rank, splits.missing_left.repeat(sizes), goes_left
        )
    return goes_right


def _levels_left(splits: Splits, sizes: Array, n_ranks: Array, rank: Array) -> Array:
    """Flag which of (n,) ranks go left, for nodes with (nodes,) sizes and numbers of ranks."""
    starts, sets = bounds_of(n_ranks), splits.levels
    if not tuning.tabulates_levels(starts[-1], len(rank)):
        node = np.arange(len(sizes)).repeat(sizes)
        return sets.sends_left(node, rank, splits.missing_left.take(node))
    is_pool, pool_left = sets.level == RARE, np.zeros(len(sizes), dtype=bool)
    pool_left[sets.node[is_pool]] = sets.goes_left[is_pool]
    goes_left = pool_left.repeat(n_ranks)
    goes_left[(starts.take(sets.node) + sets.level)[~is_pool]] = sets.goes_left[~is_pool]
    return goes_left.take(starts[:-1].repeat(sizes) + rank)
