"""L-BFGS that starts from a factored Hessian: for smooth objectives with few weights.

The Hessian comes from a sample of the rows and is renewed every few steps. In between, the
steps' own history corrects it.
"""

from dataclasses import replace

import numpy as np

from arraywood._arrays import Array
from arraywood._logistic.curvature import Curvature, Factored, factored_hessian
from arraywood._logistic.descent import Run, Solution, finish, line_search
from arraywood._logistic.objective import Objective, Point

#: Most steps on one Hessian.
_PATIENCE = 8


def minimise(objective: Objective, W: Array, run: Run) -> Solution:
    """Minimise from (scores, columns) weights."""
    n_rows, n_sampled = len(objective.weight), max(2000, 20 * W.shape[1])
    point = _head_start(objective, W, n_sampled) if run.max_iter else objective.at(W)
    # A pass over the rows costs about as much as this many rows of the Hessian.
    rows_per_pass = n_rows * 60 / W.size + 3e6 / W.size**2
    history: list[tuple[Array, Array, float]] = []
    age, value_at_renewal, hessian = _PATIENCE, np.inf, None
    for iteration in range(run.max_iter):
        has_paid_off = age * rows_per_pass >= min(n_sampled, n_rows)
        is_outdated = point.value < 0.99 * value_at_renewal
        if hessian is None or age >= _PATIENCE or (is_outdated and (has_paid_off or age >= 3)):
            # Even a sample as large as the data leaves out the rows that hardly bend.
            uses_all = n_sampled > 16 * n_rows or n_rows * W.size**2 < 1e7
            hessian = factored_hessian(
                Curvature.at(objective, point, None if uses_all else n_sampled)
            )
            age, value_at_renewal, history = 0, point.value, []

        step = _direction(hessian, history, point.gradient)
        slope = float(np.vdot(step, point.gradient))
        if run.is_over(objective, point, -slope / 2):
            return finish(objective, point, step, run, iteration + 1)
        better, length = line_search(objective, point, step, slope, may_extend=True)
        if better is None and age == 0 and uses_all:
            return Solution(point.W, iteration + 1, "stalled")
        age += 1
        if length < 0.3 or age == _PATIENCE:
            # The sample has missed some direction, such as a rare category's.
            n_sampled, age = min(4 * n_sampled, 64 * n_rows), _PATIENCE
        if better is not None:
            moved, change = better.W - point.W, better.gradient - point.gradient
            if (bend := float(np.vdot(moved, change))) > 0:
                history.append((moved, change, bend))
            point = better
        if run.report(point.value, point.W):
            return Solution(point.W, iteration + 1, "interrupted")
    return Solution(point.W, run.max_iter, "max_iter")


def _head_start(objective: Objective, W: Array, n_sampled: int) -> Point:
    """Return the point to start from: on tall data, a rough fit to every k-th row."""
    stride = len(objective.weight) // n_sampled
    is_warm = W[:, :-1].any()
    if stride < 4 or is_warm:
        return objective.at(W)
    weight = objective.weight[::stride]
    Z = objective.Z[:, ::stride].copy()
    sample = replace(
        objective, Z=Z, target=objective.target[::stride], weight=weight / weight.sum()
    )
    # A little ridge keeps a column that the sample hardly sees from running away.
    sample = replace(sample, ridge=sample.ridge + 1e-3 * (Z * Z) @ sample.weight / len(weight))
    point = objective.at(minimise(sample, W, Run(tol=0.3, max_iter=10)).W)
    return point if point.value < sample.at(W).value else objective.at(W)


def _direction(
    hessian: Factored, history: list[tuple[Array, Array, float]], gradient: Array
) -> Array:
    """Return the step for a (scores, columns) gradient, by the two-loop recursion."""
    step, shares = -gradient, []
    for moved, change, bend in reversed(history):
        shares.append(np.vdot(moved, step) / bend)
        step -= shares[-1] * change
    step = hessian.solve(step)
    for (moved, change, bend), share in zip(history, reversed(shares), strict=True):
        step += (share - np.vdot(change, step) / bend) * moved
    return step
