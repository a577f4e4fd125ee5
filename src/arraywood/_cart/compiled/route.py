"""The leaf that each row reaches in each tree.

For dense rows, many (row, tree) pairs take each step together and without a branch. The processor
then waits for all their nodes at once, and has nothing to mispredict.

Trees on sparse data are deep, and at most nodes a row has a zero. A *chain* is the path that a row
of zeros takes from some node to a leaf. With its features listed side by side, a quick scan finds
the first node at which a row is not zero.
"""

import threading
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from arraywood._cart.compiled import tuning
from arraywood._cart.node_values import LeafTable
from arraywood._cart.trees import FEATURE_BITS, LEVEL_MASK, RARE, Trees
from arraywood._jit.intrinsics import inline
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import EMPTY, Buffer, Int32, Struct, sized
from arraywood._utils.arrays import Array, Matrix

FEATURE_MASK = (1 << FEATURE_BITS) - 1
#: The most that a step has to allow for: thresholds alone, missing values too, or levels too.
_THRESHOLDS, _MISSING, _LEVELS = range(3)


class FlatTrees(Struct):
    """The arrays of `Trees` and of its `LevelSets`. `set_bounds` is empty if there are no sets."""

    offsets: Buffer[int]
    links: Buffer[int]
    threshold: Buffer[float]
    missing_left: Buffer[bool]
    set_bounds: Buffer[int]
    set_keys: Buffer[int]
    set_left: Buffer[bool]

    @staticmethod
    def of(trees: Trees, n_features: int) -> "FlatTrees":
        """Return the struct of some trees, for rows of this many features.

        The kernels check no index. Trees are checked when they are loaded, so this is what remains.
        """
        if n_features < trees.n_features_read:
            raise ValueError(
                f"The trees read {trees.n_features_read} features; X has {n_features}."
            )
        if (forest := _FORESTS.get(trees)) is None:
            forest = _FORESTS[trees] = FlatTrees(
                offsets=trees.offsets,
                links=trees.links,
                threshold=trees.threshold,
                missing_left=trees.missing_left,
                set_bounds=trees.set_bounds,
                set_keys=trees.levels.keys,
                set_left=trees.levels.goes_left,
            )
        return forest

    @inline
    def left(self, node: int) -> int:
        """Return a node's left child, which the right one follows; for a leaf, the leaf itself."""
        return self.links[node] >> FEATURE_BITS

    @inline
    def feature(self, node: int) -> int:
        """Return the feature that a node splits on."""
        return self.links[node] & FEATURE_MASK

    @inline
    def sends_right(self, node: int, value: float) -> bool:
        """Whether a split sends a value right."""
        if value != value:
            return not self.missing_left[node]
        if self.threshold[node] != self.threshold[node]:
            return not self._sends_level_left(node, value)
        return value > self.threshold[node]

    @inline
    def sends_number_right(self, node: int, value: float) -> bool:
        """Whether a split that is not on levels sends a value right. This takes no branch."""
        is_missing_right = (value != value) & (not self.missing_left[node])
        return (value > self.threshold[node]) | is_missing_right

    def _sends_level_left(self, node: int, code: float) -> bool:
        """Search a node's keys for a level. One that is not there goes with the pool, the last."""
        keys, level = self.set_keys, int(min(code, RARE))
        place, last = self.set_bounds[node], self.set_bounds[node + 1] - 1
        n_keys = last - place + 1
        while n_keys > 1:
            half = n_keys >> 1
            place += half * (keys[place + half] & LEVEL_MASK <= level)
            n_keys -= half
        if keys[place] & LEVEL_MASK == level:
            return self.set_left[place]
        return self.set_left[last] if keys[last] & LEVEL_MASK == RARE else self.missing_left[node]


_FORESTS: WeakKeyDictionary[Trees, FlatTrees] = WeakKeyDictionary()


def leaf_blocks(trees: Trees, X: Matrix) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks. Yield their rows, their trees and the leaves."""
    for rows, part in _parts(X, trees.n_trees):
        leaves = np.empty((trees.n_trees, part.shape[0]), np.int64)
        _route(trees, part, _Results(n_rows=part.shape[0], table=_NO_TABLE, leaves=leaves))
        yield rows, slice(0, trees.n_trees), leaves


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None
) -> None:
    """Add the trees' predictions to (rows, width) `total`, where (trees, rows) `may_vote` says."""
    if total.shape != (X.shape[0], table.predictions.shape[1]):
        raise ValueError("The totals do not suit the rows and the trees.")
    if (leaves := _TABLES.get(table)) is None:
        leaves = _TABLES[table] = _Table(
            entry=table.entry,
            predictions=table.predictions,
            width=table.predictions.shape[1],
            n_pure=table.n_pure,
        )
    for rows, part in _parts(X, trees.n_trees // 16):
        results = _Results(n_rows=part.shape[0], table=leaves, total=total[rows])
        if may_vote is not None:
            results.may_vote = np.ascontiguousarray(may_vote[:, rows])
        _route(trees, part, results)


def _parts(X: Matrix, n_held: int) -> Iterator[tuple[slice, Matrix]]:
    """Yield parts of X that take a fixed memory, given how many numbers are held for each row."""
    is_dense = isinstance(X, np.ndarray)
    X = X if is_dense else X.tocsr()
    step = max(1, tuning.ROUTE_CELLS // max(n_held, X.shape[1] if is_dense else 64))
    for first in range(0, X.shape[0], step):
        rows = slice(first, first + step)
        yield rows, X if step >= X.shape[0] else X[rows]


def _route(trees: Trees, X: Matrix, results: "_Results") -> None:
    n_features = X.shape[1]
    forest, tree_size = FlatTrees.of(trees, n_features), trees.n_nodes // trees.n_trees
    if isinstance(X, np.ndarray):
        chunk_rows = tuning.CHUNK_CELLS_PER_NODE * tree_size // n_features
        dense = _DenseRows(
            forest=forest,
            results=results,
            x=_flat(X, np.float64),
            chunk_rows=max(tuning.MIN_CHUNK_ROWS, chunk_rows),
            pairs=_Pairs.for_this_thread(),
        )
        ROUTE_DENSE(dense)
        return
    if (chains := _CHAINS.get(trees)) is None:
        node, cell, place = np.full((3, trees.n_nodes), -1, np.int32)
        chains = _Chains(forest=forest, node=node, cell=cell, place=place)
        LIST_CHAINS(chains)
        _CHAINS[trees] = chains
    sparse = _SparseRows(
        chains=chains,
        results=results,
        bounds=_flat(X.indptr, np.int64),
        feature=_flat(X.indices, np.int64),
        value=_flat(X.data, np.float64),
        row=np.zeros(n_features + 1),
        chunk_trees=1 + tuning.CHUNK_NODES // tree_size,
    )
    ROUTE_SPARSE(sparse)


def _flat(array: Array, dtype: type) -> Array:
    flat: Array = np.ascontiguousarray(array, dtype)
    return flat if flat.flags.aligned else flat.copy()


class _Table(Struct):
    """The fields of a `LeafTable`, whose `predictions` have `width` columns."""

    entry: Buffer[Int32] = EMPTY
    predictions: Buffer[float] = EMPTY
    width: int = 0
    n_pure: int = 0


class _Results(Struct):
    """What to fill: the (trees, rows) `leaves`; or given a table, the (rows, width) `total`."""

    n_rows: int
    table: _Table
    leaves: Buffer[int] = EMPTY
    total: Buffer[float] = EMPTY
    #: The (trees, rows) pairs that count; empty for all.
    may_vote: Buffer[bool] = EMPTY

    @inline
    def counts(self, tree: int, row: int) -> bool:
        """Whether a tree has a say on a row."""
        return not len(self.may_vote) or self.may_vote[tree * self.n_rows + row]

    @inline
    def record(self, tree: int, row: int, leaf: int) -> None:
        """Note a row's leaf, or add the leaf's prediction to the row's total."""
        table = self.table
        if not table.width:
            self.leaves[tree * self.n_rows + row] = leaf
            return
        entry, total = (
            table.entry[leaf] if len(table.entry) else leaf,
            self.total[row * table.width :],
        )
        if entry < table.n_pure:
            total[entry] += 1.0
            return
        for k in range(table.width):
            total[k] += table.predictions[entry * table.width + k]


class _Pairs(Struct):
    """The (row, tree) pairs that descend together."""

    capacity: int
    n_steps: int
    tree: Buffer[int] = sized(lambda capacity: capacity)
    row: Buffer[int] = sized(lambda capacity: capacity)
    leaf: Buffer[int] = sized(lambda capacity: capacity)
    #: For those that still move: which pair it is, where its row begins in X, and its node.
    moving: Buffer[int] = sized(lambda capacity: capacity)
    first_cell: Buffer[int] = sized(lambda capacity: capacity)
    node: Buffer[int] = sized(lambda capacity: capacity)

    @classmethod
    def for_this_thread(cls) -> "_Pairs":
        """Return the same buffers each time, since making them takes as long as routing a row."""
        capacity, n_steps = tuning.ROUTE_PAIRS, tuning.ROUTE_STEPS
        kept: dict[str, _Pairs] = vars(_PER_THREAD)
        if (name := f"{capacity} {n_steps}") not in kept:
            kept[name] = cls(capacity=capacity, n_steps=n_steps).allocate(capacity)
        return kept[name]


class _DenseRows(Struct):
    forest: FlatTrees
    results: _Results
    x: Buffer[float]
    chunk_rows: int
    pairs: _Pairs


def _route_dense(rows: _DenseRows) -> None:
    """Fill the results. A chunk of rows goes through all trees before the next one does."""
    forest, results, pairs = rows.forest, rows.results, rows.pairs
    n_trees, n_features = len(forest.offsets) - 1, len(rows.x) // results.n_rows
    for first_row in range(0, results.n_rows, rows.chunk_rows):
        end_row = min(first_row + rows.chunk_rows, results.n_rows)
        has_missing = False
        for cell in range(first_row * n_features, end_row * n_features):
            has_missing |= rows.x[cell] != rows.x[cell]
        rule = _LEVELS if len(forest.set_bounds) else _MISSING if has_missing else _THRESHOLDS
        # Many rows go through one tree at a time, which keeps it in the cache; few, through many.
        tree, row = 0, first_row
        while tree < n_trees:
            n_pairs = 0
            while tree < n_trees and n_pairs < pairs.capacity:
                pairs.tree[n_pairs], pairs.row[n_pairs] = tree, row
                n_pairs += results.counts(tree, row)
                tree, row = (tree, row + 1) if row + 1 < end_row else (tree + 1, first_row)
            _descend(rows, n_pairs, n_features, rule)
            for pair in range(n_pairs):
                results.record(pairs.tree[pair], pairs.row[pair], pairs.leaf[pair])


def _descend(rows: _DenseRows, n_moving: int, n_features: int, rule: int) -> None:
    """Step all pairs down until each is at a leaf, where it stands still."""
    pairs = rows.pairs
    moving, first_cell, node = pairs.moving, pairs.first_cell, pairs.node
    for i in range(n_moving):
        moving[i], node[i] = i, rows.forest.offsets[pairs.tree[i]]
        first_cell[i] = pairs.row[i] * n_features
    while n_moving:
        for _ in range(pairs.n_steps):
            if rule == _THRESHOLDS:
                _step(rows, n_moving, _THRESHOLDS)
            elif rule == _MISSING:
                _step(rows, n_moving, _MISSING)
            else:
                _step(rows, n_moving, _LEVELS)
        n_kept = 0
        for i in range(n_moving):
            at = pairs.leaf[moving[i]] = node[i]
            node[n_kept], first_cell[n_kept], moving[n_kept] = at, first_cell[i], moving[i]
            n_kept += rows.forest.left(at) != at
        n_moving = n_kept


@inline
def _step(rows: _DenseRows, n_moving: int, rule: int) -> None:
    """Take each pair one step down. With `rule` a constant, only its own test is compiled."""
    forest, pairs = rows.forest, rows.pairs
    for i in range(n_moving):
        at = pairs.node[i]
        value = rows.x[pairs.first_cell[i] + forest.feature(at)]
        if rule == _THRESHOLDS:
            goes_right = value > forest.threshold[at]
        elif rule == _MISSING:
            goes_right = forest.sends_number_right(at, value)
        else:
            goes_right = forest.sends_right(at, value)
        pairs.node[i] = forest.left(at) + goes_right


class _Chains(Struct):
    """All chains of a forest, one after another."""

    forest: FlatTrees
    #: Their nodes; and each one's cell in `_SparseRows.row`: its feature plus one, or 0 for a leaf.
    node: Buffer[Int32]
    cell: Buffer[Int32]
    #: Each node's place among them; -1 until it is listed.
    place: Buffer[Int32]


def _list_chains(chains: _Chains) -> None:
    forest, n_listed = chains.forest, 0
    for head in range(len(forest.links)):
        node = head
        while chains.place[node] < 0:
            chains.node[n_listed], chains.place[node] = node, n_listed
            chains.cell[n_listed] = 0 if forest.left(node) == node else forest.feature(node) + 1
            node = forest.left(node) + forest.sends_right(node, 0.0)
            n_listed += 1


class _SparseRows(Struct):
    chains: _Chains
    results: _Results
    #: A CSR matrix.
    bounds: Buffer[int]
    feature: Buffer[int]
    value: Buffer[float]
    #: One row with its zeros, after a first cell that is never zero.
    row: Buffer[float]
    chunk_trees: int


def _route_sparse(rows: _SparseRows) -> None:
    """Fill the results. All rows go through a chunk of trees while that is in the cache."""
    results, offsets = rows.results, rows.chains.forest.offsets
    n_trees, rows.row[0] = len(offsets) - 1, 1.0
    for first_tree in range(0, n_trees, rows.chunk_trees):
        for row in range(results.n_rows):
            # A cell that is stored twice has the sum of both values.
            for stored in range(rows.bounds[row], rows.bounds[row + 1]):
                rows.row[rows.feature[stored] + 1] += rows.value[stored]
            for tree in range(first_tree, min(first_tree + rows.chunk_trees, n_trees)):
                if results.counts(tree, row):
                    results.record(tree, row, _find_leaf(rows.chains, rows.row, offsets[tree]))
            for stored in range(rows.bounds[row], rows.bounds[row + 1]):
                rows.row[rows.feature[stored] + 1] = 0.0


@inline
def _find_leaf(chains: _Chains, row: Buffer[float], node: int) -> int:
    while True:
        place = chains.place[node]
        while row[chains.cell[place]] == 0:
            place += 1
        node = chains.node[place]
        if not chains.cell[place]:
            return node
        node = chains.forest.left(node) + chains.forest.sends_right(node, row[chains.cell[place]])


ROUTE_DENSE, ROUTE_SPARSE = Kernel(_route_dense), Kernel(_route_sparse)
LIST_CHAINS = Kernel(_list_chains)
_CHAINS: WeakKeyDictionary[Trees, _Chains] = WeakKeyDictionary()
_TABLES: WeakKeyDictionary[LeafTable, _Table] = WeakKeyDictionary()
_NO_TABLE = _Table()
_PER_THREAD = threading.local()
