"""Splits as an engine finds them, and the trees that they make."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.data.columns import Columns
from arraywood._cart.model.level_sets import RARE, LevelSets
from arraywood._cart.model.node_values import NodeValues
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.limits import Rules
from arraywood._cart.rules.thresholds import margin_powers, midpoints


class FoundSplits(NamedTuple):
    """Arrays of shape (splits,).

    Attributes
    ----------
    low, high : ndarray
        The node's values on both sides of the cut.
    drawn : ndarray
        The threshold of a random cut.
    saw_missing, missing_left, chance : ndarray
        As in `Trees`.
    """

    node: Array
    feature: Array
    low: Array
    high: Array
    drawn: Array
    saw_missing: Array
    missing_left: Array
    chance: Array

    @classmethod
    def none(cls) -> "FoundSplits":
        """Return no splits."""
        return cls(*(np.empty(0, dtype) for dtype in "ppddd??f"))


def build_trees(
    offsets: Array,
    values: NodeValues,
    n_rows: Array,
    splits: FoundSplits,
    sets: LevelSets,
    columns: Columns,
    rules: Rules,
) -> Trees:
    """Return the trees with these nodes and splits. `sets` lists ranks, and is sorted."""
    low, high = splits.low, splits.high
    threshold = midpoints(low, high)
    if rules.random_cuts:
        # Adding zero turns -0.0, which only one engine might read, into 0.0.
        threshold = np.where(threshold < np.inf, splits.drawn + 0.0, threshold)
    if rules.has_levels is not None:
        threshold[rules.has_levels.take(splits.feature)] = np.nan
    margin_power = margin_powers(low, threshold, high)

    trees = Trees.of_leaves(offsets, values, n_rows)
    flags = splits.saw_missing, splits.missing_left
    trees.set_splits(splits.node, splits.feature, threshold, margin_power, *flags)
    if rules.guarded is not None:
        trees.chance[splits.node] = splits.chance
    if len(sets.keys):
        is_pool = sets.level == RARE
        code = columns.value_at(trees.feature.take(sets.node), sets.level * ~is_pool)
        code[is_pool] = RARE
        trees.levels = LevelSets.of(sets.node, code.astype(np.int64), sets.goes_left)
    return trees
