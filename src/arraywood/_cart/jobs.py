"""The jobs that trees have kernels for, and the one place where an engine is imported.

An engine's modules are imported on first use, since a short script needs only one of the two.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product, starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from arraywood._cart import trials
from arraywood._cart.criteria import Target
from arraywood._cart.draws import RowSampler
from arraywood._cart.gains import keep_best_first
from arraywood._cart.ranks import DenseRanks, RankedColumns, rank_dense, rank_sparse
from arraywood._cart.rules import Cuts, Rules
from arraywood._cart.trees import Trees
from arraywood._jit.jobs import Job
from arraywood._utils.arrays import Array, Matrix

if TYPE_CHECKING:
    from arraywood._jit.kernel import AnyKernel

#: The criteria that have kernels.
KERNEL_CRITERIA = ("gini", "entropy", "squared_error", "poisson", "absolute_error")
#: Ctrl-C cannot stop the kernel that draws rows, and this many take it a second.
_MOST_DRAWS = 1 << 27


@dataclass(frozen=True)
class Growing(Job):
    """Ranking the columns, drawing rows, and growing one kind of trees."""

    criterion: str
    has_several_outputs: bool
    cuts: Cuts

    compile_seconds = 7.0

    def __str__(self) -> str:
        outputs = "multi-output " if self.has_several_outputs else ""
        return f"{outputs}{self.criterion} trees with {self.cuts.value}"

    def kernels(self) -> "list[AnyKernel]":
        """Import and return the kernels."""
        from arraywood._cart.compiled import bootstrap, grow, output, ranks

        growing = grow.kernel_for(self.criterion, self.has_several_outputs, self.cuts)
        ranking = [] if self.cuts is Cuts.SPARSE else [ranks.VISIT_CELLS]
        return [growing, output.LAY_OUT, bootstrap.COUNT_DRAWS, *ranking]

    def rank(self, X: Matrix, on_kernels: bool) -> RankedColumns:
        """Rank a (rows, features) float matrix."""
        if self.cuts is Cuts.SPARSE:
            return rank_sparse(X)
        if not on_kernels:
            return rank_dense(X)
        from arraywood._cart.compiled import ranks

        return ranks.rank_dense(X)

    def prepare(self, columns: RankedColumns) -> None:
        """Build what the kernels read besides the ranks, or every thread would build its own."""
        if isinstance(columns, DenseRanks):
            _ = columns.by_row, columns.X, self.cuts is Cuts.RANDOM and columns.values_by_row

    def counts(self, sampler: RowSampler, seeds: Array, on_kernels: bool) -> Array:
        """Do as `RowSampler.counts`."""
        if not (on_kernels and 0 < (sampler.n_draws or 0) <= _MOST_DRAWS):
            return sampler.counts(seeds)
        from arraywood._cart.compiled import bootstrap

        return sampler.counts(seeds, bootstrap.count_draws(sampler, seeds))

    def grow(
        self,
        task: tuple[RankedColumns, Target, Array, Array, Rules],
        on_kernels: bool,
        stop: Array | None = None,
        spare: list[Any] | None = None,
    ) -> Trees:
        """Grow unpruned trees. The arguments are as `compiled.grow.grow` takes them."""
        if on_kernels:
            from arraywood._cart.compiled import grow as compiled

            trees = compiled.grow(*task, stop, spare)
        else:
            from arraywood._cart.vectorised import grow as vectorised

            trees = vectorised.grow(*task)
        limit = task[-1].max_leaf_nodes
        return trees if limit is None else keep_best_first(trees, limit)

    def trial(self, on_kernels: bool) -> list[Array]:
        """Draw some rows and grow a few trees, and return all their arrays."""
        grown = self.trial_trees(on_kernels)
        drawn = [self.counts(*each, on_kernels) for each in trials.bootstraps()]
        return drawn + [array for trees, _ in grown for array in trials.arrays_of(trees)]

    def trial_trees(self, on_kernels: bool) -> list[tuple[Trees, Matrix]]:
        """Return the trees of each trial, with their training rows."""
        fits = trials.fits(self.criterion, self.has_several_outputs, self.cuts)
        return [(self.grow((self.rank(X, on_kernels), *fit), on_kernels), X) for X, fit in fits]


@dataclass(frozen=True)
class Routing(Job):
    """Taking rows to their leaves."""

    is_sparse: bool

    def __str__(self) -> str:
        return "sparse prediction" if self.is_sparse else "dense prediction"

    def kernels(self) -> "list[AnyKernel]":
        """Import and return the kernels."""
        from arraywood._cart.compiled import route

        if self.is_sparse:
            return [route.ROUTE_DENSE, route.LIST_CHAINS, route.ROUTE_SPARSE]
        return [route.ROUTE_DENSE]

    @staticmethod
    @cache
    def engine(on_kernels: bool) -> Any:
        """Return an engine's module `route`."""
        if on_kernels:
            import arraywood._cart.compiled.route as compiled

            return compiled
        import arraywood._cart.vectorised.route as vectorised

        return vectorised

    def trial(self, on_kernels: bool) -> list[Array]:
        """Find some rows' leaves and predictions."""
        route = self.engine(on_kernels)
        return trials.routed(_trial_trees(self.is_sparse), route.leaf_blocks, route.add_predictions)


@dataclass(frozen=True)
class Explaining(Job):
    """Shapley values. The engines add up their terms in different orders."""

    tolerance = 1e-12

    def __str__(self) -> str:
        return "Shapley values"

    def kernels(self) -> "list[AnyKernel]":
        """Import and return the kernel."""
        return [self.engine(True).WALK_TREES]

    @staticmethod
    @cache
    def engine(on_kernels: bool) -> Any:
        """Return an engine's module `shapley`."""
        if on_kernels:
            import arraywood._cart.compiled.shapley as compiled

            return compiled
        import arraywood._cart.vectorised.shapley as vectorised

        return vectorised

    def trial(self, on_kernels: bool) -> list[Array]:
        """Explain some rows."""
        return trials.explained(_trial_trees(False), self.engine(on_kernels).add_values)


def _trial_trees(is_sparse: bool) -> list[tuple[Trees, Matrix]]:
    """Return trees that NumPy has grown, for classes and for numbers, with their rows."""
    cuts = Cuts.SPARSE if is_sparse else Cuts.BEST
    jobs = Growing("gini", False, cuts), Growing("squared_error", False, cuts)
    return [each for job in jobs for each in job.trial_trees(on_kernels=False)]


DENSE_ROUTING, SPARSE_ROUTING, SHAPLEY = Routing(False), Routing(True), Explaining()
TREE_JOBS: list[Job] = [
    *starmap(Growing, product(KERNEL_CRITERIA, (False, True), Cuts)),
    *(DENSE_ROUTING, SPARSE_ROUTING, SHAPLEY),
]


def routing_job(X: Matrix) -> Routing:
    """Return the job of routing such rows."""
    return DENSE_ROUTING if isinstance(X, np.ndarray) else SPARSE_ROUTING
