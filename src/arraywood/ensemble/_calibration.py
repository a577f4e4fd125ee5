"""Fitting the maps of `_models.calibration` to a forest's out-of-bag predictions.

Each parameter has a normal prior near "change nothing", so few rows move it little.
"""

import numpy as np
from scipy.optimize import minimize

from arraywood._cart.criteria import Classes, Target
from arraywood._cart.draws import RowSampler
from arraywood._models.calibration import ClassCalibration, ForestCalibration, NumberCalibration
from arraywood._utils.arrays import Array, inner

#: The slopes that are allowed. A positive one keeps the order of the predictions.
SLOPES = 0.05, 4.0
_SLOPE_DEVIATION = 0.25
#: For the logarithms of the power and of the floor, and for an offset.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = (0.0, -4.0, 0.0), (1.0, 2.2, 1.0)
_BOUNDS = (-3.0, 2.5), (-12.0, 1.0), (-20.0, 20.0)


def fit_calibration(means: Array, target: Target, sampler: RowSampler) -> ForestCalibration:
    """Fit to (rows, stacked classes or outputs) out-of-bag means; NaN where there is none."""
    weight = np.ones(len(means)) if sampler.weight is None else sampler.weight
    judged = (~np.isnan(means[:, 0]) & (weight > 0)).nonzero()[0]
    groups = None if sampler.groups is None else sampler.groups.take(judged)
    evidence = _as_evidence(weight.take(judged), groups)
    means, y = np.ascontiguousarray(means.take(judged, axis=0).T), target.y.take(judged, axis=1)
    if isinstance(target, Classes):
        outputs = zip(target.outputs, y, strict=True)
        maps = np.hstack([_fit_classes(means[classes], own, evidence) for classes, own in outputs])
        return ClassCalibration(target.n_classes, *maps)
    ranges = ((each.min(), each.max()) for each in target.y[:, weight > 0])
    lines = (_fit_line(*each, evidence) for each in zip(means, y, ranges, strict=True))
    return NumberCalibration(*np.array(list(lines)).T.copy())


def _as_evidence(weight: Array, groups: Array | None) -> Array:
    """Scale (n,) weights to add up to the number of independent rows that they are worth.

    That is Kish's effective size. The rows of a group are worth more than one row, and less than
    their number, so the geometric mean of the two counts is taken.
    """
    if not len(weight):
        return weight
    share = weight / weight.sum()
    group_share = share if groups is None else np.bincount(groups, share)
    return np.asarray(share / np.sqrt(inner(share, share) * inner(group_share, group_share)))


def _fit_line(
    mean: Array, y: Array, extremes: tuple[float, float], evidence: Array
) -> tuple[float, ...]:
    """Return one output's `NumberCalibration`, for (n,) means and targets."""
    lowest, highest = extremes
    if not len(y) or lowest == highest:
        return lowest, lowest, 1.0, lowest, highest
    unit, share = highest - lowest, evidence / evidence.sum()
    mean, y = (mean - lowest) / unit, (y - lowest) / unit
    mean_centre, target_centre = inner(share, mean), inner(share, y)
    mean, y = mean - mean_centre, y - target_centre
    prior = max(inner(share, (y - mean) ** 2), 1e-30) / _SLOPE_DEVIATION**2
    slope = (inner(evidence, mean * y) + prior) / (inner(evidence, mean * mean) + prior)
    centres = lowest + unit * mean_centre, lowest + unit * target_centre
    return *centres, np.clip(slope, *SLOPES), lowest, highest


def _fit_classes(shares: Array, labels: Array, evidence: Array) -> Array:
    """Return one output's (3, classes) power, floor and offset, for (classes, n) mean shares."""
    n_classes = len(shares)
    counts = 1, 1, n_classes
    centre, deviation = np.repeat(_PRIOR_MEANS, counts), np.repeat(_PRIOR_DEVIATIONS, counts)
    own_cell, total = labels * len(labels) + np.arange(len(labels)), max(evidence.sum(), 1)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        power, floor = np.exp(parameters[:2])
        raised = shares + floor
        logs = np.log(raised)
        scores = power * logs + parameters[2:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        sums = odds.sum(axis=0)
        loss = inner(evidence, np.log(sums) - scores.take(own_cell))
        # The loss's derivative by a score is its probability, less 1 for the row's own class.
        by_score = odds * (evidence / sums)
        by_score.ravel()[own_cell] -= evidence
        by_logs = power * inner(by_score, logs), power * floor * (by_score / raised).sum()
        distance = (parameters - centre) / deviation
        gradient = np.append(by_logs, by_score.sum(axis=1)) + distance / deviation
        return (loss + inner(distance, distance) / 2) / total, gradient / total

    bounds = np.repeat(_BOUNDS, counts, axis=0)
    found = minimize(loss_and_gradient, centre, method="L-BFGS-B", jac=True, bounds=bounds).x
    return np.stack(np.broadcast_arrays(*np.exp(found[:2]), found[2:]))
