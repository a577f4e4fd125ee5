"""Why two logistic fits of one objective differ: by the objective that each has reached."""

from typing import Any

import numpy as np
from scipy import linalg, special

from arraywood._models.penalties import Penalty
from arraywood._utils.arrays import Array, Matrix, dense
from arraywood.linear_model import LogisticRegression
from arraywood.parity._data import Data
from arraywood.parity._equivalents import differing_settings, their_class
from arraywood.parity._report import Evidence, Verdict

#: Objectives this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-12


def explain(ours: Any, theirs: Any, data: Data) -> Evidence:
    """Give all differing rows the cause that the objectives show."""
    our_value, their_value = objective_value(ours, data), objective_value(theirs, data)
    tight = LogisticRegression(**ours.get_params()).set_params(
        solver="liblinear" if ours.solver == "liblinear" else "auto",
        learning_rate="auto",
        tol=1e-6,
        max_iter=500,
        verbose=0,
    )
    best = min(our_value, their_value, objective_value(data.fit(tight), data))
    values = f"objective: ours {our_value:.10g}, scikit-learn {their_value:.10g}, best {best:.10g}"

    evidence = Evidence(checks=["the objective, against scikit-learn's and a tighter fit's"])
    # Separable data has no optimum to be relatively near, so allow a sliver of the mean loss.
    allowed = max(1e-8, ours.tol**2) * 10 * best + 1e-8 * tight.separable_ * data.train.shape[0]
    if our_value - best > allowed and not _stopped_short(ours, our_value, data):
        evidence.faults.append(f"Our coefficients are not where the solver stops ({values}).")
    if not _is_repeatable(theirs, their_class(ours), data):
        evidence.faults.append(f"The reference's coefficients are not scikit-learn's ({values}).")
    follows = [data.predicts_its_best(each, [_proba(each, data.test)]) for each in (ours, theirs)]

    # The tolerance is for coefficients and rows in float32.
    evidence.faults += data.outcome_faults(
        ours, [_proba(ours, data.test)], "its coefficients", 1e-3
    )

    if evidence.faults:
        verdict = Verdict("unexplained", evidence.faults[0])
    elif abs(our_value - their_value) <= _ROUNDING * best:
        verdict = Verdict("tie", f"The two sets of coefficients are equally good ({values}).")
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
        verdict = Verdict("not converged", f"{side} stopped short ({values}).{rules}{no_optimum}")
    contradiction = Verdict("unexplained", "A prediction does not follow from the coefficients.")
    for row in data.differing_rows(ours, theirs).tolist():
        evidence.verdicts[row] = verdict if follows[0][row] and follows[1][row] else contradiction
    return evidence


def firth_faults(model: Any, data: Data) -> list[str]:
    """Describe, in a list of at most one, how a model fails Firth's modified score equations."""
    X = np.hstack([dense(data.train), np.ones((len(data.y), int(model.fit_intercept)))])
    weight = data.weight(model.class_weight, balance_by_weight=True)
    proba = _proba(model, data.train)[:, 1]
    deviation = np.sqrt(weight * proba * (1 - proba))
    basis = linalg.orth(deviation[:, None] * X / np.abs(X).max(axis=0).clip(1e-300))
    residual = weight * (data.target[0] - proba) + (basis**2).sum(axis=1) * (0.5 - proba)
    distance = np.linalg.norm((residual / deviation.clip(1e-300)) @ basis)
    is_right = distance < max(0.01, model.tol) or model.n_iter_[0] >= model.max_iter
    return [] if is_right else [f"Our coefficients are {distance:.2g} errors from Firth's."]


def objective_value(model: Any, data: Data) -> float:
    """Return the documented objective at a fitted model's coefficients, ours or theirs."""
    log_proba = special.log_softmax(_scores(model, data.train), axis=1)
    loss = -np.take_along_axis(log_proba, data.labels.codes.T, axis=1)[:, 0]
    ridge, lasso, intercept_scaling = Penalty.of(model.get_params())
    W = _coefficients(model).ravel()
    if intercept_scaling is not None:
        W = np.append(W, model.intercept_ / intercept_scaling)
    weight = data.weight(model.class_weight, balance_by_weight=True)
    return float(loss @ weight + ridge / 2 * (W @ W) + lasso * np.abs(W).sum())


def _stopped_short(ours: Any, value: float, data: Data) -> bool:
    """Whether coefficients with this objective are where a run that was cut short could end."""
    total = data.weight(ours.class_weight, balance_by_weight=True).sum()
    at_zero = total * np.log(len(ours.classes_))
    if ours.solver != "gd":
        is_plausible = ours.n_iter_.max() >= ours.max_iter and value <= at_zero * (1 + 1e-6)
    elif (np.diff(ours.loss_curve_) <= 0).all() and len(ours.loss_curve_) > 1:
        before, last = total * np.array(ours.loss_curve_[-2:])
        is_plausible = last - 3 * (before - last) - 1e-6 * last <= value <= last * (1 + 1e-6)
    else:
        # A rate that is too high can leave the loss anywhere.
        is_plausible = ours.learning_rate != "auto" or value <= at_zero * (1 + 1e-6)
    return bool(is_plausible) and _is_repeatable(ours, LogisticRegression, data)


def _is_repeatable(model: Any, stock_class: type, data: Data) -> bool:
    """Whether a plain `stock_class` with the model's parameters finds the same coefficients."""
    if type(model) is stock_class:
        return True
    stock = data.fit(stock_class(**model.get_params()))
    return bool(np.allclose(_scores(stock, data.train), _scores(model, data.train), atol=1e-6))


def _coefficients(model: Any) -> Array:
    return dense(model.coef_).astype(float)


def _scores(model: Any, X: Matrix) -> Array:
    """Return (rows, classes) scores, also for two classes."""
    scores = X @ _coefficients(model).T + model.intercept_
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def _proba(model: Any, X: Matrix) -> Array:
    return special.softmax(_scores(model, X), axis=1)
