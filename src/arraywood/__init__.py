"""Decision trees, random forests and logistic regression in whole-array NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arraywood._config import config_context, get_config, set_config, show_versions
    from arraywood._interop.converting import from_sklearn, to_sklearn
    from arraywood._interop.model_file import load, save
    from arraywood.ensemble import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestClassifierCV,
        RandomForestRegressor,
        RandomForestRegressorCV,
        plot_tuning,
    )
    from arraywood.linear_model import LogisticRegression, LogisticRegressionCV, plot_path
    from arraywood.parity._scores import compare_models
    from arraywood.tree import (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
        format_tree,
        plot_tree,
        tree_rules,
    )

__version__ = "0.4.0"
__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "LogisticRegression",
    "LogisticRegressionCV",
    "RandomForestClassifier",
    "RandomForestClassifierCV",
    "RandomForestRegressor",
    "RandomForestRegressorCV",
    "compare_models",
    "config_context",
    "format_tree",
    "from_sklearn",
    "get_config",
    "load",
    "plot_path",
    "plot_tree",
    "plot_tuning",
    "save",
    "set_config",
    "show_versions",
    "to_sklearn",
    "tree_rules",
]

# Names are imported on first use, so that a worker process, which needs only the engine, starts
# without the second that scikit-learn takes to import.
_HOMES = {
    "_config": ("config_context", "get_config", "set_config", "show_versions"),
    "_interop.converting": ("from_sklearn", "to_sklearn"),
    "_interop.model_file": ("load", "save"),
    "parity._scores": ("compare_models",),
    "ensemble": ["plot_tuning", *(name for name in __all__ if "Trees" in name or "Forest" in name)],
    "linear_model": ("LogisticRegression", "LogisticRegressionCV", "plot_path"),
    "tree": __all__,
}


def _imported(name: str) -> Any:
    if name in ("ensemble", "linear_model", "parity", "tree"):
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # If mypy saw this, it would let any name be imported.
    __getattr__ = _imported


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
