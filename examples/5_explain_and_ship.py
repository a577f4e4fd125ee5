"""
Explain and ship
================

A forest learns the species of penguins from a raw table. We explain it with shap's plots, answer a
request, and store it: alone, as an ONNX graph, and inside a pipeline.
"""

# %%
import tempfile
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import onnxruntime
import pandas as pd
import shap
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import arraywood

penguins = pd.read_csv("data/penguins.csv")
X, y = penguins.drop(columns="species"), penguins["species"]
forest = arraywood.RandomForestClassifier(random_state=0).fit(X, y)

# %%
# Explain
# -------
# One call gives exact Shapley values as shap's own ``Explanation``, with the names of the columns,
# levels and classes. First, what makes any penguin a Gentoo:

gentoo = forest.predict_contributions(X, as_explanation=True)[:, :, "Gentoo"]
shap.plots.beeswarm(gentoo, show=False)
plt.tight_layout()

# %%
# And what makes this one:

plt.figure()
shap.plots.waterfall(gentoo[200], show=False)
plt.tight_layout()

# %%
# Store the model, and answer a request
# -------------------------------------
# A model file holds no code, so it is safe to load. Our estimators take a dict as one row.

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "penguins")

arraywood.save(forest, path)
served = arraywood.load(path)
request = X.iloc[200].to_dict() | {"body_mass_g": None}
print(served.predict(request), served.predict_proba(request))

# %%
# Serve it without Python
# -----------------------
# The ONNX graph has an input for each column. Missing text is ``""``, and a missing number NaN.

session = onnxruntime.InferenceSession(forest.to_onnx().SerializeToString())
feed = {name: X[name].to_numpy(float) for name in X.select_dtypes("number")}
feed |= {
    name: X[name].to_numpy(object, na_value="") for name in ("island", "sex")
}
labels, probabilities = session.run(None, feed)
assert (labels == forest.predict(X)).all()

# %%
# Ship a whole pipeline
# ---------------------
# A ``Pipeline`` holds scikit-learn's objects too, so it goes through joblib or skops. joblib's
# files can run code when they are opened. skops opens only the types that you name.

encode = make_column_transformer(
    (OneHotEncoder(), ["island", "sex"]), remainder="passthrough"
)
pipeline = make_pipeline(
    encode, arraywood.RandomForestClassifier(random_state=0)
).fit(X, y)

joblib.dump(pipeline, path)
assert (joblib.load(path).predict(X) == pipeline.predict(X)).all()

skops.io.dump(pipeline, path)
served = skops.io.load(
    path, trusted=[arraywood.RandomForestClassifier, "numpy.dtype"]
)
print(served.predict(pd.DataFrame([request])))

folder.cleanup()
plt.show()
