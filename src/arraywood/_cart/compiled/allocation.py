"""Allocating the state of the growing kernels, which allocate nothing themselves."""

from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled import state, tuning
from arraywood._cart.compiled.offers import MOST_OFFERS
from arraywood._cart.compiled.pairs import MOST_PAIRED
from arraywood._cart.data.columns import Columns
from arraywood._cart.data.dense import RowMajorColumns
from arraywood._cart.data.sparse import SparseColumns
from arraywood._cart.rules.draws import draws_by_sorting
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Classes, Target

#: Entropy looks up whole weights below this in a table.
_MOST_LOGS = 1 << 21
_DTYPES = {"i": np.int32, "q": np.int64, "f": np.float32, "d": np.float64}


def _empty(dtypes: str, size: int) -> list[Array]:
    """Return an array for each character: i int32, q int64, f float32, d float64.

    Each has room for one more vector.
    """
    return [np.empty(size + 16, _DTYPES[each]) for each in dtypes]


def _own(array: Any, dtype: type) -> Array:
    """Return the one kind of array that the kernels are compiled for. A worker's is read-only."""
    return np.require(array, dtype, ["C", "W", "A", "E"]).reshape(-1)


def _has_both_orders(columns: Columns) -> bool:
    return isinstance(columns, RowMajorColumns) and columns.table.size > columns.ranks.size


def grower_for(columns: Columns, target: Target, weights: Array, rules: Rules) -> state.Grower:
    """Return the state before the first of the trees with these (trees, rows) weights."""
    fit = _fit(columns, target, weights, rules)
    n_samples = np.count_nonzero(weights, axis=1).max()
    width = max(2, int(fit["n_classes"][0]))
    n_slots = rules.max_features
    if rules.guarded is not None:
        n_slots = max(n_slots, int(np.count_nonzero(rules.guarded)))
    varying = (columns.n_distinct > 1).nonzero()[0]
    room: Any
    if isinstance(columns, RowMajorColumns):
        ranks = _dense(columns)
        room = (
            _block(columns, n_samples, width) if rules.random_cuts else _estimates(n_slots, width)
        )
    else:
        assert isinstance(columns, SparseColumns)
        ranks = room = _sparse(columns, rules)
    n_values = 3 * expected_nodes(len(weights), n_samples) + width
    return state.Grower(
        fit,
        np.zeros(1, state.CURRENT),
        state.Shape(_own(columns.missing_rank, np.int64), _own(varying, np.int64)),
        ranks,
        _target(target, n_samples, fit["n_logs"][0]),
        _work(weights, n_samples, columns.n_features, n_slots, width),
        room,
        state.Offers(*_empty("ddqq", MOST_OFFERS)),
        _levels(columns, rules, width),
        state.Output(*_empty("id", n_values), *_empty("q", 0), *_empty("id", n_samples)),
    )


def expected_nodes(n_trees: int, n_samples: int) -> int:
    """Return how many nodes to make room for at first."""
    return n_trees * (min(n_samples // 2, 1 << 17) + 4)


def _most_levels(columns: Columns, rules: Rules) -> int:
    return 0 if rules.has_levels is None else int(columns.n_distinct[rules.has_levels].max()) + 1


def _fit(columns: Columns, target: Target, weights: Array, rules: Rules) -> Array:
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
        "min_samples_leaf": min(rules.min_samples_leaf, 2**30),
        "min_weight_fraction_leaf": rules.min_weight_fraction_leaf,
        "max_splits": (rules.max_leaf_nodes or 1) - 1,
        "weighs_gains": rules.min_impurity_decrease > 0 or rules.max_leaf_nodes is not None,
        "least_gain": least_gain,
        "n_trees": len(weights),
        "n_nodes": len(weights),
        "most_levels": _most_levels(columns, rules),
        "paired_node": min(tuning.PAIRED_NODE, MOST_PAIRED),
        "bucketed_node": tuning.BUCKETED_NODE,
        "kept_ranks": tuning.KEPT_RANKS,
        "buckets_per_root": tuning.BUCKETS_PER_ROOT,
        "column_node": columns.n_rows // tuning.COLUMN_SHARE
        if _has_both_orders(columns)
        else 2**31,
        "tree": -1,
    }
    return np.array([tuple(settings.get(name, 0) for name in state.FIT.names or ())], state.FIT)


def _dense(columns: RowMajorColumns) -> Any:
    table = columns.table
    dtypes = (np.uint8, np.uint16, np.uint32)
    small, medium, large = (_own(table if table.dtype == each else [], each) for each in dtypes)
    # A feature that is constant in all rows is so from before the first sample.
    constant_from = np.where(columns.n_distinct > 1, 0, -1).astype(np.int64)
    return state.Dense(small, medium, large, constant_from, np.zeros_like(constant_from))


def _sparse(columns: SparseColumns, rules: Rules) -> state.Sparse:
    stored = columns.offsets, columns.zero_rank, *columns.by_column, *columns.by_row
    arrays = [_own(each, np.int64) for each in stored]
    arrays.append(_own(columns.values if rules.random_cuts else [], np.float64))
    arrays += [*_empty("i", columns.n_rows), np.full(columns.n_features, -1, np.int32)]
    arrays += _empty("q", columns.n_features) + _empty("q", len(columns.by_row.rank))
    return state.Sparse(*arrays)


def _target(target: Target, n_samples: int, n_logs: int) -> Any:
    if not isinstance(target, Classes):
        arrays = [_own(target.y, np.float64), *_empty("dqqd", n_samples), *_empty("q", 2)]
        return state.NumberTarget(*arrays)
    counts = np.arange(n_logs, dtype=np.float64)
    arrays = [_own(target.y, np.int64), *_empty("qq", n_samples)]
    arrays += [*_empty("qid", 2 * target.n_classes[0]), counts * np.log2(np.maximum(counts, 1))]
    return state.ClassTarget(*arrays)


def _work(weights: Array, n_samples: int, n_features: int, n_slots: int, width: int) -> state.Work:
    n_ranks = max(n_samples, min(tuning.KEPT_RANKS, (n_samples + 16) * n_slots))
    arrays = [_own(weights, np.float64), *_empty("qi", n_samples), *_empty("qq", n_features)]
    arrays += _empty("i", n_ranks) + _empty("iqqd", n_samples)
    return state.Work(*arrays, *_empty("qqqq", width), *_empty("i", 256))


def _estimates(n_slots: int, width: int) -> state.Estimates:
    width = min(width, tuning.MOST_BUCKETED_CLASSES)
    n_buckets = tuning.MOST_BUCKETS + 4
    arrays = _empty("q", width * n_buckets) + _empty("qidddd", n_buckets)
    arrays += _empty("ffi", 2 * MOST_PAIRED) + _empty("f", 2 * min(tuning.KEPT_RANKS, 64 * n_slots))
    return state.Estimates(*arrays, *_empty("dqqqqqq", n_slots), *_empty("q", 2 * width * n_slots))


def _block(columns: RowMajorColumns, n_samples: int, width: int) -> state.Block:
    arrays = [_own(columns.values_by_row, np.float64), *_empty("q", columns.n_features)]
    arrays.append(np.zeros(8 * n_samples))
    return state.Block(*arrays, *_empty("ddq", 8), *_empty("q", 8 * width))


def _levels(columns: Columns, rules: Rules, width: int) -> state.Levels | None:
    """Return room for the groups of the feature with the most levels, if any has levels."""
    if rules.has_levels is None:
        return None
    size = _most_levels(columns, rules)
    guarded = np.zeros_like(rules.has_levels) if rules.guarded is None else rules.guarded
    arrays = [_own(rules.has_levels, np.bool_), _own(guarded, np.bool_)]
    arrays += [np.zeros(size, np.int32), *_empty("iiqq", size), *_empty("qd", size * width)]
    return state.Levels(*arrays, *_empty("d", size), *_empty("d", width), *_empty("i", size))
