"""The parameters of trees and forests, each stated once: its valid values and its description."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from inspect import cleandoc
from numbers import Integral, Real
from textwrap import fill
from typing import Any, NamedTuple, TypeVar, dataclass_transform

from arraywood._sklearn_private import Interval, RealNotInt, StrOptions

Class = TypeVar("Class", bound=type)


class Parameter(NamedTuple):
    """Valid values in scikit-learn's notation, the type for a docstring, and the meaning."""

    valid: list[Any]
    type: str
    meaning: str


def choice(options: list[str], meaning: str) -> Parameter:
    """Return a parameter that takes one of some names."""
    return Parameter([StrOptions(set(options))], f"{{{', '.join(map(repr, options))}}}", meaning)


def at_least(least: int) -> Any:
    """Return the constraint on a whole number."""
    return Interval(Integral, least, None, closed="left")


_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_FRACTION = Interval(RealNotInt, 0, 1, closed="right")
TREE_PARAMETERS = {
    "splitter": choice(
        ["best", "random"], "Try every cut of each feature, or one cut drawn between its extremes."
    ),
    "max_depth": Parameter([at_least(1), None], "int", "Most splits on a path."),
    "min_samples_split": Parameter(
        [at_least(2), _FRACTION],
        "int or float",
        "Fewest distinct rows in a node that may split. A float is a fraction, rounded up.",
    ),
    "min_samples_leaf": Parameter(
        [at_least(1), Interval(RealNotInt, 0, 1, closed="neither")],
        "int or float",
        "Fewest distinct rows in a leaf. A float is a fraction of the rows, rounded up.",
    ),
    "min_weight_fraction_leaf": Parameter(
        [Interval(Real, 0, 0.5, closed="both")], "float", "Least share of the weight in a leaf."
    ),
    "max_features": Parameter(
        [at_least(1), _FRACTION, StrOptions({"sqrt", "log2"}), None],
        "int, float, {'sqrt', 'log2'} or None",
        "Features drawn for each node. Drawing goes on until one of them is not constant.",
    ),
    "random_state": Parameter(["random_state"], "int, RandomState or None", "Seeds every draw."),
    "max_leaf_nodes": Parameter(
        [at_least(2), None], "int", "Most leaves; the splits that gain most are made first."
    ),
    "min_impurity_decrease": Parameter(
        [_NOT_NEGATIVE],
        "float",
        "Least decrease for a split, weighted by the node's share of the total weight.",
    ),
    "class_weight": Parameter(
        [dict, list, StrOptions({"balanced"}), None],
        "dict, list of dict or 'balanced'",
        "Multiplies the sample weights. A list has one dict for each output.",
    ),
    "ccp_alpha": Parameter([_NOT_NEGATIVE], "float", "Cost of a leaf in cost-complexity pruning."),
    "monotonic_cst": Parameter(
        ["array-like", None],
        "array-like of shape (n_features,)",
        "1, -1 or 0: the predicted number, or the probability of the second of two classes, must "
        "rise with the feature, must fall, or is free.",
    ),
    "categorical_features": Parameter(
        ["array-like", StrOptions({"from_dtype"}), None],
        "'from_dtype', array-like or None",
        "Columns to split into subsets of their levels: by default the categorical and text "
        "columns of a data frame, unless the text is all numbers or dates; or column names, "
        "indices, or a mask. An ordered category is cut in its order.",
    ),
    "categorical_split": choice(
        ["guarded", "best"],
        "In a column of more than 8 levels, pool those with a single row, discount the gain that "
        "chance explains, and grow leaves for unseen levels; or take the best subset as it is, "
        "which overfits such columns.",
    ),
    "handle_unknown": choice(
        ["ignore", "error"],
        "A level that fit never saw goes with the rare or the missing ones, or is an error that "
        "names the column and the value.",
    ),
    "tie_break": choice(
        ["lowest", "first_seen"],
        "Tied classes go to the first of `classes_`. With 'first_seen', a leaf takes the tied "
        "label that comes first among its training rows, and a forest its earliest tree's.",
    ),
}


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_parameters(public_module: str | None = None) -> Callable[[Class], Class]:
    """Make a class's annotated attributes, and those of its bases, its parameters.

    A public estimator also gets their constraints, from its ``_parameters`` tables. Its docstring
    gets their descriptions, and its bases' ``_attributes``, in place of ``{sections}``.
    """

    def decorate(kind: Any) -> Any:
        kind = dataclass(kw_only=True, eq=False, repr=False)(kind)
        if public_module is None:
            return kind
        bases = [vars(base) for base in reversed(kind.__mro__)]
        known = {name: each for base in bases for name, each in base.get("_parameters", {}).items()}
        kind._parameter_constraints = {each.name: known[each.name].valid for each in fields(kind)}
        lines = ["Parameters", "----------"]
        for each in fields(kind):
            _, type_name, meaning = known[each.name]
            lines.append(f"{each.name} : {type_name}, default={each.default!r}")
            lines.append(fill(meaning, 96, initial_indent="    ", subsequent_indent="    "))
        lines += ["", "Attributes", "----------"]
        lines += [cleandoc(base["_attributes"]) for base in bases if "_attributes" in base]
        kind.__doc__ = cleandoc(kind.__doc__ or "").replace("{sections}", "\n".join(lines))
        # Pickles then name the public class.
        kind.__module__ = public_module
        return kind

    return decorate
