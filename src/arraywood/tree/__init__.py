"""Decision trees, and ways to read them."""

from arraywood.tree._classifier import DecisionTreeClassifier

__all__ = ["DecisionTreeClassifier"]
