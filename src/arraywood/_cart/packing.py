"""Trees as the fewest plain arrays that determine them, and the checked way back."""

from typing import Any

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.categories import RARE, LevelSets
from arraywood._cart.criteria import output_slices
from arraywood._cart.trees import Trees


def pack_trees(trees: Trees) -> dict[str, Array]:
    """Return the arrays that ``docs/model-format.md`` lists for trees."""
    split, leaf = trees.is_split, ~trees.is_split
    on_levels = np.isnan(trees.threshold).nonzero()[0]
    sets, is_pool = trees.levels, trees.levels.level == RARE
    set_of_key = on_levels.searchsorted(sets.node)
    saw_rare, rare_left = np.zeros((2, len(on_levels)), dtype=bool)
    saw_rare[set_of_key[is_pool]], rare_left[set_of_key[is_pool]] = True, sets.goes_left[is_pool]
    chance = np.zeros(trees.n_nodes, np.float32) if trees.chance is None else trees.chance
    packed = {
        "tree_sizes": _narrow(np.diff(trees.offsets)),
        "is_split": split,
        "feature": _narrow(trees.feature[split]),
        "threshold": trees.threshold[split],
        "margin_power": trees.margin_power[split],
        "saw_missing": trees.saw_missing[split],
        "missing_left": trees.missing_left[split],
        "leaf_rows": _narrow(trees.n_rows[leaf]),
        "leaf_counts": _narrow(trees.counts.compress(leaf, axis=1)),
        "set_sizes": _narrow(np.bincount(set_of_key[~is_pool], minlength=len(on_levels))),
        "level": _narrow(sets.level[~is_pool]),
        "level_left": sets.goes_left[~is_pool],
        "saw_rare": saw_rare,
        "rare_left": rare_left,
        "chance": chance.take(on_levels),
    }
    if trees.clipped is not None:
        packed["clipped"] = trees.clipped
    if trees.first_seen is not None:
        packed["first_seen"] = _narrow(trees.first_seen)
    return packed


def _narrow(values: Array) -> Array:
    """Return non-negative integers in the smallest type that holds them; floats as they are."""
    if values.dtype.kind == "f":
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def unpack_trees(packed: dict[str, Any], n_classes: tuple[int, ...], n_levels: Array) -> Trees:
    """Rebuild trees, raising ValueError unless the arrays describe real ones.

    `n_levels` is (features,): a categorical column's number of levels, and -1 for the others.
    """
    is_split = _field(packed, "is_split", "b", (None,))
    offsets = _tree_offsets(_field(packed, "tree_sizes", "u", (None,)), is_split)
    split, leaf = is_split.nonzero()[0], (~is_split).nonzero()[0]
    leaf_counts = _field(packed, "leaf_counts", "uf", (sum(n_classes), len(leaf)))
    leaf_rows = _field(packed, "leaf_rows", "u", leaf.shape)
    is_whole = leaf_counts.dtype.kind == "u"
    with np.errstate(over="ignore", invalid="ignore"):
        for classes in output_slices(n_classes):
            weight = leaf_counts[classes].sum(axis=0, dtype=np.float64)
            _require(leaf_counts.min() >= 0 and weight.min() > 0, "a leaf has no weight")
            _require(_fits(weight, offsets, 2**31 if is_whole else np.inf), "weights overflow")
    _require(leaf_rows.min() > 0 and _fits(leaf_rows, offsets, 2**31), "row counts are impossible")

    counts = np.zeros((sum(n_classes), len(is_split)), dtype=np.int32 if is_whole else np.float64)
    n_rows = np.zeros(len(is_split), dtype=np.int32)
    counts[:, leaf], n_rows[leaf] = leaf_counts, leaf_rows
    trees = Trees.of_leaves(offsets, n_classes, n_rows, counts)

    feature = _field(packed, "feature", "u", split.shape)
    _require((feature < len(n_levels)).all(), "a split names a feature that does not exist")
    threshold = _field(packed, "threshold", "f", split.shape)
    on_levels = np.isnan(threshold)
    _require((on_levels == (n_levels[feature] >= 0)).all(), "a split does not suit its column")
    flags = (_field(packed, name, "b", split.shape) for name in ("saw_missing", "missing_left"))
    margin_power = _field(packed, "margin_power", "i", split.shape)
    _require(((margin_power > -1100) & (margin_power < 1024)).all(), "a margin is impossible")
    trees.set_splits(split, feature, threshold, margin_power, *flags)
    trees.add_up(trees.n_rows, trees.counts)
    trees.levels = _level_sets(packed, split[on_levels], n_levels[feature[on_levels]])
    chance = _field(packed, "chance", "f", (int(on_levels.sum()),))
    _require(((chance >= 0) & (chance <= 1)).all(), "a share of chance is impossible")
    if chance.any():
        trees.chance = np.zeros(trees.n_nodes, dtype=np.float32)
        trees.chance[split[on_levels]] = chance

    if "clipped" in packed:
        trees.clipped = clipped = _field(packed, "clipped", "f", is_split.shape)
        _require(n_classes == (2,) and not (abs(clipped - 0.5) > 0.5).any(), "bad clipped shares")
    if "first_seen" in packed:
        first_seen = _field(packed, "first_seen", "u", (len(n_classes), len(is_split)))
        _require((first_seen.max(axis=1) < n_classes).all(), "a node predicts an unknown class")
        trees.first_seen = first_seen.astype(np.intp)
    return trees


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"The stored trees are invalid: {fault}.")


def _field(packed: dict[str, Any], name: str, kinds: str, shape: tuple[int | None, ...]) -> Array:
    """Return one array, of one of these dtype kinds and this shape, where None is any size."""
    array = packed.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"The stored trees are invalid: {name} is absent or has the wrong dtype.")
    sizes_match = all(want in (None, size) for want, size in zip(shape, array.shape, strict=False))
    _require(array.ndim == len(shape) and sizes_match, f"{name} has the wrong shape")
    return np.asarray(array)


def _tree_offsets(sizes: Array, is_split: Array) -> Array:
    """Return the (trees + 1,) offsets, if (nodes,) `is_split` forms trees of (trees,) sizes.

    In breadth-first order a split adds two nodes to the queue and every node takes one off.
    The flags form a tree exactly when its queue first runs empty at its last node.
    """
    _require(len(sizes) and sizes.min() > 0 and sizes.max() <= len(is_split), "bad tree sizes")
    offsets = bounds_of(sizes.astype(np.intp))
    _require(offsets[-1] == len(is_split), "the tree sizes do not add up to the nodes")
    roots_so_far = np.arange(1, len(sizes) + 1).repeat(np.diff(offsets))
    queued = (2 * is_split.astype(np.intp) - 1).cumsum() + roots_so_far
    _require(np.array_equal((queued <= 0).nonzero()[0], offsets[1:] - 1), "nodes do not form trees")
    return offsets


def _fits(per_leaf: Array, offsets: Array, limit: float) -> bool:
    """Whether each tree's sum of (leaves,) values is below `limit`."""
    first_leaf = bounds_of(np.diff(offsets) // 2 + 1)[:-1]
    return bool((np.add.reduceat(per_leaf, first_leaf, dtype=np.float64) < limit).all())


def _level_sets(packed: dict[str, Any], node: Array, n_levels: Array) -> LevelSets:
    """Return the sets of the (n,) categorical splits, whose columns have (n,) levels."""
    sizes = _field(packed, "set_sizes", "u", node.shape)
    level = _field(packed, "level", "u", (None,))
    saw_rare, rare_left = (_field(packed, n, "b", node.shape) for n in ("saw_rare", "rare_left"))
    is_possible = ((sizes > 0) | saw_rare) & (sizes <= n_levels)
    _require(is_possible.all(), "a set of levels has an impossible size")
    sizes = sizes.astype(np.intp)
    _require(sizes.sum() == len(level), "the sets of levels do not add up")
    _require((level < n_levels.repeat(sizes)).all(), "a split names a level that does not exist")
    goes_left = _field(packed, "level_left", "b", level.shape)
    sets = LevelSets.of(node.repeat(sizes), level.astype(np.int64), goes_left)
    _require((np.diff(sets.keys) > 0).all(), "the levels of a split are not in order")
    return LevelSets.join([sets, LevelSets.of(node[saw_rare], np.array(RARE), rare_left[saw_rare])])
