"""How often ``summary`` rejects on pure noise."""

import warnings

import numpy as np
from scipy.special import expit

from arraywood import LogisticRegression


def rows(n_rows, weight_spread=0.0):
    """Independent rows, perhaps with survey weights."""

    def draw(rng):
        weight = rng.lognormal(0, weight_spread, n_rows) if weight_spread else None
        return rng.normal(size=(n_rows, 3)), rng.random(n_rows) < 0.4, weight, None

    return draw


def groups(n_groups, *, varies_within, size_spread=0.0):
    """Groups that differ in their odds. The tested column varies within them, or only between."""

    def draw(rng):
        sizes = np.ceil(60 * rng.lognormal(0, size_spread, n_groups)).astype(int) + 5
        group = np.arange(n_groups).repeat(sizes)
        X = rng.normal(size=(len(group), 3))
        if not varies_within:
            X[:, 0] = rng.permutation(np.arange(n_groups) % 2)[group]
        return X, rng.random(len(group)) < expit(rng.normal(0, 0.5, n_groups)[group]), None, group

    return draw


CASES = {
    **{("nonrobust", f"{n} rows"): rows(n) for n in (40, 1000)},
    **{("robust", f"{n} rows"): rows(n) for n in (40, 1000)},
    **{("robust", f"{n} rows, very unequal weights"): rows(n, 1.5) for n in (100, 1000)},
    **{("cluster", f"{n} groups"): groups(n, varies_within=True) for n in (2, 5, 50)},
    **{
        ("cluster", f"{n} groups of very unequal sizes"): groups(
            n, varies_within=True, size_spread=1.2
        )
        for n in (5, 20, 50)
    },
    **{
        ("cluster", f"{n} groups, half of them treated"): groups(n, varies_within=False)
        for n in (4, 6, 20, 50)
    },
}


def p_values(cov_type, draw, n_fits):
    """Return the p-values of the first column; NaN where none is given."""
    rng, found = np.random.default_rng(0), np.full(n_fits, np.nan)
    for index in range(n_fits):
        X, y, weight, group = draw(rng)
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(C=np.inf).fit(X, y, weight)
            try:
                table = model.summary(X, y, weight, cov_type=cov_type, groups=group)
            except ValueError:
                continue
        found[index] = table["p_value"].iloc[1]
    return found


def on_noise(*_):
    """P-values of a column that is pure noise."""
    for (cov_type, data), draw in CASES.items():
        found = p_values(cov_type, draw, 4000)
        given = found[~np.isnan(found)]
        yield {
            "cov_type": cov_type,
            "data": data,
            "under 0.05": f"{(given < 0.05).mean():.1%}",
            "under 0.01": f"{(given < 0.01).mean():.1%}",
            "none given": f"{np.isnan(found).mean():.1%}",
        }
