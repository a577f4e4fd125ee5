"""A forest's probabilities and classes, with the rows shared out among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import tuning
from arraywood._cart.criteria import output_slices
from arraywood._cart.trees import Trees
from arraywood._cart.voting import Ballots, add_shares, earliest_choice


def probabilities(trees: Trees, ballots: Ballots, X: Matrix, n_jobs: int | None) -> Array:
    """Return the (rows, stacked classes) mean of the trees' ballots."""
    total = np.zeros((X.shape[0], sum(trees.n_classes)))
    _for_chunks(lambda rows: add_shares(trees, ballots, X[rows], total[rows]), trees, X, n_jobs)
    total /= trees.n_trees
    return total


def choices(trees: Trees, ballots: Ballots, X: Matrix, n_jobs: int | None) -> Array:
    """Return the (outputs, rows) index of the most probable class."""
    choice = np.empty((len(trees.n_classes), X.shape[0]), np.min_scalar_type(max(trees.n_classes)))

    def choose(rows: slice) -> None:
        part = X[rows]
        proba = probabilities(trees, ballots, part, n_jobs=1)
        for output, classes in enumerate(output_slices(trees.n_classes)):
            choice[output, rows] = proba[:, classes].argmax(axis=1)
            if trees.first_seen is not None:
                tied = proba[:, classes] == proba[:, classes].max(axis=1, keepdims=True)
                torn = (tied.sum(axis=1) > 1).nonzero()[0]
                winner = earliest_choice(trees, ballots, part[torn], tied[torn], output)
                choice[output, rows][torn] = winner

    _for_chunks(choose, trees, X, n_jobs)
    return choice


def _for_chunks(work: Callable[[slice], None], trees: Trees, X: Matrix, n_jobs: int | None) -> None:
    """Call `work` on chunks of rows, in threads if there is enough to do."""
    n_rows = X.shape[0]
    n_threads = tuning.routing_threads(n_rows, trees.n_trees)
    if n_threads > 1:
        n_threads = min(n_threads, joblib.effective_n_jobs(n_jobs))
    size = min(-(-n_rows // n_threads), tuning.CHUNK_ROWS)
    chunks = [slice(first, first + size) for first in range(0, n_rows, size)]
    if n_threads == 1:
        for chunk in chunks:
            work(chunk)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(work, chunks))
