"""Growing no more than ``max_leaf_nodes`` could keep."""

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.rules.ties import TIE_TOLERANCE


class LeafBudget:
    """Spares depth-wise growth the splits that best-first growth would never reach.

    Best-first growth reaches splits in order of their *bottleneck*, the least gain on the path
    down to them. A split is hopeless once enough others have a wider one.
    """

    def __init__(self, n_trees: int, max_leaf_nodes: int) -> None:
        self._max_splits = max_leaf_nodes - 1
        self._n_trees = n_trees
        self._tree = np.empty(0, dtype=np.intp)
        self._bottleneck = np.empty(0)
        self._inherited = np.full(n_trees, np.inf)

    def admit(self, tree: Array, place: Array, gain: Array, splitting: Array) -> Array:
        """Flag which of the splitting nodes of the next depth have hope. All are (nodes,)."""
        bottleneck = np.minimum(gain, self._inherited.take(place))
        self._tree = np.concatenate([self._tree, tree[splitting]])
        self._bottleneck = np.concatenate([self._bottleneck, bottleneck[splitting]])
        widest_first = self._bottleneck[np.lexsort((-self._bottleneck, self._tree))]
        n_splits = np.bincount(self._tree, minlength=self._n_trees)
        full = n_splits >= self._max_splits
        bar = np.full(self._n_trees, -np.inf)
        bar[full] = widest_first[bounds_of(n_splits)[:-1][full] + self._max_splits - 1]
        # The margin covers gains that `best_first_turns` will count as equal.
        admitted = splitting & (bottleneck >= bar.take(tree) * (1 - 1e-6) - 2 * TIE_TOLERANCE)
        self._inherited = bottleneck[admitted][place[admitted].argsort()].repeat(2)
        return admitted
