"""The estimates in `histogram` and `pairs` are never below a cut's true gain.

The kernels run as plain Python, so that each estimate can be seen. True gains come from the
textbook formulas, and are compared as shares of the node's cost.
"""

import numpy as np
import pytest
from scipy.special import xlogy

from arraywood import DecisionTreeClassifier, DecisionTreeRegressor, config_context
from arraywood._cart.compiled import pairs, search, tuning
from arraywood._cart.compiled.state import ROW_SHIFT
from tests.engines.test_same_bits import random_column


def cost(criterion, y, weight):
    """Return the cost of (rows, columns) numbers, or of the 0s and 1s of classes."""
    mean = weight @ y / weight.sum()
    losses = -xlogy(y, mean) if criterion == "entropy" else (y - mean) ** 2
    if criterion == "poisson":
        losses = xlogy(y, y / np.where(mean > 0, mean, 1)) - y + mean
    return (weight @ losses).sum()


def true_gains(grower, draw, rank, criterion, y, weight):
    """Yield each allowed cut's first sample of its rank, its side for missing values, and gain."""
    node, missing_rank = grower.node, grower.draws.missing_rank[grower.draws.feature[draw]]
    rank = np.asarray(rank)[: node.size]
    rows = np.asarray(grower.samples.packed)[node.start :][: node.size] >> ROW_SHIFT
    y, weight, is_missing = y[rows], weight[rows], rank == missing_rank
    whole = cost(criterion, y, weight)
    for missing_left in range(1 + is_missing.any()):
        for cut, i in zip(*np.unique(rank, return_index=True), strict=True):
            left = (rank <= cut) | (is_missing & bool(missing_left))
            if min(left.sum(), (~left).sum()) < grower.settings.min_samples_leaf:
                continue
            if criterion != "poisson" or (y[left].any() and y[~left].any()):
                sides = sum(cost(criterion, y[each], weight[each]) for each in (left, ~left))
                yield i, missing_left, (1 - sides / whole) * node.cost


def grow(criterion, n_outputs, n_rows, seed, check, name, monkeypatch):
    """Grow a few nodes, and return the number of cuts that `check` was given."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n_rows), *(random_column(rng, n_rows) for _ in "ab")])
    signal = (X[:, :1] > rng.normal()) * (seed % 3) + rng.normal(size=(n_rows, n_outputs))
    X[rng.random(X.shape) < 0.15 * (seed % 2)] = np.nan
    weight = [np.ones(n_rows), rng.integers(1, 9, n_rows), rng.lognormal(size=n_rows)][
        seed // 2 % 3
    ]
    if criterion in ("gini", "entropy"):
        tree, y = DecisionTreeClassifier(), (signal.clip(-1, 2) * 2 % (2 + seed % 4)).astype(int)
        columns = np.hstack([each[:, None] == np.unique(each) for each in y.T]).astype(float)
    else:
        tree = DecisionTreeRegressor()
        columns = y = np.exp(signal).round(seed % 3)
    counts, estimate = [], getattr(search, name)

    def estimate_and_check(grower, state, draw, rank, found):
        estimate(grower, state, draw, rank, found)
        for i, missing_left, gain in true_gains(grower, draw, rank, criterion, columns, weight):
            least = gain - grower.node.margin
            assert found.gain_bound >= least
            assert check(grower.node, state, draw, rank, i, missing_left) >= least
            counts.append(None)

    monkeypatch.setattr(search, name, estimate_and_check)
    with config_context(engine="numba"):
        tree.set_params(criterion=criterion, max_depth=2, min_samples_leaf=1 + seed % 5 // 3 * 4)
        tree.fit(X, y, weight)
    return len(counts)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("criterion", "n_outputs"),
    [*((name, n) for name in ("gini", "entropy", "squared_error") for n in (1, 3)), ("poisson", 1)],
)
def test_each_bin_bounds_the_cuts_in_it(criterion, n_outputs, seed, switch_off_jit, monkeypatch):
    def bound(node, bins, draw, rank, i, missing_left):
        return bins.gain_bound[(rank[i] - bins.base) >> bins.shift]

    switch_off_jit()
    monkeypatch.setattr(tuning, "PAIRS_UP_TO", 0)
    monkeypatch.setattr(tuning, "BINS_PER_ROOT", [0.5, 2.0, 8.0][seed % 3])
    assert grow(criterion, n_outputs, 90, seed, bound, "estimate_by_bins", monkeypatch) > 50


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("criterion", "n_outputs"),
    [*((name, n) for name in ("gini", "squared_error") for n in (1, 3)), ("poisson", 1)],
)
def test_pairs_bound_each_cut(criterion, n_outputs, seed, switch_off_jit, monkeypatch):
    def bound(node, paired, draw, rank, i, missing_left):
        return pairs._gains_of(node, paired, draw, missing_left)[i] * paired.gain_unit

    switch_off_jit()
    assert grow(criterion, n_outputs, 40, seed, bound, "estimate_by_pairs", monkeypatch) > 20
