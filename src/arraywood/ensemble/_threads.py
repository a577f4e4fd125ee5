"""Sharing the rows of a prediction out among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import joblib

from arraywood._cart import scheduling


def for_chunks(
    work: Callable[[slice], object], n_rows: int, n_trees: int, n_jobs: int | None
) -> None:
    """Call `work` on chunks of rows, in threads if there is enough to do."""
    n_threads = scheduling.routing_threads(n_rows, n_trees)
    if n_threads > 1:
        n_threads = min(n_threads, joblib.effective_n_jobs(n_jobs))
    size = min(-(-n_rows // n_threads), scheduling.CHUNK_ROWS)
    chunks = [slice(first, first + size) for first in range(0, n_rows, size)]
    if n_threads == 1:
        for chunk in chunks:
            work(chunk)
        return
    # A new thread would not know the engine that `config_context` has set in this one.
    context = copy_context()
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(lambda chunk: context.copy().run(work, chunk), chunks))
