"""Decision trees, random forests and logistic regression in whole-array NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arraywood._scoring import compare_models
    from arraywood._storage import load, save
    from arraywood.ensemble import RandomForestClassifier
    from arraywood.linear_model import LogisticRegression
    from arraywood.tree import DecisionTreeClassifier, format_tree, plot_tree, tree_rules

__version__ = "0.1.0"
__all__ = [
    "DecisionTreeClassifier",
    "LogisticRegression",
    "RandomForestClassifier",
    "compare_models",
    "format_tree",
    "load",
    "plot_tree",
    "save",
    "tree_rules",
]

# Names are imported on first use, so that a worker process, which needs only the engine, starts
# without the second that scikit-learn takes to import.
_HOMES = {
    "DecisionTreeClassifier": "tree",
    "LogisticRegression": "linear_model",
    "RandomForestClassifier": "ensemble",
    "compare_models": "_scoring",
    "format_tree": "tree",
    "load": "_storage",
    "plot_tree": "tree",
    "save": "_storage",
    "tree_rules": "tree",
}


def __getattr__(name: str) -> Any:
    if name in ("ensemble", "linear_model", "parity", "tree"):
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
