"""Turning scikit-learn's fitted models into ours."""

from arraywood._importing.estimators import from_sklearn

__all__ = ["from_sklearn"]
