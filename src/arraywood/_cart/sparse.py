"""Ranked columns of a sparse matrix. Zeros are never listed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from arraywood._arrays import Array, Matrix, bounds_of, ranges, run_bounds, run_openings
from arraywood._cart.columns import Columns
from arraywood._cart.keys import KeyFormat, SortedKeys
from arraywood._cart.level import Level


class Compressed(NamedTuple):
    """Stored entries line by line: (lines + 1,) borders, (entries,) places and ranks."""

    bounds: Array
    place: Array
    rank: Array

    def sizes(self, lines: Array) -> Array:
        """Return the number of entries in each of `lines`, in the same shape."""
        return self.bounds.take(lines + 1) - self.bounds.take(lines)


class Entries(NamedTuple):
    """Non-zero values of a block, as four arrays of shape (entries,)."""

    slot: Array
    node: Array
    sample: Array
    rank: Array


@dataclass(eq=False)
class SparseColumns(Columns):
    """Columns stored both ways: large nodes read their columns, small ones their rows."""

    rank_bits: int
    by_column: Compressed
    by_row: Compressed

    def scan_sizes(self, node_sizes: Array, n_drawn: int) -> Array:
        """See `Columns.scan_sizes`."""
        share_read = np.minimum(node_sizes / self.n_rows, n_drawn / self.n_features)
        # Reading by row clears a table of about a byte for each feature.
        return share_read * len(self.by_row.rank) + node_sizes / 8 + self.n_features / 64

    def sorted_keys(self, block: Level, features: Array, form: KeyFormat) -> SortedKeys:
        """See `Columns.sorted_keys`."""
        entries = self._entries(block, features)
        # Most segments are empty, so give all the same number of codes instead of listing them.
        dtype = form.dtype(len(features) * len(block) << self.rank_bits)
        keys = (entries.slot * len(block) + entries.node) << self.rank_bits | entries.rank
        keys = keys.astype(dtype) << form.payload_bits
        keys |= form.payloads(block, dtype).take(entries.sample)
        keys.sort()

        bounds = run_bounds(keys >> (self.rank_bits + form.payload_bits))
        lowest_code = (keys.take(bounds[:-1]) >> form.payload_bits).astype(np.intp)
        segment = lowest_code >> self.rank_bits
        slot = segment // len(block)
        node = segment - slot * len(block)
        feature = features.take(slot if features.shape[1] == 1 else segment)
        first_code = segment << self.rank_bits
        if not self.implied_is_lowest:
            # A blank stands for the zeros of each segment where they are not the lowest value.
            zero_code = first_code + self.implied_rank.take(feature)
            needed = (lowest_code < zero_code) & (np.diff(bounds) < block.size.take(node))
            blanks = zero_code[needed].astype(dtype) << form.payload_bits
            keys = np.insert(keys, keys.searchsorted(blanks), blanks)
            bounds += bounds_of(needed)
        return SortedKeys(keys, bounds, node, feature, first_code)

    def ranks_at(self, level: Level, feature: Array) -> Array:
        """See `Columns.ranks_at`."""
        ranks = self.implied_rank.take(feature).repeat(level.size)
        entries = self._entries(level, feature[None])
        ranks[entries.sample] = entries.rank
        return ranks

    def varying(self, block: Level) -> tuple[Array, Array]:
        """See `Columns.varying`."""
        entries = self._read_rows(block, np.arange(self.n_features)[:, None], np.arange(len(block)))
        keys = (entries.node * self.n_features + entries.slot) << self.rank_bits | entries.rank
        keys.sort()
        bounds = run_bounds(keys >> self.rank_bits)
        first, last = keys.take(bounds[:-1]), keys.take(bounds[1:] - 1)
        node, feature = np.divmod(first >> self.rank_bits, self.n_features)
        varies = (first != last) | (np.diff(bounds) < block.size.take(node))
        return node[varies], feature[varies]

    def _entries(self, block: Level, features: Array) -> Entries:
        """Read each node's entries in (slots, nodes or 1) features, the cheaper way."""
        in_columns = self.by_column.sizes(features).sum(axis=0)
        use_rows = block.size * (len(self.by_row.rank) / self.n_rows) < in_columns
        parts = (
            self._read_rows(block, features, use_rows.nonzero()[0]),
            self._read_columns(block, features, (~use_rows).nonzero()[0]),
        )
        return Entries(*map(np.concatenate, zip(*parts, strict=True)))

    def _read_rows(self, block: Level, features: Array, nodes: Array) -> Entries:
        """List all entries in the rows of (n,) nodes, and keep those in drawn features."""
        node_sizes = block.size.take(nodes)
        sample = ranges(block.start.take(nodes), node_sizes)
        row = block.row.take(sample)
        sizes = self.by_row.sizes(row)
        stored = ranges(self.by_row.bounds.take(row), sizes)
        feature = self.by_row.place.take(stored)
        owner = np.arange(len(nodes)).repeat(node_sizes).repeat(sizes)
        shared = features.shape[1] == 1
        drawn = features if shared else features.take(nodes, axis=1)
        draw = 0 if shared else owner
        if len(drawn) == 1:
            turn = feature == drawn[0].take(draw)
        else:
            turns = np.zeros((drawn.shape[1], self.n_features), np.min_scalar_type(len(drawn)))
            turns[np.arange(len(turns)), drawn] = np.arange(1, len(drawn) + 1)[:, None]
            turn = turns.take(draw * self.n_features + feature)
        kept = (turn != 0).nonzero()[0]
        return Entries(
            turn.take(kept).astype(np.intp) - 1,
            nodes.take(owner.take(kept)),
            sample.repeat(sizes).take(kept),
            self.by_row.rank.take(stored.take(kept)),
        )

    def _read_columns(self, block: Level, features: Array, nodes: Array) -> Entries:
        """List all entries in the drawn features of (n,) nodes, and keep the nodes' own."""
        if not len(nodes):
            return Entries(nodes, nodes, nodes, nodes)
        drawn = np.broadcast_to(features, (len(features), len(block)))[:, nodes].ravel()
        sizes = self.by_column.sizes(drawn)
        stored = ranges(self.by_column.bounds.take(drawn), sizes)
        slot = np.arange(len(features)).repeat(len(nodes)).repeat(sizes)
        node = np.tile(nodes, len(features)).repeat(sizes)
        tree_start = block.tree.astype(np.intp) * self.n_rows
        sample_of = np.full(tree_start.max() + self.n_rows, -1, dtype=np.int32)
        sample_of[tree_start.repeat(block.size) + block.row] = np.arange(len(block.row))
        sample = sample_of.take(tree_start.take(node) + self.by_column.place.take(stored))
        own = (sample >= block.start.take(node)) & (sample < block.start[1:].take(node))
        kept = own.nonzero()[0]
        rank = self.by_column.rank.take(stored.take(kept))
        return Entries(slot.take(kept), node.take(kept), sample.take(kept), rank)


def rank_sparse(X: Matrix) -> SparseColumns:
    """Rank the columns of a (rows, features) sparse float matrix."""
    X = scipy.sparse.csc_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    n_rows, n_features = X.shape
    # One extra zero for each column gives zero a rank.
    every_feature = np.arange(n_features)
    feature = np.concatenate([every_feature.repeat(np.diff(X.indptr)), every_feature])
    value = np.concatenate([X.data, np.zeros(n_features, dtype=X.dtype)])
    order = np.lexsort((value, feature))
    feature, value = feature.take(order), value.take(order)
    opens = (run_openings(feature) | run_openings(value))[:-1]
    n_distinct = np.bincount(feature[opens], minlength=n_features)
    offsets = bounds_of(n_distinct)
    rank = np.empty(len(order), dtype=np.intp)
    rank[order] = opens.cumsum() - 1 - offsets.take(feature)
    ranks = scipy.sparse.csc_array((rank[: X.nnz], X.indices, X.indptr), shape=X.shape)
    implied_rank = rank[X.nnz :]
    return SparseColumns(
        n_rows=n_rows,
        values=value[opens],
        offsets=offsets,
        n_distinct=n_distinct,
        rank_bits=int(n_distinct.max() - 1).bit_length(),
        implied_rank=implied_rank,
        implied_is_lowest=not implied_rank.any(),
        has_missing=False,
        is_categorical=None,
        by_column=_compressed(ranks),
        by_row=_compressed(ranks.tocsr()),
    )


def _compressed(ranks: Matrix) -> Compressed:
    return Compressed(ranks.indptr.astype(np.intp), ranks.indices.astype(np.intp), ranks.data)
