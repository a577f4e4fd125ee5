"""Building scikit-learn's counterpart of one of our estimators."""

from copy import deepcopy
from typing import Any

from arraywood._sklearn_private import set_numeric_columns

_ONLY_OURS = (
    *("categories_", "feature_kinds_", "is_categorical_"),
    *("loss_curve_", "separable_", "solver_"),
)


def unfitted_twin(estimator: Any, their_class: type) -> Any:
    """Return an instance of `their_class` with those of our parameters that it has."""
    ours = estimator.get_params(deep=False)
    ours.pop("categorical_features", None)
    shared = (name for name in their_class().get_params() if name in ours)
    return their_class(**{name: deepcopy(ours[name]) for name in shared})


def fitted_twin(estimator: Any, twin: Any) -> Any:
    """Give an unfitted scikit-learn estimator our plain fitted attributes, and return it."""
    set_numeric_columns(twin)
    for name, value in vars(estimator).items():
        if name.endswith("_") and not name.startswith("_") and name not in _ONLY_OURS:
            setattr(twin, name, deepcopy(value))
    return twin


def refuse_categories(estimator: Any) -> None:
    """Raise ValueError if a fitted tree or forest takes columns that are not numbers."""
    if estimator.feature_kinds_ is not None:
        names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
        pairs = zip(names, estimator.feature_kinds_, strict=True)
        columns = [name for name, kind in pairs if kind != "number"]
        raise ValueError(
            f"scikit-learn's trees cannot represent the categorical or date columns {columns}. "
            "Encode them, for example with OneHotEncoder, and fit again."
        )
