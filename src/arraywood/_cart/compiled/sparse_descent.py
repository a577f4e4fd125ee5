"""The kernels that take sparse rows down fitted trees.

Trees on sparse data are deep, and at most nodes a row has a zero. A *chain* is the path that a row
of zeros takes from some node to a leaf. With its features listed side by side, a quick scan finds
the first node at which a row is not zero.
"""

from typing import Any, NamedTuple

from arraywood._arrays import Array
from arraywood._cart.compiled.fitted import (
    FEATURE_MASK,
    Forest,
    Results,
    add_prediction,
    sends_right,
)
from arraywood._cart.compiled.jit import small_kernel
from arraywood._cart.compiled.primitives import pointers
from arraywood._cart.model.trees import FEATURE_BITS


class Chains(NamedTuple):
    """All chains, one after another: their nodes and cells; and each node's place among them.

    A split's cell in `Rows.dense` is its feature plus one. A leaf's is 0.
    """

    node: Array
    cell: Array
    place: Array


class Rows(NamedTuple):
    """A CSR matrix; and room for one row, after a first cell that is never zero."""

    bounds: Array
    feature: Array
    value: Array
    dense: Array


def list_chains(forest_fields: Any, chain_fields: Any) -> None:
    """Fill the `Chains`, whose places are all -1 to begin with."""
    given = Forest(*forest_fields)
    chains = Chains(*chain_fields)
    n_listed = 0
    forest = pointers(given)
    for head in range(len(given.links)):
        node = head
        while chains.place[node] < 0:
            left = forest.links[node] >> FEATURE_BITS
            feature = forest.links[node] & FEATURE_MASK
            chains.node[n_listed], chains.place[node] = node, n_listed
            chains.cell[n_listed] = 0 if left == node else feature + 1
            node = left + sends_right(forest, node, 0.0)
            n_listed = n_listed + 1


def descend_sparse(
    forest_fields: Any,
    chain_fields: Any,
    table_fields: Any,
    csr: Any,
    outputs: Any,
    dense: Array,
    chunk_trees: int,
    n_pure: int,
) -> None:
    """Fill the `Results`. All rows go through a chunk of trees while that is in the cache."""
    given = Forest(*forest_fields)
    wanted = Results(*(table_fields + outputs))
    forest = pointers(given)
    results = pointers(wanted)
    chains = pointers(Chains(*chain_fields))
    rows = pointers(Rows(csr[0], csr[1], csr[2], dense))
    n_trees = len(given.offsets) - 1
    n_rows = len(csr[0]) - 1
    width, rows.dense[0] = len(wanted.total) // n_rows, 1.0
    for first_tree in range(0, n_trees, chunk_trees):
        for row in range(n_rows):
            # A cell that is stored twice has the sum of both values.
            for stored in range(rows.bounds[row], rows.bounds[row + 1]):
                rows.dense[rows.feature[stored] + 1] += rows.value[stored]
            for tree in range(first_tree, min(first_tree + chunk_trees, n_trees)):
                if len(wanted.takes_part) and not results.takes_part[tree * n_rows + row]:
                    continue
                leaf = _find_leaf(forest, chains, rows.dense, forest.offsets[tree])
                if width:
                    add_prediction(results, row, leaf, width, n_pure)
                else:
                    results.leaves[tree * n_rows + row] = leaf
            for stored in range(rows.bounds[row], rows.bounds[row + 1]):
                rows.dense[rows.feature[stored] + 1] = 0.0


@small_kernel
def _find_leaf(forest: Forest, chains: Chains, dense: Array, node: int) -> int:
    while True:
        place = chains.place[node]
        while dense[chains.cell[place]] == 0:
            place += 1
        node = chains.node[place]
        if not chains.cell[place]:
            return node
        left = forest.links[node] >> FEATURE_BITS
        node = left + sends_right(forest, node, dense[chains.cell[place]])
