"""The rows that each tree of a forest is grown on: the same as scikit-learn draws."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.rules.fixed_point import WHOLE_LIMIT, are_whole

_per_thread = threading.local()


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
    """Draws rows from a tree's seed.

    Attributes
    ----------
    n_draws : int or None
        None without bootstrap: every tree then gets all rows, with their weights.
    weight : ndarray of shape (rows,) or None
        With bootstrap, the relative chance of drawing each row.
    """

    n_rows: int
    n_draws: int | None
    weight: Array | None

    def rows(self, seeds: Array) -> Iterator[Array]:
        """Yield the (draws,) rows of each of the (trees,) seeds, with repeats."""
        chance = None if self.weight is None else self.weight / self.weight.sum()
        for seed in seeds.tolist():
            generator = seeded(seed)
            if self.n_draws is None:
                yield np.arange(self.n_rows)
            elif chance is None:
                yield generator.randint(0, self.n_rows, self.n_draws)
            else:
                yield generator.choice(self.n_rows, self.n_draws, p=chance)

    def counts(self, seeds: Array) -> Array:
        """Return the (trees, rows) weight of each row in each tree: int32 if they are whole."""
        is_whole = self.weight is None or are_whole(self.weight)
        if self.n_draws is not None:
            is_whole = self.n_draws < WHOLE_LIMIT
        counts = np.empty((len(seeds), self.n_rows), dtype=np.int32 if is_whole else np.float64)
        if self.n_draws is None:
            counts[:] = 1 if self.weight is None else self.weight
            return counts
        for tree_counts, rows in zip(counts, self.rows(seeds), strict=True):
            tree_counts[:] = np.bincount(rows, minlength=self.n_rows)
        return counts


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
