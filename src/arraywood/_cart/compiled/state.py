"""What the growing kernels work on: records of single numbers, and named tuples of flat arrays.

A *sample* is a row of one tree. It is packed into one integer with its class and its weight, and
the samples of a node lie side by side, in row order. ``i`` counts samples from the node's first.

The *sums* of some samples are their weight in each class; or for numbers, their weight and the sum
of their weighted heights. `Current.width` is how many there are.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywood._arrays import Array

#: One element of an array with a structured dtype.
Record: TypeAlias = Any

ROW_SHIFT, CLASS_SHIFT, LOW_16 = 32, 16, 0xFFFF
#: A sort key is a rank, shifted by this, plus a sample's place in its node.
RANK_SHIFT, LOW_32 = 32, 0xFFFFFFFF
GINI, ENTROPY, SQUARED_ERROR, POISSON = range(4)
CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR, "poisson": POISSON}


def _record(**names_by_dtype: str) -> np.dtype[Any]:
    fields = [(name, dtype) for dtype, names in names_by_dtype.items() for name in names.split()]
    return np.dtype(fields, align=True)


#: The rules of a fit as in `Rules`, the shape of its data, and how far it has come.
FIT = _record(
    int64="""n_rows n_features n_varying n_stored n_classes n_trees criterion rank_bytes
        max_features deepest min_samples_split min_samples_leaf max_splits gain_exponent n_logs
        small_node column_node tree n_nodes n_pending n_values n_set_keys n_reached""",
    float64="min_weight_fraction_leaf least_gain tree_weight least_bottleneck buckets_per_root",
    bool="""is_whole packs_weights draws_for_node draws_for_tree draws_by_sorting random_cuts
        restricts_cuts weighs_gains has_values_by_row""",
)

#: The node being searched. `best_gain` is a gain that some allowed cut is known to reach, and
#: `margin` how far an estimate of a gain may be off. The others are as in `vectorised.node_sums`.
CURRENT = _record(
    int64="start size seed width weight lightest weight_exponent height_exponent n_offers settled_turn rank_stride",
    float64="cost min_weight mean floor score rough_cost margin best_gain lowest_cost",
    bool="can_divide",
)

#: Every node, in the order of its making. A leaf has a `left` of 0.
NODE = _record(
    int64="seed first_value",
    float64="drawn",
    int32="start size depth left feature below above n_values",
    float32="chance",
    bool="saw_missing missing_left",
)


class Shape(NamedTuple):
    """What `Columns` says about each feature, and a list of those that are not constant."""

    missing_rank: Array
    offsets: Array
    values: Array
    varying: Array


class Dense(NamedTuple):
    """Ranks row by row, perhaps followed by the same column by column; see `fit.column_node`.

    Only the one of these that has `fit.rank_bytes` is filled.

    `constant_from` and `constant_to` hold a range of samples in which a feature is constant.
    """

    ranks_8: Array
    ranks_16: Array
    ranks_32: Array
    constant_from: Array
    constant_to: Array


class Sparse(NamedTuple):
    """`SparseColumns`; each row's place among the samples; and a node's keys, feature by feature."""

    zero_rank: Array
    column_bounds: Array
    column_row: Array
    column_rank: Array
    row_bounds: Array
    row_feature: Array
    row_rank: Array
    place_of_row: Array
    slot_of_feature: Array
    slot_bounds: Array
    keys: Array


class ClassTarget(NamedTuple):
    """Each row's class, and the node's samples with the classes that are present renumbered."""

    y: Array
    label: Array
    weight: Array
    total: Array
    renumbered: Array
    x_log_x: Array
    scratch: Array


class NumberTarget(NamedTuple):
    """Each row's target, and the node's samples. An amount is a weight times a height.

    A swing is the distance of an amount from what the node's mean would give.
    """

    y: Array
    height: Array
    weight: Array
    amount: Array
    swing: Array
    total: Array


class Work(NamedTuple):
    """The samples, the features that a node has drawn, and room to search one of them."""

    samples: Array
    row_weight: Array
    feature: Array
    turn: Array
    rank: Array
    shifted_rank: Array
    keys: Array
    sorted_keys: Array
    counts: Array
    gain: Array
    sums_below: Array
    sums_missing: Array
    left: Array
    right: Array


class Buckets(NamedTuple):
    """Running sums before each bucket of one feature, and what is kept for each drawn feature."""

    sums: Array
    weight: Array
    rows: Array
    swing: Array
    after: Array
    inside: Array
    kept_promise: Array
    kept_window: Array
    kept_sums: Array


class Offers(NamedTuple):
    """The cuts that could still win. `detail` is a drawn threshold, or a share of chance."""

    cost: Array
    turn: Array
    place: Array
    slot: Array
    detail: Array


class Levels(NamedTuple):
    """Which features hold levels; and for one of them, arrays by level and by group."""

    has_levels: Array
    guarded: Array
    level_rows: Array
    level_sample: Array
    level_group: Array
    group_level: Array
    group_rows: Array
    group_sums: Array
    plain_sums: Array
    plain_squares: Array
    plain_totals: Array
    order: Array


class Output(NamedTuple):
    """The nodes' values, the keys of their level sets, and the nodes that wait to be searched."""

    value_place: Array
    value: Array
    set_keys: Array
    pending: Array
    bottleneck: Array
