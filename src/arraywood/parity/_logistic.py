"""Why two logistic fits of one objective differ: by the objective that each has reached."""

from typing import Any

import numpy as np
from scipy import linalg, special

from arraywood._models.penalties import Penalty
from arraywood._utils.arrays import Array, Matrix, dense
from arraywood.linear_model import LogisticRegression
from arraywood.linear_model._base import LogisticEstimator
from arraywood.parity._data import Data
from arraywood.parity._equivalents import differing_settings
from arraywood.parity._report import Evidence, Verdict

#: Objectives this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-12


def explain(ours: LogisticEstimator, theirs: Any, data: Data) -> Evidence:
    """Give all differing rows the cause that the objectives show."""
    our_value, their_value = objective_value(ours, data), objective_value(theirs, data)
    tight = LogisticRegression(**ours._plain().get_params()).set_params(
        solver="liblinear" if ours.solver == "liblinear" else "auto",
        learning_rate="auto",
        tol=1e-6,
        max_iter=500,
        verbose=0,
    )
    best = min(our_value, their_value, objective_value(data.fit(tight).model, data))
    values = f"objective: ours {our_value:.10g}, scikit-learn {their_value:.10g}, best {best:.10g}"

    evidence = Evidence(checks=["the objective, against scikit-learn's and a tighter fit's"])
    # Separable data has no optimum to be relatively near, so allow a sliver of the mean loss.
    allowed = allowed_excess(ours) * best + 1e-8 * tight.separable_ * data.train.shape[0]
    is_behind = our_value - their_value > allowed
    if is_behind and not may_stop_short(ours):
        evidence.faults.append(f"Our fit is worse than scikit-learn's ({values}).")
    elif our_value - best > allowed and not _stopped_short(ours, our_value, data):
        evidence.faults.append(f"Our coefficients are not where the solver stops ({values}).")
    elif abs(our_value - their_value) <= _ROUNDING * best:
        detail = f"The two sets of coefficients are equally good ({values})."
        evidence.verdict = Verdict("tie", detail)
    else:
        side = "arraywood" if our_value > their_value else "scikit-learn"
        if min(our_value, their_value) - best > 1e-8 * best:
            side = f"Both sides, {side} more so,"
        no_optimum = " The classes are separable, so there is no optimum." * tight.separable_
        rules = "".join(
            f" {name} is {mine!r} against {other!r}."
            for name, (mine, other) in differing_settings(ours, theirs).items()
            if name in ("max_iter", "solver", "tol")
        )
        detail = f"{side} stopped short ({values}).{rules}{no_optimum}"
        evidence.verdict = Verdict("not converged", detail)
    return evidence


def allowed_excess(ours: LogisticEstimator) -> float:
    """Return the share of the objective by which a finished fit may lie above the optimum."""
    return 10 * max(1e-8, ours.tol**2)


def may_stop_short(ours: LogisticEstimator) -> bool:
    """Whether the user chose gradient descent or few iterations. Nothing else excuses our fit."""
    return ours.solver == "gd" or ours.max_iter < LogisticEstimator.max_iter


def firth_faults(model: LogisticRegression, data: Data) -> list[str]:
    """Describe, in a list of at most one, how a model fails Firth's modified score equations."""
    X = np.hstack([dense(data.train), np.ones((len(data.y), int(model.fit_intercept)))])
    weight = data.weight(model.class_weight)
    proba = probabilities(model, data.train)[:, 1]
    deviation = np.sqrt(weight * proba * (1 - proba))
    basis = linalg.orth(deviation[:, None] * X / np.abs(X).max(axis=0).clip(1e-300))
    residual = weight * (data.target[0] - proba) + (basis**2).sum(axis=1) * (0.5 - proba)
    distance = np.linalg.norm((residual / deviation.clip(1e-300)) @ basis)
    was_cut_short = may_stop_short(model) and model.n_iter_[0] >= model.max_iter
    is_right = distance < max(0.01, model.tol) or was_cut_short
    return [] if is_right else [f"Our coefficients are {distance:.2g} errors from Firth's."]


def objective_value(model: Any, data: Data) -> float:
    """Return the documented objective at a fitted model's coefficients, ours or theirs."""
    log_proba = special.log_softmax(_scores(model, data.train), axis=1)
    loss = -np.take_along_axis(log_proba, data.labels.codes.T, axis=1)[:, 0]
    plain = model._plain() if isinstance(model, LogisticEstimator) else model
    ridge, lasso, intercept_scaling = Penalty.of(plain)
    W = dense(model.coef_).astype(float).ravel()
    if intercept_scaling is not None:
        W = np.append(W, model.intercept_ / intercept_scaling)
    weight = data.weight(model.class_weight)
    return float(loss @ weight + ridge / 2 * (W @ W) + lasso * np.abs(W).sum())


def _stopped_short(ours: LogisticEstimator, value: float, data: Data) -> bool:
    """Whether coefficients with this objective are where a run that was cut short could end."""
    total = data.weight(ours.class_weight).sum()
    has_improved = value <= total * np.log(len(ours.classes_)) * (1 + 1e-6)
    if ours.solver != "gd":
        return has_improved and ours.n_iter_.max() >= ours.max_iter
    if (np.diff(ours.loss_curve_) <= 0).all() and len(ours.loss_curve_) > 1:
        before, last = total * np.array(ours.loss_curve_[-2:])
        return last - 3 * (before - last) - 1e-6 * last <= value <= last * (1 + 1e-6)
    # A rate that is too high can leave the loss anywhere.
    return has_improved or ours._plain().learning_rate != "auto"


def _scores(model: Any, X: Matrix) -> Array:
    """Return (rows, classes) scores, also for two classes."""
    scores = X @ dense(model.coef_).T + model.intercept_
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def probabilities(model: LogisticEstimator, X: Matrix) -> Array:
    """Return the (rows, classes) probabilities that a model's coefficients give."""
    return special.softmax(_scores(model, X), axis=1)
