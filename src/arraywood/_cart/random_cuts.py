"""The random splitter: one drawn cut for each segment instead of all of them."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart import draws
from arraywood._cart.columns import Columns
from arraywood._cart.grouping import Groups
from arraywood._cart.level import Level


class DrawnCuts(NamedTuple):
    """Each segment's drawn candidate, its family and its threshold, all of shape (segments,)."""

    group: Array
    in_second_family: Array
    threshold: Array


def draw_cuts(
    groups: Groups,
    divides: Array,
    has_missing: Array,
    is_categorical: Array,
    block: Level,
    columns: Columns,
) -> DrawnCuts:
    """Draw a threshold between each segment's extremes, and a side for its missing values.

    `divides` is (groups,); `has_missing` and `is_categorical` are (segments,). Levels, which are
    already shuffled, are cut at a random place.
    """
    first, last = groups.bounds[:-1], groups.bounds[1:] - 1
    value = columns.value_at(groups.spread(groups.feature), groups.all_ranks())
    implied = columns.value_at(groups.feature, columns.implied_rank.take(groups.feature))
    low = np.where(divides.take(first), implied, value.take(first))
    high = np.fmax(np.fmax.reduceat(value, first), low)

    seed = draws.cut_seeds(block.seed.take(groups.node), groups.feature)
    fraction = draws.uniform(seed, 0)
    threshold = low * (1 - fraction) + high * fraction
    threshold = np.where((low <= threshold) & (threshold < high), threshold, low)
    n_below = np.add.reduceat(value <= groups.spread(threshold), first, dtype=np.intp)
    n_shuffled_below = 1 + (fraction * (groups.sizes - 1)).astype(np.intp)
    group = np.minimum(first + np.where(is_categorical, n_shuffled_below, n_below), last)
    missing_left = has_missing & (low < high) & (draws.uniform(seed, 1) < 0.5)
    return DrawnCuts(group, missing_left, threshold)
