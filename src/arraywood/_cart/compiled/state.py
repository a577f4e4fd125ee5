"""What the growing kernels work on: records of single numbers, and named tuples of flat arrays.

A *sample* is a row of one tree. It is packed into one integer with its class and its weight, and
the samples of a node lie side by side, in row order. ``i`` counts samples from the node's first.

The *sums* of some samples are their weight in each class; or for numbers, their weight and the sum
of their weighted heights. `node.width` is how many there are.

A *slot* is a place in the list of the features that a node has drawn. Its *turn* breaks ties.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywood._arrays import Array

#: One element of an array with a structured dtype.
Record: TypeAlias = Any

ROW_SHIFT, CLASS_SHIFT, LOW_16 = 32, 16, 0xFFFF
#: A sort key is a rank, shifted by this, plus a sample's place in its node.
RANK_SHIFT, LOW_32 = 32, 0xFFFFFFFF
ABOVE_ALL_RANKS = 2**31 - 1
GINI, ENTROPY, SQUARED_ERROR, POISSON = range(4)
CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR, "poisson": POISSON}


def _record(**names_by_dtype: str) -> np.dtype[Any]:
    fields = [(name, dtype) for dtype, names in names_by_dtype.items() for name in names.split()]
    return np.dtype(fields, align=True)


#: The rules of a fit as in `Rules`, the shape of its data, its tuning, and how far it has come.
FIT = _record(
    int64="""max_features deepest min_samples_split min_samples_leaf max_splits criterion
        n_rows n_features n_varying n_stored n_classes n_trees most_levels rank_bytes
        gain_exponent n_logs
        paired_node bucketed_node column_node kept_ranks
        tree n_nodes n_pending n_values n_set_keys n_reached""",
    float64="min_weight_fraction_leaf least_gain buckets_per_root tree_weight least_bottleneck",
    bool="""is_whole packs_weights draws_for_node draws_for_tree draws_by_sorting random_cuts
        restricts_cuts weighs_gains""",
)

#: The node being searched. Its sums are named as in `vectorised.node_sums`. Besides those:
#: `best_gain` is a gain that some allowed cut reaches, and `margin` how far an estimate may be off.
#: No feature after `settled_turn` can win. `rank_stride` is the distance between two slots' ranks
#: in `work.rank`, or 0 if only one's are kept. `pairs` explains `gain_unit` and `offered_sides`.
#: A rank is in bucket ``(rank - base) >> shift``.
CURRENT = _record(
    int64="""start size seed width weight lightest weight_exponent height_exponent
        n_offers settled_turn rank_stride offered_sides offered_turn n_listed
        base shift n_buckets last_rank""",
    float64="cost rough_cost min_weight mean floor score margin best_gain lowest_cost gain_unit",
    bool="can_divide",
)

#: Every node, in the order of its making. A leaf has a `left` of 0. `low` and `high` are the ranks
#: on both sides of its cut, or where `random_cuts` made it, the values.
NODE = _record(
    int64="seed first_value",
    float64="drawn low high",
    int32="start size depth left feature n_values",
    float32="chance",
    bool="saw_missing missing_left",
)


class Shape(NamedTuple):
    """What `Columns` says about each feature, and a list of those that are not constant."""

    missing_rank: Array
    varying: Array


class Dense(NamedTuple):
    """Ranks row by row; and for nodes of `fit.column_node` samples, again column by column.

    Only the array whose integers have `fit.rank_bytes` is filled. `constant_from` and `constant_to`
    hold a range of samples in which a feature is known to be constant.
    """

    ranks_8: Array
    ranks_16: Array
    ranks_32: Array
    constant_from: Array
    constant_to: Array


class Sparse(NamedTuple):
    """`SparseColumns`; each row's place among the samples; and a node's keys, slot by slot."""

    offsets: Array
    zero_rank: Array
    column_bounds: Array
    column_row: Array
    column_rank: Array
    row_bounds: Array
    row_feature: Array
    row_rank: Array
    values: Array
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
    scratch: Array
    x_log_x: Array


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

    row_weight: Array
    samples: Array
    goes_left: Array
    # By slot.
    feature: Array
    turn: Array
    # By sample.
    rank: Array
    shifted_rank: Array
    keys: Array
    sorted_keys: Array
    gain: Array
    # Sums.
    sums_below: Array
    sums_missing: Array
    left: Array
    right: Array
    # For sorting.
    counts: Array


class Estimates(NamedTuple):
    """Room for `best_cuts`."""

    # For each bucket of one feature: what lies before it, its samples' swing, and three gains.
    sums: Array
    weight: Array
    rows: Array
    swing: Array
    after: Array
    inside: Array
    ceiling: Array
    # For `pairs`: each sample's share of the weight and of the excess, and every cut's gain.
    share: Array
    pull: Array
    by_class: Array
    cut_gain: Array
    # For each slot: its best estimate, its ranks, and the window in which that could be met.
    promise: Array
    lowest: Array
    highest: Array
    n_missing: Array
    rank_below: Array
    last_rank: Array
    window_weight: Array
    window_sums: Array


class Block(NamedTuple):
    """Room for `random_cuts`: X, the slots to read, and arrays with a lane for each of eight.

    `stand_in` takes the place of a missing value, and is minus infinity to send it left.
    """

    x: Array
    slot: Array
    values: Array
    threshold: Array
    stand_in: Array
    n_left: Array
    sums: Array


class Offers(NamedTuple):
    """The cuts that could still win. `detail` is a drawn threshold, or a share of chance."""

    cost: Array
    detail: Array
    slot: Array
    place: Array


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


class Grower(NamedTuple):
    """All of the above. The kernels are compiled for each choice of types that a fit needs.

    Attributes
    ----------
    columns : Dense or Sparse
    target : ClassTarget or NumberTarget
    room : Estimates, Block or Sparse
        Decides which module searches a node; see `search`.
    """

    fit: Record
    node: Record
    shape: Shape
    columns: Any
    target: Any
    work: Work
    room: Any
    offers: Offers
    levels: Levels | None
    output: Output
