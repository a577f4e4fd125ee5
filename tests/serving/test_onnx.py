import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import arraywood
from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier
from tests.helpers import real_set
from tests.serving.models import mixed_table, with_unseen

NAMES = [name for name in arraywood.__all__ if name.endswith(("Classifier", "Regressor"))]


def run(model, X):
    graph = model.to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    X = X.assign(day=(X.day - pd.Timestamp(0)).dt.total_seconds()) if "day" in X else X
    dtypes = {"tensor(string)": object, "tensor(double)": float}
    return session.run(
        None, {each.name: X[each.name].to_numpy(dtypes[each.type]) for each in session.get_inputs()}
    )


def assert_same(model, X, atol=0):
    first, *rest = run(model, X)
    assert_array_equal(first, model.predict(X))
    if rest:
        assert_allclose(rest[0], model.predict_proba(X), rtol=0, atol=atol)


def small(name, **settings):
    settings |= {"n_estimators": 6} if "Forest" in name or "Trees" in name else {}
    return getattr(arraywood, name)(random_state=0, **settings)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_towns", [5, 300])
def test_every_kind_of_column(name, n_towns):
    X, score = mixed_table(1500, n_towns)
    y = score * 1e6 if "Regressor" in name else np.array(["a", "b", "c"])[score.astype(int) % 3]
    assert_same(small(name).fit(X[:1000], y[:1000]), with_unseen(X))


@pytest.mark.parametrize("name", NAMES)
def test_rows_on_and_beside_a_threshold(name):
    X, y = real_set("iris")
    model = small(name).fit(X, y)
    thresholds = model._model.trees.threshold
    values = np.append(thresholds[np.isfinite(thresholds)], np.nan)
    values = np.concatenate([values, np.nextafter(values, 9), np.nextafter(values, -9)])
    assert_same(model, np.random.default_rng(0).choice(values, (3000, 4)))


@pytest.mark.parametrize(
    "settings", [{"voting": "hard"}, {"tie_break": "first_seen"}, {"max_depth": 2}], ids=str
)
def test_tied_votes(settings):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (600, 4)) * 1.0, rng.integers(0, 3, 600)
    assert_same(small("RandomForestClassifier", **settings).fit(X[:60], y[:60]), X)


def test_several_outputs_and_a_lone_leaf():
    X, y = real_set("iris")
    Y = np.column_stack([y, y == 1])
    forest = small("RandomForestClassifier").fit(X, Y)
    outputs = run(forest, X)
    assert_array_equal(np.column_stack(outputs[::2]), forest.predict(X))
    assert_array_equal(np.hstack(outputs[1::2]), np.hstack(forest.predict_proba(X)))
    assert_same(small("ExtraTreesRegressor").fit(X, Y), X)
    assert_same(DecisionTreeClassifier().fit(X, y > 5), X)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression(C, n_classes):
    X, score = mixed_table(1000, 4)
    y = score.astype(int) % n_classes
    for fitted_on in X, X.fillna({"x": 0}):
        assert_same(LogisticRegression(C=C).fit(fitted_on, y), with_unseen(X), atol=1e-12)
        numbers = LogisticRegression(C=C).fit(fitted_on[["x"]], y)
        assert_allclose(run(numbers, X[["x"]].to_numpy())[1], numbers.predict_proba(X[["x"]]))
    with pytest.raises(Exception, match="a number is missing"):
        run(LogisticRegression(C=C).fit(X[["x"]].fillna(0).to_numpy(), y), X[["x"]].to_numpy())
    assert_same(
        LogisticRegression().fit(*real_set("wine")).sparsify(), real_set("wine")[0], atol=1e-12
    )


def test_an_unseen_level_can_be_an_error():
    X, score = mixed_table()
    forest = RandomForestClassifier(3, handle_unknown="error").fit(X, score > 4)
    assert_same(forest, X)
    with pytest.raises(Exception, match="column town holds an unseen level"):
        run(forest, X.assign(town="nowhere"))


def test_columns_named_like_outputs_and_levels_named_like_missing():
    X = pd.DataFrame({"label": ["None", "Attached", np.nan, "nine"] * 3})
    assert_same(DecisionTreeClassifier().fit(X, [0, 1, 2, 3] * 3), X)


def test_what_cannot_be_represented(monkeypatch):
    huge = pd.DataFrame({"id": pd.Categorical([2**60, 2**60 + 1])})
    with pytest.raises(ValueError, match=r"'id'.*too large"):
        DecisionTreeClassifier().fit(huge, [0, 1]).to_onnx()
    with pytest.raises(ValueError, match="no type for labels"):
        DecisionTreeClassifier().fit([[0], [1]], pd.to_datetime(["2020", "2021"])).to_onnx()
    many = pd.DataFrame({"id": pd.Categorical(range(30_000))})
    tree = DecisionTreeClassifier(categorical_split="best").fit(many, many.index % 2)
    with pytest.raises(ValueError, match="the limit is 10,000"):
        tree.to_onnx()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        tree.to_onnx()


@pytest.mark.parametrize("handle_unknown", ["ignore", "error"])
@pytest.mark.parametrize("text", ["", "nan", "NaT"])
def test_a_blank_text_is_missing_on_both_sides(text, handle_unknown):
    model = LogisticRegression(handle_unknown=handle_unknown)
    model.fit(pd.DataFrame({"c": ["a", "b", None] * 9}), [0, 0, 1] * 9)
    assert_same(model, pd.DataFrame({"c": [text, "a"]}), 1e-12)
    assert_array_equal(model.predict_proba({"c": text}), model.predict_proba({"c": None}))


@pytest.mark.parametrize("n_others", [0, 2000])
def test_a_level_in_another_case_or_spacing(n_others):
    levels = ["New York", "Z\u00fcrich", "Stra\u00dfe", "a.b (c)", "ab", "AB"]
    levels += [f"town {each}x" for each in range(n_others)]
    model = LogisticRegression().fit(pd.DataFrame({"c": levels}), np.arange(len(levels)) % 3)
    model.coef_ = np.random.default_rng(0).normal(size=model.coef_.shape)
    later = [
        "new york",
        "NEW YORK ",
        "Z\u00dcRICH",
        "STRASSE",
        "A.B (C)",
        "axb (c)",
        "Ab",
        "ab",
        "",
    ]
    if not n_others:
        later += ["\t nEW \u00a0york\r\n", "Zu\u0308rich", " stra\u00dfe", "NewYork", " "]
    assert_same(model, pd.DataFrame({"c": later}), 1e-12)


@pytest.mark.parametrize(("fitted", "later"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_a_level_in_the_other_precision(fitted, later):
    X = pd.DataFrame({"c": [0.1, 0.2, 0.3]})
    tree = DecisionTreeClassifier(categorical_features=["c"]).fit(X.astype(fitted), [0, 1, 2])
    assert run(tree, X.astype(later))[0].tolist() == [0, 1, 2]


def test_dates_in_a_finer_unit_than_seconds_make_the_run_fail():
    X = pd.DataFrame({"sold": pd.to_datetime(["2020-01-01", "2021-01-01"])})
    with pytest.raises(Exception, match="column sold must be in seconds"):
        run(DecisionTreeClassifier().fit(X, [0, 1]), X)


def test_levels_on_both_sides_of_a_split():
    X = pd.DataFrame({"c": list("abcd") * 3})
    assert_array_equal(
        run(DecisionTreeClassifier().fit(X, [0, 1, 1, 0] * 3), X[:4])[0], [0, 1, 1, 0]
    )


def test_no_test_for_equality_has_a_code_that_old_runtimes_would_merge():
    X, score = mixed_table(1000, 30)
    nodes = small("RandomForestRegressor").fit(X, score).to_onnx().graph.node
    [ensemble] = (each for each in nodes if each.op_type == "TreeEnsembleRegressor")
    lists = {each.name: onnx.helper.get_attribute_value(each) for each in ensemble.attribute}
    is_equality = np.array(lists["nodes_modes"]) == b"BRANCH_EQ"
    values = onnx.numpy_helper.to_array(lists["nodes_values_as_tensor"])[is_equality]
    assert values.max() > 64
    assert not ((values >= 0) & (values <= 64)).any()


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), LogisticRegression()], ids=str)
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
@pytest.mark.parametrize("as_frame", [False, True])
def test_infinity_makes_the_run_fail(model, infinity, as_frame):
    X = pd.DataFrame({"x": [0.0, 1.0, 2.0, 3.0], "c": list("abab")})
    X, bad = (
        (X, X.assign(x=infinity)) if as_frame else (X[["x"]].to_numpy(), np.array([[infinity]]))
    )
    with pytest.raises(Exception, match="a number is infinite"):
        run(model.fit(X, [0, 0, 1, 1]), bad)


def test_no_rows():
    X, y = real_set("iris")
    assert run(small("RandomForestClassifier").fit(X, y), X[:0])[1].shape == (0, 3)
