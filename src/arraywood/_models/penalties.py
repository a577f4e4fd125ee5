"""The penalty, or the grid of them, that our parameters or scikit-learn's ask for."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from arraywood._utils.arrays import Array

#: This very object means that C was not given; any other 1.0 was. Cloning keeps it, and a stored
#: state leaves it out. scikit-learn's checks allow no default of a type of our own.
DEFAULT_C = float("1")
DEFAULT_GRID_SIZE = 10
#: From 1.10, scikit-learn has the default "deprecated" for these.
DEPRECATED_DEFAULTS = {"C": DEFAULT_C, "dual": False, "intercept_scaling": 1}


class Logistic(Protocol):
    """A logistic regression, ours or scikit-learn's, with the parameters of every release."""

    solver: str
    fit_intercept: bool

    def get_params(self) -> dict[str, Any]:
        """Return all of its parameters."""


@runtime_checkable
class Regression(Logistic, Protocol):
    """One of a single penalty."""

    l1_ratio: float | None


@runtime_checkable
class Search(Logistic, Protocol):
    """One that tries several."""

    l1_ratios: Any


def setting(estimator: Logistic, name: str) -> Any:
    """Return one of our parameters or scikit-learn's, or the default that "deprecated" means."""
    value = getattr(estimator, name, "deprecated")
    return DEPRECATED_DEFAULTS[name] if isinstance(value, str) else value


class Penalty(NamedTuple):
    """The factors of ``||W||**2 / 2`` and of ``||W||_1`` beside the summed loss.

    `intercept_scaling` is set when the intercept is penalised too, as liblinear does it: as the
    weight of a column that holds this constant.
    """

    ridge: float
    lasso: float
    intercept_scaling: float | None = None

    @classmethod
    def of(cls, estimator: Regression) -> Self:
        """Return the penalty that an estimator asks for."""
        name, C = getattr(estimator, "penalty", "deprecated"), float(setting(estimator, "C"))
        ratio = {"l1": 1.0, "l2": 0.0}.get(name, estimator.l1_ratio or 0.0)
        strength = float(getattr(estimator, "alpha", 1)) if C == 1 else 1 / C
        strength = 0.0 if name is None or getattr(estimator, "firth", False) else strength
        return cls((1 - ratio) * strength, ratio * strength, intercept_scaling(estimator))

    @property
    def strength(self) -> float:
        """The sum of both factors, which is ``1 / C``."""
        return self.ridge + self.lasso


def intercept_scaling(estimator: Logistic) -> float | None:
    """Return the ``intercept_scaling`` if the intercept is penalised, and otherwise None."""
    is_penalised = estimator.solver == "liblinear" and estimator.fit_intercept
    return float(setting(estimator, "intercept_scaling")) if is_penalised else None


class Grid(NamedTuple):
    """The penalties that a cross-validation tries: each strength with each ratio."""

    #: The (strengths,) and their inverses, in the order given; and the (ratios,).
    alphas: Array
    Cs: Array
    l1_ratios: Array
    #: If so, a mean of several strengths is that of their inverses.
    is_given_in_Cs: bool

    @classmethod
    def of(cls, search: Search) -> Self:
        """Return the grid that an estimator asks for, or raise ValueError."""
        Cs = getattr(search, "Cs", "deprecated")
        if is_automatic(alphas := getattr(search, "alphas", DEFAULT_GRID_SIZE)):
            # A fit finds them. Until then, any strengths show what kind of penalty is asked for.
            alphas = getattr(search, "alphas_", [1.0])
        if is_given(Cs) and is_given(alphas):
            raise ValueError(
                "You must set either 'alphas' or 'Cs', but not both: alphas is 1 / Cs."
            )
        is_given_in_Cs = not (isinstance(Cs, str) or is_given(alphas))
        with np.errstate(divide="ignore", over="ignore"):
            if is_given_in_Cs:
                Cs = np.logspace(-4, 4, Cs) if isinstance(Cs, Integral) else _numbers(Cs, "Cs")
                alphas = 1 / Cs
            else:
                is_count = isinstance(alphas, Integral)
                alphas = np.logspace(4, -4, alphas) if is_count else _numbers(alphas, "alphas")
                Cs = 1 / alphas
        if not (Cs > 0).all():
            raise ValueError("Cs must be above 0, and alphas must be finite and at least 0.")
        return cls(alphas, Cs, _l1_ratios(search), is_given_in_Cs)


def named_as_dict(given: Any) -> Any:
    """Return a ``penalty_factor`` as it is; but a Series whose index has names, as a dict."""
    is_named = isinstance(given, pd.Series) and given.index.inferred_type == "string"
    return given.to_dict() if is_named else given


def penalty_factors(given: Any, names: Array | None, n_features: int) -> Array:
    """Return the (features,) multiples of the penalty that ``penalty_factor`` asks for."""
    if (given := named_as_dict(given)) is None:
        return np.ones(n_features)
    if isinstance(given, Mapping):
        position = dict(zip([] if names is None else names, range(n_features), strict=False))
        position |= {each: each for each in range(n_features)}
        if unknown := [each for each in given if each not in position]:
            columns = f"{n_features} unnamed columns" if names is None else f"{list(names[:50])}"
            raise ValueError(f"penalty_factor names {unknown}, but X has {columns}.")
        by_position = {position[each]: factor for each, factor in given.items()}
        given = [by_position.get(each, 1.0) for each in range(n_features)]
    factors = _numbers(given, "penalty_factor")
    if len(factors) != n_features:
        raise ValueError(
            f"penalty_factor has {len(factors)} numbers, but X has {n_features} columns."
        )
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(
            "penalty_factor must hold finite numbers of 0 or more. To leave a column out of the "
            "model, drop it from X."
        )
    return factors


def scoring_of(scoring: Any, *, chooses: bool) -> Any:
    """Return the scorer, or its name, that ``scoring`` stands for.

    By default a penalty is chosen by log loss, since accuracy cannot see a rare class. ``score``
    is still accuracy, as it is for every classifier.
    """
    if chooses and scoring == "warn":
        return "neg_log_loss"
    return "accuracy" if scoring in (None, "warn") else scoring


def has_lasso(estimator: Regression | Search) -> bool:
    """Whether either kind of estimator asks for a lasso, if only in part."""
    if isinstance(estimator, Search):
        return bool(_l1_ratios(estimator).any())
    return Penalty.of(estimator).lasso > 0


def is_automatic(alphas: Any) -> bool:
    """Whether ``alphas`` asks for a grid from the data."""
    return isinstance(alphas, str) and alphas == "auto"


def is_given(strengths: Any) -> bool:
    """Whether ``Cs`` or ``alphas`` has another value than its default."""
    is_count = isinstance(strengths, Integral)
    return bool(strengths != DEFAULT_GRID_SIZE) if is_count else not isinstance(strengths, str)


def has_l1_ratios(search: Search) -> bool:
    """Whether ``l1_ratios`` holds numbers. In scikit-learn 1.9, its default does not."""
    return not isinstance(search.l1_ratios, str | None)


def has_legacy_attributes(search: Search) -> bool:
    """Whether the results go in dicts by class. That is the default of 1.9, and not of 1.10."""
    return getattr(search, "use_legacy_attributes", False) in (True, "warn")


def _l1_ratios(search: Search) -> Array:
    name = getattr(search, "penalty", "deprecated")
    if name == "elasticnet" and not has_l1_ratios(search):
        raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
    ratios = _numbers(search.l1_ratios if has_l1_ratios(search) else [0], "l1_ratios")
    if not ((ratios >= 0) & (ratios <= 1)).all():
        raise ValueError(
            "l1_ratios must be an array-like of numbers between 0 and 1; "
            f"got l1_ratios={search.l1_ratios}"
        )
    return np.full_like(ratios, name == "l1") if name in ("l1", "l2") else ratios


def _numbers(given: Any, name: str) -> Array:
    """Return a parameter as (n,) floats."""
    numbers = np.asarray(given)
    if numbers.dtype.kind not in "biuf" or numbers.ndim != 1 or not len(numbers):
        raise ValueError(f"{name} must be an array-like of numbers, with at least one: {given!r}")
    return numbers.astype(np.float64)
