"""Fitted models: immutable, typed, and complete in themselves.

A fit builds one, and its estimator installs it in a single step. Predicting, explaining and
converting read only the model, so a refit in another thread cannot mix two of them.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from arraywood._columns.schema import Schema


@dataclass(frozen=True, eq=False)
class Model:
    """What all fitted models have."""

    schema: Schema

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public attributes that show this model."""
        return self.schema.attributes()

    def edited(self, attribute: str, value: Any) -> Self:
        """Return the model after a user has set a public attribute, or deleted it for None."""
        if attribute != "feature_names_in_":
            return self
        return replace(self, schema=self.schema.named(value))


class Contributions(NamedTuple):
    """A prediction taken apart: it is ``baseline + contributions.sum(axis=1)``.

    A regressor has no axis of classes, or one of outputs if it has several. A classifier with
    several outputs has a list of arrays in each field.

    Attributes
    ----------
    baseline : ndarray of shape (n_classes,)
        What the training rows predict as a whole.
    contributions : ndarray of shape (n_samples, n_features, n_classes)
    """

    baseline: Any
    contributions: Any


def checked_method(method: Any, as_explanation: bool) -> str:
    """Return the `method` that ``predict_contributions`` is to use, or refuse an unknown one."""
    if method is None:
        return "shapley" if as_explanation else "path"
    if method not in ("path", "shapley"):
        raise ValueError(f"method must be 'path' or 'shapley', not {method!r}.")
    return method
