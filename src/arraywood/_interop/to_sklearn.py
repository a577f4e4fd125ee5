"""Our estimators as scikit-learn's: unfitted with the same settings, or fitted."""

from collections.abc import Sequence
from copy import deepcopy
from importlib import import_module
from numbers import Integral
from typing import Any, Protocol, TypeGuard

import numpy as np

import arraywood
from arraywood._cart.trees import RARE
from arraywood._columns.parsing import CATEGORICAL_KINDS
from arraywood._columns.schema import Schema
from arraywood._interop.sklearn_private import (
    N_CODES,
    allowed_options,
    set_columns,
    set_sampler,
    storing_name,
    their_tree_of,
)
from arraywood._interop.tree_view import TreeView
from arraywood._models import Model
from arraywood._models.logistic import LogisticModel
from arraywood._models.penalties import (
    DEPRECATED_DEFAULTS,
    Grid,
    Penalty,
    Regression,
    Search,
    has_lasso,
    has_legacy_attributes,
    is_automatic,
    is_given,
    setting,
)
from arraywood._models.trees import ForestModel, TreeModel
from arraywood._utils.arrays import Array
from arraywood._utils.output import warn

_ONLY_OURS = (
    *("categories_", "feature_kinds_", "is_categorical_"),
    *("cv_results_", "loss_curve_", "separable_", "solver_"),
)
#: Two of their codes are kept for None and for unseen levels.
_MOST_LEVELS = N_CODES - 2


class Ours(Protocol):
    """What converting and saving ask of one of our estimators."""

    handle_unknown: str

    def get_params(self) -> dict[str, Any]:
        """Return its parameters."""

    def to_sklearn(self) -> Any:
        """Return it as scikit-learn's fitted estimator."""

    def _stored_model(self) -> Model | None: ...

    def __getstate__(self) -> dict[str, Any]: ...


def is_ours(value: object) -> TypeGuard[Ours]:
    """Whether a value is one of our public estimators, and of no subclass."""
    return type(value) is estimator_class(type(value).__name__)


def estimator_class(name: str) -> Any:
    """Return our public estimator of this name, or None."""
    kind = getattr(arraywood, name) if name in arraywood.__all__ else None
    return kind if isinstance(kind, type) else None


def their_namesake(kind: type) -> Any:
    """Return scikit-learn's class for a public one of ours; for a tuned forest, the plain one."""
    module = import_module(kind.__module__.replace("arraywood", "sklearn"))
    return getattr(module, kind.__name__, None) or getattr(module, kind.__name__.removesuffix("CV"))


def sklearn_class(estimator: object) -> Any:
    """Return `their_namesake` for one of our estimators, or None for another estimator."""
    for base in type(estimator).__mro__:
        if base.__module__.partition(".")[0] == "arraywood" and base.__name__ in arraywood.__all__:
            return their_namesake(base)
    return None


def pass_for_sklearns(*kinds: type) -> None:
    """Make our classes pass ``isinstance`` for scikit-learn's of the same names.

    They inherit nothing by that. Plots, partial dependence, shap, treelite, dtreeviz and eli5 ask.
    """
    for kind in kinds:
        their_namesake(kind).register(kind)


def is_tuned_forest(estimator: object) -> bool:
    """Whether one of our estimators is a forest that chooses its own settings."""
    return hasattr(estimator, "calibrate")


def takes_levels(their_class: type) -> bool:
    """Whether the installed scikit-learn's trees split on levels, as they do from 1.10."""
    return "categorical_features" in their_class().get_params()


def unfitted_equivalent(estimator: Ours) -> Any:
    """Return scikit-learn's estimator with the same settings, or those for the same objective."""
    kind, ours = sklearn_class(estimator), estimator.get_params()
    if isinstance(model := estimator._stored_model(), ForestModel) and model.settings:
        # Theirs can hold trees of several settings, but name only one.
        ours |= model.settings[0]._asdict()
    elif is_tuned_forest(estimator):
        raise ValueError(
            "scikit-learn has no forest that tunes itself. Fit the model first, with "
            "calibrate=False, and then convert it."
        )
    if is_automatic(ours.get("alphas")):
        if not hasattr(estimator, "alphas_"):
            raise ValueError(
                "scikit-learn has no alphas='auto'. Fit the model first, and then convert it."
            )
        ours["alphas"] = estimator.alphas_
    defaults = kind().get_params()
    shared = defaults.keys() & ours.keys() - {"categorical_features"}
    theirs = kind(**{name: deepcopy(ours[name]) for name in shared})
    if isinstance(estimator, Regression | Search):
        theirs.set_params(**_logistic_settings(estimator, kind))
    return theirs


def _logistic_settings(ours: Regression | Search, kind: Any) -> dict[str, Any]:
    """From 1.10, theirs takes ``alpha`` for ``1 / C``, and has "deprecated" as some defaults."""
    defaults = kind().get_params()
    settings: dict[str, Any] = {"solver": their_solver(ours, kind)}
    for name in DEPRECATED_DEFAULTS.keys() & defaults.keys():
        is_default = name == "C" or setting(ours, name) == DEPRECATED_DEFAULTS[name]
        settings[name] = defaults[name] if is_default else setting(ours, name)
    if isinstance(ours, Search):
        return settings | _grid_settings(ours, defaults)
    if "alpha" not in defaults:
        return settings | {"C": in_our_terms(ours)["C"]}
    penalty = Penalty.of(ours)
    ratio = penalty.lasso / penalty.strength if penalty.lasso else 0.0
    return settings | {"alpha": penalty.strength, "l1_ratio": ratio}


def _grid_settings(search: Search, defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the grid and the layout in the terms of the release that has these defaults."""
    ours, grid, settings = search.get_params(), Grid.of(search), {}
    if "alphas" not in defaults:
        given = ours["Cs" if grid.is_given_in_Cs else "alphas"]
        settings["Cs"] = given if grid.is_given_in_Cs or isinstance(given, Integral) else grid.Cs
    elif not is_given(ours["Cs"]):
        settings["Cs"] = defaults["Cs"]
    if "penalty" not in defaults:
        settings["l1_ratios"] = tuple(grid.l1_ratios.tolist())
    if ours["use_legacy_attributes"] != defaults["use_legacy_attributes"]:
        settings["use_legacy_attributes"] = has_legacy_attributes(search)
    return settings


def their_solver(ours: Regression | Search, kind: Any) -> str:
    """Return the solver with which scikit-learn's class fits the objective of our estimator."""
    theirs = allowed_options(kind, "solver")
    if ours.solver in theirs:
        return ours.solver
    return "auto" if "auto" in theirs else "saga" if has_lasso(ours) else "lbfgs"


def in_our_terms(estimator: Regression | Search) -> dict[str, Any]:
    """Return our logistic parameters or scikit-learn's, with `C` in place of `alpha`."""
    parameters = {"penalty": "deprecated", **estimator.get_params()}
    parameters |= {name: setting(estimator, name) for name in DEPRECATED_DEFAULTS}
    if (alpha := parameters.pop("alpha", 1)) != 1:
        parameters["C"] = 1 / alpha if alpha else float("inf")
    return parameters


def logistic_to_sklearn(estimator: Ours, model: LogisticModel) -> Any:
    """Return a fitted logistic regression as scikit-learn's."""
    _refuse_encoded_columns(model.schema, "logistic regression")
    if model.terms is not None:
        raise ValueError("scikit-learn's logistic regression has no terms for missing numbers.")
    theirs = _with_attributes(estimator, model)
    if model.term_deviations is not None:
        # A `SelectFromModel` around the model may ask for these.
        theirs.column_importances_ = model.importances()
    return theirs


def forest_to_sklearn(estimator: Ours, model: ForestModel, trees: Sequence[Any]) -> Any:
    """Return a fitted forest, whose ``estimators_`` are `trees`, as scikit-learn's."""
    if any(tree._fitted().is_voter for tree in trees):
        raise ValueError("scikit-learn's forest cannot represent voting='hard': it averages.")
    if getattr(model.trees.values, "first_seen", None) is not None:
        raise ValueError(
            "scikit-learn's forest cannot represent tie_break='first_seen': "
            "it gives every tie to the lowest class."
        )
    if model.calibration is not None:
        raise ValueError(
            "scikit-learn's forest cannot represent the calibration. Fit with calibrate=False, or "
            "use to_onnx()."
        )
    theirs = _with_columns(estimator, model, encodes=True)
    theirs.estimator_ = theirs.estimator
    theirs.estimators_ = [tree_to_sklearn(tree, tree._fitted(), encodes=False) for tree in trees]
    set_sampler(theirs, model.sampler)
    return theirs


def tree_to_sklearn(estimator: Ours, model: TreeModel, *, encodes: bool = True) -> Any:
    """Return a fitted tree as scikit-learn's. One that `encodes` reads raw columns."""
    theirs = _with_columns(estimator, model, encodes=encodes)
    trees, node = model.trees, model.node_numbers.argsort()
    n_levels = np.full(model.schema.n_columns, -1)
    # Their code c is our code `ours[feature][c]`.
    ours = {}
    for feature, (levels, order) in _sorted_levels(model.schema).items():
        unseen = RARE if model.schema.columns[feature].kind == "levels" else np.nan
        n_levels[feature] = len(levels)
        ours[feature] = np.full(N_CODES, float(unseen))
        ours[feature][: len(levels)] = np.nan
        ours[feature][: len(order)] = order
    has_levels = trees.is_split[node] & (n_levels.take(trees.feature[node]) >= 0)
    asked = node[has_levels]
    codes = np.array([ours[each] for each in trees.feature[asked].tolist()], dtype=np.float64)
    goes_left = ~trees.sends_right(asked.repeat(N_CODES), codes.ravel()).reshape(-1, N_CODES)
    view = TreeView.of(model)
    threshold = np.where(has_levels, np.nan, view._threshold)
    theirs.tree_ = their_tree_of(view, threshold, goes_left, n_levels)
    return theirs


def _with_attributes(estimator: Ours, model: Model) -> Any:
    """Return scikit-learn's estimator with our parameters and plain fitted attributes."""
    theirs = unfitted_equivalent(estimator)
    for name, value in (vars(estimator) | model.attributes()).items():
        if name.endswith("_") and not name.startswith("_") and name not in _ONLY_OURS:
            setattr(theirs, storing_name(type(theirs), name), deepcopy(value))
    return theirs


def _with_columns(estimator: Ours, model: TreeModel, *, encodes: bool) -> Any:
    """Return scikit-learn's tree or forest with all but its nodes."""
    allowed = CATEGORICAL_KINDS if takes_levels(sklearn_class(estimator)) else ()
    _refuse_encoded_columns(model.schema, "trees", allowed)
    theirs, categories = _with_attributes(estimator, model), None
    if encodes and model.needs_float64:
        warn(
            "scikit-learn rounds X to float32, which is too coarse for this model's splits, so "
            "some predictions will differ. Subtract an offset from the columns whose values are "
            "large and close together, and fit again; or use to_onnx()."
        )
    if found := _sorted_levels(model.schema):
        categories = [found[at][0] if at in found else None for at in range(model.schema.n_columns)]
    set_columns(theirs, categories, encodes=encodes, handle_unknown=estimator.handle_unknown)
    return theirs


def _refuse_encoded_columns(schema: Schema, what: str, allowed: tuple[str, ...] = ()) -> None:
    """Raise ValueError for columns that are neither numbers nor of the `allowed` kinds."""
    if names := [
        each.name for each in schema.encoded or () if each.kind not in ("number", *allowed)
    ]:
        raise ValueError(
            f"The installed scikit-learn's {what} cannot represent the categorical or date columns "
            f"{names}. Encode them, for example with OneHotEncoder, and fit again."
        )


def _sorted_levels(schema: Schema) -> dict[int, tuple[Array, Array]]:
    """Return each categorical column's levels as scikit-learn has them, and our codes of those.

    Theirs are sorted. Among text they take None for a level, so it is added, to go as missing does.
    """
    found = {}
    for feature, column in enumerate(schema.encoded or ()):
        if (levels := column.levels) is None:
            continue
        is_text = all(isinstance(each, str) for each in levels)
        is_plain = is_text or all(isinstance(each, int | float) for each in levels)
        if not (is_plain and 0 < len(levels) <= _MOST_LEVELS):
            raise ValueError(
                "scikit-learn's trees cannot represent the categorical column "
                f"{schema.feature_names[feature]!r}: they take from 1 to {_MOST_LEVELS} levels, "
                "all text or all numbers."
            )
        order = levels.argsort()
        found[feature] = np.append(levels[order], np.array([None] * is_text, object)), order
    return found
