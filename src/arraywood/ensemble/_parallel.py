"""Sharing work out: batches of trees among threads, processes or a cluster, and rows among threads.

Kernels run without the interpreter lock, so threads suit them. NumPy's engine needs processes:
``repeat`` and ``ufunc.at`` hold the lock, and so does the Python between NumPy's calls.
"""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from functools import partial

import joblib
import numpy as np

from arraywood._cart import tuning
from arraywood._cart.grow import Training, grow_batch
from arraywood._cart.node_values import LeafTable
from arraywood._cart.predict import elected_classes, mean_predictions
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, Matrix
from arraywood._utils.threads import in_threads

_ATTEMPTS = 3


def grow_batches(
    training: Training, seeds: Array, n_jobs: int | None
) -> Generator[Trees, None, None]:
    """Yield the trees with these (trees,) seeds, in order, a batch at a time."""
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
    batches = np.split(seeds, range(size, len(seeds), size))
    if n_workers == 1 or len(batches) == 1:
        while len(seeds):
            # All that is left, not just this batch, may repay a wait for the compiler.
            size = training.trees_per_batch(len(seeds), 1, training.uses_kernels(len(seeds)))
            yield grow_batch(training, seeds[:size])
            seeds = seeds[size:]
    elif uses_threads:
        stop = np.zeros(1, bool)
        yield from in_threads(partial(grow_batch, training, stop=stop), batches, n_workers, stop)
    else:
        # With all batches queued, a cluster knows to keep each worker's copy of the data. Local
        # processes stop more cleanly on Ctrl-C with a short queue.
        queued = "all" if is_chosen else "2 * n_jobs"
        return_as = "generator" if backend.supports_return_generator else "list"
        yield from _through_joblib(
            training, batches, n_jobs=n_jobs, pre_dispatch=queued, return_as=return_as
        )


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


def _for_chunks(
    work: Callable[[slice], object], n_rows: int, n_trees: int, n_jobs: int | None
) -> None:
    """Call `work` on chunks of rows, in threads if there is enough to do."""
    n_threads = tuning.routing_threads(n_rows, n_trees)
    if n_threads > 1:
        n_threads = min(n_threads, joblib.effective_n_jobs(n_jobs))
    size = min(-(-n_rows // n_threads), tuning.CHUNK_ROWS)
    chunks = [slice(first, first + size) for first in range(0, n_rows, size)]
    if n_threads == 1:
        for chunk in chunks:
            work(chunk)
    else:
        list(in_threads(work, chunks, n_threads))


def means_in_threads(trees: Trees, table: LeafTable, X: Matrix, n_jobs: int | None) -> Array:
    """Return the (rows, stacked classes or outputs) mean prediction of the trees."""
    if X.shape[0] == 1:
        return mean_predictions(trees, table, X)
    means = np.zeros((X.shape[0], table.predictions.shape[1]))

    def predict(rows: slice) -> None:
        mean_predictions(trees, table, X[rows], out=means[rows])

    _for_chunks(predict, X.shape[0], trees.n_trees, n_jobs)
    return means


def classes_in_threads(trees: Trees, table: LeafTable, X: Matrix, n_jobs: int | None) -> Array:
    """Return the (outputs, rows) most probable classes, without holding all probabilities."""
    if X.shape[0] == 1:
        return elected_classes(trees, table, X, mean_predictions(trees, table, X))
    widths = trees.values.widths
    elected = np.empty((len(widths), X.shape[0]), np.min_scalar_type(max(widths)))

    def elect(rows: slice) -> None:
        part = X[rows]
        elected[:, rows] = elected_classes(trees, table, part, mean_predictions(trees, table, part))

    _for_chunks(elect, X.shape[0], trees.n_trees, n_jobs)
    return elected
