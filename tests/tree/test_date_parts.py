"""The time of day, the weekday and the day of the year of a date column."""

import pickle
from itertools import combinations
from math import comb

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.inspection import partial_dependence

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestRegressor,
    load,
    save,
    tree_rules,
)
from arraywood._columns.calendar import PART_NAMES, Clock, part_of
from arraywood.parity import assert_parity

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2018-01-01", "2021-12-31")
EARLIER = DAYS.year < 2021


def seconds_of(dates):
    return (dates - pd.Timestamp(0, tz=dates.tz)).total_seconds().to_numpy()


def traffic(n_rows=1500, zone="America/New_York"):
    """Three years of moments, a guarded column of levels, a number, and a target of them all."""
    rng = np.random.default_rng(1)
    when = pd.to_datetime(rng.integers(15 * 10**8, 16 * 10**8, n_rows), unit="s", utc=True)
    when = when.tz_convert(zone)
    X = pd.DataFrame({"road": rng.choice(list("abcdefghijk"), n_rows), "when": when})
    X["rain"] = rng.random(n_rows)
    y = 2.0 * (when.hour >= 8) + 2 * (when.day_of_week > 4) + 3 * when.month.isin([6, 7, 8])
    y = np.asarray(y) + X["rain"] + (X["road"] < "d")
    return X.assign(when=X["when"].mask(rng.random(n_rows) < 0.03)), y.to_numpy()


X, y = traffic()
FOREST = RandomForestRegressor(6, max_features=2, keep_targets=True, random_state=0)


def test_the_parts_are_those_of_the_calendar():
    dates = pd.to_datetime(RNG.integers(-9 * 10**9, 9 * 10**9, 20_000), unit="s")
    dates = dates.append(pd.date_range("1899-12-25", "1900-03-05")).append(DAYS)
    in_leap_year = dates.day_of_year - 1 + ((dates.month > 2) & ~dates.is_leap_year)
    expected = seconds_of(dates) - seconds_of(dates.normalize()), dates.day_of_week, in_leap_year
    for name, values in zip(PART_NAMES, (*expected, dates.year), strict=True):
        assert_array_equal(part_of(seconds_of(dates), name), values)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Asia/Kolkata", "UTC"])
def test_a_clock_shows_the_zones_time(zone):
    moments = pd.date_range("1975", "2037", freq="1801min", tz="UTC").tz_convert(zone)
    clock = Clock.of(moments.tz, 0)
    moments = moments.append(
        pd.to_datetime(np.r_[clock.changes, clock.changes - 1], unit="s", utc=True).tz_convert(zone)
    )
    in_utc = seconds_of(moments.tz_convert("UTC"))
    assert_array_equal(clock.local(in_utc), seconds_of(moments.tz_localize(None)))


def test_later_dates_get_their_weekday_and_their_season():
    y = (
        3 * (DAYS.day_of_week > 4)
        + 2 * np.cos(DAYS.day_of_year / 58.1)
        + RNG.normal(0, 0.3, len(DAYS))
    )
    X, y = pd.DataFrame({"day": DAYS}), np.asarray(y)
    forest = RandomForestRegressor(20, random_state=0).fit(X[EARLIER], y[EARLIER])
    assert forest.date_parts_ == {"day": ["weekday", "day of the year", "year"]}
    assert forest.score(X[~EARLIER], y[~EARLIER]) > 0.95
    forest.set_params(date_parts=None).fit(X[EARLIER], y[EARLIER])
    assert forest.score(X[~EARLIER], y[~EARLIER]) < 0


def test_one_year_is_enough_for_a_season_and_a_steep_trend_keeps_the_order():
    X, season = pd.DataFrame({"day": DAYS}), np.asarray(np.cos(DAYS.day_of_year / 58.1))
    tree = DecisionTreeRegressor()
    assert tree.fit(X[:366], season[:366]).date_parts_ == {"day": ["day of the year", "year"]}
    assert tree.fit(X, season + X.index / 50).date_parts_ == {"day": ["day of the year"]}


def test_a_weekday_that_only_turns_another_column_round_is_found():
    X = pd.DataFrame({"day": DAYS, "x": RNG.normal(size=len(DAYS))})
    tree = DecisionTreeRegressor().fit(X, X["x"] * np.where(DAYS.day_of_week > 3, -4, 3))
    assert "weekday" in tree.date_parts_["day"]


@pytest.mark.parametrize("step", ["7h", "D", "MS"])
@pytest.mark.parametrize("n_rows", [13, 40, 400, 1200])
@pytest.mark.parametrize("shape", [lambda t: t, np.exp, lambda t: t > 0.7, np.zeros_like])
def test_a_pure_trend_gives_the_model_of_the_order_alone(step, n_rows, shape):
    dates = pd.date_range("1990-03-01", periods=n_rows, freq=step)
    time = seconds_of(dates) - seconds_of(dates)[0]
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"day": dates}), shape(time / time[-1]) * 1.0)
    assert tree.date_parts_ == {}


@pytest.mark.parametrize("span", [4 * 10**7, 2 * 10**8])
def test_dates_that_are_noise_seldom_get_parts(span):
    n_parts = 0
    for seed in range(40):
        dates = pd.to_datetime(np.random.default_rng(seed).integers(0, span, 400), unit="s")
        tree = DecisionTreeRegressor(max_depth=1).fit(X[:400].assign(when=dates), y[:400])
        n_parts += bool(tree.date_parts_)
    assert n_parts <= 3


@pytest.mark.parametrize(
    ("flag", "rule"),
    [
        (lambda d: d.day_of_week > 4, "when's weekday > Friday"),
        (lambda d: d.hour >= 17, "when's time of day > 16:30"),
        (lambda d: (d.month == 12) & (d.day > 24), "when's day of the year > 24 December"),
    ],
)
def test_rules_are_in_the_calendars_words_and_the_zones_time(flag, rule):
    dates = pd.date_range("2019", "2022", freq="5h", tz="UTC").tz_convert("Europe/Berlin")
    tree = DecisionTreeClassifier(date_parts="all").fit(pd.DataFrame({"when": dates}), flag(dates))
    assert tree_rules(tree)["conditions"].tolist()[1:] == [rule]
    with pytest.raises(ValueError, match="parts of dates"):
        _ = tree.tree_.threshold


def test_a_year_prints_as_a_year():
    y = np.asarray(np.cos(DAYS.day_of_year / 58.1) + 0.5 * (DAYS.year > 2019))
    tree = DecisionTreeRegressor(max_depth=3).fit(pd.DataFrame({"day": DAYS}), y)
    assert (
        tree_rules(tree)["conditions"]
        .str.contains("day's year > 2019( |$)".replace("(", "(?:"))
        .any()
    )


@pytest.mark.parametrize(
    "forest", [FOREST, ExtraTreesRegressor(4, feature_sampling="tree")], ids=str
)
def test_it_stays_one_column(forest, each_engine, tmp_path):
    forest = clone(forest).set_params(random_state=0).fit(X, y)
    expected = forest.predict(X)
    assert forest.date_parts_ == {"when": list(PART_NAMES)}
    assert forest.n_features_in_ == len(forest.feature_names_in_) == 3
    assert forest.feature_importances_.shape == forest[0].tree_.compute_feature_importances().shape
    assert forest.feature_importances_[1] > 0.7
    assert max(map(max, forest.estimators_features_)) == forest[0].tree_.feature.max() == 2
    assert_allclose(np.mean([tree.predict(X) for tree in forest], axis=0), expected)
    assert partial_dependence(forest, X[:50], ["rain"], grid_resolution=3)["average"].shape == (
        1,
        3,
    )
    for method in "path", "shapley":
        baseline, parts = forest.predict_contributions(X[:40], method)
        assert parts.shape == (40, 3)
        assert_allclose(baseline + parts.sum(axis=1), expected[:40])
    assert forest.predict_contributions(X[:4], as_explanation=True).data.shape == (4, 3)

    save(forest, tmp_path / "model")
    for stored in load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(stored.predict(X), expected)
    assert_array_equal(forest.predict(X[:30].to_dict("records")), expected[:30])
    assert_array_equal(forest.predict(X.assign(when=X["when"].dt.tz_convert("UTC"))), expected)
    assert_array_equal(clone(forest).fit(pl.from_pandas(X), y).predict(X), expected)
    session = onnxruntime.InferenceSession(forest.to_onnx().SerializeToString())
    seconds = seconds_of(pd.DatetimeIndex(X["when"]).tz_convert("UTC"))
    inputs = {"road": X["road"].to_numpy(object), "when": seconds, "rain": X["rain"].to_numpy()}
    assert_array_equal(session.run(None, inputs)[0], expected)


def test_shapley_values_take_a_date_and_its_parts_as_one(each_engine):
    tree = DecisionTreeRegressor(max_depth=5).fit(X, y)
    trees, codes = tree._model.trees, tree._read(tree._model, X[:3])
    column = tree._model.schema.column_of_feature

    def expected(row, known, node=0):
        if not trees.is_split[node]:
            return trees.values.value[0, node]
        feature, left = trees.feature[node], trees.left[node]
        if column[feature] in known:
            goes_right = trees.sends_right(np.array([node]), row[[feature]])[0]
            return expected(row, known, left + goes_right)
        weight = trees.values.weight
        return sum(weight[i] * expected(row, known, i) for i in (left, left + 1)) / weight[node]

    for row, found in zip(codes, tree.predict_contributions(X[:3], "shapley")[1], strict=True):
        for player in range(3):
            sets = (s for size in range(3) for s in combinations({0, 1, 2} - {player}, size))
            gains = (
                (expected(row, (*s, player)) - expected(row, s)) / comb(2, len(s)) for s in sets
            )
            assert found[player] == pytest.approx(sum(gains) / 3, abs=1e-12)


def test_shuffling_a_date_shuffles_its_parts():
    importance = clone(FOREST).fit(X, y).oob_permutation_importance(X, y)["mean"]
    assert importance.index.tolist() == list(X)
    assert importance["when"] > 1.2 * np.var(y - X["rain"] - (X["road"] < "d"))


def test_constraints_hold():
    forest = clone(FOREST).set_params(monotonic_cst=[0, 1, 0]).fit(X, y)
    rows = X.iloc[[0] * 900].assign(when=pd.date_range("2017", periods=900, freq="31h", tz="UTC"))
    assert forest.date_parts_ == {}
    assert (np.diff(forest.predict(rows)) >= 0).all()
    forest.set_params(monotonic_cst=[0, 0, -1]).fit(X, y)
    assert forest.date_parts_
    assert (np.diff(forest.predict(X.iloc[[0] * 50].assign(rain=np.arange(50) / 50))) <= 0).all()


def test_a_warm_start_keeps_the_parts():
    forest = clone(FOREST).set_params(warm_start=True, n_estimators=2).fit(X, y)
    forest.set_params(n_estimators=6).fit(X, y)
    assert_array_equal(forest.predict(X), clone(FOREST).fit(X, y).predict(X))


@pytest.mark.parametrize("model", [FOREST, DecisionTreeRegressor(monotonic_cst=[0, 0, 1])], ids=str)
def test_the_audit(model):
    assert assert_parity(model, X[:600], y[:600], X[600:700]).estimator.date_parts_


def test_weights_count_and_one_wild_target_does_not():
    days, is_weekend = DAYS[:300], DAYS.day_of_week[:300] > 4
    n_yes = RNG.binomial(20, np.where(is_weekend, 0.8, 0.2))
    counted = pd.DataFrame({"day": days.repeat(2)}), [1, 0] * 300, np.c_[n_yes, 20 - n_yes].ravel()
    assert DecisionTreeClassifier().fit(*counted).date_parts_ == {"day": ["weekday"]}
    y = np.where(np.arange(300) == 100, 1e6, 10 * is_weekend + RNG.normal(size=300))
    assert DecisionTreeRegressor().fit(pd.DataFrame({"day": days}), y).date_parts_


def test_a_late_jump_is_carried_forward():
    y = np.asarray(np.cos(DAYS.day_of_year / 58.1)) + 20 * (DAYS >= "2021-12-17")
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"day": DAYS}), y)
    assert tree.predict(pd.DataFrame({"day": pd.to_datetime(["2022-04-01"])})) > 15


def test_objects_keep_their_zone_and_text_says_that_it_has_utcs():
    tree = DecisionTreeRegressor(max_depth=3)
    expected = tree_rules(tree.fit(X, y))
    assert tree_rules(tree.fit(X.astype({"when": object}), y)).equals(expected)
    tree.fit(X.assign(when=X["when"].dt.strftime("%Y-%m-%dT%H:%M%z")), y)
    assert tree_rules(tree)["conditions"].str.contains("weekday in UTC").any()
