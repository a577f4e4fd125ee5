"""Shapley values by one walk of each tree for a block of rows.

`_cart.shapley` has the formula, and names z, o and t. On the way down, the walk keeps the
*product* over the features so far. On the way up it keeps the *total* of value times product over
the leaves below. Each step up then credits its feature with that total, less what an earlier split
on the same feature would be credited, so that only a feature's last split counts for each leaf.
"""

from typing import NamedTuple

import numpy as np

from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.trees import FlatTable, FlatTrees
from arraywood._cart.shapley import ShapleyTables, quadrature
from arraywood._cart.trees import Trees
from arraywood._jit.intrinsics import float64s, inline, load, store, where
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Struct, sized
from arraywood._utils.arrays import Array, Matrix, dense
from arraywood._utils.threads import in_chunks

_LANES = 8


class _Sizes(NamedTuple):
    features: int
    outcomes: int
    #: Steps of the longest path, with its root; points of the quadrature; rows in a block.
    depths: int
    points: int
    rows: int


class _Path(Struct):
    """The path from a root to the current node. Most buffers have an entry for each depth."""

    #: For each feature: the depth just below the last split on it, or 0.
    last_on: Buffer[int] = sized(lambda n: n.features, zeros=True)
    node: Buffer[int] = sized(lambda n: n.depths)
    #: What `last_on` was for the step's feature, before the step.
    earlier: Buffer[int] = sized(lambda n: n.depths)
    z: Buffer[float] = sized(lambda n: n.depths)
    o: Buffer[float] = sized(lambda n: n.depths * n.rows)
    #: For each point t: ``1 / (z * (1 - t) + t)``; and what o = 1 is credited beyond o = 0.
    inverse: Buffer[float] = sized(lambda n: n.depths * n.points)
    credit: Buffer[float] = sized(lambda n: n.depths * n.points)
    #: The shape is (depths, vectors of rows, points, lanes); `total` has outcomes after depths.
    product: Buffer[float] = sized(lambda n: n.depths * n.points * n.rows)
    total: Buffer[float] = sized(lambda n: n.depths * n.outcomes * n.points * n.rows)
    has_total: Buffer[bool] = sized(lambda n: n.depths * n.outcomes, zeros=True)
    #: For each point: what a step multiplies the product by, if a row passes it or stops at it.
    if_passed: Buffer[float] = sized(lambda n: n.points)
    if_stopped: Buffer[float] = sized(lambda n: n.points)


class _Walk(Struct):
    """Some trees, and a block of rows. `ShapleyTables` describes its namesakes."""

    forest: FlatTrees
    table: FlatTable
    #: The trees to walk, and the one that is being walked.
    trees: Buffer[int]
    tree: int = 0
    credited: Buffer[int]
    cover: Buffer[float]
    place: Buffer[int]
    origin: Buffer[float]
    n_outcomes: int
    n_features: int
    n_rows: int
    #: The (features, rows) block, and its (outcomes, features, rows) Shapley values.
    x: Buffer[float]
    result: Buffer[float]
    #: The points and weights of the quadrature.
    t: Buffer[float]
    weight: Buffer[float]
    path: _Path

    @inline
    def value(self, leaf: int, k: int) -> float:
        """Return what a leaf predicts for an outcome, measured from its tree's origin."""
        predictions = self.table.predictions[self.table.entry_of(leaf) * self.table.width :]
        return predictions[self.place[k]] - self.origin[self.tree * self.n_outcomes + k]


def add_values(
    trees: Trees, tables: ShapleyTables, X: Matrix, credited: Array, result: Array
) -> None:
    """Add the trees' values to (rows, features, width) `result`, at `tables.place`."""
    n_features, n_outcomes = X.shape[1], len(tables.place)
    n_distinct = np.minimum(tables.depth, n_features)
    n_depths, n_points = tables.depth.max() + 1, len(quadrature(int(n_distinct.max()))[0])
    most_rows = tuning.SHAPLEY_CELLS // (n_outcomes * (n_depths * n_points + n_features))
    n_rows = max(1, min(most_rows, tuning.SHAPLEY_ROWS) // _LANES) * _LANES
    # A call takes neighbouring trees that need the same points.
    call = trees.offsets[:-1] // tuning.SHAPLEY_NODES * (n_features + 1) + n_distinct
    calls = [((call == each).nonzero()[0], each % (n_features + 1)) for each in np.unique(call)]
    forest, table = FlatTrees.of(trees, n_features), FlatTable.of(trees.table)
    stop = np.zeros(1, bool)

    def explain(block: slice) -> None:
        path = _Path().allocate(_Sizes(n_features, n_outcomes, n_depths, n_points, n_rows))
        rows = dense(X[block])
        x = np.zeros((n_features, -(-len(rows) // _LANES) * _LANES))
        x[:, : len(rows)] = rows.T
        found = np.zeros((n_outcomes, *x.shape))
        for some, n_on_path in calls:
            if stop[0]:
                return
            t, weight = quadrature(int(n_on_path))
            walk = _Walk(
                forest=forest,
                table=table,
                trees=some,
                credited=credited,
                cover=tables.cover,
                place=tables.place,
                origin=tables.origin,
                n_outcomes=n_outcomes,
                n_features=n_features,
                n_rows=x.shape[1],
                x=x,
                result=found,
                t=t,
                weight=weight,
                path=path,
            )
            WALK_TREES(walk)
        result[block, :, tables.place] += found.T[: len(rows)]

    least_rows = max(_LANES, tuning.SHAPLEY_NODES // trees.n_nodes)
    in_chunks(explain, X.shape[0], least_rows, n_rows, stop)


def _walk_trees(walk: _Walk) -> None:
    """Visit every node of every tree, depth first."""
    forest, path = walk.forest, walk.path
    _begin_path(walk)
    for index in range(len(walk.trees)):
        walk.tree = walk.trees[index]
        root = path.node[0] = forest.offsets[walk.tree]
        depth, child = 0, forest.left(root)
        while child != root:
            depth += 1
            _step_down(walk, depth, child)
            if forest.left(child) != child:
                child = forest.left(child)
                continue
            # From a leaf, step up until a right child is still to be visited.
            child = root
            while depth and child == root:
                _step_up(walk, depth)
                depth -= 1
                if path.node[depth + 1] == forest.left(path.node[depth]):
                    child = path.node[depth + 1] + 1


def _begin_path(walk: _Walk) -> None:
    """Fill in the entries of the root, which every row passes."""
    path = walk.path
    path.z[0] = 1.0
    for row in range(walk.n_rows):
        path.o[row] = 1.0
    for cell in range(len(walk.t) * walk.n_rows):
        path.product[cell] = 1.0
    for q in range(len(walk.t)):
        path.inverse[q], path.credit[q] = 1.0, walk.weight[q] / (1 - walk.t[q])


@inline
def _step_down(walk: _Walk, depth: int, child: int) -> None:
    """Extend the path to a child of its last node."""
    forest, path, n_outcomes = walk.forest, walk.path, walk.n_outcomes
    parent = path.node[depth - 1]
    feature = walk.credited[forest.feature(parent)]
    path.node[depth], path.earlier[depth] = child, path.last_on[feature]
    _follow_split(walk, parent, child == forest.left(parent), depth)
    is_split, has_value = forest.left(child) != child, False
    for k in range(n_outcomes):
        path.has_total[depth * n_outcomes + k] = False
    for k in range(0 if is_split else n_outcomes):
        has_value |= walk.value(child, k) != 0
    if is_split or has_value:
        _multiply(walk, depth, walk.cover[child])
    if is_split:
        path.last_on[feature] = depth


@inline
def _step_up(walk: _Walk, depth: int) -> None:
    """Credit the last step's feature for the leaves below it, and take the step off the path."""
    path, n_outcomes, size = walk.path, walk.n_outcomes, len(walk.t) * walk.n_rows
    feature = walk.credited[walk.forest.feature(path.node[depth - 1])]
    path.last_on[feature] = path.earlier[depth]
    is_leaf = walk.forest.left(path.node[depth]) == path.node[depth]
    for k in range(n_outcomes):
        value, own = walk.value(path.node[depth], k) if is_leaf else 0.0, depth * n_outcomes + k
        if value != 0 or path.has_total[own]:
            total = path.product[depth * size :] if value else path.total[own * size :]
            result = walk.result[(k * walk.n_features + feature) * walk.n_rows :]
            _hand_up(walk, total, value or 1.0, result, depth, own - n_outcomes)


@inline
def _follow_split(walk: _Walk, split: int, is_left: bool, depth: int) -> None:
    """Set `o` for a split's child. The right one gets the rows that the left one did not."""
    forest, path, n_rows = walk.forest, walk.path, walk.n_rows
    o, earlier = path.o[depth * n_rows :], path.o[path.earlier[depth] * n_rows :]
    x, threshold = walk.x[forest.feature(split) * n_rows :], forest.threshold[split]
    if not is_left:
        for row in range(0, n_rows, _LANES):
            store(o, row, load(earlier, row) - load(o, row))
    elif threshold != threshold:
        for row in range(n_rows):
            o[row] = earlier[row] != 0 and not forest.sends_right(split, x[row])
    elif forest.missing_left[split]:
        for row in range(0, n_rows, _LANES):
            store(o, row, where(load(x, row) > threshold, 0.0, load(earlier, row)))
    else:
        for row in range(0, n_rows, _LANES):
            store(o, row, where(load(x, row) <= threshold, load(earlier, row), 0.0))


def _multiply(walk: _Walk, depth: int, cover: float) -> None:
    """Extend the product by one step: the feature's new factor replaces its earlier one."""
    path, n_points, n_rows = walk.path, len(walk.t), walk.n_rows
    earlier = path.earlier[depth]
    z = path.z[depth] = path.z[earlier] * cover
    for q in range(n_points):
        t, inverse = walk.t[q], path.inverse[earlier * n_points + q]
        path.if_stopped[q] = z * (1 - t) * inverse
        path.if_passed[q] = (z * (1 - t) + t) * inverse
        inverse = path.inverse[depth * n_points + q] = 1 / (z * (1 - t) + t)
        # The root's entry is weight / (1 - t).
        path.credit[depth * n_points + q] = walk.weight[q] * (1 - z) * inverse + path.credit[q]
    above = path.product[(depth - 1) * n_points * n_rows :]
    product = path.product[depth * n_points * n_rows :]
    for row in range(0, n_rows, _LANES):
        passes = load(path.o, depth * n_rows + row) > 0.0
        had_passed = load(path.o, earlier * n_rows + row) > 0.0
        for q in range(n_points):
            at = row * n_points + q * _LANES
            ratio = where(passes, path.if_passed[q], where(had_passed, path.if_stopped[q], cover))
            store(product, at, load(above, at) * ratio)


def _hand_up(
    walk: _Walk, total: Buffer[float], scale: float, result: Buffer[float], depth: int, parent: int
) -> None:
    """Credit a step's feature with `scale` times an outcome's total; add that to the parent's."""
    path, n_points, n_rows = walk.path, len(walk.t), walk.n_rows
    earlier, above = path.earlier[depth], path.total[parent * n_points * n_rows :]
    credit, earlier_credit = path.credit[depth * n_points :], path.credit[earlier * n_points :]
    has_total, path.has_total[parent] = path.has_total[parent], True
    for row in range(0, n_rows, _LANES):
        gained = lost = float64s(0.0)
        for q in range(n_points):
            at = row * n_points + q * _LANES
            part = load(total, at) * scale
            gained, lost = gained + part * credit[q], lost + part * earlier_credit[q]
            store(above, at, load(above, at) + part if has_total else part)
        gained = gained * load(path.o, depth * n_rows + row)
        lost = lost * load(path.o, earlier * n_rows + row)
        store(result, row, load(result, row) + gained - lost)


WALK_TREES = Kernel(_walk_trees)
