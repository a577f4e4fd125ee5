"""Declaring a parameter: its default, its valid values and its meaning, all in one place.

::

    @with_parameters
    class Forest(TreeEstimator):
        verbose: int = parameter(0, ["verbose"], "Print a line for each batch of trees.")

The constructor, scikit-learn's checks and the docstring all follow from that. A subclass may give
an inherited parameter another default with a plain assignment.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from inspect import cleandoc, get_annotations, signature
from numbers import Integral, Real
from textwrap import wrap
from typing import Any, ClassVar, TypeVar, dataclass_transform

from arraywood._interop.sklearn_private import Hidden, Interval, RealNotInt, StrOptions
from arraywood._interop.to_sklearn import their_namesake

Class = TypeVar("Class", bound=type)

NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(RealNotInt, 0, 1, closed="right")
_TYPE_NAMES = {
    Integral: "int",
    Real: "float",
    RealNotInt: "float",
    dict: "dict",
    list: "list",
    callable: "callable",
    None: "None",
    "boolean": "bool",
    "verbose": "int",
    "random_state": "int, RandomState or None",
    "cv_object": "int, splitter or iterable",
    "array-like": "array-like",
}


def parameter(default: Any, valid: list[Any], meaning: str, *, positional: bool = False) -> Any:
    """Declare a parameter. `valid` lists constraints in scikit-learn's notation."""
    metadata = {"valid": valid, "meaning": meaning}
    return field(default=default, kw_only=not positional, metadata=metadata)


def choice(names: Sequence[str], meaning: str) -> Any:
    """Declare a parameter that takes one of some names, and by default the first."""
    return parameter(names[0], [one_of(*names)], meaning)


def one_of(*names: str) -> Any:
    """Return the constraint on a name."""
    return StrOptions(set(names))


def at_least(least: int) -> Any:
    """Return the constraint on a whole number."""
    return Interval(Integral, least, None, closed="left")


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(kind: Class) -> Class:
    """Make the parameters of a class, and those of its bases, its constructor and constraints.

    In its docstring, ``{sections}`` becomes their descriptions and the bases' ``_attributes``.
    """
    made: Any = dataclass(kw_only=True, eq=False, repr=False)(kind)
    bases = [vars(base) for base in reversed(kind.__mro__)]
    declarations = (
        each for base in bases for each in base.get("__dataclass_fields__", {}).values()
    )
    declared = {each.name: each.metadata for each in declarations if each.metadata}
    made._parameter_constraints = {each.name: declared[each.name]["valid"] for each in fields(made)}
    if "{sections}" in (kind.__doc__ or ""):
        _order_like_sklearn(made)
        lines = ["Parameters", "----------"]
        for each in signature(made).parameters.values():
            valid, meaning = declared[each.name].values()
            lines += [f"{each.name} : {_type_text(valid)}, default={each.default!r}"]
            lines += wrap(meaning, 96, initial_indent="    ", subsequent_indent="    ")
        lines += ["", "Attributes", "----------"]
        lines += [cleandoc(base["_attributes"]) for base in bases if "_attributes" in base]
        made.__doc__ = cleandoc(made.__doc__).replace("{sections}", "\n".join(lines))
    return made


def without_parameters(**values: Any) -> Callable[[Class], Class]:
    """Turn inherited parameters into constants of a class. This goes below `with_parameters`."""

    def fix(kind: Class) -> Class:
        kind.__annotations__ = get_annotations(kind) | dict.fromkeys(values, ClassVar)
        for name, value in values.items():
            setattr(kind, name, value)
        return kind

    return fix


def _order_like_sklearn(kind: Any) -> None:
    """List a public class's parameters as scikit-learn's class does, and then our own."""
    theirs = their_namesake(kind)
    places = {name: place for place, name in enumerate(["self", *signature(theirs).parameters])}
    own = signature(kind.__init__)
    in_order = sorted(
        own.parameters.values(), key=lambda p: (p.kind, places.get(p.name, len(places)))
    )
    kind.__init__.__signature__ = own.replace(parameters=in_order)


def _type_text(valid: list[Any]) -> str:
    """Word constraints as numpydoc does, such as "int, float or None"."""
    names = []
    for each in valid:
        if isinstance(each, StrOptions) and len(each.options) > 12:
            names.append("str")
        elif isinstance(each, StrOptions):
            names.append("{" + ", ".join(map(repr, sorted(each.options))) + "}")
        elif not isinstance(each, Hidden):
            names.append(_TYPE_NAMES[each.type if isinstance(each, Interval) else each])
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
