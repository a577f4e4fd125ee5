"""Where a split is chosen: draw each node's features, gather their candidates, and take the best.

`thresholds`, `categorical` and `random_cuts` each search one kind of feature. They list its `cuts`,
which `classes` or `numbers` score, and `candidates` keeps the few that tie for the lowest cost.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from arraywood._cart import draws
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.candidates import HIGHEST_COST, tie_limits, uses_medians
from arraywood._cart.vectorised.categorical import search_subsets
from arraywood._cart.vectorised.dense import DenseReader
from arraywood._cart.vectorised.random_cuts import search_random_cuts
from arraywood._cart.vectorised.segments import KeyFormat, sort_segments
from arraywood._cart.vectorised.sparse import SparseReader
from arraywood._cart.vectorised.state import Candidates, Frontier, Splits, Task
from arraywood._cart.vectorised.thresholds import search_thresholds
from arraywood._utils.arrays import Array, bounds_of

_NEVER = np.iinfo(np.int64).max


class Search:
    """Finds the splits of one batch of trees, given their (trees,) seeds."""

    def __init__(self, task: Task, reader: DenseReader | SparseReader, seeds: Array) -> None:
        self._task, self._reader = task, reader
        columns, _, rules = task
        varies = columns.n_distinct > 1
        self._is_level = None if rules.has_levels is None else varies & rules.has_levels
        self._is_number = varies if rules.has_levels is None else varies & ~rules.has_levels
        #: The (draws, 1) features of nodes that scan them all.
        self._every_feature = varies.nonzero()[0][:, None]
        self._scans_all = rules.max_features == columns.n_features
        self._tree_features = None
        if rules.feature_draw == "tree":
            self._tree_features = draws.tree_features(seeds, rules.max_features, columns.n_features)

    def best_splits(self, frontier: Frontier) -> Splits:
        """Return the best split of each node."""
        columns, _, rules = self._task
        splits, nodes = Splits.none(len(frontier)), np.arange(len(frontier))
        for some, block in self._blocks(frontier, rules.max_features):
            if self._scans_all:
                features = self._every_feature
            elif self._tree_features is not None:
                features = self._tree_features.take(block.tree, axis=1)
            else:
                features = draws.draw_features(block.seed, rules.max_features, columns.n_features)
            self._search_block(block, features, splits, nodes[some])
        if rules.feature_draw == "node" and not self._scans_all and not splits.can_divide.all():
            undivided = (~splits.can_divide).nonzero()[0]
            self._redraw(frontier.select(undivided), splits, undivided)
        return splits

    def _search_block(self, block: Frontier, features: Array, splits: Splits, at: Array) -> None:
        """Write the block's best splits among (draws, nodes or 1) features to (nodes,) `at`."""
        parts = list(self._candidates(block, features))
        if not parts:
            return
        found = parts[0] if len(parts) == 1 else Candidates.joined(parts)
        splits.can_divide[at.take(found.dividable)] = True
        winner = self._winners(found, block)
        node = at.take(found.node.take(winner))
        splits.cost[node], splits.feature[node] = (
            found.cost.take(winner),
            found.feature.take(winner),
        )
        found.describe(splits, node, winner)

    def _winners(self, found: Candidates, block: Frontier) -> Array:
        """Return each node's winner among the candidates, by the rule for ties, in their order."""
        columns, _, rules = self._task
        tie_order = found.feature if self._scans_all else found.draw
        if self._scans_all and rules.feature_draw == "node":
            tie_order = draws.tie_order_of(
                block.seed, found.node, found.feature, columns.n_features
            )
        lowest = np.full(len(block), HIGHEST_COST)
        np.minimum.at(lowest, found.node, found.cost)
        tied = (found.cost <= tie_limits(lowest, block).take(found.node)).nonzero()[0]
        for order in (tie_order, found.cut_order):
            if len(tied) == np.count_nonzero(lowest < HIGHEST_COST):
                break
            first = np.full(len(block), _NEVER)
            node, own_order = found.node.take(tied), order.take(tied)
            np.minimum.at(first, node, own_order)
            tied = tied[own_order == first.take(node)]
        return tied

    def _candidates(self, block: Frontier, features: Array) -> Iterator[Candidates]:
        """Search each kind of feature. A node too large for a block takes a few at a time."""
        n_entries = self._reader.scan_sizes(block.size, len(features))[0] if len(block) == 1 else 0
        width = max(1, -(-len(features) // (1 + int(n_entries // tuning.BLOCK_ENTRIES))))
        for first in range(0, len(features), width):
            part = features[first : first + width]
            found = *self._number_candidates(block, part), *self._level_candidates(block, part)
            for each in filter(None, found):
                yield each._replace(draw=each.draw + first) if first else each

    def _number_candidates(self, block: Frontier, features: Array) -> Iterator[Candidates | None]:
        task = self._task
        reader = self._reader
        wanted = self._is_number.take(features)
        n_wanted = int(np.count_nonzero(wanted))
        if not n_wanted:
            return
        if self._scans_all and n_wanted < wanted.size:
            features, wanted = features[wanted[:, 0]], wanted[wanted[:, 0]]
        if task.rules.random_cuts:
            for unsorted in reader.unsorted_segments(block, features, wanted, values=True):
                yield search_random_cuts(unsorted, block, task)
            return
        form = KeyFormat.narrowest(block, task.target)
        sorts_all = isinstance(reader, SparseReader) or n_wanted == wanted.size
        if self._is_level is None:
            sorts_all |= n_wanted > tuning.VARYING_SHARE * wanted.size
        if sorts_all and not uses_medians(task.target):
            ordered = reader.sorted_segments(block, features, form)
            yield search_thresholds(ordered, block, task) if len(ordered.code) else None
            return
        for unsorted in reader.unsorted_segments(block, features, wanted):
            ordered = sort_segments(unsorted, task.columns.n_distinct, form, block)
            yield search_thresholds(ordered, block, task)

    def _level_candidates(self, block: Frontier, features: Array) -> Iterator[Candidates]:
        if self._is_level is None:
            return
        assert isinstance(self._reader, DenseReader)
        for unsorted in self._reader.unsorted_segments(
            block, features, self._is_level.take(features)
        ):
            segments, rank, sample = unsorted
            sizes = np.diff(segments.bounds)
            rank = self._reader.hide_levels(block, rank, segments.feature, sizes, sample)
            form, n_ranks = KeyFormat.by_position(block), self._task.columns.n_distinct + 1
            ordered = sort_segments(unsorted._replace(x=rank), n_ranks, form, block)
            yield search_subsets(ordered, block, self._task)

    def _redraw(self, undivided: Frontier, splits: Splits, at: Array) -> None:
        """Give each node that its features could not divide one that can; see `draws`."""
        guarded = self._task.rules.guarded
        features = np.full((1, len(undivided)), -1)
        for some, block in self._blocks(undivided, self._task.columns.n_features):
            node, feature = self._reader.varying(block)
            if guarded is not None:
                node, feature = node[~guarded[feature]], feature[~guarded[feature]]
            n_varying = np.bincount(node, minlength=len(block))
            pick = (draws.uniform(block.seed, draws.REDRAW) * n_varying).astype(np.intp)
            pick += bounds_of(n_varying)[:-1]
            found = n_varying.nonzero()[0]
            features[0, some.start + found] = feature.take(pick.take(found))
        if len(drawn := (features[0] >= 0).nonzero()[0]):
            redrawn = undivided if len(drawn) == len(undivided) else undivided.select(drawn)
            for some, block in self._blocks(redrawn, 1, is_varying=True):
                self._search_block(block, features[:, drawn[some]], splits, at.take(drawn[some]))
        if guarded is not None and len(rest := (features[0] < 0).nonzero()[0]):
            features = guarded.nonzero()[0][:, None]
            for some, block in self._blocks(undivided.select(rest), len(features), is_varying=True):
                self._search_block(block, features, splits, at.take(rest[some]))

    def _blocks(
        self, frontier: Frontier, n_drawn: int, *, is_varying: bool = False
    ) -> Iterator[tuple[slice, Frontier]]:
        """Cut a frontier into blocks. With `is_varying`, no feature will be a constant one."""
        entries = (
            frontier.size * n_drawn
            if is_varying
            else self._reader.scan_sizes(frontier.size, n_drawn)
        )
        if self._is_level is not None:
            entries = entries + len(frontier.sums.totals) * n_drawn / 4
        load = entries / tuning.BLOCK_ENTRIES
        if load.sum() <= 1:
            yield slice(0, len(frontier)), frontier
            return
        for first, last in pairwise(tuning.block_bounds(load).tolist()):
            yield slice(first, last), frontier.block(first, last)
