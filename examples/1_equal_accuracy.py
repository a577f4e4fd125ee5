"""
Equal accuracy is not equal predictions
=======================================

Two models can get the same share of rows right, and still be right about different rows. So a
replacement for a library has to be compared with it row by row. Here trees, gradient descent and
forests each stand beside scikit-learn's, and predict whether a flight will be late.
"""

# %%
import matplotlib.pyplot as plt
import pandas as pd
from sklearn import ensemble, linear_model, tree
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import arraywood
from arraywood.parity import cross_check

flights = pd.read_csv("data/flights.csv.xz").sample(8000, random_state=0)
X, y = flights.select_dtypes("number").drop(columns="late"), flights["late"]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)


def side_by_side(ours, theirs):
    """Fit two models, and count the test rows on which they disagree."""
    our_labels = ours.fit(X_train, y_train).predict(X_test)
    their_labels = theirs.fit(X_train, y_train).predict(X_test)
    return {
        "arraywood": (our_labels == y_test).mean(),
        "scikit-learn": (their_labels == y_test).mean(),
        "rows that differ": (our_labels != their_labels).sum(),
    }


# %%
# Trees by depth
# --------------
# The two accuracies stay together at every depth. The predictions do not: a deep tree has small
# nodes, in which several splits are equally good, and the libraries choose differently among them.

depths = [1, 2, 3, 5, 8, 12, 16, 24]
by_depth = pd.DataFrame(
    [
        side_by_side(
            arraywood.DecisionTreeClassifier(max_depth=depth),
            tree.DecisionTreeClassifier(max_depth=depth, random_state=0),
        )
        for depth in depths
    ],
    index=pd.Index(depths, name="depth"),
)
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
by_depth[["arraywood", "scikit-learn"]].plot(
    ax=left, style=["o-", "x--"], title="Test accuracy"
)
by_depth["rows that differ"].plot.bar(
    ax=right, rot=0, title="Rows that differ, of 2,000"
)

# %%
# :func:`~arraywood.parity.cross_check` follows each such row down both trees, and shows that they
# part at a tie. A worse split would be reported as a fault.

deep_tree = arraywood.DecisionTreeClassifier(max_depth=12)
print(cross_check(deep_tree, X_train, y_train, X_test))

# %%
# Gradient descent
# ----------------
# The textbook method has the accuracy of the optimum long before it has its loss. The default
# solver does not stop until it has proved that it is there.

scaler = StandardScaler().set_output(transform="pandas").fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

optimum = linear_model.LogisticRegression(tol=1e-10)
solvers = {
    f"{epochs} epochs": arraywood.LogisticRegression(
        solver="gd", learning_rate=1.0, max_iter=epochs, tol=0
    )
    for epochs in (20, 100, 1000)
}
solvers["default solver"] = arraywood.LogisticRegression()
compared = [side_by_side(each, optimum) for each in solvers.values()]
print(pd.DataFrame(compared, index=list(solvers)))

penalty = (optimum.coef_**2).sum() / 2 / len(X_train)
least_loss = log_loss(y_train, optimum.predict_proba(X_train)) + penalty
_, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.plot(
    range(1, 1001),
    solvers["1000 epochs"].loss_curve_,
    label="gradient descent",
)
ax.axhline(
    least_loss, color="C1", linestyle="--", label="scikit-learn's optimum"
)
ax.set(xscale="log", xlabel="epoch", ylabel="mean loss, with the penalty")
ax.legend()

# %%
# Hard and soft votes
# -------------------
# A textbook forest counts its trees' votes. scikit-learn's averages their probabilities, and so
# does ours by default. With shallow trees the two rules give about the same accuracy, but a vote
# turns "probably on time" into "certainly on time". A default is part of what a model means.

settings = {"max_depth": 4, "random_state": 0}
theirs = ensemble.RandomForestClassifier(**settings)
forests = {
    voting: arraywood.RandomForestClassifier(voting=voting, **settings)
    for voting in ("soft", "hard")
}
compared = [side_by_side(each, theirs) for each in forests.values()]
print(pd.DataFrame(compared, index=list(forests)))

_, ax = plt.subplots(figsize=(5, 4.2), layout="constrained")
for voting, forest in forests.items():
    late = forest.predict_proba(X_test)[:, 1]
    ax.scatter(
        theirs.predict_proba(X_test)[:, 1], late, s=6, label=f"{voting} voting"
    )
ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
ax.set(xlabel="scikit-learn's probability of being late", ylabel="arraywood's")
ax.legend()
plt.show()
