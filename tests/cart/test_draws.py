import numpy as np
import pytest
from scipy.stats import chisquare

from arraywood._cart import draws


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
