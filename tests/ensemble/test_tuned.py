"""The forests that tune and calibrate themselves."""

import io
import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, r2_score

import arraywood
from arraywood import (
    RandomForestClassifier,
    RandomForestClassifierCV,
    RandomForestRegressor,
    RandomForestRegressorCV,
    config_context,
    plot_tuning,
)
from arraywood._cart import tuning
from arraywood._cart.criteria import Numbers
from arraywood._cart.draws import RowSampler
from arraywood.ensemble import _search
from arraywood.ensemble._pilots import Judge
from arraywood.parity import NoTwinError, assert_parity
from tests.helpers import penguins

KINDS = [RandomForestClassifierCV, RandomForestRegressorCV]
pytestmark = pytest.mark.usefixtures("on_kernels")


@pytest.fixture
def on_kernels(monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")


def noisy(n_rows, seed=0):
    """Return six columns, of which two matter, with noisy numbers and classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    signal = X[:, 0] + X[:, 1] / 2
    return X, signal + 2 * rng.normal(size=n_rows), (rng.random(n_rows) < expit(signal - 1)) * 1


def predicted(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def cases():
    X, numbers, classes = noisy(150)
    frame, species = penguins()
    dated = frame.assign(day=pd.date_range("2020-01-01", periods=len(frame)))
    weight = np.random.default_rng(0).lognormal(size=150) * (np.arange(150) % 9 > 0)
    counts = pd.DataFrame({"a": X[:, 0] > 0, "b": X[:, 1] > 0, "y": classes}).value_counts()
    cells = counts.index.to_frame().to_numpy(float)
    classifier, regressor = (kind(30, random_state=0) for kind in KINDS)
    return {
        "frame": (classifier, frame, species, {}),
        "dates": (
            clone(regressor).set_params(date_parts="all", max_features=[2, 1.0]),
            *(dated, frame["year"] + dated["day"].dt.day_of_week, {}),
        ),
        "weights": (regressor, X, numbers, {"sample_weight": weight}),
        "class weights": (clone(classifier).set_params(class_weight="balanced"), X, classes, {}),
        "groups": (regressor, X, numbers, {"groups": np.arange(150) // 6}),
        "copies": (regressor, X.repeat(2, axis=0), numbers.repeat(2), {}),
        "counts": (classifier, cells[:, :2], cells[:, 2], {"sample_weight": counts.to_numpy()}),
        "outputs": (regressor, X, np.c_[numbers, 1e6 * X[:, 2]], {}),
        "labels": (classifier, X, np.c_[classes, np.digitize(numbers, [-1, 1])], {}),
        "many classes": (classifier, X, numbers.argsort().argsort() // 4, {}),
        "sparse": (classifier, sparse.csr_array(X * (X > 0)), classes, {}),
    }


CASES = cases()


@pytest.fixture(params=CASES)
def case(request):
    model, X, y, more = CASES[request.param]
    return clone(model).fit(X, y, **more), X, y, more


@pytest.mark.parametrize("kind", KINDS)
def test_it_beats_the_default_forest_on_noisy_rows(kind):
    X, *targets = noisy(11_000)
    y, plain = (
        (targets[1], RandomForestClassifier)
        if kind is KINDS[0]
        else (targets[0], RandomForestRegressor)
    )
    tuned, default = (each(random_state=0).fit(X[:1000], y[:1000]) for each in (kind, plain))
    errors = [
        np.mean((predicted(each, X[1000:]).reshape(10_000, -1)[:, -1] - y[1000:]) ** 2)
        for each in (tuned, default)
    ]
    assert errors[0] < 0.96 * errors[1]
    assert tuned.settings_["min_samples_split"].min() > 2
    assert tuned.oob_score_ == pytest.approx(tuned.score(X[1000:], y[1000:]), abs=0.05)


def test_without_noise_it_keeps_small_nodes_and_draws_more_features():
    X = np.random.default_rng(0).random((600, 30))
    forest = RandomForestRegressorCV(random_state=0).fit(X, np.sin(6 * X[:, 0]) * X[:, 1])
    splitter, max_features, min_samples_split, _ = forest.settings_.iloc[0]
    assert max_features >= 0.6
    assert min_samples_split <= 10
    assert (forest[0].splitter, forest[0].max_features) == (splitter, max_features)


@pytest.mark.parametrize("kind", KINDS)
def test_with_everything_fixed_it_is_the_plain_forest(kind):
    X, _, y = noisy(200)
    settings = {"max_features": 2, "min_samples_split": 7, "random_state": 3}
    tuned = kind(splitter="best", calibrate=False, **settings).fit(X, y)
    plain = getattr(arraywood, kind.__name__[:-2])(oob_score=True, **settings).fit(X, y)
    assert_array_equal(predicted(tuned, X), predicted(plain, X))
    assert tuned.oob_score_ == plain.oob_score_
    assert tuned.settings_.to_numpy().tolist() == [["best", 2, 7, 100]]


def test_a_pilot_tells_what_a_large_forest_of_larger_nodes_does():
    X, y, _ = noisy(400)
    pilot = RandomForestRegressor(6, random_state=0).fit(X, y)._model
    target, sampler = Numbers(y[None], "squared_error"), RowSampler(400, 400, None)
    judge = Judge(X, target, sampler, pilot.seeds, calibrates=False)
    for size, found in zip([2, 9, 60], judge.predictions(pilot.trees, [2, 9, 60]), strict=True):
        forest = RandomForestRegressor(6, min_samples_split=size, random_state=0).fit(X, y)
        bags, errors = forest.estimators_samples_, []
        by_tree = np.array([tree.predict(X) - y for tree in forest])
        for row in range(400):
            own = by_tree[[row not in bag for bag in bags], row]
            if len(own) > 1:
                products = np.outer(own, own)
                between = products[~np.eye(len(own), dtype=bool)].mean()
                errors.append(0.99 * between + 0.01 * products.diagonal().mean())
        estimate = judge.in_user_units(np.array(judge.error_alone(found, 100)))
        assert estimate == pytest.approx(np.mean(errors), rel=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_weak_trees_whose_errors_cancel_by_chance_are_not_taken(seed):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    rows = np.tile(X[:600], (3, 1)), np.tile(y[:600], 3)
    tuned, plain = (
        kind(random_state=seed).fit(*rows).score(X[600:], y[600:])
        for kind in (RandomForestRegressorCV, RandomForestRegressor)
    )
    assert tuned > plain


def test_a_few_huge_targets_do_not_choose_the_settings():
    X = np.random.default_rng(5).normal(size=(6000, 6))
    y = np.exp(X[:, 0] + X[:, 1] / 2)
    tuned, plain = (
        kind(random_state=5).fit(X[:2000], y[:2000])
        for kind in (RandomForestRegressorCV, RandomForestRegressor)
    )
    assert tuned.score(X[2000:], y[2000:]) > plain.score(X[2000:], y[2000:])
    assert tuned.settings_.to_numpy().tolist() == [["best", 1.0, 2, 50], ["random", 1.0, 2, 50]]
    pyplot.close(plot_tuning(tuned).figure)


def test_a_few_huge_targets_do_not_bend_the_line():
    rng = np.random.default_rng(1)
    X = rng.lognormal(size=(2000, 1)) + 0.1 * rng.normal(size=(2000, 6))
    found, plain = (
        RandomForestRegressorCV(
            calibrate=each, splitter="best", min_samples_split=2, max_features=2, random_state=1
        )
        .fit(X, X.sum(axis=1))
        .predict(X)
        for each in (True, False)
    )
    assert_allclose(found, plain, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("n_groups", [3, 4, 6])
def test_leaving_out_most_of_a_class_does_not_spoil_the_calibration(n_groups):
    rng, group, n_rows = np.random.default_rng(0), np.arange(4000) // 100, 100 * n_groups
    y = group % 2
    X = rng.normal(size=(4000, 5)) + 0.3 * rng.normal(size=(40, 5))[group] + 0.8 * y[:, None]
    errors = []
    for kind in RandomForestClassifierCV, RandomForestClassifier:
        forest = kind(random_state=0).fit(X[:n_rows], y[:n_rows], groups=group[:n_rows])
        errors.append(np.mean((forest.predict_proba(X[n_rows:])[:, 1] - y[n_rows:]) ** 2))
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.parametrize("unit", [1, 1 / 777])
def test_a_table_of_counts_or_of_shares_gives_each_cell_its_own_odds(unit):
    cells = np.array(list(np.ndindex(6, 2, 2)), float)
    chance = expit(cells[:, 0] / 2 - cells[:, 1] - 1)
    weight = np.rint(np.where(cells[:, 2], chance, 1 - chance) * 200).clip(max=170) * unit
    weight[0] = unit
    forest = RandomForestClassifierCV(random_state=0).fit(cells[:, :2], cells[:, 2], weight)
    assert_allclose(forest.predict_proba(cells[2:, :2])[:, 1], chance[2:], atol=0.06)


def test_given_candidates_are_all_tried():
    X, y, _ = noisy(200)
    given = {"max_features": [1.0, 1, "sqrt", 2], "min_samples_split": np.array([30, 4])}
    table = pd.DataFrame(RandomForestRegressorCV(37, **given).fit(X, y).cv_results_)
    assert list(map(repr, table["max_features"][:6:2])) == ["1", "'sqrt'", "1.0"]
    assert table["min_samples_split"].tolist() == [4, 30] * 6
    assert table["splitter"].tolist() == ["best"] * 6 + ["random"] * 6
    assert table["n_trees"].sum() == 37


@pytest.mark.parametrize(
    "given",
    [
        *(
            {"max_features": []},
            {"max_features": [0.5, 1.5]},
            {"max_features": [[1, 2]]},
            {"max_features": ["auto", 2]},
        ),
        *({"min_samples_split": [1, 2]}, {"splitter": ["best", "worst"]}, {"splitter": "auto"}),
    ],
)
def test_a_bad_candidate_is_named(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        RandomForestRegressorCV(**given).fit(*noisy(50)[:2])


def test_engines_and_threads_give_the_same_model(case, monkeypatch):
    model, X, y, more = case
    with config_context(engine="numpy"):
        assert_equal(clone(model).fit(X, y, **more).__getstate__(), model.__getstate__())
    monkeypatch.setattr(tuning, "THREAD_SECONDS", 0)
    threaded = clone(model).set_params(n_jobs=3).fit(X, y, **more)
    assert_equal(threaded.set_params(n_jobs=None).__getstate__(), model.__getstate__())


def test_it_is_stored_audited_explained_and_exported(case):
    model, X, y, more = case
    expected, file = predicted(model, X), io.BytesIO()
    arraywood.save(model, file)
    for copy in arraywood.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_equal(predicted(copy, X), expected)
        assert_equal(copy.cv_results_, model.cv_results_)
        assert repr(copy.settings_) == repr(model.settings_)
    assert assert_parity(model, X, y, **more).no_twin
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert len(model.oob_permutation_importance(X, y)) == X.shape[1]
    outputs = expected if isinstance(expected, list) else [expected]
    for method in "path", "shapley":
        baselines, parts = model.predict_contributions(X, method)
        pairs = zip(baselines, parts, strict=True) if len(outputs) > 1 else [(baselines, parts)]
        for (baseline, own), wanted in zip(pairs, outputs, strict=True):
            assert_allclose(baseline + own.sum(axis=1), wanted, rtol=1e-7, atol=1e-9)
    if isinstance(X, np.ndarray):
        session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
        found = session.run(None, {"X": X})
        assert_allclose(np.hstack(found[is_classifier(model) :: 2]), np.hstack(outputs), 1e-9)
        if is_classifier(model):
            assert_array_equal(np.squeeze(found[::2]).T, model.predict(X))


def test_the_audit_holds_each_tree_to_its_own_settings(monkeypatch):
    X, y, _ = noisy(200)

    def of_other_sizes(rules, *_):
        return replace(rules, min_samples_split=2)

    monkeypatch.setattr("arraywood.ensemble._forest.with_settings", of_other_sizes)
    with pytest.raises(AssertionError, match="breaks min_samples_split"):
        assert_parity(RandomForestRegressorCV(random_state=0), X, y)
    with pytest.raises(NoTwinError, match="tunes itself"):
        assert_parity(RandomForestRegressorCV(), X, y, reference=RandomForestRegressor())


def test_probabilities_are_never_certain_and_predict_agrees():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    y = np.digitize(X[:, 0], [0, 2])
    forest = RandomForestClassifierCV(random_state=0).fit(X[:3000].round(), y[:3000])
    proba = forest.predict_proba(X)
    assert 0 < proba.min() < proba.max() < 1
    assert_allclose(proba.sum(axis=1), 1, rtol=1e-14)
    assert_array_equal(forest.predict(X), proba.argmax(axis=1))
    assert_array_equal(forest.predict_proba(X[:1]), proba[:1])


def test_a_dict_is_a_row():
    X, y = penguins()
    forest = RandomForestClassifierCV(random_state=0).fit(X, y)
    assert_array_equal(forest.predict_proba(X.iloc[0].to_dict()), forest.predict_proba(X)[:1])


def test_calibration_lowers_the_log_loss_of_a_timid_forest():
    X = np.random.default_rng(0).normal(size=(3000, 12))
    y, losses = X.sum(axis=1) > 0, []
    for calibrate in True, False:
        forest = RandomForestClassifierCV(calibrate=calibrate, random_state=0).fit(
            X[:1000], y[:1000]
        )
        losses.append(log_loss(y[1000:], forest.predict_proba(X[1000:])))
    assert losses[0] < 0.7 * losses[1]


@pytest.mark.parametrize(
    ("class_weight", "share"), [(None, 0.04), ({1: 6}, 0.2), ({1: 0}, 1e-12), ("balanced", 0.5)]
)
def test_class_weights_keep_their_meaning(class_weight, share):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    forest = RandomForestClassifierCV(class_weight=class_weight, random_state=0)
    forest.fit(X[:2000], np.arange(2000) % 25 == 0)
    assert forest.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_predictions_stay_in_range_in_any_unit(unit):
    X = np.random.default_rng(0).random((300, 8))
    y = (X.sum(axis=1) - 4).clip(-0.5, 0.5)
    forest, plain = (
        RandomForestRegressorCV(oob_score=False, random_state=0).fit(X, y * each)
        for each in (unit, 1)
    )
    found = forest.predict(np.vstack([X, X * 0, X * 0 + 1])) / unit
    assert (found.min(), found.max()) == pytest.approx((-0.5, 0.5), abs=1e-15)
    assert_allclose(found[:300], plain.predict(X), atol=1e-9)


@pytest.mark.parametrize("as_groups", [True, False])
def test_groups_and_copies_do_not_lure_it_into_small_nodes(as_groups):
    X, y, _ = noisy(5200)
    jitter = np.random.default_rng(1).normal(size=(1000, 6)) * 1e-3 * as_groups
    groups = np.arange(1000) // 5 if as_groups else None
    forest = RandomForestRegressorCV(random_state=0)
    forest.fit(X[:200].repeat(5, axis=0) + jitter, y[:200].repeat(5), groups=groups)
    assert forest.settings_["min_samples_split"][0] >= 20
    assert forest.oob_score_ == pytest.approx(r2_score(y[200:], forest.predict(X[200:])), abs=0.12)


@pytest.mark.parametrize("bag", [{}, {"max_samples": 2.0}])
def test_intervals_cover(bag):
    X, y, _ = noisy(3000)
    forest = RandomForestRegressorCV(keep_targets=True, random_state=0, **bag).fit(X[:800], y[:800])
    low, high = forest.predict_quantiles(X[800:], [0.05, 0.95]).T
    assert np.mean((low <= y[800:]) & (y[800:] <= high)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:R.2 score is not well")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["one row", "tiny", "constant target", "constant columns"])
def test_where_nothing_can_be_told_apart_the_trees_are_the_default_forests(name, kind):
    X, _, y = noisy({"one row": 1, "tiny": 12}.get(name, 90))
    X, y = X * (name != "constant columns"), y * (name != "constant target")
    forest = kind(random_state=0).fit(X, y)
    plain = getattr(arraywood, kind.__name__[:-2])(random_state=0).fit(X, y)
    assert forest.settings_.to_numpy().tolist() == [["best", plain.max_features, 2, 100]]
    assert_array_equal(forest.apply(X), plain.apply(X))
    assert np.isfinite(predicted(forest, X)).all()


def test_one_column_and_a_class_of_one_row():
    x, y = np.arange(101.0)[:, None], np.repeat(["a", "b", "c"], [50, 50, 1])
    forest = RandomForestClassifierCV(random_state=0).fit(x, y)
    assert forest.predict([[10], [70]]).tolist() == ["a", "b"]
    assert 0 < forest.predict_proba([[70]])[0, 2] < 0.03


def test_large_tables_tune_on_a_sample_and_report_progress(monkeypatch, capsys):
    monkeypatch.setattr(_search, "SAMPLE_ROWS", 100)
    X, y, _ = noisy(4000)
    forest = RandomForestRegressorCV(verbose=1, random_state=0)
    forest.fit(X, y, np.arange(4000) % 4 / 2, groups=np.arange(4000) // 2)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "[RandomForestRegressorCV] 4 pilots of 24 trees, on 1000 rows"
    assert lines[-1] == "[RandomForestRegressorCV] 100 of 100 trees"
    assert forest[0].tree_.n_node_samples[0] > 1500


@pytest.mark.parametrize("kind", KINDS)
def test_other_tools_are_right_or_refuse(kind):
    X, _, y = noisy(200)
    forest = kind(30, random_state=0)
    with pytest.raises(ValueError, match="tunes itself"):
        arraywood.to_sklearn(forest)
    with pytest.raises(ValueError, match="calibrate=False"):
        arraywood.to_sklearn(forest.fit(X, y))
    with pytest.raises(ValueError, match="not yet supported"):
        shap.TreeExplainer(forest)
    theirs = forest.set_params(calibrate=False).fit(X, y).to_sklearn()
    assert type(theirs).__name__ == kind.__name__[:-2]
    assert_allclose(predicted(theirs, X), predicted(forest, X), atol=1e-12)


def test_an_edited_forest_keeps_each_trees_settings():
    forest = RandomForestRegressorCV(random_state=0).fit(*noisy(200)[:2])
    last = forest.settings_.iloc[-1, :3].tolist()
    forest.estimators_ = forest.estimators_[-3:]
    assert pickle.loads(pickle.dumps(forest)).settings_.to_numpy().tolist() == [[*last, 3]]


def test_the_plot_has_a_line_for_each_pilot_and_a_ring_for_each_setting():
    forest = RandomForestClassifierCV(random_state=0).fit(*penguins())
    ax, table = plot_tuning(forest), pd.DataFrame(forest.cv_results_)
    assert_array_equal(
        np.sort(np.hstack([each.get_ydata() for each in ax.lines])), np.sort(table["error"])
    )
    assert len(ax.collections[0].get_offsets()) == len(forest.settings_)
    pyplot.close("all")
    with pytest.raises(ValueError, match="too few rows"):
        plot_tuning(RandomForestClassifierCV().fit(*noisy(12)[::2]))
    with pytest.raises(TypeError, match="not RandomForestClassifier"):
        plot_tuning(RandomForestClassifier())
