"""
A scorecard
===========

A scorecard is a model that people can read: a few facts, each worth some points. This one rates the
risk that a flight is late, from what is known when it is booked. A lasso picks the facts, and
cross-validation picks the lasso.
"""

# %%
import calendar

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from arraywood import LogisticRegression, LogisticRegressionCV, plot_path

flights = pd.read_csv("data/flights.csv.xz").sample(20_000, random_state=0)
X = flights[["carrier", "origin"]].assign(
    month=pd.Categorical.from_codes(
        flights["month"] - 1, calendar.month_abbr[1:]
    ),
    hour=flights["sched_dep_time"] // 100,
    thousand_miles=flights["distance"] / 1000,
)
y = flights["late"]

# %%
# Flights of one day share their weather. So a day's rows stay together, in the folds and in the
# test set.

day = flights["month"] * 100 + flights["day"]
is_test = flights["day"] % 2 == 0
X_train, X_test, y_train, y_test = (
    X[~is_test],
    X[is_test],
    y[~is_test],
    y[is_test],
)

# %%
# The path
# --------
# Each level gets a term of its own. ``standardize=True`` makes the penalty treat hours, miles and
# levels alike. As the penalty weakens, the terms come in one by one.

model = LogisticRegressionCV(
    alphas=np.logspace(3, 0, 20),
    l1_ratios=[1],
    cv=GroupKFold(5),
    standardize=True,
).fit(X_train, y_train, groups=day[~is_test])
plot_path(model)
print(
    f"test AUC {roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]):.3f}"
)

# %%
# The card
# --------
# A coefficient is the logarithm of an odds ratio. By custom, 20 points double the odds.

coef = (
    pd.Series(model.coef_[0], model.terms_)
    .loc[lambda each: each != 0]
    .sort_values()
)
print(
    pd.DataFrame(
        {"odds ratio": np.exp(coef), "points": 20 * coef / np.log(2)}
    ).round(2)
)

# %%
# Odds ratios with errors
# -----------------------
# A penalty shrinks the coefficients, so honest intervals come from a fit without one, on rows that
# had no say in the choice. Each level is then compared with its column's first. Errors that allow
# for the shared weather are much wider for the months.

kept = X_test[["month", "origin", "hour"]]
plain = LogisticRegression(alpha=0).fit(kept, y_test)
_, ax = plt.subplots(figsize=(6.5, 5), layout="constrained")
for name, groups, shift in (
    ("independent rows", None, 0),
    ("by day", day[is_test], 0.3),
):
    table = plain.summary(kept, y_test, groups=groups).drop(index="intercept")
    ratio, place = table["odds_ratio"], np.arange(len(table)) + shift
    errors = [
        ratio - table["odds_ratio_lower"],
        table["odds_ratio_upper"] - ratio,
    ]
    ax.errorbar(ratio, place, xerr=errors, fmt="o", markersize=4, label=name)
ax.axvline(1, color="grey", linewidth=0.8)
ax.set_yticks(place - 0.15, table.index)
ax.invert_yaxis()
ax.set_xlabel("odds ratio against January and EWR, with its 95% interval")
ax.legend(title="errors")
plt.show()
