"""From an estimator's parameters and data to the objective that they mean."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import column_or_1d

from arraywood._arrays import Array, Matrix
from arraywood._inputs.labels import Labels, encode_labels
from arraywood._inputs.targets import target_array
from arraywood._inputs.weights import row_weights
from arraywood._logistic.design import Design, as_given, standardised
from arraywood._logistic.objective import Objective

#: scikit-learn's solvers: those for a ridge or no penalty, and those that also take a lasso.
_SMOOTH_SOLVERS = {"lbfgs", "newton-cg", "newton-cholesky", "sag"}
THEIR_SOLVERS = _SMOOTH_SOLVERS | {"liblinear", "newton-cd", "newton-cd-gram", "saga"}
#: This very object means that C was not given; any other 1.0 was. Cloning keeps it.
DEFAULT_C = float("1")
#: From 1.10, scikit-learn has the default "deprecated" for these.
DEPRECATED_DEFAULTS = {"C": DEFAULT_C, "dual": False, "intercept_scaling": 1}


class Penalty(NamedTuple):
    """The factors of ``||W||**2 / 2`` and of ``||W||_1`` beside the summed loss.

    `intercept_scaling` is set when the intercept is penalised too, as liblinear does it: as the
    weight of a column that holds this constant.
    """

    ridge: float
    lasso: float
    intercept_scaling: float | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective in the solver's coordinates, and what leads back to the user's."""

    objective: Objective
    design: Design
    total_weight: float

    def term_means(self) -> Array:
        """Return the (terms,) weighted means of the training rows."""
        design, objective = self.design, self.objective
        means = objective.Z.sums(objective.weight[None])[0, : len(design.scale)]
        return design.centre + design.scale * means


def setting(estimator: Any, name: str) -> Any:
    """Return a parameter of our estimator or scikit-learn's, or the default that stands for it."""
    value = getattr(estimator, name, "deprecated")
    return DEPRECATED_DEFAULTS[name] if isinstance(value, str) else value


def penalty_of(estimator: Any) -> Penalty:
    """Return the penalty that an estimator's parameters ask for."""
    name = getattr(estimator, "penalty", "deprecated")
    C = float(setting(estimator, "C"))
    ratio = {"l1": 1.0, "l2": 0.0}.get(name, estimator.l1_ratio or 0.0)
    strength = 0.0 if name is None else float(getattr(estimator, "alpha", 1)) if C == 1 else 1 / C
    penalises_intercept = estimator.solver == "liblinear" and estimator.fit_intercept
    scaling = float(setting(estimator, "intercept_scaling")) if penalises_intercept else None
    return Penalty((1 - ratio) * strength, ratio * strength, scaling)


def check_settings(estimator: Any) -> None:
    """Refuse combinations that the named solver does not stand for, and warn of unused values."""
    name, solver, ratio = estimator.penalty, estimator.solver, estimator.l1_ratio
    if name == "elasticnet" and ratio is None:
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    if setting(estimator, "C") is not DEFAULT_C and estimator.alpha != 1:
        raise ValueError(
            f"Set either alpha or C, but not both: alpha is 1 / C. Got alpha={estimator.alpha} "
            f"and C={estimator.C}."
        )
    ridge, lasso, _ = penalty_of(estimator)
    if lasso and solver in _SMOOTH_SOLVERS:
        raise ValueError(
            f"Solver {solver} supports only 'l2' or None penalties, got "
            f"{'elasticnet' if ridge else 'l1'} penalty. Use solver='auto'."
        )
    if setting(estimator, "dual") and solver != "liblinear":
        raise ValueError(f"Solver {solver} supports only dual=False, got dual={estimator.dual}")
    if solver == "liblinear" and bool(ridge) == bool(lasso):
        raise ValueError(
            "The liblinear solver needs an l1 or an l2 penalty: elasticnet, C=np.inf and "
            "penalty=None are not supported. Use solver='auto'."
        )
    if estimator.learning_rate != "auto" and solver != "gd":
        raise ValueError(f"learning_rate is for solver='gd', but solver={solver!r}.")
    if name in ("l1", "l2", None) and ratio and (name, ratio) != ("l1", 1):
        message = (
            f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={name})"
        )
        warnings.warn(message, stacklevel=5)
    if name is None and (
        setting(estimator, "C") not in (1, np.inf) or estimator.alpha not in (0, 1)
    ):
        warnings.warn(
            "Setting penalty=None will ignore the C and l1_ratio parameters", stacklevel=5
        )


def checked_targets(estimator: Any, X: Matrix, y: Any, sample_weight: Any) -> tuple[Labels, Array]:
    """Return the labels, and each row's (rows,) sample weight times its class weight."""
    y = target_array(y, estimator)
    labels = encode_labels(y if y.ndim == 1 else column_or_1d(y, warn=True), X.shape[0])
    weight = row_weights(X, sample_weight, estimator.class_weight, *labels)
    return labels, np.ones(X.shape[0]) if weight is None else weight


def pose(
    X: Matrix,
    labels: Labels,
    weight: Array,
    penalty: Penalty,
    *,
    has_intercept: bool,
    rescale: bool = True,
) -> Problem:
    """Return the problem of fitting (rows, features) X with (rows,) weights.

    Rescaling the columns rescales their penalties to match, so the optimum stays the user's.
    """
    target, total = labels.codes[0], float(weight.sum())
    weight = weight / total
    if not weight.all():
        kept = weight.nonzero()[0]
        X, target, weight = X[kept], target[kept], weight[kept]
    ridge, lasso = (min(each / total, 1e300) for each in (penalty.ridge, penalty.lasso))
    is_free = has_intercept and penalty.intercept_scaling is None
    if rescale:
        design = standardised(X, has_intercept, centred=is_free, least_scale=max(ridge**0.5, lasso))
    else:
        design = as_given(X, has_intercept)
    scale = np.append(design.scale, [penalty.intercept_scaling or np.inf] * has_intercept)
    offset = np.append(np.abs(design.centre), [0] * has_intercept) / scale
    n_scores = 1 if labels.n_classes == (2,) else labels.n_classes[0]
    penalties = ridge / scale / scale, lasso / scale
    objective = Objective(design.Z, target, weight, n_scores, *penalties, is_free, offset)
    return Problem(objective, design, total)
