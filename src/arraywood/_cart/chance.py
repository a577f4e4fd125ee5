"""Keeping a column of many levels from winning splits by chance.

The best subset of many levels fits noise: with a level for each row it fits anything. So in such
a *guarded* column, at each node:

1. Levels with a single row are pooled. Levels that the node has not seen go with that pool.
2. The spread between the remaining groups is compared with what chance alone would give, as in
   an analysis of variance. A split loses the share of its gain that chance explains.
3. If the spread is within one standard deviation of chance, the column offers no split.
"""

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.criteria import output_slices
from arraywood._cart.grouping import Groups
from arraywood._cart.level import Level

#: A column with at most this many levels has too few subsets to need a guard.
FEW_LEVELS = 8


def guarded_columns(X: Array, is_categorical: Array, weight: Array | None) -> Array:
    """Flag the (features,) categorical columns that have many levels among the weighted rows."""
    rows = slice(None) if weight is None else weight > 0
    guarded = is_categorical.copy()
    for feature in is_categorical.nonzero()[0]:
        codes = X[rows, feature]
        n_levels = np.count_nonzero(np.bincount(codes[~np.isnan(codes)].astype(np.intp)))
        guarded[feature] = n_levels > FEW_LEVELS
    return guarded


def pool_single_rows(groups: Groups, may_pool: Array) -> Array:
    """Merge, in place, each segment's one-row groups among the flagged (groups,) into the first.

    Returns the (entries,) flags of the entries that begin a pool.
    """
    is_single = may_pool & (np.diff(groups.first, append=len(groups.codes)) == 1)
    single = is_single.nonzero()[0]
    segment = groups.bounds[1:].searchsorted(single, "right")
    leads = np.diff(segment, prepend=-1) > 0
    kept = ~is_single
    kept[single[leads]] = True
    position = bounds_of(kept)
    target = position[:-1].copy()
    target[single] = position[single[leads]][leads.cumsum() - 1]

    running = np.zeros((len(groups.running), position[-1] + 1), dtype=groups.running.dtype)
    for merged, counts in zip(running, np.diff(groups.running), strict=True):
        np.add.at(merged[1:], target, counts)
    begins_pool = np.zeros(len(groups.codes), dtype=bool)
    begins_pool[groups.first[single[leads]]] = True
    groups.running = running.cumsum(axis=1, dtype=running.dtype)
    groups.first, groups.bounds = groups.first[kept], position.take(groups.bounds)
    groups.sizes = np.diff(groups.bounds)
    return begins_pool


def row_noise(groups: Groups, block: Level, n_classes: tuple[int, ...]) -> Array:
    """Return the (entries,) squared, weighted distances of rows from their node's class shares.

    A bootstrap repeats rows and a weight inflates them, so the weight is squared too.
    """
    shares = block.totals[: sum(n_classes)] / block.totals[: n_classes[0]].sum(axis=0)
    node = groups.spread(groups.node).repeat(np.diff(groups.first, append=len(groups.codes)))
    error = np.zeros(len(node))
    for label, classes in zip(groups.label, output_slices(n_classes), strict=True):
        own = shares[label, node]
        others = (shares[classes] ** 2).sum(axis=0).take(node) - own**2
        error += (1 - own) ** 2 + np.maximum(others, 0)
    return error * groups.weight.astype(np.float64) ** 2


def guard(
    groups: Groups, is_guarded: Array, has_missing: Array, block: Level, n_classes: tuple[int, ...]
) -> tuple[Array, Array]:
    """Pool the rare levels of the flagged (segments,) segments, and measure their spread.

    Under pure noise each group after the first adds about `noise` to the spread. For example, 26
    groups with a spread of 100 times the noise owe 25 of it to chance. One odd row in a small
    group adds more, so the sum of each group's own noise counts if it is larger.

    Returns
    -------
    begins_pool : ndarray of shape (entries,)
    chance : ndarray of shape (segments,)
        The share of a gain that is chance: 1 for no split, and 0 if unguarded.
    """
    own_noise = np.zeros(len(groups.codes))
    own_noise[groups.first] = np.add.reduceat(row_noise(groups, block, n_classes), groups.first)
    totals = block.totals[: sum(n_classes)].take(groups.node, axis=1)
    node_weight = totals[: n_classes[0]].sum(axis=0)
    noise = np.add.reduceat(own_noise.take(groups.first), groups.bounds[:-1]) / node_weight

    may_pool = groups.spread(is_guarded)
    may_pool[groups.bounds[1:][has_missing] - 1] = False
    begins_pool = pool_single_rows(groups, may_pool)

    counts = np.diff(groups.running)[: sum(n_classes)]
    weight, starts = counts[: n_classes[0]].sum(axis=0), groups.bounds[:-1]
    excess = counts - groups.spread(totals / node_weight) * weight
    spread = np.add.reduceat((excess**2).sum(axis=0) / weight, starts)
    is_pool = begins_pool.take(groups.first)
    own_noise = np.where(is_pool, groups.spread(noise), own_noise.take(groups.first) / weight)
    expected = np.maximum(groups.sizes * noise, np.add.reduceat(own_noise, starts)) - noise
    deviation = noise * np.sqrt(2 * (groups.sizes - 1))
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        # In single precision, the order of the rows leaves no trace.
        share, doubt = (np.array([expected, expected + deviation]) / spread).astype(np.float32)
    return begins_pool, np.where(doubt < 1, share, 1) * is_guarded
