"""One batch of a forest's trees: the unit of work that is sent to a worker."""

from dataclasses import dataclass

from arraywood._arrays import Array
from arraywood._cart.columns import Columns
from arraywood._cart.growing import grow
from arraywood._cart.rules import Rules
from arraywood._cart.sampling import RowSampler, balanced
from arraywood._cart.trees import Trees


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
        return 1024 + self.labels.nbytes + self.columns.values.nbytes


def grow_batch(training: Training, seeds: Array) -> Trees:
    """Grow the trees with these (trees,) seeds."""
    weights = training.sampler.counts(seeds)
    if training.balance_each_tree:
        weights = balanced(weights, training.labels)
    return grow(training.columns, training.labels, weights, seeds, training.rules)
