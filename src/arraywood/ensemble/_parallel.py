"""Sharing batches of trees out among threads, processes or a cluster.

Kernels run without the interpreter lock, so threads suit them. NumPy's engine needs processes:
``repeat`` and ``ufunc.at`` hold the lock, and so does the Python between NumPy's calls.
"""

from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import joblib
import numpy as np

from arraywood._cart import tuning
from arraywood._cart.grow import Training, grow_batch
from arraywood._cart.joining import GrowingForest
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, slices
from arraywood._utils.threads import in_threads

_ATTEMPTS = 3


def grow_forest(training: Training, seeds: Array, n_jobs: int | None) -> Trees:
    """Return the trees with these (trees,) seeds."""
    forest = GrowingForest(len(seeds))
    *_, n_trees = grow_batches(training, seeds, n_jobs, forest)
    return forest.trees(n_trees)


def grow_batches(
    training: Training, seeds: Array, n_jobs: int | None, forest: GrowingForest
) -> Generator[int, None, None]:
    """Add the trees with these (trees,) seeds to a forest. After each batch, yield their number."""
    n_rows, rules = training.columns.n_rows, training.rules
    # A backend that the user has chosen gets the work, however little there is. Only such a one
    # stays the same whatever is preferred.
    backend, other = (
        joblib.parallel.get_active_backend(prefer=each)[0] for each in ("processes", "threads")
    )
    is_chosen = type(backend) is type(other) and not backend.nesting_level
    uses_threads = not is_chosen and training.uses_kernels(len(seeds))
    seconds = tuning.numpy_seconds(len(seeds), n_rows, rules.max_features, rules.max_depth)
    n_workers = 1
    if is_chosen or seconds >= (tuning.THREAD_SECONDS if uses_threads else tuning.WORKER_SECONDS):
        n_workers = joblib.effective_n_jobs(n_jobs)
    size = training.trees_per_batch(len(seeds), n_workers, uses_threads)
    batches = slices(len(seeds), size)
    spare: list[Any] | None = [] if len(batches) > 1 else None

    def grow(batch: slice, stop: Array | None = None) -> int:
        forest.add(batch.start, grow_batch(training, seeds[batch], stop, spare))
        return int(batch.stop)

    if n_workers == 1 or len(batches) == 1:
        n_done = 0
        while n_left := len(seeds) - n_done:
            # All that is left, not just this batch, may repay a wait for the compiler.
            size = training.trees_per_batch(n_left, 1, training.uses_kernels(n_left))
            yield (n_done := grow(slice(n_done, n_done + size)))
    elif uses_threads:
        stop = np.zeros(1, bool)
        yield from in_threads(partial(grow, stop=stop), batches, n_workers, stop)
    else:
        # With all batches queued, a cluster knows to keep each worker's copy of the data. Local
        # processes stop more cleanly on Ctrl-C with a short queue.
        queued = "all" if is_chosen else "2 * n_jobs"
        return_as = "generator" if backend.supports_return_generator else "list"
        options = {"n_jobs": n_jobs, "pre_dispatch": queued, "return_as": return_as}
        grown = _through_joblib(training, [seeds[each] for each in batches], **options)
        for trees, batch in zip(grown, batches, strict=True):
            forest.add(batch.start, trees)
            yield batch.stop


def _through_joblib(training: Training, batches: list[Array], **options: object) -> Iterator[Trees]:
    for retries_left in reversed(range(_ATTEMPTS)):
        parallel = joblib.Parallel(batch_size=1, **options)
        try:
            for trees in parallel([joblib.delayed(grow_batch)(training, each) for each in batches]):
                del batches[0]
                yield trees
        except CancelledError:
            # Dask reruns a dead worker's tasks, but cancels them if it held the only copy of
            # the data. A new call sends the data again.
            if not retries_left:
                raise
        else:
            return
