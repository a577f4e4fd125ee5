"""Derivatives against finite differences, and finiteness at extreme scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from arraywood._logistic.curvature import Curvature
from arraywood._logistic.design import DesignMatrix
from arraywood._logistic.objective import Objective


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_derivatives(n_classes, container):
    rng = np.random.default_rng(0)
    n_scores = 1 if n_classes == 2 else n_classes
    Z, target = DesignMatrix(container(rng.normal(size=(3, 30)))), rng.integers(0, n_classes, 30)
    objective = Objective(
        Z, target, rng.dirichlet(np.ones(30)), n_scores, rng.random(3), np.zeros(3)
    )
    W, direction = rng.normal(size=(2, n_scores, 3))
    here, ahead, behind = (objective.at(W + step * direction) for step in (0, 1e-6, -1e-6))
    assert np.vdot(here.gradient, direction) == pytest.approx((ahead.value - behind.value) / 2e-6)
    curvature_, curvature = (ahead.gradient - behind.gradient) / 2e-6, Curvature.at(objective, here)
    assert_allclose(curvature.times(direction), curvature_, rtol=1e-6)
    assert_allclose(curvature.matrix() @ direction.ravel(), curvature_.ravel(), rtol=1e-6)
    assert_allclose(curvature.diagonal().ravel(), curvature.matrix().diagonal())
    free = rng.random(W.shape) < 0.6
    assert_allclose(curvature.matrix(free), curvature.matrix()[np.ix_(free.ravel(), free.ravel())])
    assert_allclose(curvature.root(free).T @ curvature.root(free), curvature.matrix(free))


@pytest.mark.parametrize(
    ("scores", "loss"),
    [
        ([1000, 1001, 0], np.log1p(np.e)),
        ([0, 5000, 0], 5000),
        ([5000], 5000),
        ([-5000], 0),
        ([50, 0, 0], 2 * np.exp(-50)),
    ],
)
def test_extreme_scores(scores, loss):
    objective = Objective(
        DesignMatrix(np.ones((1, 1))),
        np.array([0]),
        np.ones(1),
        len(scores),
        np.zeros(1),
        np.zeros(1),
    )
    point = objective.at(np.array(scores, dtype=float)[:, None])
    assert point.value == pytest.approx(loss, rel=1e-12, abs=0)
    assert np.isfinite(point.gradient).all()
