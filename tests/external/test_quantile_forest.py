"""Our quantiles beside those of the quantile-forest package."""

import numpy as np
import pytest
from quantile_forest import RandomForestQuantileRegressor
from sklearn.metrics import mean_pinball_loss

from arraywood import RandomForestRegressor

RNG = np.random.default_rng(0)
X = RNG.random((6000, 4))
Y = 3 * X[:, 1] + (0.2 + 2 * X[:, 0]) * RNG.normal(size=6000)
QUANTILES = [0.05, 0.5, 0.95]


def both(columns, interpolation="linear", **settings):
    data = X[:, columns].astype(np.float32)
    ours = RandomForestRegressor(keep_targets=True, random_state=0, **settings)
    theirs = RandomForestQuantileRegressor(max_samples_leaf=None, random_state=0, **settings)
    options = {"weighted_leaves": True, "interpolation": interpolation}
    return (
        ours.fit(data[:2000], Y[:2000]).predict_quantiles(data[2000:], QUANTILES, calibrated=False),
        theirs.fit(data[:2000], Y[:2000]).predict(data[2000:], QUANTILES, **options),
    )


def test_in_the_same_leaves_ours_is_one_of_the_two_targets_that_theirs_lies_between():
    settings = {"n_estimators": 1, "bootstrap": False, "min_samples_leaf": 30}
    ours, lower = both([0, 1], "lower", **settings)
    _, higher = both([0, 1], "higher", **settings)
    assert ((ours == lower) | (ours == higher)).all()


@pytest.mark.parametrize("min_samples_leaf", [1, 10])
def test_forests_have_the_same_loss(min_samples_leaf):
    ours, theirs = both([0, 1, 2, 3], min_samples_leaf=min_samples_leaf)
    for index, quantile in enumerate(QUANTILES):
        mine, other = (
            mean_pinball_loss(Y[2000:], q[:, index], alpha=quantile) for q in (ours, theirs)
        )
        assert mine <= 1.03 * other
