"""Seeded problems on which solvers stop short, and a slow reference in 60-digit arithmetic."""

import numpy as np
from mpmath import mp

KINDS = ("sentinel", "shared sentinel", "heavy tails", "collinear", "weights", "units")


def hard_problem(kind, seed):
    """Return X, y, weights and the estimator's settings."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n_rows, n_features, n_classes = rng.integers(30, 70), rng.integers(2, 5), rng.integers(2, 4)
    X = rng.normal(size=(n_rows, n_features))
    y = (
        X @ rng.normal(size=(n_features, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    ).argmax(1)
    y[:n_classes], weight = np.arange(n_classes), np.ones(n_rows)
    if kind == "sentinel":
        cells = rng.integers(0, X.size, rng.integers(1, 4))
        X.flat[cells] = rng.choice([999999999, -99999, 1e7, 1e11])
    elif kind == "shared sentinel":
        X[rng.integers(0, n_rows, rng.integers(1, 5)), :2] = rng.choice([999999999, -99999])
    elif kind == "heavy tails":
        X *= np.exp(rng.normal(size=X.shape) * rng.choice([2, 4, 6]))
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + X[:, 1] * 10.0 ** -rng.integers(4, 10)
    elif kind == "weights":
        weight = 10.0 ** rng.uniform(-6, 6, n_rows)
    else:
        X = (X + rng.choice([0, 1e4], n_features)) * 10.0 ** rng.integers(-8, 9, n_features)
    settings = {"C": rng.choice([0.1, 1, 1e4, np.inf]), "l1_ratio": rng.choice([0, 0, 0.5, 1])}
    return X, y, weight, settings


def exact_objectives(X, y, weight, model):
    """Return the objective at a model's coefficients, and the lowest that Newton's method finds.

    It runs in 60 digits from the model's own coefficients, for long enough to get past any flat
    stretch. The lasso's corner is rounded off, ever less.
    """
    with mp.workdps(60):
        exact = np.vectorize(lambda value: mp.mpf(float(value)), otypes=[object])
        exp, sqrt, log = (np.frompyfunc(each, 1, 1) for each in (mp.exp, mp.sqrt, mp.log))
        Z, w = exact(np.column_stack([X, np.ones(len(X))])), exact(weight)
        W = exact(np.column_stack([model.coef_, model.intercept_]))
        strength = exact(np.append(np.ones(X.shape[1]), 0) / model.C)
        ridge, lasso = strength * (1 - model.l1_ratio), strength * model.l1_ratio
        size = exact(np.abs(np.column_stack([X, np.ones(len(X))])).max(axis=0))
        own, first = np.eye(len(model.classes_), dtype=int)[y], int(len(W) == 1)

        def evaluate(W, corner):
            scores = np.column_stack([np.zeros((len(Z), first), int), Z @ W.T])
            scores = scores - scores.max(axis=1, keepdims=True)
            total = exp(scores).sum(axis=1)
            loss = w @ (log(total) - (scores * own).sum(axis=1))
            value = loss + (ridge * W * W / 2 + lasso * sqrt(W * W + corner**2)).sum()
            return value, (exp(scores) / total[:, None])[:, first:]

        at_model = best = evaluate(W, 0)[0]
        corners = [1e-4, 1e-8, 1e-12] if lasso.any() else [1]
        for corner in (each / size for each in corners):
            for _ in range(40):
                value, proba = evaluate(W, corner)
                bent = sqrt(W * W + corner**2)
                gradient = ((proba - own[:, first:]) * w[:, None]).T @ Z + (
                    ridge + lasso / bent
                ) * W
                blocks = [
                    [Z.T * (w * p * ((k == m) - q)) @ Z for m, q in enumerate(proba.T)]
                    for k, p in enumerate(proba.T)
                ]
                curvature_ = ridge + lasso * corner**2 / bent**3 + size**2 * mp.mpf(1e-45)
                hessian = np.block(blocks) + np.diag(curvature_.ravel())
                unit = sqrt(hessian.diagonal())
                hessian = mp.matrix((hessian / unit / unit[:, None]).tolist())
                step = mp.lu_solve(hessian, (gradient.ravel() / unit).tolist())
                step = (np.array(list(step)) / unit).reshape(W.shape) * size
                step = step / size / max(1, np.abs(step).max() / 1e13)
                if (step * gradient).sum() < 1e-26 * value:
                    break
                while evaluate(W - step, corner)[0] > value:
                    step = step / 30
                W = W - step
            best = min(best, evaluate(W, 0)[0])
        return float(at_model), float(best)
