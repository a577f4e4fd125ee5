"""Translating parameters to and from scikit-learn's logistic regression.

From 1.10, theirs takes ``alpha`` for ``1 / C``, has no ``penalty``, and marks what it has
deprecated by the default "deprecated".
"""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression as TheirClass

from arraywood._conversion import unfitted_twin
from arraywood.linear_model._problem import THEIR_SOLVERS, penalty_of

_OUR_DEFAULTS = {"C": 1.0, "dual": False, "intercept_scaling": 1}


def their_solver(estimator: Any) -> str:
    """Return the solver with which scikit-learn fits the same objective."""
    if estimator.solver in THEIR_SOLVERS:
        return str(estimator.solver)
    return "saga" if penalty_of(estimator).lasso else "lbfgs"


def logistic_twin(estimator: Any) -> Any:
    """Return scikit-learn's unfitted estimator for the same objective."""
    twin = unfitted_twin(estimator, TheirClass).set_params(solver=their_solver(estimator))
    if "alpha" in twin.get_params():
        ridge, lasso, _ = penalty_of(estimator)
        unset = [name for name, value in _OUR_DEFAULTS.items() if getattr(twin, name) == value]
        twin.set_params(**dict.fromkeys(["C", *unset], "deprecated"))
        twin.set_params(alpha=ridge + lasso, l1_ratio=lasso / (ridge + lasso) if lasso else 0.0)
    return twin


def in_our_terms(estimator: Any) -> dict[str, Any]:
    """Return the parameters of our estimator or scikit-learn's, under our names."""
    parameters = {"penalty": "deprecated"} | estimator.get_params()
    alpha = parameters.pop("alpha", 1.0)
    defaults = _OUR_DEFAULTS | {"C": 1 / alpha if alpha else np.inf}
    return parameters | {
        name: defaults[name] for name in defaults if parameters[name] == "deprecated"
    }
