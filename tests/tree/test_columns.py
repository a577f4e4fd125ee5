"""Columns mean what they hold, whichever library or dtype holds it."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer

from arraywood import DecisionTreeClassifier, RandomForestClassifier, format_tree, load, save

SIZES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
AMOUNTS = [f"{1.25 * each:.2f}" for each in range(200)]


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def fitted(values, y, dtype=None, **settings):
    return DecisionTreeClassifier(**settings).fit(frame(values, dtype), y)


def test_text_that_is_all_numbers_is_numbers():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    as_text, as_numbers = (DecisionTreeClassifier().fit(each, y) for each in (X.astype(str), X))
    assert format_tree(as_text) == format_tree(as_numbers)
    assert as_text.feature_kinds_ is as_text.categories_ is None
    assert_array_equal(as_numbers.predict(X.astype(str)), y)


def test_digits_are_levels_on_request():
    for tree in (
        fitted(list("123"), [0, 1, 0], "category"),
        fitted(list("123"), [0, 1, 0], categorical_features=["c"]),
    ):
        assert format_tree(tree) == "c in {1, 3}\n  0\nc in {2}\n  1\n"


@pytest.mark.parametrize("blank", [" ", "", "NA", "null", "None", "nan"])
def test_blanks_among_numbers_are_missing(blank):
    tree = fitted([*AMOUNTS, blank], [0] * 200 + [1])
    assert format_tree(tree) == "c is not missing\n  0\nc is missing\n  1\n"


@pytest.mark.parametrize(
    "values",
    [["1", "2", "3+"], [*map(str, range(10)), "10+"], ["1_2", "2_1"], ["NA", "EU"], ["NA", "NA"]],
    ids=str,
)
def test_codes_are_levels(values):
    assert fitted(values, np.arange(len(values)) % 2).feature_kinds_ == ["levels"]


def test_ordered_categories_keep_their_order():
    values, y = ["low", "low", "mid", "mid", "high"], [0, 0, 0, 0, 1]
    tree = fitted(values, y, SIZES, monotonic_cst=[1])
    assert format_tree(tree) == "c <= mid\n  0\nc > mid\n  1\n"
    for dtype in SIZES, object, "category":
        assert tree.predict(frame(["top", "low"], dtype)).tolist() == [1, 0]
    assert fitted(values, y, SIZES, monotonic_cst=[-1]).get_n_leaves() == 1
    without_top = fitted(values, y, pd.CategoricalDtype(SIZES.categories[:3], ordered=True))
    assert without_top.predict(frame(["top"], SIZES)).tolist() == [1]


@pytest.mark.parametrize("step", [1, -1])
def test_ordered_numbers_place_new_ones(step):
    tens = np.arange(0, 100, 10)
    tree = fitted(tens, tens > 45, pd.CategoricalDtype(tens[::step], ordered=True))
    for dtype in None, "category":
        assert tree.predict(frame([5, 85, 42, 48], dtype)).tolist() == [0, 1, 0, 1]


def test_ordered_dates_and_intervals_place_new_ones():
    months = pd.date_range("2020", periods=4, freq="MS")
    tree = fitted(pd.Categorical(months[:3], ordered=True), [0, 0, 1])
    assert tree.predict(frame(months)).tolist() == [0, 0, 1, 1]
    tree = fitted(pd.qcut(np.arange(100), 4), np.arange(100) // 50)
    assert tree.predict(frame(pd.cut([5, 95], [0, 10, 90, 100]))).tolist() == [0, 1]


DAYS = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"])
SPELLINGS = [
    [np.float32([0.1, 0.2, 1 / 3]), [0.1, 0.2, 1 / 3]],
    [[Decimal("0.1"), Decimal("0.2"), Decimal("0.3")], [0.1, 0.2, 0.3], ["0.1", "0.2", "0.3"]],
    [[1, 2, 3], [1.0, 2.0, 3.0], ["1", "2", "3"], pd.array([1, 2, 3], "UInt8")],
    [[True, False, True], ["True", "False", "True"], [1, 0, 1]],
    [["a", "b", "c"], [b"a", b"b", b"c"]],
    [DAYS, DAYS.as_unit("s"), DAYS.date, DAYS.astype(str)],
    [pd.cut([1, 5, 9], 3).as_unordered(), pd.cut([1, 5, 9], 3).astype(str)],
]


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda each: str(each[0][0]))
def test_a_known_level_is_matched_in_any_dtype(spellings):
    for at_fit in spellings:
        tree = fitted(at_fit, [0, 1, 0], categorical_features=["c"])
        for later in spellings:
            assert tree.predict(frame(later)).tolist() == [0, 1, 0]
            assert tree.predict(frame(later, "category")).tolist() == [0, 1, 0]


def test_a_batch_of_codes_that_was_read_as_numbers():
    tree = fitted(["1", "2", "3+"], [0, 1, 0])
    assert tree.predict(frame([1, 2, 4, np.nan])).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("levels", "later", "message"),
    [
        (["1", "01"], [1], "could be any of"),
        ([2**60, 2**60 + 1], [2.0**60], "cannot hold levels"),
        ([1, 2], ["one"], "fitted on levels like 1"),
        (DAYS[:2], DAYS.tz_localize("UTC"), "fitted on levels like"),
    ],
)
def test_a_level_that_cannot_be_matched_is_refused(levels, later, message):
    with pytest.raises(ValueError, match=message):
        fitted(levels, [0, 1], "category").predict(frame(later))


def test_dates_have_one_unit_and_print_as_dates():
    days = pd.to_datetime(["2020-01-01", "2020-01-05", "2020-01-06", None])
    tree = fitted(days.as_unit("ns"), [0, 1, 2, 2])
    assert "c <= 2020-01-03\n" in format_tree(tree)
    assert "c <= 2020-01-05 12:00\n" in format_tree(tree)
    for later in days.as_unit("s"), days.date, days.strftime("%Y-%m-%d"), days.to_period("D"):
        assert tree.predict(frame(later)).tolist() == [0, 1, 2, 2]
        assert format_tree(fitted(later, [0, 1, 2, 2])) == format_tree(tree)
    for wrong in days.tz_localize("UTC"), [1.6e9]:
        with pytest.raises(ValueError, match="'c' must hold dates without a time zone"):
            tree.predict(frame(wrong))
    with pytest.raises(ValueError, match="'c' must hold numbers"):
        fitted([1, 2], [0, 1]).predict(frame(days))
    with pytest.raises(ValueError, match="date columns"):
        tree.to_sklearn()


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (DAYS[::2].tz_localize("Asia/Tokyo"), "2020-01-02 UTC"),
        (
            pd.to_datetime(["1900-01-01 00:00:00.1", "1900-01-01 00:00:00.3"]),
            "1900-01-01 00:00:00.200",
        ),
        (pd.to_timedelta([10, 20], "min"), "0 days 00:15:00"),
        (["0 days 00:10:00", "0 days 00:20:00"], "0 days 00:15:00"),
        (["9:00:00", "10:00"], "09:30"),
        (["2020.01.09", "2020.01.11"], "2020-01-10"),
        (["2020/1/9 9:00", "2020/1/11 9:00"], "2020-01-10"),
        (["2021-12", "2022/02"], "2022-01-01"),
        (["2020/01/01 9:00:00 UTC", "2020-01-01 11:00:00 +0100"], "2020-01-01 09:30 UTC"),
        (["2020-01-01 00:00:00.1234567", "9999-12-31 23:59:59.9999999"], "6010-01-01"),
        ([datetime.time(9), datetime.time(10)], "09:30"),
    ],
)
def test_other_times(values, text):
    assert format_tree(fitted(values, [0, 1])).startswith(f"c <= {text}\n")


def test_a_text_column_that_was_empty_in_training_takes_any_later_value():
    X = pd.DataFrame({"note": [None, None, "late", 5], "x": [0, 1, 0, 1]})
    assert DecisionTreeClassifier().fit(X[:2], [0, 1]).predict(X[2:]).tolist() == [0, 1]


def test_a_nested_column_is_refused_by_name():
    with pytest.raises(TypeError, match="Column 'c' must hold single values"):
        DecisionTreeClassifier().fit(pl.DataFrame({"c": [{"a": 1, "b": 2}] * 2}), [0, 1])


def test_every_library_gives_the_same_model(tmp_path):
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10**7, 200), "s")
    X = pd.DataFrame(
        {
            "text": rng.choice(list("abcdefghijkl"), 200),
            "level": pd.Categorical(rng.choice(list("xyz"), 200), list("zyxw")),
            "size": pd.Categorical.from_codes(rng.choice([0, 2, 3], 200), dtype=SIZES),
            "digits": rng.integers(0, 50, 200).astype(str),
            "whole": pd.array(rng.integers(0, 9, 200), "Int64"),
            "flag": pd.array(rng.random(200) < 0.5, "boolean"),
            "moment": moments.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "day": moments.date,
            "time": moments.time,
            "wait": moments - moments[0],
        }
    )
    X, y = X.mask(rng.random(X.shape) < 0.1, None), rng.integers(0, 3, 200)
    arrow = pa.Table.from_pandas(X)
    tables = [
        pa.concat_tables([arrow[:50], arrow[50:]]),
        pl.from_arrow(arrow).with_columns(
            pl.col("size").cast(str).cast(pl.Enum(list(SIZES.categories)))
        ),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
    ]
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    save(forest, tmp_path / "model")
    assert forest.feature_kinds_ == [
        *("levels", "levels", "ordered", "number", "number", "number"),
        *("zoned date", "date", "time of day", "duration"),
    ]
    for table in tables:
        other = RandomForestClassifier(5, random_state=0).fit(table, y)
        assert format_tree(other[0]) == format_tree(forest[0])
        assert_array_equal(load(tmp_path / "model").predict_proba(table), forest.predict_proba(X))
