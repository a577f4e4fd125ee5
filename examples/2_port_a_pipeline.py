"""
Port a pipeline by its imports
==============================

A typical scikit-learn program encodes its columns, searches over a forest's settings, and
calibrates the best one. To port it, change the import of the forest. Then check the result.
"""

# %%
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from arraywood.ensemble import RandomForestClassifier  # was: sklearn.ensemble
from arraywood.parity import cross_check

flights = pd.read_csv("data/flights.csv.xz").sample(6000, random_state=0)
X, y = flights.drop(columns=["late", "flight", "dest"]), flights["late"]
X_train, X_test, y_train, y_test = train_test_split(
    X, y, stratify=y, random_state=0
)

# %%
# The program
# -----------
# Nothing here knows whose forest it has.

encode = make_column_transformer(
    (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        ["carrier", "origin"],
    ),
    remainder="passthrough",
)
forest = RandomForestClassifier(50, class_weight="balanced", random_state=0)
pipeline = Pipeline([("encode", encode), ("forest", forest)])

grid = {
    "forest__min_samples_leaf": [1, 10],
    "forest__max_features": ["sqrt", 0.5],
}
search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(
    X_train, y_train
)
print(search.best_params_, f"AUC {search.best_score_:.3f}")

calibrated = CalibratedClassifierCV(search.best_estimator_, cv=3).fit(
    X_train, y_train
)

# %%
# Balanced class weights make the forest overstate the chance of a late flight. Calibration brings
# it back to the diagonal.

_, ax = plt.subplots(figsize=(5.5, 4.5), layout="constrained")
for name, model in {"as searched": search, "calibrated": calibrated}.items():
    CalibrationDisplay.from_estimator(
        model, X_test, y_test, n_bins=10, strategy="quantile", name=name, ax=ax
    )
    print(
        f"{name}: log loss {log_loss(y_test, model.predict_proba(X_test)):.3f}"
    )

# %%
# Is it the same model?
# ---------------------
# :func:`~arraywood.parity.cross_check` takes the whole pipeline, and fits it again with
# scikit-learn's forest at its end. Two forests draw different columns, so some rows differ, just as
# they would under another seed. The report checks that it is no more than that, and audits our
# trees against the training rows.

report = cross_check(search.best_estimator_, X_train, y_train, X_test)
print(report)
assert report.ok

# %%
# Drop the encoding
# -----------------
# Once it is ported, the forest can take the text columns as they are.

plain = RandomForestClassifier(**search.best_estimator_["forest"].get_params())
plain = CalibratedClassifierCV(plain, cv=3).fit(X_train, y_train)
print(
    f"no encoder: log loss {log_loss(y_test, plain.predict_proba(X_test)):.3f}"
)
plt.show()
