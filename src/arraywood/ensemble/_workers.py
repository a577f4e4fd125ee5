"""Handing batches of trees to joblib, which runs them in processes or on a cluster.

Threads would gain little: ``repeat`` and ``ufunc.at`` hold the interpreter lock, and so does
the Python between NumPy's calls.
"""

from collections.abc import Iterator
from concurrent.futures import CancelledError

import joblib
import numpy as np

from arraywood._arrays import Array
from arraywood._cart import Training, Trees, grow_batch, scheduling

_ATTEMPTS = 3


def grow_batches(training: Training, seeds: Array, n_jobs: int | None) -> Iterator[Trees]:
    """Yield the trees with these (trees,) seeds, in order, a batch at a time."""
    n_rows, rules = training.columns.n_rows, training.rules
    backend, _ = joblib.parallel.get_active_backend()
    # A backend that the user has chosen gets the work, however little there is.
    is_chosen = type(backend) is not joblib.parallel.LokyBackend and not backend.nesting_level
    n_workers = 1
    if is_chosen or scheduling.repays_workers(
        len(seeds), n_rows, rules.max_features, rules.max_depth
    ):
        n_workers = joblib.effective_n_jobs(n_jobs)
    size = scheduling.trees_per_batch(len(seeds), n_rows, n_workers)
    batches = np.split(seeds, range(size, len(seeds), size))
    if n_workers == 1 or len(batches) == 1:
        yield from (grow_batch(training, batch) for batch in batches)
        return
    return_as = "generator" if backend.supports_return_generator else "list"
    # With all batches queued, a cluster knows to keep each worker's copy of the data. Local
    # processes stop more cleanly on Ctrl-C with a short queue.
    queued = "all" if is_chosen else "2 * n_jobs"
    for retries_left in reversed(range(_ATTEMPTS)):
        parallel = joblib.Parallel(n_jobs, batch_size=1, pre_dispatch=queued, return_as=return_as)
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
