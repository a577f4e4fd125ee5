"""Finding the rows that belong together because they are copies of one another."""

import numpy as np
import pandas as pd

from arraywood._cart import tuning
from arraywood._cart.draws import random_bits
from arraywood._utils.arrays import Array, Matrix
from arraywood._utils.threads import in_chunks, shared_out

#: Up to this share of rows may be copies, and out-of-bag rows still count as new.
FEW_COPIES = 0.05
#: A row repeats by nature if chance would give it at least this many equals.
_CHANCE_EQUALS = 0.05


def copies_as_groups(X: Matrix, y: Array) -> Array:
    """Return (rows,) groups in which copies of a row are together, for (outputs, rows) y.

    A join or a second export copies rows, and a new row will have no such copy. But in a table of a
    few levels and a whole-number target, equal rows are separate observations, and a new row will
    have equals too. So equal rows count as copies unless chance can explain them. Even then, if
    every row stands a multiple of three times, the table was written out three times.
    """
    n_rows = len(y.T)
    # Only equal rows give the same random sum.
    if isinstance(X, np.ndarray):
        step = tuning.THREAD_NODES // X.shape[1]
        x_sums = np.concatenate(in_chunks(lambda rows: _digests(X[rows]), n_rows, step, step))
    else:
        x_sums = X @ np.random.default_rng(0).random(X.shape[1])
    same_x, same_y = pd.factorize(x_sums)[0], pd.factorize(_digests(y.T))[0]
    same_row = pd.factorize(same_x * n_rows + same_y)[0]
    n_equal = np.bincount(same_row)
    if len(n_equal) == n_rows:
        return np.arange(n_rows)
    n_exports = np.gcd.reduce(n_equal)

    def n_sharing(same: Array) -> Array:
        return np.bincount(same)[same]

    # Its columns also occur with another target, and its target with other columns.
    is_natural = np.minimum(n_sharing(same_x), n_sharing(same_y)) > n_equal[same_row]
    if isinstance(X, np.ndarray):
        # Or each of its cells is so common that they would meet again by chance.
        repeated = (n_equal[same_row] > 1).nonzero()[0]

        def log_share(column: Array) -> Array:
            ordered, own = np.sort(column), column[repeated]
            return np.log((ordered.searchsorted(own, "right") - ordered.searchsorted(own)) / n_rows)

        log_chance = np.log(n_sharing(same_y)[repeated] / n_exports)
        log_chance += sum(shared_out(log_share, list(X.T)))
        is_natural[repeated] |= log_chance > np.log(_CHANCE_EQUALS)

    place = pd.Series(same_row).groupby(same_row, sort=False).cumcount().to_numpy()
    return pd.factorize(same_row * n_rows + is_natural * (place // n_exports))[0]


def _digests(cells: Array) -> Array:
    """Return (rows,) random sums of (rows, columns) cells, in integers, which lose no digits."""
    # Both zeros are one value, and so are all NaN.
    bits = (np.fmin(cells, np.inf, dtype=np.float64, order="C") + 0.0).view(np.uint64)
    return random_bits(bits, np.arange(cells.shape[1])).sum(axis=1)
