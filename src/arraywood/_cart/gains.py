"""What each split of fitted trees is worth, and what follows: importances, order and pruning.

Costs are in each tree's `cost_units`.
"""

import numpy as np

from arraywood._cart import tuning
from arraywood._cart.rules import TIE_TOLERANCE
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, bounds_of, run_bounds, slices


def cost_units(trees: Trees) -> Array:
    """Return the (trees,) impurity that a cost of 1 stands for."""
    return trees.values.impurity_units(trees.offsets[:-1])


def costs(trees: Trees) -> Array:
    """Return the (nodes,) impurities times each node's share of its tree's weight."""
    return trees.values.costs(trees.offsets[:-1], np.diff(trees.offsets))


def _split_decreases(trees: Trees) -> tuple[Array, Array]:
    """Return the (splits,) nodes, and the cost that each removes, which is never negative."""
    cost, split = costs(trees), trees.is_split.nonzero()[0]
    # Without the roots, the nodes are the splits' pairs of children, in order.
    children = cost[1:] if trees.n_trees == 1 else np.delete(cost, trees.offsets[:-1])
    own = cost.take(split)
    decrease = own - children[::2] - children[1::2]
    decrease[~(decrease > own * TIE_TOLERANCE)] = 0
    return split, decrease


def decreases(trees: Trees) -> Array:
    """Return the (nodes,) cost that each split removes, and 0 at leaves."""
    split, decrease = _split_decreases(trees)
    return np.bincount(split, decrease, trees.n_nodes).astype(np.float64, copy=False)


def gains(trees: Trees) -> Array:
    """Return the (nodes,) `decreases`, less the share that is chance."""
    return decreases(trees) * (1 - trees.chance.astype(np.float64))


def importances(trees: Trees, credited: Array) -> Array:
    """Return the columns' gains, normalised in each tree, averaged and normalised again.

    `credited` is (features,): the column for which each feature's splits count.
    """
    total = np.zeros(len(credited))
    for part in slices(trees.n_trees, tuning.GAIN_NODES * trees.n_trees // trees.n_nodes):
        some = trees.select(part.start, part.stop)
        split, gain = _split_decreases(some)
        if some.chance.any():
            gain *= 1 - some.chance.take(split).astype(np.float64)
        n_splits = np.diff(some.offsets) // 2
        n_splits = n_splits[n_splits > 0]
        tree_gain = np.add.reduceat(gain, bounds_of(n_splits)[:-1])
        gain /= np.where(tree_gain > 0, tree_gain, 1).repeat(n_splits)
        total += np.bincount(some.feature.take(split), gain, len(total))
    return np.bincount(credited, total / (total.sum() or 1))


def preorder(trees: Trees) -> Array:
    """Return the (nodes,) number of each node within its tree, depth first and left first."""
    by_depth = trees.splits_by_depth
    size = np.ones(trees.n_nodes, dtype=np.intp)
    for parent in reversed(by_depth):
        left = trees.left.take(parent)
        size[parent] += size.take(left) + size.take(left + 1)
    number = np.zeros(trees.n_nodes, dtype=np.intp)
    for parent in by_depth:
        left = trees.left.take(parent)
        number[left] = number.take(parent) + 1
        number[left + 1] = number.take(left) + size.take(left)
    return number


def best_first_steps(trees: Trees) -> Array:
    """Return the (nodes,) step at which best-first growth makes each split; -1 for leaves.

    Such growth always takes the largest available gain, and of equal gains the earliest node. So a
    split waits for its *blocker*: its nearest ancestor that gains less than itself. Once that is
    split, everything that it blocked gains more than all else available. The steps are therefore a
    depth-first walk of the tree of blockers, with siblings in order of their gain.

    For example, let a root gain 5, its children A and B gain 2 and 3, and A's child C gain 9. The
    root, A and B have no blocker, and are taken by gain: root, B, A. C's blocker is A, so it comes
    straight after A, although it gains most.
    """
    # In single precision, gains that differ only by rounding are equal.
    priority = gains(trees).astype(np.float32)
    by_depth = trees.splits_by_depth
    blocker = trees.parents.copy()
    for split in by_depth:
        while len(
            split := split[(blocker[split] >= 0) & (priority[blocker[split]] >= priority[split])]
        ):
            blocker[split] = blocker.take(blocker.take(split))

    # The extra last element stands for the absent blocker, -1.
    size = np.ones(trees.n_nodes + 1, dtype=np.intp)
    for split in reversed(by_depth):
        np.add.at(size, blocker.take(split), size.take(split))

    split = trees.is_split.nonzero()[0]
    family = np.where(blocker[split] >= 0, blocker[split], -1 - trees.tree_of_node()[split])
    order = np.lexsort((-priority[split], family))
    split = split.take(order)
    bounds = run_bounds(family.take(order))
    before = size.take(split).cumsum() - size.take(split)
    step = np.full(trees.n_nodes + 1, -1)
    step[split] = before - before.take(bounds[:-1]).repeat(np.diff(bounds))
    for split in by_depth:
        step[split] += step.take(blocker.take(split)) + 1
    return step[:-1]


def best_first_order(trees: Trees) -> Array:
    """Return the (nodes,) number of each node within its tree, as best-first growth adds them."""
    split = trees.is_split.nonzero()[0]
    number = np.zeros(trees.n_nodes, dtype=np.intp)
    left = trees.left.take(split)
    number[left] = 2 * best_first_steps(trees).take(split) + 1
    number[left + 1] = number.take(left) + 1
    return number


def keep_best_first(trees: Trees, max_leaf_nodes: int) -> Trees:
    """Cut each tree back to the splits that best-first growth makes within the budget."""
    return trees.cut_back(best_first_steps(trees) < max_leaf_nodes - 1)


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
    own_gain, parent = gains(trees), trees.parents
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
