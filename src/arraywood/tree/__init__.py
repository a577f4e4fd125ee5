"""Decision trees, and ways to read them."""

from arraywood.tree._estimators import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from arraywood.tree._export import export_text
from arraywood.tree._graphviz import export_graphviz
from arraywood.tree._plot import plot_tree
from arraywood.tree._text import format_tree, tree_rules

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "export_graphviz",
    "export_text",
    "format_tree",
    "plot_tree",
    "tree_rules",
]
