"""One reader decides what text holds, and later rows are read as the training rows were."""

import datetime
import pickle
import warnings
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_val_score

from arraywood import DecisionTreeClassifier, DecisionTreeRegressor, LogisticRegression, load, save

NUMBERS = np.random.default_rng(0).permutation(200) * 61.25 - 500
DAYS = pd.Timestamp("2019-11-20 08:00") + pd.to_timedelta(np.arange(90) * 1500, "min")


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(list(values), dtype=dtype)})


def fitted(values, dtype=None, **settings):
    return DecisionTreeRegressor(**settings).fit(frame(values, dtype), np.arange(len(values)))


def read(tree, X):
    return tree._read(tree._model, X)[:, 0]


def german(text):
    return text.translate(str.maketrans(".,", ",."))


AMOUNTS = {
    "R$": "R${:,.2f}".format,
    "attached": "{}kg".format,
    "apart": "{} bhp".format,
    "code": "USD {:.2f}".format,
    "rupees": "Rs.{:.2f}".format,
    "compound": "{} km/h".format,
    "squared": "{} m2".format,
    "degrees": "{} \N{DEGREE SIGN}C".format,
    "percent": lambda x: german(f"{x}%"),
    "euros": lambda x: german(f"{x:,.2f} \N{EURO SIGN}"),
    "spaces": lambda x: f"{x:,.2f}".replace(",", "\N{NO-BREAK SPACE}").replace(
        "-", "\N{MINUS SIGN}"
    ),
    "brackets": lambda x: f"${x:,}" if x >= 0 else f"(${-x:,})",
    "wide": lambda x: "".join(chr(ord(each) + 0xFEE0) for each in str(x)),
    "exponent": "{:.8e}".format,
}


@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize("n_values", [12, 200])
@pytest.mark.parametrize("name", AMOUNTS)
def test_amounts_in_one_unit_are_numbers(name, n_values, dtype, tmp_path):
    texts = [*map(AMOUNTS[name], NUMBERS[:n_values]), "?", "-", " "]
    expected = [*NUMBERS[:n_values], *[np.nan] * 3]
    save(tree := fitted(texts, dtype), tmp_path / "model")
    assert tree.feature_kinds_ is None
    for each in tree, load(tmp_path / "model"), pickle.loads(pickle.dumps(tree)):
        assert_array_equal(read(each, frame(texts * 20)), expected * 20)
        assert_array_equal([read(each, {"c": text})[0] for text in texts], expected)
        assert_array_equal(read(each, frame(expected)), expected)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_money_may_be_empty_in_a_batch(table):
    X = pd.DataFrame({"c": [f"${each}" for each in range(70)], "town": list("ab") * 35})
    tree = DecisionTreeRegressor().fit(X, np.arange(70))
    with pytest.warns(UserWarning, match="never saw"):
        assert np.isnan(read(tree, table({"c": [None] * 20, "town": ["c"] * 20}))).all()


@pytest.mark.parametrize("spelling", ["{0}Q{1}", "{0} Q{1}", "{0}-Q{1}", "Q{1} {0}"])
def test_a_quarter_is_its_first_day(spelling):
    quarters = pd.period_range("1998Q3", periods=20, freq="Q")
    texts = [spelling.format(each.year, each.quarter) for each in quarters]
    tree, seconds = fitted(texts), quarters.start_time.as_unit("s").astype("int64")
    assert tree.feature_kinds_ == ["date"]
    assert_array_equal(read(tree, frame(texts * 200)), np.tile(seconds, 200))
    assert_array_equal([read(tree, {"c": text})[0] for text in texts], seconds)


@pytest.mark.parametrize("spelling", ["{}:{:02}", "{}:{:02}:00"])
@pytest.mark.parametrize("longest", [30, 140])
def test_a_stopwatch_is_refused_with_a_line_that_mends_it(spelling, longest):
    parts = [(each % longest, each % 60) for each in range(200)]
    X = frame([*(spelling.format(*each) for each in parts), None])
    with pytest.raises(ValueError, match="is no time of day") as refusal:
        DecisionTreeRegressor().fit(X, np.arange(201))
    exec(str(refusal.value).splitlines()[1].partition(": ")[2])
    unit = 60 if spelling.endswith(":00") else 1
    assert_array_equal(X["c"].astype(float), [*(unit * (60 * a + b) for a, b in parts), np.nan])


def test_numbered_labels_are_no_dates():
    assert fitted(["2_11-20", "3_21-50", "4_51+"] * 9).feature_kinds_ == ["levels"]


def test_a_refusal_counts_the_odd_values():
    ranges = [f"13/01/2020 - {day}/02/2020" for day in range(14, 18)]
    with pytest.raises(ValueError, match="like the other dates, and nor can 3 more values"):
        fitted([*DAYS.strftime("%d/%m/%Y"), *ranges])


def test_a_word_among_many_numbers_is_missing():
    texts = [*map(str, NUMBERS), "unknown"]
    with pytest.warns(UserWarning, match=r"column 'c', words such as \['unknown'\] are read as"):
        tree = fitted(texts)
    assert_array_equal(read(tree, frame(texts)), [*NUMBERS, np.nan])


def test_an_array_of_text_and_a_series_get_advice():
    X = frame(["yes", "no"])
    with pytest.raises(ValueError, match="fit on the data frame itself"):
        DecisionTreeRegressor().fit(X.to_numpy(), X.index)
    with pytest.raises(ValueError, match="one row, as a Series"):
        fitted(X["c"]).predict(X.iloc[0])


@pytest.mark.filterwarnings("ignore:In column 'c', words")
def test_a_later_word_is_reported_unless_the_fit_saw_it(tmp_path):
    save(fitted([*map(str, NUMBERS), "unknown"]), tmp_path / "model")
    tree = load(tmp_path / "model")
    with pytest.warns(UserWarning, match="'abc', which is not spelled as in training"):
        assert np.isnan(read(tree, {"c": "abc"}))
    tree.set_params(handle_unknown="error")
    assert np.isnan(read(tree, frame(["Unknown", "?"]))).all()
    with pytest.raises(ValueError, match="'abc', which is not spelled as in training"):
        tree.predict({"c": "abc"})


@pytest.mark.filterwarnings("ignore:In column 'c', words")
def test_two_common_words_among_numbers_do_not_merge():
    assert fitted([*map(str, NUMBERS), *["low"] * 30, "LOW", "typo"]).feature_kinds_ is None
    with pytest.raises(ValueError, match="'high' and 'low' would both become missing"):
        fitted([*map(str, NUMBERS), *["low", "high"] * 30])


def test_a_point_in_money_is_not_taken_for_granted():
    euros = [f"{each} \N{EURO SIGN}" for each in ("950", "1.200", "2.500")]
    with pytest.raises(ValueError, match=r"row 1: .* could have decimals or thousands"):
        fitted(euros)
    X = frame(euros).assign(other=["1,5", "2", "3"])
    assert read(DecisionTreeRegressor().fit(X, X.index), X).tolist() == [950, 1200, 2500]
    assert read(fitted(["$3.459", "$3.199"]), {"c": "$2.999"}) == 2.999
    assert read(fitted([each.replace(".", ",") for each in euros]), {"c": 1200}) == 1200


@pytest.mark.parametrize(
    "texts",
    [
        [f"C{n:04}" for n in range(1000, 1100)],
        [f"C{n}" for n in range(100)],
        [f"SKU {n}" for n in range(1000, 1100)],
        [f"Store {n}" for n in range(50)],
        [f"{n}{seat}" for n in range(1, 30) for seat in "ABCD"],
        [f"{letter}{n}.9" for n in range(10, 40) for letter in "EIJ"],
        [f"{n:05}" for n in range(2000, 90_000, 500)],
        [str(10**17 + n) for n in range(50)],
        [f"1.{n % 9}.{n}" for n in range(10, 60)],
        ["01", "1", "001"],
        ["3.1", "3.10", "3.2"],
        ["<=50K", ">50K"],
        ["+", "-", "1", "2"],
        ["1st", "2nd", "3rd"],
        ["1 month", "3 months", "1 year"] * 5,
        ["2008-09", "2009-10", "2010-11", "2011-12"],
        ["18-24", "25-34"],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_stay_distinct_levels(texts):
    tree = fitted(texts)
    assert tree.feature_kinds_ == ["levels"]
    assert tree.categories_[0].tolist() == sorted(set(texts))


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %I:%M %p", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%Y %H:%M", "%d-%b-%y"),
        *("%B %d, %Y", "%d %B %Y", "%a, %d %b %Y %H:%M:%S", "%Y%m%dT%H%M%S", "%b %Y", "%m/%Y"),
        *("%Y-%m-%dT%H:%M:%S+02:00", "%Y\u5e74%m\u6708%d\u65e5"),
    ],
)
def test_dates_in_any_certain_spelling(spelling):
    texts = [*DAYS.strftime(spelling)]
    moments = pd.to_datetime(texts, format=spelling.replace("+02:00", "%z"), utc=True)
    expected = (moments - pd.Timestamp(0, tz="UTC")).total_seconds()
    tree = pickle.loads(pickle.dumps(fitted([*texts, "?"])))
    assert tree.feature_kinds_ == ["zoned date" if "+" in spelling else "date"]
    assert_array_equal(read(tree, frame(texts * 30)), expected.tolist() * 30)
    assert_array_equal([read(tree, {"c": text})[0] for text in texts], expected)


def test_clock_times_and_two_digit_years():
    assert read(fitted(["9:30 AM", "12:15 am"]), {"c": "1:00 PM"}) == 13 * 3600
    born = read(fitted(["11/24/67", "09/19/01"]), frame(["11/24/67", "09/19/01"]))
    assert pd.to_datetime(born, unit="s").year.tolist() == [1967, 2001]


@pytest.mark.parametrize("years", [range(1925, 2005), range(1931, 1936), [1927, 1945, 1960]])
def test_a_year_of_two_digits_that_could_be_in_either_century_is_refused(years):
    X = frame(f"24/11/{year % 100:02}" for year in years)
    with pytest.raises(ValueError, match=r"could be in 19\d\d or 20\d\d") as caught:
        DecisionTreeRegressor().fit(X, X.index)
    exec(str(caught.value).splitlines()[1].partition(": ")[2], {"X": X, "pd": pd})
    assert X["c"].dt.year.tolist()[-2:] == list(years)[-2:]


def test_a_later_year_of_two_digits_lies_near_the_training_years():
    for texts, year in (["24/11/45", "24/11/85"], 1935), (["24/11/95", "24/11/25"], 2035):
        tree = pickle.loads(pickle.dumps(fitted(texts)))
        assert pd.to_datetime(read(tree, {"c": "24/11/35"}), unit="s").year == year
    with pytest.warns(UserWarning, match="not spelled as in training"):
        assert np.isnan(read(fitted(["24/11/1935", "24/11/2005"]), {"c": "24/11/35"}))
    with pytest.raises(ValueError, match="holds '13/02/20'"):
        fitted(DAYS).predict({"c": "13/02/20"})


def test_one_error_names_every_ambiguous_column():
    X = pd.DataFrame(
        {
            "mass": [f"{x} kg" for x in range(47)] + ["3 lb"],
            "fine": range(48),
            "month": pd.date_range("2020", periods=48, freq="MS").strftime("%d/%m/%Y"),
            "typo": [*map(str, range(47)), "4o.5"],
            "day": [*DAYS[:47].strftime("%Y-%m-%d"), "2020-02-31"],
        }
    )
    with pytest.raises(ValueError, match="category dtype") as caught:
        DecisionTreeRegressor().fit(X, X.fine)
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines()[:-1:2] == [
        "Column 'mass', row 47: '3 lb' has another unit than '0 kg'.",
        "Column 'month', row 1: '01/02/2020' does not show which of its numbers is the day.",
        "Column 'typo', row 47: '4o.5' cannot be read like the other numbers.",
        "Column 'day', row 47: '2020-02-31' cannot be read like the other dates.",
    ]


@pytest.mark.parametrize(
    ("name", "other"), [("attached", "5 lb"), ("R$", "\N{EURO SIGN}5"), ("percent", "5")]
)
def test_a_later_cell_in_another_unit_is_an_error(name, other):
    tree = fitted(list(map(AMOUNTS[name], NUMBERS)))
    for X in {"c": other}, frame([other] * 3000):
        with pytest.raises(ValueError, match=r"Column 'c' .* in another unit"):
            tree.predict(X)


def test_the_decimal_mark_is_the_fits():
    assert read(fitted(["1,5", "2.250,75"]), {"c": "1.234"}) == 1234
    assert read(fitted(["1.5", "2,250.75"]), {"c": "1,234"}) == 1234


@pytest.mark.filterwarnings("ignore:Column 'c'")
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (["1", "2", "3"], ["4+", "many", "5-10", "04"]),
        (["4GB", "8GB"], ["512MB"]),
        (["2020-01-01", "2020-01-02"], ["soon"]),
        (["2008-09", "2009-10", "2011-12"], ["2012-13"]),
        (["1,200", "950"], ["1,2,3", "none"]),
    ],
)
def test_no_fold_fails_for_how_its_own_rows_were_read(usual, odd):
    for cell in odd:
        X = frame([*usual * 20, cell])
        scores = cross_val_score(
            DecisionTreeRegressor(), X, X.index, cv=KFold(3), error_score="raise"
        )
        assert np.isfinite(scores).all()


def test_a_later_cell_that_cannot_be_read_is_missing_with_a_warning():
    with pytest.warns(UserWarning, match="'5-10', which is not spelled as in training"):
        assert_array_equal(read(fitted(["1", "2"]), frame(["4+", "5-10"])), [4, np.nan])


def test_a_number_and_its_text_are_one_value():
    assert_array_equal(read(tree := fitted([0, "0", 1.5, "2"], object), frame(["0", 0])), [0, 0])
    tree = fitted([0, "0", "a", 7], object)
    assert tree.categories_[0].tolist() == [7, "0", "a"]
    assert_array_equal(read(tree, frame([0, "0", 7, "7"], object)), [1, 1, 0, 0])


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, LogisticRegression])
def test_case_and_spacing_match_exactly_one_level(kind):
    model = kind(handle_unknown="error").fit(frame(["yes", "no", "ab", "AB"] * 5), [1, 0, 0, 1] * 5)
    assert model.predict(frame(["Yes", "No "])).tolist() == [1, 0]
    assert model.predict({"c": " YES"}) == 1
    with pytest.raises(ValueError, match="'Ab', a level that fit never saw"):
        model.predict({"c": "Ab"})


def test_a_stored_model_of_format_2_matches_levels_exactly():
    state = DecisionTreeClassifier().fit(frame(["yes", "no", "no"]), [1, 0, 0]).__getstate__()
    old = DecisionTreeClassifier()
    old.__setstate__(state | {"format": 2})
    assert old.predict(frame(["Yes", "yes"])).tolist() == [0, 1]


def test_unseen_levels_are_warned_of_on_request_or_when_most_are():
    tree = fitted(["yes", "no"])
    with warnings.catch_warnings(action="error"):
        tree.predict(frame(["ja", *["yes"] * 20]))
        fitted([f"town {each}x" for each in "abcdefghijklmnop"]).predict(frame(["new"] * 20))
    for X in frame(["ja", "nein"] * 10), [{"c": "ja"}] * 20:
        with pytest.warns(UserWarning, match="Column 'c' holds 'ja'.* 20 of its 20 cells"):
            tree.predict(X)
    with pytest.warns(UserWarning, match="Column 'c' holds 'ja'"):
        tree.set_params(handle_unknown="warn").predict({"c": "ja"})


def test_close_numeric_levels_are_not_matched_through_float32():
    tree = fitted([20240101.5, 1000000.25], "category", handle_unknown="error")
    for unseen in 20240101.25, 1000000.26:
        with pytest.raises(ValueError, match="never saw"):
            tree.predict(frame([unseen]))


def test_the_hour_that_repeats_is_two_hours():
    zone = ZoneInfo("Europe/Paris")
    both = [datetime.datetime(2021, 10, 31, 2, 30, tzinfo=zone, fold=fold) for fold in (0, 1)]
    assert np.diff(read(fitted(both, object), frame(both, object))) == 3600


def test_other_containers():
    X = pd.DataFrame({"c": ["a", "b"], "x": [1.0, 2.0]})
    tree = DecisionTreeClassifier().fit(pa.RecordBatch.from_pandas(X), [0, 1])
    assert tree.feature_names_in_.tolist() == ["c", "x"]
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        tree.predict(pl.from_pandas(X).lazy())
    swapped = np.array([[1, 5], [2, 5]], ">f8")
    assert (
        DecisionTreeClassifier(categorical_features=[0]).fit(swapped, [0, 1]).score(swapped, [0, 1])
        == 1
    )


def test_brazils_dollar_sign_does_not_show_a_decimal_point():
    assert read(fitted(["R$1.234,50", "R$2.567"]), {"c": "R$1.234"}) == 1234
    with pytest.raises(ValueError, match="decimals or thousands"):
        fitted(["R$1.234", "R$2.567"])


@pytest.mark.parametrize(("texts", "day"), [("13/02/2020 14/02/2020", 1), ("02/13/2020", 2)])
def test_days_above_12_show_the_order_to_later_rows(texts, day):
    seconds = read(fitted(texts.split()), {"c": "01/02/2020"})
    assert pd.to_datetime(seconds, unit="s").day == day
