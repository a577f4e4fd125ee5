"""Logistic regression."""

from arraywood.linear_model._classifier import LogisticRegression

__all__ = ["LogisticRegression"]
