"""scikit-learn's equivalent of one of our estimators, and how their settings differ."""

from collections.abc import Iterable
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from arraywood._cart.levels import FEW_LEVELS
from arraywood._estimator.base import Estimator
from arraywood._interop.to_sklearn import (
    in_our_terms,
    sklearn_class,
    takes_levels,
    their_solver,
    unfitted_equivalent,
)
from arraywood._models.penalties import (
    Grid,
    Penalty,
    Search,
    has_lasso,
    intercept_scaling,
    scoring_of,
)
from arraywood._utils.arrays import Array
from arraywood.linear_model import LogisticRegression, LogisticRegressionCV
from arraywood.linear_model._cross_validation import scores_weigh_classes

#: Our own parameters, with the values under which they match scikit-learn.
MATCHING = {
    "feature_sampling": "node",
    "voting": "soft",
    "categorical_split": "best",
    "tie_break": "lowest",
    "learning_rate": "auto",
    "standardize": False,
    "penalty_factor": None,
    "rule": "best",
}
#: Parameters that say how to search or what to report, not which model is wanted.
_INCIDENTAL = {
    *("dual", "learning_rate", "max_iter", "n_jobs", "oob_score", "random_state"),
    *("solver", "tie_break", "tol", "verbose", "warm_start"),
}
_PENALTY = {"C", "intercept_scaling", "l1_ratio", "penalty", "solver"}


class NoTwinError(ValueError):
    """scikit-learn cannot fit the model that was given as the reference."""


def their_class(estimator: BaseEstimator) -> Any:
    """Return the scikit-learn class that `estimator` stands in for, or raise TypeError."""
    if (kind := sklearn_class(estimator)) is None:
        raise TypeError(
            "cross_check takes an arraywood estimator, or a Pipeline that ends in one, "
            f"not {type(estimator).__module__}.{type(estimator).__name__}."
        )
    return kind


def equivalent_of(estimator: Estimator, searching_like: BaseEstimator | None = None) -> Any:
    """Return the unfitted scikit-learn estimator with the same settings.

    It takes its seed and its way of converging from `searching_like`, if that is given.
    """
    borrowed = {"random_state", "max_iter", "tol"}
    equivalent = unfitted_equivalent(estimator)
    if isinstance(estimator, LogisticRegression):
        solvers = equivalent.solver, getattr(searching_like, "solver", None)
        if "liblinear" not in solvers and not has_lasso(estimator):
            borrowed.add("solver")
        if isinstance(estimator, LogisticRegressionCV):
            equivalent.set_params(scoring=scoring_of(estimator.scoring, chooses=True))
    else:
        set_level_columns(equivalent, estimator)
    if searching_like is not None:
        names = borrowed & set(equivalent.get_params())
        equivalent.set_params(**{name: getattr(searching_like, name) for name in names})
    return equivalent


def set_level_columns(equivalent: Any, estimator: Estimator) -> None:
    """Make scikit-learn's estimator split on levels in the columns where our fitted one does."""
    mask = level_columns(estimator)
    if takes_levels(type(equivalent)):
        equivalent.set_params(categorical_features=mask)
    elif mask is not None:
        raise NoTwinError("Its trees split on levels only from 1.10.")


def differing_settings(estimator: Estimator, reference: Any) -> dict[str, tuple[Any, Any]]:
    """Return ``{parameter: (ours, theirs)}`` where two estimators differ."""
    ours = estimator.get_params()
    theirs = MATCHING | reference.get_params()
    ours.pop("categorical_features", None)
    if estimator._fitted().schema.n_levels.max() <= FEW_LEVELS:
        ours.pop("categorical_split", None)
    if isinstance(estimator, LogisticRegression):
        ours = in_our_terms(estimator)
        theirs = theirs | in_our_terms(reference)
        if ours["solver"] == "auto" and theirs["solver"] == their_solver(
            estimator, their_class(estimator)
        ):
            del ours["solver"]
    if isinstance(estimator, LogisticRegressionCV):
        ours, theirs = _in_one_spelling(ours, estimator), _in_one_spelling(theirs, reference)
    shared = (name for name in ours if name in theirs)
    return {
        name: (ours[name], theirs[name]) for name in shared if not _same(ours[name], theirs[name])
    }


def _in_one_spelling(parameters: dict[str, Any], estimator: Search) -> dict[str, Any]:
    """Return a cross-validation's parameters so that the same wish compares equal."""
    grid, cv = Grid.of(estimator), parameters["cv"]
    if isinstance(cv, list | tuple):
        cv = f"given folds, with the hash {joblib.hash(cv)[:8]}"
    spelled = {
        "alphas": [float(f"{each:.12g}") for each in grid.alphas],
        "l1_ratios": grid.l1_ratios.tolist(),
        "intercept_scaling": intercept_scaling(estimator),
        "cv": str(5 if cv is None else cv),
        "scoring": _choosing_scorer(estimator),
    }
    left_out = "Cs", "penalty", "use_legacy_attributes"
    return {name: each for name, each in parameters.items() if name not in left_out} | spelled


def _choosing_scorer(estimator: Any) -> str:
    """Name the scorer by which our cross-validation, or scikit-learn's, chooses a penalty."""
    is_ours = sklearn_class(estimator) is not None
    name = str(scoring_of(estimator.scoring, chooses=is_ours))
    weighs_classes = scores_weigh_classes(estimator.scoring if is_ours else None)
    return name + " with class weights" * bool(weighs_classes and estimator.class_weight)


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, np.random.RandomState) and isinstance(theirs, np.random.RandomState):
        states: Iterable[tuple[Any, Any]] = zip(ours.get_state(), theirs.get_state(), strict=True)
        return all(np.array_equal(*both) for both in states)
    if {type(ours), type(theirs)} == {int, float}:
        # As a size, 1 is one row or feature and 1.0 is all of them.
        return bool(ours == theirs != 1)
    return bool(np.array_equal(ours, theirs))


def model_settings(
    estimator: Estimator, reference: Any, differing: dict[str, tuple[Any, Any]]
) -> dict[str, tuple[Any, Any]]:
    """Return those of the `differing` settings that ask for a different model."""
    incidental = set(_INCIDENTAL)
    if isinstance(estimator, LogisticRegression) and not hasattr(estimator, "cv"):
        ours, theirs = Penalty.of(estimator), Penalty.of(reference)
        if np.allclose(ours[:2], theirs[:2], rtol=1e-12, atol=0) and ours[2] == theirs[2]:
            incidental |= _PENALTY
        elif (ours.intercept_scaling is None) != (theirs.intercept_scaling is None):
            # One of the solvers penalises the intercept.
            incidental.remove("solver")
    return {name: pair for name, pair in differing.items() if name not in incidental}


def level_columns(model: Estimator) -> Array | None:
    """Flag the (features,) columns that are still unordered levels once encoded, if any are."""
    return (
        None if isinstance(model, LogisticRegression) else model._fitted().schema.level_features()
    )
