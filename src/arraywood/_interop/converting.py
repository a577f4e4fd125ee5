"""Converting every model inside a pipeline, a search or any other holder, in either direction."""

import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.ensemble import BaseEnsemble
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from arraywood._interop.from_sklearn import fitted_from_sklearn, our_class, unfitted_from_sklearn
from arraywood._interop.to_sklearn import Ours, is_ours, sklearn_class, unfitted_equivalent

#: Our parameters that decide which model a fit gives, and that are lost in scikit-learn's class.
_LOST = (
    "categorical_features",
    "feature_sampling",
    "firth",
    "penalty_factor",
    "rule",
    "standardize",
    "tie_break",
    "voting",
)


def to_sklearn(estimator: Any) -> Any:
    """Return a copy of an estimator, with each of our models in it as scikit-learn's.

    The copy predicts what the original does, and needs no arraywood to be unpickled. Fitted anew,
    it takes only the parameters that scikit-learn has, also in a search's grid.

    Parameters
    ----------
    estimator : estimator
        One of our models, or anything that holds some: a ``Pipeline``, a search, a calibrated or
        stacked model, or a class of your own. It may be unfitted, and is not changed.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        For a model that scikit-learn cannot represent; see that model's ``to_sklearn``. Also if
        nothing is fitted, and a parameter such as ``standardize=True`` would be lost.
    TypeError
        If it holds a subclass of one of our models, whose own behaviour would be lost.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from arraywood import DecisionTreeClassifier
    >>> pipeline = make_pipeline(DecisionTreeClassifier()).fit([[1], [9]], ["a", "b"])
    >>> type(to_sklearn(pipeline)[-1]).__module__.split(".")[0]
    'sklearn'
    """
    found = []

    def convert(part: Any) -> Any:
        if is_ours(part):
            found.append(part)
            return part.to_sklearn() if _is_fitted(part) else unfitted_equivalent(part)
        named = part if isinstance(part, type | FunctionType) else type(part)
        if str(named.__module__).partition(".")[0] == "arraywood" or sklearn_class(part):
            raise TypeError(
                f"to_sklearn cannot convert {named.__module__}.{named.__qualname__}, which needs "
                "arraywood. It converts instances of arraywood's own estimators, and no subclass."
            )
        return None

    converted = _copy_with(estimator, convert)
    if not found and not isinstance(estimator, BaseEstimator):
        raise TypeError(f"to_sklearn found no model in this {type(estimator).__name__}.")
    if not any(map(_is_fitted, found)):
        for model in found:
            _refuse_lost_settings(model)
    return converted


def from_sklearn(model: Any) -> Any:
    """Return a copy of an estimator, with each of scikit-learn's models that we have as ours.

    The copy predicts what the original does, also for missing values and for float64 values
    that the original would round across a threshold.

    Parameters
    ----------
    model : estimator
        A tree, forest, extra trees or logistic regression; or anything that holds some, as for
        `to_sklearn`. It is not changed. Subclasses stay as they are, and so do ensembles that make
        their own trees, such as gradient boosting.

    Returns
    -------
    estimator

    Raises
    ------
    TypeError
        If there is nothing to convert.
    ValueError
        For a model that ours cannot represent.
    """
    found = []

    def convert(part: Any) -> Any:
        if not isinstance(part, BaseEstimator):
            return None
        if our_class(type(part)):
            found.append(part)
            return fitted_from_sklearn(part) if _is_fitted(part) else unfitted_from_sklearn(part)
        # Only a holder that takes any estimator is sure to use no more than its public methods.
        takes_any = not isinstance(part, BaseEnsemble) or "estimator" in part.get_params(deep=False)
        return None if takes_any else _copy_with(part, lambda _: None)

    converted = _copy_with(model, convert)
    if not found:
        raise TypeError(
            "from_sklearn takes scikit-learn's own trees, forests, extra trees and logistic "
            f"regressions, and found none in this {type(model).__module__}.{type(model).__name__}."
        )
    return converted


def _is_fitted(model: object) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _refuse_lost_settings(model: Ours) -> None:
    given, defaults = model.get_params(), type(model)().get_params()
    for name in filter(given.__contains__, _LOST):
        if given[name] is not None and str(given[name]) != str(defaults[name]):
            raise ValueError(
                f"scikit-learn's {type(model).__name__} cannot be fitted with {name}="
                f"{given[name]!r}. Fit the model first, and then convert it."
            )


def _copy_with(whole: Any, replace: Callable[[Any], Any]) -> Any:
    """Return a deep copy in which each part is what `replace` gives for it, unless that is None.

    Pickling visits every part of any object, and lets one be set aside and put back. Classes and
    functions are set aside too, as they are, so that a lambda is no obstacle.
    """
    # By the identity of the original, which is kept so that no other part can take its address.
    set_aside: dict[int, tuple[Any, Any]] = {}

    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if id(part) not in set_aside:
                if (new := replace(part)) is None and not isinstance(part, type | FunctionType):
                    return None
                set_aside[id(part)] = part, part if new is None else new
            return id(part)

    class Reader(pickle.Unpickler):
        def persistent_load(self, identity: int) -> Any:
            return set_aside[identity][1]

    stream = io.BytesIO()
    Writer(stream).dump(whole)
    stream.seek(0)
    return Reader(stream).load()
