"""How a column of unordered levels is split.

A node's levels are sorted by their mean target, or by their share of one class, and that order is
cut like a number's. With two classes or one numeric target, the best subset is one of those cuts
(Fisher, 1958; Breiman et al., 1984). Otherwise the class or output that varies most between the
levels gives the order, and each level alone against the rest is tried as well.

Poisson allows no side whose targets are all zero. So the levels that have only zeros, which come
first in the order, are tried together with each other level alone.

The best subset of many levels fits noise: with a level for each row it fits anything. So in such
a *guarded* column, at each node:

1. Levels with a single row are pooled, with the rows that the tree hides (see `Hiding`). Levels
   that the node has not seen go with that pool.
2. The spread between the remaining groups is compared with what chance alone would give, as in
   an analysis of variance. A split loses the share of its gain that chance explains.
3. If the spread is within one standard deviation of chance, the column offers no split.

A random cut takes a random subset of a few levels. Of many, any such subset is much like the rest.
So in a guarded column the levels are sorted as above, and only the place of the cut is drawn.

The evidence is rows: here each counts once, whatever its weight or how often it was drawn.

Three kinds of signal would look like chance at a node, so a fit looks for them first: tables of
counts, pairs of columns that matter only together, and numbers whose order matters.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from arraywood._cart.draws import HIDE, random_bits, root_seeds
from arraywood._utils.arrays import Array

#: Means are rounded to this many bits for sorting, so that rounding errors cannot part equal ones.
#: Of equal levels the lower comes first, then missing values, then the pool.
ORDER_BITS = 40
#: A column with at most this many levels has too few subsets to need a guard.
FEW_LEVELS = 8
#: A tree hides the levels of one row in this many.
HIDDEN_ONE_IN = 8
#: With fewer rows, a single tree hides none, and so fits them all.
SMALL_TABLE = 500
#: A table of counts is repeated to at most this many rows, or this many for each of its own.
MAX_REPEATED_ROWS, MAX_REPEATS_PER_ROW = 200_000, 8
#: The tests read at most this many rows, classes or outputs, and other columns.
_TESTED_ROWS, _TESTED_COMPONENTS, _TESTED_COLUMNS = 50_000, 8, 24
#: A spread that is so many standard deviations above chance is beyond doubt.
_CLEAR = 5.0
#: How often the order of levels may seem to matter, when it does not.
_FALSE_ALARMS = 0.005
#: Among thousands of runs a smaller ratio of variances can be significant, yet of no use.
_MIN_RUN_RATIO = 2.0


def expected_spread(n_groups: Any, noise: Any, own_noise: Any) -> tuple[Any, Any]:
    """Return the spread that chance gives, and that plus one standard deviation.

    `noise` is the mean squared distance of the node's rows from their mean. By chance each group
    after the first adds that much: 26 groups with a spread of 100 times the noise owe a quarter of
    it to chance. One odd row in a small group adds more, so `own_noise`, the same figure taken over
    each group's rows and summed, counts if it is larger.
    """
    expected = np.maximum(n_groups * noise, own_noise) - noise
    return expected, expected + noise * np.sqrt(2.0 * (n_groups - 1))


def guarded_columns(X: Array, has_levels: Array, weight: Array | None) -> Array:
    """Flag the (features,) columns that have many levels among the rows of positive weight."""
    rows = slice(None) if weight is None else weight > 0
    guarded = has_levels.copy()
    for feature in has_levels.nonzero()[0]:
        codes = X[rows, feature]
        n_levels = np.count_nonzero(np.bincount(codes[~np.isnan(codes)].astype(np.intp)))
        guarded[feature] = n_levels > FEW_LEVELS
    return guarded


def row_keys(X: Array, guarded: Array) -> Array:
    """Flag the (features,) guarded columns that are IDs of repeated rows.

    Oversampling or a join repeats whole rows, and each ID then looks like a level with a clear
    class. Such a column settles every other column, and those tell the rows apart just as well.
    """
    is_key = np.zeros(len(guarded), dtype=bool)
    distinct_rows = {}
    for feature in guarded.nonzero()[0]:
        _, first, level = np.unique(X[:, feature], return_index=True, return_inverse=True)
        same_level = first.take(level)
        is_repeated = len(first) < len(X) and not guarded.all()
        if is_repeated and all(
            np.array_equal(column, column.take(same_level), equal_nan=True) for column in X.T
        ):
            is_key[feature], distinct_rows[feature] = True, first
    for feature, rows in distinct_rows.items():
        is_key[feature] = row_groups(X[rows][:, ~guarded]).max() + 1 >= 0.9 * len(rows)
    return is_key


@dataclass(frozen=True, eq=False)
class Hiding:
    """Each tree takes the levels of a few rows for unseen ones.

    A tree that has split on ``country`` would have no leaves for a country that it never saw. The
    hidden rows go where such a country will go, and grow those leaves from their other columns.
    """

    #: Flags the (features,) guarded columns. The same rows are hidden in all of them; a missing
    #: cell stays missing.
    columns: Array
    #: Flags the (rows,) that a single tree hides. In a forest they depend on each tree's seed.
    fixed_rows: Array | None = None

    def rows(self, seeds: Array, n_rows: int) -> Array:
        """Flag the (trees, rows) that the trees with these (trees,) seeds hide."""
        return _drawn_rows(seeds, n_rows) if self.fixed_rows is None else self.fixed_rows[None]

    def apply(self, X: Array, unseen: float) -> Array:
        """Return (rows, features) X with the code `unseen` in place of its guarded levels."""
        return np.where(self.columns & ~np.isnan(X), unseen, X)


def _drawn_rows(seeds: Array, n_rows: int) -> Array:
    seed = random_bits(root_seeds(seeds), HIDE)[:, None]
    words = random_bits(seed, np.arange(-(-n_rows // 8))).astype("<u8", copy=False)
    return words.view(np.uint8)[:, :n_rows] < 256 // HIDDEN_ONE_IN


def single_tree_hiding(
    X: Array, y: Array, weight: Array | None, has_levels: Array, guarded: Array
) -> Hiding | None:
    """Return what a single tree hides, given (outputs, rows) y and (features,) flags.

    Unlike a forest, it has no other trees to make up for hidden rows. So it hides none of a small
    table, of one with no other columns to learn from, or of one whose levels settle the target.
    """
    hidden = np.zeros(len(X), dtype=bool)
    weight = np.ones(len(X)) if weight is None else weight
    rows = weight.nonzero()[0]
    if len(rows) < SMALL_TABLE or guarded.all():
        return None
    X, y = X[rows], y.T[rows]
    cell = row_groups(X[:, has_levels])
    with_target = row_groups(y, cell)
    if with_target.max() == cell.max() < len(X) / 2:
        return None
    # Drawing among sorted rows makes the tree depend neither on a seed nor on the rows' order.
    order = np.lexsort((weight[rows], row_groups(X[:, ~has_levels], with_target)))
    hidden[rows[order]] = _drawn_rows(np.zeros(1, np.int64), len(rows))[0]
    return Hiding(guarded, hidden)


def repeats_of_counts(X: Array, y: Array, weight: Array) -> Array | None:
    """Return how often to repeat each row, if (rows,) weights are counts and not survey weights.

    A table of counts has whole weights, and one row for each combination of X and the (outputs,
    rows) y. So most rows share their X with another, and their y too, but none shares both.
    """
    counted = weight > 0
    if (weight != np.rint(weight)).any() or weight.max() <= 1:
        return None
    same_x, same_y = row_groups(X), row_groups(y.T)
    both = row_groups(y.T[counted], same_x[counted])
    are_shared = all(
        2 * np.count_nonzero(np.bincount(each) == 1) < len(X) for each in (same_x, same_y)
    )
    if not are_shared or both.max() + 1 < len(both):
        return None
    most = max(MAX_REPEATED_ROWS, MAX_REPEATS_PER_ROW * len(X))
    return np.ceil(weight * min(1.0, most / weight.sum())).astype(np.intp)


def interacting_columns(X: Array, components: Array, guarded: Array) -> Array:
    """Flag (features,) guarded columns that tell nothing alone, but much together with another.

    Neither of such a pair would pass the guard, so the one with fewer levels must go without it.
    `components` is (k, rows); see `target_components`.
    """
    rows = _tested_rows(len(X))
    residuals = _centred(components[:, rows])
    silent: dict[int, tuple[Array, float]] = {}
    for feature in guarded.nonzero()[0].tolist() if np.count_nonzero(guarded) > 1 else []:
        level = row_groups(X[rows, feature, None])
        ratio, deviations = _spread_over_chance(level, residuals)
        if deviations < _CLEAR and len(silent) < _TESTED_COLUMNS:
            silent[feature] = level, ratio
    flags = np.zeros(len(guarded), dtype=bool)
    by_size = sorted(silent, key=lambda feature: silent[feature][0].max())
    for smaller, larger in combinations(by_size, 2):
        (one, one_ratio), (other, other_ratio) = silent[smaller], silent[larger]
        n_others = other.max() + 1
        if (one.max() + 1) * n_others <= 4 * len(one):
            ratio, deviations = _spread_over_chance(one * n_others + other, residuals)
            # Repeated rows raise all three ratios alike.
            flags[smaller] |= deviations >= _CLEAR and ratio > 1.5 * max(one_ratio, other_ratio)
    return flags


def order_matters(X: Array, feature: int, components: Array) -> bool:
    """Whether the target follows the order of a column's codes, more than its separate levels.

    The order may also matter only together with another column. So the target is tested again
    with its sign turned wherever that column is above its median.
    """
    rows = _tested_rows(len(X))
    rows = rows[~np.isnan(X[rows, feature])]
    level = np.unique(X[rows, feature], return_inverse=True)[1]
    residuals = _centred(components[:, rows])
    if _follows_order(level, residuals, _FALSE_ALARMS):
        return True
    if _spread_over_chance(level, residuals)[1] >= _CLEAR:
        return False
    others = np.nan_to_num(np.delete(X[rows], feature, axis=1)[:, :_TESTED_COLUMNS])
    middle = np.median(others, axis=0)
    signs = _centred(np.where(middle < others.max(axis=0), others > middle, others >= middle).T)
    return any(
        _follows_order(level, residuals * sign, _FALSE_ALARMS / len(signs)) for sign in signs
    )


def target_components(y: Array, *, has_classes: bool) -> Array:
    """Return (k, rows) numbers for (outputs, rows) y: its outputs, or its commonest classes."""
    if not has_classes:
        y = y[:_TESTED_COMPONENTS]
        return (y - y[:, :1]) / np.maximum(np.ptp(y, axis=1, keepdims=True), 1e-300)
    flags = []
    for codes in y[:_TESTED_COMPONENTS]:
        # The rarest class follows from the others.
        commonest = np.argsort(-np.bincount(codes))[: np.clip(codes.max(), 1, _TESTED_COMPONENTS)]
        flags += [codes == label for label in commonest]
    return np.array(flags[:_TESTED_COMPONENTS], dtype=np.float64)


def _follows_order(level: Array, residuals: Array, false_alarms: float) -> bool:
    """Whether runs of neighbouring levels differ, and by more than the levels within a run do.

    The levels are cut into 2, 4, 8 and more runs. For y = x on the levels 0 to 7, two runs have the
    means 1.5 and 5.5, and leave their levels little to add.
    """
    sizes, n_rows = np.bincount(level), len(level)
    n_levels, by_level = len(sizes), _spread(level, residuals)
    noise = ((residuals**2).sum() - by_level) / max(n_rows - n_levels, 1)
    means = np.array([np.bincount(level, each) / sizes for each in residuals])
    # The levels are the observations. However many rows one has, it is a single draw of a level.
    between = max(by_level - noise * (n_levels - 1), 0.0) / max(n_rows, 1)
    variance = noise / sizes + between + 1e-300
    weight = variance.min(initial=1.0) / variance
    rank = np.arange(n_levels)
    by_level = _spread(rank, means, weight)
    counts: list[int] = [2**power for power in range(1, n_levels.bit_length() - 1)]
    for n_runs in counts:
        by_run = _spread(rank * n_runs // n_levels, means, weight)
        per_level = max(by_level - by_run, 0.0) / (n_levels - n_runs)
        of_order = by_run - (n_runs - 1) * per_level
        of_levels = (per_level - (noise * weight / sizes).mean()) * (n_levels - n_runs)
        if of_order > max(of_levels if n_rows > 2 * n_levels else 0, 0):
            ratio = by_run / (n_runs - 1) / (per_level + 1e-300)
            p_value = special.fdtrc(n_runs - 1, n_levels - n_runs, ratio)
            if ratio > _MIN_RUN_RATIO and p_value < false_alarms / len(counts):
                return True
    return False


def _spread(group: Array, residuals: Array, weight: Array | None = None) -> float:
    """Return the sum of squares of (k, rows) residuals that (rows,) groups explain."""
    weight = np.ones(len(group)) if weight is None else weight
    sizes, weighted = np.maximum(np.bincount(group, weight), 1e-300), residuals * weight
    spread = sum((np.bincount(group, each) ** 2 / sizes).sum() for each in weighted)
    return float(spread - (weighted.sum(axis=1) ** 2).sum() / max(weight.sum(), 1e-300))


def _spread_over_chance(group: Array, residuals: Array) -> tuple[float, float]:
    """Return `_spread` over what chance gives, and its standard deviations above that."""
    n_free = int(np.count_nonzero(np.bincount(group))) - 1
    chance = n_free * (residuals**2).sum() / max(len(group) - 1, 1)
    ratio = _spread(group, residuals) / chance if chance > 0 else 0.0
    return ratio, (ratio - 1) * (max(n_free, 0) / 2) ** 0.5


def _centred(rows: Array) -> Array:
    return rows - rows.sum(axis=1, keepdims=True) / max(rows.shape[1], 1)


def _tested_rows(n_rows: int) -> Array:
    """Return all rows, or the same sample each time."""
    if n_rows <= _TESTED_ROWS:
        return np.arange(n_rows)
    return np.random.default_rng(0).choice(n_rows, _TESTED_ROWS, replace=False)


def row_groups(X: Array, group: Array | None = None) -> Array:
    """Number the distinct rows of (rows, columns) X from 0, within (rows,) groups if given."""
    group = np.zeros(len(X), np.intp) if group is None else group
    for column in X.T:
        value = np.unique(column, return_inverse=True)[1]
        group = np.unique(group * (value.max() + 1) + value, return_inverse=True)[1]
        if group.max() + 1 == len(X):
            break
    return group
