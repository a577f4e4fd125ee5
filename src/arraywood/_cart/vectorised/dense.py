"""Reading a block's entries from dense columns.

`features` is always (draws, nodes), or (draws, 1) when all nodes scan the same ones.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from arraywood._cart.ranks import DenseRanks
from arraywood._cart.rules import Rules
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.segments import (
    KeyFormat,
    Segments,
    SortedSegments,
    UnsortedSegments,
)
from arraywood._cart.vectorised.state import Frontier
from arraywood._utils.arrays import Array, bounds_of, ranges, run_bounds


class DenseReader:
    """Reads ranks from a (features, rows) array."""

    def __init__(self, columns: DenseRanks, rules: Rules) -> None:
        self._columns, self._rules = columns, rules
        self._ranks = columns.by_column
        self._not_constant = (columns.n_distinct > 1).nonzero()[0]
        n_cells = max(1, len(self._not_constant) * columns.n_rows)
        self._skips_minimum = 1 - np.count_nonzero(self._ranks) / n_cells > tuning.SKIPPED_SHARE

    def scan_sizes(self, node_sizes: Array, n_drawn: int) -> Array:
        """Return about how many entries a scan of `n_drawn` features reads in (nodes,) nodes."""
        share_read = len(self._not_constant) / self._columns.n_features
        # Even a constant feature has to be drawn.
        return node_sizes * (n_drawn * share_read) + n_drawn * (1 - share_read)

    def sorted_segments(self, block: Frontier, features: Array, form: KeyFormat) -> SortedSegments:
        """Return all segments, sorted. This is `sort_segments` in fewer passes."""
        ranks = self._gather(block, features)
        n_draws, n_nodes = len(features), len(block)
        feature = features.repeat(n_nodes // features.shape[1], axis=1).ravel()
        zero_code = bounds_of(self._columns.n_distinct.take(feature))
        dtype = form.dtype(zero_code[-1])
        first_key = zero_code.astype(dtype) << form.sample_bits

        keys = ranks.astype(dtype)
        keys <<= form.sample_bits
        keys += form.low_bits(block, dtype)
        keys += first_key[:-1].reshape(n_draws, n_nodes).repeat(block.size, axis=1)
        if not self._skips_minimum:
            keys.sort()
            segments = _every_segment(block, feature)
            return SortedSegments(segments, *form.unpack(keys.ravel(), block), zero_code[:-1])
        keys = keys.take((ranks.ravel() != 0).nonzero()[0], mode="wrap")
        keys.sort()
        bounds = keys.searchsorted(first_key)
        # The last of each run of equal bounds begins a segment that has entries, or is the end.
        kept = run_bounds(bounds)[1:] - 1
        segment = kept[:-1]
        draw = segment // n_nodes
        segments = Segments(segment - draw * n_nodes, draw, feature[segment], bounds.take(kept))
        return SortedSegments(segments, *form.unpack(keys, block), zero_code.take(segment))

    @cached_property
    def _values(self) -> Array:
        """The (features, rows) values, for random cuts."""
        values = np.empty(self._ranks.shape, dtype=self._columns.values.dtype)
        for rank, offset, out in zip(self._ranks, self._columns.offsets, values, strict=False):
            self._columns.values[offset:].take(rank, out=out, mode="wrap")
        return values

    def unsorted_segments(
        self, block: Frontier, features: Array, wanted: Array, *, values: bool = False
    ) -> Iterator[UnsortedSegments]:
        """Yield the entries of the segments that `wanted`, shaped like `features`, flags."""
        table = self._values if values else self._ranks
        every = np.broadcast_to(features, (len(features), len(block)))
        if wanted.all():
            sample = np.tile(np.arange(len(block.row)), len(features))
            x = self._gather(block, features, table).ravel()
            yield UnsortedSegments(_every_segment(block, every.ravel()), x, sample)
        elif wanted.any():
            draw, node = np.broadcast_to(wanted, every.shape).nonzero()
            feature = every[draw, node]
            sizes = block.size.take(node)
            sample = ranges(block.start.take(node), sizes)
            cell = (feature * self._columns.n_rows).repeat(sizes)
            cell += block.row.take(sample, mode="wrap")
            segments = Segments(node, draw, feature, bounds_of(sizes))
            yield UnsortedSegments(segments, table.take(cell, mode="wrap"), sample)

    def ranks_at(self, frontier: Frontier, feature: Array) -> Array:
        """Return the (samples,) ranks in the one feature that (nodes,) `feature` names."""
        rank = self._gather(frontier, feature[None])[0]
        return self.hide_levels(frontier, rank, feature, frontier.size, slice(None))

    def hide_levels(
        self, block: Frontier, rank: Array, feature: Array, sizes: Array, sample: Array | slice
    ) -> Array:
        """Return (n,) ranks of (n,) samples, with one above all others where a level is hidden.

        The ranks come in runs of (k,) `sizes`, from (k,) features.
        """
        columns, hidden_rows, guarded = self._columns, self._rules.hidden_rows, self._rules.guarded
        if hidden_rows is None or guarded is None:
            return rank
        is_hidden = hidden_rows.take(block.tree.repeat(block.size) * columns.n_rows + block.row)
        entry = (is_hidden[sample] & guarded.take(feature).repeat(sizes)).nonzero()[0]
        feature = feature.take(bounds_of(sizes)[1:].searchsorted(entry, "right"))
        is_level = rank.take(entry) != columns.missing_rank.take(feature)
        rank = rank.astype(np.min_scalar_type(columns.n_distinct.max()), copy=False)
        rank[entry[is_level]] = columns.n_distinct.take(feature[is_level])
        return rank

    def varying(self, block: Frontier) -> tuple[Array, Array]:
        """Return the (n,) nodes and (n,) features that are not constant, in that order."""
        ranks = self._gather(block, self._not_constant[:, None])
        differs = np.empty(ranks.shape, dtype=bool)
        np.not_equal(ranks[:, 1:], ranks[:, :-1], out=differs[:, 1:])
        differs[:, block.start[:-1]] = False
        node, place = np.logical_or.reduceat(differs, block.start[:-1], axis=1).T.nonzero()
        return node, self._not_constant.take(place)

    def _gather(self, block: Frontier, features: Array, table: Array | None = None) -> Array:
        """Return the (draws, samples) ranks, or cells of `table`, in each node's features."""
        table = self._ranks if table is None else table
        if features.shape == (len(table), 1):
            # A node that scans every feature takes them in column order.
            return table.take(block.row, axis=1, mode="wrap")
        sizes = block.size if features.shape[1] > 1 else len(block.row)
        cell = (features * self._columns.n_rows).repeat(sizes, axis=1)
        cell += block.row
        return table.take(cell, mode="wrap")


def _every_segment(block: Frontier, feature: Array) -> Segments:
    """Return the segments of all nodes, draw by draw, given their (segments,) features."""
    n_draws = len(feature) // len(block)
    node = np.arange(len(block))[None].repeat(n_draws, axis=0).ravel()
    draw = np.arange(n_draws).repeat(len(block))
    return Segments(node, draw, feature, bounds_of(block.size.take(node)))
