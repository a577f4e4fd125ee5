"""What each split of fitted trees is worth. Costs are in each tree's `cost_units`."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.ties import TIE_TOLERANCE


def cost_units(trees: Trees) -> Array:
    """Return the (trees,) impurity that a cost of 1 stands for."""
    return trees.values.impurity_units(trees.offsets[:-1])


def costs(trees: Trees) -> Array:
    """Return the (nodes,) impurities times each node's share of its tree's weight."""
    weight = trees.values.weight
    root = trees.offsets[:-1].repeat(np.diff(trees.offsets))
    return trees.values.impurities(root) * (weight / weight.take(root))


def decreases(trees: Trees) -> Array:
    """Return the (nodes,) cost that each split removes: never negative, and 0 at leaves."""
    cost = costs(trees)
    decrease = cost - cost.take(trees.left) - cost.take(trees.left + trees.is_split)
    return np.where(trees.is_split & (decrease > cost * TIE_TOLERANCE), decrease, 0.0)


def gains(trees: Trees) -> Array:
    """Return the (nodes,) `decreases`, less the share that is chance."""
    return decreases(trees) * (1 - trees.chance.astype(np.float64))


def importances(trees: Trees, n_features: int) -> Array:
    """Return (features,) gains, normalised in each tree, averaged and normalised again."""
    gain, tree = gains(trees), trees.tree_of_node()
    tree_gain = np.bincount(tree, gain)
    gain /= np.where(tree_gain > 0, tree_gain, 1).take(tree)
    total = np.bincount(trees.feature, gain, n_features)
    return total / (total.sum() or 1)
