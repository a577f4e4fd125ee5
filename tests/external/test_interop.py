"""Each tool's own basic recipe, with scikit-learn's model and with ours.

Where the two are the same model in different classes, the results must be the same. Where each is
fitted apart, their draws differ, and so their scores may a little. These tests are the table "Other
tools" of the manual.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from arraywood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    LogisticRegression,
    RandomForestClassifier,
    RandomForestRegressor,
    from_sklearn,
    to_sklearn,
)
from tests.helpers import penguins

WINE = load_wine()
X, y = scale(WINE.data).round(2), WINE.target
FORESTS = [
    kind(10, random_state=0)
    for kind in (
        *(RandomForestClassifier, RandomForestRegressor),
        *(ExtraTreesClassifier, ExtraTreesRegressor),
    )
]
TREES = [kind(max_depth=3) for kind in (DecisionTreeClassifier, DecisionTreeRegressor)]
LOGISTIC = LogisticRegression(tol=1e-8)
each = partial(pytest.mark.parametrize, "model", ids=lambda model: type(model).__name__)
every_model = each([*FORESTS, *TREES, LOGISTIC])


def twins(model):
    """Return a model that scikit-learn has fitted, and the same as ours."""
    theirs = to_sklearn(model).fit(X[::2], y[::2])
    return theirs, from_sklearn(theirs)


def output(model, X=X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@every_model
def test_shap(model):
    import shap

    # Unrounded, since with background data shap misroutes rows on scikit-learn's own midpoints.
    X = np.float32(scale(WINE.data) + np.random.default_rng(0).normal(0, 0.01, WINE.data.shape))
    both = twins(model)
    for background in [X[:50]] if model is LOGISTIC else [None, X[:50]]:
        theirs, ours = (shap.Explainer(twin, background)(X) for twin in both)
        assert_allclose(ours.values, theirs.values, atol=1e-12)
        assert_allclose(ours.base_values, theirs.base_values, atol=1e-12)
    shap.plots.beeswarm(ours if ours.values.ndim == 2 else ours[..., 0], show=False)


@every_model
def test_skl2onnx(model):
    import onnxruntime
    import skl2onnx

    def exported(pipeline):
        options = {"zipmap": False} if is_classifier(model) else None
        graph = skl2onnx.to_onnx(pipeline, np.float32(X[:1]), options=options)
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        return session.run(None, {"X": np.float32(X)})[-1].squeeze()

    scaler = StandardScaler(with_mean=False, with_std=False).fit(X)
    theirs, ours = (make_pipeline(scaler, twin) for twin in twins(model))
    with pytest.raises(RuntimeError, match="arraywood"):
        exported(ours)
    assert_allclose(exported(to_sklearn(ours)), exported(theirs), atol=1e-6)
    ours = make_pipeline(scaler, clone(model).fit(X[::2], y[::2]))
    assert_allclose(exported(to_sklearn(ours)), output(ours), atol=1e-5)


@each(FORESTS)
def test_treelite(model):
    import treelite

    def predicted(model, X):
        return treelite.gtil.predict(treelite.sklearn.import_model(model), X).squeeze()

    assert_allclose(*(predicted(twin, np.float32(X)) for twin in twins(model)), atol=1e-6)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    model = clone(model).fit(holed[::2], y[::2])
    assert_allclose(predicted(model, holed), output(model, holed), atol=1e-12)


def test_treelite_is_refused_what_it_would_misread():
    import treelite

    dated = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(y))})
    for voting, rows in ("hard", (X, y)), ("soft", (dated, y)), ("soft", penguins()):
        forest = RandomForestClassifier(10, voting=voting, random_state=0).fit(*rows)
        with pytest.raises(ValueError, match="predict_contributions"):
            treelite.sklearn.import_model(forest)


@each(TREES)
def test_dtreeviz(model):
    import dtreeviz

    def shown(tree):
        names = {"feature_names": WINE.feature_names, "target_name": "wine"}
        view = dtreeviz.model(tree, X[::2], y[::2], **names)
        return view.view().dot, view.explain_prediction_path(X[1]), str(view.node_stats(1))

    theirs, ours = map(shown, twins(model))
    assert "->" in ours[0]
    assert ours == theirs


@every_model
def test_eli5(model):
    import eli5

    theirs, ours = twins(model)
    if model is LOGISTIC:
        assert "not supported" in eli5.explain_weights(ours).error
        ours = to_sklearn(ours)
    for explain in eli5.explain_weights_df, partial(eli5.explain_prediction_df, doc=X[1]):
        pd.testing.assert_frame_equal(explain(ours), explain(theirs))


@every_model
def test_yellowbrick(model):
    from yellowbrick.classifier import ROCAUC, ConfusionMatrix
    from yellowbrick.model_selection import FeatureImportances
    from yellowbrick.regressor import ResidualsPlot

    def drawn(twin):
        # Yellowbrick reads this attribute, which scikit-learn's own models no longer have either.
        twin._estimator_type = "classifier" if is_classifier(twin) else "regressor"
        kinds = [ROCAUC, ConfusionMatrix] if is_classifier(twin) else [ResidualsPlot]
        scores = [kind(twin).fit(X[::2], y[::2]).score(X, y) for kind in kinds]
        return [*scores, *FeatureImportances(twin).fit(X[::2], y[::2]).feature_importances_]

    assert_allclose(*map(drawn, twins(model)), atol=1e-9)


def conformal(model, X, y):
    from mapie.classification import SplitConformalClassifier
    from mapie.regression import SplitConformalRegressor

    if is_classifier(model):
        return SplitConformalClassifier(model).conformalize(X[1::2], y[1::2]).predict_set(X)[1]
    return SplitConformalRegressor(model).conformalize(X[1::2], y[1::2]).predict_interval(X)[1]


@every_model
def test_mapie(model):
    assert_allclose(*(conformal(twin, X, y) for twin in twins(model)), atol=1e-12)


@each([*FORESTS[:2], LOGISTIC])
def test_mapie_on_text_columns(model):
    from mapie.regression import CrossConformalRegressor

    X, species = penguins()
    y = species.to_numpy() if is_classifier(model) else X.pop("body_mass_g").fillna(4000).to_numpy()
    found = conformal(clone(model).fit(X[::2], y[::2]), X, y)[..., 0]
    if is_classifier(model):
        assert found[np.arange(len(y)), np.unique(y, return_inverse=True)[1]].mean() > 0.85
        return
    crossed = CrossConformalRegressor(model).fit_conformalize(X[::2], y[::2]).predict_interval(X)
    for low, high in found.T, crossed[1][..., 0].T:
        assert ((low <= y) & (y <= high)).mean() > 0.85


@each([FORESTS[0], TREES[0], LOGISTIC])
def test_imbalanced_learn(model):
    from imblearn.ensemble import BalancedBaggingClassifier, RUSBoostClassifier
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    for holder in (
        partial(make_pipeline, SMOTE(random_state=0)),
        partial(BalancedBaggingClassifier, n_estimators=5, random_state=0),
        partial(RUSBoostClassifier, n_estimators=5, random_state=0),
    ):
        theirs = holder(to_sklearn(model)).fit(X[::2], y[::2])
        ours = holder(model).fit(X[::2], y[::2])
        assert_allclose(output(from_sklearn(theirs)), output(theirs), atol=1e-12)
        assert_allclose(output(to_sklearn(ours)), output(ours), atol=1e-12)
        assert abs(ours.score(X, y) - theirs.score(X, y)) < 0.05


def test_imbalanced_learns_own_forest_is_left_alone():
    from imblearn.ensemble import BalancedRandomForestClassifier

    forest = BalancedRandomForestClassifier(5).fit(X, y)
    assert type(forest.estimators_[0]) is sklearn.tree.DecisionTreeClassifier
    with pytest.raises(TypeError, match="found none"):
        from_sklearn(forest)


@each([*FORESTS[:2], LOGISTIC])
def test_mlflow(model, tmp_path):
    import mlflow

    def logged(estimator):
        with mlflow.start_run() as run:
            clone(estimator).fit(X, y)
        return mlflow.get_run(run.info.run_id)

    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/runs.db")
    mlflow.set_experiment("interop")
    mlflow.sklearn.autolog(log_models=False)
    try:
        theirs, bare, ours = map(logged, (to_sklearn(model), model, make_pipeline(model)))
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert not bare.data.metrics
    assert ours.data.metrics == pytest.approx(theirs.data.metrics, abs=0.02)
    assert f"{type(model).__name__.lower()}__random_state" in ours.data.params

    model = clone(model).fit(X, y)
    for name, stored, options in (
        ("converted", to_sklearn(model), {"skops_trusted_types": ["sklearn.tree._tree.Tree"]}),
        ("ours", model, {"serialization_format": "cloudpickle"}),
    ):
        mlflow.sklearn.save_model(stored, name, pip_requirements=[], **options)
        assert_allclose(mlflow.pyfunc.load_model(name).predict(X), model.predict(X), atol=1e-12)


@each([FORESTS[0], LOGISTIC])
def test_optuna(model):
    import optuna
    from optuna_integration import OptunaSearchCV

    name = "tol" if model is LOGISTIC else "min_weight_fraction_leaf"
    space = {name: optuna.distributions.FloatDistribution(1e-6, 1e-3)}
    searches = [
        OptunaSearchCV(each, space, n_trials=3, cv=3, random_state=0).fit(X, y)
        for each in (to_sklearn(model), model)
    ]
    assert searches[1].best_score_ == pytest.approx(searches[0].best_score_, abs=0.04)
    assert_allclose(output(to_sklearn(searches[1])), output(searches[1]), atol=1e-12)


@each([FORESTS[0], LOGISTIC])
def test_skrub(model):
    import skrub

    X, y = penguins()
    theirs, ours = map(skrub.tabular_pipeline, (to_sklearn(model), model))
    assert str(ours[:-1]) == str(theirs[:-1])
    assert_allclose(cross_val_score(ours, X, y), cross_val_score(theirs, X, y), atol=0.03)
    assert_allclose(output(to_sklearn(ours.fit(X, y)), X), output(ours, X), atol=1e-6)


@every_model
def test_skops(model):
    import skops.io

    model = clone(model).fit(X, y)
    for stored in model, to_sklearn(model):
        data = skops.io.dumps(stored)
        untrusted = skops.io.get_untrusted_types(data=data)
        assert (stored is model) == any("arraywood" in name for name in untrusted)
        assert_allclose(output(skops.io.loads(data, trusted=untrusted)), output(model), atol=1e-12)
