"""Why two randomised models differ: by how much scikit-learn differs from itself over seeds."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from arraywood._cart.criteria import NUMBER_CRITERIA
from arraywood._models.trees import SYNONYMS
from arraywood._utils.arrays import Array, Matrix
from arraywood.parity._data import Data
from arraywood.parity._equivalents import cuts_at_random, their_class
from arraywood.parity._report import Evidence, Verdict

CONTRADICTION = "A model predicts a class that is not its own most probable."
#: More seeds are tried only while ours looks too far away.
_SEED_COUNTS = (2, 5, 20)
_FEWEST_ROWS = 200


class Spread(NamedTuple):
    """Root-mean-square distances between `Data.outcomes`, over a number of seeds."""

    ours: float
    theirs: float
    n_seeds: int
    is_within: bool

    def __str__(self) -> str:
        return (
            f"Predictions differ from scikit-learn's by {self.ours:.4f} of their range (root mean "
            "square), "
            f"and its own differ by {self.theirs:.4f} over {self.n_seeds} seeds."
        )


def explain(ours: Any, theirs: Any, data: Data) -> Evidence:
    """Put the differing rows down to sampling if ours is no further away than another seed."""
    evidence = Evidence()
    rows = data.differing_rows(ours, theirs).tolist()
    if other_rule := _other_rule(ours, data):
        # No spread over seeds covers that, so the audit is all the evidence.
        verdict = Verdict("sampling", f"The draws differ, and so does {other_rule}.")
        return Evidence(dict.fromkeys(rows, verdict))
    spread = _spread(ours, theirs, data)
    evidence.checks.append(
        f"the distance from scikit-learn, beside its own over {spread.n_seeds} seeds"
    )
    verdict = Verdict("sampling", str(spread))
    if not spread.is_within:
        found = _float32_verdict(ours, theirs, data) or _tie_verdict(ours, theirs, data)
        verdict = found or Verdict("unexplained", str(spread))
    if verdict.cause == "unexplained":
        evidence.faults.append(verdict.detail)

    gap = data.gaps(ours, theirs)
    # A tree's share has a standard deviation of at most 1/2; this is six of a difference.
    largest_gap = 6 * np.sqrt(0.5 / getattr(ours, "n_estimators", 1))
    is_far = (gap > largest_gap) & (verdict.cause == "sampling")
    rounded_gap = _gaps_in_float32(ours, theirs, data) if is_far.any() else gap
    is_too_far = is_far & (rounded_gap > largest_gap)
    too_far = f"A prediction differs by {gap.max():.2f} of its range, more than sampling can cause."
    if is_too_far.any():
        evidence.faults.append(too_far)
    is_consistent = data.predicts_its_best(ours) & data.predicts_its_best(theirs)
    for row in rows:
        evidence.verdicts[row] = verdict
        if not is_consistent[row]:
            evidence.verdicts[row] = Verdict("unexplained", CONTRADICTION)
        elif gap[row] < 1e-12:
            evidence.verdicts[row] = Verdict("tie", "The classes tied in both models.")
        elif is_too_far[row]:
            evidence.verdicts[row] = Verdict("unexplained", too_far)
        elif is_far[row]:
            detail = "On data rounded to float32, ours predicts much as scikit-learn does."
            evidence.verdicts[row] = Verdict("float32", detail)
    return evidence


def _other_rule(ours: Any, data: Data) -> str | None:
    """Name a rule in which scikit-learn's trees differ from ours on this data, if there is one."""
    if data.groups is not None and ours.bootstrap:
        return "what a tree draws, which is whole groups"
    if ours.categories_ is not None:
        return "the side for a level that a node has not seen"
    if cuts_at_random(ours) and not sparse.issparse(data.train) and np.isnan(data.train).any():
        return "the random cut of a column that is constant but for missing values"
    return None


def _spread(ours: Any, theirs: Any, data: Data, *, varies_rounding: bool = False) -> Spread:
    """Compare our distance from scikit-learn's other seeds with theirs from each other."""

    def probabilities(model: Any, rows: Data) -> Array:
        parts = rows.outcomes(model)
        if len(parts[0]) < _FEWEST_ROWS:
            # A few rows say too little, so the training rows join in.
            parts += replace(rows, X_test=rows.X_train).outcomes(model)
        return np.concatenate([part.ravel() for part in parts])

    mine = probabilities(ours, data)
    seeds = [probabilities(theirs, data)]
    for n_seeds in _SEED_COUNTS:
        while len(seeds) < n_seeds:
            another = their_class(ours)(**theirs.get_params())
            another.set_params(random_state=2**31 + len(seeds))
            rows = _in_other_units(another, data, 1 + len(seeds) / 21) if varies_rounding else data
            seeds.append(probabilities(rows.fit(another), rows))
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


def _tie_verdict(ours: Any, theirs: Any, data: Data) -> Verdict | None:
    """Blame ties if scikit-learn differs as much from itself, once its sums round in other ways.

    Of equally good splits it takes the one that rounding favours, which no seed changes.
    """
    spread = _spread(ours, theirs, data, varies_rounding=True)
    if not spread.is_within:
        return None
    return Verdict("tie", f"Rounding decides between scikit-learn's equally good splits. {spread}")


def _in_other_units(model: Any, data: Data, factor: float) -> Data:
    """Multiply a numeric target, or else the weights, by a factor. The model's limits follow."""
    if not data.is_regression:
        # A bootstrap turns weights into whole counts, whose sums are exact.
        factor = 1 if getattr(model, "bootstrap", False) else factor
        return replace(data, sample_weight=data.weight(None, balance_by_weight=False) * factor)
    scale = factor ** NUMBER_CRITERIA[SYNONYMS.get(model.criterion, model.criterion)].power
    model.ccp_alpha *= scale
    model.min_impurity_decrease *= scale
    return replace(data, y=data.target.T.reshape(np.shape(data.y)) * factor)


def _float32_verdict(ours: Any, theirs: Any, data: Data) -> Verdict | None:
    """Blame float32 if the models do match on data with the same order and no rounding."""
    stack = sparse.vstack if sparse.issparse(data.train) else np.vstack
    X = stack([data.train, data.test])
    values = np.unique(X.data if sparse.issparse(X) else X[~np.isnan(X)])
    if (values == values.astype(np.float32)).all() and np.diff(values).min(initial=1) > 1e-7:
        return None
    ranks, n_train = _ranks(X), data.train.shape[0]
    ranked = replace(data, X_train=ranks[:n_train], X_test=ranks[n_train:])
    spread = _spread(ranked.fit(clone(ours)), ranked.fit(clone(theirs)), ranked)
    if not spread.is_within:
        return None
    return Verdict("float32", f"With values replaced by their ranks, the models match. {spread}")


def _gaps_in_float32(ours: Any, theirs: Any, data: Data) -> Array:
    """Return `Data.gaps` once ours is fitted on, and asked about, values rounded as theirs are."""
    train, test = data.train.astype(np.float32), data.test.astype(np.float32)
    rounded = replace(data, X_train=train, X_test=test)
    return rounded.gaps(rounded.fit(clone(ours)), theirs)


def _ranks(X: Matrix) -> Matrix:
    """Replace values by small whole numbers in the same order, keeping NaN and sparse zeros."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        values = np.unique(np.append(X.data, 0))
        X.data = (values.searchsorted(X.data) - values.searchsorted(0)).astype(np.float64)
        return X
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in X.T])
    return np.where(np.isnan(X), np.nan, ranks)
