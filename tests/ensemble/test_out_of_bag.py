import numpy as np
import pytest

from arraywood import RandomForestClassifier


def rare_class(seed, n_rows, n_positive):
    y = np.arange(n_rows) < n_positive
    return y, np.random.default_rng(seed)


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
@pytest.mark.parametrize("seed", range(3))
def test_the_label_itself_is_far_above_noise(seed, class_weight):
    y, rng = rare_class(seed, 1000, 30)
    X = np.column_stack([y, rng.normal(size=1000)])
    forest = RandomForestClassifier(50, class_weight=class_weight, random_state=0).fit(X, y)
    signal, noise = forest.oob_permutation_importance(X, y)["mean"]
    assert signal > 5 * abs(noise)
    assert signal > 0


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
@pytest.mark.parametrize("min_samples_leaf", [1, 20])
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_weak_signal_of_a_rare_class_comes_first(is_binary, min_samples_leaf, class_weight):
    for seed in range(3):
        y, rng = rare_class(seed, 3000, 60)
        X = rng.normal(size=(3000, 4))
        X[:, 2] += 1.5 * y
        if is_binary:
            X[:, 2] = X[:, 2] > 1
        settings = {"min_samples_leaf": min_samples_leaf, "class_weight": class_weight}
        forest = RandomForestClassifier(40, random_state=0, **settings).fit(X, y)
        assert forest.oob_permutation_importance(X, y)["mean"].idxmax() == "x2"


def test_scoring_takes_scikit_learns_names():
    y, rng = rare_class(0, 300, 150)
    X = rng.normal(size=(300, 2)) + np.outer(y, [0, 2])
    forest = RandomForestClassifier(5, min_samples_leaf=5, random_state=0).fit(X, y)
    np.testing.assert_allclose(
        forest.oob_permutation_importance(X, y),
        forest.oob_permutation_importance(X, y, scoring="neg_brier_score"),
    )
    for scoring in "accuracy", "roc_auc", "neg_log_loss", "f1":
        assert forest.oob_permutation_importance(X, y, scoring=scoring)["mean"].idxmax() == "x1"
    with pytest.raises(ValueError, match="not a valid scoring"):
        forest.oob_permutation_importance(X, y, scoring="best")


def test_it_says_when_nothing_can_be_measured():
    y, rng = rare_class(0, 100, 10)
    X = rng.normal(size=(100, 2))
    forest = RandomForestClassifier(5, max_samples=5000, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="Nothing can be measured"):
        forest.oob_permutation_importance(X, y)


def test_rows_of_zero_weight_count_in_no_figure():
    clean = np.arange(40) % 2
    X, y = np.tile(clean, 2)[:, None] * 1.0, np.append(clean, 1 - clean)
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y, np.arange(80) < 40)
    assert forest.oob_score_ == 1
    other = np.where(np.arange(80)[:, None] < 40, X, 9)
    importance = forest.oob_permutation_importance(X, y)
    assert importance.equals(forest.oob_permutation_importance(other, y))
