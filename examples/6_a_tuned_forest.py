"""
A forest that tunes itself
==========================

Will a flight be late? The answer is largely chance, so a default forest learns much noise, and
some of its probabilities are far too sure. A tuned forest needs no search to do better.
"""

# %%
from time import perf_counter

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import train_test_split

from arraywood import (
    RandomForestClassifier,
    RandomForestClassifierCV,
    plot_tuning,
)

flights = pd.read_csv("data/flights.csv.xz")
flights = flights.sample(20_000, random_state=0)
X, y = flights.drop(columns="late"), flights["late"]
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=3000, random_state=0
)

# %%
# One word more in the name
# -------------------------
# Both forests take the raw table. Lower is better for both losses.
forests = {
    "default": RandomForestClassifier(oob_score=True, random_state=0),
    "tuned": RandomForestClassifierCV(random_state=0),
}
results = {}
for name, forest in forests.items():
    start = perf_counter()
    forest.fit(X_train, y_train)
    seconds = perf_counter() - start
    chance = forest.predict_proba(X_test)
    results[name] = {
        "seconds": seconds,
        "out-of-bag accuracy": forest.oob_score_,
        "accuracy": forest.score(X_test, y_test),
        "Brier score": brier_score_loss(y_test, chance),
        "log loss": log_loss(y_test, chance),
    }
print(pd.DataFrame(results).round(3))

# %%
# What it chose
# -------------
# Each line is one small pilot forest, which scores every size of nodes.
# The rings are the candidates that got trees.
tuned = forests["tuned"]
print(tuned.settings_)
plot_tuning(tuned)
plt.show()

# %%
# Do the probabilities come true?
# -------------------------------
# On the diagonal, flights that get 30% are late 30% of the time.
_, ax = plt.subplots(figsize=(6, 5), layout="constrained")
for name, forest in forests.items():
    CalibrationDisplay.from_estimator(
        forest,
        X_test,
        y_test,
        n_bins=10,
        strategy="quantile",
        name=name,
        ax=ax,
    )
plt.show()
