"""
Prices with intervals
=====================

A forest predicts the nightly price of a hotel room, with an interval that should hold nine prices
in ten. Whether it does depends on how new the test rows are. So we hold rows out at random, by
travel agent, and by date.
"""

# %%
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.dates import DateFormatter
from sklearn.model_selection import GroupKFold, KFold

from arraywood import RandomForestRegressor

bookings = pd.read_csv("data/hotel_rates.csv.xz", parse_dates=["arrival"])
X, price = bookings.drop(columns="price"), bookings["price"]
print(bookings.iloc[0])


def held_out(X, folds):
    """Predict each fold's test rows from its training rows."""
    forest = RandomForestRegressor(30, min_samples_leaf=3, keep_targets=True, random_state=0)
    parts = []
    for train, test in folds:
        forest.fit(X.iloc[train], price.iloc[train])
        rows = X.iloc[test]
        low, high = forest.predict_quantiles(rows, [0.05, 0.95]).T
        parts.append(bookings.iloc[test].assign(guess=forest.predict(rows), low=low, high=high))
    return pd.concat(parts)


def scores(rows):
    """Return the mean error, and the coverage and width of the intervals."""
    return {
        "mean error": (rows["price"] - rows["guess"]).abs().mean(),
        "covered": rows["price"].between(rows["low"], rows["high"]).mean(),
        "width": (rows["high"] - rows["low"]).mean(),
    }


# %%
# Three tests
# -----------
# The intervals are calibrated on rows like the training rows, and on those they keep their
# promise. New agents and later dates are harder. Test in the way that the model will be used.

is_later = X["arrival"] >= "2017-07-03"
later = [(X.index[~is_later], X.index[is_later])]
tests = {
    "random rows": held_out(X, KFold(3, shuffle=True, random_state=0).split(X)),
    "new agents": held_out(X, GroupKFold(3).split(X, groups=X["agent"].fillna("none"))),
    "later dates": held_out(X, later),
}
print(pd.DataFrame(map(scores, tests.values()), index=list(tests)).round(2))

# %%
# Weekday and season
# ------------------
# A tree sees only the order of a date. To it, every day after the training rows is the same as the
# last, and nothing links this August to the one before. Columns that repeat supply that link. They
# replace the date, which would otherwise take their splits. The error nearly halves. Prices have
# also risen since last summer, which no forest can foresee, so the intervals still miss too many.

seasonal = X.drop(columns="arrival").assign(
    weekday=X["arrival"].dt.day_name(), day_of_year=X["arrival"].dt.day_of_year
)
forecasts = {"the date": tests["later dates"], "weekday and season": held_out(seasonal, later)}
print(pd.DataFrame(map(scores, forecasts.values()), index=list(forecasts)).round(2))

_, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (name, rows) in zip(axes, forecasts.items(), strict=True):
    daily = rows.groupby("arrival")[["price", "guess", "low", "high"]].mean()
    ax.fill_between(daily.index, daily["low"], daily["high"], alpha=0.2, label="90% interval")
    ax.plot(daily["guess"], label="predicted")
    ax.plot(daily["price"], "k.", label="paid")
    ax.set_title(f"From {name}")
    ax.xaxis.set_major_formatter(DateFormatter("%d %b"))
    ax.tick_params(axis="x", rotation=30)
axes[0].set_ylabel("mean price of the day, in euros")
axes[0].legend(loc="upper left")
plt.show()
