"""The search for a node's split in sparse columns, which never lists the zeros."""

import numpy as np

from arraywood._cart.compiled.arithmetic import cut_seed, random_threshold
from arraywood._cart.compiled.candidates import consider, cost_if_allowed
from arraywood._cart.compiled.draws import tie_order_among_all
from arraywood._cart.compiled.grower import EVERY_FEATURE, Grower, Splitter
from arraywood._cart.compiled.state import (
    ABOVE_ALL_RANKS,
    LOW_32,
    RANK_SHIFT,
    ROW_SHIFT,
    Candidate,
    GrownNode,
    Sizes,
)
from arraywood._cart.compiled.thresholds import mark_ranks, scan_window
from arraywood._cart.ranks import Compressed, SparseRanks
from arraywood._jit.intrinsics import inline, store
from arraywood._jit.structs import Buffer, Int32, Struct, sized


class Lines(Struct):
    """The non-zero values of each row or of each column: their borders, places and ranks."""

    bounds: Buffer[int]
    place: Buffer[int]
    rank: Buffer[int]

    @classmethod
    def of(cls, lines: Compressed) -> "Lines":
        """Wrap the same arrays."""
        bounds, place, rank = (each.astype(np.int64, copy=False) for each in lines)
        return cls(bounds=bounds, place=place, rank=rank)


class SparseSplitter(Splitter):
    """Finds the best of all cuts or of random ones. Its first fields are `SparseRanks`'."""

    lists_features = True

    offsets: Buffer[int]
    values: Buffer[float]
    zero_rank: Buffer[int]
    by_column: Lines
    by_row: Lines
    #: Each row's place among the tree's samples, or -1.
    place_of_row: Buffer[Int32] = sized(lambda n: n.rows)
    #: Each feature's draw while rows are read, and -1 at all other times.
    draw_of_feature: Buffer[Int32]
    #: The sort keys of the node's non-zero values, draw by draw, and where each draw's begin.
    keys: Buffer[int] = sized(lambda n: n.stored)
    key_bounds: Buffer[int] = sized(lambda n: n.features)
    #: The samples' ranks in the chosen feature.
    rank: Buffer[Int32] = sized(lambda n: n.samples)

    @classmethod
    def of(cls, columns: SparseRanks, sizes: Sizes) -> "SparseSplitter":
        """Return a splitter of these columns."""
        return cls(
            offsets=columns.offsets.astype(np.int64, copy=False),
            values=columns.values.astype(np.float64, copy=False),
            zero_rank=columns.zero_rank.astype(np.int64, copy=False),
            by_column=Lines.of(columns.by_column),
            by_row=Lines.of(columns.by_row),
            draw_of_feature=np.full(columns.n_features, -1, np.int32),
        )

    def begin_tree(self, grower: Grower, n_samples: int) -> None:
        """Note which rows are samples, and where."""
        for row in range(grower.settings.n_rows):
            self.place_of_row[row] = -1
        for place in range(n_samples):
            self.place_of_row[grower.samples.packed[place] >> ROW_SHIFT] = place

    def note_partition(self, grower: Grower) -> None:
        """Note the new places of the node's rows."""
        for place in range(grower.node.start, grower.node.start + grower.node.size):
            self.place_of_row[grower.samples.packed[place] >> ROW_SHIFT] = place

    def list_varying(self, grower: Grower) -> int:
        """Read the node's rows, and keep the features that have two values in them."""
        n_listed = 0
        for draw in range(self._read_rows(grower, EVERY_FEATURE)):
            grower.draws.varying[n_listed] = grower.draws.feature[draw]
            n_listed += self._varies(grower, draw)
        return n_listed

    def search(self, grower: Grower, n_draws: int) -> None:
        """List the non-zero values in the drawn features, and search each feature that varies."""
        node = grower.node
        for draw in range(self._list_keys(grower, n_draws)):
            if self._varies(grower, draw) and grower.may_search(draw):
                node.can_divide = True
                if grower.settings.random_cuts:
                    self._try_random_cut(grower, draw)
                else:
                    self._scan_both_signs(grower, draw)

    def mark_sides(self, grower: Grower, grown: GrownNode, number: int, best: Candidate) -> None:
        """Fill in the chosen feature's zeros, and send each sample to its side."""
        rank, size = self.rank, grower.node.size
        for first in range(0, size, 16):
            store(rank, first, self.zero_rank[grown.feature])
        for index in range(self.key_bounds[best.draw], self.key_bounds[best.draw + 1]):
            rank[self.keys[index] & LOW_32] = self.keys[index] >> RANK_SHIFT
        store(rank, size, rank[0])
        low, high = mark_ranks(grower, grown, rank, best.cut)
        values = self.values[self.offsets[grown.feature] :]
        grown.low, grown.high = values[low], values[high]

    def _list_keys(self, grower: Grower, n_draws: int) -> int:
        """Fill `keys` from the columns or the rows, whichever hold fewer. Count the draws."""
        node, feature, bounds = grower.node, grower.draws.feature, self.by_column.bounds
        n_in_columns = 0
        for draw in range(n_draws):
            n_in_columns += bounds[feature[draw] + 1] - bounds[feature[draw]]
        # Rows are read twice.
        n_in_rows = 2 * node.size * (len(self.by_row.rank) / grower.settings.n_rows)
        if n_draws == EVERY_FEATURE or n_in_rows < n_in_columns:
            n_listed = self._read_rows(grower, n_draws)
            for draw in range(n_listed if n_draws == EVERY_FEATURE else 0):
                grower.draws.tie_order[draw] = tie_order_among_all(grower, feature[draw])
            return n_listed
        n_keys = self.key_bounds[0] = 0
        for draw in range(n_draws):
            for stored in range(bounds[feature[draw]], bounds[feature[draw] + 1]):
                i = self.place_of_row[self.by_column.place[stored]] - node.start
                self.keys[n_keys] = self.by_column.rank[stored] << RANK_SHIFT | i
                n_keys += (i >= 0) & (i < node.size)
            self.key_bounds[draw + 1] = n_keys
        return n_draws

    def _read_rows(self, grower: Grower, n_draws: int) -> int:
        """Count each draw's keys, then place them. `EVERY_FEATURE` draws all that it meets."""
        node, drawn, rows = grower.node, grower.draws.feature, self.by_row
        bounds, draw_of, n_listed = self.key_bounds, self.draw_of_feature, max(n_draws, 0)
        for draw in range(n_listed):
            draw_of[drawn[draw]], bounds[draw + 2] = draw, 0
        for i in range(node.size):
            row = grower.row_of(i)
            for stored in range(rows.bounds[row], rows.bounds[row + 1]):
                feature = rows.place[stored]
                if draw_of[feature] < 0 and n_draws == EVERY_FEATURE:
                    drawn[n_listed], draw_of[feature], bounds[n_listed + 2] = feature, n_listed, 0
                    n_listed += 1
                if draw_of[feature] >= 0:
                    bounds[draw_of[feature] + 2] += 1
        # Each draw's start is kept one place late, and placing its keys moves that on to its end.
        bounds[0] = bounds[1] = 0
        for draw in range(n_listed):
            bounds[draw + 2] += bounds[draw + 1]
        for i in range(node.size):
            row = grower.row_of(i)
            for stored in range(rows.bounds[row], rows.bounds[row + 1]):
                draw = draw_of[rows.place[stored]]
                if draw >= 0:
                    self.keys[bounds[draw + 1]] = rows.rank[stored] << RANK_SHIFT | i
                    bounds[draw + 1] += 1
        for draw in range(n_listed):
            draw_of[drawn[draw]] = -1
        return n_listed

    @inline
    def _varies(self, grower: Grower, draw: int) -> bool:
        """Whether a drawn feature has two values in the node, once its keys are listed."""
        first, stop = self.key_bounds[draw], self.key_bounds[draw + 1]
        if stop - first < grower.node.size:
            return stop > first
        n_others = 0
        for index in range(first, stop):
            n_others += self.keys[index] >> RANK_SHIFT != self.keys[first] >> RANK_SHIFT
        return n_others > 0

    @inline
    def _scan_both_signs(self, grower: Grower, draw: int) -> None:
        """Scan a feature's negative values, then its positive ones with all else below them."""
        node, criterion, scan = grower.node, grower.criterion, grower.scan
        zero_rank = self.zero_rank[grower.draws.feature[draw]]
        for is_positive in range(int(zero_rank == 0), 2):
            for k in range(node.n_sums):
                scan.below[k] = scan.missing[k] = 0
            n_keys = 0
            for index in range(self.key_bounds[draw], self.key_bounds[draw + 1]):
                key = self.keys[index]
                if (key >> RANK_SHIFT > zero_rank) == is_positive:
                    criterion.add_sample(grower, scan.below, key & LOW_32)
                    grower.sorter.keys[n_keys] = key
                    n_keys += 1
            for k in range(node.n_sums):
                scan.below[k] = is_positive * (criterion.total[k] - scan.below[k])
            if n_keys:
                scan_window(grower, draw, n_keys, zero_rank, is_positive * (node.size - n_keys), 0)

    def _try_random_cut(self, grower: Grower, draw: int) -> None:
        """Add up the side that has no zeros; the other side has the rest."""
        node, criterion, feature = grower.node, grower.criterion, grower.draws.feature[draw]
        first, stop = self.key_bounds[draw], self.key_bounds[draw + 1]
        values, zero_rank = self.values[self.offsets[feature] :], self.zero_rank[feature]
        lowest, highest = ABOVE_ALL_RANKS, 0
        if stop - first < node.size:
            lowest = highest = zero_rank
        for index in range(first, stop):
            rank = self.keys[index] >> RANK_SHIFT
            lowest, highest = min(lowest, rank), max(highest, rank)
        threshold = random_threshold(cut_seed(node.seed, feature), values[lowest], values[highest])

        zeros_go_left, n_counted = threshold >= 0, 0
        cut = zero_rank if zeros_go_left else 0
        for k in range(node.n_sums):
            criterion.left[k] = 0
        for index in range(first, stop):
            rank = self.keys[index] >> RANK_SHIFT
            cut = max(cut, rank) if values[rank] <= threshold else cut
            if (values[rank] <= threshold) != zeros_go_left:
                criterion.add_sample(grower, criterion.left, self.keys[index] & LOW_32)
                n_counted += 1
        for k in range(node.n_sums if zeros_go_left else 0):
            criterion.left[k] = criterion.total[k] - criterion.left[k]
        cost = cost_if_allowed(grower, draw, node.size - n_counted if zeros_go_left else n_counted)
        consider(grower, cost, draw, cut, threshold, 0.0)
