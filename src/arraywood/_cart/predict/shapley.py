"""Exact path-dependent Shapley values (Lundberg, Erion and Lee, 2018).

If only some of a row's features are known, it follows the splits on those, and at the other splits
divides as the training weight did. For one leaf and one feature j on its path, let

- ``z[j]`` be the share of the weight that passes the path's splits on j, and
- ``o[j]`` be 1 if the row passes them, else 0.

The Shapley weight of a set of k out of d features is the integral over [0, 1] of
``t**k * (1 - t)**(d - 1 - k)``. Summed over all sets, the leaf gives feature i::

    value * (o[i] - z[i]) * integral of the product over j != i of (z[j] * (1 - t) + o[j] * t)

That is a polynomial in t, which quadrature integrates exactly and without cancelling.
"""

import numpy as np

from arraywood._arrays import Array, Matrix
from arraywood._cart import engines
from arraywood._cart.model.explained import Explained
from arraywood._cart.model.node_values import ClassCounts
from arraywood._cart.model.trees import Trees
from arraywood._cart.targets.kinds import output_slices

_JOB = "Shapley values"


def shapley_values(trees: Trees, X: Matrix) -> tuple[Array, Array]:
    """Return the (width,) mean prediction, and the (rows, features, width) Shapley values."""
    explained = Explained.of(trees)
    result = np.zeros((*X.shape, len(explained.baseline)))
    outputs = output_slices(trees.values.widths) if isinstance(trees.values, ClassCounts) else []
    place = np.delete(np.arange(result.shape[2]), [each.start for each in outputs])
    X = X if isinstance(X, np.ndarray) else X.tocsr()
    if not len(place):
        return explained.baseline, result
    if engines.uses_kernels(_JOB, 3e-8 * trees.n_nodes * (X.shape[0] + 30)):
        engines.module("compiled", "shapley").add_values(trees, explained, X, result, place)
    else:
        with engines.numpy_works_on(_JOB):
            engines.module("vectorised", "shapley").add_values(trees, explained, X, result, place)
    for classes in outputs:
        first = result[:, :, classes.start]
        for other in range(classes.start + 1, classes.stop):
            first -= result[:, :, other]
    result /= trees.n_trees
    return explained.baseline, result
