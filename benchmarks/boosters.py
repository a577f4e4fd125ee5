"""XGBoost's predictor and its Shapley values, on our own trees. Needs the ``peers`` group."""

import json
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

import arraywood
from benchmarks.datasets import NUMBER_SETS, load_numbers
from benchmarks.measuring import on_both_engines

_EXPLAINED_ROWS = 128


def _tree_record(tree, number, n_features, share):
    """Return a regression tree as XGBoost's JSON has it, with leaves scaled by `share`."""
    is_split, n_nodes = tree.is_split, tree.n_nodes
    # XGBoost sends left what is below a float32, and we what is not above a float64.
    below = tree.threshold.astype(np.float32)
    above = np.where(below > tree.threshold, below, np.nextafter(below, np.float32(np.inf)))
    value = tree.values.value[0] * share
    arrays = {
        "left_children": np.where(is_split, tree.left, -1),
        "right_children": np.where(is_split, tree.left + 1, -1),
        "parents": np.where(np.arange(n_nodes) > 0, tree.parents, 2**31 - 1),
        "split_indices": tree.feature,
        "split_conditions": np.where(is_split, above, value),
        "split_type": np.zeros(n_nodes, int),
        "default_left": tree.missing_left.astype(int),
        "base_weights": value,
        "loss_changes": np.zeros(n_nodes),
        "sum_hessian": tree.values.weight,
    }
    sizes = {"num_deleted": 0, "num_feature": n_features, "num_nodes": n_nodes}
    return {
        "id": number,
        "tree_param": {name: str(size) for name, size in sizes.items()} | {"size_leaf_vector": "1"},
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
        **{name: array.tolist() for name, array in arrays.items()},
    }


def as_booster(forest, X):
    """Return a booster with one thread that has a regression forest's trees."""
    import xgboost

    trees, settings = forest._model.trees, {"base_score": 0.0, "nthread": 1}
    # A booster of as many rounds supplies all of the model but its trees.
    booster = xgboost.train(settings, xgboost.DMatrix(X[:2], [0, 1]), trees.n_trees)
    model = json.loads(booster.save_raw("json"))
    model["learner"]["gradient_booster"]["model"]["trees"] = [
        _tree_record(trees.select(each, each + 1), each, X.shape[1], 1 / trees.n_trees)
        for each in range(trees.n_trees)
    ]
    booster.load_model(bytearray(json.dumps(model).encode()))
    booster.set_param("nthread", 1)
    expected = forest.predict(X)
    assert_allclose(booster.inplace_predict(X), expected, atol=1e-4 * np.abs(expected).max())
    return booster


def _rows(rounds, calls_of):
    for name in NUMBER_SETS:
        X, y = load_numbers(name)
        X, y = np.ascontiguousarray(X[:100_000], np.float32), y[:100_000]
        for label, n_trees, depth in ("100 trees of depth 6", 100, 6), ("5 full trees", 5, None):
            forest = arraywood.RandomForestRegressor(n_trees, max_depth=depth, random_state=0)
            booster = as_booster(forest.fit(X, y), X)
            row = on_both_engines(*calls_of(forest, booster, X), rounds)
            row["XGBoost"] = row.pop("scikit-learn")
            yield {"work": f"{name}, {label}", **row}


def predict(_, rounds):
    """Prediction, against XGBoost's predictor on the same trees."""

    def calls_of(forest, booster, X):
        return partial(forest.predict, X), partial(booster.inplace_predict, X)

    return _rows(rounds + 2, calls_of)


def shapley(_, rounds):
    """Shapley values of 128 rows, against XGBoost's on the same trees."""
    import xgboost

    def calls_of(forest, booster, X):
        rows = X[:_EXPLAINED_ROWS]
        theirs = partial(booster.predict, xgboost.DMatrix(rows, nthread=1), pred_contribs=True)
        ours = partial(forest.predict_contributions, rows, "shapley")
        parts = ours().contributions
        assert_allclose(theirs()[:, :-1], parts, atol=1e-2 * np.abs(parts).max())
        return ours, theirs

    return _rows(rounds, calls_of)
