"""Decision trees, random forests and logistic regression in whole-array NumPy."""

from arraywood.ensemble import RandomForestClassifier
from arraywood.tree import DecisionTreeClassifier

__all__ = ["DecisionTreeClassifier", "RandomForestClassifier"]
