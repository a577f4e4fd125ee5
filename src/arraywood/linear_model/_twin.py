"""Translating parameters to and from scikit-learn's logistic regression.

From 1.10, theirs takes ``alpha`` for ``1 / C``, has no ``penalty``, and marks what it has
deprecated by the default "deprecated".
"""

from typing import Any

from sklearn.linear_model import LogisticRegression as TheirClass

from arraywood._conversion import unfitted_twin
from arraywood._sklearn_private import allowed_options
from arraywood.linear_model._problem import DEPRECATED_DEFAULTS, penalty_of, setting


def their_solver(estimator: Any) -> str:
    """Return the solver with which the installed scikit-learn fits the same objective."""
    theirs = allowed_options(TheirClass, "solver")
    if estimator.solver in theirs:
        return str(estimator.solver)
    return "auto" if "auto" in theirs else "saga" if penalty_of(estimator).lasso else "lbfgs"


def logistic_twin(estimator: Any) -> Any:
    """Return scikit-learn's unfitted estimator for the same objective."""
    twin = unfitted_twin(estimator, TheirClass).set_params(solver=their_solver(estimator))
    defaults = TheirClass().get_params()
    for name in DEPRECATED_DEFAULTS.keys() & defaults.keys():
        is_default = name == "C" or setting(estimator, name) == DEPRECATED_DEFAULTS[name]
        setattr(twin, name, defaults[name] if is_default else setting(estimator, name))
    if "alpha" not in defaults:
        return twin.set_params(C=in_our_terms(estimator)["C"])
    ridge, lasso, _ = penalty_of(estimator)
    return twin.set_params(alpha=ridge + lasso, l1_ratio=lasso / (ridge + lasso) if lasso else 0.0)


def in_our_terms(estimator: Any) -> dict[str, Any]:
    """Return the parameters of our estimator or scikit-learn's, with `C` in place of `alpha`."""
    parameters = {"penalty": "deprecated"} | estimator.get_params()
    parameters |= {name: setting(estimator, name) for name in DEPRECATED_DEFAULTS}
    if (alpha := parameters.pop("alpha", 1)) != 1:
        parameters["C"] = 1 / alpha if alpha else float("inf")
    return parameters
