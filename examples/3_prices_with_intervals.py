"""
Prices with intervals
=====================

A forest predicts the nightly price of a hotel room, with an interval that should hold nine prices
in ten. Whether it does depends on how new the test rows are. So we tell the forest what will be
new: a travel agent, or a date.
"""

# %%
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.dates import DateFormatter
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold

from arraywood import RandomForestRegressor

bookings = pd.read_csv("data/hotel_rates.csv.xz", parse_dates=["arrival"])
X, price = bookings.drop(columns="price"), bookings["price"]
print(bookings.iloc[0])


def held_out(folds, groups=None, **settings):
    """Predict each fold's test rows from its training rows."""
    forest = RandomForestRegressor(
        40, min_samples_leaf=3, oob_score=True, keep_targets=True, **settings
    )
    parts = []
    for train, test in folds:
        labels = None if groups is None else groups.iloc[train]
        forest.set_params(random_state=0)
        forest.fit(X.iloc[train], price.iloc[train], groups=labels)
        rows = bookings.iloc[test].assign(guess=forest.predict(X.iloc[test]))
        rows[["low", "high"]] = forest.predict_quantiles(
            X.iloc[test], [0.05, 0.95]
        )
        parts.append(rows.assign(out_of_bag=forest.oob_score_))
    return pd.concat(parts)


def scores(rows):
    """Return what the forest expected, what it got, and its intervals."""
    return {
        "out-of-bag R2": rows["out_of_bag"].mean(),
        "R2": r2_score(rows["price"], rows["guess"]),
        "covered": rows["price"].between(rows["low"], rows["high"]).mean(),
        "width": (rows["high"] - rows["low"]).mean(),
    }


def show(results):
    """Print the scores of several forests."""
    print(pd.DataFrame(map(scores, results.values()), list(results)).round(2))


# %%
# New agents
# ----------
# An agent's bookings are alike. A tree that draws rows has seen nearly every agent, so its
# out-of-bag rows speak of known agents. With ``groups``, each tree draws whole agents, and the
# out-of-bag score and the intervals speak of new ones.

agent = X["agent"].fillna("none")
by_agent = list(GroupKFold(3).split(X, groups=agent))
agents = {
    "rows drawn": held_out(by_agent),
    "agents drawn": held_out(by_agent, agent),
}
show(agents)

# %%
# Later dates
# -----------
# By its order alone, every day after the training rows is the same as the last. So by default a
# tree also gets the weekday and the day of the year, which link this August to the one before.
#
# Prices have also risen since last summer, which no forest can foresee. With months as groups, the
# intervals allow for as much as one month differs from the others. They still cover too little, and
# the forest warns that 13 months are too few for a 90% interval.

warnings.filterwarnings("ignore", "There are too few groups")
is_later = X["arrival"] >= "2017-07-03"
later = [(X.index[~is_later], X.index[is_later])]
forecasts = {
    "the order alone": held_out(later, date_parts=None),
    "the default": held_out(later),
    "months drawn": held_out(later, X["arrival"].dt.to_period("M")),
}
show(forecasts)

_, axes = plt.subplots(
    1, 3, figsize=(10, 3.6), sharey=True, layout="constrained"
)
for ax, (name, rows) in zip(axes, forecasts.items(), strict=True):
    daily = rows.groupby("arrival")[["price", "guess", "low", "high"]].mean()
    ax.fill_between(
        daily.index, daily["low"], daily["high"], alpha=0.2, label="90%"
    )
    ax.plot(daily["guess"], label="predicted")
    ax.plot(daily["price"], "k.", label="paid")
    ax.set_title(name.capitalize())
    ax.xaxis.set_major_formatter(DateFormatter("%d %b"))
    ax.tick_params(axis="x", rotation=45)
axes[0].set_ylabel("mean price of the day, in euros")
axes[0].legend(loc="upper left")
plt.show()
