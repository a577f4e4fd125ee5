"""Random forests and extra trees."""

from arraywood.ensemble._classifiers import ExtraTreesClassifier, RandomForestClassifier
from arraywood.ensemble._regressors import ExtraTreesRegressor, RandomForestRegressor

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
