"""Trees as the fewest plain arrays that determine them, and the checked way back."""

from numbers import Real
from typing import Any

import numpy as np

from arraywood._cart.criteria import CLASS_CRITERIA, NUMBER_CRITERIA, output_slices
from arraywood._cart.node_values import ClassCounts, NodeValues, NumberSummaries
from arraywood._cart.quantiles import LEVELS, Calibration, KeptTargets
from arraywood._cart.trees import RARE, LevelSets, Trees
from arraywood._columns.calendar import DAY, PART_NAMES, Clock, DatePart
from arraywood._columns.schema import Schema
from arraywood._models.calibration import ClassCalibration, ForestCalibration, NumberCalibration
from arraywood._models.trees import TreeSettings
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
    packed: dict[str, Any], criterion: str, widths: tuple[int, ...], n_levels: Array
) -> Trees:
    """Rebuild trees, raising ValueError unless the arrays describe real ones.

    `widths` has each output's number of classes, or 1 for numbers. `n_levels` is (features,): the
    number of unordered levels in a column, and -1 for the other kinds.
    """
    is_split = stored_array(packed, "is_split", "b", (None,))
    offsets = _tree_offsets(stored_array(packed, "tree_sizes", "u", (None,)), is_split)
    split = is_split.nonzero()[0]
    leaf = (~is_split).nonzero()[0]
    leaf_rows = stored_array(packed, "leaf_rows", "u", leaf.shape)
    require(leaf_rows.min() > 0 and _fits(leaf_rows, offsets, 2**31), "row counts are impossible")
    n_rows = np.zeros(len(is_split), dtype=np.int32)
    n_rows[leaf] = leaf_rows
    values: NodeValues
    if criterion in CLASS_CRITERIA:
        values = _class_counts(packed, criterion, widths, offsets, leaf)
    else:
        values = _number_summaries(packed, criterion, len(widths), len(is_split))
    trees = Trees.of_leaves(offsets, values, n_rows)

    feature = stored_array(packed, "feature", "u", split.shape)
    require((feature < len(n_levels)).all(), "a split names a feature that does not exist")
    threshold = stored_array(packed, "threshold", "f", split.shape)
    on_levels = np.isnan(threshold)
    require((on_levels == (n_levels[feature] >= 0)).all(), "a split does not suit its column")
    flags = (
        stored_array(packed, name, "b", split.shape) for name in ("saw_missing", "missing_left")
    )
    margin_power = stored_array(packed, "margin_power", "i", split.shape)
    require(((margin_power > -1100) & (margin_power < 1024)).all(), "a margin is impossible")
    trees.set_splits(split, feature, threshold, margin_power, *flags)
    trees.add_up(trees.n_rows, *[values.counts] if isinstance(values, ClassCounts) else [])
    trees.levels = _level_sets(packed, split[on_levels], n_levels[feature[on_levels]])
    chance = stored_array(packed, "chance", "f", (int(on_levels.sum()),))
    require(((chance >= 0) & (chance <= 1)).all(), "a share of chance is impossible")
    trees.chance[split[on_levels]] = chance

    return trees


def _class_counts(
    packed: dict[str, Any], criterion: str, n_classes: tuple[int, ...], offsets: Array, leaf: Array
) -> ClassCounts:
    """Return class weights that are set at the (leaves,) leaves, and zero at the splits."""
    leaf_counts = stored_array(packed, "leaf_counts", "uf", (sum(n_classes), len(leaf)))
    is_whole = leaf_counts.dtype.kind == "u"
    n_nodes = int(offsets[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        for classes in output_slices(n_classes):
            weight = leaf_counts[classes].sum(axis=0, dtype=np.float64)
            require(leaf_counts.min() >= 0 and weight.min() > 0, "a leaf has no weight")
            require(_fits(weight, offsets, 2**31 if is_whole else np.inf), "weights overflow")
    counts = np.zeros((sum(n_classes), n_nodes), dtype=np.int32 if is_whole else np.float64)
    counts[:, leaf] = leaf_counts
    values = ClassCounts(criterion, n_classes, counts)
    if "clipped" in packed:
        values.clipped = clipped = stored_array(packed, "clipped", "f", (n_nodes,))
        require(n_classes == (2,) and not (abs(clipped - 0.5) > 0.5).any(), "bad clipped shares")
    if "first_seen" in packed:
        first_seen = stored_array(packed, "first_seen", "u", (len(n_classes), n_nodes))
        require((first_seen.max(axis=1) < n_classes).all(), "a node predicts an unknown class")
        values.first_seen = first_seen.astype(np.intp)
    return values


def _number_summaries(
    packed: dict[str, Any], criterion: str, n_outputs: int, n_nodes: int
) -> NumberSummaries:
    require(criterion in NUMBER_CRITERIA, "their criterion is unknown")
    weight, value, deviation = (
        stored_array(packed, name, "f", shape).astype(np.float64, copy=False)
        for name, shape in (
            ("weight", (n_nodes,)),
            ("value", (n_outputs, n_nodes)),
            ("deviation", (n_nodes,)),
        )
    )
    require(all(np.isfinite(each).all() for each in (weight, value, deviation)), "not finite")
    require(weight.min() > 0 and deviation.min() >= 0, "a weight or a deviation is impossible")
    return NumberSummaries(criterion, weight, value, deviation)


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
    require(len(sizes) and sizes.min() > 0 and sizes.max() <= len(is_split), "bad tree sizes")
    offsets = bounds_of(sizes.astype(np.intp))
    require(offsets[-1] == len(is_split), "the tree sizes do not add up to the nodes")
    roots_so_far = np.arange(1, len(sizes) + 1).repeat(np.diff(offsets))
    queued = (2 * is_split.astype(np.intp) - 1).cumsum() + roots_so_far
    require(np.array_equal((queued <= 0).nonzero()[0], offsets[1:] - 1), "nodes do not form trees")
    return offsets


def _fits(per_leaf: Array, offsets: Array, limit: float) -> bool:
    """Whether each tree's sum of (leaves,) values is below `limit`."""
    first_leaf = bounds_of(np.diff(offsets) // 2 + 1)[:-1]
    return bool((np.add.reduceat(per_leaf, first_leaf, dtype=np.float64) < limit).all())


def _level_sets(packed: dict[str, Any], node: Array, n_levels: Array) -> LevelSets:
    """Return the sets of the (n,) categorical splits, whose columns have (n,) levels."""
    sizes = stored_array(packed, "set_sizes", "u", node.shape)
    level = stored_array(packed, "level", "u", (None,))
    saw_rare, rare_left = (
        stored_array(packed, n, "b", node.shape) for n in ("saw_rare", "rare_left")
    )
    is_possible = ((sizes > 0) | saw_rare) & (sizes <= n_levels)
    require(is_possible.all(), "a set of levels has an impossible size")
    sizes = sizes.astype(np.intp)
    require(sizes.sum() == len(level), "the sets of levels do not add up")
    require((level < n_levels.repeat(sizes)).all(), "a split names a level that does not exist")
    goes_left = stored_array(packed, "level_left", "b", level.shape)
    sets = LevelSets.of(node.repeat(sizes), level.astype(np.int64), goes_left)
    require((np.diff(sets.keys) > 0).all(), "the levels of a split are not in order")
    return LevelSets.join([sets, LevelSets.of(node[saw_rare], np.array(RARE), rare_left[saw_rare])])


def require(condition: Any, fault: str) -> None:
    """Raise ValueError about the stored trees unless `condition` holds."""
    if not condition:
        raise ValueError(f"The stored trees are invalid: {fault}.")


def stored_array(
    packed: dict[str, Any], name: str, kinds: str, shape: tuple[int | None, ...]
) -> Array:
    """Return one array, of one of these dtype kinds and this shape, where None is any size."""
    array = packed.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"The stored trees are invalid: {name} is absent or has the wrong dtype.")
    sizes_match = all(want in (None, size) for want, size in zip(shape, array.shape, strict=False))
    require(array.ndim == len(shape) and sizes_match, f"{name} has the wrong shape")
    return np.asarray(array)


def narrowed(values: Array) -> Array:
    """Return non-negative integers in the smallest type that holds them; floats as they are."""
    if values.dtype.kind == "f":
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def pack_date_part(part: DatePart) -> dict[str, Any]:
    """Return what ``docs/model-format.md`` lists for a part of a date."""
    return {"column": part.column, "name": part.name, **part.clock._asdict()}


def unpack_date_part(packed: dict[str, Any], schema: Schema) -> DatePart:
    """Undo `pack_date_part`, raising ValueError unless the part suits the columns."""
    column, name = packed["column"], packed["name"]
    is_known = type(column) is int and 0 <= column < schema.n_columns and name in PART_NAMES
    require(is_known and "date" in schema.columns[column].kind, "a part of a date is impossible")
    changes = stored_array(packed, "changes", "f", (None,))
    offsets = stored_array(packed, "offsets", "f", (len(changes) + 1,))
    require((np.diff(changes) > 0).all() and (abs(offsets) < DAY).all(), "a clock is impossible")
    return DatePart(column, name, Clock(changes, offsets))


def pack_kept_targets(kept: KeptTargets) -> dict[str, Any]:
    """Return the arrays that ``docs/model-format.md`` lists for kept targets."""
    calibration = kept.calibration and kept.calibration._asdict()
    rows = {"y": kept.y, "weight": kept.weight, "leaf": kept.leaf}
    return rows | {"calibration": calibration, "n_judged": kept.n_judged}


def unpack_kept_targets(packed: dict[str, Any], trees: Trees) -> KeptTargets:
    """Undo `pack_kept_targets`, raising ValueError unless the arrays suit the trees."""
    y = stored_array(packed, "y", "f", (len(trees.values.widths), None))
    weight = stored_array(packed, "weight", "f", y.shape[1:])
    leaf = stored_array(packed, "leaf", "u", (trees.n_trees, *weight.shape))
    is_weight = (weight > 0) & (weight < np.inf)
    require(y.size and np.isfinite(y).all() and is_weight.all(), "kept targets are impossible")
    require((leaf.max(axis=1) < np.diff(trees.offsets)).all(), "a kept target has no leaf")
    calibration = None
    if (stored := packed["calibration"]) is not None:
        shape = len(y), len(LEVELS)
        calibration = Calibration(
            *(stored_array(stored, n, "f", shape) for n in Calibration._fields)
        )
        is_valid = np.isfinite(calibration).all() and (abs(calibration.levels - 0.5) <= 0.5).all()
        require(is_valid and (np.diff(calibration) >= 0).all(), "the calibration is impossible")
    n_judged = packed["n_judged"]
    require(n_judged is None or type(n_judged) is int, "the calibration's rows are no number")
    return KeptTargets(y, weight, leaf, trees.offsets, calibration, n_judged)


def pack_calibration(calibration: ForestCalibration) -> dict[str, Array]:
    """Return the arrays that ``docs/model-format.md`` lists for a forest's calibration."""
    return {name: each for name, each in calibration._asdict().items() if name != "widths"}


def unpack_calibration(packed: dict[str, Any], values: NodeValues) -> ForestCalibration:
    """Undo `pack_calibration`, raising ValueError unless the arrays suit trees with such values."""
    has_classes = isinstance(values, ClassCounts)
    names = ClassCalibration._fields[1:] if has_classes else NumberCalibration._fields
    arrays = [stored_array(packed, name, "f", (sum(values.widths),)) for name in names]
    require(np.isfinite(arrays).all(), "the calibration is not finite")
    if has_classes:
        require(
            np.min(arrays[:2]) > 0 and np.abs(arrays).max() < 100, "the calibration is impossible"
        )
        return ClassCalibration(values.widths, *arrays)
    line = NumberCalibration(*arrays)
    is_possible = (line.slope > 0) & (line.lowest <= line.highest)
    require(is_possible.all(), "the calibration is impossible")
    return line


def unpack_settings(packed: Any, n_trees: int) -> list[TreeSettings]:
    """Return each tree's settings, raising ValueError unless they are such."""
    require(isinstance(packed, list) and len(packed) == n_trees, "their settings do not add up")
    settings = [TreeSettings(*each) for each in packed]
    for splitter, max_features, least_rows in settings:
        sizes = (
            [least_rows] if max_features in (None, "sqrt", "log2") else [least_rows, max_features]
        )
        are_sizes = all(isinstance(each, Real) and 0 < float(each) < np.inf for each in sizes)
        require(splitter in ("best", "random") and are_sizes, "a tree's settings are impossible")
    return settings
