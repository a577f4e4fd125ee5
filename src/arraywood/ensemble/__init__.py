"""Random forests."""

from arraywood.ensemble._forest import RandomForestClassifier

__all__ = ["RandomForestClassifier"]
