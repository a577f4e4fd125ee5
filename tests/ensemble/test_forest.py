import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score

from arraywood import DecisionTreeClassifier, RandomForestClassifier, format_tree
from arraywood._cart import tuning as shared_tuning
from tests.helpers import assert_same_forest, assert_same_tree, awkward_data, penguins, real_set

X, y = real_set("wine")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_samples": 50},
        {"max_samples": 0.4},
        {"max_samples": 1.5},
        {"bootstrap": False},
        {"class_weight": "balanced"},
        {"class_weight": "balanced_subsample"},
        {"class_weight": "balanced_subsample", "bootstrap": False},
        {"class_weight": {0: 5}},
    ],
    ids=str,
)
@pytest.mark.parametrize("weight", [None, np.arange(len(y)) % 7 / 3], ids=["plain", "weighted"])
def test_same_rows_and_weights_as_scikit_learn(settings, weight):
    ours = RandomForestClassifier(4, random_state=3, **settings).fit(X, y, weight)
    theirs = sklearn.ensemble.RandomForestClassifier(4, random_state=3, **settings).fit(
        X, y, weight
    )
    assert_array_equal(ours.estimators_samples_, theirs.estimators_samples_)
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.random_state == other.random_state
        assert mine.tree_.n_node_samples[0] == other.tree_.n_node_samples[0]
        assert_allclose(mine.tree_.value[0], other.tree_.value[0])
        assert_allclose(
            mine.tree_.weighted_n_node_samples[0], other.tree_.weighted_n_node_samples[0]
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "entropy"},
        {"max_depth": 2},
        {"min_samples_split": 0.3},
        {"min_weight_fraction_leaf": 0.101},
        {"min_impurity_decrease": 0.0051},
        {"max_leaf_nodes": 5},
        {"ccp_alpha": 0.0051},
        {"monotonic_cst": [1]},
    ],
    ids=str,
)
def test_on_one_column_the_forest_is_scikit_learns(settings):
    rng = np.random.default_rng(1)
    x = rng.permutation(500)[:, None] / 4
    labels = rng.random(500) < x[:, 0] / 125
    settings |= {"min_samples_leaf": 25, "oob_score": True, "random_state": 0}
    ours = RandomForestClassifier(25, **settings).fit(x, labels)
    theirs = sklearn.ensemble.RandomForestClassifier(25, **settings).fit(x, labels)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x))
    assert_array_equal(ours.apply(x), theirs.apply(x))
    assert_allclose(ours.oob_decision_function_, theirs.oob_decision_function_)
    assert ours.oob_score_ == theirs.oob_score_
    (our_path, our_starts), (their_path, their_starts) = (
        ours.decision_path(x),
        theirs.decision_path(x),
    )
    assert (our_path != their_path).nnz == 0
    assert_array_equal(our_starts, their_starts)


def test_the_trees_are_working_trees():
    forest = RandomForestClassifier(7, random_state=0).fit(X, np.array(list("abc"))[y])
    assert_allclose(
        forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in forest], axis=0)
    )
    assert_allclose(
        forest.feature_importances_, np.mean([t.feature_importances_ for t in forest], axis=0)
    )
    counts = np.bincount(forest.estimators_samples_[2], minlength=len(y))
    assert_same_tree(forest[2], clone(forest[2]).fit(X, y, counts))


def test_editing_the_list_of_trees_changes_the_forest():
    forest, other = (RandomForestClassifier(4, random_state=seed).fit(X, y) for seed in (0, 1))
    forest.estimators_ += other.estimators_
    del forest.estimators_[0]
    assert len(forest) == 7
    assert_allclose(forest.predict_proba(X), np.mean([t.predict_proba(X) for t in forest], axis=0))
    assert_array_equal(forest.estimators_samples_[3:], other.estimators_samples_)
    with pytest.raises(ValueError, match="same columns"):
        forest.estimators_ = [DecisionTreeClassifier(random_state=0).fit(X[:, :2], y)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"class_weight": "balanced_subsample"},
        {"feature_sampling": "tree"},
        {"max_leaf_nodes": 6},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:With warm_start")
def test_warm_start_gives_the_same_bits(settings):
    frame, labels = penguins()
    at_once = RandomForestClassifier(9, random_state=0, **settings).fit(frame, labels)
    forest = RandomForestClassifier(random_state=0, warm_start=True, **settings)
    for size in (1, 4, 9):
        forest.set_params(n_estimators=size).fit(frame, labels)
    assert_same_forest(forest, at_once, frame)
    assert_array_equal(forest.estimators_features_, at_once.estimators_features_)


def test_warm_start_refusals_lose_nothing():
    forest = RandomForestClassifier(3, warm_start=True).fit(X, y)
    before = forest.predict_proba(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, y)
    with pytest.raises(ValueError, match="larger or equal"):
        forest.set_params(n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="classes of the last fit"):
        forest.set_params(n_estimators=5).fit(X, y + 1)
    assert_array_equal(forest.predict_proba(X), before)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_any_n_jobs_gives_the_same_bits(backend, monkeypatch):
    expected = RandomForestClassifier(11, random_state=0).fit(X, y)
    monkeypatch.setattr(shared_tuning, "WORKER_SECONDS", 0)
    monkeypatch.setattr(shared_tuning, "THREAD_PAIRS", 128)
    with joblib.parallel_config(backend=backend):
        assert_same_forest(
            RandomForestClassifier(11, random_state=0, n_jobs=2).fit(X, y), expected, X
        )


def test_one_row_gets_the_bits_that_it_gets_among_many():
    forest = RandomForestClassifier(50, min_samples_leaf=9, random_state=0).fit(X, y)
    assert_array_equal([forest.predict_proba(row[None])[0] for row in X], forest.predict_proba(X))


@pytest.mark.parametrize("max_features", [None, "sqrt"])
def test_duplicate_columns_share_importance(max_features):
    copies = np.tile(X[:, [6]], 4)
    forest = RandomForestClassifier(300, max_features=max_features, random_state=0).fit(copies, y)
    assert_allclose(forest.feature_importances_, 0.25, atol=0.04)


def test_columns_drawn_once_for_each_tree():
    forest = RandomForestClassifier(
        20, feature_sampling="tree", max_features=4, random_state=0
    ).fit(X, y)
    assert len({tuple(columns) for columns in forest.estimators_features_}) > 15
    for tree, columns, rows in zip(
        forest, forest.estimators_features_, forest.estimators_samples_, strict=True
    ):
        assert len(columns) == 4
        assert (np.diff(columns) > 0).all()
        alone = DecisionTreeClassifier().fit(X[rows][:, columns], y[rows])
        assert_array_equal(tree.predict_proba(X), alone.predict_proba(X[:, columns]))


def forest_voting(votes, tie_break):
    """A forest whose trees give these votes, from "abc", on the rows 0, 1, ..."""
    rows = np.arange(len(votes[0]) + 3)[:, None]
    settings = {"bootstrap": False, "voting": "hard", "tie_break": tie_break}
    forests = [
        RandomForestClassifier(1, **settings).fit(rows, list(vote + "abc")) for vote in votes
    ]
    forests[0].estimators_ = [forest[0] for forest in forests]
    return "".join(forests[0].predict(rows[:-3]))


def test_tied_votes():
    assert forest_voting(["b", "a"], "first_seen") == "b"
    assert forest_voting(["b", "a"], "lowest") == "a"
    assert forest_voting(["ab", "ac", "bc"], "first_seen") == "ac"
    assert forest_voting(["a", "c", "b", "b", "c"], "first_seen") == "c"


def test_hard_voting_gives_the_share_of_votes():
    forest = RandomForestClassifier(9, voting="hard", max_depth=1, random_state=0).fit(X, y)
    votes = np.array([tree.predict(X) for tree in forest])
    assert_allclose(forest.predict_proba(X), (votes[:, :, None] == np.arange(3)).mean(axis=0))
    with pytest.raises(ValueError, match="voting='soft'"):
        forest.predict_contributions(X)


def test_out_of_bag_scores():
    labels = np.where(y == 0, "no", "yes")
    forest = RandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(
        sparse.csr_array(X), labels
    )
    left_out = np.array([~np.isin(np.arange(len(y)), rows) for rows in forest.estimators_samples_])
    proba = np.array([tree.predict_proba(X) for tree in forest])
    expected = (proba * left_out[:, :, None]).sum(axis=0) / left_out.sum(axis=0)[:, None]
    assert_allclose(forest.oob_decision_function_, expected)
    assert forest.oob_score_ == f1_score(y > 0, expected.argmax(axis=1))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_several_outputs():
    Y = np.column_stack([y == 0, y == 2]).astype(int)
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, Y)
    assert_array_equal(forest.predict(X), Y)
    assert forest.oob_decision_function_.shape == (len(y), 2, 2)
    assert 0.9 < forest.oob_score_ <= 1
    parts = zip(*forest.predict_contributions(X), forest.predict_proba(X), strict=True)
    for baseline, contributions, proba in parts:
        assert_allclose(baseline + contributions.sum(axis=1), proba, atol=1e-12)


def test_contributions_sum_to_the_probabilities():
    frame, labels = penguins()
    forest = RandomForestClassifier(20, random_state=0).fit(frame.assign(flat=1), labels)
    baseline, contributions = forest.predict_contributions(frame.assign(flat=1))
    assert_allclose(
        baseline + contributions.sum(axis=1), forest.predict_proba(frame.assign(flat=1)), atol=1e-12
    )
    assert not contributions[:, -1].any()


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_permutation_importance_is_not_fooled_by_many_values(container):
    rng = np.random.default_rng(0)
    signal, noise = rng.integers(0, 2, 1000), rng.normal(size=1000)
    labels = np.where(rng.random(1000) < 0.25, 1 - signal, signal)
    data = container(np.column_stack([signal, noise]))
    forest = RandomForestClassifier(40, random_state=0).fit(data, labels)
    assert forest.feature_importances_[1] > forest.feature_importances_[0]
    importance = forest.oob_permutation_importance(data, labels)
    assert importance.loc["x0", "mean"] > 0.1
    assert abs(importance.loc["x1", "mean"]) < importance.loc["x1", "std"] < 0.05


def test_permutation_importance_needs_the_training_data():
    data, labels = awkward_data(0, 100)
    forest = RandomForestClassifier(5, random_state=0).fit(data, labels)
    for other in (data[1:], labels[1:]), (data[::-1], labels[::-1]), (data, labels[::-1]):
        with pytest.raises(ValueError, match="training data"):
            forest.oob_permutation_importance(*other)
    with pytest.raises(ValueError, match="bootstrap=True"):
        forest.set_params(bootstrap=False).fit(data, labels).oob_permutation_importance(
            data, labels
        )


def test_an_interrupted_fit_leaves_the_last_model(monkeypatch):
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    before = forest.predict_proba(X)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("arraywood.ensemble._parallel.grow_batch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.fit(X[:, :2], y % 2)
    assert_array_equal(forest.predict_proba(X), before)


def test_warm_start_from_a_generator():
    forest = RandomForestClassifier(2, warm_start=True, random_state=np.random.RandomState(0))
    forest.fit(X, y).set_params(n_estimators=5).fit(X, y)
    assert_same_forest(forest, RandomForestClassifier(5, random_state=0).fit(X, y), X)


def test_a_refitted_member_counts_and_members_are_shown_with_the_forests_names():
    frame = pd.DataFrame({"size": [0, 1]})
    forest = RandomForestClassifier(1, bootstrap=False).fit(frame, ["u", "v"])
    assert format_tree(forest[0]) == "size <= 0.5000\n  u\nsize > 0.5000\n  v\n"
    forest[0].fit([[0], [1]], [1, 0])
    assert forest.predict(frame).tolist() == ["v", "u"]
