"""Handing batches of trees to threads, to processes or to a cluster.

Kernels run without the interpreter lock, so threads suit them. NumPy's engine needs processes:
``repeat`` and ``ufunc.at`` hold the lock, and so does the Python between NumPy's calls.
"""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor

import joblib
import numpy as np

from arraywood._arrays import Array
from arraywood._cart import Training, Trees, grow_batch, scheduling

_ATTEMPTS = 3


def grow_batches(
    training: Training, seeds: Array, n_jobs: int | None
) -> Generator[Trees, None, None]:
    """Yield the trees with these (trees,) seeds, in order, a batch at a time."""
    n_rows, rules = training.columns.n_rows, training.rules
    backend, _ = joblib.parallel.get_active_backend()
    # A backend that the user has chosen gets the work, however little there is.
    is_chosen = type(backend) is not joblib.parallel.LokyBackend and not backend.nesting_level
    uses_threads = not is_chosen and training.uses_kernels(len(seeds))
    seconds = scheduling.numpy_seconds(len(seeds), n_rows, rules.max_features, rules.max_depth)
    n_workers = 1
    if is_chosen or seconds >= (
        scheduling.THREAD_SECONDS if uses_threads else scheduling.WORKER_SECONDS
    ):
        n_workers = joblib.effective_n_jobs(n_jobs)
    size = scheduling.trees_per_batch(len(seeds), n_rows, n_workers)
    batches = np.split(seeds, range(size, len(seeds), size))
    if n_workers == 1 or len(batches) == 1:
        for index, batch in enumerate(batches):
            # All that is left, not just this batch, may repay a wait for the compiler.
            training.uses_kernels(len(seeds) - index * size)
            yield grow_batch(training, batch)
    elif uses_threads:
        yield from _in_threads(training, batches, n_workers)
    else:
        # With all batches queued, a cluster knows to keep each worker's copy of the data. Local
        # processes stop more cleanly on Ctrl-C with a short queue.
        queued = "all" if is_chosen else "2 * n_jobs"
        return_as = "generator" if backend.supports_return_generator else "list"
        yield from _through_joblib(
            training, batches, n_jobs=n_jobs, pre_dispatch=queued, return_as=return_as
        )


def _in_threads(training: Training, batches: list[Array], n_threads: int) -> Iterator[Trees]:
    is_abandoned = threading.Event()

    def check_in() -> None:
        if is_abandoned.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(lambda batch: grow_batch(training, batch, check_in), batches)
    finally:
        is_abandoned.set()
        pool.shutdown(cancel_futures=True)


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
