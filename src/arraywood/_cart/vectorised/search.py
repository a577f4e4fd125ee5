"""Where a split is chosen: draw each node's features, gather their offers, and take the best."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart.rules import draws
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.dense import DenseReader
from arraywood._cart.vectorised.finalists import HIGHEST_COST, tie_limits, uses_medians
from arraywood._cart.vectorised.frontier import Frontier, Task
from arraywood._cart.vectorised.random_cuts import search_random_cuts
from arraywood._cart.vectorised.segments import KeyFormat, sort_listing
from arraywood._cart.vectorised.sparse import SparseReader
from arraywood._cart.vectorised.splits import Offers, Splits
from arraywood._cart.vectorised.subsets import search_subsets
from arraywood._cart.vectorised.thresholds import search_thresholds

_NEVER = np.iinfo(np.int64).max


class Search:
    """Finds the splits of one batch of trees, given their (trees,) seeds."""

    def __init__(self, task: Task, reader: DenseReader | SparseReader, seeds: Array) -> None:
        self._task, self._reader = task, reader
        columns, _, rules = task
        varies = columns.n_distinct > 1
        self._is_level = None if rules.has_levels is None else varies & rules.has_levels
        self._is_number = varies if rules.has_levels is None else varies & ~rules.has_levels
        #: The (turns, 1) features of nodes that scan them all.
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
            stuck = (~splits.can_divide).nonzero()[0]
            self._rescue(frontier.select(stuck), splits, stuck)
        return splits

    def _search_block(self, block: Frontier, features: Array, splits: Splits, at: Array) -> None:
        """Write the block's best splits among (turns, nodes or 1) features to (nodes,) `at`."""
        found = [offers for offers in self._offers(block, features) if offers is not None]
        if not found:
            return
        node, feature, turn, place, cost, dividable = (
            found[0][:6]
            if len(found) == 1
            else map(np.concatenate, list(zip(*found, strict=True))[:6])
        )
        splits.can_divide[at.take(dividable)] = True
        if self._scans_all:
            turn = feature
            if self._task.rules.feature_draw == "node":
                turn = draws.turns_of(block.seed, node, feature, self._task.columns.n_features)

        lowest = np.full(len(block), HIGHEST_COST)
        np.minimum.at(lowest, node, cost)
        offer = (cost <= tie_limits(lowest, block).take(node)).nonzero()[0]
        for order in (turn, place):
            if len(offer) == np.count_nonzero(lowest < HIGHEST_COST):
                break
            first = np.full(len(block), _NEVER)
            own_node, own_order = node.take(offer), order.take(offer)
            np.minimum.at(first, own_node, own_order)
            offer = offer[own_order == first.take(own_node)]

        winner = at.take(node.take(offer))
        splits.cost[winner], splits.feature[winner] = cost.take(offer), feature.take(offer)
        if len(found) == 1:
            found[0].describe(splits, winner, offer)
            return
        for offers, first_offer in zip(
            found, bounds_of(np.array([len(each.node) for each in found])), strict=False
        ):
            own = slice(*offer.searchsorted([first_offer, first_offer + len(offers.node)]))
            offers.describe(splits, winner[own], offer[own] - first_offer)

    def _offers(self, block: Frontier, features: Array) -> Iterator[Offers | None]:
        """Search each kind of feature. A node too large for a block takes a few at a time."""
        n_parts = 1
        if len(block) == 1:
            n_parts += int(
                self._reader.scan_sizes(block.size, len(features))[0] // tuning.BLOCK_ENTRIES
            )
        width = max(1, -(-len(features) // n_parts))
        for first in range(0, len(features), width):
            part = features[first : first + width]
            for offers in (*self._number_offers(block, part), *self._level_offers(block, part)):
                yield offers._replace(turn=offers.turn + first) if offers and first else offers

    def _number_offers(self, block: Frontier, features: Array) -> Iterator[Offers | None]:
        task = self._task
        reader = self._reader
        wanted = self._is_number.take(features)
        n_wanted = int(np.count_nonzero(wanted))
        if not n_wanted:
            return
        if self._scans_all and n_wanted < wanted.size:
            features, wanted = features[wanted[:, 0]], wanted[wanted[:, 0]]
        if task.rules.random_cuts:
            for listing in reader.listings(block, features, wanted, values=True):
                yield search_random_cuts(listing, block, task)
            return
        form = KeyFormat.narrowest(block, task.target)
        sorts_all = isinstance(reader, SparseReader) or n_wanted == wanted.size
        if self._is_level is None:
            sorts_all = sorts_all or tuning.scans_constants(n_wanted / wanted.size)
        if sorts_all and not uses_medians(task.target):
            ordered = reader.sorted_segments(block, features, form)
            yield search_thresholds(ordered, block, task) if len(ordered.code) else None
            return
        for listing in reader.listings(block, features, wanted):
            ordered = sort_listing(listing, task.columns.n_distinct, form, block)
            yield search_thresholds(ordered, block, task)

    def _level_offers(self, block: Frontier, features: Array) -> Iterator[Offers]:
        if self._is_level is None:
            return
        assert isinstance(self._reader, DenseReader)
        for listing in self._reader.listings(block, features, self._is_level.take(features)):
            segments, rank, sample = listing
            sizes = np.diff(segments.bounds)
            rank = self._reader.hide_levels(block, rank, segments.feature, sizes, sample)
            form, n_ranks = KeyFormat.by_position(block), self._task.columns.n_distinct + 1
            ordered = sort_listing(listing._replace(x=rank), n_ranks, form, block)
            yield search_subsets(ordered, block, self._task)

    def _rescue(self, stuck: Frontier, splits: Splits, at: Array) -> None:
        """Give each node that its features could not divide one that can; see `rules.draws`."""
        guarded = self._task.rules.guarded
        features = np.full((1, len(stuck)), -1)
        for some, block in self._blocks(stuck, self._task.columns.n_features):
            node, feature = self._reader.varying(block)
            if guarded is not None:
                node, feature = node[~guarded[feature]], feature[~guarded[feature]]
            n_varying = np.bincount(node, minlength=len(block))
            pick = (draws.uniform(block.seed, draws.RESCUE) * n_varying).astype(np.intp)
            pick += bounds_of(n_varying)[:-1]
            found = n_varying.nonzero()[0]
            features[0, some.start + found] = feature.take(pick.take(found))
        if len(drawn := (features[0] >= 0).nonzero()[0]):
            rescued = stuck if len(drawn) == len(stuck) else stuck.select(drawn)
            for some, block in self._blocks(rescued, 1, is_varying=True):
                self._search_block(block, features[:, drawn[some]], splits, at.take(drawn[some]))
        if guarded is not None and len(rest := (features[0] < 0).nonzero()[0]):
            features = guarded.nonzero()[0][:, None]
            for some, block in self._blocks(stuck.select(rest), len(features), is_varying=True):
                self._search_block(block, features, splits, at.take(rest[some]))

    def _blocks(
        self, frontier: Frontier, n_drawn: int, *, is_varying: bool = False
    ) -> Iterator[tuple[slice, Frontier]]:
        """Cut a frontier into blocks. With `is_varying`, no feature will be a constant one."""
        columns, target, _ = self._task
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
        form = KeyFormat.narrowest(frontier, target)
        if form.weight_bits is not None:
            codes_per_node = n_drawn * len(columns.values) / columns.n_features
            most_nodes = tuning.block_nodes(codes_per_node, form.sample_bits, n_drawn)
            np.maximum(load, 1 / most_nodes, out=load)
        for first, last in pairwise(tuning.block_bounds(load).tolist()):
            yield slice(first, last), frontier.block(first, last)
