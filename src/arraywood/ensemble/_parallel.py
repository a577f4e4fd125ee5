"""Sharing batches of trees out among threads, processes or a cluster.

Kernels run without the interpreter lock, so threads suit them. NumPy's engine needs processes:
``repeat`` and ``ufunc.at`` hold the lock, and so does the Python between NumPy's calls.
"""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, NamedTuple

import joblib
import numpy as np

from arraywood._cart import tuning
from arraywood._cart.grow import Plan, Training, grow_batch
from arraywood._cart.joining import GrowingForest
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array
from arraywood._utils.threads import in_threads

_ATTEMPTS = 3


class _Batch(NamedTuple):
    """Some of one plan's trees: its index, their (trees,) seeds, and the trees before them."""

    plan: int
    seeds: Array
    first_tree: int


def grow_forest(plans: list[Plan], n_jobs: int | None) -> Trees:
    """Return the trees of some plans, in order."""
    forest = GrowingForest(sum(len(each.seeds) for each in plans))
    *_, n_trees = grow_batches(plans, n_jobs, forest)
    return forest.trees(n_trees)


def grow_batches(
    plans: list[Plan], n_jobs: int | None, forest: GrowingForest
) -> Generator[int, None, None]:
    """Add the trees of some plans to a forest. After each batch, yield how many there are."""
    # A backend that the user has chosen gets the work, however little there is. Only such a one
    # stays the same whatever is preferred.
    backend, other = (
        joblib.parallel.get_active_backend(prefer=each)[0] for each in ("processes", "threads")
    )
    is_chosen = type(backend) is type(other) and not backend.nesting_level
    on_kernels = [training.uses_kernels(len(seeds)) for training, seeds in plans]
    uses_threads = not is_chosen and all(on_kernels)
    seconds = sum(training.seconds_per_tree * len(seeds) for training, seeds in plans)
    n_trees, n_workers = sum(len(each.seeds) for each in plans), 1
    if is_chosen or seconds >= (tuning.THREAD_SECONDS if uses_threads else tuning.WORKER_SECONDS):
        n_workers = joblib.effective_n_jobs(n_jobs)
    size = plans[0].training.trees_per_batch(n_trees, n_workers, uses_threads)
    spare: list[list[Any]] = [[] for _ in plans]

    def grow(batch: _Batch, stop: Array | None = None) -> int:
        training, seeds = plans[batch.plan]
        for finished in spare[: batch.plan]:
            finished.clear()
        # A plan that is a single batch has nobody to leave a grower to.
        own_spare = spare[batch.plan] if len(batch.seeds) < len(seeds) else None
        forest.add(batch.first_tree, grow_batch(training, batch.seeds, stop, own_spare))
        return batch.first_tree + len(batch.seeds)

    def size_for(training: Training, n_left: int) -> int:
        # All that is left, not just this batch, may repay a wait for the compiler.
        return training.trees_per_batch(n_left, 1, training.uses_kernels(n_left))

    if n_workers == 1 or n_trees == 1:
        yield from map(grow, _batches(plans, size_for))
        return
    batches = list(_batches(plans, lambda *_: size))
    if uses_threads:
        for training, _ in plans:
            training.job.prepare(training.columns)
        stop = np.zeros(1, bool)
        yield from in_threads(partial(grow, stop=stop), batches, n_workers, stop)
        return
    # With all batches queued, a cluster knows to keep each worker's copy of the data. Local
    # processes stop more cleanly on Ctrl-C with a short queue.
    grown = _through_joblib(
        [Plan(plans[each.plan].training, each.seeds) for each in batches],
        n_jobs=n_jobs,
        pre_dispatch="all" if is_chosen else "2 * n_jobs",
        return_as="generator" if backend.supports_return_generator else "list",
    )
    for trees, batch in zip(grown, batches, strict=True):
        forest.add(batch.first_tree, trees)
        yield batch.first_tree + trees.n_trees


def _batches(plans: list[Plan], size_for: Callable[[Training, int], int]) -> Iterator[_Batch]:
    """Cut plans into batches. `size_for` is asked for each, with the plan's trees that are left."""
    first_tree = 0
    for index, (training, seeds) in enumerate(plans):
        while len(seeds):
            taken, seeds = np.split(seeds, [size_for(training, len(seeds))])
            yield _Batch(index, taken, first_tree)
            first_tree += len(taken)


def _through_joblib(batches: list[Plan], **options: object) -> Iterator[Trees]:
    for retries_left in reversed(range(_ATTEMPTS)):
        parallel = joblib.Parallel(batch_size=1, **options)
        try:
            for trees in parallel([joblib.delayed(grow_batch)(*each) for each in batches]):
                del batches[0]
                yield trees
        except CancelledError:
            # Dask reruns a dead worker's tasks, but cancels them if it held the only copy of
            # the data. A new call sends the data again.
            if not retries_left:
                raise
        else:
            return
