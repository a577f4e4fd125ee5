"""Cross-validated paths of penalties, against glmnet and scikit-learn at the same gap.

Each contender fits five folds of 20 penalties, and scores them by log loss. None refits.
"""

from functools import partial

import numpy as np
import sklearn.linear_model
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import arraywood
from benchmarks.datasets import TEXTS, load_text
from benchmarks.logistic import GAP, PATIENCE, standardised_set, wide
from benchmarks.measuring import alternate, duration, isolated, ratio, seconds_of

N_PENALTIES = 20


def _commonest_class(X, y):
    return X, (y == np.bincount(y).argmax()).astype(int)


def _two_class_sets():
    for name in ("digits", "cells", "diamonds", "synthetic-100k"):
        X, y = standardised_set(name)
        yield name, (X, (y >= 5).astype(int)) if name == "digits" else _commonest_class(X, y)
    yield "500 × 5,000", wide(500, 5000)  # noqa: RUF001
    for name in TEXTS:
        yield name, _commonest_class(*load_text(name))


def lasso_grid(X, y, l1_ratio):
    """Return penalties from the one that holds every weight at zero, downward.

    The range is shorter than glmnet's default, at whose weak end it takes many times as long.
    """
    residuals = (y[:, None] == np.unique(y)) - np.bincount(y) / len(y)
    strongest = 0.8 * np.abs(X.T @ residuals).max() / l1_ratio
    is_tall = X.shape[0] >= X.shape[1] and not sparse.issparse(X)
    return strongest * np.geomspace(1, 1 / 100 if is_tall else 1 / 20, N_PENALTIES)


def estimator_path(kind, X, y, folds, alphas, l1_ratio, **settings):
    """Return the (folds, penalties, scores, columns + 1) coefficients of either estimator."""
    model = kind(
        alphas=alphas,
        l1_ratios=(l1_ratio,),
        cv=folds,
        scoring="neg_log_loss",
        refit=False,
        **settings,
    )
    return model.fit(X, y).coefs_paths_[:, 0]


our_path = partial(estimator_path, arraywood.LogisticRegressionCV, use_legacy_attributes=False)


def glmnet_path(X, y, folds, alphas, l1_ratio, thresh):
    """Do the same with glmnet, and score each fit as cheaply as NumPy can."""
    from glmnet import LogNet
    from glmnet.paths.fastnet import FastNetControl

    control, paths, losses = FastNetControl(thresh=thresh, fdev=0, devmax=1, maxit=10**5), [], []
    for train, test in folds:
        model = LogNet(
            lambda_values=alphas / len(train), alpha=l1_ratio, standardize=False, control=control
        )
        model.fit(X[train].tocsc() if sparse.issparse(X) else X[train], y[train])
        margins = (X[test] @ model.coefs_.T + model.intercepts_) * (2.0 * y[test, None] - 1)
        losses.append(np.log1p(np.exp(-margins)).mean(axis=0))
        paths.append((model.coefs_, model.intercepts_))
    return paths


def objectives(paths, X, y, folds, alphas, l1_ratio):
    """Return the (folds, penalties) objectives of what either function gave."""
    values = np.empty((len(folds), len(alphas)))
    for fold, (path, (train, _)) in enumerate(zip(paths, folds, strict=True)):
        path, rows = np.column_stack(path)[:, None] if isinstance(path, tuple) else path, X[train]
        for at, (W, alpha) in enumerate(zip(path, alphas, strict=True)):
            coef = W[:, :-1]
            scores = rows @ coef.T + W[:, -1]
            scores = np.hstack([0 * scores, scores]) if len(W) == 1 else scores
            loss = -special.log_softmax(scores, axis=1)[np.arange(len(train)), y[train]].sum()
            penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum()
            values[fold, at] = loss + alpha * penalty
    return values


def _trial(path, task, optimum):
    """Return the seconds of one run, and its worst gap."""
    found = []
    try:
        seconds = seconds_of(lambda: found.append(path(*task)))
    except ConvergenceWarning:  # scikit-learn's lasso raises it.
        return 0.0, np.inf
    # Where glmnet does not converge, it gives a shorter path.
    if any(len(each[0] if isinstance(each, tuple) else each) < N_PENALTIES for each in found[0]):
        return 0.0, np.inf
    return seconds, (objectives(found[0], *task) / optimum - 1).max()


def _fastest(contenders, task):
    """Return the quickest within `GAP` of some ``{name: path}``, each from loose to tight."""
    optimum = objectives(our_path(*task, tol=1e-6), *task)
    assert _trial(our_path, task, optimum)[1] <= GAP
    best, best_seconds = (None, None), PATIENCE
    for settings in contenders:
        for name, path in settings.items():
            trial = isolated(
                _trial, path, task, optimum, timeout=min(PATIENCE, 2 + 2 * best_seconds)
            )
            if trial is None or trial[0] > best_seconds:
                break
            if trial[1] <= GAP:
                best, best_seconds = (name, path), trial[0]
                break
    return best


def _row(contenders, X, y, alphas, l1_ratio, rounds):
    task = (
        X,
        y,
        list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)),
        alphas,
        l1_ratio,
    )
    name, rival = _fastest(contenders, task)
    calls = [partial(each, *task) for each in (our_path, rival) if each]
    with threadpool_limits(1):
        single = alternate(calls, rounds)
    default = alternate(calls, rounds)
    ratios = [
        ratio(*t[::-1]) if rival else f"> {PATIENCE / np.median(t):.1f}" for t in (single, default)
    ]
    return {
        "ratio": ratios[0],
        "default threads": ratios[1],
        "ours": duration(single[0]),
        "theirs": duration(single[1]) if rival else f"> {PATIENCE} s",
        "their setting": name or "none in time",
    }


def against_glmnet(_, rounds):
    """Lasso and elastic-net paths of two classes, against glmnet."""
    settings = {
        f"thresh {each:.0e}": partial(glmnet_path, thresh=each)
        for each in 10.0 ** -np.arange(9, 16)
    }
    for name, (X, y) in _two_class_sets():
        for l1_ratio in (1, 0.5):
            row = _row([settings], X, y, lasso_grid(X, y, l1_ratio), l1_ratio, rounds)
            yield {"set": f"{name}, l1_ratio {l1_ratio}", **row}


def against_sklearn(_, rounds):
    """Ridge and lasso paths, against LogisticRegressionCV. Needs scikit-learn 1.10."""
    path = partial(estimator_path, sklearn.linear_model.LogisticRegressionCV, max_iter=10_000)
    sets = {name: standardised_set(name) for name in ("iris", "cancer", "cells", "digits")}
    sets["synthetic-20k"] = standardised_set("synthetic-20k")
    sets["diamonds, two classes"] = _commonest_class(*standardised_set("diamonds"))
    for name, (X, y) in sets.items():
        for l1_ratio, solvers in (0, ["newton-cholesky", "newton-cg", "lbfgs"]), (1, ["auto"]):
            contenders = [
                {
                    f"{solver}, tol {tol:.0e}": partial(path, solver=solver, tol=tol)
                    for tol in 10.0 ** -np.arange(4, 14)
                }
                for solver in solvers
            ]
            alphas = lasso_grid(X, y, 1) if l1_ratio else np.logspace(4, -2, N_PENALTIES)
            row = _row(contenders, X, y, alphas, l1_ratio, rounds)
            yield {"set": f"{name}, {'lasso' if l1_ratio else 'ridge'}", **row}
