"""Lasso steps on sparse columns by coordinate descent, which needs Numba to be quick."""

from functools import partial
from typing import Any

import numpy as np

from arraywood._arrays import Array
from arraywood._cart import engines
from arraywood._logistic.curvature import Curvature
from arraywood._logistic.lasso import Sweeps
from arraywood._logistic.objective import Objective

_JOB = "coordinate descent"
_MOST_SWEEPS = 20


def is_worthwhile(objective: Objective) -> bool:
    """Whether the kernel should find this objective's steps."""
    return objective.Z.is_sparse and engines.uses_kernels(_JOB, 0.0)


def note_numpy_time(objective: Objective, seconds: float) -> None:
    """Count time that the kernel could have shortened."""
    engines.seconds_spent[_JOB] += seconds * objective.Z.is_sparse


def sweeps(curvature: Curvature, free: Array, diagonal: Array, lasso: Array) -> Sweeps:
    """Return the `lasso.Sweeps` for the (size,) weights flagged in (scores, columns) `free`."""
    Z, (score, column) = curvature.Z.stored, free.nonzero()
    # Numba tests a signed index for being negative, each time.
    places = (each.astype(np.uint64) for each in (Z.indptr[column], Z.indptr[column + 1]))
    columns = *places, Z.indices.astype(np.uint32), Z.data, np.ascontiguousarray(score)
    rows = curvature.proba, curvature.weight, curvature.row_curvature[0]
    terms = curvature.ridge[column], diagonal, lasso
    return partial(engines.kernels("jit").run, _descend, "sparse", columns, rows, terms)


def _descend(
    columns: Any, rows: Any, terms: Any, W: Array, gradient: Array, wanted: float
) -> Array:
    """Minimise over one weight at a time, in a shuffled order, skipping those at rest at zero.

    `moved` holds what the step so far has done to the rows: for two classes to their residuals,
    and otherwise to their scores, whose `mean` under the probabilities is kept too.
    """
    start, stop, row, value, score = columns
    (proba, weight, bend), (ridge, diagonal, lasso) = rows, terms
    n_scores, size, step = len(proba), len(W), np.zeros(len(W))
    moved, mean = np.zeros(proba.shape), np.zeros(len(weight))
    order, n_active, seed = np.arange(size), size, 1
    for _ in range(_MOST_SWEEPS):
        for i in range(n_active - 1, 0, -1):
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            other = seed * (i + 1) >> 31
            order[i], order[other] = order[other], order[i]
        progress, n_kept = 0.0, 0
        for i in range(n_active):
            j = order[i]
            k = score[j]
            slope = gradient[j] + ridge[j] * step[j]
            if n_scores == 1:
                for at in range(start[j], stop[j]):
                    slope += value[at] * moved[0, row[at]]
            else:
                for at in range(start[j], stop[j]):
                    r = row[at]
                    slope += value[at] * weight[r] * proba[k, r] * (moved[k, r] - mean[r])
            here = W[j] + step[j]
            change = min(
                max(-here, -(slope + lasso[j]) / diagonal[j]), (lasso[j] - slope) / diagonal[j]
            )
            if change != 0:
                step[j] = -W[j] if change == -here else step[j] + change
                progress += change * change * diagonal[j]
                if n_scores == 1:
                    for at in range(start[j], stop[j]):
                        moved[0, row[at]] += change * value[at] * bend[row[at]]
                else:
                    for at in range(start[j], stop[j]):
                        moved[k, row[at]] += change * value[at]
                        mean[row[at]] += change * value[at] * proba[k, row[at]]
            if here != 0 or change != 0 or abs(slope) > 0.98 * lasso[j]:
                order[i], order[n_kept] = order[n_kept], j
                n_kept += 1
        if progress <= (wanted / 3) ** 2:
            break
        n_active = n_kept
    return step
