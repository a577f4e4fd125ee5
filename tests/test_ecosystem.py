"""Our estimators inside scikit-learn's tools."""

import inspect

import numpy as np
import pytest
import sklearn
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback, ProgressBar
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, scale
from sklearn.utils import estimator_checks

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    LogisticRegression,
    RandomForestClassifier,
    RandomForestClassifierCV,
    RandomForestRegressor,
    RandomForestRegressorCV,
    compare_models,
)
from arraywood.linear_model import LogisticRegressionCV
from tests.helpers import penguins, real_set

X, y = real_set("wine")
EQUIVALENTS = {
    DecisionTreeRegressor: tree.DecisionTreeRegressor,
    ExtraTreeClassifier: tree.ExtraTreeClassifier,
    ExtraTreeRegressor: tree.ExtraTreeRegressor,
    ExtraTreesClassifier: ensemble.ExtraTreesClassifier,
    ExtraTreesRegressor: ensemble.ExtraTreesRegressor,
    RandomForestRegressor: ensemble.RandomForestRegressor,
    DecisionTreeClassifier: tree.DecisionTreeClassifier,
    RandomForestClassifier: ensemble.RandomForestClassifier,
    LogisticRegression: linear_model.LogisticRegression,
}
_WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]


@pytest.fixture(
    params=[
        DecisionTreeClassifier(),
        RandomForestClassifier(10, random_state=0),
        LogisticRegression(),
    ],
    ids=["tree", "forest", "logistic"],
)
def model(request):
    return clone(request.param)


def expected_failures(estimator):
    if getattr(estimator, "bootstrap", False):
        return dict.fromkeys(_WEIGHT_CHECKS, "A weighted draw is not a draw from repeated rows.")
    return {}


@estimator_checks.parametrize_with_checks(
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", splitter="random"),
        DecisionTreeRegressor(),
        DecisionTreeRegressor(criterion="absolute_error"),
        LogisticRegressionCV(cv=3),
        LogisticRegressionCV(cv=3, Cs=[0.1, 1], l1_ratios=[0.5, 1], standardize=True, tol=1e-6),
        ExtraTreeClassifier(),
        ExtraTreeRegressor(),
        ExtraTreesClassifier(5),
        ExtraTreesRegressor(5),
        RandomForestRegressor(5, keep_targets=True),
        RandomForestClassifier(5),
        RandomForestClassifier(5, bootstrap=False, voting="hard"),
        RandomForestClassifierCV(30),
        RandomForestRegressorCV(30, keep_targets=True),
        LogisticRegression(),
        LogisticRegression(solver="liblinear", l1_ratio=0.0),
        LogisticRegression(l1_ratio=0.5, tol=1e-6),
        LogisticRegression(firth=True, tol=1e-8),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore:The best penalty")  # Some checks have separable classes.
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", _WEIGHT_CHECKS)
def test_scikit_learns_own_forest_fails_the_same_checks(name):
    with pytest.raises(AssertionError, match="not equivalent"):
        getattr(estimator_checks, name)("forest", ensemble.RandomForestClassifier(5))


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="The interface is 1.9's.")
@pytest.mark.parametrize(("ours", "theirs"), EQUIVALENTS.items())
def test_the_whole_interface_is_there(ours, theirs):
    assert theirs not in ours.__mro__
    mine, other = (inspect.signature(kind).parameters for kind in (ours, theirs))
    # Their ExtraTreeRegressor alone swaps two keyword-only parameters.
    order = sorted if ours is ExtraTreeRegressor else list
    assert order(list(mine)[: len(other)]) == order(other)
    for name in set(other) - {"solver"}:
        assert (mine[name].default, mine[name].kind) == (other[name].default, other[name].kind)
    fitted = ours().fit(scale(X), y)
    public = [name for name in dir(theirs().fit(scale(X), y)) if name[0] != "_"]
    assert [name for name in public if not hasattr(fitted, name)] == []


def test_search_over_a_pipeline(model):
    frame, labels = penguins()
    columns = ColumnTransformer(
        [("text", OneHotEncoder(), ["island", "sex"])], remainder=SimpleImputer()
    )
    pipeline = make_pipeline(columns, model)
    grid = {f"{pipeline.steps[-1][0]}__class_weight": [None, "balanced"]}
    assert (
        GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(frame, labels).best_score_ > 0.9
    )


def test_metadata_routing(model):
    weight = (y != 2) * 1.0
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        folds = cross_validate(
            model, X, y, params={"sample_weight": weight}, cv=2, return_estimator=True
        )
    assert 2 not in folds["estimator"][0].predict(X)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: ensemble.AdaBoostClassifier(model, n_estimators=3, random_state=0),
        lambda model: ensemble.BaggingClassifier(model, 3, random_state=0),
        lambda model: ensemble.StackingClassifier([("a", model)], LogisticRegression(), cv=2),
        lambda model: RFECV(model, step=5, cv=2),
    ],
    ids=["calibration", "boosting", "bagging", "stacking", "elimination"],
)
def test_meta_estimators(model, wrap):
    assert wrap(model).fit(scale(X), y).score(scale(X), y) > 0.85


def test_boosted_stumps_are_scikit_learns():
    data, labels = real_set("breast_cancer")
    ours, theirs = (
        ensemble.AdaBoostClassifier(kind(max_depth=1), n_estimators=20, random_state=0).fit(
            data, labels
        )
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)


def test_select_from_a_lasso_keeps_the_non_zero_columns():
    selector = SelectFromModel(LogisticRegression(l1_ratio=1, C=0.1)).fit(scale(X), y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.any(axis=0))


def test_conversion_and_inspection_agree(model):
    data = X.astype(np.float32)
    twin = model.fit(X, y).to_sklearn()
    assert type(twin) is EQUIVALENTS[type(model)]
    assert_allclose(twin.predict_proba(data), model.predict_proba(data), atol=1e-12)
    for tool in (
        lambda each: partial_dependence(each, data, [6], grid_resolution=5)["average"],
        lambda each: permutation_importance(each, data, y, n_repeats=1, random_state=0).importances,
        lambda each: SelectFromModel(each, prefit=True).get_support(),
    ):
        assert_allclose(tool(model), tool(twin), atol=1e-12)
    assert clone(twin).fit(scale(X), y).score(scale(X), y) > 0.9


@pytest.mark.parametrize("settings", [{"voting": "hard"}, {"tie_break": "first_seen"}], ids=str)
def test_conversion_refuses_what_it_cannot_represent(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        RandomForestClassifier(2, **settings).fit(X, y).to_sklearn()


def test_exporters_take_our_tree():
    data = (100 * X).round()
    ours = DecisionTreeClassifier(max_depth=2).fit(data, y)
    theirs = tree.DecisionTreeClassifier(max_depth=2, random_state=0).fit(data, y)
    assert tree.export_text(ours, show_weights=True) == tree.export_text(theirs, show_weights=True)
    assert tree.export_graphviz(ours, filled=True) == tree.export_graphviz(theirs, filled=True)
    drawn = [[box.get_text() for box in tree.plot_tree(each)] for each in (ours, theirs)]
    pyplot.close("all")
    assert drawn[0] == drawn[1]


class Recorder(FitCallback):
    def __init__(self, stop_after=None):
        self.events, self.scores, self.stop_after = [], [], stop_after

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator):
        self.events.append(context.task_name)
        self.scores.append(fitted_estimator.predict_proba(X))
        return len(self.scores) == self.stop_after


def test_callbacks_see_each_tree_and_can_stop_the_forest():
    recorder = Recorder(stop_after=3)
    forest = RandomForestClassifier(6, random_state=0).set_callbacks(recorder).fit(X, y)
    assert recorder.events == ["setup", "tree", "tree", "tree", "fit", "teardown"]
    assert len(forest) == 3
    assert_array_equal(
        recorder.scores[1], RandomForestClassifier(2, random_state=0).fit(X, y).predict_proba(X)
    )


def test_callbacks_see_each_iteration():
    recorder = Recorder()
    model = LogisticRegression().set_callbacks(recorder).fit(X, y)
    assert recorder.events == ["setup", *["iteration"] * model.n_iter_[0], "fit", "teardown"]
    assert_array_equal(recorder.scores[-2], model.predict_proba(X))


@pytest.mark.parametrize(
    ("kind", "line"),
    [(RandomForestClassifier, "100 of 100 trees"), (LogisticRegression, "step 2: objective")],
)
def test_progress_is_shown(kind, line, capsys):
    kind().set_callbacks(ProgressBar()).fit(X, y)
    assert "100%" in capsys.readouterr().out
    kind(verbose=1).fit(X, y)
    assert line in capsys.readouterr().out


def test_compare_models():
    models = {
        "z": DecisionTreeClassifier(max_depth=1),
        "a": tree.DecisionTreeClassifier(random_state=0),
    }
    table = compare_models(models, X[::2], y[::2], X[1::2], y[1::2])
    assert table.index.tolist() == ["z", "a"]
    for name, model in models.items():
        assert not hasattr(model, "classes_")
        model.fit(X[::2], y[::2])
        expected = {
            "train_accuracy": model.score(X[::2], y[::2]),
            "test_accuracy": model.score(X[1::2], y[1::2]),
        }
        assert table.loc[name].to_dict() == expected


def test_compare_models_scores_regressors_by_r2():
    model = DecisionTreeRegressor(max_depth=1)
    table = compare_models({"stump": model}, X[::2], y[::2], X[1::2], y[1::2])
    assert table.columns.tolist() == ["train_r2", "test_r2"]
    assert table.loc["stump", "test_r2"] == model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    with pytest.raises(ValueError, match="mixes classifiers and regressors"):
        compare_models({"a": model, "b": DecisionTreeClassifier()}, X, y, X, y)
