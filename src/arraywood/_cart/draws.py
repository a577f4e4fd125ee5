"""Every random draw: a tree's rows, which are scikit-learn's, and a node's features and cuts.

A root's seed comes from its tree's, and a child's from its parent's. No stream is shared, so
how trees are batched cannot change what any of them draws.

If none of a node's drawn features can divide it, one more is drawn among those that vary: the
*redraw*. A guarded column can vary and still offer no split, so those take no part in that draw;
they are all tried if nothing else varies.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arraywood._cart.rules import WHOLE_LIMIT, are_whole
from arraywood._utils.arrays import Array

STRIDE, FIRST_MIX, SECOND_MIX = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], dtype=np.uint64
)

# Feature draws use the counters from 1 up; other purposes count down from -1.
LEFT_CHILD, RIGHT_CHILD, REDRAW, CUT, HIDE = -1, -2, -3, -4, -5
_CHILDREN = np.array([[LEFT_CHILD], [RIGHT_CHILD]])
# A random cut has a seed of its own, with these counters.
CUT_PLACE, CUT_MISSING_SIDE, CUT_FIRST_LEVEL = 0, 1, 2
_per_thread = threading.local()


def random_bits(seed: Array, counter: Array | int) -> Array:
    """Return output number `counter` of the SplitMix64 generators with these uint64 seeds.

    The two arguments broadcast.
    """
    bits = seed + np.array(counter, ndmin=1).astype(np.uint64) * STRIDE
    bits ^= bits >> 30
    bits *= FIRST_MIX
    bits ^= bits >> 27
    bits *= SECOND_MIX
    bits ^= bits >> 31
    return bits


def uniform(seed: Array, counter: Array | int) -> Array:
    """Return floats in [0, 1), shaped like `random_bits`."""
    return (random_bits(seed, counter) >> 11).view(np.int64) * 2.0**-53


def root_seeds(tree_seeds: Array) -> Array:
    """Return the (trees,) uint64 seeds of the roots of trees with these integer seeds."""
    return random_bits(tree_seeds.astype(np.uint64), 1)


def child_seeds(seed: Array) -> Array:
    """Return the (2 * nodes,) seeds of the children of nodes with (nodes,) seeds."""
    return random_bits(seed, _CHILDREN).T.ravel()


def draws_by_sorting(n_drawn: int, n_features: int) -> bool:
    """Whether features are drawn by sorting a random key for each, or one after another.

    The two give different features for the same seed, so this is a rule and cannot be tuned.
    """
    return n_drawn * n_drawn > 16 * n_features


def draw_features(seed: Array, n_drawn: int, n_features: int) -> Array:
    """Draw (n_drawn, nodes) features without replacement, for (nodes,) seeds."""
    if draws_by_sorting(n_drawn, n_features):
        order = random_bits(seed[:, None], np.arange(1, n_features + 1)).argsort(axis=1)
        return np.ascontiguousarray(order[:, :n_drawn].T)
    # Draw j picks a place among the features that are left. Undoing the removals from last
    # to first turns each place into a feature: the places 2, 2, 0 are the features 2, 3, 0.
    draw = np.arange(n_drawn)[:, None]
    drawn = (uniform(seed, draw + 1) * (n_features - draw)).astype(np.min_scalar_type(n_features))
    for removed in range(n_drawn - 2, -1, -1):
        later = drawn[removed + 1 :]
        later += later >= drawn[removed]
    return drawn.astype(np.intp)


def tie_order_of(seed: Array, node: Array, feature: Array, n_features: int) -> Array:
    """Return (n,) numbers that order (n,) features as their (n,) nodes draw all features.

    When every feature is drawn, the order matters only among the few that tie.
    """
    if draws_by_sorting(n_features, n_features):
        return (random_bits(seed.take(node), feature + 1) >> 1).view(np.int64)
    draw = np.empty((n_features, len(seed)), dtype=np.int64)
    drawn = draw_features(seed, n_features, n_features)
    draw[drawn, np.arange(len(seed))] = np.arange(n_features)[:, None]
    return draw[feature, node]


def tree_features(tree_seeds: Array, n_drawn: int, n_features: int) -> Array:
    """Draw (n_drawn, trees) features once for each tree, in column order."""
    return np.sort(draw_features(root_seeds(tree_seeds), n_drawn, n_features), axis=0)


def cut_seeds(node_seed: Array, feature: Array) -> Array:
    """Return (n,) seeds for the random cuts of (n,) nodes in (n,) features."""
    return random_bits(random_bits(node_seed, CUT), feature)


def seeded(seed: int) -> np.random.RandomState:
    """Return ``RandomState(seed)``, valid until this thread's next call.

    Seeding one generator again is far cheaper than making another.
    """
    if not hasattr(_per_thread, "generator"):
        _per_thread.generator = np.random.RandomState(0)
    _per_thread.generator.seed(seed)
    return _per_thread.generator


@dataclass(frozen=True, eq=False)
class RowSampler:
    """Draws *units*, which are rows or whole groups of rows, from a tree's seed."""

    n_rows: int
    #: None without bootstrap: every tree then gets all rows, with their weights.
    n_draws: int | None
    #: The (rows,) weights. With bootstrap they are the chances of a draw, unless groups are drawn.
    weight: Array | None
    #: The (rows,) groups, numbered from 0. All groups that have any weight are drawn with the same
    #: chance, so that each is left out as often, and their rows keep their weights.
    groups: Array | None = None

    @property
    def row_weights(self) -> Array:
        """The (rows,) weights, which are ones if none were given."""
        return np.ones(self.n_rows) if self.weight is None else self.weight

    @property
    def draws_by_weight(self) -> bool:
        """Whether a heavy row is drawn more often than a light one."""
        return self.n_draws is not None and self.weight is not None and self.groups is None

    @cached_property
    def group_weights(self) -> Array:
        """The (groups,) sum of each group's weights."""
        return np.bincount(np.asarray(self.groups), self.weight)

    @cached_property
    def cumulative_chances(self) -> Array:
        """The (rows,) chance of each row or an earlier one, rounded as in NumPy's ``choice``."""
        weight = np.asarray(self.weight)
        cumulative = (weight / weight.sum()).cumsum()
        return cumulative / cumulative[-1]

    @cached_property
    def unit_of_row(self) -> Array:
        """Each row's (rows,) group among those that have weight; `n_units` for the others."""
        has_weight = self.group_weights > 0
        return np.where(has_weight, has_weight.cumsum() - 1, self.n_units)[self.groups]

    @cached_property
    def n_units(self) -> int:
        """The number of rows, or of groups, that are drawn among."""
        return self.n_rows if self.groups is None else int(np.count_nonzero(self.group_weights))

    @cached_property
    def _gives_whole_counts(self) -> bool:
        is_whole = self.weight is None or self.draws_by_weight or are_whole(self.weight)
        heaviest_draw = 1 if self.groups is None else self.group_weights.max()
        return is_whole and (self.n_draws or 0) * heaviest_draw < WHOLE_LIMIT

    def rows(self, seeds: Array) -> Iterator[Array]:
        """Yield the rows of each of the (trees,) seeds, with repeats."""
        for seed in seeds[:, None]:
            if self.n_draws is None:
                yield np.arange(self.n_rows)
            elif self.groups is None:
                yield self._drawn_units(int(seed[0]))
            else:
                yield np.arange(self.n_rows).repeat(self._by_row(self.count_draws(seed))[0])

    def count_draws(self, seeds: Array) -> Array:
        """Return how often the trees with these (trees,) seeds draw each unit: (trees, units)."""
        times = np.empty(
            (len(seeds), self.n_units), np.int32 if self._gives_whole_counts else float
        )
        for tree_times, seed in zip(times, seeds.tolist(), strict=True):
            tree_times[:] = np.bincount(self._drawn_units(seed), minlength=self.n_units)
        return times

    def counts(self, seeds: Array, times: Array | None = None) -> Array:
        """Return the (trees, rows) weight of each row in each tree: int32 if they are whole.

        `times` is the result of `count_draws`, if a kernel has already found it.
        """
        dtype = np.int32 if self._gives_whole_counts else np.float64
        weight = 1 if self.weight is None or self.draws_by_weight else self.weight
        if self.n_draws is None:
            return np.full((len(seeds), self.n_rows), weight, dtype)
        times = self.count_draws(seeds) if times is None else times
        counts = times if self.groups is None else self._by_row(times) * weight
        return counts.astype(dtype, copy=False)

    def _drawn_units(self, seed: int) -> Array:
        """Return one tree's (draws,) rows or groups."""
        generator = seeded(seed)
        if self.draws_by_weight:
            shares = generator.random_sample(self.n_draws)
            return np.asarray(self.cumulative_chances.searchsorted(shares, "right"))
        return np.asarray(generator.randint(0, self.n_units, self.n_draws))

    def _by_row(self, times: Array) -> Array:
        """Turn (trees, units) draws of groups into those of their (trees, rows)."""
        padded = np.zeros((len(times), self.n_units + 1), np.intp)
        padded[:, :-1] = times
        return padded.take(self.unit_of_row, axis=1)


def balancing_weights(codes: Array, counted: Array | None) -> Array:
    """Return the (classes,) weights that give every class in (rows,) codes the same total."""
    total = np.bincount(codes, counted)
    present = total > 0
    return np.divide(total.sum(), present.sum() * total, out=np.zeros(len(total)), where=present)


def balanced(counts: Array, labels: Array) -> Array:
    """Scale (trees, rows) counts so that each tree's (outputs, rows) classes weigh the same."""
    weight = counts.astype(np.float64)
    for tree_weight, tree_counts in zip(weight, counts, strict=True):
        for codes in labels:
            tree_weight *= balancing_weights(codes, tree_counts).take(codes)
    return weight
