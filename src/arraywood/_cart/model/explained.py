"""What both engines need to know of trees to find Shapley values."""

from functools import cache
from math import ceil, sqrt
from typing import NamedTuple, Self

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.model.node_values import ClassCounts
from arraywood._cart.model.trees import Trees
from arraywood._cart.targets.kinds import output_slices


class Explained(NamedTuple):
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
