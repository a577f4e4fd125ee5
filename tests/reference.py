"""Slow, obvious implementations that share no code with the package."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


def class_weights(y, weight):
    totals = {}
    for label, w in zip(y, weight, strict=True):
        totals[label] = totals.get(label, 0) + Fraction(float(w))
    return totals


def cost(Y, weight, criterion="gini"):
    """Total weight times impurity, averaged over the outputs. Exact for Gini."""
    costs = []
    for y in Y.T:
        totals = list(class_weights(y, weight).values())
        total = sum(totals)
        if criterion == "gini":
            costs.append(total - sum(t * t for t in totals) / total)
        else:
            costs.append(-sum(t * math.log2(t / total) for t in totals))
    return sum(costs) / len(costs)


def held_thresholds(tree):
    """The thresholds of a ``tree_``, with the model's own where shap is shown the next float."""
    own = tree._trees.threshold[tree._numbers.argsort()]
    return np.where(tree.threshold == np.nextafter(own, np.inf), own, tree.threshold)


def moved(threshold):
    """The highest number with the same float32, by bisection; but halves are shown as they are."""
    narrow = np.float32(threshold)
    if np.isinf(narrow) or narrow % 0.5 == 0:
        return float(narrow)
    low, high = threshold, float(np.nextafter(narrow, np.float32(np.inf)))
    while np.nextafter(low, np.inf) < high:
        middle = (low + high) / 2
        low, high = (middle, high) if np.float32(middle) == narrow else (low, middle)
    return low


def candidates(x):
    """Yield (threshold, missing goes left, mask of left rows), in the order that breaks ties."""
    missing = np.isnan(x)
    values = np.unique(x[~missing])
    thresholds = [a / 2 + b / 2 for a, b in zip(values, values[1:], strict=False)]  # noqa: RUF007
    for threshold in thresholds:
        yield threshold, False, x <= threshold
    if missing.any() and len(values):
        yield np.inf, False, ~missing
        for threshold in thresholds:
            yield threshold, True, (x <= threshold) | missing


@dataclass(eq=False)
class Node:
    rows: np.ndarray
    depth: int
    path: tuple
    feature: int = -2
    threshold: float = -2.0
    missing_left: bool = False
    left_mask: np.ndarray = None
    gain: float = None
    children: tuple = ()


def grow_tree(
    X,
    y,
    sample_weight=None,
    criterion="gini",
    max_depth=None,
    min_samples_split=2,
    min_samples_leaf=1,
    min_weight_fraction_leaf=0.0,
    min_impurity_decrease=0.0,
    max_leaf_nodes=None,
):
    """Return the nodes of a CART tree in scikit-learn's order, trying every cut in turn."""
    Y = y.reshape(len(y), -1)
    weight = np.ones(len(y)) if sample_weight is None else sample_weight

    def node_cost(rows):
        return cost(Y[rows], weight[rows], criterion)

    def make(rows, path):
        node = Node(rows, len(path), path)
        if node.depth == max_depth or len(rows) < min_samples_split or node_cost(rows) == 0:
            return node
        best = None
        for feature in range(X.shape[1]):
            for threshold, missing_left, mask in candidates(X[rows, feature]):
                sides = rows[mask], rows[~mask]
                if min(map(len, sides)) < min_samples_leaf:
                    continue
                if min(weight[s].sum() for s in sides) < min_weight_fraction_leaf * weight.sum():
                    continue
                total = sum(map(node_cost, sides))
                if best is None or total < best[0] * (1 - Fraction(1, 10**12)):
                    best = total, feature, threshold, missing_left, mask
        if best and (node_cost(rows) - best[0]) / weight.sum() >= min_impurity_decrease - 1e-15:
            node.gain = round(float(node_cost(rows) - best[0]), 9)
            node.feature, node.threshold, node.missing_left, node.left_mask = best[1:]
            if not np.isnan(X[rows, node.feature]).any():
                node.missing_left = node.left_mask.sum() > (~node.left_mask).sum()
        return node

    nodes = [make(np.flatnonzero(weight > 0), ())]
    while waiting := [node for node in nodes if node.gain is not None and not node.children]:
        if max_leaf_nodes and len(nodes) // 2 + 1 >= max_leaf_nodes:
            break
        node = min(waiting, key=lambda node: (-node.gain, node.depth, node.path))
        node.children = (
            make(node.rows[node.left_mask], (*node.path, 0)),
            make(node.rows[~node.left_mask], (*node.path, 1)),
        )
        nodes += node.children
    for node in nodes:
        if not node.children:
            node.feature, node.threshold, node.missing_left = -2, -2.0, False
    return nodes if max_leaf_nodes else sorted(nodes, key=lambda node: node.path)


def lowest_gini_cost(X, y):
    """The least summed Gini cost of any cut of complete data, by counting at every cut."""
    one_hot = (y[:, None] == np.unique(y)).astype(float)
    best = np.inf
    for x in X.T:
        left = (x <= np.unique(x)[:-1, None]) @ one_hot
        if len(left):
            sides = left, one_hot.sum(axis=0) - left
            best = min(best, sum(s.sum(1) - (s**2).sum(1) / s.sum(1) for s in sides).min())
    return best


def walk(tree, row):
    """The nodes that one row passes in a `tree_`."""
    path = [0]
    while tree.children_left[node := path[-1]] >= 0:
        value = row[tree.feature[node]]
        left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        path.append(tree.children_left[node] if left else tree.children_right[node])
    return path


def gradient_descent(X, y, learning_rate, epochs):
    """The textbook loop on the mean cross-entropy: weights, intercepts and losses."""
    classes = np.unique(y)
    targets = (y[:, None] == classes).astype(float)
    n_scores = 1 if len(classes) == 2 else len(classes)
    W, b, losses = np.zeros((X.shape[1], n_scores)), np.zeros(n_scores), []
    for _ in range(epochs):
        scores = X @ W + b
        if n_scores == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        proba = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        losses.append(-np.mean(np.log(proba[targets == 1])))
        error = (proba - targets)[:, -n_scores:]
        W -= learning_rate * X.T @ error / len(X)
        b -= learning_rate * error.mean(axis=0)
    return W.T, b, np.array(losses)


def logistic_objective(model, X, y, C=1.0, l1_ratio=0.0, sample_weight=None):
    """The objective that scikit-learn documents, at a fitted model's coefficients."""
    scores = np.asarray(X @ model.coef_.T.astype(float)) + model.intercept_
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    own = scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    losses = np.logaddexp.reduce(scores - own[:, None], axis=1)
    W = model.coef_.astype(float)
    penalty = (1 - l1_ratio) / 2 * (W**2).sum() + l1_ratio * np.abs(W).sum()
    return (losses if sample_weight is None else losses * sample_weight).sum() + penalty / C
