"""Shapley values by one walk of each tree for a block of rows.

`predict.shapley` has the formula, and names z, o and t. On the way down, the walk keeps the
*product* over the features so far. On the way up it keeps the *total* of value times product over
the leaves below. Each step up then credits its feature with that total, less what an earlier split
on the same feature would be credited, so that only a feature's last split counts for each leaf.
"""

from typing import Any, NamedTuple

import numpy as np

from arraywood._arrays import Array, Matrix, dense
from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.fitted import FEATURE_MASK, Forest, forest_arrays, sends_right
from arraywood._cart.compiled.jit import kernel, run, small_kernel
from arraywood._cart.compiled.primitives import pointers, tail
from arraywood._cart.compiled.vectors import filled, load, store, where
from arraywood._cart.model.explained import Explained, quadrature
from arraywood._cart.model.trees import FEATURE_BITS, Trees

_LANES = 8


class Walk(NamedTuple):
    """Flat arrays, with their shapes in the comments. "depth" is a step of the current path."""

    x: Array  # (features, rows)
    cover: Array  # (nodes,)
    values: Array  # (nodes, outcomes)
    t: Array  # (points,)
    weight: Array  # (points,)
    result: Array  # (outcomes, features, rows)
    last_on: Array  # (features,): the depth just below the last split on it, or 0
    node: Array  # (depth,)
    earlier: Array  # (depth,): `last_on` of the feature, before this step
    z: Array  # (depth,)
    o: Array  # (depth, rows)
    inverse: Array  # (depth, points): 1 / (z * (1 - t) + t)
    credit: Array  # (depth, points): what o = 1 is credited beyond o = 0
    product: Array  # (depth, vectors of rows, points, lanes)
    total: Array  # (depth, outcomes, vectors of rows, points, lanes)
    has_total: Array  # (depth, outcomes)
    ratios: Array  # (2, points)


def add_values(trees: Trees, explained: Explained, X: Matrix, result: Array, place: Array) -> None:
    """See `vectorised.shapley.add_values`."""
    n_features, n_outcomes = X.shape[1], len(place)
    forest = forest_arrays(trees, n_features)
    depth = trees.depths()
    n_distinct = np.minimum(np.maximum.reduceat(depth, trees.offsets[:-1]), n_features)
    n_depths = depth.max() + 1
    n_points = len(quadrature(int(n_distinct.max()))[0])
    per_row = n_outcomes * (n_depths * n_points + n_features)
    height = int(np.clip((1 << 22) // per_row // _LANES * _LANES, _LANES, tuning.EXPLAINED_ROWS))
    room = (
        np.zeros(n_features, np.int64),
        *np.zeros((2, n_depths), np.int64),
        *(np.ones(n_depths * size) for size in (1, height, n_points, n_points)),
        *(np.zeros(n_depths * n_points * height * size) for size in (1, n_outcomes)),
        np.zeros(n_depths * n_outcomes, np.int64),
        np.zeros(2 * n_points),
    )
    batch = trees.offsets[:-1] // tuning.EXPLAINED_NODES * (n_features + 1) + n_distinct
    calls = [
        (trees.offsets[:-1][batch == each], each % (n_features + 1)) for each in np.unique(batch)
    ]
    for start in range(0, X.shape[0], height):
        rows = dense(X[start : start + height])
        x = np.zeros((n_features, -(-len(rows) // _LANES) * _LANES))
        x[:, : len(rows)] = rows.T
        found = np.zeros((n_outcomes, *x.shape))
        for roots, n_on_path in calls:
            inputs = (
                x.ravel(),
                explained.cover,
                explained.values.ravel(),
                *quadrature(int(n_on_path)),
            )
            run(_walk_trees, "rows", forest, inputs, roots, (found.ravel(), *room), n_inputs=3)
        result[start : start + height, :, place] += found.T[: len(rows)]


def _walk_trees(forest_fields: Any, inputs: Any, roots: Array, outputs: Any) -> None:
    given = Walk(*(inputs + outputs))
    forest = pointers(Forest(*forest_fields))
    walk = pointers(given)
    n_features, n_points = len(given.last_on), len(given.t)
    n_rows = len(given.x) // n_features
    n_outcomes = len(given.values) // len(given.cover)
    size = n_points * n_rows
    given.product[:size], given.o[:n_rows] = 1, 1
    given.inverse[:n_points] = 1
    given.credit[:n_points] = given.weight / (1 - given.t)
    for root in roots:
        depth, child = 0, forest.links[root] >> FEATURE_BITS
        walk.node[0] = root
        while child != root:
            # Step down to `child`.
            parent = walk.node[depth]
            feature = forest.links[parent] & FEATURE_MASK
            left = forest.links[parent] >> FEATURE_BITS
            depth += 1
            walk.node[depth], walk.earlier[depth] = child, walk.last_on[feature]
            _follow_split(forest, walk, parent, child == left, depth, n_rows)
            is_split = forest.links[child] >> FEATURE_BITS != child
            has_value = False
            for k in range(n_outcomes):
                walk.has_total[depth * n_outcomes + k] = 0
                has_value |= walk.values[child * n_outcomes + k] != 0
            if is_split or has_value:
                _multiply(walk, depth, walk.cover[child], n_points, n_rows)
            if is_split:
                walk.last_on[feature], child = depth, forest.links[child] >> FEATURE_BITS
                continue
            # Step up, until a right child is still to be visited.
            child = root
            while depth and child == root:
                node = walk.node[depth]
                link = forest.links[walk.node[depth - 1]]
                feature = link & FEATURE_MASK
                walk.last_on[feature] = walk.earlier[depth]
                for k in range(n_outcomes):
                    value = walk.values[node * n_outcomes + k]
                    own = depth * n_outcomes + k
                    if value != 0 or walk.has_total[own]:
                        total = (
                            tail(walk.product, depth * size)
                            if value
                            else tail(walk.total, own * size)
                        )
                        result = tail(walk.result, (k * n_features + feature) * n_rows)
                        _hand_up(
                            walk,
                            total,
                            value or 1.0,
                            result,
                            depth,
                            own - n_outcomes,
                            n_points,
                            n_rows,
                        )
                depth -= 1
                child = node + 1 if node == link >> FEATURE_BITS else root


@small_kernel
def _follow_split(
    forest: Forest, walk: Walk, split: int, is_left: bool, depth: int, n_rows: int
) -> None:
    """Set `o` for a split's child. The right one gets the rows that the left one did not."""
    o = tail(walk.o, depth * n_rows)
    earlier = tail(walk.o, walk.earlier[depth] * n_rows)
    x = tail(walk.x, (forest.links[split] & FEATURE_MASK) * n_rows)
    threshold = forest.threshold[split]
    if not is_left:
        for row in range(0, n_rows, _LANES):
            store(o, row, load(earlier, row) - load(o, row))
    elif np.isnan(threshold):
        for row in range(n_rows):
            o[row] = earlier[row] != 0 and not sends_right(forest, split, x[row])
    elif forest.missing_left[split]:
        for row in range(0, n_rows, _LANES):
            store(o, row, where(load(x, row) > threshold, 0.0, load(earlier, row)))
    else:
        for row in range(0, n_rows, _LANES):
            store(o, row, where(load(x, row) <= threshold, load(earlier, row), 0.0))


@kernel
def _multiply(walk: Walk, depth: int, cover: float, n_points: int, n_rows: int) -> None:
    """Extend the product by one step: the feature's new factor replaces its earlier one."""
    earlier = walk.earlier[depth]
    z = walk.z[depth] = walk.z[earlier] * cover
    if_passed = walk.ratios
    if_stopped = tail(walk.ratios, n_points)
    for q in range(n_points):
        t = walk.t[q]
        inverse = walk.inverse[earlier * n_points + q]
        if_stopped[q] = z * (1 - t) * inverse
        if_passed[q] = (z * (1 - t) + t) * inverse
        inverse = walk.inverse[depth * n_points + q] = 1 / (z * (1 - t) + t)
        # The root's entry is weight / (1 - t).
        walk.credit[depth * n_points + q] = walk.weight[q] * (1 - z) * inverse + walk.credit[q]
    above = tail(walk.product, (depth - 1) * n_points * n_rows)
    product = tail(walk.product, depth * n_points * n_rows)
    for row in range(0, n_rows, _LANES):
        passes = load(walk.o, depth * n_rows + row) > 0.0
        had_passed = load(walk.o, earlier * n_rows + row) > 0.0
        for q in range(n_points):
            ratio = where(passes, if_passed[q], where(had_passed, if_stopped[q], cover))
            store(
                product,
                row * n_points + q * _LANES,
                load(above, row * n_points + q * _LANES) * ratio,
            )


@kernel
def _hand_up(
    walk: Walk,
    total: Array,
    scale: float,
    result: Array,
    depth: int,
    parent: int,
    n_points: int,
    n_rows: int,
) -> None:
    """Credit a step's feature with `scale` times an outcome's total; add that to the parent's."""
    earlier = walk.earlier[depth]
    above = tail(walk.total, parent * n_points * n_rows)
    credit = tail(walk.credit, depth * n_points)
    earlier_credit = tail(walk.credit, earlier * n_points)
    has_total = walk.has_total[parent]
    walk.has_total[parent] = 1
    for row in range(0, n_rows, _LANES):
        gained, lost = filled(0.0), filled(0.0)
        for q in range(n_points):
            at = row * n_points + q * _LANES
            part = load(total, at) * scale
            gained, lost = gained + part * credit[q], lost + part * earlier_credit[q]
            store(above, at, load(above, at) + part if has_total else part)
        gained = gained * load(walk.o, depth * n_rows + row)
        lost = lost * load(walk.o, earlier * n_rows + row)
        store(result, row, load(result, row) + gained - lost)
