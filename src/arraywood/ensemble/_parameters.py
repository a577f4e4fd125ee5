"""The parameters that forests have beyond those of trees."""

from numbers import Integral

from arraywood._sklearn_private import Interval, RealNotInt, StrOptions
from arraywood.tree._parameters import TREE_PARAMETERS, Parameter, at_least, choice

FOREST_PARAMETERS = {
    "n_estimators": Parameter([at_least(1)], "int", "Number of trees."),
    "bootstrap": Parameter(
        ["boolean"],
        "bool",
        "Grow each tree on rows drawn with replacement. Weights are the chances of the draw.",
    ),
    "oob_score": Parameter(
        ["boolean", callable],
        "bool or callable",
        "Score each row by the trees that did not draw it: by accuracy or R squared, or by a "
        "function of the true and the predicted class indices or numbers.",
    ),
    "n_jobs": Parameter([Integral, None], "int", "Workers, as joblib counts them."),
    "verbose": Parameter(["verbose"], "int", "Print a line for each finished batch of trees."),
    "warm_start": Parameter(
        ["boolean"], "bool", "Keep the trees of the last fit, and add to them."
    ),
    "class_weight": Parameter(
        [*TREE_PARAMETERS["class_weight"].valid, StrOptions({"balanced_subsample"})],
        "dict, list of dict, 'balanced' or 'balanced_subsample'",
        "Multiplies the sample weights. The last balances each tree's own sample.",
    ),
    "max_samples": Parameter(
        [at_least(1), Interval(RealNotInt, 0, None, closed="neither"), None],
        "int or float",
        "Rows drawn for each tree. A float is a fraction of the total weight.",
    ),
    "feature_sampling": choice(
        ["node", "tree"], "Draw `max_features` columns anew for each node, or once for each tree."
    ),
    "voting": choice(["soft", "hard"], "Average the trees' class shares, or count their votes."),
    "keep_targets": Parameter(
        ["boolean"],
        "bool",
        "Keep the training targets in the model, as `predict_quantiles` needs.",
    ),
}
