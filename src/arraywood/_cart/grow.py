"""Growing a batch of trees, which is also the unit of work that is sent to a worker."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from arraywood._cart import tuning
from arraywood._cart.criteria import Target
from arraywood._cart.draws import RowSampler, balanced
from arraywood._cart.gains import prune
from arraywood._cart.jobs import KERNEL_CRITERIA, Growing, routing_job
from arraywood._cart.levels import Hiding
from arraywood._cart.node_values import ClassCounts
from arraywood._cart.ranks import RankedColumns
from arraywood._cart.rules import Cuts, Rules
from arraywood._cart.trees import Trees
from arraywood._jit import engines
from arraywood._utils.arrays import Array, Matrix, keep_freed_memory

#: The kernels pack a class into 16 bits.
_MOST_CLASSES, _MOST_ROWS = 1 << 16, 1 << 30


@dataclass(frozen=True, eq=False)
class Training:
    """All that the trees of one fit share."""

    columns: RankedColumns
    target: Target
    sampler: RowSampler
    rules: Rules
    hiding: Hiding | None
    balance_each_tree: bool
    job: Growing
    #: The user's choice, or "numpy" for a fit that has no kernels. Under "auto" each batch chooses
    #: anew, in whichever process grows it.
    engine: str
    #: The share of the cells of X that are stored.
    density: float

    @classmethod
    def of(
        cls,
        X: Matrix,
        target: Target,
        sampler: RowSampler,
        rules: Rules,
        hiding: Hiding | None = None,
        balance_each_tree: bool = False,
        n_trees: int = 1,
    ) -> "Training":
        """Choose an engine, and rank a dense or sparse (rows, features) float matrix for it."""
        is_dense = isinstance(X, np.ndarray)
        job = Growing(target.criterion, len(target.y) > 1, rules.cuts(is_sparse=not is_dense))
        density = 1.0 if is_dense else X.nnz / np.prod(X.shape)
        n_read = rules.max_features * density
        seconds = tuning.numpy_seconds(n_trees, X.shape[0], n_read, rules.max_depth)
        engine = engines.configured() if _suits_kernels(X, target, rules) else "numpy"
        on_kernels = engines.uses_kernels(job, seconds, engine)
        if engine == "auto":
            # Whoever fits will soon predict.
            engines.uses_kernels(routing_job(X), min(seconds, engines.LOAD_SECONDS))
        options = hiding, balance_each_tree, job, engine, density
        return cls(job.rank(X, on_kernels), target, sampler, rules, *options)

    def under(self, rules: Rules) -> "Training":
        """Return the same training with other cuts, other sizes or other features drawn."""
        cuts = rules.cuts(is_sparse=self.job.cuts is Cuts.SPARSE)
        return replace(self, rules=rules, job=replace(self.job, cuts=cuts))

    @property
    def seconds_per_tree(self) -> float:
        """About how long NumPy takes."""
        n_read = self.rules.max_features * self.density
        return tuning.numpy_seconds(1, self.columns.n_rows, n_read, self.rules.max_depth)

    def uses_kernels(self, n_trees: int) -> bool:
        """Whether kernels grow the next batch, when so many trees are still to be grown."""
        return engines.uses_kernels(self.job, n_trees * self.seconds_per_tree, self.engine)

    def trees_per_batch(self, n_trees: int, n_workers: int, on_kernels: bool) -> int:
        """Return the size of the batches in which so many trees are best grown."""
        shape = n_trees, self.columns.n_rows, self.target.width
        return tuning.trees_per_batch(*shape, n_workers, on_kernels)

    def __sizeof__(self) -> int:
        # joblib's Dask backend sends an argument to a worker once, not with every task, only if
        # it reports a size above a kilobyte.
        return 1024 + self.target.y.nbytes + self.columns.n_rows * self.columns.n_features


class Plan(NamedTuple):
    """Trees that are to be grown under the same rules, by their (trees,) seeds."""

    training: Training
    seeds: Array


def _suits_kernels(X: Matrix, target: Target, rules: Rules) -> bool:
    """Whether the kernels cover a fit. ``docs/kernels.md`` lists what they leave to NumPy."""
    n_sums, n_levels = target.width, 0.0
    if rules.has_levels is not None:
        n_levels = max(
            np.fmax.reduce(X[:, each], initial=0) for each in rules.has_levels.nonzero()[0]
        )
    if target.criterion == "absolute_error":
        n_sums += X.shape[0] // 32
    return bool(
        target.criterion in KERNEL_CRITERIA
        and target.width <= _MOST_CLASSES
        and n_levels * n_sums <= max(tuning.LEVEL_CELLS_PER_ROW * X.shape[0], tuning.LEVEL_CELLS)
        and max(X.shape) <= _MOST_ROWS
    )


def grow_batch(
    training: Training, seeds: Array, stop: Array | None = None, spare: list[Any] | None = None
) -> Trees:
    """Grow and prune the trees with these (trees,) seeds. `compiled.grow.grow` describes the rest.

    An engine gets (trees, rows) weights: int32 if they are whole, and float64 otherwise. Rows of
    zero weight take no part in that tree.
    """
    on_kernels = training.uses_kernels(len(seeds))
    weights = training.job.counts(training.sampler, seeds, on_kernels)
    rules = training.rules
    if training.hiding is not None:
        rules = replace(rules, hidden_rows=training.hiding.rows(seeds, training.columns.n_rows))
    if training.balance_each_tree:
        weights = balanced(weights, training.target.y)
    task = training.columns, training.target, weights, seeds, rules
    if not spare:
        keep_freed_memory()
    with engines.working_on(training.job, on_kernels):
        trees = training.job.grow(task, on_kernels, stop, spare)
    if rules.ccp_alpha > 0:
        trees = prune(trees, rules.ccp_alpha)
    if isinstance(trees.values, ClassCounts) and weights.dtype.kind == "f":
        # Stored trees keep only their leaves' weights, and must add up to these very bits.
        trees.add_up(trees.values.counts)
    return trees
