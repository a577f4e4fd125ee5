"""Decision trees, and ways to read them."""

from arraywood.tree._classifier import DecisionTreeClassifier
from arraywood.tree._plot import plot_tree
from arraywood.tree._text import format_tree, tree_rules

__all__ = ["DecisionTreeClassifier", "format_tree", "plot_tree", "tree_rules"]
