"""How a column of unordered levels is split.

A node's levels are sorted by their mean target, or by their share of one class, and that order is
cut like a number's. With two classes or one numeric target, the best subset is one of those cuts
(Fisher, 1958; Breiman et al., 1984). Otherwise the class or output that varies most between the
levels gives the order, and each level alone against the rest is tried as well.

The best subset of many levels fits noise: with a level for each row it fits anything. So in such
a *guarded* column, at each node:

1. Levels with a single row are pooled. Levels that the node has not seen go with that pool.
2. The spread between the remaining groups is compared with what chance alone would give, as in
   an analysis of variance. A split loses the share of its gain that chance explains.
3. If the spread is within one standard deviation of chance, the column offers no split.

The evidence is rows: here each counts once, whatever its weight or how often it was drawn.
"""

from typing import Any

import numpy as np

from arraywood._arrays import Array

#: A column with at most this many levels has too few subsets to need a guard.
FEW_LEVELS = 8
#: Means are rounded to this many bits for sorting, so that rounding errors cannot part equal ones.
#: Of equal levels the lower comes first, then missing values, then the pool.
ORDER_BITS = 40


def guarded_columns(X: Array, has_levels: Array, weight: Array | None) -> Array:
    """Flag the (features,) columns that have many levels among the rows of positive weight."""
    rows = slice(None) if weight is None else weight > 0
    guarded = has_levels.copy()
    for feature in has_levels.nonzero()[0]:
        codes = X[rows, feature]
        n_levels = np.count_nonzero(np.bincount(codes[~np.isnan(codes)].astype(np.intp)))
        guarded[feature] = n_levels > FEW_LEVELS
    return guarded


def row_keys(X: Array, guarded: Array) -> Array:
    """Flag the (features,) guarded columns that are IDs of repeated rows.

    Oversampling or a join repeats whole rows, and each ID then looks like a level with a clear
    class. Such a column settles every other column, and those tell the rows apart just as well.
    """
    is_key = np.zeros(len(guarded), dtype=bool)
    distinct_rows = {}
    for feature in guarded.nonzero()[0]:
        _, first, level = np.unique(X[:, feature], return_index=True, return_inverse=True)
        twin = first.take(level)
        is_repeated = len(first) < len(X) and not guarded.all()
        if is_repeated and all(
            np.array_equal(column, column.take(twin), equal_nan=True) for column in X.T
        ):
            is_key[feature], distinct_rows[feature] = True, first
    for feature, rows in distinct_rows.items():
        others = np.nan_to_num(X[rows][:, ~guarded], nan=np.inf)
        is_key[feature] = len(np.unique(others, axis=0)) >= 0.9 * len(rows)
    return is_key


def expected_spread(n_groups: Any, noise: Any, own_noise: Any) -> tuple[Any, Any]:
    """Return the spread that chance gives, and that plus one standard deviation.

    `noise` is the mean squared distance of the node's rows from their mean. By chance each group
    after the first adds that much: 26 groups with a spread of 100 times the noise owe a quarter of
    it to chance. One odd row in a small group adds more, so `own_noise`, the same figure taken over
    each group's rows and summed, counts if it is larger.
    """
    expected = np.maximum(n_groups * noise, own_noise) - noise
    return expected, expected + noise * np.sqrt(2.0 * (n_groups - 1))
