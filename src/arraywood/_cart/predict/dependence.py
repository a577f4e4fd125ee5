"""Partial dependence from the trees alone, as Friedman (2001) computes it."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.model.trees import Trees

#: Pairs of a grid point and a node that are followed at once.
_BLOCK_PAIRS = 1 << 21


def partial_dependence(trees: Trees, grid: Array, features: Array) -> Array:
    """Return the (points,) mean first value, for (points, n) values of (n,) features.

    At a split on another feature a point goes both ways, in the shares that training rows did.
    """
    column = np.full(max(trees.feature.max(), features.max()) + 1, -1)
    column[features] = np.arange(len(features))
    weight = trees.values.weight
    total = np.zeros(len(grid))
    step = max(1, _BLOCK_PAIRS // trees.n_nodes)
    for first in range(0, len(grid), step):
        point = np.arange(first, min(first + step, len(grid))).repeat(trees.n_trees)
        node = np.resize(trees.offsets[:-1], len(point))
        share = np.full(len(point), 1 / trees.n_trees)
        while len(node):
            at_leaf = ~trees.is_split.take(node)
            value = trees.values.predictions(node[at_leaf])[0]
            total += np.bincount(point[at_leaf], share[at_leaf] * value, len(grid))
            point, node, share = point[~at_leaf], node[~at_leaf], share[~at_leaf]

            left = trees.left.take(node)
            in_grid = column.take(trees.feature.take(node))
            goes_right = trees.sends_right(node, grid[point, in_grid])
            right_share = np.where(in_grid >= 0, goes_right, weight[left + 1] / weight[node])
            share = np.concatenate([share * (1 - right_share), share * right_share])
            point = np.tile(point, 2)[share > 0]
            node = np.append(left, left + 1)[share > 0]
            share = share[share > 0]
    return total
