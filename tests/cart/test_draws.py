import numpy as np
import pytest
from scipy.stats import chisquare

from arraywood._cart import draws
from arraywood._cart.jobs import Growing
from arraywood._cart.rules import Cuts
from arraywood._jit import engines


@pytest.mark.parametrize("by_sorting", [False, True])
def test_every_ordered_draw_is_equally_likely(by_sorting, monkeypatch):
    monkeypatch.setattr(draws, "draws_by_sorting", lambda *_: by_sorting)
    seeds = draws.child_seeds(draws.root_seeds(np.arange(6000)))
    drawn, counts = np.unique(draws.draw_features(seeds, 3, 5), axis=1, return_counts=True)
    assert drawn.shape == (3, 5 * 4 * 3)
    assert all(len(set(draw)) == 3 for draw in drawn.T)
    assert chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("n_features", [255, 256, 257, 70_000])
def test_draws_reach_the_last_feature_without_repeats(n_features):
    drawn = draws.draw_features(draws.root_seeds(np.arange(30_000)), 16, n_features)
    assert (drawn.min(), drawn.max()) == (0, n_features - 1)
    assert np.diff(np.sort(drawn, axis=0), axis=0).all()


@pytest.mark.parametrize("on_kernels", [False, True])
@pytest.mark.parametrize("n_draws", [1, 311, 312, 624, 5000])
@pytest.mark.parametrize("n_rows", [1, 2, 256, 257, 70_000])
def test_rows_are_those_that_numpy_draws(n_rows, n_draws, on_kernels):
    job, seeds = Growing("gini", False, Cuts.BEST), np.array([0, 7, 2**31 - 2])
    assert engines.uses_kernels(job, 0, "numba")
    weight = np.random.default_rng(0).lognormal(0, 3, n_rows) * (np.arange(n_rows) % 3 != 1)
    for given, chance in (None, None), (weight, weight / weight.sum()):
        drawn = (np.random.RandomState(seed).choice(n_rows, n_draws, p=chance) for seed in seeds)
        expected = [np.bincount(rows, minlength=n_rows) for rows in drawn]
        found = job.counts(draws.RowSampler(n_rows, n_draws, given), seeds, on_kernels)
        assert np.array_equal(found, expected)
