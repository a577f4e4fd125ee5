"""The leaf that each row reaches in each tree.

For dense rows, many (row, tree) pairs take each step together and without a branch. The processor
then waits for all their nodes at once, and has nothing to mispredict.

Trees on sparse data are deep, and at most nodes a row has a zero. A *chain* is the path that a row
of zeros takes from some node to a leaf. With its features listed side by side, a quick scan finds
the first node at which a row is not zero.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.trees import FlatTable, FlatTrees
from arraywood._cart.node_values import LeafTable
from arraywood._cart.trees import Trees
from arraywood._jit.intrinsics import inline
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import EMPTY, Buffer, Int32, Struct, sized
from arraywood._utils.arrays import Array, Matrix

#: The most that a step has to allow for: thresholds alone, missing values too, or levels too.
_THRESHOLDS, _MISSING, _LEVELS = range(3)


def leaf_blocks(
    trees: Trees, X: Matrix, wanted: Array | None = None
) -> Iterator[tuple[slice, slice, Array]]:
    """Route (rows, features) X in blocks. Yield their rows, their trees and the leaves."""
    for rows, part in _parts(X, trees.n_trees):
        leaves = np.empty((trees.n_trees, part.shape[0]), np.int64)
        results = _Results(n_rows=part.shape[0], table=_NO_TABLE, leaves=leaves)
        if wanted is not None:
            leaves[:], results.may_vote = 0, np.ascontiguousarray(wanted[:, rows])
        _route(trees, part, results)
        yield rows, slice(0, trees.n_trees), leaves


def add_predictions(
    trees: Trees, table: LeafTable, X: Matrix, total: Array, may_vote: Array | None
) -> None:
    """Add the trees' predictions to (rows, width) `total`, where (trees, rows) `may_vote` says."""
    if total.shape != (X.shape[0], table.predictions.shape[1]):
        raise ValueError("The totals do not suit the rows and the trees.")
    leaves = FlatTable.of(table)
    for rows, part in _parts(X, trees.n_trees // 16):
        results = _Results(n_rows=part.shape[0], table=leaves, total=total[rows])
        if may_vote is not None:
            results.may_vote = np.ascontiguousarray(may_vote[:, rows])
        _route(trees, part, results)


def mean_of_row(trees: Trees, table: LeafTable, row: Array) -> Array:
    """Return the (1, width) mean prediction for a (1, features) row.

    Setting up the kernel's structs would take longer than running it, so they are kept.
    """
    if (spare := _FOR_ONE_ROW.get(table)) is None:
        spare = _FOR_ONE_ROW[table] = []
    try:
        rows, x, total = spare.pop()
    except IndexError:  # There is none yet, or other threads have them.
        x, total = np.empty(row.shape), np.empty((1, table.predictions.shape[1]))
        rows = _dense_rows(trees, x, _Results(n_rows=1, table=FlatTable.of(table), total=total))
    x[:] = row
    total.fill(0)
    ROUTE_DENSE(rows)
    mean = total / trees.n_trees
    spare.append((rows, x, total))
    return mean


def _parts(X: Matrix, n_held: int) -> Iterator[tuple[slice, Matrix]]:
    """Yield parts of X that take a fixed memory, given how many numbers are held for each row."""
    is_dense = isinstance(X, np.ndarray)
    X = X if is_dense else X.tocsr()
    fills_in = not is_dense and X.nnz * tuning.CHAINS_FROM >= X.shape[0] * X.shape[1]
    step = max(1, tuning.ROUTE_CELLS // max(n_held, X.shape[1] if is_dense or fills_in else 64))
    for first in range(0, X.shape[0], step):
        rows = slice(first, first + step)
        part = X if step >= X.shape[0] else X[rows]
        yield rows, part.astype(np.float64, copy=False).toarray() if fills_in else part


def _dense_rows(trees: Trees, X: Array, results: "_Results") -> "_DenseRows":
    tree_size, capacity = trees.n_nodes // trees.n_trees, tuning.ROUTE_PAIRS
    chunk_rows = max(tuning.MIN_CHUNK_ROWS, tuning.CHUNK_CELLS_PER_NODE * tree_size // X.shape[1])
    return _DenseRows(
        forest=FlatTrees.of(trees, X.shape[1]),
        results=results,
        x=np.ascontiguousarray(X, np.float64),
        chunk_rows=chunk_rows // capacity * capacity or chunk_rows,
        first_steps=(tree_size // 2).bit_length(),
        pairs=_Pairs(capacity=capacity, n_steps=tuning.ROUTE_STEPS).allocate(capacity),
    )


def _route(trees: Trees, X: Matrix, results: "_Results") -> None:
    if isinstance(X, np.ndarray):
        ROUTE_DENSE(_dense_rows(trees, X, results))
        return
    n_features = X.shape[1]
    forest, tree_size = FlatTrees.of(trees, n_features), trees.n_nodes // trees.n_trees
    if (chains := _CHAINS.get(trees)) is None:
        node, cell, place = np.full((3, trees.n_nodes), -1, np.int32)
        chains = _Chains(forest=forest, node=node, cell=cell, place=place)
        LIST_CHAINS(chains)
        _CHAINS[trees] = chains
    sparse = _SparseRows(
        chains=chains,
        results=results,
        bounds=np.ascontiguousarray(X.indptr, np.int64),
        feature=np.ascontiguousarray(X.indices, np.int64),
        value=np.ascontiguousarray(X.data, np.float64),
        row=np.zeros(n_features + 1),
        chunk_trees=1 + tuning.CHUNK_NODES // tree_size,
    )
    ROUTE_SPARSE(sparse)


class _Results(Struct):
    """What to fill: the (trees, rows) `leaves`; or given a table, the (rows, width) `total`."""

    n_rows: int
    table: FlatTable
    leaves: Buffer[int] = EMPTY
    total: Buffer[float] = EMPTY
    #: The (trees, rows) pairs that count; empty for all.
    may_vote: Buffer[bool] = EMPTY

    @inline
    def counts(self, tree: int, row: int) -> bool:
        """Whether a tree has a say on a row."""
        return not len(self.may_vote) or self.may_vote[tree * self.n_rows + row]

    @inline
    def place_of(self, tree: int, row: int) -> int:
        """Return where the result of a row in a tree goes."""
        return row * self.table.width if self.table.width else tree * self.n_rows + row

    @inline
    def record(self, place: Buffer[int], leaf: Buffer[int], size: int) -> None:
        """Record some pairs. One number for each leaf, the commonest case, has its own loop."""
        table = self.table
        if table.width == 1 and not len(table.entry):
            for i in range(size):
                self.total[place[i]] += table.predictions[leaf[i]]
            return
        for i in range(size):
            self.record_one(place[i], leaf[i])

    @inline
    def record_one(self, place: int, leaf: int) -> None:
        """Note a leaf, or add its prediction to a row's total."""
        table = self.table
        if not table.width:
            self.leaves[place] = leaf
            return
        entry = table.entry_of(leaf)
        if entry < table.n_pure:
            self.total[place + entry] += 1.0
        else:
            for k in range(table.width):
                self.total[place + k] += table.predictions[entry * table.width + k]


class _Pairs(Struct):
    """The (row, tree) pairs that descend together."""

    capacity: int
    n_steps: int
    #: For each pair: where its row begins in X, where its result goes, and in the end its leaf.
    first_cell: Buffer[int] = sized(lambda capacity: capacity)
    place: Buffer[int] = sized(lambda capacity: capacity)
    leaf: Buffer[int] = sized(lambda capacity: capacity)
    #: For those that still move: which pair it is, where its row begins, and its node.
    moving: Buffer[int] = sized(lambda capacity: capacity)
    moving_first_cell: Buffer[int] = sized(lambda capacity: capacity)
    moving_node: Buffer[int] = sized(lambda capacity: capacity)


class _DenseRows(Struct):
    forest: FlatTrees
    results: _Results
    x: Buffer[float]
    chunk_rows: int
    #: Steps before the first look for leaves: the depth of a balanced tree of the mean size.
    first_steps: int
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
        n_rows = min(end_row - first_row, pairs.capacity)
        for first_tree in range(0, n_trees, pairs.capacity // n_rows):
            end_tree = min(first_tree + pairs.capacity // n_rows, n_trees)
            for row in range(first_row, end_row, n_rows):
                n_pairs = _list_pairs(rows, first_tree, end_tree, row, min(row + n_rows, end_row))
                _descend(rows, n_pairs, rule)
                results.record(pairs.place, pairs.leaf, n_pairs)


@inline
def _list_pairs(rows: _DenseRows, first_tree: int, end_tree: int, first: int, end: int) -> int:
    """Take the rows from `first` up to `end` past the roots of some trees. Count those pairs."""
    forest, results, pairs, n_pairs = rows.forest, rows.results, rows.pairs, 0
    n_features = len(rows.x) // results.n_rows
    for tree in range(first_tree, end_tree):
        root = forest.offsets[tree]
        left, column = forest.left(root), rows.x[forest.feature(root) :]
        for row in range(first, end):
            pairs.leaf[n_pairs] = left + forest.sends_right(root, column[row * n_features])
            pairs.first_cell[n_pairs] = row * n_features
            pairs.place[n_pairs] = results.place_of(tree, row)
            n_pairs += results.counts(tree, row)
    return n_pairs


def _descend(rows: _DenseRows, n_pairs: int, rule: int) -> None:
    """Step all pairs down until each is at a leaf, where it stands still."""
    forest, pairs, leaf, moving = rows.forest, rows.pairs, rows.pairs.leaf, rows.pairs.moving
    _take_steps(rows, leaf, pairs.first_cell, n_pairs, rows.first_steps - 1, rule)
    n_moving = 0
    for pair in range(n_pairs):
        moving[n_moving] = pair
        n_moving += forest.left(leaf[pair]) != leaf[pair]
    while n_moving:
        node, first_cell = pairs.moving_node, pairs.moving_first_cell
        for i in range(n_moving):
            node[i], first_cell[i] = leaf[moving[i]], pairs.first_cell[moving[i]]
        _take_steps(rows, node, first_cell, n_moving, pairs.n_steps, rule)
        n_kept = 0
        for i in range(n_moving):
            leaf[moving[i]], moving[n_kept] = node[i], moving[i]
            n_kept += forest.left(node[i]) != node[i]
        n_moving = n_kept


def _take_steps(
    rows: _DenseRows, node: Buffer[int], first_cell: Buffer[int], size: int, n_steps: int, rule: int
) -> None:
    """Take some pairs down, with a loop of its own for each rule."""
    for _ in range(n_steps):
        if rule == _THRESHOLDS:
            _step(rows, node, first_cell, size, _THRESHOLDS)
        elif rule == _MISSING:
            _step(rows, node, first_cell, size, _MISSING)
        else:
            _step(rows, node, first_cell, size, _LEVELS)


@inline
def _step(
    rows: _DenseRows, node: Buffer[int], first_cell: Buffer[int], size: int, rule: int
) -> None:
    """Take each pair one step down. With `rule` a constant, only its own test is compiled."""
    forest = rows.forest
    for i in range(size):
        at = node[i]
        value = rows.x[first_cell[i] :][forest.feature(at)]
        if rule == _THRESHOLDS:
            # Unlike ``>``, this leaves a carry that one instruction adds.
            goes_right = not value <= forest.threshold[at]
        elif rule == _MISSING:
            goes_right = forest.sends_number_right(at, value)
        else:
            goes_right = forest.sends_right(at, value)
        node[i] = forest.left(at) + goes_right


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
    for head in range(len(forest.threshold)):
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
                    leaf = _find_leaf(rows.chains, rows.row, offsets[tree])
                    results.record_one(results.place_of(tree, row), leaf)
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
_FOR_ONE_ROW: WeakKeyDictionary[LeafTable, list[tuple[_DenseRows, Array, Array]]] = (
    WeakKeyDictionary()
)
_NO_TABLE = FlatTable()
