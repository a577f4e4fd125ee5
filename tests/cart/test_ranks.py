import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arraywood._cart.ranks import rank_by_sorting


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(5))
def test_values_that_differ_in_their_last_bits_alone_are_ranked(seed, dtype):
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    centres = np.array([0.0, -0.0, 1.0, -0.3, limits.max / 2, limits.min / 2, np.nan], dtype)
    part = rng.choice(centres, (3, 500))
    part += np.spacing(part) * rng.integers(-9, 9, part.shape).astype(dtype)
    ranks, values, sizes = rank_by_sorting(part)
    expected = [np.unique(column, return_inverse=True) for column in part]
    assert_array_equal(ranks, [inverse for _, inverse in expected])
    assert_array_equal(values, np.concatenate([distinct for distinct, _ in expected]))
    assert_array_equal(sizes, [len(distinct) for distinct, _ in expected])
