"""Limits on a tree's size: a budget of leaves, and cost-complexity pruning."""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.model.gains import cost_units, costs, decreases, gains
from arraywood._cart.model.ordering import best_first_turns
from arraywood._cart.model.trees import Trees
from arraywood._cart.rules.ties import TIE_TOLERANCE


def keep_best_first(trees: Trees, max_leaf_nodes: int) -> Trees:
    """Cut each tree back to the splits that best-first growth makes within the budget."""
    return trees.cut_back(best_first_turns(trees) < max_leaf_nodes - 1)


def prune(trees: Trees, alpha: float) -> Trees:
    """Remove every branch that gains no more than `alpha` for each leaf that it adds."""
    node, gain, n_splits, _ = _weakest_links(trees)
    unit = cost_units(trees).take(trees.tree_of_node().take(node))
    stays_split = trees.is_split.copy()
    stays_split[node] = gain / n_splits * unit > alpha * (1 + TIE_TOLERANCE)
    return trees.cut_back(stays_split)


def pruning_path(tree: Trees) -> tuple[Array, Array]:
    """Return the (steps,) alphas at which one tree shrinks, and its leaves' cost after each."""
    _, gain, n_splits, decrease = _weakest_links(tree)
    alpha = gain / n_splits
    order = alpha.argsort(kind="stable")
    leaf_cost = costs(tree)[~tree.is_split].sum()
    path = np.append(0.0, alpha[order]), leaf_cost + np.append(0.0, decrease[order].cumsum())
    return path[0] * cost_units(tree), path[1] * cost_units(tree)


def _weakest_links(trees: Trees) -> tuple[Array, Array, Array, Array]:
    """Return the (links,) top node, gain, size and decrease of each set of splits pruned as one.

    Going up, each split absorbs the links below it whose mean gain is at least its own, since
    they would outlast it. Absorbing raises the mean, so the choice is repeated until it holds.
    For example, a split that gains 1 above two that gain 4 and 2 absorbs the first, making a mean
    of 2.5. The second is weaker than that, and is pruned earlier, on its own.
    """
    own_gain, parent = gains(trees), trees.parents()
    node = owner = np.empty(0, dtype=np.intp)
    own_decrease = decreases(trees)
    gain = n_splits = decrease = np.empty(0)
    for split in reversed(trees.splits_by_depth):
        owner = split.searchsorted(parent.take(owner))
        mean = gain / n_splits
        absorbed = np.ones(len(node), dtype=bool)
        while True:
            total = own_gain.take(split) + np.bincount(owner, gain * absorbed, len(split))
            size = 1.0 + np.bincount(owner, n_splits * absorbed, len(split))
            too_weak = absorbed & (mean < (total / size).take(owner) * (1 - TIE_TOLERANCE))
            if not too_weak.any():
                break
            absorbed &= ~too_weak
        removed = own_decrease.take(split) + np.bincount(owner, decrease * absorbed, len(split))
        decrease = np.concatenate([decrease[~absorbed], removed])
        node = np.concatenate([node[~absorbed], split])
        owner = np.concatenate([split.take(owner[~absorbed]), split])
        gain = np.concatenate([gain[~absorbed], total])
        n_splits = np.concatenate([n_splits[~absorbed], size])
    return node, gain, n_splits, decrease
