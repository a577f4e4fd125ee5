"""Building scikit-learn's counterpart of one of our estimators."""

from copy import deepcopy
from typing import Any

from scipy import sparse
from sklearn import get_config

from arraywood._arrays import Matrix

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
    for name, value in vars(estimator).items():
        if name.endswith("_") and not name.startswith("_") and name not in _ONLY_OURS:
            setattr(twin, name, deepcopy(value))
    return twin


def refuse_encoded_columns(estimator: Any, what: str, allowed: tuple[str, ...] = ()) -> None:
    """Raise ValueError if a fitted model takes columns that are neither numbers nor `allowed`."""
    kinds = getattr(estimator, "feature_kinds_", None) or []
    names = getattr(estimator, "feature_names_in_", range(len(kinds)))
    pairs = zip(names, kinds, strict=False)
    if columns := [name for name, kind in pairs if kind not in ("number", *allowed)]:
        raise ValueError(
            f"The installed scikit-learn's {what} cannot represent the categorical or date columns "
            f"{columns}. Encode them, for example with OneHotEncoder, and fit again."
        )


def preferred_sparse_type(matrix: Matrix) -> Matrix:
    """Return a CSR array as the type that scikit-learn's ``sparse_interface`` setting names."""
    is_matrix = get_config().get("sparse_interface") == "spmatrix"
    return sparse.csr_matrix(matrix) if is_matrix else matrix
