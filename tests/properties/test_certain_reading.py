"""Known numbers and dates, written in many ways: a column is read to them, or it is refused."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arraywood import DecisionTreeRegressor, RandomForestRegressor
from arraywood.parity import cross_check

REFUSAL = re.compile(r"Column 'c', row \d+: .+ \w.+\.\n    \w.*X\['c'\] = ")


def frame(texts):
    return pd.DataFrame({"c": list(texts)})


def read(texts, later=None):
    """The numbers or seconds that a fit makes of some cells; None for levels."""
    X = texts if isinstance(texts, pd.DataFrame) else frame(texts)
    tree = DecisionTreeRegressor(max_depth=1).fit(X, X.index)
    if tree.categories_ is None:
        return tree._read(tree._model, X if later is None else frame(later))[:, 0]
    return None


def is_read_truly(texts, truth):
    """Whether a column is read. Anything but its true values or a refusal fails."""
    try:
        found = read(texts)
    except ValueError as error:
        message = str(error)
    else:
        assert found is not None, f"levels: {texts}"
        assert_allclose(found, truth, rtol=1e-15, err_msg=str(texts))
        return True
    assert REFUSAL.match(message), message
    return False


MARKS = [(".", ""), (".", ","), (".", "'"), (".", " "), (",", ""), (",", "."), (",", "\u00a0")]
UNITS = [
    *("{}", "{}", "{}", "{} EUR", "{} z\u0142", "{} kr", "{} km", "{}kg", "{} \u20ac", "\u20ac{}"),
    *("{}%", "{} mW", "{} MW", "CHF {}", "{} m\u00b2"),
]


def number_writer(rng, places, may_trim=True):
    (mark, group), unit = MARKS[rng.integers(len(MARKS))], rng.choice(UNITS)
    trims, has_brackets = may_trim and rng.random() < 0.4, rng.random() < 0.3

    def write(number):
        text = f"{abs(number):,.{places}f}"
        text = text.rstrip("0").rstrip(".") if trims and places else text
        text = unit.format(text.translate(str.maketrans({".": mark, ",": group})))
        return text if number >= 0 else f"({text})" if has_brackets else f"-{text}"

    return write


def numbers(rng, places):
    low, high = [(0, 10), (1, 999), (100, 9000), (1e3, 9e5), (10, 1e8), (-5000, 5000)][
        rng.integers(6)
    ]
    return np.unique(rng.uniform(low, high, rng.choice([15, 60, 300])).round(places))


def test_numbers_in_one_spelling():
    rng, outcomes = np.random.default_rng(0), []
    for places in rng.choice([0, 1, 2, 3, 4], 500):
        truth = rng.permutation(numbers(rng, places))
        outcomes.append(
            is_read_truly([*map(number_writer(rng, places), truth), "?"], [*truth, np.nan])
        )
    assert np.mean(outcomes) > 0.85


def test_numbers_in_two_spellings():
    rng = np.random.default_rng(1)
    for places in rng.choice([1, 2, 4], 400):
        # Trimmed, one writer's 2,988 could be the other's too, and nothing would show.
        writers = [number_writer(rng, places, may_trim=False) for _ in range(2)]
        truth = numbers(rng, places)
        is_other = rng.random(len(truth)) < rng.choice([0.05, 0.5])
        is_read_truly(
            [writers[int(other)](x) for x, other in zip(truth, is_other, strict=True)], truth
        )


DAMAGES = [
    lambda text: re.sub(r"(\d)(\D*)$", "\\1\u00b9\\2", text.replace("\u00b2", "")),
    lambda text: re.sub(r"(\d)(\D*)$", r"\1-\2", text),
    lambda text: re.sub(r"\d", lambda digit: digit[0] + "o", text, count=1),
    lambda text: re.sub(r"\d", lambda digit: digit[0] + "..", text, count=1),
    lambda text: f"{text}*",
    lambda text: f"--{text}",
    lambda text: f"({text}",
    lambda text: f"{text} - {text}",
]


def test_a_damaged_number_is_refused():
    rng = np.random.default_rng(2)
    for places in rng.choice([1, 2, 3], 400):
        truth = numbers(rng, places)
        texts, row = list(map(number_writer(rng, places), truth)), rng.integers(len(truth))
        texts[row] = DAMAGES[rng.integers(len(DAMAGES))](texts[row])
        assert not is_read_truly(texts, truth), texts[row]


FORMATS = [
    *(
        sign.join(order)
        for sign in "/-."
        for year in ("%Y", "%y")
        for order in (("%d", "%m", year), ("%m", "%d", year), (year, "%m", "%d"))
    ),
    *("%d %b %Y", "%d-%b-%y", "%y-%b-%d", "%B %d, %Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"),
]


def dates(rng):
    start = pd.Timestamp(rng.integers(1985, 2026), rng.integers(1, 13), rng.integers(1, 29))
    step, size = [("D", 9), ("D", 90), ("7D", 200), ("53D", 40), ("MS", 100), ("YS", 12)][
        rng.integers(6)
    ]
    return pd.date_range(start, periods=size, freq=step)


def seconds(days):
    return (days - pd.Timestamp(0)).total_seconds()


def test_dates_in_one_spelling():
    rng = np.random.default_rng(3)
    outcomes = []
    for spelling in rng.choice(FORMATS, 400).tolist():
        days = dates(rng)
        outcomes.append(is_read_truly(list(days.strftime(spelling)), seconds(days)))
    assert np.mean(outcomes) > 0.5


def test_dates_in_two_spellings_or_damaged():
    rng = np.random.default_rng(4)
    for _ in range(300):
        days = pd.date_range(dates(rng)[0], periods=120, freq="11D")
        one, other = (days.strftime(each) for each in rng.choice(FORMATS, 2).tolist())
        texts = list(np.where(rng.random(len(days)) < 0.5, one, other))
        # Nothing shows two orders that have the same signs and a short year.
        if re.sub(r"\d", "9", one[0]) != re.sub(r"\d", "9", other[0]) or len(one[0]) > 9:
            is_read_truly(texts, seconds(days))
        assert not is_read_truly([*one, re.sub(r"\d+", "77", one[0])], None)


SIXTY = [f"{each:,}" for each in range(1100, 7100, 100)]
MANY = list(map(str, range(10, 70)))
MONTHS = pd.date_range("2015", "2023-12", freq="MS")


@pytest.mark.parametrize(
    ("texts", "truth"),
    [
        (["1 200,500", "2 000", "999,250"], [1200.5, 2000, 999.25]),
        (["45,000", "1,200"], [45000, 1200]),
        (["950", "1,200", "12,500"], [950, 1200, 12500]),
        ([" $1,100.00 ", " $-   ", " $(20.50)"], [1100, 0, -20.5]),
        (["5 kg", "7 KG", "9 Kgs"], [5, 7, 9]),
        (["110V", "220V"], [110, 220]),
        (["01/01/2019", "01/01/2020"], [1546300800, 1577836800]),
    ],
    ids=lambda each: str(each[0]),
)
def test_cells_that_are_certain(texts, truth):
    assert_array_equal(read(texts), truth)


def test_bounds_keep_their_order():
    below, at, above = read(["<5", "5", ">5", *MANY])[:3]
    assert below < at == 5 < above
    assert above - below < 1e-14


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (MONTHS.strftime("%y-%m-%d"), "does not show which of its numbers is the day"),
        ([*MONTHS.strftime("%d/%m/%Y"), "01/13/2020"], "which of its numbers is the day"),
        (["13/02/2020", "14/02/2020", "01-03-2020"], "'01-03-2020' may have another order"),
        (MONTHS.strftime("%b-%y"), "'Jan-15' lacks a day or a year"),
        *(
            ([f"{each} {unit}" for each in ("850", "1.200", "12.500")] * 9, "decimals or thousands")
            for unit in ("EUR", "z\u0142", "kr", "km", "\u20ac", "$", "")
        ),
        (["45,251", "3,400"], "decimals or thousands"),
        ([*SIXTY, "1,5"], "row 60: '1,5' is not spelled like '1,100'"),
        ([*(each.replace(",", ".") for each in SIXTY), "1.5"], "row 60: '1.5'"),
        (["500 mW", "2 MW", "300 mW"] * 9, "'2 MW' has another unit than '500 mW'"),
        (["8 Mb", "2 MB", "3 Mb"], "another unit"),
        ([*MANY, "10\u2076"], "row 60"),
        ([*MANY, "849\u00b9"], "row 60"),
        ([*MANY, "1\u00bd"], "row 60"),
        (["1230.50-", "17.25", "8.00-"], "'1230.50-' cannot be read"),
        (["1.5", "2.5", "07"], "'07' cannot be read"),
    ],
    ids=lambda each: each if isinstance(each, str) else each[-1],
)
def test_a_refusal_names_the_cause_and_a_remedy_that_works(texts, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(texts)
    remedies = re.findall(r"\n    .*?: (X\[.*)", str(caught.value))
    assert remedies
    for remedy in remedies if "format=" not in remedies[0] or len(texts) == len(MONTHS) else []:
        exec(remedy, {"X": (X := frame(texts)), "pd": pd})
        # These have a second fault, which is named next.
        if texts[0] not in ("1230.50-", "1.100"):
            assert read(X[["c"]]) is not None


def test_each_remedy_for_an_open_mark_gives_its_numbers():
    texts = ["850 EUR", "(1.200 EUR)", "12.500 EUR"]
    with pytest.raises(ValueError, match="For thousands") as caught:
        read(texts)
    remedies = re.findall(r"\n    .*?: (X\[.*)", str(caught.value))
    for remedy, truth in zip(remedies, ([850, -1200, 12500], [850, -1.2, 12.5]), strict=True):
        exec(remedy, {"X": (X := frame(texts))})
        assert_array_equal(read(X), truth)


def test_the_table_can_show_the_mark():
    X = frame(["45,251", "3,400"])
    assert_array_equal(read(X.assign(other=[0.5, 1.5])), [45251, 3400])
    assert_array_equal(read(X.assign(other=["0,5", "1,5"])), [45.251, 3.4])


@pytest.mark.parametrize(
    "texts",
    [
        [f"{year}{outcome}" for year in range(1990, 2020) for outcome in ("WON", "LOST")] * 3,
        [*map(str, range(100, 200)), "136A"],
        [*map(str, range(100, 200)), "V57", "E888"],
        [f"rgb({each},{each + 9},200)" for each in range(95, 150)],
        [f"May {each} - Jun {each}" for each in range(1, 29)],
        ["<6m", ">6m"],
        ["-" * 20_000 + "x", "9" * 20_000 + "x", " " * 20_000 + "1:", "1"],
    ],
    ids=lambda texts: texts[-1][:9],
)
def test_codes_are_levels(texts):
    assert read(texts) is None


@pytest.mark.parametrize(
    ("texts", "certain", "truth", "unsure"),
    [
        (["850 EUR", "950 EUR"], "1.200,5 EUR", 1200.5, "1.200 EUR"),
        (["2020-01-01", "2020-02-01"], "13/01/1970", 12 * 86400, "01/02/2020"),
    ],
)
def test_a_later_cell_must_show_what_the_training_rows_did_not(texts, certain, truth, unsure):
    assert read(texts, [certain]) == truth
    with pytest.warns(UserWarning, match="not spelled as in training"):
        assert np.isnan(read(texts, [unsure]))


def test_a_later_cell_in_another_case_of_a_prefix_is_an_error():
    with pytest.raises(ValueError, match="in another unit"):
        read(["500 mW", "20 mW"], ["2 MW"])


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
def test_a_target_is_read_as_a_column_is(kind):
    X, y = np.arange(4)[:, None], [2.39, 10.98, 1200, -3]
    texts = pd.Series(["$2.39", "$10.98", "$1,200.00", "($3.00)"])
    model = kind(random_state=0).fit(X, texts)
    assert_array_equal(model.predict(X), kind(random_state=0).fit(X, y).predict(X))
    assert model.score(X, texts) == model.score(X, y)
    assert cross_check(DecisionTreeRegressor(), X, texts).ok
    with pytest.raises(ValueError, match=r"row 1: '1\.200' could .*\n.*: y = y\.str"):
        kind().fit(X, ["850", "1.200", "3", "4"])
    with pytest.raises(ValueError, match=r"row 3 holds 'free'\. For classes, use a classifier"):
        kind().fit(X, ["1", "2", "3", "free"])


def test_unusual_types_are_read_or_named():
    view, runs = pa.array(["a", None, "b"], pa.string_view()), pa.compute.run_end_encode([1, 1, 2])
    tables = [pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(each)}) for each in (view, runs)]
    for X in *tables, pl.DataFrame({"c": pl.Series([1, 1, 2], dtype=pl.Int128)}):
        assert DecisionTreeRegressor().fit(X, [0, 0, 1]).predict(X).tolist() == [0, 0, 1]
    either = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    with pytest.raises(TypeError, match="Column 'c' has a type that cannot be read"):
        DecisionTreeRegressor().fit(pa.table({"c": either}), [0])
