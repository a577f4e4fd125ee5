"""LogisticRegressionCV, against single fits in a plain loop and against scikit-learn."""

import io
import pickle
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sklearn
import sklearn.linear_model
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import arraywood
from arraywood import LogisticRegression, LogisticRegressionCV, plot_path
from arraywood._interop.to_sklearn import unfitted_equivalent
from arraywood._logistic import tuning
from arraywood.parity import assert_parity, cross_check
from tests.helpers import DATA

# Most grids here are short, to be quick. `test_choosing` tests the warning about that.
pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")

ALPHAS = [30.0, 3.0, 0.3, 0.03]
IS_1_9 = sklearn.__version__.startswith("1.9.")
GRID = "Cs" if IS_1_9 else "alphas"


def data(n_classes=2, n_rows=150, n_features=8, seed=0):
    return make_classification(
        n_rows, n_features, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=seed
    )


def search(**settings):
    usual = {"alphas": ALPHAS, "cv": 3, "scoring": "neg_log_loss", "use_legacy_attributes": False}
    return LogisticRegressionCV(**usual | settings)


def their_fit(ours, *data, **settings):
    scoring = "neg_log_loss" if ours.scoring == "warn" else ours.scoring
    theirs = unfitted_equivalent(ours).set_params(scoring=scoring, **settings)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return theirs.fit(*data)


def penguins():
    table = pd.read_csv(DATA / "penguins.csv")
    table.loc[::7, "bill_depth_mm"] = np.nan
    table = table.dropna(subset="sex")
    return table.drop(columns="sex"), table["sex"]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("n_classes", "n_features"), [(2, 8), (3, 8), (2, 400), (3, 300)])
def test_every_fit_is_that_of_its_fold_alone(
    n_classes, n_features, fit_intercept, standardize, container
):
    X, y = data(n_classes, 90, n_features)
    X = container(X * (np.abs(X) > 0.5) * np.resize([1, 5, 0.2], n_features))
    weight = np.random.default_rng(0).uniform(0, 2, len(y))
    shared = {"fit_intercept": fit_intercept, "standardize": standardize, "tol": 1e-6}
    model = search(l1_ratios=[0, 0.5, 1], **shared).fit(X, y, weight)
    for fold, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for ratio, strength in np.ndindex(3, 4):
            alone = LogisticRegression(alpha=ALPHAS[strength], l1_ratio=ratio / 2, **shared)
            alone.fit(X[train], y[train], weight[train])
            expected = np.column_stack([alone.coef_, alone.intercept_])[
                :, : n_features + fit_intercept
            ]
            assert_allclose(model.coefs_paths_[fold, ratio, strength], expected, atol=1e-3)
            score = get_scorer("neg_log_loss")(alone, X[test], y[test], sample_weight=weight[test])
            assert model.scores_[fold, ratio, strength] == pytest.approx(score, rel=1e-4)
    ratio, strength = np.unravel_index(model.scores_.mean(axis=0).argmax(), (3, 4))
    assert (model.alpha_, model.l1_ratio_) == (ALPHAS[strength], ratio / 2)
    final = LogisticRegression(alpha=model.alpha_, l1_ratio=model.l1_ratio_, **shared)
    assert_allclose(model.coef_, final.fit(X, y, weight).coef_, atol=1e-4)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"Cs": 3, "use_legacy_attributes": True},
        {"Cs": [1, 0.01, 10], "l1_ratios": (0.0,), "use_legacy_attributes": True},
        {GRID: 4, "use_legacy_attributes": False, "scoring": "neg_log_loss"},
        {GRID: [5, 2, 0.5, 0.2], "l1_ratios": np.array([0.2, 0.7]), "use_legacy_attributes": True},
        {GRID: [5, 2, 0.5, 0.2], "l1_ratios": np.array([0.2, 0.7]), "use_legacy_attributes": False},
        {"Cs": 4, "class_weight": "balanced", "scoring": "neg_brier_score"},
        {"Cs": 4, "class_weight": {0: 3}, "fit_intercept": False, "scoring": "balanced_accuracy"},
    ],
)
def test_the_attributes_are_the_installed_scikit_learns(settings, n_classes, refit):
    X, y = data(n_classes)
    weight = np.random.default_rng(0).uniform(0.2, 1, len(y))
    ours = LogisticRegressionCV(cv=3, refit=refit, tol=1e-7, **settings).fit(X, y, weight)
    solver = "saga" if len(settings.get("l1_ratios", ())) == 2 else "newton-cholesky"
    theirs = their_fit(ours, X, y, weight, solver=solver, tol=1e-9, max_iter=100_000)
    for name in (
        "coef_",
        "intercept_",
        "scores_",
        "coefs_paths_",
        "C_",
        "Cs_",
        "alpha_",
        "alphas_",
    ):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            mine, other = getattr(ours, name), getattr(theirs, name, getattr(ours, name))
        if isinstance(other, dict):
            assert list(mine) == list(other)
            mine, other = list(mine.values()), list(other.values())
        assert np.shape(mine) == np.shape(other), name
        assert_allclose(mine, other, rtol=1e-5, atol=1e-5, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.l1_ratios_.tolist() == theirs.l1_ratios_.tolist()
    assert np.shape(ours.l1_ratio_) == np.shape(theirs.l1_ratio_)
    assert_allclose(ours.l1_ratio_, np.ravel(theirs.l1_ratio_)[0] or 0)
    assert ours.score(X, y) == pytest.approx(
        theirs.set_params(scoring=ours.scoring).score(X, y), rel=1e-5
    )


def test_it_takes_the_installed_parameters_with_their_defaults():
    theirs = sklearn.linear_model.LogisticRegressionCV().get_params()
    ours = LogisticRegressionCV().get_params()
    differing = {name for name in theirs if ours[name] != theirs[name]}
    assert differing == ({"solver"} if IS_1_9 else {"dual", "intercept_scaling"})
    model = LogisticRegressionCV(**theirs).fit(*data())
    assert isinstance(model.scores_, dict) == IS_1_9
    assert isinstance(model, LogisticRegression)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", ["accuracy", "neg_log_loss", "roc_auc"])
def test_quick_scores_are_the_scorers(name, n_classes, monkeypatch):
    monkeypatch.setattr(tuning, "SCORED_CELLS", 150)
    X, y = data(2 if name == "roc_auc" else n_classes)
    # Ties, and rows so far out that the log loss is cut short.
    X = X[:, :3].round() * np.where(np.arange(len(y)) < 3, 1000, 1)[:, None]
    scorer = get_scorer(name)
    for weight in None, np.arange(len(y)) % 4:
        quick = search(scoring=name, cv=[(np.arange(75, 150), np.arange(75))])
        slow = clone(quick).set_params(scoring=lambda *given, **weights: scorer(*given, **weights))
        assert_allclose(quick.fit(X, y, weight).scores_, slow.fit(X, y, weight).scores_, rtol=1e-9)


def test_the_order_of_the_grid_decides_only_ties():
    X, y = data()
    down, up = (search(alphas=each, l1_ratios=[1]).fit(X, y) for each in (ALPHAS, ALPHAS[::-1]))
    assert_array_equal(down.coefs_paths_, up.coefs_paths_[:, :, ::-1])
    for grid in [1e6, 1e7], [1e7, 1e6]:
        assert search(alphas=grid, l1_ratios=[1], scoring=None).fit(X, y).alpha_ == grid[0]


def test_no_penalty_and_repeats_may_be_on_the_grid():
    X, y = data(n_features=7)
    model = search(
        alphas=[1, 1, 0, 5], l1_ratios=[0, 1], cv=[(np.arange(100), np.arange(100, 150))]
    )
    X = X[:, :4]
    paths = model.fit(X, y).coefs_paths_[0, :, :, 0, :-1]
    assert_allclose(paths[:, 0], paths[:, 1], atol=1e-4)
    plain = LogisticRegression(alpha=0).fit(X[:100], y[:100])
    assert_allclose(paths[:, 2], np.tile(plain.coef_, (2, 1)), atol=1e-4)


def test_text_labels_with_scorers_that_need_a_positive_class():
    X, y = data()
    words = np.array(["no", "yes"])[y]
    expected = search(scoring="f1").fit(X, y).scores_
    for scoring in "f1", make_scorer(f1_score, pos_label="yes"):
        assert_array_equal(search(scoring=scoring).fit(X, words).scores_, expected)
    other = search(scoring=make_scorer(f1_score, pos_label="no")).fit(X, words)
    assert_allclose(other.scores_, search(scoring="f1").fit(X, 1 - y).scores_)


def test_folds_that_lack_a_class():
    X, y = data(3)
    order = y.argsort(kind="stable")
    for scoring in "neg_log_loss", "neg_brier_score":
        with pytest.warns(UserWarning, match="The training rows of a fold lack the classes"):
            model = search(cv=KFold(2), scoring=scoring).fit(X[order], y[order])
        assert np.isfinite(model.scores_).all()
    X, y = data()
    folds = [(np.arange(100), (y == 0).nonzero()[0]), (np.arange(100), np.arange(100, 150))]
    with pytest.warns(UserWarning, match="NaN in 1 of the folds|Only one class"):
        model = search(cv=folds, scoring="roc_auc").fit(X, y)
    assert model.alpha_ == ALPHAS[model.scores_[1, 0].argmax()]
    with (
        pytest.warns(UserWarning, match="Only one class"),
        pytest.raises(ValueError, match="every fold"),
    ):
        model.set_params(cv=folds[:1]).fit(X, y)


def test_a_fold_fills_missing_numbers_from_its_own_rows():
    X, y = penguins()
    model = search(standardize=True, tol=1e-7, cv=KFold(3, shuffle=True, random_state=0)).fit(X, y)
    assert "bill_depth_mm[missing]" in model.terms_
    for fold, (train, test) in enumerate(model.cv.split(X)):
        alone = LogisticRegression(alpha=ALPHAS[1], standardize=True, tol=1e-7)
        alone.fit(X.iloc[train], y.iloc[train])
        assert_allclose(model.coefs_paths_[fold, 0, 1, :, :-1], alone.coef_, atol=1e-6)
        score = get_scorer("neg_log_loss")(alone, X.iloc[test], y.iloc[test])
        assert model.scores_[fold, 0, 1] == pytest.approx(score)


def test_under_standardize_no_unit_has_any_bearing():
    X, y = data()
    model = search(standardize=True, l1_ratios=[0, 1], tol=1e-7)
    expected = model.fit(X, y).scores_, model.predict_proba(X)
    X = X * 10.0 ** np.arange(-9, 15, 3)
    assert_allclose(model.fit(X, y).scores_, expected[0], atol=1e-7)
    assert_allclose(model.predict_proba(X), expected[1], atol=1e-7)


def test_groups_and_other_metadata():
    X, y = data()
    groups, weight = np.arange(len(y)) % 7, np.arange(len(y)) % 3
    expected = search(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y, weight).scores_
    model = search(cv=GroupKFold(3))
    assert_array_equal(model.fit(X, y, weight, groups=groups).scores_, expected)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, other=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.scoring = get_scorer("neg_log_loss").set_score_request(sample_weight=True)
        assert_allclose(model.fit(X, y, weight, groups=groups).scores_, expected)
        assert model.score(X, y, weight) == model.scoring(model, X, y, sample_weight=weight)
        outer = model_selection.cross_validate(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}
        )
        assert np.isfinite(outer["test_score"]).all()


def test_workers_give_the_same_model(monkeypatch, capsys):
    monkeypatch.setattr(tuning, "WORKER_CELLS", 0)
    X, y = data(3)
    one, two = (search(l1_ratios=[0, 1], n_jobs=n, verbose=1).fit(X, y) for n in (1, 2))
    assert_allclose(one.coefs_paths_, two.coefs_paths_, atol=1e-12)
    assert capsys.readouterr().out.count("best score") == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Cs": 3}, "not both"),
        ({"alphas": [1, -1]}, "at least 0"),
        ({"alphas": [np.nan]}, "finite"),
        ({"alphas": 10, "Cs": [0, 1]}, "above 0"),
        ({"alphas": []}, "at least one"),
        ({"alphas": ["a"]}, "numbers"),
        ({"l1_ratios": [1.5]}, "between 0 and 1"),
        ({"l1_ratios": None, "penalty": "elasticnet"}, "must be specified"),
        ({"l1_ratios": [0, 1], "solver": "lbfgs"}, "supports only"),
        ({"alphas": [1, 0], "solver": "liblinear"}, "liblinear"),
        ({"cv": []}, "no folds"),
        ({"cv": [(np.arange(150), np.arange(0))]}, "no test rows"),
        ({"scoring": "auc"}, "scoring"),
    ],
)
def test_bad_settings_are_named_and_keep_the_last_model(settings, message):
    X, y = data()
    model = search().fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected)


def test_a_fit_that_stops_short_is_reported_once_with_its_place():
    with pytest.warns(ConvergenceWarning, match="in fold 1, at alpha=") as caught:
        search(max_iter=1, refit=False).fit(*data())
    assert len(caught) == 1


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    "cv",
    [
        3,
        StratifiedKFold(3, shuffle=True, random_state=1),
        model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.TimeSeriesSplit(2, gap=3),
        model_selection.PredefinedSplit(np.arange(333) % 2),
        [(np.arange(200), np.arange(200, 333))],
    ],
)
def test_files_and_pickles_hold_all_of_it(cv, legacy):
    X, y = penguins()
    model = search(cv=cv, standardize=True, use_legacy_attributes=legacy).fit(X, y)
    arraywood.save(model, file := io.BytesIO())
    for stored in arraywood.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(stored.predict_proba(X), model.predict_proba(X))
        for name in "scores_", "coefs_paths_", "n_iter_", "alpha_", "l1_ratios_":
            np.testing.assert_equal(getattr(stored, name), getattr(model, name))
        np.testing.assert_equal(clone(stored).fit(X, y).scores_, model.scores_)


def test_results_that_do_not_add_up_are_not_saved():
    model = search().fit(*data())
    model.coefs_paths_ = model.coefs_paths_[..., :3]
    with pytest.raises(ValueError, match="coefs_paths_"):
        arraywood.save(model, io.BytesIO())


@pytest.mark.parametrize(
    "settings", [{}, {"use_legacy_attributes": False}, {"l1_ratios": (1.0,), "Cs": 3}]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_to_and_from_scikit_learn(n_classes, settings):
    X, y = data(n_classes)
    ours = LogisticRegressionCV(cv=2, **settings).fit(X, y)
    theirs = ours.to_sklearn()
    assert type(theirs) is sklearn.linear_model.LogisticRegressionCV
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X))
    assert_array_equal(arraywood.from_sklearn(theirs).C_, ours.C_)
    fitted = their_fit(ours, X, y, max_iter=10_000)
    back = arraywood.from_sklearn(fitted)
    assert_allclose(back.predict_proba(X), fitted.predict_proba(X))
    assert_allclose(back.alphas_, ours.alphas_)
    arraywood.save(back, io.BytesIO())
    pyplot.close(plot_path(back)[0].figure)


def test_contributions_onnx_and_summary():
    X, y = data(3)
    model = search(l1_ratios=[1]).fit(X, y)
    baseline, parts = model.predict_contributions(X)
    assert_allclose(baseline + parts.sum(axis=1), model.decision_function(X), atol=1e-12)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(["probabilities"], {"X": X})[0], model.predict_proba(X))
    with pytest.raises(ValueError, match="penalised"):
        model.summary(X, y)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refit": False, "scoring": "neg_log_loss"},
        {"cv": KFold(3, shuffle=True), "class_weight": "balanced", "scoring": "neg_brier_score"},
        {"l1_ratios": np.array([0.5, 1]), "Cs": 4},
        {"standardize": True},
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_cross_check_explains_every_row(n_classes, settings):
    X, y = data(n_classes, 300)
    X = X * np.resize([1, 100, 0.1], 8)
    report = assert_parity(LogisticRegressionCV(**{"cv": 3} | settings), X[:200], y[:200], X[200:])
    assert set(report.settings) == {"standardize"} & set(settings)
    assert any("paths" in each for each in report.checks)


def test_cross_check_takes_a_raw_table():
    assert assert_parity(search(), *penguins()).no_twin is None


@pytest.mark.parametrize(
    ("name", "fault"), [("scores_", "scores"), ("coefs_paths_", "above"), ("alpha_", "choose")]
)
def test_cross_check_finds_planted_faults(name, fault):
    class Faulty(LogisticRegressionCV):
        def fit(self, X, y):
            super().fit(X, y)
            setattr(self, name, ALPHAS[-1] if name == "alpha_" else getattr(self, name) * 1.1)
            return self

    report = cross_check(Faulty(**search().get_params()), *data())
    assert not report.ok
    assert any(fault in each for each in report.faults)


@pytest.mark.parametrize("legacy", [False, True])
def test_the_plot_shows_the_results_and_keeps_names_as_text(legacy):
    X, y = data()
    X = pd.DataFrame(X, columns=["_first", "$x^2$ \\bad{", *"cdefgh"])
    model = search(l1_ratios=[0.5, 1], alphas=[*ALPHAS, 0.003], use_legacy_attributes=legacy).fit(
        X, y
    )
    paths, scores = plot_path(model)
    paths.figure.canvas.draw()
    assert {each.get_text() for each in paths.get_legend().get_texts()} == set(X.columns)
    expected = model.scores_[1].mean(axis=0).T if legacy else model.scores_.mean(axis=0)
    assert_allclose([each.get_ydata()[::-1] for each in scores.lines[:2]], expected)
    assert scores.lines[-1].get_xdata()[0] == model.alpha_
    pyplot.close("all")


def test_the_plot_names_the_final_models_largest_terms():
    model = search(l1_ratios=[1]).fit(*data())
    model.coef_ = np.eye(8)[[5]]
    legend = plot_path(model, max_names=1)[0].get_legend()
    pyplot.close("all")
    assert [each.get_text() for each in legend.get_texts()] == ["x5"]


def test_the_plot_refuses_other_models():
    with pytest.raises(TypeError, match="LogisticRegressionCV"):
        plot_path(LogisticRegression())
    with pytest.raises(NotFittedError):
        plot_path(search())


def test_the_default_choice_sees_a_rare_class_and_the_score_stays_accuracy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    y = X[:, 0] + rng.logistic(size=3000) > 4
    model = LogisticRegressionCV(l1_ratios=[1], standardize=True).fit(X, y)
    assert get_scorer("roc_auc")(model, X, y) > 0.7
    assert model.score(X, y) == (model.predict(X) == y).mean()
    assert not clone(model).set_params(scoring=None).fit(X, y).coef_.any()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_default_choice_is_cross_checked(class_weight):
    X, y = make_classification(300, 6, weights=[0.85], flip_y=0.1, random_state=0)
    assert_parity(LogisticRegressionCV(cv=3, class_weight=class_weight), X, y)


def test_a_class_that_one_group_alone_has_leaves_the_choice_to_the_others():
    X, y = data(3, 300)
    groups = np.where(y == 2, 0, np.arange(300) % 5)
    fits = []
    for tol in 1e-3, 1e-4, 1e-7:
        with pytest.warns(UserWarning, match=r"lack the classes \[2\]"):
            fits.append(search(alphas=10, cv=GroupKFold(5), tol=tol).fit(X, y, groups=groups))
    assert len({each.alpha_ for each in fits}) == 1
    assert_allclose(fits[0].scores_, fits[2].scores_, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The least populated", "ignore:The training rows of a fold")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_a_refit_a_class_of_one_row_keeps_its_share(n_classes):
    X, y = data(2, 301)
    y = np.append(y[:-1] * (n_classes - 2), n_classes - 1)
    model = LogisticRegressionCV(refit=False, alphas=[1e4, 1e3])
    assert 0.5 < 301 * model.fit(X, y).predict_proba(X)[:, -1].mean() < 2
    assert_parity(model, X, y)
