"""From an estimator's parameters and data to the objective that they mean."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import column_or_1d, validate_data

from arraywood._arrays import Array, Matrix
from arraywood._inputs.features import accept_plain_array
from arraywood._inputs.labels import Labels, encode_labels
from arraywood._inputs.targets import target_array
from arraywood._inputs.weights import row_weights
from arraywood._logistic.design import Design, as_given, standardised
from arraywood._logistic.objective import Objective

THEIR_SOLVERS = {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}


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


def penalty_of(estimator: Any) -> Penalty:
    """Return the penalty that an estimator's parameters ask for."""
    name = estimator.penalty
    ratio = {"l1": 1.0, "l2": 0.0}.get(name, estimator.l1_ratio or 0.0)
    strength = 0.0 if name is None else 1 / float(estimator.C)
    penalises_intercept = estimator.solver == "liblinear" and estimator.fit_intercept
    scaling = float(estimator.intercept_scaling) if penalises_intercept else None
    return Penalty((1 - ratio) * strength, ratio * strength, scaling)


def check_settings(estimator: Any) -> None:
    """Refuse combinations that the named solver does not stand for, and warn of unused values."""
    name, solver, ratio = estimator.penalty, estimator.solver, estimator.l1_ratio
    if name == "elasticnet" and ratio is None:
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    ridge, lasso, _ = penalty_of(estimator)
    if lasso and solver not in ("auto", "gd", "liblinear", "saga"):
        raise ValueError(
            f"Solver {solver} supports only 'l2' or None penalties, got "
            f"{'elasticnet' if ridge else 'l1'} penalty. Use solver='auto'."
        )
    if estimator.dual and solver != "liblinear":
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
    if name is None and estimator.C not in (1, np.inf):
        warnings.warn(
            "Setting penalty=None will ignore the C and l1_ratio parameters", stacklevel=5
        )


def checked_matrix(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Return X as a finite dense or CSR matrix of shape (rows, features)."""
    if accept_plain_array(estimator, X, reset=reset):
        return X
    dtypes = [np.float64, np.float32]
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=dtypes)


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
    if not weight.all():
        kept = weight.nonzero()[0]
        X, target, weight = X[kept], target[kept], weight[kept]
    weight = weight / total
    ridge, lasso = penalty.ridge / total, penalty.lasso / total
    if rescale:
        centred = has_intercept and penalty.intercept_scaling is None
        least_scale = max(ridge**0.5, lasso)
        design = standardised(X, has_intercept, centred=centred, least_scale=least_scale)
    else:
        design = as_given(X, has_intercept)
    scale = np.append(design.scale, [penalty.intercept_scaling or np.inf] * has_intercept)
    n_scores = 1 if labels.n_classes == (2,) else labels.n_classes[0]
    objective = Objective(design.Z, target, weight, n_scores, ridge / scale / scale, lasso / scale)
    return Problem(objective, design, total)
