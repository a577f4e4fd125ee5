"""The inputs of an ONNX graph, read as `Schema.read` reads columns."""

import re
from contextlib import suppress
from itertools import starmap
from unicodedata import normalize

import numpy as np

from arraywood._cart.trees import RARE
from arraywood._columns.schema import Column, Schema
from arraywood._columns.spellings import MISSING_TEXTS
from arraywood._interop.onnx_graph import ML, Graph
from arraywood._utils.arrays import Array

#: The year 10,000. A date beyond it has been given in a finer unit than seconds.
_LAST_SECOND = 2.6e11
_SECONDS = {
    "date": "seconds since 1970",
    "zoned date": "seconds since 1970 in UTC",
    "duration": "seconds",
    "time of day": "seconds since midnight",
}
#: What Python takes for white space, in the regular expressions of ONNX.
_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
#: Levels with more characters in all would make regular expressions slow to load and to run.
_MOST_CHARACTERS = 5000


def encoded_input(graph: Graph, schema: Schema, handle_unknown: str) -> str:
    """Declare a model's inputs, and return them as (rows, columns) numbers and codes."""
    if schema.has_only_numbers:
        x = graph.input("X", np.float64, (schema.n_columns,), "numbers; NaN is missing")
    else:
        named = zip(schema.feature_names, schema.columns, strict=True)
        columns = (_column(graph, name, column, handle_unknown) for name, column in named)
        x = graph.add("Concat", *(graph.add("Unsqueeze", each, [1]) for each in columns), axis=1)
    return graph.refusing(x, graph.add("IsInf", x), "a number is infinite")


def _column(graph: Graph, name: str, column: Column, handle_unknown: str) -> str:
    """Declare one column, and return its (rows,) numbers, seconds or codes."""
    if not name:
        raise ValueError("An ONNX input needs a name, but a column has none.")
    if column.levels is None:
        meaning = f"{_SECONDS.get(column.kind, 'numbers')}; NaN is missing"
        x = graph.input(name, np.float64, (), meaning)
        if "date" not in column.kind:
            return x
        is_beyond = graph.add("Greater", graph.add("Abs", x), _LAST_SECOND)
        return graph.refusing(x, is_beyond, f"column {name} must be in seconds")
    are_numbers = len(column.levels) and all(isinstance(x, int | float) for x in column.levels)
    codes = (_number_codes if are_numbers else _text_codes)(graph, name, column, column.levels)
    is_unseen = graph.add("Equal", codes, float(RARE))
    if handle_unknown == "error":
        return graph.refusing(codes, is_unseen, f"column {name} holds an unseen level")
    return graph.add("Where", is_unseen, np.nan, codes) if column.kind == "ordered" else codes


def _number_codes(graph: Graph, name: str, column: Column, levels: Array) -> str:
    """Declare a column of levels that are numbers, and return its (rows,) codes."""
    if column.kind == "ordered" or any(float(each) != each for each in levels):
        raise ValueError(
            f"ONNX cannot represent the column {name!r}: its levels are numbers "
            + (
                "in an order of their own."
                if column.kind == "ordered"
                else "too large for float64."
            )
            + " Convert them to text."
        )
    code_of = {float(level): float(code) for code, level in enumerate(levels)}
    # A fraction may come in the other precision: 0.1 for 0.10000000149011612, or the reverse.
    for single in (np.float32(each) for each in levels if each % 1):
        for other in float(single), float(str(single)):
            with suppress(ValueError):
                code_of[other] = column.lookup.codes_of([other])[0]
    x = graph.input(name, np.float64, (), "levels; NaN is missing")
    codes = _looked_up(graph, x, [*code_of.values()], keys_tensor=np.array([*code_of]))
    return graph.add("Where", graph.add("IsNaN", x), np.nan, codes)


def _text_codes(graph: Graph, name: str, column: Column, levels: Array) -> str:
    """Declare a column of any other levels, and return its (rows,) codes."""
    texts = list(map(str, levels))
    if len(set(texts)) < len(texts):
        raise ValueError(
            f"ONNX cannot represent the column {name!r}: two levels are the same text."
        )
    # A text tensor has no null.
    missing = [each for each in MISSING_TEXTS if each not in texts]
    x = graph.input(name, object, (), f"levels; any of {missing} is missing")
    code_of = {text: float(code) for code, text in enumerate(texts)} | dict.fromkeys(
        missing, np.nan
    )
    level_of = {key: texts[code] for key, code in column.lookup.code_of_key.items()}
    is_long = sum(map(len, level_of)) > _MOST_CHARACTERS
    if is_long:
        cases = str, str.lower, str.upper, str.title
        usual = [
            case(text) + end for text in level_of.values() for case in cases for end in ("", " ")
        ]
        code_of = dict(zip(usual, column.lookup.codes_of(usual), strict=True)) | code_of
    codes = _looked_up(graph, x, [*code_of.values()], keys_strings=[*code_of])
    if is_long or not level_of:
        return codes
    rows = graph.add("Squeeze", graph.add("NonZero", graph.add("Equal", codes, float(RARE))), [0])
    patterns = list(starmap(_pattern, level_of.items()))
    place = _matching_place(graph, graph.add("Gather", x, rows), patterns)
    by_place = np.array([RARE, *column.lookup.code_of_key.values()], np.float64)
    return graph.add("ScatterElements", codes, rows, graph.add("Gather", by_place, place))


def _looked_up(graph: Graph, x: str, codes: list[float], **keys: Array | list[str]) -> str:
    """Return the (rows,) codes of values that equal a key, and `RARE` for the others."""
    values, default = np.array(codes, np.float64), np.array([RARE], np.float64)
    tensors = {"values_tensor": values, "default_tensor": default}
    return graph.add("LabelEncoder", x, domain=ML, **keys, **tensors)


def _pattern(key: str, level: str) -> str:
    """Return a regular expression for a level in any spacing, with its accents joined or apart."""
    forms = {key, level.lower(), normalize("NFD", key)}
    return "|".join(f"{_SPACE}+".join(map(re.escape, each.split())) for each in sorted(forms))


def _matching_place(graph: Graph, texts: str, patterns: list[str]) -> str:
    """Return which pattern each of (n,) texts matches in any case, counting from 1; or 0.

    ONNX can neither change a text's case without a locale, nor say which part of an expression
    matched. So each bit of the place has an expression, of the patterns in which that bit is set.
    """
    parts = []
    for bit in range(len(patterns).bit_length()):
        chosen = "|".join(each for place, each in enumerate(patterns, 1) if place >> bit & 1)
        matches = graph.add("RegexFullMatch", texts, pattern=f"(?i){_SPACE}*(?:{chosen}){_SPACE}*")
        parts.append(graph.add("Where", matches, 2.0**bit, 0.0))
    return graph.cast(graph.add("Sum", *parts), np.int64)
