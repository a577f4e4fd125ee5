"""How a column of unordered levels is split.

A node's levels are sorted by their mean target, or by their share of one class, and that order is
cut like a number's. With two classes or one numeric target, the best subset is one of those cuts
(Fisher, 1958; Breiman et al., 1984). Otherwise the class or output that varies most between the
levels gives the order, and each level alone against the rest is tried as well.

Poisson allows no side whose targets are all zero. So the levels that have only zeros, which come
first in the order, are tried together with each other level alone.

The best subset of many levels fits noise: with a level for each row it fits anything. So in such
a *guarded* column, at each node:

1. Levels with a single row are pooled, with the rows that the tree hides (see `guard`). Levels that
   the node has not seen go with that pool.
2. The spread between the remaining groups is compared with what chance alone would give, as in
   an analysis of variance. A split loses the share of its gain that chance explains.
3. If the spread is within one standard deviation of chance, the column offers no split.

The evidence is rows: here each counts once, whatever its weight or how often it was drawn.
"""

from typing import Any

import numpy as np

#: Means are rounded to this many bits for sorting, so that rounding errors cannot part equal ones.
#: Of equal levels the lower comes first, then missing values, then the pool.
ORDER_BITS = 40


def expected_spread(n_groups: Any, noise: Any, own_noise: Any) -> tuple[Any, Any]:
    """Return the spread that chance gives, and that plus one standard deviation.

    `noise` is the mean squared distance of the node's rows from their mean. By chance each group
    after the first adds that much: 26 groups with a spread of 100 times the noise owe a quarter of
    it to chance. One odd row in a small group adds more, so `own_noise`, the same figure taken over
    each group's rows and summed, counts if it is larger.
    """
    expected = np.maximum(n_groups * noise, own_noise) - noise
    return expected, expected + noise * np.sqrt(2.0 * (n_groups - 1))
