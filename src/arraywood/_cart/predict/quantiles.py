"""Quantiles of the target, by the weights of Meinshausen's quantile regression forests (2006).

Each tree shares one unit of weight among the training rows that lie in the same leaf as the new
row. A quantile is the lowest training target at which the summed weights reach that share. For
example, if one tree's leaf holds the targets 1 and 3 and another's only 3, then 1 weighs a quarter
and 3 three quarters, so the median is 3.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from arraywood._arrays import Array, Matrix, run_bounds
from arraywood._cart.model.checked_arrays import require, stored_array
from arraywood._cart.model.trees import Trees
from arraywood._cart.predict.routing import leaves

#: Pairs of a new row and a training target that are weighed at once.
_BLOCK_PAIRS = 1 << 21
#: Weights are summed as integers on this scale, which makes 1 / 2 + 1 / 2 reach exactly 1.
_SCALE = 2.0**52
_ROUNDING = 1e-11


@dataclass(eq=False)
class KeptTargets:
    """The training rows of positive weight.

    Attributes
    ----------
    y : ndarray of shape (outputs, rows)
    weight : ndarray of shape (rows,)
    leaf : ndarray of shape (trees, rows)
        The leaf that each row reaches, counted within its tree.
    offsets : ndarray of shape (trees + 1,)
        As in `Trees`.
    """

    y: Array
    weight: Array
    leaf: Array
    offsets: Array

    @classmethod
    def of(cls, trees: Trees, X: Matrix, y: Array, weight: Array | None) -> "KeptTargets":
        """Route the training rows, in or out of bag, down every tree."""
        weight = np.ones(X.shape[0]) if weight is None else weight
        if not weight.all():
            X = X[weight > 0]
            y = y[:, weight > 0]
            weight = weight[weight > 0]
        leaf = np.empty(
            (trees.n_trees, len(weight)), np.min_scalar_type(np.diff(trees.offsets).max())
        )
        for index, tree_leaf in enumerate(leaf):
            tree_leaf[:] = leaves(trees.select(index, index + 1), X)[0]
        return cls(y, weight, leaf, trees.offsets)

    @cached_property
    def distributions(self) -> list[tuple[Array, Matrix]]:
        """For each output: its sorted distinct targets, and each leaf's sparse shares of them."""
        node = (self.leaf.astype(np.intp) + self.offsets[:-1, None]).ravel()
        weight = np.tile(self.weight, len(self.leaf))
        share = weight / np.bincount(node, weight).take(node)
        tables = []
        for output in self.y:
            values, column = np.unique(output, return_inverse=True)
            cells = node, np.tile(column, len(self.leaf))
            tables.append(
                (values, sparse.csr_array((share, cells), (self.offsets[-1], len(values))))
            )
        return tables


def pack_kept_targets(kept: KeptTargets) -> dict[str, Array]:
    """Return the arrays that ``docs/model-format.md`` lists for kept targets."""
    return {"y": kept.y, "weight": kept.weight, "leaf": kept.leaf}


def unpack_kept_targets(packed: dict[str, Any], trees: Trees) -> KeptTargets:
    """Undo `pack_kept_targets`, raising ValueError unless the arrays suit the trees."""
    y = stored_array(packed, "y", "f", (len(trees.values.widths), None))
    weight = stored_array(packed, "weight", "f", y.shape[1:])
    leaf = stored_array(packed, "leaf", "u", (trees.n_trees, *weight.shape))
    is_weight = (weight > 0) & (weight < np.inf)
    require(y.size and np.isfinite(y).all() and is_weight.all(), "kept targets are impossible")
    require((leaf.max(axis=1) < np.diff(trees.offsets)).all(), "a kept target has no leaf")
    return KeptTargets(y, weight, leaf, trees.offsets)


def predict_quantiles(trees: Trees, kept: KeptTargets, X: Matrix, quantiles: Array) -> Array:
    """Return the (rows, outputs, quantiles) quantiles for the rows of X."""
    result = np.empty((X.shape[0], len(kept.y), len(quantiles)))
    step = max(1, _BLOCK_PAIRS // (4 * trees.n_trees))
    for first in range(0, X.shape[0], step):
        leaf = leaves(trees, X[first : first + step]).T
        for output, (values, shares) in enumerate(kept.distributions):
            pairs = np.minimum(np.diff(shares.indptr).take(leaf).sum(axis=1), len(values))
            for start, stop in pairwise(run_bounds(pairs.cumsum() // _BLOCK_PAIRS).tolist()):
                found = _weighted_quantiles(leaf[start:stop], shares, quantiles)
                result[first + start : first + stop, output] = values.take(found)
    return result


def _weighted_quantiles(leaf: Array, shares: Matrix, quantiles: Array) -> Array:
    """Return (rows, quantiles) columns of `shares`, for rows that reach (rows, trees) leaves."""
    n_rows, n_trees = leaf.shape
    starts = np.arange(0, leaf.size + 1, n_trees)
    reached = sparse.csr_array(
        (np.full(leaf.size, 1 / n_trees), leaf.ravel(), starts), (n_rows, shares.shape[0])
    )
    weights = reached @ shares
    weights.sort_indices()
    sizes = np.diff(weights.indptr)
    if not sizes.all():
        raise ValueError("A row reaches no leaf that holds a training row of the last fit.")
    # Differences of a running sum of integers are exact, even once it has overflowed.
    running = np.append(0, np.rint(weights.data * _SCALE).astype(np.int64).cumsum())
    reached_weight = running[1:] - running.take(weights.indptr[:-1]).repeat(sizes)
    total = reached_weight.take(weights.indptr[1:] - 1)
    share = reached_weight / total.repeat(sizes)
    n_short = [
        np.add.reduceat(share < quantile - _ROUNDING, weights.indptr[:-1], dtype=np.intp)
        for quantile in quantiles
    ]
    return weights.indices.take(weights.indptr[:-1, None] + np.transpose(n_short))
