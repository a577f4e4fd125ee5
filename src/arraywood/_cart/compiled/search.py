"""Where a split is chosen: the search for a node's best cut, in dense columns.

A first pass estimates each drawn feature: a large node in a `histogram`, a small one by `pairs`.
A second pass looks closely at the few features that could still win, and gives their best cuts an
exact cost. `candidates` keeps those, and picks the winner.
"""

from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.candidates import MISSING_LEFT, try_cut
from arraywood._cart.compiled.categorical import mark_subset, search_subsets
from arraywood._cart.compiled.dense import DenseReader, DenseSplitter
from arraywood._cart.compiled.grower import Grower
from arraywood._cart.compiled.histogram import (
    NO_GAIN,
    Estimate,
    estimate_by_bins,
    keep_window,
    scan_kept_window,
)
from arraywood._cart.compiled.pairs import begin_pairs, estimate_by_pairs, try_pairs
from arraywood._cart.compiled.state import (
    MAX_PAIRED,
    Candidate,
    GrownNode,
    Histogram,
    Pairs,
    Sizes,
)
from arraywood._cart.compiled.thresholds import mark_ranks, scan_all
from arraywood._cart.ranks import DenseRanks
from arraywood._jit.intrinsics import inline, load, lowest_bit, mask_bits
from arraywood._jit.structs import Buffer, sized


class BestSplitter(DenseSplitter):
    """Finds the best of all cuts in the drawn features."""

    histogram: Histogram
    pairs: Pairs
    #: These are described in `tuning`.
    pairs_up_to: int
    histogram_from: int
    max_histogram_sums: int
    kept_ranks: int
    #: How far apart two draws lie in `rank`; 0 if only the latest is kept.
    rank_stride: int = 0
    #: For each draw: its estimate; and the sums below its window, then those of its missing values.
    estimates: Buffer[Estimate] = sized(lambda n: n.draws)
    window_sums: Buffer[int] = sized(lambda n: 2 * n.bin_sums * n.draws)

    @classmethod
    def of(cls, columns: DenseRanks, sizes: Sizes) -> "BestSplitter":
        """Return a splitter of these columns."""
        return cls(
            reader=DenseReader.of(columns, columns.X),
            histogram=Histogram(max_bins=tuning.MAX_BINS, bins_per_root=tuning.BINS_PER_ROOT),
            pairs=Pairs(),
            pairs_up_to=min(tuning.PAIRS_UP_TO, MAX_PAIRED),
            histogram_from=tuning.HISTOGRAM_FROM,
            max_histogram_sums=sizes.bin_sums,
            kept_ranks=tuning.KEPT_RANKS,
        )

    def search(self, grower: Grower, n_draws: int) -> None:
        """Estimate what each feature can gain; then look closely at those that could win."""
        node = grower.node
        padded_size = (node.size + 15) & ~15
        self.rank_stride = padded_size if n_draws * padded_size <= self.kept_ranks else 0
        by_pairs = 2 < node.size <= self.pairs_up_to and self.rank_stride > 0
        by_pairs = by_pairs and begin_pairs(grower, self.pairs)
        for draw in range(n_draws):
            self.estimates[draw].gain_bound = NO_GAIN
            if grower.may_search(draw):
                self._estimate(grower, draw, by_pairs)
        for draw in range(n_draws):
            estimate = self.estimates[draw]
            if estimate.gain_bound >= node.min_gain() and grower.may_search(draw):
                rank = self._ranks(grower, draw)
                if by_pairs:
                    least = node.min_gain() / self.pairs.gain_unit
                    try_pairs(grower, self.pairs, draw, rank, estimate, least)
                else:
                    scan_kept_window(grower, draw, rank, estimate, self._sums(grower, draw))

    @inline
    def _estimate(self, grower: Grower, draw: int, by_pairs: bool) -> None:
        """Bound a feature's gain; or where that would save nothing, score its cuts at once."""
        node, feature, estimate = grower.node, grower.draws.feature[draw], self.estimates[draw]
        if self.reader.is_known_constant(node, feature):
            return
        rank = self.rank[draw * self.rank_stride :]
        lowest, highest = self.reader.read(grower, feature, rank)
        if lowest == highest:
            return
        if grower.levels.is_categorical[feature]:
            search_subsets(grower, draw, rank)
            return
        node.can_divide = True
        estimate.lowest, estimate.highest = lowest, highest
        by_bins = node.n_sums <= min(self.max_histogram_sums, node.size // 2)
        by_bins = by_bins and node.size >= self.histogram_from
        if by_pairs:
            estimate_by_pairs(grower, self.pairs, draw, rank, estimate)
        elif highest == lowest + 1 or node.size == 2:
            try_cut(grower, draw, rank, lowest, 0)
        elif by_bins and grower.criterion.bounds_bins:
            estimate_by_bins(grower, self.histogram, draw, rank, estimate)
            if estimate.gain_bound >= node.min_gain():
                keep_window(grower, self.histogram, estimate, self._sums(grower, draw))
        else:
            scan_all(grower, draw, rank)

    def mark_sides(self, grower: Grower, grown: GrownNode, number: int, best: Candidate) -> None:
        """Send each sample to its side of a cut between ranks, or of a subset of levels."""
        rank = self._ranks(grower, best.draw)
        if grower.levels.is_categorical[grown.feature]:
            mark_subset(grower, self.reader.values, grown, number, rank, best.cut)
        else:
            low, high = mark_ranks(grower, grown, rank, best.cut % MISSING_LEFT)
            grown.low = grower.row_of(_first_with(rank, low))
            grown.high = grower.row_of(_first_with(rank, high))

    @inline
    def _ranks(self, grower: Grower, draw: int) -> Buffer[int]:
        """Return the ranks of a feature that has been estimated, reading them again if need be."""
        if not self.rank_stride:
            self.reader.read(grower, grower.draws.feature[draw], self.rank)
        return self.rank[draw * self.rank_stride :]

    @inline
    def _sums(self, grower: Grower, draw: int) -> Buffer[int]:
        return self.window_sums[2 * draw * grower.node.n_sums :]


@inline
def _first_with(rank: Buffer[int], wanted: int) -> int:
    """Return the first sample that has a rank."""
    first = 0
    while not mask_bits(load(rank, first) == wanted):
        first += 16
    return first + lowest_bit(mask_bits(load(rank, first) == wanted))
