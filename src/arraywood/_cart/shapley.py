"""Exact path-dependent Shapley values (Lundberg, Erion and Lee, 2018).

If only some of a row's features are known, it follows the splits on those, and at the other splits
divides as the training weight did. For one leaf and one feature j on its path, let

- ``z[j]`` be the share of the weight that passes the path's splits on j, and
- ``o[j]`` be 1 if the row passes them, else 0.

The Shapley weight of a set of k out of d features is the integral over [0, 1] of
``t**k * (1 - t)**(d - 1 - k)``. Summed over all sets, the leaf gives feature i::

    value * (o[i] - z[i]) * integral of the product over j != i of (z[j] * (1 - t) + o[j] * t)

That is a polynomial in t, which quadrature integrates exactly and without cancelling.

Features that are known together, such as a date and its weekday, count as one: the (features,)
`credited` names the feature for which each one's splits count.
"""

from functools import cache
from math import ceil, sqrt
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from arraywood._cart.criteria import output_slices
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array


class ShapleyTables(NamedTuple):
    """How the training weight divides. A model's first explanation leaves this for the next."""

    #: Each node's (nodes,) share of its parent's weight.
    cover: Array
    #: The (outcomes,) predictions that are explained. Class probabilities add up to 1, so each
    #: output's first class is left out.
    place: Array
    #: What leaves are measured from, as (trees, outcomes): the mean, or for classes 0.
    origin: Array
    #: The (trees,) greatest depths.
    depth: Array
    #: The (stacked classes or outputs,) mean prediction over the training weight.
    baseline: Array

    @classmethod
    def of(cls, trees: Trees) -> "ShapleyTables":
        """Return the tables of fitted trees."""
        if tables := _TABLES.get(trees):
            return tables
        weight, table, roots = trees.values.weight, trees.table, trees.offsets[:-1]
        leaf, tree = (~trees.is_split).nonzero()[0], trees.tree_of_node()[~trees.is_split]
        share = weight.take(leaf) / weight.take(roots.take(tree))
        shape = trees.n_trees, len(table.predictions)
        means = sparse.coo_array((share, (tree, table.entries_of(leaf))), shape) @ table.predictions
        place, origin = np.arange(means.shape[1]), means
        if isinstance(trees.values, ClassCounts):
            place = np.delete(place, [each.start for each in output_slices(trees.values.widths)])
            origin = np.zeros((trees.n_trees, len(place)))
        cover = np.maximum(weight / weight.take(trees.parents), 1e-300)
        cover[roots] = 1
        depth = trees.depths.take(trees.offsets[1:] - 1)
        _TABLES[trees] = cls(cover, place, np.ascontiguousarray(origin), depth, means.mean(axis=0))
        return _TABLES[trees]


_TABLES: WeakKeyDictionary[Trees, ShapleyTables] = WeakKeyDictionary()


@cache
def quadrature(n_features: int) -> tuple[Array, Array]:
    """Return Gauss-Legendre points and weights on [0, 1], for paths through this many features.

    Half as many points as features are exact. On longer paths the error falls as
    ``exp(-4 * points**2 / features)``, so fewer already reach the last digit.
    """
    n_points = max(1, ceil(min(n_features / 2, sqrt(12 * n_features))))
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
