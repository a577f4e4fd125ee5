"""Ranked columns of a dense matrix."""

from dataclasses import dataclass

import numpy as np

from arraywood._arrays import Array, bounds_of, run_bounds
from arraywood._cart import tuning
from arraywood._cart.columns import Columns
from arraywood._cart.keys import KeyFormat, SortedKeys
from arraywood._cart.level import Level


@dataclass(eq=False)
class DenseColumns(Columns):
    """Columns backed by a (features, rows) array of ranks."""

    ranks: Array
    skips_minimum: bool

    def scan_sizes(self, node_sizes: Array, n_drawn: int) -> Array:
        """See `Columns.scan_sizes`."""
        return node_sizes * n_drawn

    def sorted_keys(self, block: Level, features: Array, form: KeyFormat) -> SortedKeys:
        """See `Columns.sorted_keys`."""
        ranks = self._gather(block, features)
        n_slots, n_nodes = len(features), len(block)
        feature = features.repeat(n_nodes // features.shape[1], axis=1).ravel()
        first_code = bounds_of(self.n_distinct.take(feature))
        dtype = form.dtype(first_code[-1])
        first_key = first_code.astype(dtype) << form.payload_bits

        keys = ranks.astype(dtype)
        keys <<= form.payload_bits
        keys += form.payloads(block, dtype)
        keys += first_key[:-1].reshape(n_slots, n_nodes).repeat(block.size, axis=1)
        if not self.skips_minimum:
            keys.sort()
            node = np.arange(n_nodes)[None].repeat(n_slots, axis=0).ravel()
            bounds = bounds_of(block.size.take(node))
            return SortedKeys(keys.ravel(), bounds, node, feature, first_code[:-1])
        keys = keys.take((ranks.ravel() != 0).nonzero()[0], mode="wrap")
        keys.sort()
        bounds = keys.searchsorted(first_key)
        # The last of each run of equal bounds begins a segment that has entries, or is the end.
        kept = run_bounds(bounds)[1:] - 1
        segment = kept[:-1]
        node = segment - segment // n_nodes * n_nodes
        return SortedKeys(
            keys, bounds.take(kept), node, feature.take(segment), first_code.take(segment)
        )

    def ranks_at(self, level: Level, feature: Array) -> Array:
        """See `Columns.ranks_at`."""
        return self._gather(level, feature[None])[0]

    def varying(self, block: Level) -> tuple[Array, Array]:
        """See `Columns.varying`."""
        ranks = self.ranks.take(block.row, axis=1)
        differs = np.empty(ranks.shape, dtype=bool)
        np.not_equal(ranks[:, 1:], ranks[:, :-1], out=differs[:, 1:])
        differs[:, block.start[:-1]] = False
        node, feature = np.logical_or.reduceat(differs, block.start[:-1], axis=1).T.nonzero()
        return node, feature

    def _gather(self, block: Level, features: Array) -> Array:
        """Return the (slots, samples) ranks of each sample in its node's features."""
        if features.shape[1] == 1 and len(block.row) * 8 > self.n_rows:
            # Copying the shared columns costs less than an index to each entry.
            return self.ranks.take(features[:, 0], axis=0).take(block.row, axis=1, mode="wrap")
        sizes = block.size if features.shape[1] > 1 else len(block.row)
        index = (features * self.n_rows).repeat(sizes, axis=1)
        index += block.row
        return self.ranks.take(index, mode="wrap")


def rank_dense(X: Array, is_categorical: Array | None = None) -> DenseColumns:
    """Rank the columns of a (rows, features) float matrix."""
    n_rows, n_features = X.shape
    ranks = np.empty((n_features, n_rows), dtype=np.min_scalar_type(n_rows - 1))
    values, n_distinct = [], []
    width = max(1, tuning.BLOCK_ENTRIES // n_rows)
    for first in range(0, n_features, width):
        part = np.ascontiguousarray(X[:, first : first + width].T)
        ranked = _rank_by_counting(part) or _rank_by_sorting(part)
        ranks[first : first + width] = ranked[0]
        values.append(ranked[1])
        n_distinct.append(ranked[2])
    sizes, all_values = np.concatenate(n_distinct), np.concatenate(values)
    offsets = bounds_of(sizes)
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    share_at_minimum = 1 - np.count_nonzero(ranks) / ranks.size
    return DenseColumns(
        n_rows=n_rows,
        values=all_values,
        offsets=offsets,
        n_distinct=sizes,
        implied_rank=np.zeros(n_features, dtype=np.intp),
        implied_is_lowest=True,
        has_missing=bool(np.isnan(all_values.take(offsets[1:] - 1)).any()),
        is_categorical=is_categorical,
        ranks=ranks,
        # Levels are reordered in each node, so every one of them must be listed.
        skips_minimum=is_categorical is None and tuning.skips_minimum(float(share_at_minimum)),
    )


def _rank_by_sorting(part: Array) -> tuple[Array, Array, Array]:
    """Return ranks like (columns, rows) `part`, its distinct values, and (columns,) counts."""
    # NaN takes argsort off its fast path; infinity, which X never holds, sorts the same.
    part = np.fmin(part, np.inf)
    order = part.argsort(axis=1)
    order += np.arange(0, part.size, part.shape[1])[:, None]
    ordered = part.take(order)
    opens = np.ones(part.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
    seen = opens.cumsum(axis=1, dtype=np.uint32)
    ranks = np.empty(part.size, dtype=np.uint32)
    ranks[order] = seen - 1
    values = ordered.ravel().compress(opens.ravel())
    values[values == np.inf] = np.nan
    return ranks.reshape(part.shape), values, seen[:, -1].astype(np.intp)


def _rank_by_counting(part: Array) -> tuple[Array, Array, Array] | None:
    """Do as `_rank_by_sorting` for whole numbers in a narrow range; else return None."""
    if not (part == np.rint(part)).all():
        return None
    low, high = part.min(axis=1), part.max(axis=1)
    if max(-low.min(), high.max()) > 2**22:
        return None
    span = int((high - low).max()) + 1
    if not tuning.ranks_by_counting(span, part.shape[1]):
        return None
    cell = part.astype(np.intp)
    cell += (np.arange(len(part)) * span - low.astype(np.intp))[:, None]
    present = np.zeros((len(part), span), dtype=bool)
    present.ravel()[cell] = True
    seen = present.cumsum(axis=1, dtype=np.uint32)
    column, above_low = present.nonzero()
    values = low.take(column) + above_low.astype(part.dtype)
    return (seen - 1).take(cell), values, seen[:, -1].astype(np.intp)
