"""Why two cross-validated fits differ: by each fit on their paths, its score, and the choice."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from arraywood._columns.targets import Labels
from arraywood._interop.from_sklearn import fitted_from_sklearn
from arraywood._interop.sklearn_private import knowing_classes
from arraywood._models.cv_results import (
    CvResults,
    best_place,
    mean_of_folds,
    scored_folds,
    split_intercepts,
)
from arraywood._models.penalties import scoring_of
from arraywood._utils.arrays import Array
from arraywood.linear_model import LogisticRegressionCV
from arraywood.linear_model._cross_validation import (
    classes_among,
    scored_rows,
    scores_weigh_classes,
)
from arraywood.parity import _logistic
from arraywood.parity._data import Data
from arraywood.parity._report import Evidence, Verdict


def explain(ours: LogisticRegressionCV, theirs: Any, data: Data) -> Evidence:
    """Give all differing rows the cause that the paths and the final fits show."""
    theirs = fitted_from_sklearn(theirs)
    our_results, their_results = ours._results(), theirs._results()
    excess, rescored = _along_the_paths(ours, our_results, their_results, data)
    faults = _choice_faults(ours, our_results, data)
    was_cut_short = _logistic.may_stop_short(ours) & (our_results.n_iter >= ours.max_iter)
    if (-excess[~was_cut_short] > _logistic.allowed_excess(ours)).any():
        faults.append(f"A fit on our path is {-excess.min():.1e} above scikit-learn's objective.")
    if not np.allclose(our_results.scores, rescored, rtol=1e-6, atol=1e-9, equal_nan=True):
        faults.append("Our scores are not those of our coefficients on the test rows.")

    evidence = Evidence()
    is_same_choice = np.allclose(our_results[-3:], their_results[-3:], rtol=1e-9, atol=0)
    if ours.refit:
        # Under another penalty, their fit says nothing of ours, which is then checked by itself.
        evidence = _logistic.explain(ours, theirs if is_same_choice else ours, data)
    if not (ours.refit and is_same_choice):
        evidence.verdict = _verdict(our_results, their_results, excess)
    evidence.faults += faults
    evidence.checks += ["each fit on the paths, its score, and the choice among them"]
    return evidence


def _verdict(ours: CvResults, theirs: CvResults, excess: Array) -> Verdict:
    """Word the cause, given how far each of their objectives is above ours."""
    chosen = (
        f"alpha {ours.alpha:.3g} and l1_ratio {ours.l1_ratio:g} against "
        f"{theirs.alpha:.3g} and {theirs.l1_ratio:g}"
    )
    if np.abs(excess).max() <= 1e-12:
        return Verdict("tie", f"The paths are equally good, and rounding chose {chosen}.")
    side = "scikit-learn" if excess.max() >= -excess.min() else "arraywood"
    return Verdict(
        "not converged",
        f"On the path, {side} stopped up to {np.abs(excess).max():.1e} of the objective short. "
        f"The choices are {chosen}.",
    )


def _along_the_paths(
    estimator: LogisticRegressionCV, ours: CvResults, theirs: CvResults, data: Data
) -> tuple[Array, Array]:
    """Return how far their objectives are above ours, and our scores as a scorer gives them.

    Both are (folds, ratios, strengths).
    """
    classes, y = estimator.classes_, np.ravel(data.y)
    weight = data.weight(estimator.class_weight)
    score_weight = weight if scores_weigh_classes(estimator.scoring) else data.weight()
    scoring = scoring_of(estimator.scoring, chooses=True)
    scorer = knowing_classes(get_scorer(scoring), classes)
    excess, rescored = np.empty((2, *ours.scores.shape))
    target = data.labels.codes[0]
    for fold, (train, test) in enumerate(_folds(estimator, data)):
        test = scored_rows(scoring, data.labels, weight, train, test)
        rows = Data(data.train[train], y[train], weight[train], data.train[test])
        rows.labels = Labels([classes], target[None, train])
        weights = {} if (score_weight == 1).all() else {"sample_weight": score_weight[test]}
        for place in np.ndindex(ours.scores.shape[1:]):
            alpha, ratio = ours.alphas.item(place[1]), ours.l1_ratios.item(place[0])
            fits = [estimator._under(alpha, ratio) for _ in range(2)]
            for fit, results in zip(fits, (ours, theirs), strict=True):
                fit.classes_, fit.class_weight = classes, None
                fit.coef_, fit.intercept_ = split_intercepts(
                    results.coefs[fold][place], rows.train.shape[1]
                )
            our_value, their_value = (_logistic.objective_value(fit, rows) for fit in fits)
            # A fit without an optimum ends near zero, where only a share of the weight matters.
            excess[fold][place] = (their_value - our_value) / (our_value + 1e-6 * weight.sum())
            rescored[fold][place] = (
                scorer(fits[0], rows.test, y[test], **weights) if len(test) else np.nan
            )
    return excess, rescored


def _folds(estimator: LogisticRegressionCV, data: Data) -> list[tuple[Array, Array]]:
    """Return the (n,) training rows and the (k,) test rows of each fold."""
    target = data.labels.codes[0]
    folds = check_cv(estimator.cv, target, classifier=True).split(data.train, target)
    return [(np.arange(len(target))[train], np.arange(len(target))[test]) for train, test in folds]


def _choice_faults(estimator: LogisticRegressionCV, results: CvResults, data: Data) -> list[str]:
    """Check that the penalty has the best mean score; or without a refit, is each fold's best."""
    folds = scored_folds(results.scores)
    if estimator.refit:
        mean = results.scores[folds].mean(axis=0)
        chosen = mean[results.l1_ratios == results.l1_ratio][:, results.alphas == results.alpha]
        is_right = chosen.size and chosen.max() >= np.nanmax(mean) - 1e-12
    else:
        best = np.array([results.coefs[fold][best_place(results.scores[fold])] for fold in folds])
        weight = data.weight(estimator.class_weight)
        seen = [classes_among(data.labels, weight, train) for train, _ in _folds(estimator, data)]
        n_terms = estimator.coef_.shape[1]
        coef = mean_of_folds(best, np.array(seen)[folds], n_terms)[:, :n_terms]
        if len(coef) > 1:
            # Adding the same to every class changes nothing.
            coef += (estimator.coef_ - coef).mean(axis=0)
        is_right = np.allclose(estimator.coef_, coef, rtol=1e-5, atol=1e-7 * np.abs(coef).max())
    return [] if is_right else ["Our model is not the one that our scores choose."]
