"""Random forests and extra trees, and forests that tune themselves."""

from typing import Any

from arraywood._estimator.parameters import one_of, parameter, with_parameters, without_parameters
from arraywood._interop.to_sklearn import pass_for_sklearns
from arraywood.ensemble._kinds import ForestClassifier, ForestRegressor
from arraywood.ensemble._plot import plot_tuning
from arraywood.ensemble._tuned import TunedForest
from arraywood.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestClassifierCV",
    "RandomForestRegressor",
    "RandomForestRegressorCV",
    "plot_tuning",
]


@with_parameters
class RandomForestClassifier(ForestClassifier):
    """A random forest of exact CART trees, with the interface of scikit-learn's.

    The same `random_state` gives the same bootstrap rows as scikit-learn. Among equally good
    splits the feature drawn first wins, so duplicate columns share their importance. The forest
    is bit-identical for any `n_jobs`, and whether grown at once or by `warm_start`.

    {sections}

    Examples
    --------
    >>> forest = RandomForestClassifier(random_state=0).fit([[1], [2], [8], [9]], [0, 0, 1, 1])
    >>> forest.predict([[0], [10]]).tolist()
    [0, 1]
    """

    _tree_class = DecisionTreeClassifier


@with_parameters
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees: a forest that tries one random cut in each drawn feature.

    {sections}
    """

    _tree_class = ExtraTreeClassifier

    bootstrap: bool = False


@with_parameters
class RandomForestRegressor(ForestRegressor):
    """A random forest of exact regression trees, with the interface of scikit-learn's.

    Rows and features are drawn as in `RandomForestClassifier`.

    {sections}

    Examples
    --------
    >>> forest = RandomForestRegressor(max_depth=1, keep_targets=True, random_state=0)
    >>> forest = forest.fit([[0], [1]] * 50, [1, 10, 2, 20, 3, 30] * 16 + [1, 10, 2, 20])
    >>> forest.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9]).tolist()
    [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]
    """

    _tree_class = DecisionTreeRegressor


@with_parameters
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: one random cut is tried in each drawn feature.

    {sections}
    """

    _tree_class = ExtraTreeRegressor

    bootstrap: bool = False


@with_parameters
@without_parameters(voting="soft", tie_break="lowest")
class RandomForestClassifierCV(TunedForest, ForestClassifier):
    """A random forest that tunes itself on out-of-bag rows, and calibrates its probabilities.

    A few small forests estimate the Brier score of each candidate: best or random cuts, a number of
    features drawn, and a size of nodes. The trees are then shared among the candidates that do
    best together. Where nothing can be told apart, they are those of `RandomForestClassifier`.

    {sections}

    Examples
    --------
    >>> X, y = [[each] for each in range(100)], ["low"] * 50 + ["high"] * 50
    >>> forest = RandomForestClassifierCV(random_state=0).fit(X, y)
    >>> forest.predict([[0], [99]]).tolist()
    ['low', 'high']
    >>> bool(0.9 < forest.predict_proba([[99]]).max() < 1)
    True
    """

    _tree_class = DecisionTreeClassifier
    _default_features = "sqrt"

    class_weight: Any = parameter(
        None,
        [dict, list, one_of("balanced"), None],
        "Multiplies the sample weights, also in the calibration: the probabilities are as if the "
        "classes were that much more common. A list has one dict for each output.",
    )


@with_parameters
@without_parameters(criterion="squared_error")
class RandomForestRegressorCV(TunedForest, ForestRegressor):
    """A random forest of regression trees that tunes and calibrates itself on out-of-bag rows.

    It chooses as `RandomForestClassifierCV` does, by the squared error. Its predictions stay within
    the range of the training targets.

    {sections}

    Examples
    --------
    >>> X, y = [[each] for each in range(100)], range(100)
    >>> forest = RandomForestRegressorCV(random_state=0).fit(X, y)
    >>> int(forest.settings_["n_trees"].sum())
    100
    """

    _tree_class = DecisionTreeRegressor
    _default_features = 1.0


pass_for_sklearns(RandomForestClassifier, RandomForestRegressor)
pass_for_sklearns(ExtraTreesClassifier, ExtraTreesRegressor)
