"""Limits on a tree's size: a budget of leaves, and cost-complexity pruning."""

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.criteria import Criterion
from arraywood._cart.ordering import best_first_turns
from arraywood._cart.rules import TIE_TOLERANCE
from arraywood._cart.trees import Trees


class LeafBudget:
    """Spares level-wise growth the splits that best-first growth would never reach.

    Best-first growth reaches splits in order of their *bottleneck*, the least gain on the path
    down to them. A split is hopeless once enough others have a wider one.
    """

    def __init__(self, n_trees: int, max_leaf_nodes: int) -> None:
        self._max_splits = max_leaf_nodes - 1
        self._n_trees = n_trees
        self._tree = np.empty(0, dtype=np.intp)
        self._bottleneck = np.empty(0)
        self._inherited = np.full(n_trees, np.inf)

    def admit(self, tree: Array, place: Array, gain: Array, splitting: Array) -> Array:
        """Flag which of the splitting nodes of the next depth have hope. All are (nodes,)."""
        bottleneck = np.minimum(gain, self._inherited.take(place))
        self._tree = np.concatenate([self._tree, tree[splitting]])
        self._bottleneck = np.concatenate([self._bottleneck, bottleneck[splitting]])
        widest_first = self._bottleneck[np.lexsort((-self._bottleneck, self._tree))]
        n_splits = np.bincount(self._tree, minlength=self._n_trees)
        full = n_splits >= self._max_splits
        bar = np.full(self._n_trees, -np.inf)
        bar[full] = widest_first[bounds_of(n_splits)[:-1][full] + self._max_splits - 1]
        # The margin covers gains that `best_first_turns` will count as equal.
        admitted = splitting & (bottleneck >= bar.take(tree) * (1 - 1e-6) - 2 * TIE_TOLERANCE)
        self._inherited = bottleneck[admitted][place[admitted].argsort()].repeat(2)
        return admitted


def keep_best_first(trees: Trees, criterion: Criterion, max_leaf_nodes: int) -> Trees:
    """Cut each tree back to the splits that best-first growth makes within the budget."""
    return trees.cut_back(best_first_turns(trees, criterion) < max_leaf_nodes - 1)


def prune(trees: Trees, criterion: Criterion, alpha: float) -> Trees:
    """Remove every branch that gains no more than `alpha` for each leaf that it adds."""
    node, gain, n_splits, _ = _weakest_links(trees, criterion)
    stays_split = trees.is_split.copy()
    stays_split[node] = gain / n_splits > alpha * (1 + TIE_TOLERANCE)
    return trees.cut_back(stays_split)


def pruning_path(tree: Trees, criterion: Criterion) -> tuple[Array, Array]:
    """Return the (steps,) alphas at which one tree shrinks, and its leaves' cost after each."""
    _, gain, n_splits, decrease = _weakest_links(tree, criterion)
    alpha = gain / n_splits
    order = alpha.argsort(kind="stable")
    leaf_cost = tree.costs(criterion)[~tree.is_split].sum()
    return np.append(0.0, alpha[order]), leaf_cost + np.append(0.0, decrease[order].cumsum())


def _weakest_links(trees: Trees, criterion: Criterion) -> tuple[Array, Array, Array, Array]:
    """Return the (links,) top node, gain, size and decrease of each set of splits pruned as one.

    Going up, each split absorbs the links below it whose mean gain is at least its own, since
    they would outlast it. Absorbing raises the mean, so the choice is repeated until it holds.
    """
    own_gain, parent = trees.gains(criterion), trees.parents()
    node = owner = np.empty(0, dtype=np.intp)
    own_decrease = trees.decreases(criterion)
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
