"""Trees as the fewest plain arrays that determine them, and the checked way back."""

import numpy as np

from arraywood._cart.criteria import CLASS_CRITERIA, NUMBER_CRITERIA, output_slices
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.trees import RARE, LevelSets, Trees
from arraywood._interop.stored import NOT_NEGATIVE, POSITIVE, SHARE, Stored, narrowed, require
from arraywood._utils.arrays import Array, bounds_of


def pack_trees(trees: Trees) -> dict[str, Array]:
    """Return the arrays that ``docs/model-format.md`` lists for trees."""
    split, leaf = trees.is_split.nonzero()[0], (~trees.is_split).nonzero()[0]
    on_levels = np.isnan(trees.threshold).nonzero()[0]
    sets = trees.levels
    is_pool = trees.levels.level == RARE
    set_of_key = on_levels.searchsorted(sets.node)
    saw_rare, rare_left = np.zeros((2, len(on_levels)), dtype=bool)
    saw_rare[set_of_key[is_pool]], rare_left[set_of_key[is_pool]] = True, sets.goes_left[is_pool]
    return _pack_values(trees.values, leaf) | {
        "tree_sizes": narrowed(np.diff(trees.offsets)),
        "is_split": trees.is_split,
        "feature": narrowed(trees.feature[split]),
        "threshold": trees.threshold[split],
        "margin_power": trees.margin_power[split],
        "saw_missing": trees.saw_missing[split],
        "missing_left": trees.missing_left[split],
        "leaf_rows": narrowed(trees.n_rows[leaf]),
        "set_sizes": narrowed(np.bincount(set_of_key[~is_pool], minlength=len(on_levels))),
        "level": narrowed(sets.level[~is_pool]),
        "level_left": sets.goes_left[~is_pool],
        "saw_rare": saw_rare,
        "rare_left": rare_left,
        "chance": trees.chance.take(on_levels),
    }


def unpack_trees(
    stored: Stored, criterion: str, n_classes: tuple[int, ...] | None, n_levels: Array
) -> Trees:
    """Rebuild trees, raising ValueError unless the arrays describe real ones.

    `n_classes` is each output's, or None for a regressor. `n_levels` is (features,): the number of
    unordered levels in a column, and -1 for the other kinds.
    """
    is_split = stored.array("is_split", "b", (None,))
    offsets = _tree_offsets(stored.array("tree_sizes", "u", (None,), (1, len(is_split))), is_split)
    split, leaf = is_split.nonzero()[0], (~is_split).nonzero()[0]
    leaf_rows = stored.array("leaf_rows", "u", leaf.shape, POSITIVE)
    require(_fits(leaf_rows, offsets, 2**31), "a tree has too many rows")
    n_rows = np.zeros(len(is_split), dtype=np.int32)
    n_rows[leaf] = leaf_rows
    criteria = NUMBER_CRITERIA if n_classes is None else CLASS_CRITERIA
    require(criterion in criteria, "the criterion is unknown")
    values: NodeValues
    if n_classes is None:
        values = _number_summaries(stored, criterion, len(is_split))
    else:
        values = _class_counts(stored, criterion, n_classes, offsets, leaf)
    require(values.widths, "there is no output")
    trees = Trees.of_leaves(offsets, values, n_rows)

    feature = stored.array("feature", "u", split.shape)
    require((feature < len(n_levels)).all(), "a split names a feature that does not exist")
    threshold = stored.array("threshold", "f", split.shape, None)
    on_levels = np.isnan(threshold)
    require((on_levels == (n_levels[feature] >= 0)).all(), "a split does not suit its column")
    margin_power = stored.array("margin_power", "i", split.shape, (-1099, 1023))
    flags = (stored.array(name, "b", split.shape) for name in ("saw_missing", "missing_left"))
    trees.set_splits(split, feature, threshold, margin_power, *flags)
    trees.add_up(trees.n_rows, *[values.counts] if isinstance(values, ClassCounts) else [])
    trees.levels = _level_sets(stored, split[on_levels], n_levels[feature[on_levels]])
    trees.chance[split[on_levels]] = stored.array("chance", "f", (int(on_levels.sum()),), SHARE)
    return trees


def _class_counts(
    stored: Stored, criterion: str, n_classes: tuple[int, ...], offsets: Array, leaf: Array
) -> ClassCounts:
    """Return class weights that are set at the (leaves,) leaves, and zero at the splits."""
    leaf_counts = stored.array("leaf_counts", "uf", (sum(n_classes), len(leaf)), NOT_NEGATIVE)
    is_whole = leaf_counts.dtype.kind == "u"
    n_nodes = int(offsets[-1])
    with np.errstate(over="ignore"):
        for classes in output_slices(n_classes):
            weight = leaf_counts[classes].sum(axis=0, dtype=np.float64)
            require(weight.min() > 0, "a leaf has no weight")
            require(_fits(weight, offsets, 2**31 if is_whole else np.inf), "weights overflow")
    counts = np.zeros((sum(n_classes), n_nodes), dtype=np.int32 if is_whole else np.float64)
    counts[:, leaf] = leaf_counts
    if (clipped := stored.optional("clipped", "f", (n_nodes,), None)) is not None:
        require(n_classes == (2,) and not (abs(clipped - 0.5) > 0.5).any(), "bad clipped shares")
    if (first_seen := stored.optional("first_seen", "u", (len(n_classes), n_nodes))) is not None:
        require((first_seen.max(axis=1) < n_classes).all(), "a node predicts an unknown class")
        first_seen = first_seen.astype(np.intp)
    return ClassCounts(criterion, n_classes, counts, clipped, first_seen)


def _number_summaries(stored: Stored, criterion: str, n_nodes: int) -> NumberSummaries:
    arrays = (
        stored.array("weight", "f", (n_nodes,), POSITIVE),
        stored.array("value", "f", (None, n_nodes)),
        stored.array("deviation", "f", (n_nodes,), NOT_NEGATIVE),
    )
    return NumberSummaries(criterion, *(each.astype(np.float64, copy=False) for each in arrays))


def _pack_values(values: NodeValues, leaf: Array) -> dict[str, Array]:
    if isinstance(values, NumberSummaries):
        return {
            "weight": values.weight,
            "value": np.ascontiguousarray(values.value),
            "deviation": values.deviation,
        }
    packed = {"leaf_counts": narrowed(values.counts.take(leaf, axis=1))}
    if values.clipped is not None:
        packed["clipped"] = values.clipped
    if values.first_seen is not None:
        packed["first_seen"] = narrowed(values.first_seen)
    return packed


def _tree_offsets(sizes: Array, is_split: Array) -> Array:
    """Return the (trees + 1,) offsets, if (nodes,) `is_split` forms trees of (trees,) sizes.

    In breadth-first order a split adds two nodes to the queue and every node takes one off.
    The flags form a tree exactly when its queue first runs empty at its last node.
    """
    offsets = bounds_of(sizes.astype(np.intp))
    require(0 < offsets[-1] == len(is_split), "the tree sizes do not add up to the nodes")
    roots_so_far = np.arange(1, len(sizes) + 1).repeat(np.diff(offsets))
    queued = (2 * is_split.astype(np.intp) - 1).cumsum() + roots_so_far
    require(np.array_equal((queued <= 0).nonzero()[0], offsets[1:] - 1), "nodes do not form trees")
    return offsets


def _fits(per_leaf: Array, offsets: Array, limit: float) -> bool:
    """Whether each tree's sum of (leaves,) values is below `limit`."""
    first_leaf = bounds_of(np.diff(offsets) // 2 + 1)[:-1]
    return bool((np.add.reduceat(per_leaf, first_leaf, dtype=np.float64) < limit).all())


def _level_sets(stored: Stored, node: Array, n_levels: Array) -> LevelSets:
    """Return the sets of the (n,) categorical splits, whose columns have (n,) levels."""
    sizes = stored.array("set_sizes", "u", node.shape)
    saw_rare, rare_left = (stored.array(n, "b", node.shape) for n in ("saw_rare", "rare_left"))
    is_possible = ((sizes > 0) | saw_rare) & (sizes <= n_levels)
    require(is_possible.all(), "a set of levels has an impossible size")
    sizes = sizes.astype(np.intp)
    level = stored.array("level", "u", (sizes.sum(),))
    require((level < n_levels.repeat(sizes)).all(), "a split names a level that does not exist")
    goes_left = stored.array("level_left", "b", level.shape)
    sets = LevelSets.of(node.repeat(sizes), level.astype(np.int64), goes_left)
    require((np.diff(sets.keys) > 0).all(), "the levels of a split are not in order")
    return LevelSets.join([sets, LevelSets.of(node[saw_rare], np.array(RARE), rare_left[saw_rare])])
