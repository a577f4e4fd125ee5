"""A table with every kind of column, and new rows that are awkward for a model of it."""

import numpy as np
import pandas as pd


def mixed_table(n_rows=400, n_towns=30):
    rng = np.random.default_rng(0)
    sizes = pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows).round(1),
            "town": [f"t{each}" for each in rng.zipf(1.3, n_rows) % n_towns],
            "size": pd.Categorical.from_codes(rng.integers(0, 3, n_rows), dtype=sizes),
            "shop": pd.Categorical(rng.integers(1, 5, n_rows) * 10),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
        }
    )
    score = (
        X.x + X.town.str[1:].astype(int) % 3 + X["size"].cat.codes + (X.shop == 20) + X.day.dt.month
    )
    for name in ("x", "town", "size", "shop"):
        X.loc[rng.random(n_rows) < 0.08, name] = np.nan
    return X, (score + rng.normal(size=n_rows) / 2).to_numpy()


def with_unseen(X):
    every = X.index.to_numpy()
    return X.assign(
        x=X.x + 0.05 * (every % 2),
        town=X.town.mask(every % 7 == 0, "nowhere"),
        size=X["size"].astype(object).mask(every % 11 == 0, "XL"),
        shop=X.shop.astype(float).mask(every % 5 == 0, 99),
    )
