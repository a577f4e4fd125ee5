"""What all estimators share: safe fitting, and a versioned state for pickles and files."""

from abc import ABCMeta
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from sklearn.base import BaseEstimator

from arraywood._migrations import FORMAT_VERSION, migrated
from arraywood._sklearn_private import FIT_TIME_ATTRIBUTES, fit_context

Fit = TypeVar("Fit", bound=Callable[..., Any])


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


def check_method(method: Any) -> None:
    """Refuse an unknown `method` of ``predict_contributions``."""
    if method not in ("path", "shapley"):
        raise ValueError(f"method must be 'path' or 'shapley', not {method!r}.")


def all_or_nothing(fit: Fit) -> Fit:
    """Decorate ``fit`` to check the parameters, and to change nothing if it does not finish."""
    checked_fit = fit_context(prefer_skip_nested_validation=True)(fit)

    @wraps(fit)
    def guarded_fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return checked_fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, guarded_fit)


class Estimator(BaseEstimator, metaclass=ABCMeta):
    """Base of the estimators.

    Their state is their public attributes as they are, plus a description of the private ones
    in plain values and arrays. Private classes can then change without breaking what was stored.
    """

    #: Which migrations apply to a stored state.
    _family: ClassVar[str]
    #: Attributes that `_pack` describes instead of storing them as they are.
    _packed_attributes: ClassVar[tuple[str, ...]] = ()

    def _pack(self) -> dict[str, Any]:
        """Describe those of `_packed_attributes` that are set."""
        raise NotImplementedError

    def _unpack(self, packed: dict[str, Any]) -> None:
        """Rebuild what `_pack` described. The other attributes are already set."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        packed = self._pack()
        left_out = self._packed_attributes + FIT_TIME_ATTRIBUTES
        attributes = {name: value for name, value in vars(self).items() if name not in left_out}
        return {"format": FORMAT_VERSION, "attributes": attributes, "packed": packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrated(state, self._family)
        self.__dict__.update(state["attributes"])
        if state["packed"]:
            self._unpack(state["packed"])

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin
