"""Dicts as rows, unseen levels as errors, and files that are already open."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arraywood import DecisionTreeClassifier, LogisticRegression, RandomForestClassifier, load, save
from arraywood.parity import assert_parity
from tests.serving.models import mixed_table, with_unseen

X, SCORE = mixed_table()
X, Y = X.fillna({"x": 0}), SCORE > 4
MODELS = [RandomForestClassifier(5, random_state=0), DecisionTreeClassifier(), LogisticRegression()]


def as_dicts(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_dicts_and_few_rows_predict_as_a_whole_frame(model, monkeypatch):
    new = with_unseen(X)[:80]
    with monkeypatch.context() as patch:
        patch.setattr("arraywood._columns.tables.FEW_CELLS", 0)
        expected = model.fit(X, Y).predict_proba(new)
        assert_allclose(model.predict_proba(as_dicts(new)), expected, rtol=1e-12)
    assert_allclose(model.predict_proba(new.to_dict("list")), expected, rtol=1e-12)
    for row, record in enumerate(as_dicts(new)):
        shuffled = dict(reversed(record.items())) | {"request id": 7}
        as_json = record | {"day": str(record["day"]), "x": str(record["x"])}
        for each in record, [shuffled], as_json, new[row : row + 1]:
            assert_allclose(model.predict_proba(each)[0], expected[row], rtol=1e-12)


def test_dicts_can_be_fitted_and_cross_checked():
    frame = X[["x", "town", "day"]]
    tree = DecisionTreeClassifier().fit(as_dicts(frame), Y)
    assert tree.feature_kinds_ == ["number", "levels", "date"]
    assert_array_equal(tree.apply(frame), DecisionTreeClassifier().fit(frame, Y).apply(frame))
    assert_parity(DecisionTreeClassifier(), as_dicts(X[["x"]]), Y, {"x": 0.5})


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_bad_records_are_named(model):
    model.fit(X, Y)
    record = as_dicts(X)[0]
    short = {name: value for name, value in record.items() if name != "town"}
    for bad, message in [
        (short, r"Record 0 lacks the keys \['town'\]"),
        ([record] * 900 + [short], r"Record 900 lacks the keys \['town'\]"),
        (record | {"x": "tall"}, "'x' must hold numbers, but holds 'tall'"),
        (record | {"x": np.inf}, "'x' contains infinity"),
        (record | {"day": "2020-02-31"}, "'day' must hold dates"),
        (record | {"town": ["t1"]}, "'town' must hold single values"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.predict(bad)
    with pytest.raises(ValueError, match="without column names"):
        DecisionTreeClassifier().fit([[0], [1]], [0, 1]).predict({"x0": 1})


@pytest.mark.parametrize(
    "kind", [RandomForestClassifier, DecisionTreeClassifier, LogisticRegression]
)
@pytest.mark.parametrize(("name", "value"), [("town", "nowhere"), ("size", "XL"), ("shop", 99)])
def test_an_unseen_level_can_be_an_error(kind, name, value):
    model = kind(handle_unknown="error").fit(X, Y)
    assert model.predict(X).shape == Y.shape
    for new in as_dicts(X)[0] | {name: value}, pd.concat([X] * 2).assign(**{name: value}):
        with pytest.raises(ValueError, match=f"Column '{name}' holds {value!r}, a level"):
            model.predict(new)


def test_open_files_and_own_attributes(tmp_path):
    model = DecisionTreeClassifier().fit(X, Y)
    model.threshold, model.notes_ = 0.3, {"owner": "risk", "columns": ["x"]}
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        save(model, file)
        assert not file.closed
    with gzip.open(tmp_path / "model.gz") as file:
        back = load(file)
    assert (back.threshold, back.notes_) == (model.threshold, model.notes_)
    assert_array_equal(back.predict(X), model.predict(X))
    with pytest.raises(TypeError, match="binary mode"):
        save(model, io.StringIO())
    model.predict_proba = 3
    with pytest.raises(
        ValueError, match=r"\['predict_proba'\] have names that the model itself uses"
    ):
        save(model, io.BytesIO())


def test_a_read_only_file_is_not_replaced(tmp_path):
    (tmp_path / "model").write_text("mine")
    (tmp_path / "model").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        save(DecisionTreeClassifier().fit(X, Y), tmp_path / "model")
    assert (tmp_path / "model").read_text() == "mine"
