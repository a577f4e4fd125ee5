"""Reading a block's entries from sparse columns. The methods are those of `DenseReader`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arraywood._cart.ranks import SparseRanks
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.segments import (
    KeyFormat,
    Segments,
    SortedSegments,
    UnsortedSegments,
)
from arraywood._cart.vectorised.state import Frontier
from arraywood._utils.arrays import Array, bounds_of, ranges, run_bounds


class _Stored(NamedTuple):
    """Non-zero values of a block, as four arrays of shape (entries,)."""

    draw: Array
    node: Array
    sample: Array
    rank: Array


class SparseReader:
    """Large nodes read their columns, and small ones their rows."""

    def __init__(self, columns: SparseRanks) -> None:
        self._columns = columns
        self._rank_bits = int(columns.n_distinct.max() - 1).bit_length()
        self._has_negatives = bool(columns.zero_rank.any())

    def scan_sizes(self, node_sizes: Array, n_drawn: int) -> Array:
        """Return about how many entries a scan of `n_drawn` features reads in (nodes,) nodes."""
        columns = self._columns
        share_read = np.minimum(node_sizes / columns.n_rows, n_drawn / columns.n_features)
        # Reading by row clears a table of about a byte for each feature.
        return share_read * len(columns.by_row.rank) + node_sizes / 8 + columns.n_features / 64

    def sorted_segments(self, block: Frontier, features: Array, form: KeyFormat) -> SortedSegments:
        """Return the non-zero entries of a block's segments, sorted outwards from zero."""
        stored = self._stored(block, features)
        # Most segments are empty, so give all the same number of codes instead of listing them.
        number = stored.draw * len(block) + stored.node
        distance = stored.rank
        mirror_bits = int(self._has_negatives)
        if self._has_negatives:
            distance = distance - self._columns.zero_rank.take(
                _features_of(features, number, block)
            )
            number = 2 * number + (distance < 0)
            distance = np.abs(distance)
        dtype = form.dtype(len(features) * len(block) << (self._rank_bits + mirror_bits))
        keys = (number << self._rank_bits | distance).astype(dtype) << form.sample_bits
        keys |= form.low_bits(block, dtype).take(stored.sample)
        keys.sort()

        entries, code = form.unpack(keys, block)
        bounds = run_bounds(code >> self._rank_bits)
        number = code.take(bounds[:-1]).astype(np.intp) >> self._rank_bits
        segments = _numbered_segments(number >> mirror_bits, bounds, features, block)
        zero_code = number << self._rank_bits
        if not self._has_negatives:
            return SortedSegments(segments, entries, code, zero_code)
        is_mirrored = (number & 1).astype(bool)
        zero_code += np.where(is_mirrored, 1, -1) * self._columns.zero_rank.take(segments.feature)
        return SortedSegments(segments, entries, code, zero_code, is_mirrored)

    def unsorted_segments(
        self, block: Frontier, features: Array, wanted: Array, *, values: bool = False
    ) -> Iterator[UnsortedSegments]:
        """Yield the segments that are not all zeros, with the zeros filled in, a few at a time.

        Sparse columns hold only numbers, so only constant features can be unwanted.
        """
        stored = self._stored(block, features)
        number = stored.draw * len(block) + stored.node
        order = number.argsort()
        stored_bounds = run_bounds(number.take(order))
        numbers = number.take(order.take(stored_bounds[:-1]))
        sizes = block.size.take(numbers % len(block))
        for first, last in pairwise(tuning.block_bounds(sizes / tuning.BLOCK_ENTRIES).tolist()):
            bounds = bounds_of(sizes[first:last])
            segments = _numbered_segments(numbers[first:last], bounds, features, block)
            starts = block.start.take(segments.node)
            rank = segments.spread(self._columns.zero_rank.take(segments.feature))
            own = order[stored_bounds[first] : stored_bounds[last]]
            shift = (bounds[:-1] - starts).repeat(np.diff(stored_bounds[first : last + 1]))
            rank[stored.sample.take(own) + shift] = stored.rank.take(own)
            x = self._columns.value_at(segments.spread(segments.feature), rank) if values else rank
            yield UnsortedSegments(segments, x, ranges(starts, sizes[first:last]))

    def ranks_at(self, frontier: Frontier, feature: Array) -> Array:
        """Return the (samples,) ranks in the one feature that (nodes,) `feature` names."""
        ranks = self._columns.zero_rank.take(feature).astype(np.uint32).repeat(frontier.size)
        stored = self._stored(frontier, feature[None])
        ranks[stored.sample] = stored.rank
        return ranks

    def varying(self, block: Frontier) -> tuple[Array, Array]:
        """Return the (n,) nodes and (n,) features that are not constant, in that order."""
        entries = self._read_rows(
            block, np.arange(self._columns.n_features)[:, None], np.arange(len(block))
        )
        keys = (
            entries.node * self._columns.n_features + entries.draw
        ) << self._rank_bits | entries.rank
        keys.sort()
        bounds = run_bounds(keys >> self._rank_bits)
        first = keys.take(bounds[:-1])
        last = keys.take(bounds[1:] - 1)
        node, feature = np.divmod(first >> self._rank_bits, self._columns.n_features)
        varies = (first != last) | (np.diff(bounds) < block.size.take(node))
        return node[varies], feature[varies]

    def _stored(self, block: Frontier, features: Array) -> _Stored:
        """Read each node's entries in (draws, nodes or 1) features, the cheaper way."""
        in_columns = self._columns.by_column.sizes(features).sum(axis=0)
        use_rows = block.size * (len(self._columns.by_row.rank) / self._columns.n_rows) < in_columns
        parts = (
            self._read_rows(block, features, use_rows.nonzero()[0]),
            self._read_columns(block, features, (~use_rows).nonzero()[0]),
        )
        return _Stored(*map(np.concatenate, zip(*parts, strict=True)))

    def _read_rows(self, block: Frontier, features: Array, nodes: Array) -> _Stored:
        """List all entries in the rows of (n,) nodes, and keep those in drawn features."""
        node_sizes = block.size.take(nodes)
        sample = ranges(block.start.take(nodes), node_sizes)
        row = block.row.take(sample)
        sizes = self._columns.by_row.sizes(row)
        stored = ranges(self._columns.by_row.bounds.take(row), sizes)
        feature = self._columns.by_row.place.take(stored)
        owner = np.arange(len(nodes)).repeat(node_sizes).repeat(sizes)
        shared = features.shape[1] == 1
        drawn = features if shared else features.take(nodes, axis=1)
        owner_of_draws = 0 if shared else owner
        if len(drawn) == 1:
            draw = feature == drawn[0].take(owner_of_draws)
        else:
            draw_of = np.zeros(
                (drawn.shape[1], self._columns.n_features), np.min_scalar_type(len(drawn))
            )
            draw_of[np.arange(len(draw_of)), drawn] = np.arange(1, len(drawn) + 1)[:, None]
            draw = draw_of.take(owner_of_draws * self._columns.n_features + feature)
        kept = (draw != 0).nonzero()[0]
        return _Stored(
            draw.take(kept).astype(np.intp) - 1,
            nodes.take(owner.take(kept)),
            sample.repeat(sizes).take(kept),
            self._columns.by_row.rank.take(stored.take(kept)),
        )

    def _read_columns(self, block: Frontier, features: Array, nodes: Array) -> _Stored:
        """List all entries in the drawn features of (n,) nodes, and keep the nodes' own."""
        if not len(nodes):
            return _Stored(nodes, nodes, nodes, nodes)
        drawn = np.broadcast_to(features, (len(features), len(block)))[:, nodes].ravel()
        sizes = self._columns.by_column.sizes(drawn)
        stored = ranges(self._columns.by_column.bounds.take(drawn), sizes)
        draw = np.arange(len(features)).repeat(len(nodes)).repeat(sizes)
        node = np.tile(nodes, len(features)).repeat(sizes)
        tree_start = block.tree.astype(np.intp) * self._columns.n_rows
        sample_of = np.full(tree_start.max() + self._columns.n_rows, -1, dtype=np.int32)
        sample_of[tree_start.repeat(block.size) + block.row] = np.arange(len(block.row))
        sample = sample_of.take(tree_start.take(node) + self._columns.by_column.place.take(stored))
        own = (sample >= block.start.take(node)) & (sample < block.start[1:].take(node))
        kept = own.nonzero()[0]
        rank = self._columns.by_column.rank.take(stored.take(kept))
        return _Stored(draw.take(kept), node.take(kept), sample.take(kept), rank)


def _features_of(features: Array, number: Array, block: Frontier) -> Array:
    """Return the features of (n,) segments that are numbered ``draw * nodes + node``."""
    return features.take(number // len(block) if features.shape[1] == 1 else number)


def _numbered_segments(number: Array, bounds: Array, features: Array, block: Frontier) -> Segments:
    draw = number // len(block)
    return Segments(number - draw * len(block), draw, _features_of(features, number, block), bounds)
