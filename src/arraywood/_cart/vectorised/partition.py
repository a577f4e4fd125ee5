"""Which side of its node's split each training sample is on, and what lies around the cut."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.model.level_sets import RARE, LevelSets
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.frontier import Frontier, Task
from arraywood._cart.vectorised.splits import Splits


class Partition(NamedTuple):
    """(samples,) sides; the (nodes,) ranks on both sides of a cut, and flags for missing."""

    goes_right: Array
    below: Array
    above: Array
    saw_missing: Array


def partition(
    rank: Array, frontier: Frontier, splits: Splits, sets: LevelSets, task: Task
) -> Partition:
    """Apply splits to the (samples,) unsigned ranks in their features."""
    columns, _, rules = task
    starts = frontier.start[:-1]
    sizes = frontier.size
    highest_left = splits.rank
    if rules.random_cuts:
        # A hidden level's rank has no value, and needs none.
        cell = columns.offsets.take(splits.feature).repeat(sizes) + rank
        value = columns.values.take(cell, mode="clip")
        is_left = value <= splits.threshold.repeat(sizes)
        highest_left = np.maximum.reduceat(rank * is_left, starts)
    first_right = (highest_left + 1).astype(rank.dtype)
    cut = first_right.repeat(sizes)
    goes_right = rank >= cut
    # The subtraction wraps around, so the rank just below the cut has the largest difference.
    difference = np.subtract(rank, cut, out=cut)
    above = np.minimum.reduceat(difference, starts) + first_right
    below = np.maximum.reduceat(difference, starts) + first_right

    if rules.has_levels is not None:
        on_levels = rules.has_levels.take(splits.feature) & (splits.cost < np.inf)
        sample = on_levels.repeat(sizes).nonzero()[0]
        n_ranks = (columns.n_distinct.take(splits.feature) + 1) * on_levels
        goes_right[sample] = ~_levels_left(sets, sizes * on_levels, n_ranks, rank.take(sample))
    saw_missing = np.zeros(len(frontier), dtype=bool)
    if columns.has_missing:
        is_missing = rank == columns.missing_rank.take(splits.feature).repeat(sizes)
        saw_missing = np.logical_or.reduceat(is_missing, starts)
        np.copyto(goes_right, ~splits.missing_left.repeat(sizes), where=is_missing)
    return Partition(goes_right, below, above, saw_missing)


def _levels_left(sets: LevelSets, sizes: Array, n_ranks: Array, rank: Array) -> Array:
    """Flag which of (n,) ranks go left, for nodes with (nodes,) sizes and numbers of ranks."""
    starts = bounds_of(n_ranks)
    if len(rank) and not tuning.tabulates_levels(starts[-1], len(rank)):
        node = np.arange(len(sizes)).repeat(sizes)
        return sets.sends_left(node, rank, np.zeros(len(rank), dtype=bool))
    is_pool = sets.level == RARE
    pool_left = np.zeros(len(sizes), dtype=bool)
    pool_left[sets.node[is_pool]] = sets.goes_left[is_pool]
    goes_left = pool_left.repeat(n_ranks)
    goes_left[(starts.take(sets.node) + sets.level)[~is_pool]] = sets.goes_left[~is_pool]
    return goes_left.take(starts[:-1].repeat(sizes) + rank)
