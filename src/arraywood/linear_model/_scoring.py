"""Scoring the fits of a path on held-out rows.

One of scikit-learn's scorers takes longer to check its input than a fit on a path takes. So the
usual three are computed here, from one matrix product.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import process_routing

from arraywood._logistic import tuning
from arraywood._utils.arrays import Array, Matrix, slices

#: scikit-learn's log loss takes no probability below this, or as near to 1.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


class Metadata(NamedTuple):
    """The keyword arguments for a splitter's ``split``, and for a scorer."""

    for_splitter: dict[str, Any]
    for_scorer: dict[str, Any]


def routed_metadata(
    estimator: BaseEstimator, method: str, sample_weight: Any, params: dict[str, Any]
) -> Metadata:
    """Share out the extra arguments of ``fit`` or ``score``."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, method, **weights, **params)
        return Metadata(routed.splitter.split if method == "fit" else {}, routed.scorer.score)
    if unexpected := sorted(params.keys() - ({"groups"} if method == "fit" else set())):
        raise ValueError(
            f"{method} got the unexpected arguments {unexpected}. Passing extra keyword arguments "
            "is only supported if enable_metadata_routing=True."
        )
    return Metadata(params, weights)


def quick_scores(
    name: Any, coef: Array, intercept: Array, values: Matrix, target: Array, weight: Array | None
) -> Array | None:
    """Return the (fits,) scores on some rows, or None if the named scorer is not here.

    `coef` is (fits, scores, terms) and `intercept` (fits, scores). `values` is (rows, terms), and
    `target` and `weight` are (rows,).
    """
    n_fits, n_scores, n_terms = coef.shape
    if not isinstance(name, str) or name not in _METRICS:
        return None
    totals = np.bincount(target, weight)
    if not totals.any() or (name == "roc_auc" and (n_scores > 1 or np.count_nonzero(totals) < 2)):
        return None
    results = []
    for fits in slices(n_fits, tuning.SCORED_CELLS // (len(target) * n_scores)):
        linear = np.ascontiguousarray(coef[fits].reshape(-1, n_terms) @ values.T)
        linear += intercept[fits].reshape(-1, 1)
        results.append(_METRICS[name](linear.reshape(-1, n_scores, len(target)), target, weight))
    return np.concatenate(results)


def _accuracy(linear: Array, target: Array, weight: Array | None) -> Array:
    predicted = linear[:, 0] > 0 if linear.shape[1] == 1 else linear.argmax(axis=1)
    return np.average(predicted == target, axis=1, weights=weight)


def _negative_log_loss(linear: Array, target: Array, weight: Array | None) -> Array:
    if linear.shape[1] == 1:
        # Beyond 40, a loss is cut short anyway.
        loss = np.log1p(np.exp(np.minimum(linear[:, 0] * (1.0 - 2.0 * target), 40)))
    else:
        linear -= linear.max(axis=1, keepdims=True)
        loss = np.log(np.exp(linear).sum(axis=1)) - linear[:, target, np.arange(len(target))]
    loss = loss.clip(_LEAST_PROBABILITY, -np.log(_LEAST_PROBABILITY))
    return -np.average(loss, axis=1, weights=weight)


def _area_under_roc(linear: Array, target: Array, weight: Array | None) -> Array:
    """Return the share of pairs of unlike rows that are in the right order. A tie counts half."""
    weight, areas = np.ones(len(target)) if weight is None else weight, []
    for scores in linear[:, 0]:
        rank = np.unique(scores, return_inverse=True)[1]
        negative, positive = (np.bincount(rank, weight * (target == each)) for each in (0, 1))
        in_order = (positive * (negative.cumsum() - negative / 2)).sum()
        areas.append(in_order / (positive.sum() * negative.sum()))
    return np.array(areas)


#: Each takes (fits, scores, rows) linear scores, and (rows,) classes and weights.
_METRICS: dict[str, Callable[[Array, Array, Array | None], Array]] = {
    "accuracy": _accuracy,
    "neg_log_loss": _negative_log_loss,
    "roc_auc": _area_under_roc,
}
