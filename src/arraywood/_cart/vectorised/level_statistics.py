"""What the groups of a categorical segment say about the target; see `rules.levels`.

A class is treated as an output that is 0 or 1. Each is a *component* of the target, and a *cell*
is one component in one group.
"""

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.rules.levels import expected_spread
from arraywood._cart.rules.ties import TIE_TOLERANCE
from arraywood._cart.targets.kinds import Classes
from arraywood._cart.vectorised.frontier import Frontier, Task
from arraywood._cart.vectorised.segments import Entries, Segments


class LevelStatistics:
    """Sums over (entries,) groups, which belong to (groups,) segments.

    Floats are added in the order of the entries, cells and groups, as the compiled engine does.
    """

    def __init__(
        self,
        entries: Entries,
        group: Array,
        segment: Array,
        segments: Segments,
        block: Frontier,
        task: Task,
    ) -> None:
        self._entries, self._group, self._segment = entries, group, segment
        self._node, self._block, self._target = segments.node, block, task.target
        self._width = len(block.sums.totals)
        component = entries.target
        if not isinstance(self._target, Classes):
            component = np.arange(self._width)[:, None]
        self._cell = (group * self._width + component).ravel()
        cells = np.arange(min(len(segment) * self._width, 4 * len(self._cell) + 1))
        if len(cells) < len(segment) * self._width:
            # With many classes, most cells are empty.
            cells, self._cell = np.unique(self._cell, return_inverse=True)
        self._cell_group = cells // self._width
        self._cell_component = cells - self._cell_group * self._width
        self._cell_total = segment.take(self._cell_group) * self._width + self._cell_component

    def telling_means(self) -> Array:
        """Return the (groups,) mean, from 0 to 1, of each segment's most varying component."""
        entries, sums, segment = self._entries, self._block.sums, self._segment
        is_classes = isinstance(self._target, Classes)
        amount = np.tile(entries.weight, len(entries.target)) if is_classes else entries.target
        cell_sum = _integer_sums(self._cell, amount.ravel(), len(self._cell_group))
        weight = _integer_sums(self._group, entries.weight, len(segment))
        scale = np.ones(len(self._node)) if is_classes else sums.height_scale().take(self._node)

        telling = np.full(len(self._node), self._width - 1)
        if self._width > (2 if is_classes else 1):
            squares = cell_sum * cell_sum / weight.take(self._cell_group)
            between = np.bincount(self._cell_total, squares, len(self._node) * self._width)
            node_weight = sums.weight.take(self._node)
            mean = sums.totals.take(self._node, axis=1) / node_weight
            spread = between.reshape(-1, self._width).T / node_weight - mean * mean
            if is_classes:
                spread[mean == 0] = -np.inf
            telling = (spread >= spread.max(axis=0) - TIE_TOLERANCE * scale**2).argmax(axis=0)
        is_telling = self._cell_component == telling.take(segment.take(self._cell_group))
        total = np.bincount(self._cell_group, cell_sum * is_telling, len(segment))
        return total / weight / scale.take(segment)

    def chance_shares(self, is_pool: Array) -> Array:
        """Return the (segments,) share of a gain that is chance, or 1 for no split.

        `is_pool` is (groups,). Every row counts once here, whatever its weight.
        """
        group, segment, cell_group = self._group, self._segment, self._cell_group
        if isinstance(self._target, Classes):
            value = np.ones(self._entries.target.shape)
        else:
            value = self._block.heights(self._target.y)[:, self._entries.sample]
        cell_sum = np.bincount(self._cell, value.ravel(), len(cell_group))
        total = np.bincount(self._cell_total, cell_sum, len(self._node) * self._width)
        squared_totals = np.bincount(np.arange(len(total)) // self._width, total * total)
        squares = np.bincount(group, (value * value).sum(axis=0))
        n_rows = np.bincount(group)
        node_rows = self._block.size.take(self._node)

        spread: Array = np.bincount(segment, np.bincount(cell_group, cell_sum * cell_sum) / n_rows)
        spread = spread - squared_totals / node_rows
        noise = (np.bincount(segment, squares) - squared_totals / node_rows) / node_rows
        # Each group's mean squared distance from the node's mean, multiplied out.
        cross = np.bincount(cell_group, cell_sum * total.take(self._cell_total))
        own_noise = (squares - 2 * cross / node_rows.take(segment)) / n_rows
        own_noise += (squared_totals / node_rows / node_rows).take(segment)
        summed_noise = np.bincount(segment, np.where(is_pool, noise.take(segment), own_noise))

        expected = np.array(expected_spread(np.bincount(segment), noise, summed_noise))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            # In single precision, the order of the rows leaves no trace.
            share, doubt = (expected / spread).astype(np.float32)
        return np.where((doubt > 0) & (doubt < 1), share, 1)


def _integer_sums(place: Array, addend: Array, size: int) -> Array:
    """Add up (n,) integers exactly, and return the (size,) sums as floats."""
    sums = np.zeros(size, dtype=np.int64)
    np.add.at(sums, place, addend.astype(np.int64, copy=False))
    return sums.astype(np.float64)
