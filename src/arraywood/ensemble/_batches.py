"""Growing a forest in batches of trees, which joblib spreads over threads or a cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

import joblib
import numpy as np

from arraywood._arrays import Array
from arraywood._cart import tuning
from arraywood._cart.columns import Columns
from arraywood._cart.growing import grow
from arraywood._cart.rules import Rules
from arraywood._cart.trees import Trees
from arraywood.ensemble._sampling import RowSampler, balanced


@dataclass(frozen=True, eq=False)
class Training:
    """All that the batches of one fit share. `labels` is (outputs, rows)."""

    columns: Columns
    labels: Array
    sampler: RowSampler
    balance_each_tree: bool
    rules: Rules

    def __sizeof__(self) -> int:
        # joblib's Dask backend sends an argument to a worker once, not with every task, only if
        # it reports a size above a kilobyte.
        return 1024 + self.columns.n_rows * self.columns.n_features


def grow_batch(training: Training, seeds: Array) -> Trees:
    """Grow the trees with these (trees,) seeds."""
    weights = training.sampler.counts(seeds)
    if training.balance_each_tree:
        weights = balanced(weights, training.labels)
    return grow(training.columns, training.labels, weights, seeds, training.rules)


def grow_batches(training: Training, seeds: Array, n_jobs: int | None) -> Iterator[Trees]:
    """Yield the trees with these (trees,) seeds, in order, a batch at a time."""
    size = tuning.trees_per_batch(
        len(seeds),
        training.columns.n_rows,
        training.rules.max_features,
        joblib.effective_n_jobs(n_jobs),
    )
    batches = np.split(seeds, range(size, len(seeds), size))
    if len(batches) == 1:
        yield grow_batch(training, seeds)
        return
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(n_jobs, prefer="threads", batch_size=1, return_as=return_as)
    yield from parallel(joblib.delayed(grow_batch)(training, batch) for batch in batches)
