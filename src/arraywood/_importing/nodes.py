"""The nodes of scikit-learn's fitted trees as our `Trees`."""

from typing import Any

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart import NUMBER_CRITERIA, RARE, ClassCounts, LevelSets, NumberSummaries, Trees
from arraywood._sklearn_private import left_codes_of


def unrounded_thresholds(threshold: Array) -> Array:
    """Return the (n,) limits t for which ``x <= t`` exactly when ``float32(x) <= threshold``.

    With a threshold of 1, the next float32 is 1 + 2**-23. All that is below halfway there rounds
    down to 1, and so does the halfway point itself, since a tie goes to the even neighbour.
    """
    with np.errstate(over="ignore"):
        low = threshold.astype(np.float32)
        low = np.where(low > threshold, np.nextafter(low, np.float32(-np.inf)), low)
        middle = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)


def imported_tree(tree: Any, criterion: str, n_levels: Array, unseen_code: float) -> Trees:
    """Convert a ``tree_``. `n_levels` is (features,), with 0 for a column of numbers.

    `unseen_code` is what their encoder gives an unseen level; NaN if it counts as missing.
    """
    node = breadth_first(tree)
    n_rows = tree.n_node_samples[node].astype(np.int32)
    trees = Trees.of_leaves(np.array([0, len(node)]), _values(tree, node, criterion), n_rows)
    split = (tree.children_left[node] >= 0).nonzero()[0]
    theirs = node[split]
    feature = tree.feature[theirs]
    missing_left = tree.missing_go_to_left[theirs] != 0
    on_levels = n_levels.take(feature) > 0
    threshold = np.where(on_levels, np.nan, unrounded_thresholds(tree.threshold[theirs]))
    # Training values were float32, and their gaps are not recorded.
    margin_power = np.maximum(np.frexp(threshold)[1] - 27, -152)
    # Without missing values in training, they go with the larger side.
    sizes = [
        tree.n_node_samples[each[theirs]] for each in (tree.children_left, tree.children_right)
    ]
    saw_missing = np.isinf(threshold) | (missing_left != (sizes[0] > sizes[1]))
    trees.set_splits(split, feature, threshold, margin_power, saw_missing, missing_left)
    if on_levels.any():
        sizes_of_sets = n_levels.take(feature[on_levels])
        level = np.arange(sizes_of_sets.sum()) - bounds_of(sizes_of_sets)[:-1].repeat(sizes_of_sets)
        goes_left = left_codes_of(tree, theirs[on_levels].repeat(sizes_of_sets), level)
        trees.levels = LevelSets.of(split[on_levels].repeat(sizes_of_sets), level, goes_left)
        if not np.isnan(unseen_code):
            left = left_codes_of(tree, theirs[on_levels], np.full(on_levels.sum(), unseen_code))
            apart = left != missing_left[on_levels]
            pools = LevelSets.of(split[on_levels][apart], np.array(RARE), left[apart])
            trees.levels = LevelSets.join([trees.levels, pools])
    if isinstance(trees.values, ClassCounts):
        trees.add_up(trees.values.counts)
    return trees


def breadth_first(tree: Any) -> Array:
    """Return the (nodes,) nodes of a ``tree_``, a depth at a time."""
    left = tree.children_left
    right = tree.children_right
    depths = [np.zeros(1, dtype=np.intp)]
    while len(split := depths[-1][left[depths[-1]] >= 0]):
        depths.append(np.column_stack([left[split], right[split]]).ravel())
    return np.concatenate(depths)


def _values(tree: Any, node: Array, criterion: str) -> ClassCounts | NumberSummaries:
    weight, value = tree.weighted_n_node_samples[node], tree.value[node]
    if criterion in NUMBER_CRITERIA:
        deviation = np.fmax(tree.impurity[node], 0) ** (1 / NUMBER_CRITERIA[criterion].power)
        return NumberSummaries(criterion, weight, np.ascontiguousarray(value[:, :, 0].T), deviation)
    widths = tuple(tree.n_classes.tolist())
    shares = np.concatenate([value[:, output, :width].T for output, width in enumerate(widths)])
    counts = np.maximum(shares * weight, 0)
    whole = np.rint(shares * weight)
    # Whole counts give back the very bits of their shares.
    is_whole = (
        weight[0] < 2**31 and np.array_equal(whole / weight, shares) and not (weight % 1).any()
    )
    return ClassCounts(
        criterion, widths, np.ascontiguousarray(whole.astype(np.int32) if is_whole else counts)
    )
