"""Fitted trees as the kernels read them, and one step down."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.model.level_sets import LEVEL_MASK, RARE
from arraywood._cart.model.trees import FEATURE_BITS, Trees

FEATURE_MASK = (1 << FEATURE_BITS) - 1


class Forest(NamedTuple):
    """See `Trees`. `set_bounds` is empty if no split is on levels."""

    offsets: Array
    links: Array
    threshold: Array
    missing_left: Array
    set_bounds: Array
    set_keys: Array
    set_left: Array


class Results(NamedTuple):
    """A flat `LeafTable`; (trees, rows) flags of who takes part; and what is to be filled.

    That is (trees, rows) `leaves`, or else (rows, width) `total`. What is not used is empty.
    """

    entry: Array
    predictions: Array
    takes_part: Array
    leaves: Array
    total: Array


def forest_arrays(trees: Trees, n_features: int) -> tuple[Array, ...]:
    """Return the fields of a `Forest`, for rows of this many features.

    The kernels check no index. Trees are checked when they are loaded, so this is what remains.
    """
    if n_features < trees.n_features_read:
        raise ValueError(f"The trees read {trees.n_features_read} features; X has {n_features}.")
    shape = trees.offsets, trees.links, trees.threshold, trees.missing_left
    return *shape, trees.set_bounds, trees.levels.keys, trees.levels.goes_left


@small_kernel
def sends_right(forest: Forest, node: int, value: float) -> bool:
    """See `Trees.sends_right`."""
    if np.isnan(value):
        return not forest.missing_left[node]
    if np.isnan(forest.threshold[node]):
        return not _level_goes_left(forest, node, value)
    return bool(value > forest.threshold[node])


@small_kernel
def number_goes_right(forest: Forest, node: int, value: float) -> bool:
    """Do as `sends_right`, without a branch, where no split is on levels."""
    is_missing_right = np.isnan(value) & (forest.missing_left[node] == 0)
    return bool((value > forest.threshold[node]) | is_missing_right)


@kernel
def _level_goes_left(forest: Forest, node: int, code: float) -> bool:
    """See `LevelSets.sends_left`. A node's pool is the last of its keys."""
    keys, level = forest.set_keys, int(min(code, RARE))
    place = forest.set_bounds[node]
    last = forest.set_bounds[node + 1] - 1
    n_keys = last - place + 1
    while n_keys > 1:
        half = n_keys >> 1
        place += half * (keys[place + half] & LEVEL_MASK <= level)
        n_keys -= half
    if keys[place] & LEVEL_MASK == level:
        return bool(forest.set_left[place])
    has_pool = keys[last] & LEVEL_MASK == RARE
    return bool(forest.set_left[last] if has_pool else forest.missing_left[node])


@small_kernel
def add_prediction(results: Results, row: int, leaf: int, width: int, n_pure: int) -> None:
    """Add a leaf's prediction to a row's total."""
    entry = results.entry[leaf]
    if entry < n_pure:
        results.total[row * width + entry] += 1.0
        return
    for k in range(width):
        results.total[row * width + k] += results.predictions[entry * width + k]
