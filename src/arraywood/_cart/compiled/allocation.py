"""Allocating the state of the growing kernels, which allocate nothing themselves."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled import state, tuning
from arraywood._cart.compiled.buckets import WINDOW_FIELDS
from arraywood._cart.compiled.offers import MOST_OFFERS
from arraywood._cart.data.columns import Columns
from arraywood._cart.data.dense import RowMajorColumns
from arraywood._cart.data.sparse import SparseColumns
from arraywood._cart.rules.draws import draws_by_sorting
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Classes, Target

#: Entropy looks up whole weights below this in a table.
_MOST_LOGS = 1 << 21


def _empty(dtypes: str, size: int) -> list[Array]:
    """Return one array for each character: i for int32, q for int64 and d for float64."""
    return [
        np.empty(size, {"i": np.int32, "q": np.int64, "d": np.float64}[each]) for each in dtypes
    ]


def _own(array: Any, dtype: type) -> Array:
    """Return an array of the one kind that the kernels are compiled for. A worker's is read-only."""
    return np.require(array, dtype, ["C", "W", "A", "E"]).reshape(-1)


def _has_both_orders(columns: Columns) -> bool:
    return isinstance(columns, RowMajorColumns) and columns.table.size > columns.ranks.size


def fit_record(columns: Columns, target: Target, weights: Array, rules: Rules) -> Array:
    """Return an array of one `state.FIT` record, before the first tree."""
    is_whole = weights.dtype.kind == "i"
    with np.errstate(over="ignore"):
        least_gain = np.ldexp(rules.min_impurity_decrease, -target.gain_exponent)
    n_logs = 1
    if is_whole and target.criterion == "entropy":
        n_logs = min(_MOST_LOGS, weights.sum(axis=1).max() + 1)
    settings = {
        "n_rows": columns.n_rows,
        "n_features": columns.n_features,
        "n_varying": np.count_nonzero(columns.n_distinct > 1),
        "n_stored": len(columns.by_row.rank) if isinstance(columns, SparseColumns) else 0,
        "rank_bytes": columns.ranks.itemsize if isinstance(columns, RowMajorColumns) else 0,
        "n_classes": target.n_classes[0] if isinstance(target, Classes) else 0,
        "criterion": state.CRITERIA[target.criterion],
        "gain_exponent": target.gain_exponent,
        "n_logs": n_logs,
        "is_whole": is_whole,
        "packs_weights": is_whole and weights.max() <= state.LOW_16,
        "max_features": rules.max_features,
        "draws_for_node": rules.feature_draw == "node",
        "draws_for_tree": rules.feature_draw == "tree",
        "draws_by_sorting": draws_by_sorting(rules.max_features, columns.n_features),
        "random_cuts": rules.random_cuts,
        "restricts_cuts": rules.restricts_cuts,
        "deepest": rules.deepest,
        "min_samples_split": min(rules.min_samples_split, 2**31),
        "min_samples_leaf": min(rules.min_samples_leaf, 2**31),
        "min_weight_fraction_leaf": rules.min_weight_fraction_leaf,
        "max_splits": (rules.max_leaf_nodes or 1) - 1,
        "weighs_gains": rules.min_impurity_decrease > 0 or rules.max_leaf_nodes is not None,
        "least_gain": least_gain,
        "n_trees": len(weights),
        "n_nodes": len(weights),
        "small_node": tuning.SMALL_NODE,
        "buckets_per_root": tuning.BUCKETS_PER_ROOT,
        "column_node": columns.n_rows // tuning.COLUMN_SHARE
        if _has_both_orders(columns)
        else 2**31,
        "has_values_by_row": getattr(columns, "values_by_row", None) is not None,
        "tree": -1,
    }
    return np.array([tuple(settings.get(name, 0) for name in state.FIT.names or ())], state.FIT)


def shape_of(columns: Columns, rules: Rules) -> state.Shape:
    """Describe the features. Only random cuts read their values."""
    values = getattr(columns, "values_by_row", None)
    values = columns.values if values is None else values
    return state.Shape(
        missing_rank=_own(columns.missing_rank, np.int64),
        offsets=_own(columns.offsets, np.int64),
        values=_own(values if rules.random_cuts else [], np.float64),
        varying=_own((columns.n_distinct > 1).nonzero()[0], np.int64),
    )


def columns_of(columns: Columns) -> state.Dense | state.Sparse:
    """Return the ranks, and room for reading them."""
    n_features = columns.n_features
    if isinstance(columns, RowMajorColumns):
        table = columns.table
        ranks = (
            _own(table if table.dtype == each else [], each)
            for each in (np.uint8, np.uint16, np.uint32)
        )
        # A feature that is constant in all rows is so from before the first sample.
        constant_from = np.where(columns.n_distinct > 1, 0, -1).astype(np.int64)
        return state.Dense(*ranks, constant_from, np.zeros(n_features, np.int64))  # type: ignore[call-arg]
    assert isinstance(columns, SparseColumns)
    stored = (
        _own(each, np.int64) for each in (columns.zero_rank, *columns.by_column, *columns.by_row)
    )
    return state.Sparse(  # type: ignore[misc]
        *stored,
        place_of_row=np.empty(columns.n_rows, np.int32),
        slot_of_feature=np.full(n_features, -1, np.int32),
        slot_bounds=np.empty(n_features + 2, np.int64),
        keys=np.empty(len(columns.by_row.rank) + 1, np.int64),
    )


def target_of(
    target: Target, n_samples: int, n_logs: int
) -> state.ClassTarget | state.NumberTarget:
    """Return the targets, and room for a node's samples."""
    if not isinstance(target, Classes):
        return state.NumberTarget(
            _own(target.y, np.float64), *_empty("dqqd", n_samples), *_empty("q", 2)
        )
    counts = np.arange(n_logs, dtype=np.float64)
    total, renumbered, scratch = _empty("qid", 2 * target.n_classes[0])
    x_log_x = counts * np.log2(np.maximum(counts, 1))
    label, weight = _empty("iq", n_samples)
    return state.ClassTarget(
        _own(target.y, np.int64), label, weight, total, renumbered, x_log_x, scratch
    )


def work_for(weights: Array, n_samples: int, n_features: int, width: int) -> state.Work:
    """Return room to search a node. Sorting pads its keys with up to seven more."""
    samples, shifted_rank, keys, sorted_keys, gain = _empty("qiqqd", n_samples + 8)
    rank = np.empty(max(n_samples, min(tuning.KEPT_RANKS, n_samples * n_features)) + 8, np.int32)
    feature, turn = _empty("iq", n_features + 1)
    row_weight, counts = _own(weights, np.float64), np.empty(257, np.int32)
    return state.Work(
        samples,
        row_weight,
        feature,
        turn,
        rank,
        shifted_rank,
        keys,
        sorted_keys,
        counts,
        gain,
        *_empty("qqqq", width),
    )


def buckets_for(n_features: int, width: int) -> state.Buckets:
    """Return room for one feature's buckets, and for what is kept of up to `n_features`."""
    width, size = min(width, tuning.MOST_BUCKETED_CLASSES), tuning.MOST_BUCKETS + 4
    return state.Buckets(
        *_empty("q", width * size),
        *_empty("qiddd", size),
        *_empty("d", n_features),
        *_empty("q", n_features * WINDOW_FIELDS),
        *_empty("q", n_features * 2 * width),
    )


def offers_for() -> state.Offers:
    """Return room for a node's offers."""
    return state.Offers(*_empty("dqqqd", MOST_OFFERS))


def levels_for(columns: Columns, rules: Rules, width: int) -> state.Levels | None:
    """Return room for the groups of the categorical feature with the most levels, if there is one."""
    if rules.has_levels is None:
        return None
    size = int(columns.n_distinct[rules.has_levels].max()) + 1
    guarded = np.zeros_like(rules.has_levels) if rules.guarded is None else rules.guarded
    flags = _own(rules.has_levels, np.bool_), _own(guarded, np.bool_)
    by_level = np.zeros(size, np.int32), *_empty("ii", size)
    by_group = *_empty("qq", size), *_empty("qd", size * width), *_empty("d", size)
    return state.Levels(*flags, *by_level, *by_group, *_empty("d", width), *_empty("i", size))
