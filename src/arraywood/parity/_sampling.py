"""Why two randomised models differ: by how much scikit-learn differs from itself over seeds."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.base import clone

from arraywood._cart.criteria import NUMBER_CRITERIA
from arraywood._models.trees import SYNONYMS
from arraywood._utils.arrays import Array, Matrix
from arraywood.ensemble._forest import Forest
from arraywood.parity._data import Data, Fit
from arraywood.parity._report import Evidence, Verdict

#: More seeds are tried only while ours looks too far away.
_SEED_COUNTS = (2, 5, 20)
_FEWEST_ROWS = 200


class Spread(NamedTuple):
    """Root-mean-square distances between `Fit.outcomes`, over a number of seeds."""

    ours: float
    theirs: float
    n_seeds: int
    is_within: bool

    def __str__(self) -> str:
        return (
            f"Predictions differ from scikit-learn's by {self.ours:.4f} of their range (root mean "
            f"square), and its own differ by {self.theirs:.4f} over {self.n_seeds} seeds."
        )


def explain(ours: Fit, theirs: Fit) -> Evidence:
    """Put the differing rows down to sampling if ours is no further away than another seed."""
    if other_rule := _other_rule(ours):
        # No spread over seeds covers that, so the audit is all the evidence.
        return Evidence(Verdict("sampling", f"The draws differ, and so does {other_rule}."))
    spread, gap = _spread(ours, theirs), ours.gaps(theirs.outcomes)
    check = f"the distance from scikit-learn, beside its own over {spread.n_seeds} seeds"
    evidence = Evidence(Verdict("sampling", str(spread)), checks=[check])
    if spread.is_within:
        _judge_far_rows(evidence, ours, theirs, gap)
    elif verdict := _float32_verdict(ours, theirs) or _tie_verdict(ours, theirs):
        evidence.verdict = verdict
    else:
        evidence.faults.append(str(spread))
    tied = Verdict("tie", "The classes tied in both models.")
    evidence.verdicts |= dict.fromkeys(np.flatnonzero(gap < 1e-12).tolist(), tied)
    return evidence


def _judge_far_rows(evidence: Evidence, ours: Fit, theirs: Fit, gap: Array) -> None:
    """Judge those of the (test rows,) gaps that are wider than sampling can cause."""
    # A tree's share has a standard deviation of at most 1/2; this is six of a difference.
    widest = 6 * np.sqrt(0.5 / getattr(ours.model, "n_estimators", 1))
    if not len(far := np.flatnonzero(gap > widest)):
        return
    train, test = ours.data.train.astype(np.float32), ours.data.test.astype(np.float32)
    rounded = replace(ours.data, X_train=train, X_test=test).fit(clone(ours.model))
    is_near = rounded.gaps(theirs.outcomes)[far] <= widest
    detail = "On data rounded to float32, ours predicts much as scikit-learn does."
    evidence.verdicts |= dict.fromkeys(far[is_near].tolist(), Verdict("float32", detail))
    evidence.faults += [
        f"Row {row} differs by {gap[row]:.2f} of the range, more than sampling can cause."
        for row in far[~is_near][:1]
    ]


def _other_rule(ours: Fit) -> str | None:
    """Name a rule in which scikit-learn's trees differ from ours on this data, if there is one."""
    model, data = ours.model, ours.data
    if data.groups is not None and model.bootstrap:
        return "what a tree draws, which is whole groups"
    if model.categories_ is not None:
        return "the side for a level that a node has not seen"
    tree = model.estimator if isinstance(model, Forest) else model
    if tree.splitter == "random" and not sparse.issparse(data.train) and np.isnan(data.train).any():
        return "the random cut of a column that is constant but for missing values"
    return None


def _scaled_outcomes(fit: Fit) -> Array:
    """Return the (rows, stacked classes or outputs) outcomes, as shares of their range."""
    parts = [fit.outcomes]
    if len(fit.outcomes) < _FEWEST_ROWS:
        # A few rows say too little, so the training rows join in.
        parts.append(Fit(fit.model, replace(fit.data, X_test=fit.data.X_train)).outcomes)
    return np.vstack(parts) / fit.data.range


def _spread(ours: Fit, theirs: Fit, *, varies_rounding: bool = False) -> Spread:
    """Compare our distance from scikit-learn's other seeds with theirs from each other."""
    mine, seeds = _scaled_outcomes(ours), [_scaled_outcomes(theirs)]
    for n_seeds in _SEED_COUNTS:
        while len(seeds) < n_seeds:
            another = clone(theirs.model).set_params(random_state=2**31 + len(seeds))
            if varies_rounding:
                fit = _in_other_units(another, theirs.data, 1 + len(seeds) / 21)
            else:
                fit = theirs.data.fit(another)
            seeds.append(_scaled_outcomes(fit))
        among = np.zeros((n_seeds, n_seeds))
        for i, j in combinations(range(n_seeds), 2):
            among[i, j] = among[j, i] = np.mean((seeds[i] - seeds[j]) ** 2)
        each = among.sum(axis=1) / (n_seeds - 1)
        # The first shares our bootstrap rows, so it is closer than an independent forest.
        distance = np.mean([np.mean((mine - other) ** 2) for other in seeds[1:]])
        to_first = np.mean((mine - seeds[0]) ** 2)
        limit = 1.1 * each.max()
        if n_seeds == _SEED_COUNTS[-1]:
            limit = max(1.3 * each.max(), each.mean() + 6 * each.std())
        # One pair's distance varies more than a mean of several.
        if is_within := bool(max(distance, to_first / 1.5) <= limit + 1e-20):
            break
    return Spread(float(distance) ** 0.5, float(each.mean()) ** 0.5, n_seeds, is_within)


def _tie_verdict(ours: Fit, theirs: Fit) -> Verdict | None:
    """Blame ties if scikit-learn differs as much from itself, once its sums round in other ways.

    Of equally good splits it takes the one that rounding favours, which no seed changes.
    """
    spread = _spread(ours, theirs, varies_rounding=True)
    if not spread.is_within:
        return None
    return Verdict("tie", f"Rounding decides between scikit-learn's equally good splits. {spread}")


def _in_other_units(model: Any, data: Data, factor: float) -> Fit:
    """Fit theirs with a numeric target, or else the weights, times a factor. Its limits follow."""
    if not data.is_regression:
        # A bootstrap turns weights into whole counts, whose sums are exact.
        factor = 1 if getattr(model, "bootstrap", False) else factor
        return replace(data, sample_weight=data.weight() * factor).fit(model)
    scale = factor ** NUMBER_CRITERIA[SYNONYMS.get(model.criterion, model.criterion)].power
    model.ccp_alpha *= scale
    model.min_impurity_decrease *= scale
    return replace(data, y=data.target.T.reshape(np.shape(data.y)) * factor).fit(model)


def _float32_verdict(ours: Fit, theirs: Fit) -> Verdict | None:
    """Blame float32 if the models do match on data with the same order and no rounding."""
    data = ours.data
    stack = sparse.vstack if sparse.issparse(data.train) else np.vstack
    X = stack([data.train, data.test])
    values = np.unique(X.data if sparse.issparse(X) else X[~np.isnan(X)])
    if (values == values.astype(np.float32)).all() and np.diff(values).min(initial=1) > 1e-7:
        return None
    ranks, n_train = _ranks(X), data.train.shape[0]
    ranked = replace(data, X_train=ranks[:n_train], X_test=ranks[n_train:])
    spread = _spread(ranked.fit(clone(ours.model)), ranked.fit(clone(theirs.model)))
    if not spread.is_within:
        return None
    return Verdict("float32", f"With values replaced by their ranks, the models match. {spread}")


def _ranks(X: Matrix) -> Matrix:
    """Replace values by small whole numbers in the same order, keeping NaN and sparse zeros."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        values = np.unique(np.append(X.data, 0))
        X.data = (values.searchsorted(X.data) - values.searchsorted(0)).astype(np.float64)
        return X
    return stats.rankdata(X, "dense", axis=0, nan_policy="omit") - 1
