"""Fitting the maps of `_models.calibration` to a forest's out-of-bag predictions.

Out-of-bag rows can mislead. A tree that lacks one of three groups may lack a whole class, and no
tree reaches the largest target that it has left out. So a map departs from "change nothing" only as
far as many rows, or many groups, agree that it should.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from arraywood._cart.criteria import Classes, Target
from arraywood._cart.draws import RowSampler
from arraywood._models.calibration import ClassCalibration, ForestCalibration, NumberCalibration
from arraywood._utils.arrays import Array, inner

#: The slopes that are allowed. A positive one keeps the order of the predictions.
SLOPES = 0.05, 4.0
#: The normal priors, and the bounds, of the logarithms of the power and of the floor, and of an
#: offset. The floor is that for two classes; more classes share its total.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = (0.0, -4.0, 0.0), (1.0, 2.2, 1.0)
_BOUNDS = (-3.0, 2.5), (-16.0, 1.0), (-20.0, 20.0)
#: No change is trusted below this many standard errors, or on up to this many rows or groups.
_LEAST_ERRORS, _TOO_FEW_UNITS = 2.0, 10


class Evidence(NamedTuple):
    """The (n,) rows' shares of the weight, and their groups, which may be one for each."""

    share: Array
    group: Array

    @classmethod
    def of(cls, sampler: RowSampler, rows: Array) -> Self:
        """Return the evidence of (n,) rows."""
        weight = sampler.row_weights.take(rows)
        group = np.arange(len(rows)) if sampler.groups is None else sampler.groups.take(rows)
        return cls(weight / weight.sum(), group)

    @property
    def n_units(self) -> float:
        """How many groups of equal weight the rows are worth: Kish's effective size."""
        return float(1 / (np.bincount(self.group, self.share) ** 2).sum()) if len(self.share) else 0

    @property
    def can_calibrate(self) -> bool:
        """Whether there are enough rows or groups to trust any change."""
        return round(self.n_units) > _TOO_FEW_UNITS

    def trust(self, support: Array) -> float:
        """Return the share of a change to keep, given how much each of the (n,) rows speaks for it.

        At four standard errors that is three quarters, as in Breiman's garrote. If only three rows
        or groups speak, however loudly, they reach less than two.
        """
        by_group = np.bincount(self.group, self.share * support)
        total, variance = by_group.sum(), inner(by_group, by_group)
        if not self.can_calibrate or total**2 <= _LEAST_ERRORS**2 * variance:
            return 0.0
        return float(1 - _LEAST_ERRORS**2 * variance / total**2)


def fit_calibration(means: Array, target: Target, sampler: RowSampler) -> ForestCalibration:
    """Fit to (rows, stacked classes or outputs) out-of-bag means; NaN where there is none."""
    has_weight = sampler.row_weights > 0
    judged = (~np.isnan(means[:, 0]) & has_weight).nonzero()[0]
    evidence, weighted_y = Evidence.of(sampler, judged), target.y[:, has_weight]
    means, y = np.ascontiguousarray(means.take(judged, axis=0).T), target.y.take(judged, axis=1)
    if not isinstance(target, Classes):
        ranges = ((each.min(), each.max()) for each in weighted_y)
        lines = (_fit_line(*each, evidence) for each in zip(means, y, ranges, strict=True))
        return NumberCalibration(*np.array(list(lines)).T.copy())
    outputs = zip(target.outputs, y, strict=True)
    power, floor, offset = np.hstack(
        [_fit_classes(means[at], own, evidence) for at, own in outputs]
    )
    # A class without any weight does not get its floor.
    occurs = np.bincount(target.by_row[has_weight].ravel(), minlength=target.width) > 0
    return ClassCalibration(target.n_classes, power, floor, np.where(occurs, offset, -40.0))


def _fit_line(
    mean: Array, y: Array, extremes: tuple[float, float], evidence: Evidence
) -> tuple[float, ...]:
    """Return one output's `NumberCalibration`, for (n,) means and targets."""
    lowest, highest = extremes
    if not len(y) or lowest == highest:
        return lowest, lowest, 1.0, lowest, highest
    span, share = highest - lowest, evidence.share
    mean, residual = (mean - lowest) / span, (y - mean) / span
    centre, shift = inner(share, mean), inner(share, residual)
    distance = mean - centre
    for_slope = distance * (residual - shift)
    steepening = inner(share, for_slope) / max(inner(share, distance * distance), 1e-30)
    slope = np.clip(1 + evidence.trust(for_slope) * steepening, *SLOPES)
    shift *= evidence.trust(residual)
    return lowest + span * centre, lowest + span * (centre + shift), slope, lowest, highest


def _fit_classes(shares: Array, labels: Array, evidence: Evidence) -> Array:
    """Return one output's (3, classes) power, floor and offset, for (classes, n) mean shares."""
    n_classes = len(shares)
    counts = 1, 1, n_classes
    centre, deviation = np.repeat(_PRIOR_MEANS, counts), np.repeat(_PRIOR_DEVIATIONS, counts)
    centre[1] -= np.log(n_classes / 2)
    own_cell, share = labels * len(labels) + np.arange(len(labels)), evidence.share
    # The rows of a group are worth more than one row, and less than their number.
    n_rows = max(np.sqrt(evidence.n_units / max(inner(share, share), 1e-300)), 1)

    def losses_and_gradients(parameters: Array) -> tuple[Array, Array]:
        """Return each row's (n,) log loss, and its (parameters, n) derivatives."""
        power, floor = np.exp(parameters[:2])
        logs = np.log(shares + floor)
        scores = power * logs + parameters[2:, None]
        scores -= scores.max(axis=0)
        # The loss's derivative by a score is its probability, less 1 for the row's own class.
        by_score = np.exp(scores)
        sums = by_score.sum(axis=0)
        by_score /= sums
        by_score.ravel()[own_cell] -= 1
        by_power = power * (by_score * logs).sum(axis=0)
        by_floor = power * floor * (by_score / (shares + floor)).sum(axis=0)
        return np.log(sums) - scores.take(own_cell), np.vstack([by_power, by_floor, by_score])

    def posterior(parameters: Array) -> tuple[float, Array]:
        losses, gradients = losses_and_gradients(parameters)
        distance = (parameters - centre) / deviation
        loss = inner(share, losses) + inner(distance, distance) / 2 / n_rows
        return loss, np.einsum("pn,n", gradients, share) + distance / deviation / n_rows

    bounds = np.repeat(_BOUNDS, counts, axis=0)
    best = minimize(posterior, centre, method="L-BFGS-B", jac=True, bounds=bounds).x
    # To change nothing, the floor must be worth less than a row, or it would swell a rare class.
    unchanged = centre.copy()
    unchanged[1] = min(centre[1], -np.log(n_rows * n_classes))
    support = np.einsum("pn,p", losses_and_gradients(unchanged)[1], best - unchanged)
    trust = evidence.trust(support)
    # The floor moves in its own units. Halfway in its logarithm, it would still be next to nothing.
    power, floor = (1 - trust) * np.exp(unchanged[:2]) + trust * np.exp(best[:2])
    return np.stack(np.broadcast_arrays(power, floor, trust * best[2:]))
