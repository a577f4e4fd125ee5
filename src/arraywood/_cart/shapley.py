"""Exact path-dependent Shapley values (Lundberg, Erion and Lee, 2018).

If only some of a row's features are known, it follows the splits on those, and at the other splits
divides as the training weight did. For one leaf and one feature j on its path, let

- ``z[j]`` be the share of the weight that passes the path's splits on j, and
- ``o[j]`` be 1 if the row passes them, else 0.

The Shapley weight of a set of k out of d features is the integral over [0, 1] of
``t**k * (1 - t)**(d - 1 - k)``. Summed over all sets, the leaf gives feature i::

    value * (o[i] - z[i]) * integral of the product over j != i of (z[j] * (1 - t) + o[j] * t)

That is a polynomial in t, which quadrature integrates exactly and without cancelling.
"""

from functools import cache
from math import ceil, sqrt
from typing import NamedTuple, Self

import numpy as np

from arraywood._cart import engines, tuning
from arraywood._cart.criteria import output_slices
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, Matrix

_JOB = "Shapley values"


def shapley_values(trees: Trees, X: Matrix) -> tuple[Array, Array]:
    """Return the (width,) mean prediction, and the (rows, features, width) Shapley values."""
    tables = ShapleyTables.of(trees)
    result = np.zeros((*X.shape, len(tables.baseline)))
    outputs = output_slices(trees.values.widths) if isinstance(trees.values, ClassCounts) else []
    place = np.delete(np.arange(result.shape[2]), [each.start for each in outputs])
    X = X if isinstance(X, np.ndarray) else X.tocsr()
    if not len(place):
        return tables.baseline, result
    if engines.uses_kernels(_JOB, tuning.SHAPLEY_SECONDS * trees.n_nodes * (X.shape[0] + 30)):
        engines.module("compiled", "shapley").add_values(trees, tables, X, result, place)
    else:
        with engines.numpy_works_on(_JOB):
            engines.module("vectorised", "shapley").add_values(trees, tables, X, result, place)
    for classes in outputs:
        first = result[:, :, classes.start]
        for other in range(classes.start + 1, classes.stop):
            first -= result[:, :, other]
    result /= trees.n_trees
    return tables.baseline, result


class ShapleyTables(NamedTuple):
    """Leaves' values, and how the training weight divides.

    Attributes
    ----------
    cover : ndarray of shape (nodes,)
        Each node's share of its parent's weight.
    values : ndarray of shape (nodes, outcomes)
        What a leaf predicts, and zeros for a split. Class probabilities add up to 1, so each
        output's first class is left out. Numbers are measured from their tree's mean.
    baseline : ndarray of shape (stacked classes or outputs,)
        The mean prediction over the training weight.
    """

    cover: Array
    values: Array
    baseline: Array

    @classmethod
    def of(cls, trees: Trees) -> Self:
        """Read fitted trees."""
        weight = trees.values.weight
        tree = trees.tree_of_node()
        parent = trees.parents()
        values = trees.values.predictions(np.arange(trees.n_nodes)).T
        share = weight / weight.take(trees.offsets.take(tree)) * ~trees.is_split
        means = np.add.reduceat(values * share[:, None], trees.offsets[:-1])
        if isinstance(trees.values, ClassCounts):
            values = np.delete(
                values, [each.start for each in output_slices(trees.values.widths)], 1
            )
        else:
            values = values - means.take(tree, axis=0)
        cover = np.where(parent < 0, 1, np.maximum(weight / weight.take(parent), 1e-300))
        return cls(
            cover, np.ascontiguousarray(values * ~trees.is_split[:, None]), means.mean(axis=0)
        )


@cache
def quadrature(n_features: int) -> tuple[Array, Array]:
    """Return Gauss-Legendre points and weights on [0, 1], for paths through this many features.

    Half as many points as features are exact. On longer paths the error falls as
    ``exp(-4 * points**2 / features)``, so fewer already reach the last digit.
    """
    n_points = max(1, ceil(min(n_features / 2, sqrt(12 * n_features))))
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
